//! Reaching a coordinator over TCP, which is always with mutual TLS.
//!
//! The coordinator is known by the fingerprint of its certificate authority, whatever its address.

mod dial;
mod keys;
mod membership;
mod token;

pub use self::dial::{IdleTimeout, SERVER_NAME};
pub use self::keys::{Fingerprint, PublicKey, crypto, write_private};
pub use self::membership::{Applicant, Membership};
pub use self::token::JoinToken;
