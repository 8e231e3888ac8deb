//! What the server would do for each of the core's effects.

use std::collections::BTreeSet;

use agb_model::Commit;

use super::{Content, Edits, Pull, PullState, Stacks};
use crate::tests::fixtures::{self, commit, tree};
use crate::tests::sim::dice::Dice;
use crate::{Composition, Delivery, Effect, EffectInput, EffectResult, Fate, Layer, Lower};

impl Stacks {
    pub(super) fn carry_out(&mut self, job: &EffectInput, dice: &mut Dice) -> EffectResult {
        let issue = job.ticket.issue_number().unwrap();
        match &job.effect {
            Effect::Compose { .. } if dice.fault(30) => {
                EffectResult::Conflict(vec!["a".to_owned()])
            }
            Effect::Compose { candidate } => self.compose(job, candidate, dice),
            Effect::Deliver(_) if self.closed_issues.contains(&issue) => {
                EffectResult::Withdrawn("it is closed".to_owned())
            }
            Effect::Deliver(composition) => self.publish(job, issue, composition),
            Effect::Merge { composition, number, head, opinions } => {
                let pull = *number as usize;
                let is_as_seen =
                    self.pulls[pull].head == *head && self.snapshot(pull).opinions == *opinions;
                match self.pulls[pull].state {
                    PullState::Merged => {}
                    PullState::Open if is_as_seen && composition.onto != self.tip() => {
                        return EffectResult::BaseMoved;
                    }
                    PullState::Open if is_as_seen => self.merge_into_base(pull),
                    _ => return EffectResult::Outdated,
                }
                self.close_issue(issue);
                EffectResult::Delivered(Delivery::Merged { commit: self.tip() })
            }
            Effect::TidyUp { .. } => {
                self.close_issue(issue);
                EffectResult::Tidied
            }
            Effect::Quarantine { .. } => EffectResult::Quarantined,
            Effect::Describe { .. } => EffectResult::Described,
            Effect::FileLeftovers { key, .. } => EffectResult::Filed(key.clone()),
        }
    }

    fn compose(&mut self, job: &EffectInput, candidate: &Commit, dice: &mut Dice) -> EffectResult {
        let is_open = |layer: &&Layer| self.fate_of(&layer.pull) == Fate::Open;
        let all: Vec<_> = job.layers.iter().filter(is_open).cloned().collect();
        let mut needed = BTreeSet::new();
        for layer in all.iter().rev() {
            if layer.is_required || needed.contains(&layer.pull.ticket) || dice.chance(40) {
                needed.extend(layer.rests_on.iter().chain([&layer.pull.ticket]));
            }
        }
        let fewest: Vec<_> =
            all.iter().filter(|layer| needed.contains(&layer.pull.ticket)).cloned().collect();
        let best = self.put_on(job, candidate, &fewest);
        if job.layers.is_empty() {
            return EffectResult::Composed(best, vec![None; job.riders.len()]);
        }
        let fallback = (fewest != all).then(|| self.put_on(job, candidate, &all));
        EffectResult::Placed(best, fallback.into_iter().collect())
    }

    fn put_on(&mut self, job: &EffectInput, candidate: &Commit, layers: &[Layer]) -> Composition {
        let own = [self.new_edit(job.ticket.issue_number().unwrap())].into();
        let built =
            self.commits.entry(candidate.clone()).or_insert(Content { own, ..Content::default() });
        let own = built.own.clone();
        let is_foreign = job.is_rebase && built.is_foreign;

        let as_it_is = |Layer { pull, .. }: &Layer| Lower {
            head: self.pulls[pull.number as usize].head.clone(),
            ..pull.clone()
        };
        let lowers: Vec<_> = layers.iter().map(as_it_is).collect();
        let below: Edits =
            lowers.iter().flat_map(|lower| self.commits[&lower.head].own.clone()).collect();
        let ground = &self.base | &below;
        let tree = tree(&ground | &own);
        let content = Content { own, below, lowers: lowers.clone(), is_foreign };
        Composition { onto: commit(&ground), commit: self.add_commit(content), tree, lowers }
    }

    fn publish(&mut self, job: &EffectInput, issue: u64, to: &Composition) -> EffectResult {
        let is_unchanged = |lower: &Lower| {
            self.fate_of(lower) == Fate::Open
                && self.pulls[lower.number as usize].head == lower.head
        };
        if !to.lowers.iter().all(is_unchanged) {
            return EffectResult::BaseMoved;
        }
        let head = to.commit.clone();
        let is_stacked = !to.lowers.is_empty();
        let number = match self.open_pull_of(issue) {
            Some(number) => {
                let tip = &self.pulls[number].head;
                let is_merged_in =
                    job.is_rebase && job.head.iter().any(|known| known.commit == *tip);
                if self.content_of(number).is_foreign && *tip != head && !is_merged_in {
                    let refusal = EffectResult::Refused("it has a person's work".to_owned());
                    return if job.is_rebase { EffectResult::Outdated } else { refusal };
                }
                let pull = &mut self.pulls[number];
                pull.is_failing &= pull.head == head;
                (pull.head, pull.is_stacked) = (head, is_stacked);
                number
            }
            None if job.is_rebase => return EffectResult::Outdated,
            None => {
                let state = PullState::Open;
                self.pulls.push(Pull {
                    issue,
                    head,
                    is_stacked,
                    state,
                    review: None,
                    is_failing: false,
                });
                self.pulls.len() - 1
            }
        };
        EffectResult::Delivered(Delivery::PullRequest(fixtures::pull(number as u64)))
    }
}
