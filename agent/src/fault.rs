//! Why a task stopped short. Any error that has no cause of its own is the machine's fault.

use agb_model::{Cause, Failure};

#[derive(Debug)]
pub(crate) struct Fault(pub(crate) Failure);

pub(crate) type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    pub(crate) fn new(cause: Cause, summary: impl AsRef<str>) -> Self {
        Self(Failure::new(cause, summary))
    }

    pub(crate) fn stopped() -> Self {
        Self::new(Cause::Revoked, "its agent was stopped")
    }
}

impl<E: Into<anyhow::Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::new(Cause::Machine, format!("{:#}", error.into()))
    }
}
