//! An independent record of what may be published.
//!
//! It knows the live fences from the lease stream alone. Work counts only if it reached the core
//! under one of them, and everything that the core stores or lands must trace back to such work.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{
    Brief, Cause, Commit, Fence, FromAgent, Outcome, Task, TaskId, ToAgent, Tree, Work,
};

use crate::work::State;
use crate::{
    Composition, Effect, EffectInput, EffectResult, LeaseChange, LeaseEvent, Output, Record,
};

#[derive(Default)]
pub(super) struct Audit {
    live: BTreeSet<Fence>,
    tasks: BTreeMap<TaskId, Task>,
    checkpoints: BTreeSet<Commit>,
    /// Each candidate, with the ticket text that it was built from.
    candidates: BTreeMap<Commit, Brief>,
    /// The finished commits that need consent and have not been given it.
    unallowed: BTreeMap<Commit, Brief>,
    /// The tree of each composed commit, and the candidate in it.
    compositions: BTreeMap<Commit, (Tree, Commit)>,
    /// Each tree that has passed a gate, with that gate's command.
    passes: BTreeSet<(Tree, String)>,
}

impl Audit {
    /// Notes a message that the core is about to get. `recent` are the current step's events.
    pub(super) fn see_message(&mut self, message: &FromAgent, recent: &[LeaseEvent]) {
        let (task, fence, progress, outcome) = match message {
            FromAgent::Progress { task, fence, progress } => (task, fence, progress, None),
            FromAgent::Finished { task, fence, progress, outcome } => {
                (task, fence, progress, Some(outcome))
            }
            _ => return,
        };
        let latest = recent.iter().rfind(|event| event.fence == *fence);
        if !latest.map_or(self.live.contains(fence), |event| event.change == LeaseChange::Granted) {
            return;
        }
        self.checkpoints.extend(progress.checkpoint.clone());
        let task = &self.tasks[task];
        match (&task.work, outcome) {
            (Work::Build(build), Some(Outcome::Candidate(commit))) => {
                self.checkpoints.insert(commit.clone());
                self.candidates.insert(commit.clone(), build.clump[0].clone());
            }
            (Work::Build(build), Some(Outcome::Failed { failure, rescued })) => {
                self.checkpoints.extend(rescued.clone());
                let finished = rescued.clone().filter(|_| failure.cause == Cause::NeedsConsent);
                self.unallowed.extend(finished.map(|commit| (commit, build.clump[0].clone())));
            }
            (Work::Check(check), Some(Outcome::Passed { .. })) => {
                let (tree, _) = &self.compositions[&check.commit];
                self.passes.insert((tree.clone(), task.gates.0[0].command.clone()));
            }
            _ => {}
        }
    }

    /// Only from now on may this commit become a candidate.
    pub(super) fn see_consent(&mut self, commit: &Commit) {
        self.candidates.extend(self.unallowed.remove_entry(commit));
    }

    pub(super) fn see_result(&mut self, job: &EffectInput, result: &EffectResult) {
        let EffectResult::Composed(bottom, above) = result else { return };
        let riders =
            job.riders.iter().zip(above).filter_map(|(job, layer)| Some((job, layer.as_ref()?)));
        for (job, layer) in [(job, bottom)].into_iter().chain(riders) {
            let Effect::Compose { candidate } = &job.effect else { continue };
            let Composition { commit, tree, .. } = layer.clone();
            // The commit may become a pull request's head, and so be fixed or merged later.
            self.checkpoints.insert(commit.clone());
            self.candidates.insert(commit.clone(), self.candidates[candidate].clone());
            self.compositions.insert(commit, (tree, candidate.clone()));
        }
    }

    pub(super) fn check_output(&mut self, output: &Output) {
        for event in &output.events {
            let is_news = match event.change {
                LeaseChange::Granted => self.live.insert(event.fence),
                _ => self.live.remove(&event.fence),
            };
            assert!(is_news, "the lease stream repeats itself: {event:?}");
        }
        for (_, message) in &output.messages {
            if let ToAgent::Grant { task, .. } = message {
                self.tasks.insert(task.id, (**task).clone());
            }
        }
        for change in &output.changes {
            let Some(Record::Ticket(ticket)) = &change.record else { continue };
            if let State::Candidate { commit } = ticket.state() {
                let is_fenced = self.candidates.contains_key(commit);
                assert!(is_fenced, "{} took a candidate under a stale fence", ticket.id);
            }
            let is_fenced = ticket.start.iter().all(|start| self.checkpoints.contains(start));
            assert!(is_fenced, "{} took a checkpoint under a stale fence", ticket.id);
        }
    }

    /// Checks an effect that is about to be performed.
    pub(super) fn check_job(&self, job: &EffectInput) {
        let has_passed =
            |tree: &Tree| self.passes.contains(&(tree.clone(), job.run.gates.0[0].command.clone()));
        let (Effect::Deliver(landing) | Effect::Merge { composition: landing, .. }) = &job.effect
        else {
            return;
        };
        // Each merge on a forge becomes the base's tip, so it is not enough that a later tree
        // passed.
        let (tree, candidate) = &self.compositions[&landing.commit];
        assert!(has_passed(tree), "{} lands a tree that was not checked", job.ticket);
        if matches!(job.effect, Effect::Deliver(_)) {
            let is_current = self.candidates[candidate].name != job.brief.name
                || self.candidates[candidate].asks_the_same_as(&job.brief);
            assert!(is_current, "what lands was built from another text");
        }
    }

    pub(super) fn has_live_fence(&self) -> bool {
        !self.live.is_empty()
    }
}
