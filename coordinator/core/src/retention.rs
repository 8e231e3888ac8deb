//! Forgetting what is long over, so that the store stays bounded.

use std::time::Duration;

use crate::{Core, Run};

/// As long as the logs and the rescued work that a run's records point to.
const RUN_RETENTION: Duration = Duration::from_hours(30 * 24);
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
            let notes = self.members(&run.id).filter_map(|ticket| ticket.history.last());
            let last_change = notes.map(|note| note.at).fold(run.started_at, Ord::max);
            run.state.has_ended()
                && now.since(last_change) > RUN_RETENTION
                && !self.outbox.iter().any(|pending| pending.run == run.id)
        };
        for run in self.runs.ids_where(is_old) {
            for task in self.leases.ids_where(|lease| lease.run == run) {
                self.leases.remove(&task);
            }
            self.dismiss_members(&run, &[]);
            self.tickets.forget_run(&run);
            self.runs.remove(&run);
        }
        for repo in
            self.project_usage.ids_where(|it| self.runs.iter().all(|run| run.repo != it.repo))
        {
            self.project_usage.remove(&repo);
        }
        self.forget_unused_meters();
    }
}
