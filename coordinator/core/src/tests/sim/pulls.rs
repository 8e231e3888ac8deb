//! Model pull requests, which people approve and whose checks may fail.

use std::collections::BTreeMap;

use agb_model::{Commit, Merge, PullLink, TicketId};

use super::dice::Dice;
use crate::tests::fixtures::{self, review};
use crate::tests::tracker::Tracker;
use crate::{Checks, Composition, Delivery, EffectInput, PullSnapshot};

#[derive(Default)]
pub(super) struct Pulls(BTreeMap<TicketId, Pull>);

pub(super) struct Pull {
    link: PullLink,
    pub(super) snapshot: PullSnapshot,
    /// The pull request's tickets, with the lead ticket first.
    clump: Vec<TicketId>,
    pub(super) merged_as: Option<Commit>,
    /// Whether there has been a reason to push another head, or the core cannot know of this one.
    pub(super) may_change: bool,
}

impl Pull {
    pub(super) fn delivery(&self) -> Delivery {
        let open = Delivery::PullRequest(self.link.clone());
        self.merged_as.clone().map_or(open, |commit| Delivery::Merged { commit })
    }

    pub(super) fn check_approval(&self, job: &EffectInput) {
        let is_current = |head: &Commit| self.snapshot.same_as.contains(head);
        let is_approved =
            self.snapshot.reviews.iter().flat_map(|review| &review.commit).any(is_current);
        assert!(
            is_approved || job.run.merge == Merge::Auto,
            "{} merges with no approval",
            job.ticket
        );
    }
}

impl Pulls {
    pub(super) fn on_branch_of(&mut self, ticket: &TicketId) -> Option<&mut Pull> {
        self.0.get_mut(ticket)
    }

    pub(super) fn delivery(&self, ticket: &TicketId) -> Option<Delivery> {
        let closing = || self.0.values().find(|pull| pull.clump.contains(ticket));
        self.0.get(ticket).or_else(closing).map(Pull::delivery)
    }

    /// Pushes a new head, which was composed from `candidate`.
    pub(super) fn push(
        &mut self,
        job: &EffectInput,
        to: &Composition,
        candidate: &Commit,
        dice: &mut Dice,
    ) -> Delivery {
        let earlier = self.0.remove(&job.ticket);
        let link =
            earlier.as_ref().map_or(fixtures::pull(self.0.len() as u64), |pull| pull.link.clone());
        let mut snapshot = fixtures::pull_snapshot(link.number, to.commit.clone(), dice.files());
        snapshot.same_as.insert(candidate.clone());
        match earlier {
            Some(earlier) if earlier.snapshot.head == to.commit => snapshot = earlier.snapshot,
            Some(Pull { snapshot: earlier, may_change, .. }) => {
                assert!(may_change, "{} lands twice", job.ticket);
                snapshot
                    .same_as
                    .extend(earlier.same_as.into_iter().filter(|_| earlier.head == *candidate));
                snapshot.reviews = earlier.reviews;
            }
            None => {}
        }
        let clump = [&job.ticket].into_iter().chain(job.followers.iter().map(|(id, _)| id));
        let may_change = snapshot.checks != Checks::Passed;
        let pull =
            Pull { link, snapshot, clump: clump.cloned().collect(), merged_as: None, may_change };
        self.0.entry(job.ticket.clone()).or_insert(pull).delivery()
    }

    pub(super) fn suffer_people(&mut self, dice: &mut Dice) {
        // Pull requests that are approved in one sitting merge as a batch.
        let is_sitting = dice.chance(4);
        for Pull { snapshot, may_change, .. } in self.0.values_mut() {
            if is_sitting || dice.chance(2) {
                snapshot.reviews = vec![review(dice.tick.into(), &snapshot.head, true)];
            } else if dice.chance(6) {
                snapshot.checks = Checks::Failed { name: "ci".to_owned(), log: String::new() };
                *may_change = true;
            }
            snapshot.opinions = format!("{:?}", (&snapshot.checks, &snapshot.reviews));
        }
    }

    /// Runs each failed check again, and it passes. Nothing is built on one that fails.
    pub(super) fn mend_checks(&mut self) {
        for Pull { snapshot, .. } in self.0.values_mut() {
            snapshot.checks = Checks::Passed;
            snapshot.opinions = format!("{:?}", (&snapshot.checks, &snapshot.reviews));
        }
    }

    pub(super) fn show(&self, tracker: &mut Tracker) {
        for (lead, pull) in &self.0 {
            for ticket in
                pull.clump.iter().filter(|member| *member == lead || !self.0.contains_key(member))
            {
                let issue = tracker.issue(ticket.short().parse().unwrap());
                issue.pull = pull.merged_as.is_none().then(|| pull.link.clone());
                issue.snapshot = Some(pull.snapshot.clone());
                issue.is_follower = ticket != lead;
                issue.merged_as.clone_from(&pull.merged_as);
                issue.ready.take_if(|_| pull.merged_as.is_some());
            }
        }
    }
}
