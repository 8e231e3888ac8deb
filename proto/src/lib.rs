//! The gRPC protocol, and conversions between it and the model.
