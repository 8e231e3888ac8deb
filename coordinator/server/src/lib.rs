//! The coordinator: driver, store, gRPC services and landing.
