//! Runs the gates in a worktree of their own. No builder ever runs in it, and each run starts from
//! what a fresh clone would hold after set-up.

use std::env::consts::{ARCH, OS};
use std::time::Duration;

use agb_git::{Mirror, Worktree};
use agb_model::{Commit, Task};

use super::baseline::Baseline;
use super::{Company, GateRun, concurrency};
use crate::disk::workspace::{Claim, Workspace};
use crate::fault::Result;
use crate::job::shell::Shell;
use crate::task::assignment::Assignment;
use crate::{Site, registries, set_up};

/// The seconds that gates which find their port taken wait for the machine's builders, before each
/// new try.
const BUILDER_WAITS_S: [u64; 7] = [1, 4, 15, 60, 240, 600, 900];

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
        Ok(Shell::new(self.site, self.assignment, self.task, self.worktree.insert(worktree)))
    }

    /// Checks out `commit` for a planner or a reviewer, with nothing left of an earlier call. It is
    /// set up if the model can run commands. If set-up fails, the model can still read.
    pub(crate) async fn for_model(&mut self, commit: &Commit) -> Result<Shell<'_>> {
        let (task, base) = (self.task, self.base.clone());
        let shell = self.check_out(commit).await?;
        if shell.site.sandbox()?.is_some()
            && let Some(failure) = set_up::for_gates(&shell, task, &base, commit).await?.failure
        {
            shell.assignment.say(failure);
        }
        Ok(shell)
    }

    /// Returns the first gate that fails on `commit` in a way that it does not in `reference`, with
    /// its index.
    pub(crate) async fn new_failure(
        &mut self,
        commit: &Commit,
        company: Company,
        reference: &[GateRun],
    ) -> Result<Option<(usize, GateRun)>> {
        let is_known = |index: usize, run: &GateRun| {
            reference.get(index).is_some_and(|known| run.fails_only_like(known))
        };
        let mut runs = self.run_gates(commit, company, is_known).await?.into_iter().enumerate();
        Ok(runs.next_back().filter(|(index, run)| run.failure.is_some() && !is_known(*index, run)))
    }

    /// Runs the gates again, alone, after the `first` runs on a commit have failed. A gate that does
    /// better now is marked as flaky.
    pub(super) async fn confirm(
        &mut self,
        commit: &Commit,
        first: &[GateRun],
        goes_on: impl Fn(usize, &GateRun) -> bool,
    ) -> Result<Vec<GateRun>> {
        let mut second = self.run_gates(commit, Company::Alone, goes_on).await?;
        for (earlier, run) in first.iter().zip(&mut second) {
            let is_better = run.failure.is_none()
                || run.fails_only_like(earlier) && !earlier.fails_only_like(run);
            run.was_flaky = earlier.failure.is_some() && is_better;
            if run.was_flaky && earlier.was_crowded {
                self.remember_solitude()?;
            }
        }
        Ok(second)
    }

    /// Runs the gates in order, up to the first failure for which `goes_on` is false. A set-up that
    /// fails counts as the first gate, or on the base as the machine's fault.
    ///
    /// Runs that found a port taken while other jobs were about do not count, even if they passed:
    /// their tests may have talked to another worktree's server.
    pub(crate) async fn run_gates(
        &mut self,
        commit: &Commit,
        mut company: Company,
        goes_on: impl Fn(usize, &GateRun) -> bool,
    ) -> Result<Vec<GateRun>> {
        let (mut waits, mut has_clashed) = (BUILDER_WAITS_S.into_iter(), false);
        loop {
            let mut builders = self.site.traffic.builders();
            let runs = self.run_once(commit, company, &goes_on).await?;
            let Some(clash) = runs.iter().find(|run| run.errors.has_port_clash) else {
                if has_clashed {
                    self.remember_solitude()?;
                }
                return Ok(runs);
            };
            let had_builders = builders.has_changed()? || *builders.borrow() > 0;
            if clash.was_crowded {
                self.assignment.say("a port was taken, so the gates run again, alone");
            } else if had_builders
                && clash.failure.is_some()
                && let Some(seconds) = waits.next()
            {
                self.assignment.say("a port was taken, and a builder on this machine may have it");
                let gone = async { _ = builders.wait_for(|count| *count == 0).await };
                let pause = tokio::time::timeout(Duration::from_secs(seconds), gone);
                _ = self.assignment.unless_stopped(pause).await?;
            } else {
                return Ok(runs);
            }
            (company, has_clashed) = (Company::Alone, true);
        }
    }

    async fn run_once(
        &mut self,
        commit: &Commit,
        company: Company,
        goes_on: &impl Fn(usize, &GateRun) -> bool,
    ) -> Result<Vec<GateRun>> {
        let (task, mirror, base) = (self.task, self.mirror(), self.base.clone());
        if !task.check_policy.secrets.is_empty()
            && *commit != base
            && !registries::has_seen_base(mirror, task)
        {
            // With secrets, a candidate's set-up may reach only the hosts that the base's set-up
            // has reached here. So the base is set up first.
            set_up::for_gates(&self.check_out(&base).await?, task, &base, &base)
                .await?
                .blame_machine()?;
        }
        let shell = self.check_out(commit).await?;
        let set_up = set_up::for_gates(&shell, task, &base, commit).await?;
        if *commit == base {
            set_up.blame_machine()?;
        } else if let Some(failure) = set_up.failure {
            set_up::for_gates(&self.check_out(&base).await?, task, &base, &base)
                .await?
                .blame_machine()?;
            return Ok(vec![GateRun::failed(failure)]);
        }

        let company = if concurrency::needs_solitude(mirror) { Company::Alone } else { company };
        let slot = shell.assignment.unless_stopped(shell.site.traffic.enter(company)).await?;
        let mut runs = Vec::new();
        for (index, gate) in task.gates.0.iter().enumerate() {
            let mut run = super::run(&shell, gate).await?;
            run.was_crowded = slot.has_had_company();
            let is_last = run.failure.is_some() && !goes_on(index, &run);
            runs.push(run);
            if is_last {
                break;
            }
        }
        Ok(runs)
    }

    fn remember_solitude(&self) -> Result<()> {
        if !concurrency::needs_solitude(self.mirror()) {
            self.assignment.say("this project's gates now run one at a time on this machine");
        }
        Ok(concurrency::remember_solitude(self.mirror())?)
    }
}
