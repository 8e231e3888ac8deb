//! Stacks: which open pull requests rest on which.
//!
//! A pull request *rests on* the lower ones whose work is in its branch, below its own change. The
//! branch itself says which those are, so a scan reads the stack from git, and neither a lost store
//! nor another coordinator loses it.

use std::collections::BTreeSet;

use agb_model::{Commit, TicketId};
use serde::{Deserialize, Serialize};

use super::{Ticket, Tickets};

/// A pull request below another, at the head that the other was put on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lower {
    pub ticket: TicketId,
    pub number: u64,
    pub head: Commit,
}

/// What has become of a lower pull request.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Open,
    Merged,
    /// It has ended without reaching the base.
    Closed,
}

/// An open pull request that a ticket's work is to go on top of.
#[derive(Debug, Clone, PartialEq)]
pub struct Layer {
    pub pull: Lower,
    pub rests_on: Vec<TicketId>,
    /// Whether the work must rest on it, even if it would apply and pass without it.
    pub is_required: bool,
}

/// Pull requests that were found not to go on top of each other, for as long as they are unchanged.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Clash {
    pub(super) pulls: Vec<Lower>,
    /// The first of them that did not apply.
    pub(super) at: TicketId,
}

impl Ticket {
    /// Its pull request as it is now, if that is open and its head is known.
    pub(super) fn as_lower(&self) -> Option<Lower> {
        let pull = &self.issue.pull_state;
        let number = self.issue.pull.as_ref().filter(|_| pull.carrier.is_none())?.number;
        Some(Lower { ticket: self.id.clone(), number, head: pull.head()?.clone() })
    }
}

impl Tickets {
    /// The ticket, if it has an open pull request of its own.
    pub(crate) fn with_open_pull(&self, id: &TicketId) -> Option<&Ticket> {
        let is_open = |ticket: &&Ticket| {
            ticket.issue.pull.is_some() && ticket.issue.pull_state.carrier.is_none()
        };
        self.get(id).filter(is_open)
    }

    /// The leads of the clumps that block `lead`'s, and have yet to merge.
    pub(crate) fn blockers_of(&self, lead: &TicketId) -> BTreeSet<&TicketId> {
        let named = self.clump_of(lead).into_iter().flat_map(|id| &self[&id].issue.blockers);
        let unmerged = named.filter(|id| !self.get(id).is_some_and(Ticket::has_merged));
        unmerged.map(|id| self.lead_of(id)).filter(|id| *id != lead).collect()
    }

    /// Whether `upper` can merge only after `lower` has.
    pub(super) fn comes_after(&self, upper: &TicketId, lower: &TicketId) -> bool {
        let mut seen = BTreeSet::new();
        let mut unvisited = vec![upper];
        while let Some(id) = unvisited.pop() {
            let Some(ticket) = self.get(id).filter(|_| seen.insert(id)) else { continue };
            for next in ticket.issue.pull_state.lowers.iter().chain(self.blockers_of(id)) {
                if next == lower {
                    return true;
                }
                unvisited.push(next);
            }
        }
        false
    }

    /// Those of `lowers` that `id` may rest on: they are open, and do not wait for it in turn. Such
    /// a circle arises if a lower pull request's issue is later said to be blocked by an upper's.
    pub(crate) fn open_among<'a>(
        &self,
        lowers: &'a [TicketId],
        id: &TicketId,
    ) -> Vec<&'a TicketId> {
        let is_in_circle = !lowers.is_empty() && self.comes_after(id, id);
        let open = lowers.iter().filter(|lower| self.with_open_pull(lower).is_some());
        open.filter(|lower| !(is_in_circle && self.comes_after(lower, id))).collect()
    }

    /// The open pull requests of `tops` and all that they rest on, each after those below it.
    pub(crate) fn stack_under<'a>(
        &self,
        tops: impl IntoIterator<Item = &'a TicketId>,
    ) -> Vec<&Ticket> {
        let mut seen = BTreeSet::new();
        let mut stack = Vec::new();
        for top in tops {
            self.add_to_stack(top, &mut seen, &mut stack);
        }
        stack
    }

    fn add_to_stack<'a>(
        &'a self,
        id: &TicketId,
        seen: &mut BTreeSet<&'a TicketId>,
        stack: &mut Vec<&'a Ticket>,
    ) {
        if let Some(ticket) = self.with_open_pull(id).filter(|ticket| seen.insert(&ticket.id)) {
            for lower in &ticket.issue.pull_state.lowers {
                self.add_to_stack(lower, seen, stack);
            }
            stack.push(ticket);
        }
    }

    /// The tickets that a ticket's work rests on directly: its pull request's if it has one, or else
    /// those that it is built on.
    pub(crate) fn rests_on(&self, id: &TicketId) -> Vec<&TicketId> {
        let Some(lead) = self.get(self.lead_of(id)) else { return Vec::new() };
        let mut lowers = self.open_among(lead.lowers(), &lead.id);
        let indirect: BTreeSet<_> =
            lowers.iter().flat_map(|lower| &self[lower].issue.pull_state.lowers).collect();
        // A ticket may be there twice: with a pull request that was closed, and with its next.
        let mut seen = BTreeSet::new();
        lowers.retain(|lower| !indirect.contains(lower) && seen.insert(*lower));
        lowers
    }

    /// What a ticket's work is to go on top of, lowest first.
    pub(crate) fn layers_under(&self, id: &TicketId) -> Vec<Layer> {
        let Some(ticket) = self.get(id) else { return Vec::new() };
        self.layers_of(self.open_among(ticket.lowers(), id), ticket)
    }

    pub(super) fn layers_of<'a>(
        &self,
        tops: impl IntoIterator<Item = &'a TicketId>,
        upper: &Ticket,
    ) -> Vec<Layer> {
        let blockers = self.blockers_of(&upper.id);
        let layer = |ticket: &Ticket| {
            Some(Layer {
                pull: ticket.as_lower()?,
                rests_on: ticket.issue.pull_state.lowers.clone(),
                // A rebase keeps a pull request where it is in its stack.
                is_required: upper.delivery().is_some() || blockers.contains(&ticket.id),
            })
        };
        let stack = self.stack_under(tops).into_iter();
        stack.filter(|ticket| ticket.id != upper.id).filter_map(layer).collect()
    }

    /// Whether a pull request has to be rebased, because it no longer rests on what it was put on.
    pub(crate) fn is_stale(&self, ticket: &Ticket) -> bool {
        let pull = &ticket.issue.pull_state;
        let Some(stack) = pull.snapshot.as_ref().and_then(|snapshot| snapshot.stack.as_ref())
        else {
            return false;
        };
        let open = self.open_among(&pull.lowers, &ticket.id);
        let is_current = |(lower, _): &(Lower, Fate)| {
            open.contains(&&lower.ticket) && self[&lower.ticket].as_lower().as_ref() == Some(lower)
        };
        stack.is_empty() || !stack.iter().all(is_current)
    }
}
