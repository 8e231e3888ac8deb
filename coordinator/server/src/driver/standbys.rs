//! What each standby last reported to this primary.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use agb_model::AgentName;

/// A standby that has been silent for this long is no longer following.
const MAX_REPORT_GAP: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct StandbyReports(BTreeMap<AgentName, Report>);

struct Report {
    received_at: Instant,
    /// Why the standby could not take over, if it knows of a reason.
    problem: Option<String>,
}

impl StandbyReports {
    pub(super) fn record(&mut self, standby: AgentName, problem: Option<String>) {
        self.0.insert(standby, Report { received_at: Instant::now(), problem });
    }

    /// Returns whether `standby` has reported lately, and at least within `takeover_after`.
    pub(super) fn is_following(&self, standby: &AgentName, takeover_after: Duration) -> bool {
        let max_gap = MAX_REPORT_GAP.min(takeover_after);
        self.0.get(standby).is_some_and(|report| report.received_at.elapsed() < max_gap)
    }

    pub(super) fn problem_of(&self, standby: &AgentName) -> Option<&String> {
        self.0.get(standby)?.problem.as_ref()
    }
}
