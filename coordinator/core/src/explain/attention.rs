//! What the owner is needed for: by one ticket, or because work has come to a stop.

use std::fmt;

use agb_model::text::counted;
use agb_model::{AgentName, OwnerQuestion, ProviderName, RunId};

use super::Wait;

/// What a ticket needs of its owner.
#[derive(Debug, Clone, PartialEq)]
pub enum Attention {
    Answer(OwnerQuestion),
    Consent,
    Approval,
    /// It has nothing to do, and its issue is still open.
    Confirmation,
    Retry,
    /// Its pull request needs something else that only a person can do.
    Look,
}

impl Attention {
    /// Of two tickets that hold up equally much, the one with the lower rank comes first.
    pub(crate) fn rank(&self) -> u8 {
        match self {
            Self::Answer(_) => 0,
            Self::Consent => 1,
            Self::Approval => 2,
            Self::Retry => 3,
            Self::Look => 4,
            Self::Confirmation => 5,
        }
    }
}

impl fmt::Display for Attention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Answer(_) => "answer",
            Self::Consent => "allow",
            Self::Approval => "approve",
            Self::Confirmation => "confirm",
            Self::Retry => "retry",
            Self::Look => "look at",
        })
    }
}

/// Why work that is due does not get done, when nothing under way will change that.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Stoppage<'a> {
    CannotStart {
        tickets: usize,
        wait: &'a Wait,
    },
    CannotCheck(&'a Wait),
    Refused {
        agent: &'a AgentName,
        provider: &'a ProviderName,
        summary: &'a str,
        /// Whether tickets wait for that alone.
        is_blocking: bool,
    },
    Starved {
        run: &'a RunId,
        reason: String,
    },
}

impl Stoppage<'_> {
    /// Whether something is broken, as opposed to paused, used up or away.
    pub(crate) fn needs_repair(&self) -> bool {
        match self {
            Self::CannotStart { wait, .. } | Self::CannotCheck(wait) => wait.needs_repair(),
            Self::Refused { is_blocking, .. } => *is_blocking,
            Self::Starved { .. } => false,
        }
    }
}

impl fmt::Display for Stoppage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CannotStart { tickets, wait } => {
                write!(f, "{} cannot start: {wait}", counted(*tickets, "ticket"))
            }
            Self::CannotCheck(wait) => write!(f, "a merge cannot be tested: {wait}"),
            Self::Refused { agent, provider, summary, .. } => write!(
                f,
                "{provider} has refused {agent} ({summary}); mend its login there, and run `agbctl pool resume`"
            ),
            Self::Starved { run, reason } => write!(f, "run {run} has stopped, since {reason}"),
        }
    }
}
