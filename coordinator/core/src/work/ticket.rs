//! How far one ticket has come, and what it has cost.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::text::digest;
use agb_model::{
    AgentName, Cause, Commit, Consent, Design, Evidence, Failure, PoolName, PullLink, Rank, Remark,
    Role, RunId, Session, TicketId, TicketSpec, Timestamp, Usage, Usd,
};
use litemap::LiteMap;
use serde::{Deserialize, Serialize};

use super::conversation::{Conversation, SILENCE};
use super::hold::Hold;
use super::issue::{AskedQuestion, IssueState};
use super::pull::FixRound;
use super::state::Transition;
use super::{Delivery, StageTimes, State};
use crate::explain::{BuilderText, Note, TierChoice};
use crate::mutant::Mutant;
use crate::table::Row;

/// How many notes, calls and remarks a ticket keeps, of each.
const MAX_HISTORY: usize = 40;

/// Most tickets leave most of their fields at the default, and those are not stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub id: TicketId,
    /// The runs that want this ticket, and its place in each.
    pub runs: LiteMap<RunId, Rank>,
    state: State,
    /// How many builds it has ever been granted.
    pub attempts: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) tally: Tally,
    /// The work that the next attempt starts from.
    pub(crate) start: Option<Commit>,
    /// What the next attempt is told about the last one.
    pub feedback: Option<Failure>,
    /// The newest commit that an attempt made, landed or not.
    pub last_work: Option<Commit>,
    /// A candidate that is to land by itself, since a batch failed with it.
    pub(crate) suspect: Option<Commit>,
    /// The conversation in which its work was made, and the machine that has it.
    pub(super) session: Option<Box<(AgentName, Session)>>,
    /// What its planner wrote. It lasts as long as the ticket's text.
    pub design: Option<Box<Design>>,
    /// How its first tier was chosen. It lasts as long as its design.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tier_choice: Option<Box<TierChoice>>,
    pub judged: Option<Box<Judged>>,
    /// What its work last needed consent for. It outlasts the evidence of later rounds, so that
    /// neither the builder nor the owner is asked twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) consent: Option<Box<Consent>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// The latest of the calls that make up `usage`.
    pub calls: Vec<Call>,
    /// The latest things that happened to it.
    pub history: Vec<Note>,
    #[serde(rename = "journey")]
    pub stage_times: Box<StageTimes>,
    #[serde(rename = "tracking", default, skip_serializing_if = "is_default")]
    pub(crate) issue: Box<IssueState>,
    pub(crate) hold: Box<Hold>,
    #[serde(rename = "tie")]
    pub(super) clump: ClumpRole,
    /// What its builders have been told and have answered, besides its text.
    pub(super) remarks: Vec<Remark>,
    /// Most tickets are never spoken of, so this is allocated when it is first changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    conversation: Option<Box<Conversation>>,
}

/// What has gone wrong for a ticket since it was last started afresh. Each count has a limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) strikes: u32,
    /// Timeouts and lost leases.
    pub(crate) setbacks: u32,
    /// Failed landings since the last strike.
    pub(crate) returns: u32,
    /// Landings since the last strike that found its generated files stale.
    pub(crate) regenerations: u32,
    /// Provider and machine faults in a row.
    pub(crate) outages: u32,
    /// Usage limits since its last candidate.
    pub(crate) pauses: u32,
    /// What `max_ticket_usd` limits. It outlasts a fresh start, unless a person asked for that.
    pub(crate) cost: Usd,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ClumpRole {
    #[default]
    Alone,
    Leads(Vec<TicketId>),
    Follows(TicketId),
}

/// The evidence on a ticket's latest commit, with what the coordinator knew of it then.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Judged {
    pub evidence: Evidence,
    pub agent: AgentName,
    /// The latest model in each role, as `pool/model`.
    pub models: BTreeMap<Role, String>,
    pub cost: Usd,
    /// Whether its pull request has come to have a change other than the one that was judged.
    #[serde(default)]
    pub is_outdated: bool,
    /// The gates that flaked in earlier rounds, which this one may not have reached.
    #[serde(default)]
    flaky_gates: BTreeSet<String>,
    /// Whether its review's findings have been put in an issue.
    pub(super) is_filed: bool,
}

/// One model call that has ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Call {
    pub ended_at: Timestamp,
    pub agent: AgentName,
    pub role: Role,
    pub pool: PoolName,
    pub model: String,
    pub is_on_credit: bool,
    pub usage: Usage,
    /// Why it got no answer, if it got none.
    pub miss: Option<Cause>,
}

impl Call {
    /// The model's name as `pool/model`.
    pub(crate) fn callee(&self) -> String {
        format!("{}/{}", self.pool, self.model)
    }
}

impl Ticket {
    pub(super) fn new(id: TicketId) -> Self {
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
            tier_choice: None,
            judged: None,
            consent: None,
            usage: Usage::default(),
            calls: Vec::new(),
            history: Vec::new(),
            stage_times: Box::default(),
            issue: Box::default(),
            hold: Box::default(),
            clump: ClumpRole::Alone,
            remarks: Vec::new(),
            conversation: None,
        }
    }

    pub(crate) fn conversation(&self) -> &Conversation {
        self.conversation.as_deref().unwrap_or(&SILENCE)
    }

    pub(super) fn conversation_mut(&mut self) -> &mut Conversation {
        self.conversation.get_or_insert_default()
    }

    /// Its builder's account of its latest change.
    pub fn summary(&self) -> &str {
        &self.conversation().write_up().summary
    }

    /// How its latest attempt failed, in words.
    pub fn last_failure(&self) -> Option<&str> {
        self.issue.failure.as_deref()
    }

    /// Its last pull request, if that has ended and it has no other.
    pub fn past_pull(&self) -> Option<&PullLink> {
        self.issue.past_pull.as_deref().filter(|_| self.issue.pull.is_none())
    }

    /// The ticket whose dead end has blocked it.
    pub fn blocked_by(&self) -> Option<&TicketId> {
        match &self.state {
            State::Blocked { by } => Some(by),
            _ => None,
        }
    }

    /// What has been said besides its text: first with its builders' replies, and then what has none yet.
    pub fn remarks(&self) -> impl Iterator<Item = &Remark> {
        self.remarks.iter().chain(self.conversation().unanswered())
    }

    /// Whether its issue no longer says what its open pull request was built from.
    pub fn is_issue_edited(&self) -> bool {
        self.issue.is_edited && self.issue.pull.is_some()
    }

    pub(crate) fn state(&self) -> &State {
        &self.state
    }

    /// Changes the state. An illegal move is a bug, at which every test and debug build stops. A
    /// release build makes the move, since it would meet the same bug again after each reload.
    pub(super) fn transition(&mut self, transition: Transition) {
        debug_assert!(
            transition.is_legal_from(&self.state),
            "{} may not {transition:?} from {:?}",
            self.id,
            self.state
        );
        self.state = transition.into_state();
        // What the owner has decided was about the state that it has left.
        self.issue.closes_at = None;
        self.issue.is_confirmed = false;
    }

    /// Whether it is a plan's ticket that is only queued, or has merged.
    pub fn is_quiet(&self) -> bool {
        matches!(self.id, TicketId::Entry { .. })
            && matches!(self.state, State::Waiting | State::Ready | State::Delivered(_))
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

    /// Whether the tickets that need it may start.
    pub(crate) fn is_done(&self) -> bool {
        self.has_merged() || self.state.has_nothing_to_do()
    }

    /// Whether it is parked on its builder's question.
    pub(crate) fn is_asking(&self) -> bool {
        self.state.is_parked()
            && self.feedback.as_ref().is_some_and(|failure| failure.cause == Cause::BuilderQuestion)
    }

    /// The question that its builder has parked it on.
    pub(crate) fn open_question(&self) -> Option<AskedQuestion> {
        let question = self.feedback.as_ref().filter(|_| self.is_asking())?.asked()?;
        let mut key = digest(&[&self.attempts.to_string(), &question.to_string()]);
        key.truncate(12);
        Some(AskedQuestion { key, question })
    }

    /// Whether it has been handed to a person, who has yet to deal with it.
    pub(crate) fn is_watched_while_parked(&self) -> bool {
        self.state.is_parked() || self.awaits_confirmation()
    }

    /// Whether it is an issue that has nothing to do, and nobody has agreed yet.
    pub(crate) fn awaits_confirmation(&self) -> bool {
        let is_issue = matches!(self.id, TicketId::Issue { .. });
        is_issue && self.state.has_nothing_to_do() && !self.issue.is_confirmed
    }

    pub(crate) fn is_barred_from(&self, run: &RunId) -> bool {
        self.issue.bar.as_ref().is_some_and(|bar| bar.runs.contains(run))
    }

    /// The tickets that its work is on top of. Their pull requests may have ended since.
    pub(super) fn lowers(&self) -> &[TicketId] {
        match self.delivery() {
            Some(_) => &self.issue.pull_state.lowers,
            None => &self.issue.footing,
        }
    }

    /// Whether its next attempt starts with a model call, and not by judging a checkpoint.
    pub(crate) fn needs_call(&self) -> bool {
        self.start.is_none() || self.feedback.is_some() || self.conversation().is_urgent()
    }

    /// Why the builder of its next attempt is to go on with its earlier work.
    pub(super) fn next_feedback(&self) -> Option<Failure> {
        let has_remarks = self.start.is_some() && self.conversation().is_urgent();
        let remarks = || Failure::new(Cause::FixWanted, BuilderText::NewRemarks.to_string());
        self.feedback.clone().or_else(|| has_remarks.then(remarks))
    }

    pub(crate) fn session_holder(&self) -> Option<&AgentName> {
        self.session.as_deref().map(|(agent, _)| agent)
    }

    pub(crate) fn session_on(&self, agent: &AgentName) -> Option<&Session> {
        self.session.as_deref().filter(|(holder, _)| holder == agent).map(|(_, session)| session)
    }

    /// The agent of its latest attempt.
    pub(crate) fn builder(&self) -> Option<&AgentName> {
        self.issue.builder.as_ref().map(|(agent, _)| agent)
    }

    /// The latest call in that role that was answered.
    pub(crate) fn latest_call(&self, role: Role) -> Option<&Call> {
        self.calls.iter().rfind(|call| call.role == role && call.miss.is_none())
    }

    /// Has its next attempt start from the base, knowing nothing.
    pub(super) fn drop_work(&mut self) {
        self.start = None;
        self.feedback = None;
        self.session = None;
        self.consent.take_if(|consent| consent.given_by.is_none());
        if let Some(conversation) = &mut self.conversation {
            conversation.drop_work();
        }
    }

    /// Keeps a commit that has been through all its checks, as the work that any later attempt
    /// starts from.
    pub(super) fn keep_finished(&mut self, commit: Commit) {
        self.tally.outages = 0;
        self.tally.pauses = 0;
        self.start = Some(commit);
        self.feedback = None;
        self.hold.has_built = true;
    }

    /// Forgets all that was made for a text that has changed.
    pub(super) fn drop_design_and_work(&mut self) {
        self.drop_work();
        self.design = None;
        self.tier_choice = None;
        self.judged = None;
        self.consent = None;
        self.issue.pull_state.fix_round = None;
    }

    /// Gives it `max_ticket_usd` to spend again. Only a person's retry does this.
    pub(super) fn renew_budget(&mut self) {
        self.tally.cost = Usd(0);
    }

    /// Forgets its failures. Its work is kept, and so is the count of what it has cost.
    pub(super) fn start_afresh(&mut self) {
        let cost = if Mutant::FixRoundRenewsBudget.is_active() { Usd(0) } else { self.tally.cost };
        self.tally = Tally { cost, ..Tally::default() };
        self.issue.failure = None;
        if self.state.is_dead_end() {
            self.issue.pull_state.forget_rounds();
        }
    }

    /// Has its next attempt start from its pull request, if a fix round on that is under way.
    pub(super) fn resume_fix_round(&mut self) {
        let Some(FixRound { start, trouble, may_stand, .. }) =
            self.issue.pull_state.fix_round.clone()
        else {
            return;
        };
        self.conversation_mut().accepted = may_stand.then(|| start.clone());
        self.start = Some(start);
        self.feedback = match (trouble, self.feedback.take()) {
            (Some(trouble), Some(failure)) => {
                let summary =
                    BuilderText::FixFailed { trouble: &trouble, failure: &failure }.to_string();
                Some(Failure { summary, ..trouble })
            }
            (trouble, failure) => trouble.or(failure),
        };
    }

    pub(super) fn deliver(&mut self, delivery: Delivery) {
        match &delivery {
            Delivery::PullRequest(pull) => self.set_pull(Some(pull.clone())),
            Delivery::Merged { .. } => {
                self.set_pull(None);
                self.clump = ClumpRole::Alone;
                self.remarks = Vec::new();
                self.conversation = None;
                self.consent = None;
            }
        }
        self.issue.footing = Vec::new();
        self.issue.clash = None;
        self.transition(Transition::Deliver(delivery));
    }

    /// When a pull request goes, so does all that was known of it, and the clump that it was for.
    pub(super) fn set_pull(&mut self, pull: Option<PullLink>) {
        let number = |pull: &Option<PullLink>| pull.as_ref().map(|pull| pull.number);
        if number(&self.issue.pull) != number(&pull) {
            self.issue.pull_state = Default::default();
            self.issue.past_pull = self.issue.pull.take().map(Box::new);
            if pull.is_none() {
                self.clump = ClumpRole::Alone;
                self.conversation_mut().forget_pull();
            }
        }
        self.issue.pull = pull;
    }

    pub(super) fn keep_evidence(&mut self, mut evidence: Evidence, agent: AgentName) {
        if let Some(conversation) = &mut self.conversation {
            conversation.accepted = None;
        }
        // A flaky test does not show in every run, so a later round's pass does not clear it.
        let mut flaky_gates = BTreeSet::new();
        if let Some(earlier) = self.judged.take() {
            let flaky = earlier.evidence.gates.into_iter().filter(|gate| gate.was_flaky);
            flaky_gates.extend(flaky.map(|gate| gate.name).chain(earlier.flaky_gates));
        }
        for gate in &mut evidence.gates {
            gate.was_flaky |= flaky_gates.contains(&gate.name);
        }
        if let Some(consent) = &evidence.consent {
            self.consent = Some(Box::new(consent.clone()));
        }
        let was_reviewed = evidence.reviews > 0 || !evidence.findings.is_empty();
        let roles =
            [Role::Plan, Role::Build].into_iter().chain(was_reviewed.then_some(Role::Review));
        let calls = roles.filter_map(|role| self.latest_call(role));
        self.judged = Some(Box::new(Judged {
            evidence,
            agent,
            models: calls.map(|call| (call.role, call.callee())).collect(),
            cost: self.usage.cost,
            is_outdated: self.issue.pull_state.unchecked_head().is_some(),
            flaky_gates,
            is_filed: false,
        }));
    }

    pub(super) fn charge(&mut self, call: Call) {
        self.stage_times.effort_mut().calls += 1;
        self.usage += call.usage;
        self.tally.cost += call.usage.cost;
        keep_latest(&mut self.calls, call);
    }

    pub(super) fn add_remark(&mut self, remark: Remark) {
        keep_latest(&mut self.remarks, remark);
    }

    pub(super) fn remember(&mut self, note: Note) {
        keep_latest(&mut self.history, note);
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn keep_latest<T>(history: &mut Vec<T>, entry: T) {
    if history.len() == MAX_HISTORY {
        history.remove(0);
    }
    // Most tickets have few entries, and there may be a hundred thousand tickets.
    history.reserve_exact(1);
    history.push(entry);
}

impl Row for Ticket {
    type Id = TicketId;
    const KIND: &'static str = "ticket";

    fn id(&self) -> TicketId {
        self.id.clone()
    }
}

/// A spec is stored apart from its ticket, which changes far more often.
impl Row for TicketSpec {
    type Id = TicketId;
    const KIND: &'static str = "spec";

    fn id(&self) -> TicketId {
        self.id.clone()
    }
}
