//! Decides whose fault it is that a commit fails a gate: its own, its base's, or nobody's.

use std::time::Duration;

use agb_model::text::listing;
use agb_model::{Cause, Commit, Failure, GateResult};

use super::baseline::BaselineKind;
use super::{BaselineScope, Concurrency, GateRun, GateRunner, Tests};
use crate::checks::{FileKinds, own_name};
use crate::confinement::KEPT_FROM;
use crate::fault::Result;

const MAX_LISTED_FAILURES: usize = 30;

/// How a commit did in its gates.
pub(crate) struct GateOutcome {
    pub(crate) runs: Vec<GateRun>,
    pub(crate) results: Vec<GateResult>,
    pub(crate) failure: Option<Failure>,
}

/// How a gate's failure relates to the same gate on the base.
#[derive(Clone, Copy, PartialEq)]
enum Blame {
    New,
    /// The gate has only failures that the base has too, and every test that ran on the base has
    /// run.
    Inherited,
    /// The gate fails on the base too, and neither run names a test.
    Unclear,
    /// The gate ran out of time, and takes over half of its time limit on the base.
    Slow,
}

/// What a failing commit is compared with.
struct Reference {
    baseline: Vec<GateRun>,
    time_limits: Vec<Duration>,
    excuses_base_failures: bool,
    /// The base's text of the files with tests that the commit edits or removes. Other checks
    /// decide whether the commit may drop a test from those.
    edited_tests: Vec<String>,
}

impl GateRunner<'_> {
    /// Runs the gates on a commit. After a failure they run again, alone, before anybody is blamed.
    pub(crate) async fn try_gates(
        &mut self,
        commit: &Commit,
        scope: BaselineScope,
    ) -> Result<GateOutcome> {
        let first = self.gate_once(commit, scope).await?;
        self.follow_up(commit, first).await
    }

    /// A batch that fails is bisected, so it gets no second run unless its base may excuse it.
    pub(crate) async fn try_batch(&mut self, commit: &Commit) -> Result<GateOutcome> {
        let runs = self.gate_once(commit, BaselineScope::SamePlatform).await?;
        if let Some(last) = runs.last().filter(|run| run.failure.is_some())
            && !(self.task.check_policy.excuses_base_failures()
                && self.reference(commit).await?.blame(runs.len() - 1, last) == Blame::Inherited)
        {
            return Ok(GateOutcome { failure: last.failure.clone(), results: Vec::new(), runs });
        }
        self.follow_up(commit, runs).await
    }

    /// Compares the first `runs` on a commit with its base, and runs the gates again where that is
    /// needed.
    async fn follow_up(&mut self, commit: &Commit, mut runs: Vec<GateRun>) -> Result<GateOutcome> {
        let gates = &self.task.gates.0;
        let results =
            |runs: &[GateRun]| runs.iter().zip(gates).map(|(run, gate)| run.result(gate)).collect();
        if runs.iter().all(|run| run.failure.is_none()) {
            return Ok(GateOutcome { results: results(&runs), runs, failure: None });
        }
        let reference = self.reference(commit).await?;
        // A pull request may fail in the same tests as its base, since it makes nothing worse and
        // says so. That does not hold if no test has run at all.
        let is_excused = |index: usize, run: &GateRun| {
            reference.excuses_base_failures
                && reference.blame(index, run) == Blame::Inherited
                && !run.errors.has_run_nothing
        };
        let unexcused = |runs: &[GateRun]| {
            (0..runs.len()).find(|&at| runs[at].failure.is_some() && !is_excused(at, &runs[at]))
        };
        if unexcused(&runs).is_none() && runs.len() < gates.len() {
            runs = self.run_gates(commit, Concurrency::Any, is_excused).await?;
        }
        if let Some(at) = unexcused(&runs)
            && (runs[at].ran_concurrently || reference.blame(at, &runs[at]) == Blame::New)
        {
            runs = self.confirm(commit, &runs, is_excused).await?;
        }
        if runs.iter().any(|run| run.was_flaky) {
            self.assignment.log_note("that was a flake, and costs nothing");
        }

        let mut results: Vec<GateResult> = results(&runs);
        for (index, (run, result)) in runs.iter().zip(&mut results).enumerate() {
            if reference.blame(index, run) == Blame::Inherited {
                result.inherited_failures =
                    run.failed_tests().take(MAX_LISTED_FAILURES).cloned().collect();
            }
        }
        let failure =
            unexcused(&runs).and_then(|at| reference.attribute(at, &runs[at], &results[at]));
        if failure.is_none() {
            self.share(commit, runs.clone(), BaselineKind::OfChange).await?;
        }
        Ok(GateOutcome { runs, results, failure })
    }

    async fn reference(&mut self, commit: &Commit) -> Result<Reference> {
        let baseline = self.baseline(BaselineScope::ThisMachine).await?;
        let mirror = self.mirror();
        let mut edited_tests = Vec::new();
        if baseline.iter().any(|run| run.failure.is_some()) {
            let kinds = FileKinds::new(&self.task.check_policy)?;
            for path in mirror.files_between(&self.base, commit).await? {
                if kinds.is_test(&path) || path.ends_with(".rs") {
                    edited_tests.extend(mirror.read_file(&self.base, &path).await?);
                }
            }
        }
        let time_limits = self.task.gates.0.iter().map(|gate| gate.timeout).collect();
        let excuses_base_failures = self.task.check_policy.excuses_base_failures();
        Ok(Reference { baseline, time_limits, excuses_base_failures, edited_tests })
    }
}

impl Reference {
    fn blame(&self, index: usize, run: &GateRun) -> Blame {
        let is_unnamed =
            |run: &GateRun| run.failure.is_some() && run.failed_tests().next().is_none();
        match self.baseline.get(index) {
            Some(base) if run.has_timed_out && base.time > self.time_limits[index] / 2 => {
                Blame::Slow
            }
            Some(base) if run.fails_only_like(base) && self.shortfall(run, base).is_none() => {
                Blame::Inherited
            }
            Some(base) if !run.has_timed_out && is_unnamed(run) && is_unnamed(base) => {
                Blame::Unclear
            }
            _ => Blame::New,
        }
    }

    /// Describes the tests that ran on the base and not in `run`, unless the commit's own edits
    /// explain that.
    fn shortfall(&self, run: &GateRun, base: &GateRun) -> Option<String> {
        let now = run.tests.as_ref()?;
        let before = base.tests.as_ref()?;
        let names = now.passed.iter().chain(&now.failed).map(|name| own_name(name));
        let ran: std::collections::HashSet<_> = names.collect();
        let is_lost = |name: &&String| {
            let name = own_name(name);
            !ran.contains(name) && !self.edited_tests.iter().any(|text| text.contains(name))
        };
        let lost: Vec<_> = before.passed.iter().filter(is_lost).collect();
        let count = |tests: &Tests| tests.counts.passed.saturating_add(tests.counts.failed);
        if !lost.is_empty() {
            Some(format!("tests no longer run: {}", listing(&lost)))
        } else if self.edited_tests.is_empty() && count(now) < count(before) {
            Some(format!("{} tests ran, and {} on the base", count(now), count(before)))
        } else {
            None
        }
    }

    fn attribute(&self, index: usize, run: &GateRun, result: &GateResult) -> Option<Failure> {
        let failure = run.failure.as_ref()?;
        let is_blocked = |run: &GateRun| {
            run.failure.as_ref().is_some_and(|failure| failure.summary.contains(KEPT_FROM))
        };
        let (cause, summary) = match self.blame(index, run) {
            // Only the owner's settings can fix that.
            Blame::Unclear | Blame::Inherited
                if is_blocked(run) && self.baseline.get(index).is_some_and(is_blocked) =>
            {
                (Cause::Machine, failure.summary.clone())
            }
            Blame::Unclear
                if lacks_program(run, result)
                    && self.baseline.get(index).is_some_and(|base| lacks_program(base, result)) =>
            {
                (Cause::Machine, format!("{failure}; install that program, or correct the gate"))
            }
            Blame::Inherited => {
                let gate = &result.name;
                let tests = listing(&result.inherited_failures);
                (Cause::BaseRed, format!("the {gate} gate fails on the base too, in {tests}"))
            }
            Blame::Unclear if self.excuses_base_failures => {
                (Cause::BaseRed, format!("{failure}, as it does on the base"))
            }
            Blame::Slow => (
                Cause::GateTimedOut,
                format!("{failure}, and the base takes over half of that here"),
            ),
            // A plan's gate may well be one that only its tickets can make pass.
            Blame::New | Blame::Unclear => match self.new_failures(index, run) {
                Some(new) => (failure.cause, format!("{failure}; the base fails too, but {new}")),
                None => return Some(failure.clone()),
            },
        };
        Some(Failure::new(cause, summary).with_evidence(&failure.evidence))
    }

    /// Describes how a run fails beyond its red base, since the builder sees both kinds of failure
    /// in one output.
    fn new_failures(&self, index: usize, run: &GateRun) -> Option<String> {
        let base = self.baseline.get(index).filter(|base| base.failed_tests().next().is_some())?;
        let is_new = |name: &&String| base.failed_tests().all(|known| known != *name);
        let mut new: Vec<_> = run.failed_tests().filter(is_new).collect();
        if new.is_empty() {
            new = run.errors.beyond(&base.errors);
        }
        match new.is_empty() {
            true => self.shortfall(run, base),
            false => Some(format!("this is new: {}", listing(&new))),
        }
    }
}

/// Returns whether the shell could not find a program that the gate's own line names. A path may be
/// that of a script which a ticket is to write.
fn lacks_program(run: &GateRun, gate: &GateResult) -> bool {
    let Some(failure) = run.failure.as_ref().filter(|_| run.status == Some(127)) else {
        return false;
    };
    let programs = gate.command.split([' ', ';', '&', '|', '(']);
    programs.filter(|word| !word.is_empty() && !word.contains('/')).any(|word| {
        ["not found", "command not found"]
            .iter()
            .any(|end| failure.evidence.contains(&format!(": {word}: {end}")))
    })
}
