//! The operator's commands that are no run: reviews, plans, triage, rehearsals and health checks.
//! Each has an [`AdHocGroup`], whose model calls go through the pools.

mod ad_hoc;
mod compile;
mod doctor;
mod preflight;
mod rehearse;
mod review;
mod triage;

pub(crate) use self::ad_hoc::{AdHocGroup, measure_burst};
pub(crate) use self::compile::compile;
pub(crate) use self::doctor::diagnose;
pub use self::preflight::Preflight;
pub(crate) use self::preflight::find_gaps;
pub(crate) use self::rehearse::rehearse;
pub(crate) use self::review::review;
pub(crate) use self::triage::{Triager, triage};
