//! What the owner must hear of, although no command of theirs has failed.

use std::fmt;

use agb_model::{AgentName, TicketId};

use super::ProjectWait;
use crate::accounts::Login;

#[derive(Debug, Clone)]
pub(crate) enum Alarm {
    QuotaUnreadable {
        login: Login,
        agent: AgentName,
        cause: String,
    },
    BreakerTripped {
        ticket: TicketId,
        wait: ProjectWait,
    },
    /// A merge owed an audit, and its ticket has been forgotten.
    MergeNeverChecked {
        ticket: TicketId,
        why: String,
    },
    MergeFailedAudit {
        ticket: TicketId,
        failure: String,
    },
    ScanFailed(String),
    PostAbandoned {
        ticket: TicketId,
        reason: String,
    },
}

impl fmt::Display for Alarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::QuotaUnreadable { login, agent, cause } => write!(
                f,
                "CRITICAL: Quota probe failed; fleet dispatch suspended for {login}, \
                 as read on {agent}: {cause}"
            ),
            Self::BreakerTripped { ticket, wait } => write!(f, "{ticket}: {wait}"),
            Self::MergeNeverChecked { ticket, why } => {
                write!(f, "the merge of {ticket} was never checked: {why}")
            }
            Self::MergeFailedAudit { ticket, failure } => {
                write!(f, "the merge of {ticket} has not passed its check: {failure}")
            }
            Self::ScanFailed(error) => write!(f, "a scan has failed: {error}"),
            Self::PostAbandoned { ticket, reason } => {
                write!(f, "gave up on updating {ticket}: {reason}")
            }
        }
    }
}
