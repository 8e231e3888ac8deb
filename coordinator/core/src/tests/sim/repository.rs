//! A model repository: a base that moves by compare-and-swap, and what has landed in it.

use std::collections::BTreeMap;

use agb_model::{Commit, Destination, TicketId, Tree};

use super::dice::{Dice, Tick};
use super::pulls::Pulls;
use crate::tests::fixtures::{batch, commit, tree};
use crate::{Composition, Delivery, Effect, EffectInput, EffectResult};

pub(super) struct Repository {
    tip: Commit,
    tree: Tree,
    /// Each plan ticket's commit in the base.
    landed: BTreeMap<TicketId, Commit>,
    pub(super) pulls: Pulls,
    layers: BTreeMap<Commit, Layer>,
    dirty_until: Tick,
}

/// What a commit was composed from.
struct Layer {
    ticket: TicketId,
    candidate: Commit,
    onto: Commit,
}

impl Default for Repository {
    fn default() -> Self {
        let (landed, pulls, layers) = Default::default();
        Self { tip: commit("root"), tree: tree("root"), landed, pulls, layers, dirty_until: 0 }
    }
}

impl Repository {
    pub(super) fn delivery(&self, ticket: &TicketId) -> Option<Delivery> {
        let landed =
            self.landed.get(ticket).map(|commit| Delivery::Merged { commit: commit.clone() });
        landed.or_else(|| self.pulls.delivery(ticket))
    }

    /// The owner commits, with or without changing a file, or leaves edits lying about.
    pub(super) fn suffer_owner(&mut self, dice: &mut Dice) {
        if dice.fault(20) {
            self.tip = commit(&self.tip);
            if dice.chance(60) {
                self.tree = tree(&self.tip);
            }
        }
        self.pulls.suffer_people(dice);
        if dice.fault(6) {
            self.dirty_until = dice.within(20);
        }
    }

    pub(super) fn perform(&mut self, job: &EffectInput, dice: &mut Dice) -> EffectResult {
        let is_broken = dice.fault(20);
        for job in [job].into_iter().chain(&job.riders) {
            let Some(pull) = self.pulls.on_branch_of(&job.ticket) else { continue };
            let is_its_head = matches!(&job.effect, Effect::Compose { candidate } if *candidate == pull.snapshot.head);
            let is_discussed = job.heard.as_ref().is_some_and(|heard| !heard.is_empty());
            pull.may_change |= is_broken || is_its_head || is_discussed;
        }
        match &job.effect {
            _ if is_broken => broke(),
            Effect::Compose { .. } if dice.chance(10) => {
                dice.pick(&[EffectResult::Conflict, EffectResult::Stale])(vec![
                    "README.md".to_owned(),
                ])
            }
            Effect::Compose { .. } => self.compose(job, dice),
            Effect::Deliver(composition) => match job.run.destination {
                Destination::Checkout { .. } => self.advance(job, composition, dice),
                Destination::Forge(_) => self.publish(job, composition, dice),
            },
            Effect::Merge { composition, opinions, head, .. } => {
                self.merge(job, composition, (head, opinions), dice)
            }
            Effect::Quarantine { .. } => EffectResult::Quarantined,
            Effect::Describe { .. } => EffectResult::Described,
            Effect::TidyUp { .. } => EffectResult::Tidied,
            Effect::FileLeftovers { key, .. } => EffectResult::Filed(key.clone()),
        }
    }

    fn compose(&mut self, job: &EffectInput, dice: &mut Dice) -> EffectResult {
        let fits: Vec<_> = job.riders.iter().map(|_| !dice.chance(10)).collect();
        let riders = job.riders.iter().zip(&fits).filter(|(_, fits)| **fits);
        let job =
            EffectInput { riders: riders.map(|(rider, _)| rider.clone()).collect(), ..job.clone() };
        let layers = batch(&job, &self.tip, &self.tree);
        for (job, layer) in [&job].into_iter().chain(&job.riders).zip(&layers) {
            let Effect::Compose { candidate } = job.effect.clone() else { continue };
            let ticket = job.ticket.clone();
            let onto = layer.onto.clone();
            self.layers.insert(layer.commit.clone(), Layer { ticket, candidate, onto });
        }
        let mut above = layers[1..].iter().cloned();
        let above = fits.iter().map(|fits| fits.then(|| above.next().unwrap())).collect();
        EffectResult::Composed(layers[0].clone(), above)
    }

    fn advance(
        &mut self,
        job: &EffectInput,
        landing: &Composition,
        dice: &mut Dice,
    ) -> EffectResult {
        let delivered =
            EffectResult::Delivered(Delivery::Merged { commit: landing.commit.clone() });
        if self.landed.get(&self.layers[&landing.commit].ticket) == Some(&landing.commit) {
            return delivered;
        } else if self.landed.contains_key(&job.ticket) {
            panic!("{} lands twice", job.ticket);
        } else if dice.tick < self.dirty_until {
            return EffectResult::Obstructed("the checkout has uncommitted changes".to_owned());
        } else if landing.onto != self.tip {
            return EffectResult::BaseMoved;
        }
        self.tip = landing.commit.clone();
        self.tree = landing.tree.clone();
        let mut commit = &landing.commit;
        while *commit != landing.onto {
            let Layer { ticket, onto, .. } = &self.layers[commit];
            assert_eq!(
                self.landed.insert(ticket.clone(), commit.clone()),
                None,
                "{ticket} lands twice"
            );
            commit = onto;
        }
        // The base has moved, and a later part of the effect fails.
        if dice.fault(30) { broke() } else { delivered }
    }

    fn publish(
        &mut self,
        job: &EffectInput,
        landing: &Composition,
        dice: &mut Dice,
    ) -> EffectResult {
        match self.delivery(&job.ticket) {
            Some(Delivery::Merged { .. }) => EffectResult::Withdrawn("it is closed".to_owned()),
            None if dice.fault(20) => EffectResult::Refused("the branch is protected".to_owned()),
            _ => EffectResult::Delivered(self.pulls.push(
                job,
                landing,
                &self.layers[&landing.commit].candidate,
                dice,
            )),
        }
    }

    fn merge(
        &mut self,
        job: &EffectInput,
        landing: &Composition,
        seen: (&Commit, &String),
        dice: &mut Dice,
    ) -> EffectResult {
        let pull = self.pulls.on_branch_of(&job.ticket).unwrap();
        if pull.merged_as.is_some() {
            return EffectResult::Delivered(pull.delivery());
        } else if seen != (&pull.snapshot.head, &pull.snapshot.opinions) {
            return EffectResult::Outdated;
        }
        pull.check_approval(job);
        if landing.onto != self.tip {
            return EffectResult::BaseMoved;
        } else if dice.fault(60) {
            return dice.pick(&[EffectResult::Behind, EffectResult::Refused("405".to_owned())]);
        }
        self.tip = landing.commit.clone();
        self.tree = landing.tree.clone();
        pull.merged_as = Some(landing.commit.clone());
        if dice.fault(30) { broke() } else { EffectResult::Delivered(pull.delivery()) }
    }
}

fn broke() -> EffectResult {
    EffectResult::Failed { reason: "git failed".to_owned(), retry_after: None }
}
