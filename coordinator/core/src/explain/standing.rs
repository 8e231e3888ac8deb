//! Where a ticket stands, as `agbctl status` and `agbctl why` say it.

use std::fmt;

use agb_model::text::listing;
use agb_model::{AgentName, Commit, Consent, Phase, TicketId, Timestamp};

use super::{Collision, Hindrance, PullWait, Wait};

/// A ticket's phase, with the reason in words.
#[derive(Debug, Clone, PartialEq)]
pub struct Standing {
    pub phase: Phase,
    pub reason: String,
    /// The agent that is working on it.
    pub agent: Option<AgentName>,
    /// Whether `reason` opens with the name of the phase, as "merged as 1a2b3c" does.
    pub names_phase: bool,
    /// Where `reason` goes on after the address of a pull request.
    summary_start: Option<usize>,
}

#[derive(Debug, Clone)]
pub(crate) enum Reason<'a> {
    /// A resubmission has dropped it. Notes, events and lingering leases may still name it.
    Forgotten,
    /// The reason is in the ticket's record, in these words.
    Recorded(&'a str),
    Predecessors(Vec<&'a TicketId>),
    Blocked,
    Cancelled,
    Held(Collision),
    RunStopped(&'a str),
    NoRun,
    Waiting(&'a Wait),
    /// Nothing is known to stand in its way. A step never ends with a ticket in this state.
    ReadyToStart,
    Backoff {
        until: Timestamp,
        after: &'a str,
    },
    RedBase(&'a str),
    AwaitsConsent(Option<&'a Consent>),
    Building {
        attempt: u32,
        round: u32,
        agent: &'a AgentName,
        delay: Option<BuildDelay>,
    },
    WithLead {
        lead: &'a TicketId,
        reason: Box<Self>,
    },
    ClumpEnded,
    ReadyToLand,
    AwaitsFailover(Wait),
    LastCheckStopping,
    LandsAfter(&'a TicketId),
    CannotLand(Hindrance<'a>),
    BeingChecked {
        batch_size: usize,
        agent: &'a AgentName,
    },
    Landing,
    InReview {
        url: &'a str,
        wait: PullWait,
        unchecked_head: Option<&'a Commit>,
    },
    AwaitsFixRound {
        url: &'a str,
    },
    Merged(&'a Commit),
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum BuildDelay {
    Disconnected,
    PoolFull,
}

impl Standing {
    pub(crate) fn new(phase: Phase, reason: &Reason) -> Self {
        let summary_start = match reason {
            Reason::InReview { url, .. } | Reason::AwaitsFixRound { url } => {
                Some(url.len() + ": ".len())
            }
            _ => None,
        };
        Self {
            phase,
            reason: reason.to_string(),
            agent: reason.agent().cloned(),
            names_phase: matches!(reason, Reason::Merged(_) | Reason::Blocked | Reason::Cancelled),
            summary_start,
        }
    }

    /// The reason without the address of its pull request, if it starts with that.
    pub fn summary(&self) -> Option<&str> {
        Some(&self.reason[self.summary_start?..])
    }
}

impl Reason<'_> {
    fn agent(&self) -> Option<&AgentName> {
        match self {
            Self::Building { agent, .. } | Self::BeingChecked { agent, .. } => Some(agent),
            Self::WithLead { reason, .. } => reason.agent(),
            _ => None,
        }
    }
}

impl fmt::Display for Reason<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forgotten => f.write_str("no longer in any run"),
            Self::Recorded(reason) => f.write_str(reason),
            Self::Predecessors(needs) => {
                let names: Vec<_> = needs.iter().map(|need| need.short()).collect();
                write!(f, "waits for {}", listing(&names))
            }
            Self::Blocked => f.write_str("blocked by failed predecessor"),
            Self::Cancelled => f.write_str("cancelled"),
            Self::Held(collision) => collision.fmt(f),
            Self::RunStopped(reason) => write!(f, "its run has stopped: {reason}"),
            Self::NoRun => f.write_str("waits for the next burn or scan"),
            Self::Waiting(wait) => wait.fmt(f),
            Self::ReadyToStart => f.write_str("ready to start"),
            Self::Backoff { until, after } => write!(f, "tries again at {until}, after {after}"),
            Self::RedBase(reason) => write!(f, "waits for the base to move: {reason}"),
            Self::AwaitsConsent(consent) => {
                write!(f, "needs consent: {}", consent.map(Consent::summary).unwrap_or_default())
            }
            Self::Building { attempt, round, agent, delay } => {
                write!(f, "attempt {attempt}, round {round} on {agent}")?;
                match delay {
                    Some(BuildDelay::Disconnected) => f.write_str(", which is not connected"),
                    Some(BuildDelay::PoolFull) => f.write_str(", waiting for room in a pool"),
                    None => Ok(()),
                }
            }
            Self::WithLead { lead, reason } => write!(f, "with {}: {reason}", lead.cited()),
            Self::ClumpEnded => f.write_str("its clump has ended"),
            Self::ReadyToLand => f.write_str("ready to land"),
            Self::AwaitsFailover(wait) => wait.fmt(f),
            Self::LastCheckStopping => f.write_str("waits for its last check to stop"),
            Self::LandsAfter(ticket) => write!(f, "lands after {}", ticket.short()),
            Self::CannotLand(hindrance) => write!(f, "cannot land yet: {hindrance}"),
            Self::BeingChecked { batch_size: 1, agent } => {
                write!(f, "being tested on top of the base, on {agent}")
            }
            Self::BeingChecked { batch_size, agent } => {
                write!(f, "being tested on top of the base in a batch of {batch_size}, on {agent}")
            }
            Self::Landing => f.write_str("landing"),
            Self::InReview { url, wait, unchecked_head } => {
                write!(f, "{url}: {wait}")?;
                match unchecked_head {
                    Some(head) => write!(f, "; agb has not checked its head, {}", head.short()),
                    None => Ok(()),
                }
            }
            Self::AwaitsFixRound { url } => write!(f, "{url}: is to be mended"),
            Self::Merged(commit) => write!(f, "merged as {}", commit.short()),
        }
    }
}
