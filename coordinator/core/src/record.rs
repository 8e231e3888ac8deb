//! What the core asks to have stored, and how it comes back from there.
//!
//! The serde form of [`Record`] is the store's format. Every release must read what earlier ones
//! wrote, so a new field needs a default and a renamed one needs a migration.

use std::collections::BTreeMap;
use std::sync::Arc;

use agb_model::{AgentName, RepoId, RunId, Term, TicketId, TicketSpec, ToAgent};
use serde::{Deserialize, Serialize};

use crate::landing::{Landing, Pass, Unproven};
use crate::members::{Invitation, Member};
use crate::outbox::Pending;
use crate::quota::closure::Closure;
use crate::quota::meter::Meter;
use crate::spending::{DailyCost, ProjectUsage};
use crate::succession::Succession;
use crate::tickets::Tickets;
use crate::{
    Agent, Breaker, Core, EffectId, HistoryEntry, Lease, LeaseEvent, Mode, Note, Notification,
    Post, ProjectScans, Run, ScanId, Scanner, Ticket,
};

/// Everything that follows from one step.
#[derive(Debug, Clone, Default)]
pub struct Output {
    /// To store, with `events` and `history`, in one commit and before anything below happens.
    pub changes: Vec<Change>,
    pub events: Vec<LeaseEvent>,
    pub history: Vec<HistoryEntry>,

    pub messages: Vec<(AgentName, ToAgent)>,
    /// Agents whose connection is to be closed, so that they reconnect and reconcile.
    pub hang_ups: Vec<AgentName>,
    /// Effects to perform, in this order within each repository.
    pub effects: Vec<(RepoId, EffectId)>,
    /// Issues whose comment and labels are to be brought up to date.
    pub posts: Vec<(RepoId, TicketId)>,
    pub scans: Vec<(RepoId, ScanId)>,
    /// To deliver. Each is the first of its receiver's.
    pub notifications: Vec<Notification>,
    pub notes: Vec<(TicketId, Note)>,
    /// What the owner must hear of, for the log.
    pub alarms: Vec<String>,
    pub ended_runs: Vec<RunId>,
}

#[derive(Debug, Clone)]
pub struct Change {
    pub key: String,
    /// `None` deletes the key.
    pub record: Option<Record>,
}

/// A row is shared with its table, so that a large change is not held twice.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Meta(Arc<Meta>),
    Run(Arc<Run>),
    Spec(Arc<TicketSpec>),
    Ticket(Arc<Ticket>),
    Agent(Arc<Agent>),
    Lease(Arc<Lease>),
    Landing(Arc<Landing>),
    Pass(Arc<Pass>),
    Effect(Arc<Pending>),
    Member(Arc<Member>),
    Invitation(Arc<Invitation>),
    Meter(Arc<Meter>),
    Closure(Arc<Closure>),
    Usage(Arc<ProjectUsage>),
    Scans(Arc<ProjectScans>),
    Post(Arc<Post>),
    Breaker(Arc<Breaker>),
    Notification(Arc<Notification>),
}

/// What there is only one of.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Meta {
    pub(crate) term: Term,
    pub(crate) succession: Succession,
    pub(crate) mode: Mode,
    /// Whether parallel dispatch is switched off.
    pub(crate) is_serial: bool,
    pub(crate) last_fence: u64,
    pub(crate) last_event: u64,
    pub(crate) last_effect: u64,
    pub(crate) spent: DailyCost,
    pub(crate) scanner: Scanner,
    pub(crate) unproven: BTreeMap<RepoId, Unproven>,
}

impl Default for Meta {
    fn default() -> Self {
        Self {
            term: Term::FIRST,
            succession: Succession::default(),
            mode: Mode::Active,
            is_serial: false,
            last_fence: 0,
            last_event: 0,
            last_effect: 0,
            spent: DailyCost::default(),
            scanner: Scanner::default(),
            unproven: BTreeMap::new(),
        }
    }
}

impl Core {
    pub(crate) fn restore(&mut self, records: Vec<Record>) {
        let (mut specs, mut tickets) = (Vec::new(), Vec::new());
        for record in records {
            match record {
                Record::Meta(meta) => self.meta = Arc::unwrap_or_clone(meta),
                Record::Run(run) => self.runs.restore(run),
                Record::Spec(spec) => specs.push(spec),
                Record::Ticket(ticket) => tickets.push(ticket),
                Record::Agent(agent) => self.agents.restore(agent),
                Record::Lease(lease) => self.leases.restore(lease),
                Record::Landing(landing) => self.landings.restore(landing),
                Record::Pass(pass) => self.passes.restore(pass),
                Record::Effect(pending) => self.outbox.restore(pending),
                Record::Member(member) => self.members.restore(member),
                Record::Invitation(invitation) => self.invitations.restore(invitation),
                Record::Meter(meter) => self.meters.restore(meter),
                Record::Closure(closure) => self.closures.restore(closure),
                Record::Usage(usage) => self.project_usage.restore(usage),
                Record::Scans(scans) => self.scans.restore(scans),
                Record::Post(post) => self.posts.restore(post),
                Record::Breaker(breaker) => self.breakers.restore(breaker),
                Record::Notification(notification) => self.notifications.restore(notification),
            }
        }
        self.tickets = Tickets::restore(specs, tickets);
        self.active_runs.extend(self.runs.ids_where(|run| !run.state.has_ended()));
        self.stored_meta = self.meta.clone();
    }

    pub(crate) fn collect_changes(&mut self) {
        let changes = &mut self.output.changes;
        if self.meta != self.stored_meta {
            self.stored_meta = self.meta.clone();
            let record = Some(Record::Meta(self.meta.clone().into()));
            changes.push(Change { key: "meta".to_owned(), record });
        }
        self.runs.collect_changes(changes);
        self.tickets.collect_changes(changes);
        self.agents.collect_changes(changes);
        self.leases.collect_changes(changes);
        self.landings.collect_changes(changes);
        self.passes.collect_changes(changes);
        self.outbox.collect_changes(changes);
        self.members.collect_changes(changes);
        self.invitations.collect_changes(changes);
        self.meters.collect_changes(changes);
        self.closures.collect_changes(changes);
        self.project_usage.collect_changes(changes);
        self.scans.collect_changes(changes);
        self.posts.collect_changes(changes);
        self.breakers.collect_changes(changes);
        self.notifications.collect_changes(changes);
    }
}
