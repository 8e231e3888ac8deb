//! Clumps: up to three tickets of a burn that one builder gets together, for one pull request.
//!
//! The lowest ticket leads. It has the leases, the work and the pull request, and the others only
//! follow it. If anything goes wrong before that pull request is open, they are tried apart.

use std::collections::BTreeSet;

use agb_layout::MAX_CLUMP;
use agb_model::text::listing;
use agb_model::{RunId, TicketId};
use serde::{Deserialize, Serialize};

use crate::ticket::State;
use crate::{Core, Delivery, Ticket};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Tie {
    #[default]
    Alone,
    Leads(Vec<TicketId>),
    Follows(TicketId),
}

impl Core {
    /// The ticket that stands for `id`'s clump. That is `id` itself, unless it follows another.
    pub fn lead_of(&self, id: &TicketId) -> TicketId {
        match self.tickets.get(id).map(|ticket| &ticket.tie) {
            Some(Tie::Follows(lead)) if self.clump_of(lead).contains(id) => lead.clone(),
            _ => id.clone(),
        }
    }

    /// `lead`, and then those that follow it.
    pub(crate) fn clump_of(&self, lead: &TicketId) -> Vec<TicketId> {
        let tie_of = |id: &TicketId| self.tickets.get(id).map(|ticket| &ticket.tie);
        let followers = if let Some(Tie::Leads(ids)) = tie_of(lead) { &ids[..] } else { &[] };
        let follows = |id: &_| matches!(tie_of(id), Some(Tie::Follows(it)) if it == lead);
        [lead].into_iter().chain(followers.iter().filter(|id| follows(*id))).cloned().collect()
    }

    /// Joins the ready tickets that are like `head` to it, and returns the one that is to start.
    pub(crate) fn gather(&mut self, head: &TicketId, run: &RunId) -> TicketId {
        let spec = &self.runs[run].spec;
        let is_untried = |id: &TicketId| {
            self.tickets[id].attempts == 0 && self.tickets[id].tracking.pull.is_none()
        };
        if !self.runs[run].is_burn() || !spec.policy.holds || !is_untried(head) {
            return head.clone();
        }
        let layout = self.layout_of(&self.runs[run]);
        let closure = self.declared_closure(head, &layout);
        // One that may pass a hold must not take others past it.
        let is_exempt =
            |id: &TicketId| self.tickets.spec(id).is_urgent || self.tickets[id].hold.is_admitted;
        if closure.is_empty() || is_exempt(head) {
            return head.clone();
        }
        let is_alike =
            |id: &&TicketId| is_untried(id) && self.declared_closure(id, &layout) == closure;
        let others = self.tickets.ready(run, &self.tickets.route(head)).filter(|id| *id != head);
        let mut followers: Vec<_> = others.filter(is_alike).take(MAX_CLUMP - 1).cloned().collect();
        followers.push(head.clone());
        followers.sort();
        let lead = followers.remove(0);
        if followers.is_empty() {
            return lead;
        }
        for id in &followers {
            self.tickets.edit(id, |ticket| {
                (ticket.tie, ticket.state) = (Tie::Follows(lead.clone()), State::Joined);
                ticket.attempts += 1;
            });
            self.note(id, format!("is built together with {}", lead.cited()));
        }
        let names: Vec<_> = followers.iter().map(TicketId::cited).collect();
        self.note(&lead, format!("is built together with {}", listing(&names)));
        self.tickets.edit(&lead, |ticket| ticket.tie = Tie::Leads(followers));
        lead
    }

    pub(crate) fn deliver_clump(&mut self, lead: &TicketId, delivery: Delivery, note: &str) {
        let now = self.now;
        for id in self.clump_of(lead) {
            self.note(&id, note.to_owned());
            self.tickets.deliver(&id, delivery.clone());
        }
        self.tickets.edit(lead, |ticket| ticket.rest(now));
    }

    /// Whether `id` is in a clump that has no pull request yet.
    pub(crate) fn is_in_the_making_with_others(&self, id: &TicketId) -> bool {
        self.tickets.get(id).is_some_and(|it| it.tie != Tie::Alone && it.tracking.pull.is_none())
    }

    /// Ends such a clump, unless its pull request is being opened. Its work, which is for all of
    /// them, is set aside.
    pub(crate) fn break_up(&mut self, member: &TicketId, why: &str) {
        let lead = self.lead_of(member);
        if !self.is_in_the_making_with_others(member) || !self.abandon_landing_of(&lead) {
            return;
        }
        self.revoke_leases_of(&lead);
        for id in self.clump_of(&lead) {
            self.tickets.edit(&id, |ticket| {
                ticket.drop_design_and_work();
                (ticket.tie, ticket.hold.has_built) = (Tie::Alone, false);
                if !ticket.state.is_settled() {
                    ticket.state = State::Ready;
                }
            });
            self.note(&id, format!("its clump is broken up: {why}"));
        }
    }

    /// Has each clump that this step has touched follow its members.
    pub(crate) fn mend_clumps(&mut self) {
        let tied = self.tickets.changed().filter(|ticket| ticket.tie != Tie::Alone);
        for lead in tied.map(|ticket| self.lead_of(&ticket.id)).collect::<BTreeSet<_>>() {
            let clump = self.clump_of(&lead);
            let has_left = |id: &&TicketId| {
                let Ticket { state, tracking, .. } = &self.tickets[id];
                match **id == lead {
                    true => state.is_dead_end() && !self.tickets[id].is_asking(),
                    false => *state != State::Joined && tracking.pull.is_none(),
                }
            };
            match clump.iter().find(has_left) {
                Some(id) => self.break_up(&lead, &format!("{} has left it", id.cited())),
                // What their issues show follows from the lead.
                None => clump.iter().for_each(|id| self.tickets.edit(id, |_| {})),
            }
        }
    }
}
