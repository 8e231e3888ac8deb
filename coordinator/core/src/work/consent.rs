//! A finished change that waits for a person's consent. Nothing of it is published meanwhile, it
//! holds no files, and the wait costs the ticket nothing.

use std::time::Duration;

use agb_model::{Commit, TicketId, Timestamp, Waivers};

use super::state::Transition;
use super::{State, Workload};
use crate::context::Context;
use crate::explain::{Refusal, TicketEvent, TicketNews};

/// How far a forge's clock may be behind before a comment seems older than the wait that it ends.
/// Such a comment is refused and can be repeated, so no more than that depends on the two clocks.
const CLOCK_SLACK: Duration = Duration::from_secs(5);
/// Who has given consent when an issue's labels have.
const LABEL: &str = "a label";

impl Workload {
    /// A build has ended with `commit`, whose evidence says what needs consent.
    pub(super) fn await_consent(&mut self, id: &TicketId, commit: Commit, cx: &Context) {
        self.tickets.edit(id, |ticket| {
            ticket.keep_finished(commit.clone());
            if !ticket.conversation().is_urgent() {
                ticket.transition(Transition::AwaitConsent { commit, since: cx.now });
            }
        });
        if self.tickets[id].conversation().is_urgent() {
            self.tickets.transition(id, Transition::TryAgain);
            return self.note(id, &TicketEvent::BackForRemarks, cx);
        }
        let consent = self.tickets[id].consent.clone().unwrap_or_default();
        self.note(id, &TicketEvent::AwaitsConsent(consent.summary()), cx);
        self.notify(id, &TicketNews::AwaitsConsent(&consent));
    }

    /// Sends the waiting change on its way. With `seen`, it does so only if that is the change.
    pub(crate) fn allow(
        &mut self,
        id: &TicketId,
        by: &str,
        seen: Option<&Commit>,
        cx: &Context,
    ) -> Result<(), Refusal> {
        let lead = self.tickets.lead_of(id).clone();
        let commit = match self.tickets.get(&lead).map(|ticket| ticket.state()) {
            Some(State::AwaitingConsent { commit, .. }) => commit.clone(),
            _ => return Err(Refusal::NoConsentAwaited(id.short())),
        };
        if seen.is_some_and(|seen| *seen != commit) {
            return Err(Refusal::OtherChange(id.short()));
        }
        self.note(&lead, &TicketEvent::Allowed { by: by.to_owned(), commit: commit.clone() }, cx);
        self.tickets.edit(&lead, |ticket| {
            let shown = ticket.judged.as_mut().and_then(|judged| judged.evidence.consent.as_mut());
            for consent in shown.into_iter().chain(ticket.consent.as_deref_mut()) {
                consent.given_by = Some(by.to_owned());
            }
            ticket.transition(Transition::Allow(commit));
        });
        Ok(())
    }

    /// A comment that is older than the wait cannot be about its change.
    pub(super) fn allow_by_comment(
        &mut self,
        id: &TicketId,
        by: &str,
        written_at: Timestamp,
        cx: &Context,
    ) -> Result<(), Refusal> {
        match self.tickets[self.tickets.lead_of(id)].state() {
            State::AwaitingConsent { since, .. } if written_at + CLOCK_SLACK < *since => {
                Err(Refusal::OtherChange(id.short()))
            }
            _ => self.allow(id, by, None, cx),
        }
    }

    /// Acts on an issue's waiver labels, which were `earlier` before. A new one ends a backoff, and
    /// they give consent once they cover all that needs it.
    pub(super) fn follow_waivers(&mut self, id: &TicketId, earlier: Waivers, cx: &Context) {
        let lead = self.tickets.lead_of(id).clone();
        let ticket = &self.tickets[&lead];
        let waivers = self.tickets.waivers_of_clump(&lead);
        match ticket.state() {
            State::Backoff { .. } if self.tickets.spec(id).waivers.exceed(earlier) => {
                self.tickets.transition(&lead, Transition::EndBackoff);
                self.note(&lead, &TicketEvent::Waived, cx);
            }
            State::AwaitingConsent { .. }
                if ticket.consent.as_ref().is_some_and(|consent| consent.is_waived_by(waivers)) =>
            {
                // This cannot be refused, since the ticket awaits consent.
                _ = self.allow(&lead, LABEL, None, cx);
            }
            _ => {}
        }
    }
}
