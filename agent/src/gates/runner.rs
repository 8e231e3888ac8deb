//! Runs the gates in a worktree of their own. No builder ever runs in it, and each run starts from
//! what a fresh clone would hold after set-up.

use std::collections::HashSet;
use std::env::consts::{ARCH, OS};
use std::time::Duration;

use agb_git::{Mirror, Worktree};
use agb_model::{Commit, GateRuns, Task};

use super::baseline::Baseline;
use super::{Concurrency, GateRun, Selection, concurrency};
use crate::disk::workspace::{Claim, Workspace};
use crate::fault::Result;
use crate::job::shell::Shell;
use crate::task::assignment::Assignment;
use crate::{AgentContext, registries, set_up};

/// The seconds that gates which find their port taken wait for the machine's builders, before each
/// new try.
const BUILDER_WAITS_S: [u64; 7] = [1, 4, 15, 60, 240, 600, 900];

pub(crate) struct GateRunner<'a> {
    pub(crate) agent: &'a AgentContext,
    pub(crate) assignment: &'a Assignment,
    pub(crate) task: &'a Task,
    pub(crate) base: Commit,
    /// A rehearsal has no lease under which to share its baselines with other machines.
    pub(crate) is_rehearsal: bool,
    pub(super) baseline: Option<Baseline>,
    workspace: &'a Workspace,
    claim: &'a Claim<'a>,
    worktree: Option<Worktree>,
}

impl<'a> GateRunner<'a> {
    pub(crate) fn new(
        agent: &'a AgentContext,
        assignment: &'a Assignment,
        task: &'a Task,
        workspace: &'a Workspace,
        claim: &'a Claim<'a>,
        base: Commit,
    ) -> Self {
        Self {
            agent,
            assignment,
            task,
            base,
            is_rehearsal: false,
            baseline: None,
            workspace,
            claim,
            worktree: None,
        }
    }

    pub(crate) fn platform() -> String {
        format!("{OS}-{ARCH}")
    }

    pub(crate) fn mirror(&self) -> &'a Mirror {
        &self.workspace.mirror
    }

    /// Returns whether it has checked anything out.
    pub(crate) fn has_worktree(&self) -> bool {
        self.worktree.is_some()
    }

    pub(crate) async fn check_out(&mut self, commit: &Commit) -> Result<Shell<'_>> {
        let worktree = match self.worktree.take() {
            Some(worktree) => worktree.stage(commit, commit).await.map(|()| worktree)?,
            None => self.workspace.prepare(self.claim, commit).await?,
        };
        Ok(Shell::new(self.agent, self.assignment, self.task, self.worktree.insert(worktree)))
    }

    /// Checks out `commit` for a planner or a reviewer, with nothing left of an earlier call. It is
    /// set up if the model can run commands. If set-up fails, the model can still read.
    pub(crate) async fn for_model(&mut self, commit: &Commit) -> Result<Shell<'_>> {
        let task = self.task;
        let base = self.base.clone();
        let shell = self.check_out(commit).await?;
        if shell.agent.sandbox()?.is_some()
            && let Some(failure) = set_up::for_gates(&shell, task, &base, commit).await?.failure
        {
            shell.assignment.log_note(failure);
        }
        Ok(shell)
    }

    /// Returns the first gate that fails on `commit` in a way that it does not in `reference`, with
    /// its index. With a `selection`, only those tests are run if that settles it.
    pub(crate) async fn new_failure(
        &mut self,
        commit: &Commit,
        selection: Option<&Selection>,
        concurrency: Concurrency,
        reference: &[GateRun],
    ) -> Result<Option<(usize, GateRun)>> {
        if selection.is_some() {
            let runs = self.run_like(commit, selection, concurrency, reference).await?;
            // A failure that names no fault may be for lack of tests, or of their coverage.
            match failure_beyond(runs, reference) {
                Some((_, run)) if !run.names_fault() => {
                    self.assignment.log_note("that names no fault, so all the tests are run");
                }
                found => return Ok(found),
            }
        }
        Ok(failure_beyond(self.run_like(commit, None, concurrency, reference).await?, reference))
    }

    /// Returns whether a selection of the tests does on `commit` as it did among all of them, in
    /// `runs`. It must fail no more, run no other test, and write to no file of the commit.
    pub(crate) async fn stands_alone(
        &mut self,
        commit: &Commit,
        selection: &Selection,
        runs: &[GateRun],
    ) -> Result<bool> {
        let narrowed = self.run_like(commit, Some(selection), Concurrency::Any, runs).await?;
        let passed_in = |runs: &[GateRun]| -> HashSet<String> {
            runs.iter().flat_map(|run| &run.tests).flat_map(|tests| tests.passed.clone()).collect()
        };
        if !passed_in(&narrowed).is_subset(&passed_in(runs))
            || failure_beyond(narrowed, runs).is_some()
        {
            return Ok(false);
        }
        let Some(worktree) = &self.worktree else { return Ok(false) };
        let mut written: HashSet<_> = worktree.touched().await?.into_iter().collect();
        written.retain(|path| !selection.alters(path));
        Ok(!self.mirror().files(commit).await?.iter().any(|path| written.contains(path)))
    }

    /// Runs the gates up to the first that fails in a way that it does not in `reference`.
    async fn run_like(
        &mut self,
        commit: &Commit,
        selection: Option<&Selection>,
        concurrency: Concurrency,
        reference: &[GateRun],
    ) -> Result<Vec<GateRun>> {
        let goes_on = |index: usize, run: &GateRun| is_known(index, run, reference);
        self.run_selection(commit, selection, concurrency, goes_on).await
    }

    /// Returns a gate's failure that is new against `reference`, and that a second run confirms. That
    /// run is made alone, in case the first was a flake or a clash with other gates.
    pub(crate) async fn confirmed_new_failure(
        &mut self,
        commit: &Commit,
        selection: Option<&Selection>,
        reference: &[GateRun],
    ) -> Result<Option<GateRun>> {
        if self.new_failure(commit, selection, Concurrency::Any, reference).await?.is_none() {
            return Ok(None);
        }
        let second = self.new_failure(commit, selection, Concurrency::Alone, reference).await?;
        Ok(second.map(|(_, run)| run))
    }

    /// Runs the gates again, alone, after the `first` runs on a commit have failed. A gate that does
    /// better now is marked as flaky.
    pub(super) async fn confirm(
        &mut self,
        commit: &Commit,
        first: &[GateRun],
        goes_on: impl Fn(usize, &GateRun) -> bool,
    ) -> Result<Vec<GateRun>> {
        let mut second = self.run_gates(commit, Concurrency::Alone, goes_on).await?;
        for (earlier, run) in first.iter().zip(&mut second) {
            let is_better = run.failure.is_none()
                || run.fails_only_like(earlier) && !earlier.fails_only_like(run);
            run.was_flaky = earlier.failure.is_some() && is_better;
            if run.was_flaky && earlier.ran_concurrently {
                self.remember_to_run_alone()?;
            }
        }
        Ok(second)
    }

    /// Runs the gates in order, up to the first failure for which `goes_on` is false. A set-up that
    /// fails counts as the first gate, or on the base as the machine's fault.
    pub(crate) async fn run_gates(
        &mut self,
        commit: &Commit,
        concurrency: Concurrency,
        goes_on: impl Fn(usize, &GateRun) -> bool,
    ) -> Result<Vec<GateRun>> {
        self.run_selection(commit, None, concurrency, goes_on).await
    }

    /// Runs that found a port taken while other jobs were about do not count, even if they passed:
    /// their tests may have talked to another worktree's server.
    async fn run_selection(
        &mut self,
        commit: &Commit,
        selection: Option<&Selection>,
        mut concurrency: Concurrency,
        goes_on: impl Fn(usize, &GateRun) -> bool,
    ) -> Result<Vec<GateRun>> {
        let mut waits = BUILDER_WAITS_S.into_iter();
        let mut has_clashed = false;
        loop {
            let mut builders = self.agent.gate_lock.builders();
            let runs = self.run_once(commit, selection, concurrency, &goes_on).await?;
            let Some(clash) = runs.iter().find(|run| run.errors.has_port_clash) else {
                if has_clashed {
                    self.remember_to_run_alone()?;
                }
                return Ok(runs);
            };
            let had_builders = builders.has_changed()? || *builders.borrow() > 0;
            if clash.ran_concurrently {
                self.assignment.log_note("a port was taken, so the gates run again, alone");
            } else if had_builders
                && clash.failure.is_some()
                && let Some(seconds) = waits.next()
            {
                self.assignment
                    .log_note("a port was taken, and a builder on this machine may have it");
                let gone = async { _ = builders.wait_for(|count| *count == 0).await };
                let pause = tokio::time::timeout(Duration::from_secs(seconds), gone);
                _ = self.assignment.unless_stopped(pause).await?;
            } else {
                return Ok(runs);
            }
            concurrency = Concurrency::Alone;
            has_clashed = true;
        }
    }

    pub(super) async fn run_once(
        &mut self,
        commit: &Commit,
        selection: Option<&Selection>,
        concurrency: Concurrency,
        goes_on: &impl Fn(usize, &GateRun) -> bool,
    ) -> Result<Vec<GateRun>> {
        let task = self.task;
        let mirror = self.mirror();
        let base = self.base.clone();
        if !task.check_policy.secrets.is_empty()
            && *commit != base
            && !registries::has_seen_base(mirror, task)
        {
            // With secrets, a candidate's set-up may reach only the hosts that the base's set-up
            // has reached here. So the base is set up first.
            self.set_up_base().await?;
        }
        let shell = self.check_out(commit).await?;
        let set_up = set_up::for_gates(&shell, task, &base, commit).await?;
        if *commit == base {
            set_up.blame_machine()?;
        } else if let Some(failure) = set_up.failure {
            self.set_up_base().await?;
            return Ok(vec![GateRun::failed(failure)]);
        }

        let mut count = GateRuns::default();
        match selection {
            Some(selection) => {
                selection.alter_files(shell.worktree, commit).await?;
                count.narrowed = 1;
            }
            None if *commit == base => count.baseline = 1,
            None => count.whole = 1,
        }
        shell.assignment.count_gate_runs(count);

        let concurrency =
            if concurrency::must_run_alone(mirror) { Concurrency::Alone } else { concurrency };
        let slot =
            shell.assignment.unless_stopped(shell.agent.gate_lock.enter(concurrency)).await?;
        let mut runs = Vec::new();
        for (index, gate) in task.gates.0.iter().enumerate() {
            let narrowed = selection.map(|selection| selection.narrow(gate));
            let mut run = super::run(&shell, narrowed.as_ref().unwrap_or(gate)).await?;
            run.ran_concurrently = slot.was_shared();
            let is_last = run.failure.is_some() && !goes_on(index, &run);
            runs.push(run);
            if is_last {
                break;
            }
        }
        Ok(runs)
    }

    /// Sets up the base. A failure there is the machine's fault.
    async fn set_up_base(&mut self) -> Result<()> {
        let task = self.task;
        let base = self.base.clone();
        let shell = self.check_out(&base).await?;
        set_up::for_gates(&shell, task, &base, &base).await?.blame_machine()
    }

    pub(super) fn remember_to_run_alone(&self) -> Result<()> {
        if !concurrency::must_run_alone(self.mirror()) {
            self.assignment.log_note("this project's gates now run one at a time on this machine");
        }
        Ok(concurrency::remember_to_run_alone(self.mirror())?)
    }
}

fn is_known(index: usize, run: &GateRun, reference: &[GateRun]) -> bool {
    reference.get(index).is_some_and(|known| run.fails_only_like(known))
}

/// Returns the last of `runs` with its index, if it fails in a way that it does not in `reference`.
fn failure_beyond(runs: Vec<GateRun>, reference: &[GateRun]) -> Option<(usize, GateRun)> {
    let last = runs.into_iter().enumerate().next_back();
    last.filter(|(index, run)| run.failure.is_some() && !is_known(*index, run, reference))
}
