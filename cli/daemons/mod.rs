//! The two programs that serve until they are stopped.

pub(crate) mod agent;
pub(crate) mod coordinator;
