//! The gRPC protocol, its conversions to and from the model, and the two ways that it travels.

mod backoff;
mod convert;
mod live;
pub mod local;
pub mod pack;
pub mod remote;
#[cfg(test)]
mod typescript;
pub mod word;

pub use backoff::backoff;
pub use convert::{Malformed, millis, parse_all};
pub use live::{LiveRequest, LiveUpdate, LogPiece, Markup, TicketPage};

/// The code generated from `agb/v1/*.proto`.
pub mod v1 {
    #![allow(clippy::large_enum_variant)]
    tonic::include_proto!("agb.v1");

    impl GetStatusRequest {
        /// Asks for the status without its runs and tickets.
        pub fn brief() -> Self {
            Self { brief: true, max_quiet: None }
        }
    }

    impl RunView {
        pub fn has_ended(&self) -> bool {
            self.state.known().is_some_and(crate::word::RunState::has_ended)
        }
    }
}

/// The protocol's description, for server reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The release that this build is.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The largest message to or from an agent: room for a ticket of the largest size.
pub const MAX_AGENT_MESSAGE_BYTES: usize = 4 << 20;
/// The largest message to or from an operator: room for a plan of the largest size.
pub const MAX_OPERATOR_MESSAGE_BYTES: usize = 64 << 20;
