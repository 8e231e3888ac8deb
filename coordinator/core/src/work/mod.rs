//! What there is to do: runs, their tickets, and the files that tickets hold.
//!
//! Only this part changes a ticket, and [`state`] lists every way in which a ticket's state can
//! change. It reads the fleet's leases, and is told which tickets are landing. When a lease or a
//! landing has to end because of a ticket, it asks for that with an [`Event`].

mod admission;
mod approvals;
mod attempts;
mod blame;
mod burns;
mod closing;
mod clumps;
mod consent;
mod conversation;
mod deliveries;
mod failures;
mod fix_rounds;
mod footing;
mod hold;
mod holds;
mod issue;
mod issues;
mod listening;
mod outcomes;
mod pull;
mod pull_ends;
mod pulls;
mod responses;
mod retention;
mod retries;
mod run;
mod runs;
mod snapshot;
mod stack;
mod stage_times;
mod state;
mod successors;
mod ticket;
mod tickets;
mod versions;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use agb_model::{
    AgentName, ChangeKind, Commit, Destination, Failure, Project, PullLink, Remark, RepoId, RunId,
    TOOLCHAINS, TicketId, TicketSpec, Timestamp,
};

pub use self::admission::{Admission, Submission};
pub(crate) use self::approvals::GRACE;
pub use self::approvals::SeenPull;
pub use self::burns::Listing;
pub(crate) use self::deliveries::Delivered;
use self::holds::Holds;
pub(crate) use self::issue::Bar;
pub use self::issue::{AskedQuestion, News, Notice};
pub use self::issues::{IssueSnapshot, Obstacle};
pub use self::listening::HeardComment;
pub(crate) use self::pull::{DeferralKind, PullState, Push};
pub use self::pull_ends::PullEnd;
pub use self::responses::{Response, ResponseNews};
pub use self::retries::HandBack;
pub(crate) use self::run::Starvation;
pub use self::run::{Burn, Run, RunState};
pub(crate) use self::runs::Runs;
pub use self::snapshot::{Checks, Correction, PullSnapshot};
pub use self::stack::{Fate, Layer, Lower};
pub(crate) use self::stage_times::Landed;
pub use self::stage_times::{Effort, StageTimes, TimedStage};
pub use self::state::Delivery;
pub(crate) use self::state::State;
pub use self::ticket::{Call, Judged, Ticket};
pub(crate) use self::tickets::Tickets;
use crate::context::Context;
use crate::explain::{Counts, Message, Note, TicketEvent, TicketNews, TicketSubject};
use crate::fleet::Fleet;
use crate::table::{Changes, Table};

#[derive(Clone)]
pub(crate) struct Workload {
    runs: Runs,
    tickets: Tickets,
    holds: Holds,
    events: Vec<Event>,
}

/// What the workload reads besides itself.
#[derive(Clone, Copy)]
pub(crate) struct Env<'a> {
    pub(crate) cx: &'a Context,
    pub(crate) fleet: &'a Fleet,
    pub(crate) landings: &'a dyn Landings,
}

/// What the workload needs to know of the merge queue. The queue reads the workload, so this is a
/// trait, to keep the dependency in one direction.
pub(crate) trait Landings {
    /// The run of the landing that has this ticket, if one has.
    fn run_landing(&self, ticket: &TicketId) -> Option<&RunId>;
    /// Whether the landing that has this ticket may still be dropped.
    fn can_drop(&self, ticket: &TicketId) -> bool;
    /// Whether the forge is being asked to merge the ticket's pull request, or one in its batch.
    fn is_merging(&self, ticket: &TicketId) -> bool;
    /// Whether the ticket's merge has yet to be checked.
    fn owes_audit(&self, ticket: &TicketId) -> bool;
}

#[derive(Clone)]
pub(crate) enum Event {
    /// A line has been added to a ticket's history.
    Noted(TicketId, Note),
    Notify(Box<Message>),
    /// A ticket has merged, which belongs in the reports.
    Landed(Box<Landed>),

    // For the fleet and the merge queue.
    RevokeLeases(TicketId),
    /// Only the ticket's leases in these runs are to be revoked.
    RevokeLeasesIn(TicketId, [RunId; 2]),
    DropLanding(TicketId),
    /// Somebody else has merged the pull request of this clump.
    PullMerged {
        clump: Vec<TicketId>,
        number: u64,
    },
    /// A builder has written a new account of a change that stays as it is.
    SummaryChanged {
        ticket: TicketId,
        number: u64,
    },
    /// A run needs a tool that the agents have not been asked to look for.
    NeedsNewTool,
    /// A run's gates or base have changed, so its checks under way are of no use.
    ChecksOutdated(RunId),
    RunStopping {
        run: RunId,
        grace: Duration,
    },
    RunEnded(RunId),

    // For what agb learns.
    /// A builder's work has been judged bad, at the cost of a strike.
    Struck {
        ticket: TicketId,
        kind: ChangeKind,
        run: RunId,
    },
    /// A fix round has changed a ticket's pull request for these remarks.
    RemarksActedOn(TicketId, Vec<Remark>),
    /// A person has pushed a commit to a ticket's pull request.
    CorrectedByHand(TicketId, Box<Correction>),
    /// A ticket's pull request has been merged as this commit, or else closed.
    PullEnded {
        ticket: TicketId,
        kind: ChangeKind,
        pull: PullLink,
        merged_as: Option<Commit>,
    },
    /// The owner has decided on a change of which `shadow` had said whether `auto` would merge it.
    ShadowSettled {
        would_merge: bool,
        was_merged: bool,
    },

    // For the failure breaker.
    BuildStarted {
        run: RunId,
        agent: AgentName,
    },
    BuildFailed {
        ticket: TicketId,
        run: RunId,
        failure: Failure,
        granted_at: Timestamp,
    },
    /// A build on this agent has become a pull request.
    BuildPublished {
        repo: RepoId,
        agent: AgentName,
    },

    // For the tracker.
    /// agb has changed the ticket's issue or pull request, perhaps after a scan has read it.
    Touched {
        repo: RepoId,
        ticket: TicketId,
    },
    ScanWanted(RepoId),
    Respond(TicketId, Box<Response>),
    /// The issue is to get its ready label back.
    RelabelReady(TicketId),
    /// The issue is to lose agb's labels, and its `pull` request is to be closed, or else itself.
    Closed {
        ticket: TicketId,
        pull: Option<u64>,
    },
    /// A pull request's description is to say whether agb has checked its head.
    HeadMarked {
        ticket: TicketId,
        number: u64,
        unchecked: Option<Commit>,
    },
}

impl Workload {
    pub(crate) fn restore(
        runs: Table<Run>,
        specs: Table<TicketSpec>,
        tickets: Table<Ticket>,
    ) -> Self {
        Self {
            runs: Runs::restore(runs),
            tickets: Tickets::restore(specs, tickets),
            holds: Holds::default(),
            events: Vec::new(),
        }
    }

    pub(crate) fn collect_changes<Record>(&mut self, changes: &mut Changes<Record>)
    where
        Record: From<Arc<Run>> + From<Arc<TicketSpec>> + From<Arc<Ticket>>,
    {
        self.runs.collect_changes(changes);
        self.tickets.collect_changes(changes);
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub(crate) fn runs(&self) -> &Runs {
        &self.runs
    }

    pub(crate) fn tickets(&self) -> &Tickets {
        &self.tickets
    }

    /// The runs that want a ticket.
    pub(crate) fn runs_of<'a>(&'a self, ticket: &'a Ticket) -> impl Iterator<Item = &'a Run> {
        ticket.runs.keys().map(|run| &self.runs[run])
    }

    /// An issue's project, as the latest of its runs has it. A plan's ticket has none.
    pub(crate) fn project_of(&self, id: &TicketId) -> Option<&Project> {
        match &self.runs_of(&self.tickets[id]).max_by_key(|run| run.started_at)?.spec.destination {
            Destination::Forge(project) => Some(project),
            Destination::Checkout { .. } => None,
        }
    }

    /// The machine whose claim a ticket's issue shows, or is about to.
    pub(crate) fn claim_on(&self, id: &TicketId) -> Option<&AgentName> {
        self.tickets.get(id)?.issue.notice.as_ref()?.claim()
    }

    /// Whether a ticket's clump is being built or landed.
    pub(crate) fn is_in_flight(&self, id: &TicketId, env: Env) -> bool {
        let lead = self.tickets.lead_of(id);
        let is_building = self
            .tickets
            .get(lead)
            .is_some_and(|ticket| matches!(ticket.state(), State::Building { .. }));
        is_building || env.landings.run_landing(lead).is_some()
    }

    /// Whether a ticket is being worked on, or is in a run that may do so.
    pub(crate) fn goes_on(&self, ticket: &Ticket, env: Env) -> bool {
        let may_work_on_it = |run| self.runs.is_running(run) && !ticket.is_barred_from(run);
        self.is_in_flight(&ticket.id, env) || ticket.runs.keys().any(may_work_on_it)
    }

    /// What a scan has found against a ticket, unless the ticket goes on all the same.
    pub(crate) fn bar_on<'a>(&self, ticket: &'a Ticket, env: Env) -> Option<&'a Bar> {
        let bar = ticket.issue.bar.as_ref().filter(|_| !ticket.state().is_settled())?;
        let has_other_run =
            ticket.runs.keys().any(|run| !bar.runs.contains(run) && self.runs.is_running(run));
        (!has_other_run && !self.is_in_flight(&ticket.id, env)).then_some(bar)
    }

    /// A run's tickets that are being built, or are on their way to a pull request.
    pub(crate) fn in_progress<'a>(
        &'a self,
        run: &'a RunId,
        fleet: &'a Fleet,
    ) -> impl Iterator<Item = &'a Ticket> {
        let builds =
            fleet.leases().live().filter(move |lease| lease.run == *run && lease.is_build());
        let ids = builds.map(|lease| &lease.ticket).chain(self.tickets.candidates(run));
        ids.filter_map(|id| self.tickets.get(id))
    }

    /// The providers and tools that agents are to look for.
    pub(crate) fn programs_of_interest(&self, cx: &Context) -> BTreeSet<String> {
        let providers = cx.pools.providers().map(|provider| &provider.program);
        let tools = self.runs.active().flat_map(|run| &run.spec.needs.tools);
        providers.chain(tools).cloned().chain(TOOLCHAINS.map(str::to_owned)).collect()
    }

    pub(crate) fn counts(&self, run: &RunId) -> Counts {
        let mut counts = Counts::default();
        for ticket in self.tickets.in_run(run) {
            counts.total += 1;
            counts.delivered +=
                u32::from(ticket.delivery().is_some() || ticket.state().has_nothing_to_do());
            counts.abandoned += u32::from(ticket.state().is_dead_end());
        }
        counts
    }

    /// Adds a line to a ticket's history.
    pub(crate) fn note(&mut self, id: &TicketId, event: &TicketEvent, cx: &Context) {
        let note = Note { at: cx.now, text: event.to_string() };
        self.tickets.add_note(id, note.clone());
        self.events.push(Event::Noted(id.clone(), note));
    }

    /// Has the owner told of a ticket as it is at this moment.
    pub(crate) fn notify(&mut self, id: &TicketId, news: &TicketNews) {
        let issue = &self.tickets[id].issue;
        let spec = self.tickets.spec(id);
        let subject = TicketSubject {
            id,
            title: &spec.brief.title,
            run: issue.builder.as_ref().map(|(_, run)| run),
            url: issue.pull.as_ref().map(|pull| pull.url.as_str()).or(spec.url.as_deref()),
        };
        let message = Message::about_ticket(&subject, news);
        self.events.push(Event::Notify(Box::new(message)));
    }

    /// Has the landing of a ticket's clump dropped, and says whether the clump then has none.
    fn drop_landing(&mut self, id: &TicketId, env: Env) -> bool {
        let lead = self.tickets.lead_of(id);
        if env.landings.run_landing(lead).is_none() {
            return true;
        }
        let can_drop = env.landings.can_drop(lead);
        if can_drop {
            self.events.push(Event::DropLanding(lead.clone()));
        }
        can_drop
    }
}
