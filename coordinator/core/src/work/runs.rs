//! The table of runs, and a run's life: running, then finished, or stopping and then stopped.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use agb_model::{AgentName, RepoId, RunId, Source, Timestamp};

use super::{Env, Event, Run, RunState, Starvation, Workload};
use crate::context::Context;
use crate::explain::{Message, RunStop};
use crate::fleet::STOP_GRACE;
use crate::table::{Changes, Table};

#[derive(Clone)]
pub(crate) struct Runs {
    table: Table<Run>,
    /// The runs that have not ended, so that a decision never looks at those that have.
    active: BTreeSet<RunId>,
}

impl Runs {
    pub(super) fn restore(table: Table<Run>) -> Self {
        let active = table.ids_where(|run| !run.state.has_ended()).into_iter().collect();
        Self { table, active }
    }

    pub(super) fn collect_changes<Record: From<Arc<Run>>>(
        &mut self,
        changes: &mut Changes<Record>,
    ) {
        self.table.collect_changes(changes);
    }

    /// The runs that have not ended.
    pub(crate) fn active(&self) -> impl Iterator<Item = &Run> {
        self.active.iter().map(|id| &self.table[id])
    }

    pub(crate) fn has_active(&self) -> bool {
        !self.active.is_empty()
    }

    pub(crate) fn is_active(&self, id: &RunId) -> bool {
        self.active.contains(id)
    }

    pub(crate) fn is_running(&self, id: &RunId) -> bool {
        self.table.get(id).is_some_and(Run::is_running)
    }

    /// The ids of the runs that have not ended, and that match.
    pub(crate) fn active_ids(&self, matches: impl Fn(&Run) -> bool) -> Vec<RunId> {
        self.active().filter(|run| matches(run)).map(|run| run.id.clone()).collect()
    }

    pub(crate) fn running_ids(&self) -> Vec<RunId> {
        self.active_ids(Run::is_running)
    }

    /// The burn that is running on a repository.
    pub(crate) fn burn_of(&self, repo: &RepoId) -> Option<&Run> {
        self.table.get(&Source::Burn.run_id(repo)).filter(|run| run.is_running())
    }

    /// Changes a run, if it still exists. Its state is changed by `set_state` alone.
    pub(super) fn edit(&mut self, id: &RunId, change: impl FnOnce(&mut Run)) {
        if let Some(run) = self.table.get_mut(id) {
            change(run);
        }
    }

    pub(super) fn remove(&mut self, id: &RunId) {
        self.table.remove(id);
    }

    fn insert(&mut self, run: Run) {
        self.active.insert(run.id.clone());
        self.table.insert(run);
    }

    fn set_state(&mut self, id: &RunId, state: RunState, now: Timestamp) {
        if state.has_ended() {
            self.active.remove(id);
        }
        self.edit(id, |run| {
            run.ended_at = state.has_ended().then_some(now);
            run.state = state;
        });
    }
}

impl Deref for Runs {
    type Target = Table<Run>;

    fn deref(&self) -> &Table<Run> {
        &self.table
    }
}

impl Workload {
    /// Starts a run, or puts it in the place of the one with its id.
    pub(super) fn start_run(&mut self, run: Run, env: Env) {
        if !run.spec.needs.tools.is_subset(&self.programs_of_interest(env.cx)) {
            self.events.push(Event::NeedsNewTool);
        }
        self.tickets.mark_pulls_changed();
        self.runs.insert(Run { home: env.fleet.leadership().leader().cloned(), ..run });
    }

    /// Stops a run so that it can be resumed. Its work is rescued, and nothing is a strike.
    pub(crate) fn stop_run(&mut self, id: &RunId, why: &RunStop, cx: &Context) {
        self.stop_run_within(id, why, STOP_GRACE, cx);
    }

    pub(crate) fn stop_all_runs(&mut self, why: &RunStop, grace: Duration, cx: &Context) {
        for id in self.runs.running_ids() {
            self.stop_run_within(&id, why, grace, cx);
        }
    }

    fn stop_run_within(&mut self, id: &RunId, why: &RunStop, grace: Duration, cx: &Context) {
        if self.runs.is_running(id) {
            self.runs.set_state(id, RunState::Stopping { reason: why.to_string() }, cx.now);
            self.review_claims(id);
            self.events.push(Event::RunStopping { run: id.clone(), grace });
        }
    }

    /// A burn can do no more without a person.
    pub(crate) fn finish_burn(&mut self, id: &RunId, cx: &Context) {
        self.runs.set_state(id, RunState::Finishing, cx.now);
    }

    /// Gives a run its final state. It must have no live lease and no landing left.
    pub(crate) fn end_run(&mut self, id: &RunId, state: RunState, cx: &Context) {
        self.runs.set_state(id, state, cx.now);
        self.events.push(Event::RunEnded(id.clone()));
        // A run that scans feed ends whenever it has nothing to do, which is no news.
        let run = &self.runs[id];
        if !run.is_scanned() && !cx.settings.notify.is_empty() {
            let message = Message::about_run_end(id, self.counts(id), run.state.stop_reason());
            self.events.push(Event::Notify(Box::new(message)));
        }
    }

    pub(crate) fn set_starvation(&mut self, id: &RunId, starvation: Option<Starvation>) {
        if self.runs[id].starvation != starvation {
            self.runs.edit(id, |run| run.starvation = starvation);
        }
    }

    /// The run's forge merges only branches that are on top of the base.
    pub(crate) fn require_current_branches(&mut self, id: &RunId) {
        self.runs.edit(id, |run| run.needs_current_branches = true);
    }

    /// The coordinator has got a name, and the runs that it started without one are its own.
    pub(crate) fn set_home(&mut self, name: &AgentName) {
        for id in self.runs.ids_where(|run| run.home.is_none()) {
            self.runs.edit(&id, |run| run.home = Some(name.clone()));
        }
    }

    /// Stops the runs in this coordinator's own checkouts, if `previous_leader` was another. What
    /// has landed there meanwhile is read from the base, when each run is submitted again.
    pub(crate) fn stop_runs_after_absence(
        &mut self,
        previous_leader: Option<&AgentName>,
        env: Env,
    ) {
        let is_back = |run: &Run| {
            run.has_checkout() && !run.is_away(env.fleet) && run.home.as_ref() != previous_leader
        };
        for id in self.runs.active_ids(is_back) {
            self.stop_run(&id, &RunStop::OtherCoordinatorLed, env.cx);
        }
    }

    /// Has the claims on a run's candidates looked at again, since the run has started or stopped.
    pub(super) fn review_claims(&mut self, run: &RunId) {
        for id in self.tickets.candidates(run).cloned().collect::<Vec<_>>() {
            self.tickets.mark_changed(&id);
        }
    }
}
