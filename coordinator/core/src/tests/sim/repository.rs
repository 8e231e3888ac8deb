//! A model repository: a base that moves by compare-and-swap, and what has landed in it.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{Commit, Destination, TicketId, Tree};

use super::dice::{Dice, Tick};
use crate::tests::fixtures::{commit, composition, pull, tree};
use crate::{Composition, Delivery, Effect, EffectResult, Job};

pub(super) struct Repository {
    tip: Commit,
    tree: Tree,
    /// Each ticket's commit, in the base or in a pull request.
    landed: BTreeMap<TicketId, (Commit, Delivery)>,
    /// The pull requests whose delivery failed when it was repeated, so that the core cannot know of
    /// them. Another run may push to the same branch, which leaves the one pull request.
    in_doubt: BTreeSet<TicketId>,
    dirty_until: Tick,
}

impl Default for Repository {
    fn default() -> Self {
        Self {
            tip: commit("root"),
            tree: tree("root"),
            landed: BTreeMap::new(),
            in_doubt: BTreeSet::new(),
            dirty_until: 0,
        }
    }
}

impl Repository {
    pub(super) fn delivery(&self, ticket: &TicketId) -> Option<&Delivery> {
        self.landed.get(ticket).map(|(_, delivery)| delivery)
    }

    pub(super) fn deliveries(&self) -> impl Iterator<Item = (&TicketId, &Delivery)> {
        self.landed.iter().map(|(ticket, (_, delivery))| (ticket, delivery))
    }

    /// The owner commits, with or without changing a file, or leaves edits lying about.
    pub(super) fn suffer_owner(&mut self, dice: &mut Dice) {
        if dice.fault(20) {
            self.tip = commit(&self.tip);
            if dice.chance(60) {
                self.tree = tree(&self.tip);
            }
        }
        if dice.fault(6) {
            self.dirty_until = dice.within(20);
        }
    }

    pub(super) fn perform(&mut self, job: &Job, dice: &mut Dice) -> EffectResult {
        if dice.fault(20) {
            if matches!(self.delivery(&job.ticket), Some(Delivery::PullRequest { .. })) {
                self.in_doubt.insert(job.ticket.clone());
            }
            return broke();
        }
        match &job.effect {
            Effect::Compose { .. } if dice.chance(10) => {
                EffectResult::Conflict(vec!["README.md".to_owned()])
            }
            Effect::Compose { candidate } => {
                EffectResult::Composed(composition(candidate, &self.tip, &self.tree))
            }
            Effect::Deliver(composition) => self.deliver(job, composition, dice),
            Effect::Quarantine { .. } => EffectResult::Quarantined,
        }
    }

    fn deliver(&mut self, job: &Job, landing: &Composition, dice: &mut Dice) -> EffectResult {
        if let Some((commit, delivery)) = self.landed.get(&job.ticket) {
            let is_same = *commit == landing.commit || self.in_doubt.contains(&job.ticket);
            assert!(is_same, "{} lands twice", job.ticket);
            return EffectResult::Delivered(delivery.clone());
        }
        let is_checkout = matches!(job.run.destination, Destination::Checkout { .. });
        let delivery = if !is_checkout && dice.fault(20) {
            return EffectResult::Refused("the branch is protected".to_owned());
        } else if !is_checkout {
            Delivery::PullRequest(pull(self.landed.len() as u64))
        } else if dice.tick < self.dirty_until {
            return EffectResult::Obstructed("the checkout has uncommitted changes".to_owned());
        } else if landing.onto != self.tip {
            return EffectResult::BaseMoved;
        } else {
            (self.tip, self.tree) = (landing.commit.clone(), landing.tree.clone());
            Delivery::Merged { commit: landing.commit.clone() }
        };
        self.landed.insert(job.ticket.clone(), (landing.commit.clone(), delivery.clone()));
        // The base has moved, and a later part of the effect fails.
        if is_checkout && dice.fault(30) { broke() } else { EffectResult::Delivered(delivery) }
    }
}

fn broke() -> EffectResult {
    EffectResult::Failed { reason: "git failed".to_owned(), retry_after: None }
}
