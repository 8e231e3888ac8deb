//! A build's *footing*: the open pull requests that it is built on top of.
//!
//! A ticket does not wait for a pull request that blocks it or that changes its files, as long as
//! that pull request is fit to build on. Its builder starts from the base with their changes on
//! top, and its own work is one commit on that.

use std::collections::BTreeMap;

use agb_model::TicketId;

use super::stack::Clash;
use super::{Checks, Env, Event, Run, State, Ticket, Workload};
use crate::context::Context;
use crate::explain::{Collision, HoldKind, Unfit, Unready};
use crate::mutant::Mutant;

impl Workload {
    /// The tickets whose pull requests a ticket's next build goes on top of, or else what it has
    /// to wait for.
    pub(crate) fn footing_for(
        &self,
        id: &TicketId,
        run: &Run,
        env: Env,
    ) -> Result<Vec<TicketId>, Collision> {
        let ticket = &self.tickets[id];
        let mut footing = self.required_footing(ticket, run)?;
        for mut collision in self.collisions_of(id, run, env) {
            let holder = &collision.holder;
            if footing.contains(holder) {
                continue;
            }
            if collision.kind == HoldKind::OpenPull && run.builds_on_pulls() {
                collision.unready =
                    self.check_fit(holder, Some(run.spec.policy.max_stack_depth)).err();
                if collision.unready.is_none() {
                    footing.push(collision.holder);
                    continue;
                }
            }
            if !ticket.hold.has_built {
                return Err(collision);
            }
        }
        match ticket.issue.clash.as_deref() {
            Some(clash) if *clash == self.clash_in(&footing, ticket, &clash.at) => {
                let unready = Unready { ticket: clash.at.clone(), why: Unfit::Clashes };
                Err(Collision::with_footing(&clash.at, unready))
            }
            _ => Ok(footing),
        }
    }

    /// Whether the pull request of `top` and those below it may be built on. With a `max_depth`,
    /// there must be room in the stack for one more.
    pub(crate) fn check_fit(&self, top: &TicketId, max_depth: Option<u32>) -> Result<(), Unready> {
        let unready = |ticket: &TicketId, why| Unready { ticket: ticket.clone(), why };
        let mut depths = BTreeMap::new();
        for ticket in self.tickets.stack_under([top]) {
            if let Some(why) = self.unfitness_of(ticket) {
                return Err(unready(&ticket.id, why));
            }
            let below = ticket.issue.pull_state.lowers.iter().filter_map(|lower| depths.get(lower));
            depths.insert(&ticket.id, below.max().unwrap_or(&0) + 1);
        }
        let depth = depths.get(top).ok_or_else(|| unready(top, Unfit::NoPull))?;
        match max_depth {
            Some(limit) if *depth >= limit => Err(unready(top, Unfit::TooDeep(limit))),
            _ => Ok(()),
        }
    }

    /// Puts a ready ticket behind those that rest on nothing, which risk no quota.
    pub(crate) fn defer(&mut self, id: &TicketId) {
        self.tickets.set_deferred(id, true);
    }

    /// A build's footing does not apply at the pull request of `at`. The build stops, and waits
    /// until one of those pull requests changes.
    pub(crate) fn record_clash(&mut self, id: &TicketId, at: &TicketId) {
        let is_building = |ticket: &&Ticket| matches!(ticket.state(), State::Building { .. });
        let Some(ticket) = self.tickets.get(id).filter(is_building) else { return };
        let clash = self.clash_in(&ticket.issue.footing, ticket, at);
        self.tickets.edit(id, |ticket| ticket.issue.clash = Some(Box::new(clash)));
        self.events.push(Event::RevokeLeases(id.clone()));
    }

    /// The pull request of `lower` has changed or ended, so whatever failed through the fault of a
    /// footing with it tries again.
    pub(super) fn follow_lower(&mut self, lower: &TicketId, cx: &Context) {
        for run in self.runs.running_ids() {
            let is_on_it = |id| self.tickets[id].issue.footing.contains(lower);
            if self.tickets.awaiting_base(&run).any(is_on_it) {
                self.judge_again(&run, cx);
            }
        }
    }

    /// The pull requests that a ticket cannot do without: its blockers', and those that its work
    /// is on already.
    fn required_footing(&self, ticket: &Ticket, run: &Run) -> Result<Vec<TicketId>, Collision> {
        let issue = &ticket.issue;
        let earlier = match ticket.start {
            _ if issue.pull.is_some() => &issue.pull_state.lowers[..],
            Some(_) => &issue.footing,
            None => &[],
        };
        let mut required = self.tickets.open_among(earlier, &ticket.id);
        // Unpublished work leaves a pull request that has since come to wait for this very ticket.
        required
            .retain(|lower| issue.pull.is_some() || !self.tickets.comes_after(lower, &ticket.id));
        let kept = required.len();
        if run.follows_scans() {
            let mut blockers = self.tickets.blockers_of(&ticket.id);
            blockers.retain(|blocker| !required.contains(blocker));
            required.extend(blockers);
        }
        for (place, lower) in required.iter().enumerate() {
            self.check_fit(lower, (place >= kept).then_some(run.spec.policy.max_stack_depth))
                .map_err(|unready| Collision::with_footing(lower, unready))?;
        }
        Ok(required.into_iter().cloned().collect())
    }

    fn clash_in(&self, footing: &[TicketId], upper: &Ticket, at: &TicketId) -> Clash {
        let layers = self.tickets.layers_of(footing, upper).into_iter();
        Clash { pulls: layers.map(|layer| layer.pull).collect(), at: at.clone() }
    }

    fn unfitness_of(&self, ticket: &Ticket) -> Option<Unfit> {
        let pull = &ticket.issue.pull_state;
        if ticket.delivery().is_none() {
            return Some(if ticket.state().is_dead_end() {
                Unfit::Stopped
            } else {
                Unfit::Reworked
            });
        }
        if pull.unreadable.is_some() || ticket.issue.bar.is_some() {
            return Some(Unfit::OnHold);
        }
        let Some(snapshot) = &pull.snapshot else { return Some(Unfit::Unseen) };
        if snapshot.obstacle.is_some() {
            Some(Unfit::OnHold)
        } else if pull.has_changes_requested() && !Mutant::BuiltOnChangesRequested.is_active() {
            Some(Unfit::ChangesRequested)
        } else if matches!(snapshot.checks, Checks::Failed { .. } | Checks::Inherited { .. }) {
            Some(Unfit::CheckFails)
        } else if !snapshot.conflicts.is_empty() {
            Some(Unfit::Conflicts)
        } else {
            self.tickets.is_stale(ticket).then_some(Unfit::Stale)
        }
    }
}
