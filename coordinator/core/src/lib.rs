//! Every decision of the coordinator, with no I/O and no clock.
//!
//! The driver works in steps. It tells the core the time ([`Core::advance`]), passes in whatever
//! has happened, and asks what follows ([`Core::decide`]). It stores the changes of that
//! [`Output`], and only then sends its messages and performs its effects.

mod ad_hoc_tasks;
mod admission;
mod agents;
mod attempt;
mod attention;
mod blame;
mod blank;
mod box_check;
mod breaker;
mod burn;
mod clump;
mod credit;
mod dispatch;
mod drain;
mod explain;
mod failure;
mod history;
mod holds;
mod input;
mod landing;
mod lease;
mod leases;
mod lineup;
mod load;
mod members;
mod notice;
mod notifications;
mod outbox;
mod permits;
mod placement;
mod posts;
mod pulls;
mod quota;
mod reconcile;
mod record;
mod red_base;
mod retention;
mod retry;
mod roles;
mod routing;
mod run;
mod scan;
mod spending;
mod stage_times;
mod standstill;
mod succession;
mod table;
#[cfg(test)]
mod tests;
mod ticket;
mod tickets;
mod wait;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use agb_layout::PathIndex;
use agb_model::settings::{Pools, Settings};
use agb_model::{
    AgentName, Budget, MemberRole, RepoId, Route, RunId, Term, TicketId, Timestamp, ToAgent,
    UtcOffset,
};

use crate::ad_hoc_tasks::AdHocTasks;
pub use crate::ad_hoc_tasks::{AdHocGroupId, AdHocReport, AdHocRequest};
pub use crate::admission::{Admission, Submission};
pub use crate::agents::Agent;
pub use crate::attention::{Attention, OpenPull};
pub use crate::box_check::Room;
pub use crate::breaker::{Breaker, Trip};
pub use crate::burn::{Burn, Listing};
pub use crate::credit::CreditStanding;
pub use crate::drain::{Drain, Mode};
pub use crate::explain::{Counts, Standing};
pub use crate::history::{Fact, HistoryEntry, QuotaSample};
pub use crate::input::{Input, Reply, Scope};
pub use crate::landing::Composition;
use crate::landing::{Landing, Pass};
pub use crate::lease::{Lease, LeaseChange, LeaseEvent, LeaseKind};
use crate::leases::Leases;
use crate::members::Invitation;
pub use crate::members::{Applicant, Member, Uses, WantedName};
pub use crate::notice::{News, Notice};
pub use crate::notifications::{Message, Notification};
use crate::outbox::Pending;
pub use crate::outbox::{Effect, EffectId, EffectInput, EffectResult};
pub use crate::posts::{LabelSwap, Post, PostFailure, PullMark};
pub use crate::pulls::{Checks, PullSnapshot};
use crate::quota::closure::Closure;
use crate::quota::meter::Meter;
pub use crate::quota::{PoolState, PoolUse};
use crate::record::Meta;
pub use crate::record::{Change, Output, Record};
pub use crate::run::{Run, RunState};
pub use crate::scan::{
    CommentCommand, Forecast, IssueSnapshot, KnownIssue, KnownIssues, Obstacle, ProjectScans,
    PullEnd, ScanId, ScanRecord, ScanReport, ScanResult, ScanStep, Scanner, Trigger,
};
pub use crate::spending::{Call, ProjectUsage};
pub use crate::stage_times::{StageTimes, TimedStage};
pub use crate::succession::{LeaderClaim, Witness};
use crate::table::Table;
pub use crate::ticket::{Delivery, Judged, Note, Ticket};
use crate::tickets::Tickets;
use crate::wait::Wait;

/// The state of a fleet and its work.
#[derive(Clone)]
pub struct Core {
    now: Timestamp,
    utc_offset: UtcOffset,
    settings: Settings,
    pools: Pools,

    meta: Meta,
    runs: Table<Run>,
    tickets: Tickets,
    agents: Table<Agent>,
    leases: Leases,
    landings: Table<Landing>,
    passes: Table<Pass>,
    outbox: Table<Pending>,
    members: Table<Member>,
    invitations: Table<Invitation>,
    meters: Table<Meter>,
    closures: Table<Closure>,
    project_usage: Table<ProjectUsage>,
    scans: Table<ProjectScans>,
    posts: Table<Post>,
    breakers: Table<Breaker>,
    notifications: Table<Notification>,

    /// Whether this is a daemon's, which scans by itself and waits for ever.
    is_standing: bool,
    last_scan: ScanId,
    budgets: BTreeMap<RepoId, Budget>,
    /// The runs that have not ended, so that a decision never looks at those that have.
    active_runs: BTreeSet<RunId>,
    /// Why the last dispatch left each queue of ready tickets waiting.
    queue_waits: BTreeMap<(RunId, Route), Wait>,
    /// Where the files lie that tickets may hold.
    path_index: PathIndex<TicketId>,
    ad_hoc_tasks: AdHocTasks,
    /// The receivers to which a notification is on its way.
    busy_receivers: BTreeSet<String>,
    /// The latest that went into the history.
    quota_samples: Vec<QuotaSample>,
    /// When it was loaded, or last woke from sleep.
    awake_since: Timestamp,
    stored_meta: Meta,
    output: Output,
}

/// A request that the core will not carry out. Nothing has changed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the run is still stopping, or the pool is draining; try again in a moment")]
    Busy,
    #[error("ticket {ticket} has no provider: {why}")]
    NoProvider { ticket: String, why: String },
    #[error("another `agbctl probe` is measuring; try again when it has ended")]
    Measuring,
    #[error("no agent is called {0}; `agbctl status` lists them")]
    UnknownAgent(AgentName),
    #[error("ticket {ticket} cannot be cancelled: it is {why}")]
    TooLate { ticket: String, why: String },
    #[error("ticket {ticket} cannot be retried: {why}")]
    NoRetry { ticket: String, why: String },
    #[error("ticket {0} has no open pull request")]
    NoPull(String),
    #[error(
        "no scan has seen the pull request of ticket {0} yet; run `agbctl burn` or `agbctl scan`"
    )]
    Unseen(String),
    #[error("the pull request of ticket {0} has changed since then; look at it again")]
    Changed(String),
    #[error("ticket {ticket} has moved on since then, and is {phase}; look at it again")]
    MovedOn { ticket: String, phase: String },
    #[error("ticket {0} is not parked on a question; `agbctl why {0}` says where it stands")]
    NoQuestion(String),
    #[error("ticket {0} is no unfinished part of a running burn, so there is nothing to unblock")]
    NotInBurn(String),
    #[error("ticket {0} is in the burn already")]
    InBurn(String),
    #[error("the join token is wrong, or long expired; `agbctl join-token` makes a new one")]
    UnknownToken,
    #[error("the join token has been used already; `agbctl join-token` makes a new one")]
    UsedToken,
    #[error("the join token expired at {0}; `agbctl join-token` makes a new one")]
    ExpiredToken(Timestamp),
    #[error("the join token is for {}; use it with `agbctl join`", .0.with_article())]
    TokenFor(MemberRole),
    #[error("the name {0} is taken; choose another, or run `agbctl agents revoke {0}` first")]
    NameTaken(AgentName),
    #[error("{0} runs in the coordinator's own home, and needs no certificate; stop it there")]
    Local(AgentName),
    #[error("{0} is this coordinator; hand over with `agbctl scanner pause` first")]
    Leader(AgentName),
}

impl Core {
    /// The core that `records` describe. Every agent has a full lease period to come back in.
    pub fn load(records: Vec<Record>, settings: Settings, now: Timestamp) -> Self {
        let mut core = Self {
            now,
            utc_offset: UtcOffset::default(),
            pools: settings.pools(),
            settings,
            meta: Meta::default(),
            runs: Table::default(),
            tickets: Tickets::default(),
            agents: Table::default(),
            leases: Leases::default(),
            landings: Table::default(),
            passes: Table::default(),
            outbox: Table::default(),
            members: Table::default(),
            invitations: Table::default(),
            meters: Table::default(),
            closures: Table::default(),
            project_usage: Table::default(),
            scans: Table::default(),
            posts: Table::default(),
            breakers: Table::default(),
            notifications: Table::default(),
            is_standing: false,
            last_scan: ScanId(now.0),
            budgets: BTreeMap::new(),
            active_runs: BTreeSet::new(),
            queue_waits: BTreeMap::new(),
            path_index: PathIndex::default(),
            ad_hoc_tasks: AdHocTasks::default(),
            busy_receivers: BTreeSet::new(),
            quota_samples: Vec::new(),
            awake_since: now,
            stored_meta: Meta::default(),
            output: Output::default(),
        };
        core.restore(records);
        core.grant_grace();
        // Any of them may have been half done, and only doing it again tells.
        core.start_effects(|_| true);
        core.enlist_projects();
        core
    }

    /// Moves the clock, and acts on what has run out. Call it several times a lease period.
    pub fn advance(&mut self, now: Timestamp) {
        // A long gap, or a step back, means that this machine slept or its clock was set. The
        // agents' silence then says nothing about them.
        let jumped =
            now < self.now || now.since(self.now) > self.settings.coordinator.lease_ttl() / 2;
        self.now = now;
        if jumped {
            self.awake_since = now;
            self.grant_grace();
            self.restart_probes();
            self.doubt_scans();
        }
        self.expire_silent_agents();
        self.forget_departed();
        self.end_overdue_revocations();
        self.end_overdue_probes();
        self.tickets.end_backoffs(now);
    }

    /// Starts all that can start, and hands over everything that follows from this step's inputs.
    pub fn decide(&mut self) -> Output {
        self.stop_parked_burns();
        self.mend_clumps();
        self.begin_audits();
        self.tend_pulls();
        self.begin_landings();
        self.recall_passes();
        self.revoke_unwanted_checks();
        self.dispatch();
        self.mend_clumps();
        self.start_probes();
        self.stop_starved_runs();
        self.end_standstills();
        self.wind_down_scan_runs();
        self.finish_drains();
        self.post_news();
        self.end_runs();
        self.start_scans();
        self.start_posts();
        let now = self.now;
        self.start_effects(|pending| pending.is_due(now));
        self.start_notifications();
        self.follow_journeys();
        self.sample_quota();
        self.collect_changes();
        std::mem::take(&mut self.output)
    }

    /// Takes up changed settings. Runs under way keep the gates and the policy they started with.
    pub fn configure(&mut self, settings: Settings) {
        self.pools = settings.pools();
        self.settings = settings;
        self.enlist_projects();
        self.doubt_scans();
        // Agents beat at the old pace until they hear of a shorter lease period.
        self.grant_grace();
        self.brief_agents();
    }

    /// Says where the owner's days and working hours lie.
    pub fn set_utc_offset(&mut self, offset: UtcOffset) {
        self.utc_offset = offset;
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn term(&self) -> Term {
        self.meta.term
    }

    /// Whether less than `period` has passed since `start`. Not so if the clock has gone back past it.
    fn is_within(&self, start: Timestamp, period: Duration) -> bool {
        (start..start + period).contains(&self.now)
    }

    fn send(&mut self, agent: &AgentName, message: ToAgent) {
        self.output.messages.push((agent.clone(), message));
    }

    /// Adds a line to a ticket's history.
    fn note(&mut self, ticket: &TicketId, text: String) {
        let note = Note { at: self.now, text };
        self.tickets.edit(ticket, |ticket| ticket.remember(note.clone()));
        self.output.notes.push((ticket.clone(), note));
    }
}
