//! Every question that the rest of the server may ask about the state.
//!
//! A query is answered on the driver's thread, from a read-only [`View`](super::View), after the
//! commit of its step. It therefore sees one moment, and nothing that a crash could undo. A query
//! whose name begins with `wait_` is asked again after every step, until it has an answer.
//!
//! Any query fails with a [`Status`] if the driver has stopped or cannot use its store.

mod fleet;
mod history;
mod learning;
mod tracker;
mod views;
mod work;

use agb_model::settings::Settings;
use tonic::Status;

pub(crate) use self::history::TimelineSources;
pub(crate) use self::learning::KeptLesson;
pub(crate) use self::tracker::{FrontierFacts, PostToMake, ScanInputs};
pub(crate) use self::work::{DiffSource, PlanRecords, TicketWork};
use super::Driver;

/// A handle for reading the coordinator's state.
#[derive(Clone)]
pub(crate) struct Queries {
    driver: Driver,
}

impl Queries {
    pub(crate) fn new(driver: Driver) -> Self {
        Self { driver }
    }

    /// Returns the last settings that were valid.
    pub(crate) async fn settings(&self) -> Result<Settings, Status> {
        self.driver.read(|view| view.core.settings().clone()).await
    }
}
