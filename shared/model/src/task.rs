//! What a lease covers, and what an agent says while it works on it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Brief, Commit, Failure, Miss, RepoId, Session, SetUpStep, Slug, TaskId, Usage, Usd};

/// Everything that an agent needs for one lease.
#[derive(Debug, Clone, PartialEq)]
pub struct Task {
    pub id: TaskId,
    pub repo: RepoId,
    /// Names the ticket in the refs that keep this task's work.
    pub slug: Slug,
    pub set_up: Vec<SetUpStep>,
    pub gates: Gates,
    pub work: Work,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Work {
    Build(Box<Build>),
    Check(Check),
}

/// Turn a clump into a candidate: one commit on the base that passes the gates.
#[derive(Debug, Clone, PartialEq)]
pub struct Build {
    /// The tickets to build together, lowest first. Never empty.
    pub clump: Vec<Brief>,
    pub attempt: u32,
    /// Earlier work to replay on the base before starting.
    pub start: Option<Commit>,
    /// What went wrong last time, for the builder to mend.
    pub feedback: Option<Failure>,
    /// The builder's conversation in an earlier attempt on this machine.
    pub session: Option<Session>,
    pub rounds: u32,
    pub call_timeout: Duration,
}

impl Build {
    /// Whether the attempt starts from a round's commit that was never judged. Such work is gated
    /// before a model is called, since it may need none.
    pub fn resumes_checkpoint(&self) -> bool {
        self.start.is_some() && self.feedback.is_none()
    }
}

/// Run the gates on a commit.
#[derive(Debug, Clone, PartialEq)]
pub struct Check {
    pub commit: Commit,
}

/// A project's command that a candidate must pass.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub name: String,
    /// A line for `sh -c`.
    pub command: String,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

/// A project's gates, in the order that they run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Gates(pub Vec<Gate>);

impl Gates {
    /// The `build` and `test` gates, as far as they are given.
    pub fn new(build: Option<&str>, test: Option<&str>, timeout: Duration) -> Self {
        let gate = |(name, command): (&str, Option<&str>)| {
            Some(Gate { name: name.to_owned(), command: command?.to_owned(), timeout })
        };
        Self([("build", build), ("test", test)].into_iter().filter_map(gate).collect())
    }
}

/// How hard to try for a ticket.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub rounds: u32,
    pub strikes: u32,
    #[serde(with = "humantime_serde")]
    pub call_timeout: Duration,
    /// How long a landing may be held up, by a dirty checkout say, before its run stops.
    #[serde(with = "humantime_serde")]
    pub landing_timeout: Duration,
    /// How long a run waits for quota before it stops.
    #[serde(with = "humantime_serde")]
    pub quota_timeout: Duration,
    /// The cost at which a ticket gets no further call.
    pub max_ticket_cost: Option<Usd>,
}

/// How far a task has come. Each report holds the whole story so far and its counts only rise, so
/// one that is lost or repeated does no harm.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// Counts the reports, so that a late one is known as such.
    pub revision: u32,
    pub stage: Stage,
    pub round: u32,
    /// How many model calls the task has asked a permit for.
    pub calls_asked: u32,
    /// How many of them have ended, giving their permits back.
    pub calls_ended: u32,
    pub usage: Usage,
    /// Why the latest call that has ended got no answer.
    pub miss: Option<Miss>,
    pub session: Option<Session>,
    /// The latest round's commit, which the coordinator has stored.
    pub checkpoint: Option<Commit>,
    /// Why the previous round went back to the builder.
    pub rejection: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Building,
    Gating,
}
