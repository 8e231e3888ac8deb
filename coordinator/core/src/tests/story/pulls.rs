//! What becomes of a pull request on the forge.

use agb_model::{Command, Outcome};

use super::Story;
use crate::tests::fixtures::{self, commit};
use crate::{Composition, Delivery, Effect, EffectResult, PullSnapshot};

impl Story {
    /// Ends an issue's fix round, if it has one, with no file changed.
    pub(crate) fn change_nothing(&mut self, name: &str) {
        if self.building().iter().any(|building| building == name) {
            let granted = self.granted(name);
            self.finish(&granted, Outcome::Candidate(granted.build().start.clone().unwrap()));
        }
    }

    /// Takes an issue from its build to its pull request, whose number is 100 higher.
    pub(crate) fn open_pull(&mut self, number: u64) {
        let mut granted = self.granted(&number.to_string());
        let candidate = commit((number.to_string(), granted.build().attempt));
        granted.progress = self.core().fleet.leases()[&granted.task].progress.clone();
        granted
            .progress
            .evidence
            .get_or_insert(fixtures::evidence(candidate.clone()).into())
            .commit = candidate.clone();
        self.finish(&granted, Outcome::Candidate(candidate.clone()));
        let head = self.compose(self.tracker.base).commit;
        self.pass_check(&number.to_string());

        let lead = self.ticket(&number.to_string()).id.clone();
        let pull = fixtures::pull(100 + number);
        let mut snapshot = fixtures::pull_snapshot(pull.number, head, granted.progress.files);
        snapshot.same_as.insert(candidate);
        self.tracker.issue(number).snapshot = Some(snapshot);
        for member in self.core().work.tickets().clump_of(&lead) {
            let issue = self.tracker.issue(member.short().parse().unwrap());
            issue.pull = Some(pull.clone());
            issue.is_follower = member != lead;
        }
        self.answer(EffectResult::Delivered(Delivery::PullRequest(pull)));
    }

    /// Changes what the forge has on an issue's pull request, and scans.
    pub(crate) fn see(&mut self, number: u64, change: impl FnOnce(&mut PullSnapshot)) {
        change(self.tracker.issue(number).snapshot.as_mut().unwrap());
        self.scan();
    }

    pub(crate) fn comment(&mut self, number: u64, command: Command) {
        self.tracker.commands.push((number, command));
        self.scan();
    }

    /// Takes a pull request that may merge through its gates.
    pub(crate) fn gate_pull(&mut self, name: &str) {
        self.compose("base");
        if self.effects.is_empty() {
            self.pass_check(name);
        }
    }

    /// The forge merges the pull request that it has just been asked to, and closes its issues.
    pub(crate) fn merge_pull(&mut self, result: fn(Composition) -> EffectResult) {
        let effects = self.effects();
        let [Effect::Merge { composition, number, .. }] = &effects[..] else {
            panic!("{effects:?}")
        };
        for issue in self.tracker.issues.values_mut() {
            if issue.pull.take_if(|pull| pull.number == *number).is_some() {
                issue.ready = None;
                issue.merged_as = Some(composition.commit.clone());
            }
        }
        self.answer(result(composition.clone()));
    }
}
