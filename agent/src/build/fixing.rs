//! Runs the project's fixers on a round's work, so that a slip in formatting costs no model call.
//!
//! What they do to the changed files is kept, and so is what they generate from those. What they
//! would do to the base anyway is no part of the ticket, and is undone.

use std::collections::BTreeSet;

use agb_model::Commit;

use super::Attempt;
use crate::checks;
use crate::disk::workspace::Purpose;
use crate::fault::Result;
use crate::job::shell::Shell;
use crate::{fixers, set_up};

impl Attempt<'_> {
    /// Mends `work`, which the builder's worktree holds and which has the `changed` files. Returns
    /// `None` if nothing is left of it.
    pub(super) async fn fix(
        &self,
        work: Commit,
        changed: &BTreeSet<String>,
    ) -> Result<Option<Commit>> {
        if self.fixers.is_empty() {
            return Ok(Some(work));
        }
        let mirror = &self.workspace.mirror;
        let worktree = self.shell.worktree;
        let Some(fixed) = self.run_fixers(&self.shell, changed).await? else {
            worktree.stage(&self.base, &work).await?;
            return Ok(Some(work));
        };

        let touched = mirror.changed_files(&fixed).await?;
        let mut followers = &touched - changed;
        let bounds = checks::Bounds::of(self.build)?;
        followers.retain(|path| bounds.allow(path));
        if !followers.is_empty()
            && let Some(on_base) = self.fix_base(changed).await?
        {
            followers = &followers & &mirror.files_between(&on_base, &fixed).await?;
        }
        let kept = changed | &followers;
        let mut result = fixed;
        if !touched.is_subset(&kept) {
            result = mirror.with_only(&result, kept).await?;
            worktree.stage(&self.base, &result).await?;
        }
        let tree = mirror.tree_of(&result).await?;
        Ok(self.workspace.save(&tree, &self.base, &self.task.slug).await?)
    }

    /// Returns what the fixers make of the base. The builder's worktree is not used for this, since
    /// it must hold the work whenever the attempt may be cut off.
    async fn fix_base(&self, changed: &BTreeSet<String>) -> Result<Option<Commit>> {
        let claim = self.shell.agent.workspaces.claim(&self.task.repo, Purpose::Review, None);
        let mut runner = self.gate_runner(&claim);
        let shell = runner.check_out(&self.base).await?;
        set_up::for_gates(&shell, self.task, &self.base, &self.base).await?.blame_machine()?;
        shell.assignment.log_note("seeing what the fixers would change on the base");
        self.run_fixers(&shell, changed).await
    }

    /// Returns a commit of what the fixers leave, or `None` if one was cut off and may have left a
    /// file half written.
    async fn run_fixers(
        &self,
        shell: &Shell<'_>,
        changed: &BTreeSet<String>,
    ) -> Result<Option<Commit>> {
        if !fixers::run(shell, &self.fixers, changed).await? {
            return Ok(None);
        }
        let tree = shell.worktree.snapshot(&self.base, |path| changed.contains(path)).await?.tree;
        let author = agb_model::Identity::of_agb();
        Ok(Some(self.workspace.mirror.commit(&tree, &self.base, &author, "Fixed\n").await?))
    }
}
