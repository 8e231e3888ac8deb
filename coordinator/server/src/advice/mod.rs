//! What an operator asks around a run: reviews, plans, triage and health checks. Each is a
//! [`Consultation`](consultation::Consultation), whose calls go through the pools.

mod compile;
mod consultation;
mod doctor;
mod preflight;
mod review;
mod triage;

pub(crate) use self::compile::compile;
pub(crate) use self::consultation::measure_burst;
pub(crate) use self::doctor::diagnose;
pub use self::preflight::Preflight;
pub(crate) use self::preflight::find_gaps;
pub(crate) use self::review::review;
pub(crate) use self::triage::{Triager, triage};
