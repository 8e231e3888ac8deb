//! What a scan decided, what one would decide, and what an issue is told of its ticket's end.

use std::fmt;

use agb_model::{AgentName, Phase, RepoName, TicketId};

use super::{Note, Standing};

/// One line of a scan's record.
pub(crate) enum ScanDecision<'a> {
    Deferred(&'a ScanDeferral),
    Noted(&'a TicketId, &'a Note),
    CommandIgnored(&'a TicketId),
    /// This many further decisions are left out of the record.
    More(usize),
}

/// Why nothing is done with what a scan saw.
pub(crate) enum ScanDeferral {
    Draining,
    RunStopping,
    /// The repository was renamed, and has work under way under this other name.
    OtherName(RepoName),
}

/// What a dry run says of an issue.
pub(crate) enum Prediction<'a> {
    Starts(&'a AgentName),
    ScanDeferred(&'a ScanDeferral),
    Stands(&'a Standing),
}

pub(crate) enum IssueEnding<'a> {
    Cancelled,
    Merged,
    /// Its clump's lead has stopped, for this reason.
    LeadStopped {
        lead: &'a TicketId,
        reason: &'a str,
    },
    /// Its pull request is on the branch of this other issue. The text goes on from "it".
    SharesPull(&'a TicketId),
}

impl fmt::Display for ScanDecision<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deferred(why) => write!(f, "nothing, since {why}"),
            Self::Noted(ticket, note) => write!(f, "#{}: {}", ticket.short(), note.text),
            Self::CommandIgnored(ticket) => {
                write!(f, "#{}: a command is ignored: it is not labelled", ticket.short())
            }
            Self::More(count) => write!(f, "and {count} more, which `agbctl status` shows"),
        }
    }
}

impl fmt::Display for ScanDeferral {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Draining => f.write_str("the pool is draining"),
            Self::RunStopping => f.write_str("its run is still stopping"),
            Self::OtherName(name) => write!(f, "the same repository has work under way as {name}"),
        }
    }
}

impl fmt::Display for Prediction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Starts(agent) => write!(f, "would start on {agent}"),
            Self::ScanDeferred(why) => {
                write!(f, "the scan would do {}", ScanDecision::Deferred(why))
            }
            Self::Stands(standing) if standing.phase == Phase::Pending => {
                f.write_str(&standing.reason)
            }
            Self::Stands(standing) => write!(f, "{}: {}", standing.phase, standing.reason),
        }
    }
}

impl fmt::Display for IssueEnding<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cancelled => f.write_str("it was cancelled"),
            Self::Merged => f.write_str("its pull request was merged"),
            Self::LeadStopped { lead, reason } => write!(f, "{}: {reason}", lead.cited()),
            Self::SharesPull(owner) => write!(f, "goes with {}", owner.cited()),
        }
    }
}
