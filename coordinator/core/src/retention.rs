//! Forgetting what is long over, so that the store stays bounded.

use std::time::Duration;

use agb_model::RepoId;

use crate::{Core, Run, Ticket};

/// A parked issue that agb has forgotten needs its parked label taken off by hand.
const PARKED_RETENTION: Duration = Duration::from_hours(365 * 24);
/// Until then, a late user of a token is told what became of it.
const INVITATION_RETENTION: Duration = Duration::from_hours(7 * 24);

impl Core {
    /// This looks at every run, so it is for upkeep and not for each step. Forgetting a run loses
    /// nothing that it delivered: a submission reads that from the destination.
    pub fn forget_old(&mut self) {
        let now = self.now;
        for key in self.invitations.ids_where(|it| now.since(it.expires_at) > INVITATION_RETENTION)
        {
            self.invitations.remove(&key);
        }
        let is_old = |run: &Run| {
            let notes = self.tickets_of(&run.id).filter_map(|ticket| ticket.history.last());
            let last_change = notes.map(|note| note.at).fold(run.started_at, Ord::max);
            run.state.has_ended()
                && now.since(last_change) > self.settings.coordinator.retention()
                && !self.outbox.iter().any(|pending| pending.run == run.id)
        };
        for run in self.runs.ids_where(is_old) {
            for task in self.leases.ids_where(|lease| lease.run == run) {
                self.leases.remove(&task);
            }
            self.dismiss_members(&run, &[], &[]);
            self.tickets.forget_run(&run);
            self.runs.remove(&run);
        }
        for repo in
            self.project_usage.ids_where(|it| self.runs.iter().all(|run| run.repo != it.repo))
        {
            self.project_usage.remove(&repo);
        }
        self.forget_old_issues();
        self.forget_unused_meters();
    }

    /// Whether a repository's source may be asked for. A consultation may be about any.
    pub fn has_use_for(&self, repo: &RepoId) -> bool {
        self.is_known_repo(repo) || !self.ad_hoc_tasks.is_idle()
    }

    fn is_known_repo(&self, repo: &RepoId) -> bool {
        self.settings.project(repo).is_some() || self.runs.iter().any(|run| run.repo == *repo)
    }

    /// A run that scans feed may never end, so its tickets go one by one.
    fn forget_old_issues(&mut self) {
        for run in self.runs.ids_where(Run::is_scanned) {
            let is_over = |ticket: &&Ticket| {
                let retention = if ticket.state.is_parked() {
                    PARKED_RETENTION
                } else {
                    self.settings.coordinator.retention()
                };
                let tracking = &ticket.tracking;
                ticket.state.is_settled()
                    && !tracking.is_listed
                    && tracking.pull.is_none()
                    && ticket.history.last().is_none_or(|it| self.now.since(it.at) > retention)
            };
            let over: Vec<_> =
                self.tickets_of(&run).filter(is_over).map(|it| it.id.clone()).collect();
            over.iter().for_each(|ticket| self.dismiss(ticket, &run));
        }
        for repo in self.scans.ids_where(|scans| !self.is_known_repo(&scans.repo)) {
            self.scans.remove(&repo);
            self.breakers.remove(&repo);
        }
    }
}
