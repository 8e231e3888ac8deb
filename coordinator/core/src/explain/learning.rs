//! Where a lesson comes from, and why a ticket starts on its tier.

use std::fmt;

use agb_model::{ChangeKind, TicketId, Tier};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LessonSource {
    /// A maintainer has corrected the pull request at `url`.
    Correction {
        ticket: TicketId,
        by: String,
        url: String,
    },
    /// The ticket has passed only after a failed round.
    FailedRound {
        ticket: TicketId,
    },
    Owner,
}

/// How an issue's first tier was chosen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TierChoice {
    pub kind: ChangeKind,
    pub tier: Tier,
    /// Whether a higher tier is expected to cost less, and this one is being tried again.
    pub is_retrial: bool,
    /// If not, the costs are in calls to a cheap model.
    pub is_in_dollars: bool,
    /// It is empty while too few attempts are known.
    pub estimates: Vec<TierEstimate>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TierEstimate {
    pub tier: Tier,
    pub attempts: u32,
    pub successes: u32,
    pub attempt_cost: f64,
    /// The expected cost to a merge for a ticket that starts on this tier.
    pub merge_cost: f64,
}

impl LessonSource {
    pub fn ticket(&self) -> Option<&TicketId> {
        match self {
            Self::Correction { ticket, .. } | Self::FailedRound { ticket } => Some(ticket),
            Self::Owner => None,
        }
    }
}

impl fmt::Display for LessonSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Correction { ticket, by, .. } => {
                write!(f, "a correction by {by} on {}", ticket.cited())
            }
            Self::FailedRound { ticket } => write!(f, "a failed round of {}", ticket.cited()),
            Self::Owner => f.write_str("the owner"),
        }
    }
}

impl fmt::Display for TierChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, tier, .. } = self;
        write!(f, "starts on the {} tier, ", tier.as_str())?;
        match self.tier {
            _ if self.estimates.is_empty() => {
                write!(f, "since too few {kind} tickets have been built to compare the tiers")
            }
            _ if self.is_retrial => {
                write!(f, "to see whether that has come to pay for {kind} tickets")
            }
            Tier::Cheap => {
                write!(f, "since no other is expected to cost clearly less for {kind} tickets")
            }
            _ => write!(f, "which has the lowest expected cost for {kind} tickets"),
        }
    }
}
