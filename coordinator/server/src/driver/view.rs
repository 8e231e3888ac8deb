//! The read-only view of the state, from which queries are answered.

use agb_core::Core;
use agb_model::AgentName;
use tonic::Status;

use super::journal::Journal;
use super::problems::{Background, Problems};
use super::standbys::StandbyReports;
use crate::metrics::Totals;
use crate::persist::store::Store;

pub(crate) struct View<'a> {
    pub(super) core: &'a Core,
    pub(super) store: &'a Store,
    pub(super) journal: &'a Journal,
    pub(super) problems: &'a Problems,
    pub(super) standbys: &'a StandbyReports,
    pub(super) totals: &'a Totals,
    pub(super) is_closed: bool,
}

impl<'a> View<'a> {
    pub(crate) fn core(&self) -> &'a Core {
        self.core
    }

    /// Returns the problem of each kind of background work that has one.
    pub(crate) fn problems(&self) -> impl Iterator<Item = (Background, &'a String)> + use<'a> {
        self.problems.iter()
    }

    /// Returns whether a standby has reported lately.
    pub(crate) fn is_standby_following(&self, name: &AgentName) -> bool {
        self.standbys.is_following(name, self.core.settings().coordinator.takeover_after())
    }

    /// Returns why a standby last said that it could not take over.
    pub(crate) fn standby_problem(&self, name: &AgentName) -> Option<&'a String> {
        self.standbys.problem_of(name)
    }

    /// Fails if the command that hosts this coordinator is about to exit, so no work may start.
    pub(crate) fn ensure_open(&self) -> Result<(), Status> {
        if self.is_closed {
            Err(Status::unavailable("the coordinator is stopping"))
        } else {
            Ok(())
        }
    }
}
