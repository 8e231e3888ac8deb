//! What maintainers do to issues and pull requests.

use super::{Content, ISSUES, PullState, Stacks};
use crate::tests::fixtures::review;
use crate::tests::sim::dice::Dice;
use crate::tests::tracker::Tracker;
use crate::{Fate, PullEnd};

impl Stacks {
    pub(super) fn file_issues(&self, tracker: &mut Tracker, dice: &mut Dice) {
        if !tracker.issues.is_empty() {
            return;
        }
        tracker.spec.policy.max_stack_depth = dice.pick(&[2, 3, 8]);
        for number in 1..=ISSUES {
            tracker.label(number);
            let issue = tracker.issue(number);
            issue.files = dice.files();
            issue.blockers = (1..number).filter(|_| dice.chance(25)).collect();
        }
    }

    /// Acts as people do on a bad day.
    pub(super) fn meddle(&mut self, tracker: &mut Tracker, dice: &mut Dice) {
        let issue = dice.roll(1..=ISSUES as u32).into();
        let Some(pull) = self.open_pull_of(issue) else { return };
        let mut content = self.content_of(pull).clone();
        match dice.roll(0..=24) {
            // The upper ones are approved most, since that is where a wrong merge can happen.
            0..=4 if self.pulls[pull].is_stacked => self.review(pull, true, dice),
            0 => self.review(pull, true, dice),
            5 | 6 => self.review(pull, false, dice),
            7 => self.pulls[pull].is_failing = true,
            8 | 9 => self.reject(pull),
            10 | 11 => {
                content.own.insert(self.new_edit(issue));
                self.push(pull, content);
            }
            // A force-push replaces all its work.
            12 => self.push(pull, Content { own: [self.new_edit(issue)].into(), ..content }),
            13 | 14 => self.merge_by_hand(pull),
            15 if issue > 1 => {
                let blocker = dice.roll(1..=issue as u32 - 1).into();
                tracker.issue(issue).blockers.push(blocker);
            }
            _ => {}
        }
    }

    /// Does only what agb asks of a person.
    pub(super) fn help(&mut self, tracker: &mut Tracker, dice: &mut Dice) {
        // An issue that carries another's work cannot also wait for that, or for what that blocks.
        for pull in &self.pulls {
            if let Some(PullEnd::Carried(carrier)) = self.end_of(pull) {
                let blockers = &mut tracker.issue(carrier.issue_number().unwrap()).blockers;
                blockers.retain(|blocker| self.open_pull_of(*blocker).is_some());
            }
        }
        for issue in 1..=ISSUES {
            let is_parked = std::mem::take(&mut tracker.issue(issue).is_parked);
            if is_parked {
                tracker.label(issue);
            }
            let Some(pull) = self.open_pull_of(issue) else { continue };
            let Content { own, lowers, is_foreign, .. } = self.content_of(pull).clone();
            let head = Some(&self.pulls[pull].head);
            let earlier = self.pulls[pull].review.as_ref();
            if is_foreign && is_parked {
                self.reject(pull);
            } else if is_foreign && lowers.iter().any(|lower| self.fate_of(lower) == Fate::Closed) {
                self.push(pull, Content { own, ..Content::default() });
            } else if earlier
                .is_none_or(|review| !review.approves || review.commit.as_ref() != head)
            {
                self.review(pull, true, dice);
            }
            self.pulls[pull].is_failing = false;
        }
    }

    fn review(&mut self, pull: usize, approves: bool, dice: &Dice) {
        self.pulls[pull].review = Some(review(dice.tick.into(), &self.pulls[pull].head, approves));
        if approves {
            self.approved.extend(self.content_of(pull).own.clone());
        }
    }

    fn reject(&mut self, pull: usize) {
        self.pulls[pull].state = PullState::Closed;
        self.approved = &self.approved - &(&self.content_of(pull).own - &self.base);
    }

    fn push(&mut self, pull: usize, content: Content) {
        self.pulls[pull].head = self.add_commit(Content { is_foreign: true, ..content });
    }

    /// A stacked pull request goes into the branch below it, whether or not that is still open.
    fn merge_by_hand(&mut self, pull: usize) {
        let Content { own, lowers, .. } = self.content_of(pull).clone();
        if !self.pulls[pull].is_stacked {
            self.approved.extend(own);
            self.merge_into_base(pull);
            return self.close_issue(self.pulls[pull].issue);
        }
        let Some(lower) = lowers.last() else { return };
        self.pulls[pull].state = PullState::Diverted;
        if self.fate_of(lower) == Fate::Open {
            let mut content = self.content_of(lower.number as usize).clone();
            content.own.extend(own);
            self.push(lower.number as usize, content);
        }
    }
}
