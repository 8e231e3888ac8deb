//! A run that has nothing under way, and no quota to start anything with.
//!
//! It waits for its `quota_timeout`, unless it is plain that waiting is of no use.

use agb_model::{RunId, Timestamp};
use serde::{Deserialize, Serialize};

use super::Stop;
use crate::wait::Wait;
use crate::{Core, Run};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Starvation {
    since: Timestamp,
    /// Whether anything is used up. If not, quota cannot be read or providers refuse.
    pub(crate) is_spent: bool,
}

impl Run {
    /// Whether it stopped before its first build, for want of a reading.
    pub fn never_started(&self) -> bool {
        !self.has_built && self.starvation.is_some_and(|it| !it.is_spent)
    }
}

impl Core {
    pub(crate) fn stop_starved_runs(&mut self) {
        for id in self.finite_runs() {
            let waits = self.idle_waits(&id);
            // A restart or a lost link does not start the wait anew.
            if waits.iter().any(Wait::is_for_agent) {
                continue;
            }
            let is_starved = !waits.is_empty() && waits.iter().all(Wait::is_starving);
            let wait = is_starved.then(|| Wait::each(waits));
            let earlier = self.runs[&id].starvation;
            let since = earlier.map_or(self.now, |starvation| starvation.since);
            let starvation = wait.as_ref().map(|it| Starvation { since, is_spent: it.is_pause() });
            if starvation != earlier
                && let Some(run) = self.runs.get_mut(&id)
            {
                run.starvation = starvation;
            }
            if let Some(reason) =
                wait.and_then(|it| self.reason_to_stop(&self.runs[&id], &it, since))
            {
                self.stop_run(&id, &reason);
            }
        }
    }

    /// What a run's ready tickets wait for, if it has nothing under way.
    fn idle_waits(&self, run: &RunId) -> Vec<Wait> {
        let is_busy = self.live_leases().any(|lease| lease.run == *run)
            || self.tickets.candidates(run).next().is_some();
        let waits = self.queue_waits.iter().filter(|((of, _), _)| of == run && !is_busy);
        waits.map(|(_, wait)| wait.clone()).collect()
    }

    fn reason_to_stop(&self, run: &Run, wait: &Wait, since: Timestamp) -> Option<String> {
        let patience = run.spec.policy.quota_timeout;
        let (deadline, patience) = (since + patience, humantime::format_duration(patience));
        let stops = Wait::each(wait.stops().cloned().map(Wait::Stopped));
        let is_certain = !wait.may_lift() && !wait.logins().any(|it| self.is_in_question(it));
        let is_blind = wait.stops().all(|stop| matches!(stop, Stop::Unreadable { .. }));
        let is_too_late = wait.stops().all(|stop| stop.until().is_some_and(|it| it > deadline));
        if is_certain && is_blind && !run.has_built {
            Some(stops.to_string())
        } else if is_certain && is_too_late {
            Some(format!("{stops}; that is beyond its --quota-timeout of {patience}"))
        } else {
            let is_over = self.now >= deadline
                && (is_certain || self.now >= deadline + self.settings.quota.probe_timeout());
            is_over.then(|| format!("{stops}; its --quota-timeout of {patience} has passed"))
        }
    }
}
