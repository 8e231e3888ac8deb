//! Turns the core's state into the messages that operators are shown. Nothing here changes state.
//!
//! `agbctl`, the dashboard and the metrics all read these messages. Whatever they need to know is
//! a field of its own, with an enum where it has a fixed set of values, so that no reader has to
//! look inside a sentence.

mod enums;
mod history;
mod learning;
mod leases;
mod machines;
mod quota;
mod rehearsal;
mod runs;
mod scanning;
mod status;
mod tickets;

pub(crate) use self::history::{period_report, quota_points};
pub(crate) use self::learning::{auto_stop, lesson};
pub(crate) use self::leases::{lease_event, lease_spans};
pub(crate) use self::machines::pauses;
pub(crate) use self::quota::burst;
pub(crate) use self::rehearsal::{rehearsed, unrehearsed};
pub use self::runs::ORPHANED;
pub(crate) use self::runs::{home_run, report, run};
pub(crate) use self::scanning::{clumps, forecast, frontier, scanned_projects, scanner};
pub(crate) use self::status::status;
pub(crate) use self::tickets::{evidence, explanation, find_ticket, inbox, note, ticket};
