//! What an operator asks around a run: reviews, plans, triage and health checks. Each is a
//! [`AdHocGroup`](consultation::Consultation), whose calls go through the pools.

mod ad_hoc;
mod compile;
mod doctor;
mod preflight;
mod review;
mod triage;

pub(crate) use self::ad_hoc::measure_burst;
pub(crate) use self::compile::compile;
pub(crate) use self::doctor::diagnose;
pub use self::preflight::Preflight;
pub(crate) use self::preflight::find_gaps;
pub(crate) use self::review::review;
pub(crate) use self::triage::{Triager, triage};
