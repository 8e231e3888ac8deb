//! Runs and their tickets: admitting them, acting on one ticket for an operator, and keeping the
//! logs and baselines that their tasks produce.

mod baselines;
pub(crate) mod intake;
mod logs;
pub(crate) mod ticket_ops;

pub(crate) use self::baselines::Baselines;
pub(crate) use self::logs::{Cursor, Logs};
