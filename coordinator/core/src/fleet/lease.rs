//! A lease: an agent's right to do one task, proved by a fence.
//!
//! Only a live lease under its current fence can change a ticket. A lease that has ended lingers
//! until its agent lets go of the task, so that the cost and the work can still be handed in.
//!
//! A permit is the right to make one model call. It is open from its issue until the agent reports
//! that call as ended, or the lease ends. Gates hold none.

use agb_model::{AgentName, Commit, Fence, Permit, Progress, RunId, TaskId, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

use super::Weight;
use crate::accounts::QuotaKey;
use crate::table::Row;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lease {
    pub task: TaskId,
    pub fence: Fence,
    pub agent: AgentName,
    pub ticket: TicketId,
    pub run: RunId,
    #[serde(rename = "duty")]
    pub kind: LeaseKind,
    pub granted_at: Timestamp,
    /// Whether it is in one of its agent's credit slots.
    pub is_on_credit: bool,
    pub(crate) weight: Weight,
    #[serde(rename = "tenure")]
    pub(crate) state: LeaseState,
    pub(crate) progress: Progress,
    /// The latest permit that was issued under it.
    pub(crate) permit: Option<Permit>,
    /// The quota that this permit uses, unless it is on credit.
    #[serde(rename = "draw")]
    pub(crate) quota_key: Option<QuotaKey>,
    /// When its task last gave a sign of getting on.
    #[serde(skip)]
    pub(crate) heard_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeaseKind {
    Build { attempt: u32, start: Option<Commit> },
    Check { commit: Commit },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LeaseState {
    Held,
    /// The agent was told to stop, and has until the deadline to hand in its work.
    Revoking {
        deadline: Timestamp,
    },
    /// The agent fell silent. If it returns in time, it gets the task back.
    Expired,
    /// The lease is over for good.
    Revoked,
}

/// One entry of the lease stream.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LeaseEvent {
    pub seq: u64,
    pub at: Timestamp,
    pub change: LeaseChange,
    pub ticket: TicketId,
    pub run: RunId,
    pub agent: AgentName,
    pub fence: Fence,
    #[serde(rename = "duty")]
    pub kind: LeaseKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeaseChange {
    Granted,
    Released,
    Expired,
    Revoked,
}

/// Where a task goes, and what it counts as there.
#[derive(Clone)]
pub(crate) struct Place {
    pub(crate) agent: AgentName,
    pub(crate) weight: Weight,
    pub(crate) is_on_credit: bool,
}

impl Lease {
    /// Whether it takes up a slot.
    pub fn is_live(&self) -> bool {
        matches!(self.state, LeaseState::Held | LeaseState::Revoking { .. })
    }

    pub(crate) fn is_build(&self) -> bool {
        matches!(self.kind, LeaseKind::Build { .. })
    }

    /// Whether it is a build that nobody has told to stop.
    pub(crate) fn is_working(&self) -> bool {
        self.state == LeaseState::Held && self.is_build()
    }

    pub(crate) fn open_permit(&self) -> Option<&Permit> {
        self.permit.as_ref().filter(|permit| permit.call > self.progress.calls_ended)
    }

    pub(crate) fn wants_permit(&self) -> bool {
        self.is_working()
            && self.progress.calls_asked > self.progress.calls_ended
            && self.open_permit().is_none()
    }
}

impl Row for Lease {
    type Id = TaskId;
    const KIND: &'static str = "lease";

    fn id(&self) -> TaskId {
        self.task
    }
}
