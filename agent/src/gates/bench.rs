//! The worktree in which commits are judged. No builder ever runs in it, so nothing that a builder
//! leaves outside its commit can sway a gate.

use std::env::consts::{ARCH, OS};

use agb_git::{Mirror, Worktree};
use agb_model::text::listing;
use agb_model::{Cause, Commit, Failure, GateResult, Task};

use super::baseline::Baseline;
use super::{GateRun, Origin};
use crate::assignment::Assignment;
use crate::fault::{Fault, Result};
use crate::shell::Shell;
use crate::workspace::{Claim, Workspace};
use crate::{Site, set_up};

const MAX_LISTED_FAILURES: usize = 30;

pub(crate) struct Bench<'a> {
    pub(crate) site: &'a Site,
    pub(crate) assignment: &'a Assignment,
    pub(crate) task: &'a Task,
    pub(crate) base: Commit,
    pub(super) baseline: Option<Baseline>,
    workspace: &'a Workspace,
    claim: &'a Claim<'a>,
    worktree: Option<Worktree>,
}

/// How a commit did in its gates.
pub(crate) struct Trial {
    pub(crate) runs: Vec<GateRun>,
    pub(crate) results: Vec<GateResult>,
    pub(crate) failure: Option<Failure>,
}

/// What a gate's failure owes to the base.
#[derive(Clone, Copy, PartialEq)]
enum Blame {
    New,
    /// The same tests fail there.
    Inherited,
    /// The gate fails there too, and neither run names a test.
    Unclear,
    /// It ran out of time, and takes over half of that time there.
    Slow,
}

impl<'a> Bench<'a> {
    pub(crate) fn new(
        (site, assignment, task): (&'a Site, &'a Assignment, &'a Task),
        workspace: &'a Workspace,
        claim: &'a Claim<'a>,
        base: Commit,
    ) -> Self {
        Self { site, assignment, task, base, baseline: None, workspace, claim, worktree: None }
    }

    pub(crate) fn platform() -> String {
        format!("{OS}-{ARCH}")
    }

    pub(crate) fn mirror(&self) -> &'a Mirror {
        &self.workspace.mirror
    }

    pub(crate) async fn check_out(&mut self, commit: &Commit) -> Result<Shell<'_>> {
        let worktree = match self.worktree.take() {
            Some(worktree) => worktree.stage(commit, commit).await.map(|()| worktree)?,
            None => self.workspace.prepare(self.claim, commit).await?,
        };
        Ok(Shell::new(self.site, self.assignment, self.worktree.insert(worktree)))
    }

    /// Runs the gates on a commit, and again if one newly fails.
    pub(crate) async fn try_gates(&mut self, commit: &Commit, origin: Origin) -> Result<Trial> {
        let first = self.gate_once(commit, origin).await?;
        self.follow_up(commit, first).await
    }

    /// What the `first` runs on a commit come to, beside its base.
    async fn follow_up(&mut self, commit: &Commit, first: Vec<GateRun>) -> Result<Trial> {
        let task = self.task;
        let results = |runs: &[GateRun]| {
            runs.iter().zip(&task.gates.0).map(|(run, gate)| run.result(gate)).collect()
        };
        let Some(failed) = first.iter().position(|run| run.failure.is_some()) else {
            return Ok(Trial { results: results(&first), runs: first, failure: None });
        };
        let baseline = self.baseline(Origin::ThisMachine).await?;
        let blame = |index: usize, run: &GateRun| {
            blame(run, baseline.get(index), task.gates.0[index].timeout)
        };
        // A pull request may be red as its base is, since it makes nothing worse and says so.
        let is_excused = |index, run: &GateRun| {
            task.standard.is_for_tracker && blame(index, run) == Blame::Inherited
        };
        let runs = match blame(failed, &first[failed]) == Blame::New
            || is_excused(failed, &first[failed])
        {
            true => self.run_gates(commit, is_excused).await?,
            false => first,
        };

        let mut trial = Trial { results: results(&runs), failure: None, runs: Vec::new() };
        for (index, (run, result)) in runs.iter().zip(&mut trial.results).enumerate() {
            result.was_flaky = index == failed && run.failure.is_none();
            let Some(failure) = run.failure.clone() else { continue };
            if blame(index, run) == Blame::Inherited {
                result.inherited_failures =
                    run.failed_tests().take(MAX_LISTED_FAILURES).cloned().collect();
            }
            if !is_excused(index, run) {
                trial.failure = Some(self.attribute(failure, blame(index, run), result));
            }
        }
        if trial.results.iter().any(|result| result.was_flaky) {
            self.assignment.say("that was a flake, and costs nothing");
        }
        if trial.failure.is_none() {
            self.share(commit, runs.clone()).await?;
        }
        Ok(Trial { runs, ..trial })
    }

    /// A batch that fails is bisected, so it gets no second run unless its base may excuse it.
    pub(crate) async fn try_batch(&mut self, commit: &Commit) -> Result<Option<Failure>> {
        let runs = self.gate_once(commit, Origin::AnyOfItsKind).await?;
        let Some(last) = runs.last().filter(|run| run.failure.is_some()) else { return Ok(None) };
        if self.task.standard.is_for_tracker {
            let baseline = self.baseline(Origin::ThisMachine).await?;
            if baseline.get(runs.len() - 1).is_some_and(|base| last.fails_only_like(base)) {
                return Ok(self.follow_up(commit, runs).await?.failure);
            }
        }
        Ok(last.failure.clone())
    }

    /// The first gate that fails on `commit` other than as it does in `reference`, and its index.
    pub(crate) async fn new_failure(
        &mut self,
        commit: &Commit,
        reference: &[GateRun],
    ) -> Result<Option<(usize, GateRun)>> {
        let is_known = |index: usize, run: &GateRun| {
            reference.get(index).is_some_and(|it| run.fails_only_like(it))
        };
        let mut runs = self.run_gates(commit, is_known).await?.into_iter().enumerate();
        Ok(runs.next_back().filter(|(index, run)| run.failure.is_some() && !is_known(*index, run)))
    }

    /// In order, up to a failure that `goes_on` does not pass over. A set-up that fails counts as
    /// the first gate, or on the base as the machine's fault.
    pub(crate) async fn run_gates(
        &mut self,
        commit: &Commit,
        goes_on: impl Fn(usize, &GateRun) -> bool,
    ) -> Result<Vec<GateRun>> {
        let (task, is_base) = (self.task, *commit == self.base);
        let (shell, mut runs) = (self.check_out(commit).await?, Vec::new());
        match set_up::ensure(&shell, task, commit, commit).await? {
            Some(failure) if is_base => {
                return Err(Fault(Failure { cause: Cause::Machine, ..failure }));
            }
            Some(failure) => {
                let base = self.base.clone();
                set_up::ensure_for_base(&self.check_out(&base).await?, task, &base).await?;
                return Ok(vec![GateRun::failed(failure)]);
            }
            None => {}
        }
        for (index, gate) in task.gates.0.iter().enumerate() {
            let run = super::run(&shell, gate).await?;
            let is_last = run.failure.is_some() && !goes_on(index, &run);
            runs.push(run);
            if is_last {
                break;
            }
        }
        Ok(runs)
    }

    fn attribute(&self, failure: Failure, blame: Blame, result: &GateResult) -> Failure {
        let (cause, summary) = match blame {
            Blame::Inherited => {
                let (gate, tests) = (&result.name, listing(&result.inherited_failures));
                (Cause::BaseRed, format!("the {gate} gate fails on the base too, in {tests}"))
            }
            Blame::Unclear if self.task.standard.is_for_tracker => {
                (Cause::BaseRed, format!("{failure}, as it does on the base"))
            }
            Blame::Slow => (
                Cause::GateTimedOut,
                format!("{failure}, and the base takes over half of that here"),
            ),
            // A plan's gate may well be one that only its tickets can make pass.
            Blame::New | Blame::Unclear => return failure,
        };
        Failure::new(cause, summary).with_evidence(&failure.evidence)
    }
}

fn blame(run: &GateRun, base: Option<&GateRun>, time_limit: std::time::Duration) -> Blame {
    let is_unnamed = |run: &GateRun| run.failure.is_some() && run.failed_tests().next().is_none();
    match base {
        Some(base) if run.has_timed_out && base.time > time_limit / 2 => Blame::Slow,
        Some(base) if run.fails_only_like(base) => Blame::Inherited,
        Some(base) if !run.has_timed_out && is_unnamed(run) && is_unnamed(base) => Blame::Unclear,
        _ => Blame::New,
    }
}
