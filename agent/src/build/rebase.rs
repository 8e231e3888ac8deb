//! Resumes earlier work on a base that has moved. Git resolves what it can, then the project's
//! generator does, and a builder gets only what is left.

use agb_model::{Cause, Commit};

use super::{Attempt, RoundStart};
use crate::fault::Result;
use crate::job::shell::Script;

impl Attempt<'_> {
    pub(super) async fn resume_earlier_work(&self) -> Result<RoundStart> {
        let feedback =
            self.build.feedback.clone().filter(|failure| failure.cause != Cause::TooVague);
        let mut situation = RoundStart { feedback, ..RoundStart::default() };
        let mirror = &self.workspace.mirror;
        let Some(start) = &self.build.start else { return Ok(situation) };
        if mirror.has(start).await? {
            let built_on = mirror.parent_of(start).await?;
            if mirror.is_in(&built_on, &self.base).await? {
                situation.conflicts = self.shell.worktree.apply(start).await?;
            } else {
                // What it was built on may have been rejected, and git would bring that back as part
                // of this work's side of a conflict.
                let (rest, conflicts) = mirror.rebase_clean_files(start, &self.base).await?;
                self.shell.worktree.apply(&rest).await?;
                situation.conflicts = conflicts;
                situation.set_aside_from = Some(start.clone());
            }
            situation.has_work = true;
            situation.changed = mirror.changed_files(start).await?;
            self.shell.assignment.report_files(situation.changed.clone());
            if built_on != self.base {
                let resolved = self.regenerate().await?;
                situation.conflicts.retain(|file| !resolved.contains(file));
            }
        }
        Ok(situation)
    }

    /// Runs the generator, if there is one, and returns the files that it has cleanly rewritten.
    /// One that fails leaves nothing behind, and the gates or the builder take it from there.
    pub(super) async fn regenerate(&self) -> Result<Vec<String>> {
        let Some(generator) = &self.task.check_policy.generator else { return Ok(Vec::new()) };
        let Some(before) = self.commit_on(&self.base).await? else { return Ok(Vec::new()) };
        let script = Script::new(generator, self.task.gates.longest_timeout());
        if let Some(failure) = self.shell.run("generator", script, |_, _| {}).await?.failure {
            self.shell.assignment.log_note(failure);
            self.shell.worktree.stage(&self.base, &before).await?;
            return Ok(Vec::new());
        }
        let mirror = &self.workspace.mirror;
        let Some(step) = self.commit_on(&before).await? else { return Ok(Vec::new()) };
        let mut rewritten = mirror.changed_files(&step).await?;
        if let Some(whole) = self.commit_on(&self.base).await? {
            let marked = mirror.files_with_conflict_markers(&whole).await?;
            rewritten.retain(|file| !marked.contains(file));
        }
        Ok(rewritten.into_iter().collect())
    }

    async fn commit_on(&self, parent: &Commit) -> Result<Option<Commit>> {
        let tree = self.worktree_tree().await?;
        Ok(self.workspace.commit(&tree, parent, &self.task.slug).await?)
    }
}
