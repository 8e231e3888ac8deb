//! How far one ticket has come, and what it has cost.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{
    AgentName, Cause, Commit, Design, Evidence, Failure, PullLink, Rank, Remark, Role, RunId,
    Session, TaskId, TicketId, TicketSpec, Timestamp, Usage, Usd,
};
use litemap::LiteMap;
use serde::{Deserialize, Serialize};

use crate::blank::is_blank;
use crate::clump::Tie;
use crate::holds::Hold;
use crate::record::Record;
use crate::scan::Tracking;
use crate::spending::Call;
use crate::stage_times::StageTimes;
use crate::table::{Row, Wrap};

const MAX_HISTORY: usize = 40;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub id: TicketId,
    /// The runs that want this ticket, and its place in each.
    pub runs: LiteMap<RunId, Rank>,
    pub(crate) state: State,
    /// How many builds it has been granted, ever.
    pub attempts: u32,
    #[serde(default, skip_serializing_if = "is_blank")]
    pub(crate) tally: Tally,
    /// The work that the next attempt starts from.
    pub(crate) start: Option<Commit>,
    /// What the next attempt is told about the last one.
    pub feedback: Option<Failure>,
    /// The newest commit that an attempt made, landed or not.
    pub last_work: Option<Commit>,
    /// A candidate that is to land by itself, since a batch failed with it.
    pub(crate) suspect: Option<Commit>,
    /// The conversation in which that work was made, and the machine that has it.
    pub(crate) session: Option<(AgentName, Session)>,
    /// What its planner wrote. It lasts as long as the ticket's text.
    pub design: Option<Design>,
    pub judged: Option<Box<Judged>>,
    #[serde(default, skip_serializing_if = "is_blank")]
    pub usage: Usage,
    /// The latest of the calls that make up `usage`.
    pub calls: Vec<Call>,
    /// The latest things that happened to it.
    pub history: Vec<Note>,
    #[serde(rename = "journey")]
    pub stage_times: Box<StageTimes>,
    #[serde(default, skip_serializing_if = "is_blank")]
    pub(crate) tracking: Box<Tracking>,
    pub(crate) hold: Box<Hold>,
    pub(crate) tie: Tie,
    /// What its owner has told its builders, besides its text.
    pub(crate) remarks: Vec<Remark>,
}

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
    /// Built, and its gates fail on the base as well.
    AwaitingBase {
        reason: String,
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
    /// Its issue was closed, or has lost its ready label. It goes on if that is undone.
    Withdrawn {
        reason: String,
    },
}

impl State {
    pub(crate) fn is_settled(&self) -> bool {
        matches!(self, Self::Delivered(_)) || self.is_dead_end()
    }

    pub(crate) fn is_parked(&self) -> bool {
        matches!(self, Self::Parked { .. })
    }

    /// Whether the ticket will not be delivered unless a person steps in.
    pub(crate) fn is_dead_end(&self) -> bool {
        matches!(
            self,
            Self::Blocked { .. }
                | Self::Failed { .. }
                | Self::Parked { .. }
                | Self::Cancelled
                | Self::Withdrawn { .. }
        )
    }
}

/// The evidence on a ticket's latest commit, with what the coordinator knew of it then.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Judged {
    pub evidence: Evidence,
    pub agent: AgentName,
    /// The latest in each role, as `pool/model`.
    pub models: BTreeMap<Role, String>,
    pub cost: Usd,
    /// Whether its pull request has come to have a change other than the one that was judged.
    #[serde(default)]
    pub is_outdated: bool,
    /// The gates that flaked in earlier rounds, which this one may not have reached.
    #[serde(default)]
    flaky_gates: BTreeSet<String>,
    /// Whether its findings have been put in an issue.
    pub(crate) is_filed: bool,
}

/// A ticket's work, where its owner wanted it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Merged { commit: Commit },
    PullRequest(PullLink),
}

/// What has gone wrong for a ticket since it was last started afresh. Each count has a limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) strikes: u32,
    /// Timeouts and lost leases.
    pub(crate) setbacks: u32,
    /// Failed landings since the last strike.
    pub(crate) returns: u32,
    /// Landings since then that found its generated files stale.
    pub(crate) regenerations: u32,
    /// Provider and machine faults in a row.
    pub(crate) outages: u32,
    /// Usage limits since its last candidate.
    pub(crate) pauses: u32,
    /// What `max_ticket_usd` limits. It outlasts a fresh start, unless a person asked for that.
    pub(crate) cost: Usd,
}

impl Tally {
    /// Whether its last attempt ended for want of quota or of a provider.
    pub(crate) fn is_held_up(self) -> bool {
        self.pauses > 0 || self.outages > 0
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub at: Timestamp,
    pub text: String,
}

impl Ticket {
    /// Whether it is a plan's, and is only queued or has merged.
    pub fn is_quiet(&self) -> bool {
        matches!(self.id, TicketId::Entry { .. })
            && matches!(self.state, State::Waiting | State::Ready | State::Delivered(_))
    }

    pub(crate) fn new(id: TicketId) -> Self {
        Self {
            id,
            runs: LiteMap::with_capacity(1),
            state: State::Waiting,
            attempts: 0,
            tally: Tally::default(),
            start: None,
            feedback: None,
            last_work: None,
            suspect: None,
            session: None,
            design: None,
            judged: None,
            usage: Usage::default(),
            calls: Vec::new(),
            history: Vec::new(),
            stage_times: Box::default(),
            tracking: Box::default(),
            hold: Box::default(),
            tie: Tie::Alone,
            remarks: Vec::new(),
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

    pub(crate) fn has_merged(&self) -> bool {
        matches!(self.delivery(), Some(Delivery::Merged { .. }))
    }

    /// Whether it is parked on its builder's question.
    pub(crate) fn is_asking(&self) -> bool {
        self.state.is_parked()
            && self.feedback.as_ref().is_some_and(|it| it.cause == Cause::BuilderQuestion)
    }

    /// Whether it is parked, and others or an answer may yet depend on it.
    pub(crate) fn is_watched_while_parked(&self) -> bool {
        let holds = self.hold.rests_since.is_some() && !self.hold.diff.is_empty();
        self.is_asking() || (self.state.is_parked() && holds)
    }

    /// Starts the time for which it holds its files with nobody at work on them.
    pub(crate) fn rest(&mut self, now: Timestamp) {
        if self.state.is_parked()
            || !std::mem::replace(&mut self.tracking.proposal.has_rested, true)
        {
            self.hold.rests_since = Some(now);
        }
    }

    pub(crate) fn hear(&mut self, remark: Remark) {
        keep_latest(&mut self.remarks, remark);
    }

    /// Whether its next attempt starts with a model call, and not by judging a checkpoint.
    pub(crate) fn needs_call(&self) -> bool {
        self.start.is_none() || self.feedback.is_some()
    }

    pub(crate) fn session_holder(&self) -> Option<&AgentName> {
        self.session.as_ref().map(|(agent, _)| agent)
    }

    pub(crate) fn session_on(&self, agent: &AgentName) -> Option<&Session> {
        self.session.as_ref().filter(|(holder, _)| holder == agent).map(|(_, session)| session)
    }

    /// Has its next attempt start from the base, knowing nothing.
    pub(crate) fn drop_work(&mut self) {
        (self.start, self.feedback, self.session) = (None, None, None);
    }

    /// Forgets all that was made for a text that has changed.
    pub(crate) fn drop_design_and_work(&mut self) {
        self.drop_work();
        (self.design, self.judged, self.tracking.proposal.errand) = (None, None, None);
    }

    /// Gives it `max_ticket_usd` to spend again. Only a person's retry does this.
    pub(crate) fn renew_budget(&mut self) {
        self.tally.cost = Usd(0);
    }

    /// Forgets its failures. Its work is kept, and so is the count of what it has cost.
    pub(crate) fn start_afresh(&mut self) {
        self.tally = Tally { cost: self.tally.cost, ..Tally::default() };
        self.tracking.failure = None;
        if self.state.is_dead_end() {
            self.tracking.proposal.forget_rounds();
        }
    }

    pub(crate) fn set_delivered(&mut self, delivery: Delivery) {
        match &delivery {
            Delivery::PullRequest(pull) => self.set_pull(Some(pull.clone())),
            Delivery::Merged { .. } => {
                self.set_pull(None);
                (self.tie, self.remarks) = Default::default();
            }
        }
        self.state = State::Delivered(delivery);
    }

    /// With a pull request goes all that was known of it, and the clump that it was for.
    pub(crate) fn set_pull(&mut self, pull: Option<PullLink>) {
        let number = |pull: &Option<PullLink>| pull.as_ref().map(|pull| pull.number);
        if number(&self.tracking.pull) != number(&pull) {
            self.tracking.proposal = Default::default();
            if pull.is_none() {
                self.tie = Tie::Alone;
            }
        }
        self.tracking.pull = pull;
    }

    pub(crate) fn is_barred_from(&self, run: &RunId) -> bool {
        self.tracking.bar.as_ref().is_some_and(|bar| bar.runs.contains(run))
    }

    /// The latest call in that role that was answered.
    pub(crate) fn latest_call(&self, role: Role) -> Option<&Call> {
        self.calls.iter().rfind(|call| call.role == role && call.miss.is_none())
    }

    pub(crate) fn keep_evidence(&mut self, mut evidence: Evidence, agent: AgentName) {
        // A flaky test does not show in every run, so a later round's pass does not clear it.
        let mut flaky_gates = BTreeSet::new();
        if let Some(earlier) = self.judged.take() {
            let flaky = earlier.evidence.gates.into_iter().filter(|gate| gate.was_flaky);
            flaky_gates.extend(flaky.map(|gate| gate.name).chain(earlier.flaky_gates));
        }
        evidence
            .gates
            .iter_mut()
            .for_each(|gate| gate.was_flaky |= flaky_gates.contains(&gate.name));
        let has_played = |role: &Role| {
            *role != Role::Review || evidence.reviews > 0 || !evidence.findings.is_empty()
        };
        let calls = [Role::Plan, Role::Build, Role::Review]
            .into_iter()
            .filter(has_played)
            .filter_map(|role| self.latest_call(role));
        let models = calls.map(|it| (it.role, it.callee())).collect();
        let cost = self.usage.cost;
        let is_outdated = self.tracking.proposal.unchecked_head().is_some();
        let judged =
            Judged { evidence, agent, models, cost, is_outdated, flaky_gates, is_filed: false };
        self.judged = Some(Box::new(judged));
    }

    pub(crate) fn charge(&mut self, call: Call) {
        self.usage += call.usage;
        self.tally.cost += call.usage.cost;
        keep_latest(&mut self.calls, call);
    }

    pub(crate) fn remember(&mut self, note: Note) {
        keep_latest(&mut self.history, note);
    }
}

fn keep_latest<T>(history: &mut Vec<T>, entry: T) {
    if history.len() == MAX_HISTORY {
        history.remove(0);
    }
    // Most tickets have few, and there may be a hundred thousand tickets.
    history.reserve_exact(1);
    history.push(entry);
}

impl Row for Ticket {
    type Id = TicketId;
    const KIND: &'static str = "ticket";
    const RECORD: Wrap<Self> = Record::Ticket;

    fn id(&self) -> TicketId {
        self.id.clone()
    }
}

/// Stored apart from its ticket, which changes far more often.
impl Row for TicketSpec {
    type Id = TicketId;
    const KIND: &'static str = "spec";
    const RECORD: Wrap<Self> = Record::Spec;

    fn id(&self) -> TicketId {
        self.id.clone()
    }
}
