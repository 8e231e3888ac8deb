//! A ticket's states, and every legal move between them.
//!
//! ```text
//! Waiting ─► Ready ─► Building ─► Candidate ─► Delivered
//!              ▲          │            │            │
//!              └──────────┴────────────┴────────────┘  a failure, or a fix round
//! ```
//!
//! On the way back to `Ready` a ticket may rest in `Backoff` or `AwaitingBase`, and on the way to
//! `Candidate` in `AwaitingConsent`. It may turn out to have `NothingToDo`. It may also come to a
//! dead end, from which only a person takes it.
//!
//! To add a state, add it to [`State`], give it its moves in [`Transition`], and follow the
//! compiler: the queues, the reasons, the issue's notice and what the owner is asked for each match
//! on every state. Then read [`Transition::is_legal_from`], since some moves are legal from any
//! state that is not under way or not settled.

use agb_model::{Commit, PullLink, TaskId, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

/// The serde form is part of the store's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    /// A predecessor has not merged yet.
    Waiting,
    Ready,
    Backoff {
        until: Timestamp,
        /// What went wrong, in words.
        after: String,
    },
    Building {
        task: TaskId,
    },
    /// It is built as part of another ticket's clump, and stands where that one does.
    Joined,
    /// It is built, and its gates fail on the base as well.
    AwaitingBase {
        reason: String,
    },
    /// It is built, tested and reviewed, and has something that only a person can allow.
    AwaitingConsent {
        commit: Commit,
        since: Timestamp,
    },
    /// It is built and tested, and is landing or waiting to land.
    Candidate {
        commit: Commit,
    },
    Delivered(Delivery),
    /// Its planner or its builder has found the work done already.
    NothingToDo {
        evidence: String,
    },
    /// A predecessor will not merge.
    Blocked {
        by: TicketId,
    },
    Failed {
        reason: String,
    },
    Parked {
        reason: String,
    },
    Cancelled,
    /// Its issue was closed, or has lost its ready label. It goes on if that is undone.
    Withdrawn {
        reason: String,
    },
}

/// Where a ticket's finished work has gone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Merged { commit: Commit },
    PullRequest(PullLink),
}

/// A change of state. [`Ticket::transition`](super::Ticket::transition) is the only code that
/// sets a ticket's state, and it takes one of these.
#[derive(Debug, Clone)]
pub(super) enum Transition {
    // The way forward.
    /// It has no predecessor left that has yet to merge.
    Unblock,
    JoinClump,
    StartBuild(TaskId),
    /// An agent has a build that an earlier primary granted.
    AdoptBuild(TaskId),
    PassChecks(Commit),
    AwaitConsent {
        commit: Commit,
        since: Timestamp,
    },
    FindNothingToDo {
        evidence: String,
    },
    /// Its work has landed, or has been found at its destination.
    Deliver(Delivery),

    // A build or a landing has failed.
    TryAgain,
    BackOff {
        until: Timestamp,
        after: String,
    },
    AwaitBase {
        reason: String,
    },
    Fail {
        reason: String,
    },

    // It is to be built again, with no person's help.
    EndBackoff,
    /// The base or the gates have changed, so its work is judged again.
    JudgeAgain,
    LeaveClump,
    StartFixRound,
    /// Its issue has been edited.
    RebuildForNewText,
    /// Its pull request was merged into another branch than the base, and this is its change.
    Republish(Commit),
    /// A predecessor is to be built again, and must land first.
    AwaitPredecessor,

    // It comes to a dead end.
    Block {
        by: TicketId,
    },
    Park {
        reason: String,
    },
    Cancel,
    Withdraw {
        reason: String,
    },

    // A person has stepped in.
    /// Its change has been given consent.
    Allow(Commit),
    /// Its run has been submitted again.
    Resubmit,
    /// It has been retried, or so has the predecessor that blocked it.
    Retry,
    /// Its issue is open and labelled again.
    Reopen,
    /// Its ready label has been put on anew.
    Relabel,
}

impl Transition {
    /// Whether a ticket in `state` may make this move.
    pub(super) fn is_legal_from(&self, state: &State) -> bool {
        let has_pull = matches!(state, State::Delivered(Delivery::PullRequest(_)));
        let has_merged = matches!(state, State::Delivered(Delivery::Merged { .. }));
        match self {
            Self::Unblock | Self::Block { .. } => *state == State::Waiting,
            Self::JoinClump => *state == State::Ready || has_pull,
            Self::StartBuild(_) => *state == State::Ready,
            Self::AdoptBuild(_) => {
                matches!(state, State::Ready | State::Backoff { .. } | State::Candidate { .. })
            }
            Self::PassChecks(_) | Self::AwaitConsent { .. } | Self::FindNothingToDo { .. } => {
                matches!(state, State::Building { .. })
            }
            Self::Deliver(_) => true,

            Self::TryAgain | Self::BackOff { .. } | Self::AwaitBase { .. } | Self::Fail { .. } => {
                state.is_under_way()
            }

            Self::EndBackoff => matches!(state, State::Backoff { .. }),
            Self::JudgeAgain => matches!(state, State::AwaitingBase { .. }),
            Self::LeaveClump | Self::RebuildForNewText => !state.is_settled(),
            Self::StartFixRound | Self::Republish(_) => has_pull,
            Self::AwaitPredecessor => {
                matches!(state, State::Candidate { .. } | State::AwaitingConsent { .. })
            }

            Self::Park { .. } | Self::Withdraw { .. } => !has_merged,
            Self::Cancel => !state.is_settled() || state.is_parked(),

            Self::Allow(_) => state.awaits_consent(),
            Self::Resubmit => !matches!(state, State::Building { .. }),
            Self::Retry => !state.is_under_way() && !has_merged,
            Self::Reopen => matches!(state, State::Withdrawn { .. }),
            Self::Relabel => !state.is_under_way() && *state != State::Joined && !has_pull,
        }
    }

    /// The state that this move leads to.
    pub(super) fn into_state(self) -> State {
        match self {
            Self::AwaitPredecessor | Self::Resubmit | Self::Retry => State::Waiting,
            Self::Unblock
            | Self::TryAgain
            | Self::EndBackoff
            | Self::JudgeAgain
            | Self::LeaveClump
            | Self::StartFixRound
            | Self::RebuildForNewText
            | Self::Reopen
            | Self::Relabel => State::Ready,
            Self::JoinClump => State::Joined,
            Self::StartBuild(task) | Self::AdoptBuild(task) => State::Building { task },
            Self::PassChecks(commit) | Self::Allow(commit) | Self::Republish(commit) => {
                State::Candidate { commit }
            }
            Self::AwaitConsent { commit, since } => State::AwaitingConsent { commit, since },
            Self::FindNothingToDo { evidence } => State::NothingToDo { evidence },
            Self::Deliver(delivery) => State::Delivered(delivery),
            Self::BackOff { until, after } => State::Backoff { until, after },
            Self::AwaitBase { reason } => State::AwaitingBase { reason },
            Self::Fail { reason } => State::Failed { reason },
            Self::Block { by } => State::Blocked { by },
            Self::Park { reason } => State::Parked { reason },
            Self::Cancel => State::Cancelled,
            Self::Withdraw { reason } => State::Withdrawn { reason },
        }
    }
}

impl State {
    /// Whether the ticket is being built, or is a candidate.
    pub(crate) fn is_under_way(&self) -> bool {
        matches!(self, Self::Building { .. } | Self::Candidate { .. })
    }

    /// Whether its run has no more to do for it.
    pub(crate) fn is_settled(&self) -> bool {
        matches!(self, Self::Delivered(_) | Self::NothingToDo { .. }) || self.is_dead_end()
    }

    pub(crate) fn awaits_consent(&self) -> bool {
        matches!(self, Self::AwaitingConsent { .. })
    }

    pub(crate) fn has_nothing_to_do(&self) -> bool {
        matches!(self, Self::NothingToDo { .. })
    }

    /// Whether its issue has been handed to a person, with the parked label for the ready one.
    pub(crate) fn is_handed_over(&self) -> bool {
        self.is_parked() || self.has_nothing_to_do()
    }

    pub(crate) fn is_parked(&self) -> bool {
        matches!(self, Self::Parked { .. })
    }

    /// Whether the ticket will not be delivered unless a person steps in.
    pub(crate) fn is_dead_end(&self) -> bool {
        match self {
            Self::Blocked { .. }
            | Self::Failed { .. }
            | Self::Parked { .. }
            | Self::Cancelled
            | Self::Withdrawn { .. } => true,
            Self::Waiting
            | Self::Ready
            | Self::Backoff { .. }
            | Self::Building { .. }
            | Self::Joined
            | Self::AwaitingBase { .. }
            | Self::AwaitingConsent { .. }
            | Self::Candidate { .. }
            | Self::Delivered(_)
            | Self::NothingToDo { .. } => false,
        }
    }
}
