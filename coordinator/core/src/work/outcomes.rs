//! The ways in which a ticket ends with nothing delivered. It may have nothing to do. Or it comes to
//! a dead end, where it is parked, withdrawn or cancelled, and blocks what is downstream.

use agb_model::{Phase, TicketId};

use super::state::Transition;
use super::{Env, Event, Workload};
use crate::context::Context;
use crate::explain::{Refusal, TicketEnd, TicketEvent, TicketNews, TooLate};

impl Workload {
    pub(super) fn find_nothing_to_do(&mut self, id: &TicketId, evidence: String, cx: &Context) {
        self.note(id, &TicketEvent::NothingToDo(evidence.clone()), cx);
        self.notify(id, &TicketNews::NothingToDo(&evidence));
        self.tickets.edit(id, |ticket| {
            ticket.drop_work();
            ticket.hold.has_built = false;
            ticket.transition(Transition::FindNothingToDo { evidence });
        });
        self.tickets.ready_successors(id);
    }

    pub(crate) fn park(&mut self, id: &TicketId, reason: TicketEnd, cx: &Context) {
        let transition = Transition::Park { reason: reason.to_string() };
        self.end_ticket(id, transition, &TicketEvent::Parked(reason), cx);
    }

    pub(crate) fn withdraw(&mut self, id: &TicketId, reason: String, cx: &Context) {
        let event = TicketEvent::Withdrawn(reason.clone());
        self.end_ticket(id, Transition::Withdraw { reason }, &event, cx);
    }

    /// Gives up on one ticket, whose present `phase` a refusal names.
    pub(crate) fn cancel(&mut self, id: &TicketId, phase: Phase, env: Env) -> Result<(), Refusal> {
        let state = self.tickets.get(id).ok_or_else(|| TooLate::Forgotten.refusal(id))?.state();
        // A parked ticket may hold files, and cancelling it frees them.
        if state.is_settled() && !state.is_parked() {
            return Err(TooLate::Already(phase).refusal(id));
        }
        if !self.drop_landing(id, env) {
            return Err(TooLate::Landing.refusal(id));
        }
        self.end_ticket(id, Transition::Cancel, &TicketEvent::Cancelled, env.cx);
        Ok(())
    }

    /// Puts a ticket in a dead end, and with it everything downstream.
    pub(super) fn end_ticket(
        &mut self,
        id: &TicketId,
        transition: Transition,
        event: &TicketEvent,
        cx: &Context,
    ) {
        self.events.push(Event::RevokeLeases(id.clone()));
        self.note(id, event, cx);
        let was_unsettled = !self.tickets[id].state().is_settled();
        self.tickets.transition(id, transition);
        for blocked in self.tickets.block_successors(id) {
            self.note(&blocked, &TicketEvent::Blocked { by: id.clone() }, cx);
        }
        if self.tickets[id].state().is_parked() {
            self.respond_to_trouble(id, event.to_string(), cx);
        }
        if was_unsettled && self.tickets[id].state().is_parked() {
            self.tickets.edit(id, |ticket| ticket.begin_idle_hold(cx.now));
            self.count_park(id);
            match self.tickets[id].open_question() {
                Some(asked) => self.notify(id, &TicketNews::Asks(&asked.question)),
                None => self.notify(id, &TicketNews::Parked(&event.to_string())),
            }
        }
    }

    /// Counts a parked ticket against each burn that it is in.
    fn count_park(&mut self, id: &TicketId) {
        for run in self.tickets[id].runs.keys() {
            if self.runs[run].is_running() && self.runs[run].is_burn() {
                self.runs.edit(run, |run| run.burn.parks += 1);
            }
        }
    }
}
