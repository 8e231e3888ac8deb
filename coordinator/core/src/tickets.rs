//! The ticket graph, and the queues that are derived from it.
//!
//! Every change to a ticket goes through [`Tickets::edit`], which keeps the queues true. A decision
//! reads only their heads, so it costs the same however many tickets wait or are done.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use agb_model::{Rank, Route, RunId, TicketId, TicketSpec, Timestamp};

use crate::clump::Tie;
use crate::holds::Collision;
use crate::record::Change;
use crate::table::Table;
use crate::ticket::{Delivery, State, Ticket};

/// Tickets by their place in a run.
type Queue = BTreeSet<(Rank, TicketId)>;

#[derive(Clone, Default)]
pub(crate) struct Tickets {
    specs: Table<TicketSpec>,
    tickets: Table<Ticket>,
    successors: BTreeMap<TicketId, BTreeSet<TicketId>>,
    queues: BTreeMap<RunId, RunQueues>,
    backoffs: BTreeSet<(Timestamp, TicketId)>,
    /// The tickets that may hold files.
    holders: BTreeSet<TicketId>,
    /// Those that have joined or left them, or have changed, since the core last asked.
    moved_holders: BTreeSet<TicketId>,
    /// The ready tickets that wait for each holder. They are in no queue of ready ones.
    waiters: BTreeMap<TicketId, BTreeSet<TicketId>>,
    /// The tickets that have an open pull request, and follow no other.
    proposals: BTreeSet<TicketId>,
}

#[derive(Clone, Default)]
struct RunQueues {
    members: Queue,
    unsettled: Queue,
    /// By route, so that a ticket whose pools are full holds up no ticket of another.
    ready: BTreeMap<Route, Queue>,
    candidates: Queue,
    awaiting_base: Queue,
}

impl Tickets {
    pub(crate) fn restore(specs: Vec<Arc<TicketSpec>>, tickets: Vec<Arc<Ticket>>) -> Self {
        let mut this = Self::default();
        for spec in specs {
            this.link(&spec, true);
            this.specs.restore(spec);
        }
        for ticket in tickets {
            let id = ticket.id.clone();
            this.tickets.restore(ticket);
            this.index(&id, true);
        }
        this
    }

    pub(crate) fn get(&self, id: &TicketId) -> Option<&Ticket> {
        self.tickets.get(id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Ticket> {
        self.tickets.iter()
    }

    pub(crate) fn spec(&self, id: &TicketId) -> &TicketSpec {
        &self.specs[id]
    }

    /// Which models should build a ticket now.
    pub(crate) fn route(&self, id: &TicketId) -> Route {
        let TicketSpec { route, climbs, .. } = self.spec(id);
        let steps = if *climbs { self[id].tally.strikes } else { 0 };
        Route { tier: route.tier.up(steps), hint: route.hint.clone() }
    }

    /// Adds a ticket, or gives a known one a new spec.
    pub(crate) fn define(&mut self, spec: TicketSpec) {
        let id = spec.id.clone();
        if self.specs.get(&id) != Some(&spec) {
            let mut ticket = self.remove(&id).unwrap_or_else(|| Ticket::new(id.clone()));
            ticket.hold.collision = None;
            self.link(&spec, true);
            self.specs.insert(spec);
            self.tickets.insert(ticket);
            self.index(&id, true);
        }
    }

    /// Removes a ticket for good. Successors that other runs still want no longer need it.
    pub(crate) fn forget(&mut self, id: &TicketId) {
        self.remove(id);
        for successor in self.successors.get(id).cloned().unwrap_or_default() {
            let mut spec = self.spec(&successor).clone();
            spec.needs.retain(|need| need != id);
            self.define(spec);
            self.ready_if_unblocked(&successor);
        }
    }

    /// Drops the queues of a run that has no members left.
    pub(crate) fn forget_run(&mut self, run: &RunId) {
        self.queues.remove(run);
    }

    fn remove(&mut self, id: &TicketId) -> Option<Ticket> {
        self.tickets.get(id)?;
        self.index(id, false);
        let spec = self.specs.remove(id)?;
        self.link(&spec, false);
        self.tickets.remove(id)
    }

    /// Changes a ticket, if it still exists.
    pub(crate) fn edit(&mut self, id: &TicketId, change: impl FnOnce(&mut Ticket)) {
        if self.tickets.get(id).is_some() {
            self.index(id, false);
            if let Some(ticket) = self.tickets.get_mut(id) {
                change(ticket);
                ticket.hold.collision.take_if(|_| ticket.state != State::Ready);
                ticket.tracking.proposal.free_if_blank();
            }
            self.index(id, true);
        }
    }

    /// This is not stored: after a restart, dispatch finds it again.
    pub(crate) fn set_collision(&mut self, id: &TicketId, collision: Option<Collision>) {
        self.index(id, false);
        if let Some(ticket) = self.tickets.get_volatile(id) {
            ticket.hold.collision = collision;
        }
        self.index(id, true);
    }

    pub(crate) fn release_waiters_of(&mut self, holder: &TicketId) {
        for waiter in self.waiters.get(holder).cloned().unwrap_or_default() {
            self.set_collision(&waiter, None);
        }
    }

    pub(crate) fn release_all_waiters(&mut self) {
        for waiter in self.waiters().cloned().collect::<Vec<_>>() {
            self.set_collision(&waiter, None);
        }
    }

    pub(crate) fn set_state(&mut self, id: &TicketId, state: State) {
        self.edit(id, |ticket| ticket.state = state);
    }

    /// Marks a ticket as delivered, and readies the successors that waited only for it.
    pub(crate) fn deliver(&mut self, id: &TicketId, delivery: Delivery) {
        self.edit(id, |ticket| {
            ticket.set_delivered(delivery);
            ticket.drop_work();
        });
        for successor in self.waiting_for(id) {
            self.ready_if_unblocked(&successor);
        }
    }

    pub(crate) fn ready_if_unblocked(&mut self, id: &TicketId) {
        if self[id].state == State::Waiting && self.unmet_needs(id).next_back().is_none() {
            self.set_state(id, State::Ready);
        }
    }

    /// Puts a ticket in a dead end, and returns the tickets downstream, which that blocks.
    pub(crate) fn abandon(&mut self, id: &TicketId, state: State) -> Vec<TicketId> {
        self.set_state(id, state);
        let (mut blocked, mut unvisited) = (Vec::new(), vec![id.clone()]);
        while let Some(predecessor) = unvisited.pop() {
            for successor in self.waiting_for(&predecessor) {
                self.set_state(&successor, State::Blocked { by: id.clone() });
                blocked.push(successor.clone());
                unvisited.push(successor);
            }
        }
        blocked
    }

    /// Takes a ticket out of its dead end, and with it those downstream that nothing else blocks.
    pub(crate) fn revive(&mut self, id: &TicketId) {
        let (mut revived, mut unvisited) = (Vec::new(), vec![id.clone()]);
        while let Some(ticket) = unvisited.pop() {
            self.set_state(&ticket, State::Waiting);
            let successors = self.successors.get(&ticket).into_iter().flatten();
            let is_blocked = |it: &&TicketId| matches!(self[it].state, State::Blocked { .. });
            unvisited.extend(successors.filter(is_blocked).cloned());
            revived.push(ticket);
        }
        let needs = revived.iter().flat_map(|ticket| &self.spec(ticket).needs);
        let dead_ends = needs.filter(|need| self[need].state.is_dead_end());
        for need in dead_ends.cloned().collect::<Vec<_>>() {
            self.abandon(&need, self[&need].state.clone());
        }
        self.ready_if_unblocked(id);
    }

    pub(crate) fn unmet_needs(&self, id: &TicketId) -> impl DoubleEndedIterator<Item = &TicketId> {
        self.spec(id).needs.iter().filter(|need| !self[need].has_merged())
    }

    pub(crate) fn end_backoffs(&mut self, now: Timestamp) {
        while let Some((_, id)) = self.backoffs.first().filter(|(until, _)| *until <= now).cloned()
        {
            self.set_state(&id, State::Ready);
        }
    }

    pub(crate) fn members(&self, run: &RunId) -> impl Iterator<Item = &TicketId> + use<'_> {
        self.queues.get(run).into_iter().flat_map(|queues| ids(&queues.members))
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

    pub(crate) fn ready(
        &self,
        run: &RunId,
        route: &Route,
    ) -> impl Iterator<Item = &TicketId> + use<'_> {
        self.queues.get(run).and_then(|queues| queues.ready.get(route)).into_iter().flat_map(ids)
    }

    pub(crate) fn count_ready(&self, run: &RunId, route: &Route) -> usize {
        self.queues.get(run).and_then(|queues| queues.ready.get(route)).map_or(0, Queue::len)
    }

    pub(crate) fn holders(&self) -> impl Iterator<Item = &Ticket> {
        self.holders.iter().map(|id| &self[id])
    }

    pub(crate) fn take_moved_holders(&mut self) -> BTreeSet<TicketId> {
        std::mem::take(&mut self.moved_holders)
    }

    pub(crate) fn move_all_holders(&mut self) {
        self.moved_holders.extend(self.holders.iter().cloned());
    }

    pub(crate) fn waiters(&self) -> impl Iterator<Item = &TicketId> {
        self.waiters.values().flatten()
    }

    /// One for each holder that is waited for.
    pub(crate) fn collisions(&self) -> impl Iterator<Item = &Collision> {
        self.waiters.values().filter_map(|waiters| self[waiters.first()?].hold.collision.as_ref())
    }

    pub(crate) fn proposals(&self) -> impl Iterator<Item = &Ticket> {
        self.proposals.iter().map(|id| &self[id])
    }

    /// The first ready ticket of each route, in the run's order.
    pub(crate) fn frontier_heads(&self, run: &RunId) -> Vec<TicketId> {
        let queues = self.queues.get(run).into_iter().flat_map(|queues| queues.ready.values());
        let heads: BTreeSet<_> = queues.filter_map(Queue::first).collect();
        heads.into_iter().map(|(_, id)| id.clone()).collect()
    }

    /// The tickets that this step has changed so far.
    pub(crate) fn changed(&self) -> impl Iterator<Item = &Ticket> {
        self.tickets.changed().filter_map(|id| self.get(id))
    }

    pub(crate) fn collect_changes(&mut self, changes: &mut Vec<Change>) {
        self.specs.collect_changes(changes);
        self.tickets.collect_changes(changes);
    }

    fn waiting_for(&self, id: &TicketId) -> Vec<TicketId> {
        let successors = self.successors.get(id).into_iter().flatten();
        successors.filter(|&it| self[it].state == State::Waiting).cloned().collect()
    }

    /// Adds a spec's edges to the graph, or takes them out.
    fn link(&mut self, spec: &TicketSpec, present: bool) {
        for need in &spec.needs {
            let successors = self.successors.entry(need.clone()).or_default();
            set_member(successors, spec.id.clone(), present);
            if successors.is_empty() {
                self.successors.remove(need);
            }
        }
    }

    /// Adds a ticket to the queues that its state puts it in, or takes it out of them.
    fn index(&mut self, id: &TicketId, present: bool) {
        let (ticket, route) = (&self.tickets[id], self.route(id));
        if let State::Backoff { until, .. } = ticket.state {
            set_member(&mut self.backoffs, (until, id.clone()), present);
        }
        let is_proposal = ticket.tracking.pull.is_some() && !matches!(ticket.tie, Tie::Follows(_));
        set_member(&mut self.proposals, id.clone(), present && is_proposal);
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
            let by_state = match ticket.state {
                State::Ready | State::Candidate { .. } if ticket.is_barred_from(run) => None,
                State::Ready if ticket.hold.collision.is_some() => None,
                State::Ready => Some(queues.ready.entry(route.clone()).or_default()),
                State::Candidate { .. } => Some(&mut queues.candidates),
                State::AwaitingBase { .. } => Some(&mut queues.awaiting_base),
                _ => None,
            };
            let unsettled = (!ticket.state.is_settled()).then_some(&mut queues.unsettled);
            for queue in [Some(&mut queues.members), unsettled, by_state].into_iter().flatten() {
                set_member(queue, (rank, id.clone()), present);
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

fn ids(queue: &Queue) -> impl Iterator<Item = &TicketId> {
    queue.iter().map(|(_, id)| id)
}

fn set_member<T: Ord>(set: &mut BTreeSet<T>, item: T, present: bool) {
    if present {
        set.insert(item);
    } else {
        set.remove(&item);
    }
}
