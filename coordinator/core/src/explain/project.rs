//! What holds a whole project back.

use std::collections::BTreeSet;
use std::fmt;

use agb_model::text::listing;
use agb_model::{AgentName, Budget, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum ProjectWait {
    /// Too few of the forge's hourly requests are left.
    Budget {
        budget: Budget,
        min_pct: f64,
    },
    DispatchOff,
    ScannerPaused,
    /// No scan has seen the project as it is now. This holds the last scan's error, if it failed.
    Unscanned(Option<String>),
    MaxOpenPulls(u32),
    Breaker(Trip),
    /// The breaker has tripped for this machine alone.
    Benched(AgentName, Trip),
}

/// Why a failure breaker has tripped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trip {
    /// The kind of failure that these tickets have in common.
    pub signature: String,
    pub tickets: BTreeSet<TicketId>,
    pub since: Timestamp,
    /// From this time on, one ticket may start as a trial.
    pub trial_at: Timestamp,
}

impl fmt::Display for ProjectWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Budget { budget: Budget { left_pct, resets_at }, min_pct } => write!(
                f,
                "{:.0}% of the forge's hourly requests are left, under the \
                 min_github_budget_pct of {min_pct}, until {resets_at}",
                left_pct.floor()
            ),
            Self::DispatchOff => f.write_str("`dispatch` is off for its project"),
            Self::ScannerPaused => {
                f.write_str("the scanner is paused until `agbctl scanner resume`")
            }
            Self::Unscanned(None) => f.write_str("waits for the next scan"),
            Self::Unscanned(Some(error)) => write!(f, "the last scan failed: {error}"),
            Self::MaxOpenPulls(max) => write!(f, "its project is at its max_open_prs of {max}"),
            Self::Breaker(trip) => write!(f, "the failure breaker has tripped: {trip}"),
            Self::Benched(agent, trip) => write!(f, "{agent} is benched: {trip}"),
        }
    }
}

impl fmt::Display for Trip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tickets: Vec<_> = self.tickets.iter().map(|id| format!("#{}", id.short())).collect();
        let Self { signature, trial_at, .. } = self;
        write!(
            f,
            "{signature} on {}; one ticket may go at {trial_at}, and `agbctl breaker clear` ends it",
            listing(&tickets)
        )
    }
}
