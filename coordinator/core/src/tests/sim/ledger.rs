//! An independent record of what each ticket may still spend.
//!
//! It goes by all that a ticket has ever cost, and not by the core's own count against the limit.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{TaskId, TicketId, ToAgent, Usd};

use crate::{Core, Output};

#[derive(Default)]
pub(super) struct Ledger {
    /// What each ticket had cost when a person last retried it.
    written_off: BTreeMap<TicketId, Usd>,
    /// A permit is sent again after a reconnection, and is then no new call.
    permits: BTreeSet<(TaskId, u32)>,
}

impl Ledger {
    pub(super) fn see_retry(&mut self, core: &Core, id: &TicketId) {
        let cost = core.ticket(id).map_or(Usd(0), |ticket| ticket.usage.cost);
        let written_off = self.written_off.entry(id.clone()).or_default();
        // A crash may undo this retry, and leave the one before it in force.
        *written_off = cost.max(*written_off);
    }

    pub(super) fn check_output(&mut self, core: &Core, output: &Output) {
        for (id, note) in &output.notes {
            if note.text.starts_with("labelled again") {
                self.see_retry(core, id);
            }
        }
        for (_, message) in &output.messages {
            let ToAgent::Permit { task, permit } = message else { continue };
            let Some(lease) = core.fleet.leases().get(task) else { continue };
            let limit = core.work.runs()[&lease.run].spec.policy.max_ticket_cost;
            if self.permits.insert((*task, permit.call))
                && let Some(Usd(limit)) = limit
            {
                let id = &lease.ticket;
                let Usd(written_off) = self.written_off.get(id).copied().unwrap_or_default();
                let Usd(cost) = core.work.tickets()[id].usage.cost;
                assert!(cost < written_off + limit, "{id} gets a call beyond max_ticket_usd");
            }
        }
    }
}
