//! What a lease covers, and what an agent says while it works on it.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::scope::{Globs, InvalidGlob};
use crate::{
    Advice, Brief, CheckPolicy, Commit, Consent, Design, Evidence, Failure, GateRuns, Gates, Miss,
    Remark, RepoId, Role, Session, SetUpStep, Slug, TaskId, Usage, Usd, Waivers, WriteUp,
};

/// Everything that an agent needs for one lease.
#[derive(Debug, Clone, PartialEq)]
pub struct Task {
    pub id: TaskId,
    pub repo: RepoId,
    /// Names the ticket in the refs that keep this task's work.
    pub slug: Slug,
    /// The names of the run and the ticket, for the agent's log and for its offers.
    pub run: String,
    pub ticket: String,
    pub set_up: Vec<SetUpStep>,
    pub gates: Gates,
    pub check_policy: CheckPolicy,
    pub work: Work,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Work {
    Build(Box<Build>),
    Check(Check),
}

/// Work that turns a clump into a candidate: one commit on the base that passes the gates.
#[derive(Debug, Clone, PartialEq)]
pub struct Build {
    /// The tickets to build together, lowest first. There is at least one.
    pub clump: Vec<Brief>,
    pub waivers: Waivers,
    pub attempt: u32,
    /// Whether it starts with a planner.
    pub needs_design: bool,
    /// What an earlier attempt's planner wrote.
    pub design: Option<Design>,
    /// Earlier work to replay on the base before starting.
    pub start: Option<Commit>,
    pub start_kind: StartKind,
    /// What its builder has written about that work.
    pub write_up: WriteUp,
    /// What people have said that the builder is to act on and to answer, oldest first.
    pub points: Vec<Remark>,
    /// The files that were left out of that work.
    pub left_out: Vec<String>,
    /// What the builder has been asked about that work already, or a person has allowed.
    pub consent: Option<Consent>,
    /// What went wrong last time, for the builder to fix.
    pub feedback: Option<Failure>,
    /// The builder's conversation in an earlier attempt on this machine.
    pub session: Option<Session>,
    /// Whether more tickets wait than there are slots, so that the next worktree is worth preparing.
    pub has_tickets_waiting: bool,
    /// Whether an outsider or a bot may have written any of what its builder is told.
    pub has_outside_text: bool,
    pub rounds: u32,
    pub call_timeout: Duration,
}

/// How far the work that an attempt starts from has come.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct StartKind {
    /// Whether it is a candidate as it stands, so that it needs no judging unless it is changed.
    pub is_accepted: bool,
    /// Whether the attempt is a fix round on its open pull request.
    pub is_fix_round: bool,
    /// Whether that pull request has a person's commits, on top of which this round's will go.
    pub has_others_commits: bool,
}

impl Build {
    /// The scopes of all its tickets together.
    pub fn scope(&self) -> Result<Globs, InvalidGlob> {
        Globs::new(&self.clump.iter().flat_map(|brief| brief.scope.clone()).collect::<Vec<_>>())
    }

    /// Whether the attempt starts from a round's commit that was never judged. Such work is gated
    /// before a model is called, since it may need none.
    pub fn resumes_checkpoint(&self) -> bool {
        self.start.is_some() && self.feedback.is_none()
    }
}

/// Work that runs the gates on a commit.
#[derive(Debug, Clone, PartialEq)]
pub struct Check {
    pub commit: Commit,
    /// The commit that its failures are compared with: the latest one below it that is not under
    /// test.
    pub base: Commit,
    /// The tickets in the commit, if there are several. A failure cannot then be blamed on one of
    /// them yet.
    pub batch: Vec<String>,
}

/// How hard to try for a ticket.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub rounds: u32,
    pub strikes: u32,
    #[serde(with = "humantime_serde")]
    pub call_timeout: Duration,
    /// How long a landing may be held up, for example by a dirty checkout, before its run stops.
    #[serde(with = "humantime_serde")]
    pub landing_timeout: Duration,
    /// How long a run waits for quota before it stops.
    #[serde(with = "humantime_serde")]
    pub quota_timeout: Duration,
    /// The wait after a first strike or timeout. With none, the next attempt starts at once.
    #[serde(with = "humantime_serde")]
    pub backoff: Option<Duration>,
    /// The cost at which a ticket gets no further call.
    pub max_ticket_cost: Option<Usd>,
    /// Whether a ticket waits for the files that others hold.
    pub holds: bool,
    /// How long an open pull request or a parked ticket holds its files.
    #[serde(with = "humantime_serde")]
    pub hold_ttl: Duration,
    /// How often one pull request goes back to a builder.
    pub fix_rounds: u32,
    /// The most candidates that land after one check.
    pub max_batch: u32,
    /// The most pull requests in one chain. With 0, nothing is built on an open pull request.
    #[serde(default)]
    pub max_stack_depth: u32,
}

/// How far a task has come. Each report is cumulative and its counts only rise, so a report that is
/// lost or repeated does no harm.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The number of this report, by which an outdated one is recognised.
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
    pub design: Option<Design>,
    /// What the builder has written so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub write_up: Option<Box<WriteUp>>,
    /// The evidence about the latest commit that was judged.
    pub evidence: Option<Box<Evidence>>,
    /// The files that differ from the base, as last seen.
    pub files: BTreeSet<String>,
    /// The hosts that the sandbox has kept its jobs from.
    #[serde(default)]
    pub refused_hosts: BTreeSet<String>,
    #[serde(default)]
    pub gate_runs: GateRuns,
    /// The ids of the lessons that its models have been given.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub lessons_given: BTreeSet<String>,
    /// What a failed round has taught. It is reported once the work has passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lesson: Option<Box<Advice>>,
}

impl Progress {
    /// The most `refused_hosts` that are reported.
    pub const MAX_REFUSED_HOSTS: usize = 10;
    /// The most `files` that are reported.
    pub const MAX_FILES: usize = 2000;
    /// The most `lessons_given` that are reported.
    pub const MAX_LESSONS: usize = 50;
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Planning,
    #[default]
    Building,
    Gating,
    Reviewing,
}

impl Stage {
    /// The role of a model call that is made in this stage.
    pub fn role(self) -> Role {
        match self {
            Self::Planning => Role::Plan,
            Self::Building | Self::Gating => Role::Build,
            Self::Reviewing => Role::Review,
        }
    }
}
