//! What can go wrong between a candidate and the base.

use std::fmt;

use agb_model::TicketId;
use agb_model::text::listing;

use super::Wait;

#[derive(Debug, Clone)]
pub(crate) enum LandingFault {
    Conflict {
        base: String,
        files: Vec<String>,
    },
    /// The base has changed the same files, in a project that has a generator.
    Stale {
        base: String,
        files: Vec<String>,
    },
    FailsOnBase {
        base: String,
        failure: String,
    },
    BaseMoved {
        base: String,
    },
    CheckUnfinished(String),
    NoVerdict,
    CandidateMissing,
    /// The forge merged it, and made another tree than the one that passed.
    UntestedTree,
    /// An effect has been failing for longer than the run's `landing_timeout`.
    TimedOut {
        ticket: TicketId,
        reason: String,
    },
    TooManyTries {
        ticket: TicketId,
        tries: u32,
        last: Box<Self>,
    },
}

/// What a landing waits on, when that may never come.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Hindrance<'a> {
    /// Its effect failed for this reason, and will be tried again.
    Effect(&'a str),
    /// No agent has been given its check.
    Check(&'a Wait),
}

impl fmt::Display for LandingFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict { base, files } => {
                write!(f, "conflicts with {base} in {}", listing(files))
            }
            Self::Stale { base, files } => write!(f, "{base} has changed {} too", listing(files)),
            Self::FailsOnBase { base, failure } => {
                write!(f, "{failure} on top of the current {base}")
            }
            Self::BaseMoved { base } => write!(f, "{base} moved during its integration"),
            Self::CheckUnfinished(failure) => write!(f, "its check did not finish: {failure}"),
            Self::NoVerdict => f.write_str("its check gave no verdict"),
            Self::CandidateMissing => f.write_str("its candidate is not on this coordinator"),
            Self::UntestedTree => f.write_str("that is not the tree that was tested"),
            Self::TimedOut { ticket, reason } => {
                write!(f, "could not land {}: {reason}", ticket.short())
            }
            Self::TooManyTries { ticket, tries, last } => {
                write!(f, "could not land {} in {tries} tries: {last}", ticket.short())
            }
        }
    }
}

impl fmt::Display for Hindrance<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Effect(reason) => f.write_str(reason),
            Self::Check(wait) => wait.fmt(f),
        }
    }
}
