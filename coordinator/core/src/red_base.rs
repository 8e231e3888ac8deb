//! Tickets whose gates fail through the fault of their base.
//!
//! Each keeps its work, and is judged again when the base has moved. A run that has nothing left
//! with which to move it stops, and resuming it does the same.

use agb_model::{RepoId, RunId};

use crate::Core;
use crate::ticket::State;

impl Core {
    pub(crate) fn take_landing_in(&mut self, repo: &RepoId) {
        self.forget_red_base_refusals(repo);
        for id in self.running_runs() {
            if self.runs[&id].repo == *repo
                && let Some(run) = self.runs.get_mut(&id)
            {
                run.base_moved_at = Some(self.now);
                self.judge_again(&id);
            }
        }
    }

    pub(crate) fn judge_again(&mut self, run: &RunId) {
        for id in self.tickets.awaiting_base(run).cloned().collect::<Vec<_>>() {
            self.tickets.set_state(&id, State::Ready);
            self.note(&id, "the base has moved; judging it again".to_owned());
        }
    }
}
