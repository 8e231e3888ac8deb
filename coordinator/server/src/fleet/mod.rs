//! What makes several machines one fleet: the authority that certifies them, and failover.

mod authority;
pub(crate) mod failover;

pub(crate) use self::authority::Authority;
