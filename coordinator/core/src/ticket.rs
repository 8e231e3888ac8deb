//! How far one ticket has come, and what it has cost.

use std::collections::BTreeMap;

use agb_model::{Commit, Failure, RunId, TaskId, TicketId, TicketSpec, Timestamp, Usage};
use serde::{Deserialize, Serialize};

use crate::record::Record;
use crate::table::Row;

const MAX_HISTORY: usize = 40;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub id: TicketId,
    /// The runs that want this ticket, and its position in each.
    pub runs: BTreeMap<RunId, u32>,
    pub(crate) state: State,
    /// How many builds it has been granted, ever.
    pub attempts: u32,
    pub(crate) tally: Tally,
    /// The work that the next attempt starts from.
    pub(crate) start: Option<Commit>,
    /// What the next attempt is told about the last one.
    pub feedback: Option<Failure>,
    /// The newest commit that an attempt made, landed or not.
    pub last_work: Option<Commit>,
    pub usage: Usage,
    /// The latest things that happened to it.
    pub history: Vec<Note>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    /// A predecessor has not merged yet.
    Waiting,
    Ready,
    Backoff {
        until: Timestamp,
    },
    Building {
        task: TaskId,
    },
    /// Built and tested, and waiting to land or landing.
    Candidate {
        commit: Commit,
    },
    Delivered(Delivery),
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
}

impl State {
    pub(crate) fn is_settled(&self) -> bool {
        matches!(self, Self::Delivered(_)) || self.is_dead_end()
    }

    /// Whether the ticket will not be delivered unless a person steps in.
    pub(crate) fn is_dead_end(&self) -> bool {
        matches!(
            self,
            Self::Blocked { .. } | Self::Failed { .. } | Self::Parked { .. } | Self::Cancelled
        )
    }
}

/// A ticket's work, where its owner wanted it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Merged { commit: Commit },
    PullRequest { url: String },
}

/// What has gone wrong for a ticket since it was last started afresh. Each count has a limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) strikes: u32,
    /// Timeouts and lost leases.
    pub(crate) setbacks: u32,
    /// Failed landings since the last strike.
    pub(crate) returns: u32,
    /// Provider and machine faults in a row.
    pub(crate) outages: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub at: Timestamp,
    pub text: String,
}

impl Ticket {
    pub(crate) fn new(id: TicketId) -> Self {
        Self {
            id,
            runs: BTreeMap::new(),
            state: State::Waiting,
            attempts: 0,
            tally: Tally::default(),
            start: None,
            feedback: None,
            last_work: None,
            usage: Usage::default(),
            history: Vec::new(),
        }
    }

    pub fn strikes(&self) -> u32 {
        self.tally.strikes
    }

    pub fn delivery(&self) -> Option<&Delivery> {
        match &self.state {
            State::Delivered(delivery) => Some(delivery),
            _ => None,
        }
    }

    pub(crate) fn remember(&mut self, note: Note) {
        if self.history.len() == MAX_HISTORY {
            self.history.remove(0);
        }
        self.history.push(note);
    }
}

impl Row for Ticket {
    type Id = TicketId;
    const KIND: &'static str = "ticket";

    fn id(&self) -> TicketId {
        self.id.clone()
    }

    fn into_record(self) -> Record {
        Record::Ticket(self)
    }
}

/// Stored apart from its ticket, which changes far more often.
impl Row for TicketSpec {
    type Id = TicketId;
    const KIND: &'static str = "spec";

    fn id(&self) -> TicketId {
        self.id.clone()
    }

    fn into_record(self) -> Record {
        Record::Spec(self)
    }
}
