//! Clumps: up to three tickets of a burn that one builder gets together, for one pull request.
//!
//! The lowest ticket leads. It has the leases, the work and the pull request, and the others only
//! follow it. If anything goes wrong before that pull request is open, they are tried apart.

use std::collections::{BTreeMap, BTreeSet};

use agb_layout::MAX_CLUMP;
use agb_model::{RunId, TicketId};

use super::state::Transition;
use super::ticket::ClumpRole;
use super::{Env, Event, State, Workload};
use crate::context::Context;
use crate::explain::{BreakUp, TicketEvent};

impl Workload {
    /// Joins the ready tickets that are like `head` to it, and returns the one that is to start.
    pub(crate) fn form_clump(&mut self, head: &TicketId, run: &RunId, cx: &Context) -> TicketId {
        let mut followers = self.tickets_like(head, run);
        followers.push(head.clone());
        followers.sort();
        let lead = followers.remove(0);
        if followers.is_empty() {
            return lead;
        }
        for id in &followers {
            self.tickets.edit(id, |ticket| {
                ticket.clump = ClumpRole::Follows(lead.clone());
                ticket.attempts += 1;
                ticket.transition(Transition::JoinClump);
            });
            self.note(id, &TicketEvent::BuiltWith(vec![lead.clone()]), cx);
        }
        self.note(&lead, &TicketEvent::BuiltWith(followers.clone()), cx);
        self.tickets.edit(&lead, |ticket| ticket.clump = ClumpRole::Leads(followers));
        lead
    }

    /// The untried tickets of a burn that have the same closure, route and blockers as `head`.
    fn tickets_like(&self, head: &TicketId, run: &RunId) -> Vec<TicketId> {
        let run = &self.runs[run];
        let is_untried =
            |id: &TicketId| self.tickets[id].attempts == 0 && self.tickets[id].issue.pull.is_none();
        // A ticket that may pass a hold must not take others past it.
        let may_pass_holds =
            self.tickets.spec(head).is_urgent || self.tickets[head].hold.is_admitted;
        if !run.is_burn() || !run.spec.policy.holds || !is_untried(head) || may_pass_holds {
            return Vec::new();
        }
        let layout = self.holds.layout_of(run);
        let closure = self.declared_closure(head, &layout);
        if closure.is_empty() {
            return Vec::new();
        }
        let is_alike = |id: &&TicketId| {
            *id != head
                && is_untried(id)
                && self.declared_closure(id, &layout) == closure
                && self.tickets[id].issue.blockers == self.tickets[head].issue.blockers
        };
        self.tickets
            .ready(&run.id, &self.tickets.route(head))
            .filter(is_alike)
            .take(MAX_CLUMP - 1)
            .cloned()
            .collect()
    }

    /// Whether `id` is in a clump that has no pull request yet.
    pub(super) fn is_in_unpublished_clump(&self, id: &TicketId) -> bool {
        self.tickets
            .get(id)
            .is_some_and(|ticket| ticket.clump != ClumpRole::Alone && ticket.issue.pull.is_none())
    }

    /// Ends such a clump, unless its pull request is being opened. Its work is set aside, since it
    /// is for all of its tickets.
    pub(super) fn break_up(&mut self, member: &TicketId, why: &BreakUp, env: Env) {
        if !self.is_in_unpublished_clump(member) || !self.drop_landing(member, env) {
            return;
        }
        let lead = self.tickets.lead_of(member).clone();
        self.events.push(Event::RevokeLeases(lead.clone()));
        for id in self.tickets.clump_of(&lead) {
            self.tickets.edit(&id, |ticket| {
                ticket.drop_design_and_work();
                ticket.clump = ClumpRole::Alone;
                ticket.hold.has_built = false;
                if !ticket.state().is_settled() {
                    ticket.transition(Transition::LeaveClump);
                }
            });
            self.note(&id, &TicketEvent::ClumpBrokenUp(why.clone()), env.cx);
        }
    }

    /// Looks at each clump that this step has touched, and breaks it up if a member has left it.
    /// It says whether any was broken up, which puts tickets back on the frontier.
    pub(crate) fn review_clumps(&mut self, env: Env) -> bool {
        self.reunite_clumps();
        let touched = self.tickets.changed().filter(|ticket| ticket.clump != ClumpRole::Alone);
        let leads: BTreeSet<_> =
            touched.map(|ticket| self.tickets.lead_of(&ticket.id).clone()).collect();
        let mut has_broken_up = false;
        for lead in leads {
            let clump = self.tickets.clump_of(&lead);
            let has_left = |id: &&TicketId| {
                let ticket = &self.tickets[id];
                if ticket.id == lead {
                    ticket.state().is_dead_end() && !ticket.is_asking()
                } else {
                    *ticket.state() != State::Joined && ticket.issue.pull.is_none()
                }
            };
            if let Some(id) = clump.iter().find(has_left) {
                self.break_up(&lead, &BreakUp::Left(id.clone()), env);
                has_broken_up |= self.tickets[&lead].clump == ClumpRole::Alone;
            } else {
                // What the followers' issues show follows from the lead.
                for id in &clump {
                    self.tickets.mark_changed(id);
                }
            }
        }
        has_broken_up
    }

    /// A ticket that was forgotten comes back without its clump, although its work is still in the
    /// clump's pull request. It has to follow again the ticket whose branch that is. Otherwise the
    /// next push would leave its issue out of the description, and the merge would not close it.
    fn reunite_clumps(&mut self) {
        let changed_pulls: BTreeSet<_> = self
            .tickets
            .changed()
            .filter_map(|ticket| Some(&ticket.issue.pull.as_ref()?.url))
            .collect();
        if changed_pulls.is_empty() {
            return;
        }
        // Only the ticket whose branch a pull request is on ever learns of its head.
        let mut owners = BTreeMap::new();
        let mut strays = Vec::new();
        for ticket in self.tickets.with_pulls() {
            let Some(pull) =
                ticket.issue.pull.as_ref().filter(|pull| changed_pulls.contains(&pull.url))
            else {
                continue;
            };
            if ticket.issue.pull_state.head().is_some() {
                owners.insert(&pull.url, &ticket.id);
            } else if ticket.delivery().is_some() {
                strays.push((&ticket.id, &pull.url));
            }
        }
        let reunions = strays
            .into_iter()
            .filter_map(|(stray, url)| Some((stray.clone(), (*owners.get(url)?).clone())));
        for (stray, lead) in reunions.collect::<Vec<_>>() {
            let mut followers = self.tickets.clump_of(&lead).split_off(1);
            followers.push(stray.clone());
            followers.sort();
            self.tickets.edit(&stray, |ticket| ticket.clump = ClumpRole::Follows(lead.clone()));
            self.tickets.edit(&lead, |ticket| ticket.clump = ClumpRole::Leads(followers));
        }
    }
}
