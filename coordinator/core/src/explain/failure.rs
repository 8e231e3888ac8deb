//! How a lease, an attempt or an ad-hoc task came to nothing, and what that meant for its ticket.

use std::fmt;

use agb_model::text::counted;
use agb_model::{AgentName, Usd};

use super::{OPERATOR, Wait};

/// Why a lease ended with no usable word from its agent.
#[derive(Debug, Clone)]
pub(crate) enum LeaseLoss {
    FellSilent(AgentName),
    CameBackWithout(AgentName),
    /// The agent was told to stop, and did not answer within its grace.
    Overdue,
    /// The agent was told to stop.
    Stopped,
    /// The agent reported a build as passed, and named no commit.
    NoCommit,
}

/// What a failed attempt cost its ticket.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Ruling {
    Strike {
        count: u32,
        limit: u32,
    },
    LastStrike {
        count: u32,
        limit: u32,
        is_parked: bool,
    },
    NoStrike,
    /// It was no strike, but the ticket has had too many setbacks to go on.
    LastSetback {
        is_parked: bool,
    },
    BackToBuilder,
    Regenerate,
    RunStops,
    /// Another attempt would be of no use.
    End {
        is_parked: bool,
    },
}

/// What a ticket is backing off from.
pub(crate) enum BackoffCause<'a> {
    Failure(&'a str),
    Outage,
}

/// Why a ticket is parked or withdrawn, when no attempt has failed.
#[derive(Debug, Clone)]
pub(crate) enum TicketEnd {
    TooCostly { cost: Usd, limit: Usd },
    OutOfFixRounds { trouble: String, limit: u32 },
    PullClosed(u64),
    IssueClosed,
    ClosedByOperator { pull: Option<u64> },
}

#[derive(Debug, Clone)]
pub(crate) enum AdHocFailure {
    /// It could not start, and waiting would not help.
    NotStarted(Wait),
    NoAnswer(AgentName),
    Disconnected(AgentName),
    /// The core has been reloaded since it was asked for.
    Lost,
}

impl fmt::Display for LeaseLoss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FellSilent(agent) => write!(f, "agent {agent} fell silent"),
            Self::CameBackWithout(agent) => write!(f, "agent {agent} came back without the task"),
            Self::Overdue => f.write_str("its agent did not answer"),
            Self::Stopped => f.write_str("stopped"),
            Self::NoCommit => f.write_str("the agent's build gave no commit"),
        }
    }
}

impl fmt::Display for Ruling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = |is_parked| if is_parked { "parked" } else { "giving up" };
        match *self {
            Self::Strike { count, limit } => write!(f, "strike {count} of {limit}"),
            Self::LastStrike { count, limit, is_parked } => {
                write!(f, "strike {count} of {limit}; {}", end(is_parked))
            }
            Self::NoStrike => f.write_str("no strike"),
            Self::LastSetback { is_parked } => write!(f, "no strike; {}", end(is_parked)),
            Self::BackToBuilder => f.write_str("back to the builder"),
            Self::Regenerate => f.write_str("to be regenerated"),
            Self::RunStops => f.write_str("no strike, but the run stops"),
            Self::End { is_parked } => f.write_str(end(is_parked)),
        }
    }
}

impl fmt::Display for BackoffCause<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failure(summary) => write!(f, "a failure: {summary}"),
            Self::Outage => f.write_str("an outage"),
        }
    }
}

impl fmt::Display for TicketEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooCostly { cost, limit } => {
                write!(f, "it has cost {cost}, and max_ticket_usd is {limit}")
            }
            Self::OutOfFixRounds { trouble, limit } => {
                write!(f, "{trouble}, and it has had {}", counted(*limit as usize, "fix round"))
            }
            Self::PullClosed(number) => {
                write!(f, "its pull request #{number} was closed without being merged")
            }
            Self::ClosedByOperator { pull: Some(number) } => {
                write!(f, "{OPERATOR} has closed its pull request #{number}")
            }
            Self::ClosedByOperator { pull: None } => write!(f, "{OPERATOR} has closed it"),
            Self::IssueClosed => f.write_str("the issue was closed"),
        }
    }
}

impl fmt::Display for AdHocFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotStarted(wait) => wait.fmt(f),
            Self::NoAnswer(agent) => write!(f, "{agent} did not answer"),
            Self::Disconnected(agent) => write!(f, "the connection to {agent} was lost"),
            Self::Lost => f.write_str("the coordinator has lost the request; try again"),
        }
    }
}
