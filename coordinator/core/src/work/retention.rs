//! Forgetting runs and issues that are long over, so that the store stays bounded.
//!
//! Forgetting a run loses nothing that it delivered: a submission reads that from the destination.

use std::time::Duration;

use agb_model::{RepoId, RunId};

use super::{Env, Run, Ticket, Workload};
use crate::context::Context;

/// This is long, because a parked issue that agb has forgotten needs its label taken off by hand.
const PARKED_RETENTION: Duration = Duration::from_hours(365 * 24);

impl Workload {
    /// The runs that have ended, and whose tickets have not changed for the retention period.
    pub(crate) fn old_runs(&self, cx: &Context) -> Vec<RunId> {
        self.runs.ids_where(|run| {
            let notes = self.tickets.in_run(&run.id).filter_map(|ticket| ticket.history.last());
            let last_change = notes.map(|note| note.at).fold(run.started_at, Ord::max);
            run.state.has_ended() && cx.now.since(last_change) > cx.settings.coordinator.retention()
        })
    }

    pub(crate) fn forget_run(&mut self, run: &RunId, env: Env) {
        self.dismiss_members(run, &[], &[], env);
        self.tickets.forget_run(run);
        self.runs.remove(run);
    }

    /// A run that scans feed may never end, so its tickets are forgotten one by one.
    pub(crate) fn forget_old_issues(&mut self, env: Env) {
        let is_over = |ticket: &&Ticket| {
            let retention = if ticket.state().is_handed_over() {
                PARKED_RETENTION
            } else {
                env.cx.settings.coordinator.retention()
            };
            let is_old =
                ticket.history.last().is_none_or(|note| env.cx.now.since(note.at) > retention);
            ticket.state().is_settled()
                && !ticket.issue.is_listed
                && ticket.issue.pull.is_none()
                && is_old
        };
        for run in self.runs.ids_where(Run::is_scanned) {
            let over: Vec<_> =
                self.tickets.in_run(&run).filter(is_over).map(|ticket| ticket.id.clone()).collect();
            for ticket in &over {
                self.dismiss(ticket, &run, env);
            }
        }
    }

    pub(crate) fn has_run_in(&self, repo: &RepoId) -> bool {
        self.runs.iter().any(|run| run.repo == *repo)
    }

    /// Whether a repository is in the settings, or has a run on record.
    pub(crate) fn knows_repo(&self, repo: &RepoId, cx: &Context) -> bool {
        cx.settings.project(repo).is_some() || self.has_run_in(repo)
    }
}
