//! Gathers the pictures of a finished change: before and after, the gates', and the builder's.

use std::collections::BTreeSet;

use agb_model::{Artifacts, Commit};

use super::Attempt;
use crate::disk::workspace::Purpose;
use crate::fault::Result;
use crate::gates::Concurrency;
use crate::job::artifacts::Harvest;
use crate::job::shell::Script;
use crate::link::transfer;
use crate::set_up::{self, with_own_environment};

impl Attempt<'_> {
    /// Hands the pictures of `commit` to the coordinator. No fault in them is held against the change.
    pub(super) async fn gather_pictures(
        &self,
        commit: &Commit,
        of_gates: Harvest,
        of_builder: Harvest,
    ) -> Result<Option<Box<Artifacts>>> {
        let mut all = self.before_and_after(commit).await?;
        all.absorb("builder", of_builder);
        all.absorb("gates", of_gates);
        if all.is_empty() {
            return Ok(None);
        }
        let Harvest { files, left_out } = all;
        let mut artifacts =
            Artifacts { commit: None, files: files.keys().cloned().collect(), left_out };
        if !files.is_empty() {
            let (agent, assignment) = (self.shell.agent, self.shell.assignment);
            let mirror = &self.workspace.mirror;
            let kept = mirror.commit_files(files).await?;
            assignment
                .unless_stopped(transfer::upload_files(agent, assignment.id, mirror, &kept))
                .await??;
            artifacts.commit = Some(kept);
        }
        Ok(Some(Box::new(artifacts)))
    }

    /// Runs the `screenshot` command on the base and on `commit`, and keeps the pictures that differ.
    async fn before_and_after(&self, commit: &Commit) -> Result<Harvest> {
        let mut pairs = Harvest::default();
        let Some(command) = &self.task.check_policy.screenshot else { return Ok(pairs) };
        let mut before = self.screenshot(command, &self.base, Artifacts::BEFORE).await?;
        let mut after = self.screenshot(command, commit, Artifacts::AFTER).await?;
        let names: BTreeSet<_> = before.files.keys().chain(after.files.keys()).cloned().collect();
        // They are added pair by pair, so that a lack of room costs whole pairs.
        for name in names {
            let [old, new] = [&mut before, &mut after].map(|side| side.files.remove(&name));
            if old == new {
                pairs.leave_out(&name, "it is the same before and after");
                continue;
            }
            for (folder, content) in [(Artifacts::AFTER, new), (Artifacts::BEFORE, old)] {
                let files = content.map(|content| (name.clone(), content)).into_iter().collect();
                pairs.absorb(folder, Harvest { files, left_out: Vec::new() });
            }
        }
        pairs.absorb(Artifacts::BEFORE, before);
        pairs.absorb(Artifacts::AFTER, after);
        Ok(pairs)
    }

    async fn screenshot(&self, command: &str, commit: &Commit, side: &str) -> Result<Harvest> {
        let claim = self.shell.agent.workspaces.claim(&self.task.repo, Purpose::Check, None);
        let mut runner = self.gate_runner(&claim);
        let shell = runner.check_out(commit).await?;
        let mut harvest = Harvest::default();
        let mut failure = set_up::for_gates(&shell, self.task, &self.base, commit).await?.failure;
        if failure.is_none() {
            // The command is likely to start a server on a fixed port.
            let turn = shell.agent.gate_lock.enter(Concurrency::Alone);
            let _turn = shell.assignment.unless_stopped(turn).await?;
            let line = with_own_environment(command, shell.worktree.path());
            let script = Script::new(&line, self.task.gates.longest_timeout());
            let result = shell.run("the screenshot command", script, |_, _| {}).await?;
            harvest = result.artifacts;
            failure = result.failure;
        }
        match failure {
            Some(failure) => harvest.leave_out(side, &shell.assignment.masked(failure).summary),
            None if harvest.is_empty() => {
                harvest.leave_out(side, "the screenshot command left no file")
            }
            None => {}
        }
        Ok(harvest)
    }
}
