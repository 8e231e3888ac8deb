//! The table of leases, which also finds a ticket's own without looking at the rest.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use agb_model::{TaskId, TicketId};

use crate::Lease;
use crate::record::Change;
use crate::table::Table;

#[derive(Clone, Default)]
pub(crate) struct Leases {
    table: Table<Lease>,
    by_ticket: BTreeSet<(TicketId, TaskId)>,
}

impl Leases {
    /// Live or lingering.
    pub(crate) fn of_ticket(&self, ticket: &TicketId) -> impl Iterator<Item = &Lease> + use<'_> {
        let all = (ticket.clone(), TaskId(0))..=(ticket.clone(), TaskId(u64::MAX));
        self.by_ticket.range(all).map(|(_, task)| &self.table[task])
    }

    pub(crate) fn get_mut(&mut self, task: &TaskId) -> Option<&mut Lease> {
        self.table.get_mut(task)
    }

    pub(crate) fn get_volatile(&mut self, task: &TaskId) -> Option<&mut Lease> {
        self.table.get_volatile(task)
    }

    pub(crate) fn insert(&mut self, lease: Lease) {
        self.remove(&lease.task);
        self.by_ticket.insert((lease.ticket.clone(), lease.task));
        self.table.insert(lease);
    }

    pub(crate) fn restore(&mut self, lease: Arc<Lease>) {
        self.by_ticket.insert((lease.ticket.clone(), lease.task));
        self.table.restore(lease);
    }

    pub(crate) fn remove(&mut self, task: &TaskId) {
        if let Some(Lease { ticket, task, .. }) = self.table.remove(task) {
            self.by_ticket.remove(&(ticket, task));
        }
    }

    pub(crate) fn collect_changes(&mut self, changes: &mut Vec<Change>) {
        self.table.collect_changes(changes);
    }
}

impl Deref for Leases {
    type Target = Table<Lease>;

    fn deref(&self) -> &Table<Lease> {
        &self.table
    }
}
