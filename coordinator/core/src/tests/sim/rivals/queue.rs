//! A project whose issues need nothing of each other, and whose pull requests nobody touches.

use std::collections::BTreeMap;

use agb_model::{Commit, Term, TicketId};

use super::Project;
use crate::tests::sim::dice::Dice;
use crate::tests::sim::repository::Repository;
use crate::tests::tracker::{Tracker, ticket};
use crate::{Effect, EffectInput, EffectResult};

const ISSUES: u64 = 8;

#[derive(Default)]
pub(crate) struct Queue {
    repository: Repository,
    /// The head of each issue's pull request, and the term in which it was first published.
    published: BTreeMap<TicketId, (Commit, Term)>,
}

impl Project for Queue {
    fn tick(&mut self, tracker: &mut Tracker, dice: &mut Dice) {
        let number = u64::from(dice.tick / 10) + 1;
        if number <= ISSUES && !tracker.issues.contains_key(&number) {
            tracker.label(number);
        }
    }

    fn show(&self, tracker: &mut Tracker) {
        self.repository.pulls.show(tracker);
    }

    fn has(&self, _commit: &Commit) -> bool {
        false
    }

    fn perform(&mut self, job: &EffectInput, term: Term, dice: &mut Dice) -> EffectResult {
        let result = self.repository.perform(job, dice);
        if let (Effect::Deliver(target), EffectResult::Delivered(_)) = (&job.effect, &result) {
            let publication = (target.commit.clone(), term);
            let first = self.published.entry(job.ticket.clone()).or_insert(publication.clone());
            assert_eq!(*first, publication, "{} is published twice", job.ticket);
        }
        result
    }

    /// Each issue must have a pull request or be parked, and have no claim.
    fn is_done(&self, tracker: &Tracker) -> bool {
        let is_published = |number: &u64| self.published.contains_key(&ticket(*number).id);
        tracker.issues.iter().all(|(number, issue)| {
            issue.claim.is_none() && (issue.is_parked || is_published(number))
        })
    }
}
