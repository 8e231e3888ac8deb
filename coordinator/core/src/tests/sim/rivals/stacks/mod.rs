//! A project whose issues block each other and share files, on a forge that knows what is in each
//! branch.
//!
//! The forge is as careless as a real one: a merge lands all that a head has, whoever approved it.
//! The model checks that whatever reaches the base has been approved and not rejected since, and
//! that an issue is closed only with its work on the base.

mod effects;
mod people;

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{Commit, Review, Term};

use super::Project;
use crate::tests::fixtures::{self, commit};
use crate::tests::sim::dice::Dice;
use crate::tests::tracker::Tracker;
use crate::{Checks, EffectInput, EffectResult, Fate, Lower, PullEnd, PullSnapshot};

const ISSUES: u64 = 6;

/// One piece of work, as the number of its issue and a serial number.
type Edit = (u64, usize);
type Edits = BTreeSet<Edit>;

#[derive(Default)]
pub(crate) struct Stacks {
    base: Edits,
    /// What each commit has, once the forge or a landing has seen it.
    commits: BTreeMap<Commit, Content>,
    /// The pull requests, each at the index of its number.
    pulls: Vec<Pull>,
    approved: Edits,
    closed_issues: BTreeSet<u64>,
}

#[derive(Clone, Default)]
struct Content {
    own: Edits,
    /// The work of `lowers`, which the commit has too.
    below: Edits,
    lowers: Vec<Lower>,
    /// Whether a person has had a hand in it.
    is_foreign: bool,
}

struct Pull {
    issue: u64,
    head: Commit,
    /// Whether it has the form of a stacked pull request.
    is_stacked: bool,
    state: PullState,
    review: Option<Review>,
    is_failing: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum PullState {
    Open,
    Merged,
    Closed,
    /// It was merged into the branch below it.
    Diverted,
}

impl Project for Stacks {
    fn tick(&mut self, tracker: &mut Tracker, dice: &mut Dice) {
        self.file_issues(tracker, dice);
        if dice.storm > 0 {
            self.meddle(tracker, dice);
        } else {
            self.help(tracker, dice);
        }
    }

    fn show(&self, tracker: &mut Tracker) {
        for (number, issue) in &mut tracker.issues {
            let open = self.open_pull_of(*number);
            issue.pull = open.map(|pull| fixtures::pull(pull as u64));
            issue.snapshot = open.map(|pull| self.snapshot(pull));
            issue.blockers.retain(|blocker| !self.closed_issues.contains(blocker));
            issue.is_closed = self.closed_issues.contains(number);
            issue.ready.take_if(|_| issue.is_closed);
        }
        let ends = (0..).zip(&self.pulls).filter_map(|(at, pull)| Some((at, self.end_of(pull)?)));
        tracker.pull_ends = ends.collect();
    }

    fn has(&self, commit: &Commit) -> bool {
        self.commits.contains_key(commit)
    }

    fn perform(&mut self, job: &EffectInput, _term: Term, dice: &mut Dice) -> EffectResult {
        let result = self.carry_out(job, dice);
        if dice.fault(20) {
            return EffectResult::Failed { reason: "no answer".to_owned(), retry_after: None };
        }
        result
    }

    fn is_done(&self, _tracker: &Tracker) -> bool {
        self.closed_issues.len() as u64 == ISSUES
    }
}

impl Stacks {
    fn tip(&self) -> Commit {
        commit(&self.base)
    }

    fn content_of(&self, pull: usize) -> &Content {
        &self.commits[&self.pulls[pull].head]
    }

    fn open_pull_of(&self, issue: u64) -> Option<usize> {
        self.pulls.iter().position(|pull| pull.issue == issue && pull.state == PullState::Open)
    }

    fn add_commit(&mut self, content: Content) -> Commit {
        let commit = commit(("commit", self.commits.len()));
        self.commits.insert(commit.clone(), content);
        commit
    }

    fn new_edit(&self, issue: u64) -> Edit {
        (issue, self.commits.len())
    }

    fn merge_into_base(&mut self, pull: usize) {
        let Content { own, below, .. } = self.content_of(pull).clone();
        for edit in own.into_iter().chain(below) {
            assert!(self.approved.contains(&edit), "unapproved or rejected work reaches the base");
            self.base.insert(edit);
        }
        self.pulls[pull].state = PullState::Merged;
    }

    fn close_issue(&mut self, issue: u64) {
        let has_its_work = self.base.iter().any(|(of, _)| *of == issue);
        assert!(has_its_work, "#{issue} closes without its work");
        self.closed_issues.insert(issue);
    }

    fn fate_of(&self, lower: &Lower) -> Fate {
        match self.pulls[lower.number as usize].state {
            PullState::Open => Fate::Open,
            PullState::Merged => Fate::Merged,
            PullState::Closed | PullState::Diverted => Fate::Closed,
        }
    }

    fn end_of(&self, pull: &Pull) -> Option<PullEnd> {
        let Content { own, lowers, .. } = &self.commits[&pull.head];
        let carrier = lowers.iter().rfind(|lower| self.fate_of(lower) == Fate::Open);
        Some(match (pull.state, carrier) {
            (PullState::Open, _) => return None,
            (PullState::Closed, _) => PullEnd::Closed,
            _ if own.is_subset(&self.base) => PullEnd::Merged(self.tip()),
            (_, Some(carrier)) => PullEnd::Carried(carrier.ticket.clone()),
            (_, None) => PullEnd::Stranded(pull.head.clone()),
        })
    }

    fn snapshot(&self, number: usize) -> PullSnapshot {
        let Pull { issue, head, is_stacked, review, is_failing, .. } = &self.pulls[number];
        let content = self.content_of(number);
        let alike = self.commits.iter().filter(|(_, other)| other.own == content.own);
        let stack = content.lowers.iter().map(|lower| (lower.clone(), self.fate_of(lower)));
        let failed = Checks::Failed { name: "ci".to_owned(), log: String::new() };
        let file = ["a", "b"][*issue as usize % 2].to_owned();
        PullSnapshot {
            same_as: alike.map(|(commit, _)| commit.clone()).collect(),
            stack: is_stacked.then(|| stack.collect()),
            is_sealed: !content.is_foreign,
            checks: if *is_failing { failed } else { Checks::Passed },
            reviews: review.iter().cloned().collect(),
            opinions: format!("{:?}", (is_failing, review)),
            ..fixtures::pull_snapshot(number as u64, head.clone(), [file].into())
        }
    }
}
