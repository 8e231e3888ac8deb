//! The inputs that the core will not carry out, and why.

use std::fmt;

use agb_model::{AgentName, MemberRole, Phase, TicketId, Tier, Timestamp};

use super::{Reason, Wait};

/// An input that the core will not carry out. Nothing has changed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the run is still stopping, or the pool is draining; try again in a moment")]
    Busy,
    #[error("ticket {ticket} has no provider: {why}")]
    NoProvider { ticket: String, why: String },
    #[error("another `agbctl probe` is measuring; try again when it has ended")]
    Measuring,
    #[error("no agent is called {0}; `agbctl status` lists them")]
    UnknownAgent(AgentName),
    #[error("ticket {ticket} cannot be cancelled: it is {why}")]
    TooLate { ticket: String, why: String },
    #[error("ticket {ticket} cannot be retried: {why}")]
    NoRetry { ticket: String, why: String },
    #[error("ticket {0} has merged, so open a new issue for that")]
    HasMerged(String),
    #[error("ticket {0} has stopped, so no builder gets that until the ticket is retried")]
    Stopped(String),
    #[error("no builder gets that for now, since ticket {ticket} is held up: {why}")]
    RoundWaits { ticket: String, why: String },
    #[error("ticket {ticket} is approved, but {why}")]
    ApprovalWaits { ticket: String, why: NoMerge },
    #[error(
        "that is no command; they are approve, allow, fix, retry and cancel, each on a line of its own"
    )]
    UnknownCommand,
    #[error(
        "agb has no open work here; it starts on an issue when a scan or a burn finds that labelled"
    )]
    NoTicket,
    #[error("nothing has been said since the last round; say what to change, after `/agb fix`")]
    NothingToFix,
    #[error("nothing was taken back, since ticket {ticket} {why}")]
    NoTakingBack { ticket: String, why: NoTakingBack },
    #[error(
        "ticket {0} cannot be closed, since it does not wait for you; `agbctl cancel {0}` gives up on one that is under way"
    )]
    NoClosing(String),
    #[error("ticket {0} has no open pull request")]
    NoPull(String),
    #[error(
        "no scan has seen the pull request of ticket {0} yet; run `agbctl burn` or `agbctl scan`"
    )]
    Unseen(String),
    #[error("the pull request of ticket {0} has changed since then; look at it again")]
    Changed(String),
    #[error("ticket {ticket} has moved on since then, and is {phase}; look at it again")]
    MovedOn { ticket: String, phase: String },
    #[error("ticket {0} is not parked on a question; `agbctl why {0}` says where it stands")]
    NoQuestion(String),
    #[error("ticket {0} is not awaiting consent; `agbctl why {0}` says where it stands")]
    NoConsentAwaited(String),
    #[error("the change of ticket {0} is newer than that consent; look at it, and allow it again")]
    OtherChange(String),
    #[error("ticket {0} is no unfinished part of a running burn, so there is nothing to unblock")]
    NotInBurn(String),
    #[error("ticket {0} is in the burn already")]
    InBurn(String),
    #[error("a project keeps at most {0} lessons; `agbctl lessons forget` makes room")]
    TooManyLessons(usize),
    #[error("the join token is wrong, or long expired; `agbctl join-token` makes a new one")]
    UnknownToken,
    #[error("the join token has been used already; `agbctl join-token` makes a new one")]
    UsedToken,
    #[error("the join token expired at {0}; `agbctl join-token` makes a new one")]
    ExpiredToken(Timestamp),
    #[error("the join token is for {}; use it with `agbctl join`", .0.with_article())]
    TokenFor(MemberRole),
    #[error("the name {0} is taken; choose another, or run `agbctl agents revoke {0}` first")]
    NameTaken(AgentName),
    #[error("{0} runs in the coordinator's own home, and needs no certificate; stop it there")]
    Local(AgentName),
    #[error("{0} is this coordinator; hand over with `agbctl scanner pause` first")]
    Leader(AgentName),
}

/// Why no call could ever be made for a ticket, as far as the fleet is known.
pub(crate) enum NoProvider {
    NoCap(Tier),
    NoSandbox(Wait),
    NotInstalled { programs: Vec<String> },
}

/// Why a ticket cannot be cancelled.
pub(crate) enum TooLate {
    Forgotten,
    Already(Phase),
    Landing,
}

/// Why a ticket cannot be retried.
pub(crate) enum NoRetry {
    Forgotten,
    NeedsDeadEnd(TicketId),
    UnderWay,
    Merged,
    BuiltUpon,
    RunEnded,
    Landing,
}

impl NoProvider {
    pub(crate) fn refusal(&self, ticket: &TicketId) -> Refusal {
        Refusal::NoProvider { ticket: ticket.short(), why: self.to_string() }
    }
}

impl TooLate {
    pub(crate) fn refusal(&self, ticket: &TicketId) -> Refusal {
        Refusal::TooLate { ticket: ticket.short(), why: self.to_string() }
    }
}

impl NoRetry {
    pub(crate) fn refusal(&self, ticket: &TicketId) -> Refusal {
        Refusal::NoRetry { ticket: ticket.short(), why: self.to_string() }
    }
}

impl fmt::Display for NoProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCap(tier) => {
                write!(f, "every pool of the {} tier has a cap of 0", tier.as_str())
            }
            Self::NoSandbox(wait) => wait.fmt(f),
            Self::NotInstalled { programs } => write!(
                f,
                "no agent finds {}. Install it, or add or enable another under [providers] in agb.toml",
                programs.join(" or ")
            ),
        }
    }
}

impl fmt::Display for TooLate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forgotten => Reason::Forgotten.fmt(f),
            Self::Already(phase) => write!(f, "already {phase}"),
            Self::Landing => f.write_str("landing at this moment"),
        }
    }
}

impl fmt::Display for NoRetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forgotten => write!(f, "it is {}", Reason::Forgotten),
            Self::NeedsDeadEnd(need) => write!(f, "it needs {}, so retry that", need.short()),
            Self::UnderWay => f.write_str("it is under way; cancel it first"),
            Self::Merged => f.write_str("it has merged"),
            Self::BuiltUpon => f.write_str(
                "other tickets are being built on it; edit its text, and run its plan again",
            ),
            Self::RunEnded => f.write_str("its run has ended; running its plan again retries it"),
            Self::Landing => write!(f, "it is {}", TooLate::Landing),
        }
    }
}

/// Why an approval is not enough for a merge.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum NoMerge {
    #[error("its project has `merge = \"never\"`, so merge it yourself")]
    Manual,
    #[error("it has stopped, so retry it or merge it yourself")]
    Stopped,
    #[error("a builder is at work on it, and what that pushes needs a new approval")]
    RoundUnderWay,
    #[error("it is a draft, so mark it ready")]
    Draft,
    #[error("{by} has requested changes, so that review must be replaced or dismissed")]
    ChangesRequested { by: String },
    #[error(
        "it rests on {}, whose pull request was closed; run `agbctl retry {}`, or take that off its issue's blockers",
        .0.cited(),
        .0.short()
    )]
    BlockerClosed(TicketId),
    #[error("it cannot merge yet: {0}")]
    Waits(String),
}

/// Why an approval or a closing cannot be taken back.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum NoTakingBack {
    #[error("has no approval, and is not about to be closed")]
    Nothing,
    #[error("is being merged")]
    Merging,
    #[error("has merged")]
    Merged,
    #[error("is approved by a review of {by}; dismiss that on the forge")]
    Reviewed { by: String },
}
