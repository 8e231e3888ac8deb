//! The ticket graph, and the queues that are derived from it.
//!
//! Every change that could move a ticket goes through [`Tickets::edit`], which keeps the queues
//! true. A decision reads only their heads, so it costs the same however many tickets there are.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use agb_model::{ChangeKind, Rank, Route, RunId, TicketId, TicketSpec, Timestamp, Waivers};

use super::state::Transition;
use super::ticket::ClumpRole;
use super::{StageTimes, State, Ticket};
use crate::explain::{Collision, HoldKind, Note};
use crate::table::{Changes, Table};

/// Tickets in the order of their places in a run. The deferred ones, with `true`, come last.
type Queue = BTreeSet<(bool, Rank, TicketId)>;

#[derive(Clone, Default)]
pub(crate) struct Tickets {
    specs: Table<TicketSpec>,
    tickets: Table<Ticket>,
    successors: BTreeMap<TicketId, BTreeSet<TicketId>>,
    queues: BTreeMap<RunId, RunQueues>,
    backoffs: BTreeSet<(Timestamp, TicketId)>,
    closings: BTreeSet<(Timestamp, TicketId)>,
    /// The tickets that may hold files.
    holders: BTreeSet<TicketId>,
    /// The tickets that have joined `holders`, left it or changed, since holds were last indexed.
    moved_holders: BTreeSet<TicketId>,
    /// The ready tickets that wait for each holder. They are in no queue of ready tickets.
    waiters: BTreeMap<TicketId, BTreeSet<TicketId>>,
    /// The tickets that have an open pull request, and follow no other ticket.
    with_pulls: BTreeSet<TicketId>,
    /// Whether any of those has changed since the tickets that depend on them last looked.
    have_pulls_changed: bool,
    deferred: BTreeSet<TicketId>,
}

#[derive(Clone, Default)]
struct RunQueues {
    members: Queue,
    unsettled: Queue,
    /// There is a queue for each route, so a ticket whose pools are full holds up no other route.
    ready: BTreeMap<Route, Queue>,
    candidates: Queue,
    awaiting_base: Queue,
}

/// Reading.
impl Tickets {
    pub(crate) fn get(&self, id: &TicketId) -> Option<&Ticket> {
        self.tickets.get(id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Ticket> {
        self.tickets.iter()
    }

    pub(crate) fn spec(&self, id: &TicketId) -> &TicketSpec {
        &self.specs[id]
    }

    /// Whether `spec` asks for something other than the ticket with its id does.
    pub(crate) fn is_edited(&self, spec: &TicketSpec) -> bool {
        self.specs.get(&spec.id).is_some_and(|known| !known.brief.asks_the_same_as(&spec.brief))
    }

    /// Which models should build a ticket now.
    pub(crate) fn route(&self, id: &TicketId) -> Route {
        let TicketSpec { route, climbs, has_open_tier, .. } = self.spec(id);
        let ticket = &self[id];
        let choice = ticket.tier_choice.as_ref().filter(|_| *has_open_tier);
        let first = choice.map_or(route.tier, |choice| choice.tier);
        let steps = if *climbs { ticket.tally.strikes } else { 0 };
        Route { tier: first.up(steps), hint: route.hint.clone() }
    }

    /// The kind of ticket that `lead`'s clump is, by its labels and its planner. One of no known kind
    /// is held to the proof of a fix, and counts as one.
    pub(crate) fn kind_of(&self, lead: &TicketId) -> ChangeKind {
        let waivers = self.waivers_of_clump(lead);
        let planned = self[lead].design.as_ref().and_then(|design| design.kind);
        let unplanned = if waivers.skips_planner { ChangeKind::Docs } else { ChangeKind::Fix };
        waivers.kind(planned).unwrap_or(unplanned)
    }

    /// The waivers that all the tickets of `lead`'s clump have.
    pub(crate) fn waivers_of_clump(&self, lead: &TicketId) -> Waivers {
        let followers = self.followers_of(lead).map(|id| self.spec(id).waivers);
        followers.fold(self.spec(lead).waivers, Waivers::shared_with)
    }

    /// The tickets that need `id` to merge before they start.
    pub(crate) fn successors_of(&self, id: &TicketId) -> impl Iterator<Item = &TicketId> + use<'_> {
        self.successors.get(id).into_iter().flatten()
    }

    /// The ticket that stands for `id`'s clump. That is `id` itself, unless it follows another.
    pub(crate) fn lead_of<'a>(&'a self, id: &'a TicketId) -> &'a TicketId {
        match self.get(id).map(|ticket| &ticket.clump) {
            Some(ClumpRole::Follows(lead))
                if self.followers_of(lead).any(|follower| follower == id) =>
            {
                lead
            }
            _ => id,
        }
    }

    /// `lead`, and then the tickets that follow it.
    pub(crate) fn clump_of(&self, lead: &TicketId) -> Vec<TicketId> {
        [lead].into_iter().chain(self.followers_of(lead)).cloned().collect()
    }

    /// A ticket follows `lead` only while each of the two says so.
    fn followers_of<'a>(&'a self, lead: &'a TicketId) -> impl Iterator<Item = &'a TicketId> {
        let role_of = |id: &TicketId| self.get(id).map(|ticket| &ticket.clump);
        let listed = match role_of(lead) {
            Some(ClumpRole::Leads(followers)) => &followers[..],
            _ => &[],
        };
        listed.iter().filter(
            move |id| matches!(role_of(id), Some(ClumpRole::Follows(leader)) if leader == lead),
        )
    }

    pub(crate) fn members(&self, run: &RunId) -> impl Iterator<Item = &TicketId> + use<'_> {
        self.queues.get(run).into_iter().flat_map(|queues| ids(&queues.members))
    }

    /// A run's tickets, in its order.
    pub(crate) fn in_run(&self, run: &RunId) -> impl Iterator<Item = &Ticket> + use<'_> {
        self.members(run).map(|id| &self[id])
    }

    pub(crate) fn unsettled(&self, run: &RunId) -> impl Iterator<Item = &TicketId> + use<'_> {
        self.queues.get(run).into_iter().flat_map(|queues| ids(&queues.unsettled))
    }

    pub(crate) fn candidates(&self, run: &RunId) -> impl Iterator<Item = &TicketId> + use<'_> {
        self.queues.get(run).into_iter().flat_map(|queues| ids(&queues.candidates))
    }

    pub(crate) fn awaiting_base(&self, run: &RunId) -> impl Iterator<Item = &TicketId> + use<'_> {
        self.queues.get(run).into_iter().flat_map(|queues| ids(&queues.awaiting_base))
    }

    pub(super) fn ready(
        &self,
        run: &RunId,
        route: &Route,
    ) -> impl Iterator<Item = &TicketId> + use<'_> {
        self.ready_queue(run, route).into_iter().flat_map(ids)
    }

    pub(crate) fn count_ready(&self, run: &RunId, route: &Route) -> usize {
        self.ready_queue(run, route).map_or(0, Queue::len)
    }

    fn ready_queue(&self, run: &RunId, route: &Route) -> Option<&Queue> {
        self.queues.get(run)?.ready.get(route)
    }

    /// The first ready ticket of each route, in the run's order.
    pub(crate) fn frontier_heads(&self, run: &RunId) -> Vec<TicketId> {
        let queues = self.queues.get(run).into_iter().flat_map(|queues| queues.ready.values());
        let heads: BTreeSet<_> = queues.filter_map(Queue::first).collect();
        heads.into_iter().map(|(.., id)| id.clone()).collect()
    }

    /// The tickets that have an open pull request, one for each clump.
    pub(crate) fn with_pulls(&self) -> impl Iterator<Item = &Ticket> {
        self.with_pulls.iter().map(|id| &self[id])
    }

    pub(super) fn holders(&self) -> impl Iterator<Item = &Ticket> {
        self.holders.iter().map(|id| &self[id])
    }

    pub(super) fn waiters(&self) -> impl Iterator<Item = &TicketId> {
        self.waiters.values().flatten()
    }

    /// The ready tickets that wait for `holder`.
    pub(crate) fn waiters_of(
        &self,
        holder: &TicketId,
    ) -> impl Iterator<Item = &TicketId> + use<'_> {
        self.waiters.get(holder).into_iter().flatten()
    }

    pub(super) fn due_to_close(&self, now: Timestamp) -> Option<TicketId> {
        self.closings.first().filter(|(at, _)| *at <= now).map(|(_, id)| id.clone())
    }

    /// One collision for each holder whose files are waited for.
    pub(super) fn collisions(&self) -> impl Iterator<Item = &Collision> {
        self.waiters.values().filter_map(|waiters| {
            let mut collisions = waiters.iter().flat_map(|waiter| &self[waiter].hold.collision);
            collisions.find(|collision| collision.kind != HoldKind::Footing)
        })
    }

    /// The tickets that this step has changed so far.
    pub(crate) fn changed(&self) -> impl Iterator<Item = &Ticket> {
        self.tickets.changed().filter_map(|id| self.get(id))
    }
}

/// Changing. Nothing outside `work` can.
impl Tickets {
    pub(super) fn restore(specs: Table<TicketSpec>, tickets: Table<Ticket>) -> Self {
        let mut this = Self { specs, tickets, ..Self::default() };
        for spec in this.specs.iter() {
            link(&mut this.successors, spec, true);
        }
        for id in this.tickets.ids() {
            this.index(&id, true);
        }
        this
    }

    pub(super) fn collect_changes<Record>(&mut self, changes: &mut Changes<Record>)
    where
        Record: From<Arc<TicketSpec>> + From<Arc<Ticket>>,
    {
        self.specs.collect_changes(changes);
        self.tickets.collect_changes(changes);
    }

    /// Adds a ticket, or gives a known one a new spec.
    pub(super) fn define(&mut self, spec: TicketSpec) {
        let id = spec.id.clone();
        if self.specs.get(&id) != Some(&spec) {
            let mut ticket = self.remove(&id).unwrap_or_else(|| Ticket::new(id.clone()));
            ticket.hold.collision = None;
            link(&mut self.successors, &spec, true);
            self.specs.insert(spec);
            self.tickets.insert(ticket);
            self.index(&id, true);
        }
    }

    /// Removes a ticket for good. Followers and successors that other runs still want go on without
    /// it.
    pub(super) fn forget(&mut self, id: &TicketId) {
        for follower in self.clump_of(id).split_off(1) {
            self.edit(&follower, |ticket| ticket.clump = ClumpRole::Alone);
        }
        self.remove(id);
        for successor in self.successors.get(id).cloned().unwrap_or_default() {
            let mut spec = self.spec(&successor).clone();
            spec.needs.retain(|need| need != id);
            self.define(spec);
            self.ready_if_unblocked(&successor);
        }
    }

    /// Drops the queues of a run that has no members left.
    pub(super) fn forget_run(&mut self, run: &RunId) {
        self.queues.remove(run);
    }

    /// Changes a ticket, if it still exists.
    pub(super) fn edit(&mut self, id: &TicketId, change: impl FnOnce(&mut Ticket)) {
        if self.tickets.get(id).is_none() {
            return;
        }
        self.index(id, false);
        if let Some(ticket) = self.tickets.get_mut(id) {
            change(ticket);
            if *ticket.state() != State::Ready {
                ticket.hold.collision = None;
                ticket.hold.is_deferred = false;
            }
            ticket.issue.pull_state.free_if_empty();
        }
        self.index(id, true);
    }

    /// No queue depends on a ticket's history, so this saves the cost of [`Self::edit`].
    pub(super) fn add_note(&mut self, id: &TicketId, note: Note) {
        if let Some(ticket) = self.tickets.get_mut(id) {
            ticket.remember(note);
        }
    }

    /// No queue depends on these either.
    pub(super) fn edit_stage_times(&mut self, id: &TicketId, change: impl FnOnce(&mut StageTimes)) {
        if let Some(ticket) = self.tickets.get_mut(id) {
            change(&mut ticket.stage_times);
        }
    }

    /// Counts a ticket among the changed ones, so that what follows from it is worked out again.
    pub(super) fn mark_changed(&mut self, id: &TicketId) {
        self.edit(id, |_| {});
    }

    pub(super) fn transition(&mut self, id: &TicketId, transition: Transition) {
        self.edit(id, |ticket| ticket.transition(transition));
    }

    pub(super) fn end_backoffs(&mut self, now: Timestamp) {
        while let Some((_, id)) = self.backoffs.first().filter(|(until, _)| *until <= now).cloned()
        {
            self.transition(&id, Transition::EndBackoff);
        }
    }

    /// Takes a ready ticket off the frontier to wait for a hold, or puts it back.
    pub(super) fn set_collision(&mut self, id: &TicketId, collision: Option<Collision>) {
        self.index(id, false);
        if let Some(ticket) = self.tickets.get_volatile(id) {
            ticket.hold.collision = collision;
        }
        self.index(id, true);
    }

    pub(super) fn set_deferred(&mut self, id: &TicketId, is_deferred: bool) {
        self.index(id, false);
        if let Some(ticket) = self.tickets.get_volatile(id) {
            ticket.hold.is_deferred = is_deferred;
        }
        self.index(id, true);
    }

    /// If any pull request has changed, has each ticket look again that waits to be built on one.
    /// A ticket whose runs have all ended keeps its reason, for their reports.
    pub(super) fn reconsider_footings(&mut self, is_running: impl Fn(&RunId) -> bool) {
        if !self.have_pulls_changed {
            return;
        }
        let waits_for_pull = |waiter: &&TicketId| {
            let Ticket { hold, runs, .. } = &self[waiter];
            hold.collision.as_ref().is_some_and(|wait| wait.unready.is_some())
                && runs.keys().any(&is_running)
        };
        for waiter in self.waiters().filter(waits_for_pull).cloned().collect::<Vec<_>>() {
            self.set_collision(&waiter, None);
        }
        for id in self.deferred.clone() {
            self.set_deferred(&id, false);
        }
        self.have_pulls_changed = false;
    }

    /// A run has started, and pull requests may have changed while its tickets had none.
    pub(super) fn mark_pulls_changed(&mut self) {
        self.have_pulls_changed = true;
    }

    pub(super) fn release_waiters_of(&mut self, holder: &TicketId) {
        for waiter in self.waiters.get(holder).cloned().unwrap_or_default() {
            self.set_collision(&waiter, None);
        }
    }

    /// Has every hold indexed anew, and every waiter look again.
    pub(super) fn reconsider_holds(&mut self) {
        self.moved_holders.extend(self.holders.iter().cloned());
        for waiter in self.waiters().cloned().collect::<Vec<_>>() {
            self.set_collision(&waiter, None);
        }
    }

    pub(super) fn take_moved_holders(&mut self) -> BTreeSet<TicketId> {
        std::mem::take(&mut self.moved_holders)
    }

    fn remove(&mut self, id: &TicketId) -> Option<Ticket> {
        self.tickets.get(id)?;
        self.index(id, false);
        let spec = self.specs.remove(id)?;
        link(&mut self.successors, &spec, false);
        self.tickets.remove(id)
    }

    /// Adds a ticket to the queues that its state puts it in, or takes it out of them.
    fn index(&mut self, id: &TicketId, present: bool) {
        let route = self.route(id);
        let ticket = &self.tickets[id];
        if let State::Backoff { until, .. } = ticket.state() {
            set_member(&mut self.backoffs, (*until, id.clone()), present);
        }
        if let Some(at) = ticket.issue.closes_at {
            set_member(&mut self.closings, (at, id.clone()), present);
        }
        let leads_pull =
            ticket.issue.pull.is_some() && !matches!(ticket.clump, ClumpRole::Follows(_));
        set_member(&mut self.with_pulls, id.clone(), present && leads_pull);
        self.have_pulls_changed |= leads_pull;
        set_member(&mut self.deferred, id.clone(), present && ticket.hold.is_deferred);
        if ticket.may_hold() {
            set_member(&mut self.holders, id.clone(), present);
            self.moved_holders.insert(id.clone());
        }
        if let Some(Collision { holder, .. }) = &ticket.hold.collision {
            let waiters = self.waiters.entry(holder.clone()).or_default();
            set_member(waiters, id.clone(), present);
            if waiters.is_empty() {
                self.waiters.remove(holder);
            }
        }
        for (run, &rank) in &ticket.runs {
            let queues = self.queues.entry(run.clone()).or_default();
            let by_state = match ticket.state() {
                State::Ready | State::Candidate { .. } if ticket.is_barred_from(run) => None,
                State::Ready if ticket.hold.collision.is_some() => None,
                State::Ready => Some(queues.ready.entry(route.clone()).or_default()),
                State::Candidate { .. } => Some(&mut queues.candidates),
                State::AwaitingBase { .. } => Some(&mut queues.awaiting_base),
                State::Waiting
                | State::Backoff { .. }
                | State::Building { .. }
                | State::Joined
                | State::AwaitingConsent { .. }
                | State::Delivered(_)
                | State::NothingToDo { .. }
                | State::Blocked { .. }
                | State::Failed { .. }
                | State::Parked { .. }
                | State::Cancelled
                | State::Withdrawn { .. } => None,
            };
            let unsettled = (!ticket.state().is_settled()).then_some(&mut queues.unsettled);
            for queue in [Some(&mut queues.members), unsettled].into_iter().flatten() {
                set_member(queue, (false, rank, id.clone()), present);
            }
            if let Some(queue) = by_state {
                set_member(queue, (ticket.hold.is_deferred, rank, id.clone()), present);
            }
        }
    }
}

impl std::ops::Index<&TicketId> for Tickets {
    type Output = Ticket;

    fn index(&self, id: &TicketId) -> &Ticket {
        &self.tickets[id]
    }
}

/// Adds a spec's edges to the graph, or takes them out.
fn link(graph: &mut BTreeMap<TicketId, BTreeSet<TicketId>>, spec: &TicketSpec, present: bool) {
    for need in &spec.needs {
        let successors = graph.entry(need.clone()).or_default();
        set_member(successors, spec.id.clone(), present);
        if successors.is_empty() {
            graph.remove(need);
        }
    }
}

fn ids(queue: &Queue) -> impl Iterator<Item = &TicketId> {
    queue.iter().map(|(.., id)| id)
}

fn set_member<T: Ord>(set: &mut BTreeSet<T>, item: T, present: bool) {
    if present {
        set.insert(item);
    } else {
        set.remove(&item);
    }
}
