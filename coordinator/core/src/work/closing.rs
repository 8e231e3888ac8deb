//! Closing a ticket that waits for its owner.
//!
//! If it has an open pull request, that is closed. Its issue stays open and loses agb's labels, since
//! the owner may want the work and not this change. Otherwise its issue is closed.

use agb_model::{RepoId, TicketId};

use super::{Bar, Env, Event, GRACE, State, Ticket, Workload};
use crate::context::Context;
use crate::explain::{Refusal, TicketEnd, TicketEvent};

impl Ticket {
    /// Whether the owner has closed it, and may still take that back.
    pub(crate) fn is_closing(&self) -> bool {
        self.issue.closes_at.is_some()
    }

    fn can_be_closed(&self) -> bool {
        match self.state() {
            State::Parked { .. } | State::Failed { .. } | State::AwaitingConsent { .. } => true,
            State::NothingToDo { .. } => self.awaits_confirmation(),
            _ => self.delivery().is_some() && !self.has_merged(),
        }
    }
}

impl Workload {
    pub(crate) fn close(
        &mut self,
        id: &TicketId,
        has_grace: bool,
        env: Env,
    ) -> Result<(), Refusal> {
        let lead = self.tickets.lead_of(id).clone();
        let is_waiting = self.tickets.get(&lead).is_some_and(Ticket::can_be_closed);
        if !is_waiting || !self.drop_landing(&lead, env) {
            return Err(Refusal::NoClosing(id.short()));
        }
        if has_grace {
            self.tickets.edit(&lead, |ticket| ticket.issue.closes_at = Some(env.cx.now + GRACE));
            self.note(&lead, &TicketEvent::ClosingAsked, env.cx);
        } else {
            self.close_now(&lead, env.cx);
        }
        Ok(())
    }

    /// Closes the tickets whose grace is over.
    pub(crate) fn close_due(&mut self, env: Env) {
        while let Some(id) = self.tickets.due_to_close(env.cx.now) {
            self.close_now(&id, env.cx);
        }
    }

    /// The issue of a ticket that was handed to a person has been closed on its forge.
    pub(crate) fn record_closed_while_parked(&mut self, id: &TicketId, cx: &Context) {
        let Some(ticket) = self.tickets.get(id) else { return };
        if ticket.state().is_parked() {
            self.withdraw(id, TicketEnd::IssueClosed.to_string(), cx);
        } else if ticket.awaits_confirmation() {
            self.confirm(id, TicketEnd::IssueClosed, cx);
        }
    }

    fn close_now(&mut self, lead: &TicketId, cx: &Context) {
        self.tickets.edit(lead, |ticket| ticket.issue.closes_at = None);
        let pull = self.tickets[lead].issue.pull.as_ref().map(|pull| pull.number);
        self.report_pull_end(lead, None);
        let end = TicketEnd::ClosedByOperator { pull };
        let closed = if pull.is_some() { self.tickets.clump_of(lead) } else { vec![lead.clone()] };
        for id in closed {
            if self.tickets[&id].awaits_confirmation() {
                self.confirm(&id, end.clone(), cx);
            } else {
                self.withdraw(&id, end.to_string(), cx);
            }
            let Some(project) = self.project_of(&id) else { continue };
            let repo = RepoId::of_project(&project.api_url, &project.repo);
            self.tickets.edit(&id, |ticket| {
                ticket.issue.is_listed = false;
                ticket.issue.bar =
                    ticket.follows_scans_of(&repo).then(|| Bar::new(&repo, end.to_string()));
            });
            self.events.push(Event::Touched { repo, ticket: id.clone() });
            self.events.push(Event::Closed { ticket: id, pull });
        }
    }

    /// A person has agreed that there is nothing to do.
    fn confirm(&mut self, id: &TicketId, end: TicketEnd, cx: &Context) {
        self.tickets.edit(id, |ticket| ticket.issue.is_confirmed = true);
        self.note(id, &TicketEvent::Withdrawn(end.to_string()), cx);
    }
}
