//! The table of leases, with the counters that number fences and the lease stream. It finds a
//! ticket's leases without looking at the rest.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use agb_model::{AgentName, Fence, RunId, TaskId, Term, TicketId};

use super::Lease;
use crate::table::{Changes, Table};

#[derive(Clone)]
pub(crate) struct Leases {
    table: Table<Lease>,
    by_ticket: BTreeSet<(TicketId, TaskId)>,
    last_fence: u64,
    last_event: u64,
}

impl Leases {
    pub(super) fn restore(table: Table<Lease>, last_fence: u64, last_event: u64) -> Self {
        let by_ticket = table.iter().map(|lease| (lease.ticket.clone(), lease.task)).collect();
        Self { table, by_ticket, last_fence, last_event }
    }

    pub(crate) fn live(&self) -> impl Iterator<Item = &Lease> {
        self.table.iter().filter(|lease| lease.is_live())
    }

    /// A ticket's leases, both live and lingering.
    pub(super) fn of_ticket(&self, ticket: &TicketId) -> impl Iterator<Item = &Lease> + use<'_> {
        let all = (ticket.clone(), TaskId(0))..=(ticket.clone(), TaskId(u64::MAX));
        self.by_ticket.range(all).map(|(_, task)| &self.table[task])
    }

    pub(crate) fn live_of(&self, ticket: &TicketId) -> impl Iterator<Item = &Lease> + use<'_> {
        self.of_ticket(ticket).filter(|lease| lease.is_live())
    }

    /// Whether an agent is working on the ticket, or has yet to stop.
    pub(crate) fn is_leased(&self, ticket: &TicketId) -> bool {
        self.live_of(ticket).next().is_some()
    }

    pub(crate) fn has_live_in(&self, run: &RunId) -> bool {
        self.live().any(|lease| lease.run == *run)
    }

    /// The lease, live or lingering, under which `agent` was given `task`.
    pub(crate) fn of_agent(&self, agent: &AgentName, task: TaskId) -> Option<&Lease> {
        self.table.get(&task).filter(|lease| lease.agent == *agent)
    }

    pub(crate) fn last_fence(&self) -> u64 {
        self.last_fence
    }

    /// The position of the latest entry in the lease stream.
    pub(crate) fn last_event(&self) -> u64 {
        self.last_event
    }

    pub(super) fn next_fence(&mut self, term: Term) -> Fence {
        self.last_fence = term.next_after(self.last_fence);
        Fence(self.last_fence)
    }

    pub(super) fn next_event(&mut self, term: Term) -> u64 {
        self.last_event = term.next_after(self.last_event);
        self.last_event
    }

    pub(super) fn get_mut(&mut self, task: &TaskId) -> Option<&mut Lease> {
        self.table.get_mut(task)
    }

    pub(super) fn get_volatile(&mut self, task: &TaskId) -> Option<&mut Lease> {
        self.table.get_volatile(task)
    }

    pub(super) fn insert(&mut self, lease: Lease) {
        self.remove(&lease.task);
        self.by_ticket.insert((lease.ticket.clone(), lease.task));
        self.table.insert(lease);
    }

    pub(super) fn remove(&mut self, task: &TaskId) -> Option<Lease> {
        let lease = self.table.remove(task)?;
        self.by_ticket.remove(&(lease.ticket.clone(), lease.task));
        Some(lease)
    }

    pub(super) fn collect_changes<Record: From<Arc<Lease>>>(
        &mut self,
        changes: &mut Changes<Record>,
    ) {
        self.table.collect_changes(changes);
    }
}

impl Deref for Leases {
    type Target = Table<Lease>;

    fn deref(&self) -> &Table<Lease> {
        &self.table
    }
}
