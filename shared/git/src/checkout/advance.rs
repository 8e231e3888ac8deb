//! Moving the base forward in the owner's checkout, so that a crash at any step can be finished.
//!
//! The compare-and-swap of the ref is the commit point. Before it, the new files and index are
//! written to a staging folder, and nothing that the owner can see has changed. After it, they must
//! be put in place, or git would show the landing as a staged reversal. [`Checkout::recover`] does
//! that after a crash, as often as it takes.

use std::path::PathBuf;
use std::time::Duration;

use agb_model::text::listing;
use agb_model::{Branch, Commit, TreeGuard};
use anyhow::{Context, Result, ensure};
use backon::{ConstantBuilder, Retryable};

use super::intent::{Intent, Move};
use super::touched::Touched;
use super::{Checkout, Obstacle};
use crate::command::{Git, error_message};
use crate::{Mirror, disk};

#[derive(Debug, PartialEq)]
pub enum Advance {
    /// The base has the commit, now or from an earlier try.
    Landed,
    BaseMoved,
    Obstructed(Obstacle),
}

impl Checkout {
    /// Moves `base` from `from` to `to`, a commit of `mirror`, and the checkout with it.
    pub async fn advance(
        &self,
        mirror: &Mirror,
        base: &Branch,
        from: &Commit,
        to: &Commit,
        guard: &TreeGuard,
    ) -> Result<Advance> {
        let mut intent = Intent::acquire(&self.git_dir).await?;
        if !self.settle(&intent).await? {
            return Ok(Advance::Obstructed(Obstacle::Locked));
        }
        intent.clear()?;
        let step = Move { base: base.clone(), from: from.clone(), to: to.clone() };
        let advance = self.land(&mut intent, mirror, &step, guard).await;
        let advance = advance.inspect_err(|_| _ = self.clear_stage())?;
        self.conclude(intent)?;
        Ok(advance)
    }

    /// Finishes or undoes a landing that a crash interrupted. Call it before judging the tree.
    pub async fn recover(&self) -> Result<()> {
        if !Intent::is_left_in(&self.git_dir) {
            return Ok(());
        }
        let intent = Intent::acquire(&self.git_dir).await?;
        ensure!(self.settle(&intent).await?, Obstacle::Locked);
        self.conclude(intent)
    }

    async fn land(
        &self,
        intent: &mut Intent,
        mirror: &Mirror,
        step: &Move,
        guard: &TreeGuard,
    ) -> Result<Advance> {
        let Move { base, from, to } = step;
        if self.tip(base).await?.as_ref() != Some(from) {
            let contains =
                self.git("merge-base").args(["--is-ancestor", to.as_str(), &base.full_ref()]);
            let has_landed = contains.output().await?.status.success();
            return Ok(if has_landed { Advance::Landed } else { Advance::BaseMoved });
        }
        if let Some(obstacle) = self.obstacle(base, guard).await? {
            return Ok(Advance::Obstructed(obstacle));
        }
        self.copy_large_files(mirror, from, to).await?;
        self.fetch_from(mirror, to.as_str()).await?;

        intent.write(step)?;
        let touched = self.touched(step).await?;
        let advance = self.swap(intent, step, &touched).await?;
        if advance == Advance::Landed {
            self.install_stage(intent, &touched).await.with_context(|| unfollowed(step))?;
        }
        Ok(advance)
    }

    /// Finishes the move that `intent` records, if its ref had moved. It returns false if that has
    /// to wait because the owner's git holds the index.
    async fn settle(&self, intent: &Intent) -> Result<bool> {
        let Some(step) = intent.read()? else { return Ok(true) };
        if intent.holds_index() {
            self.remove_ref_locks(&step.base).await?;
        }
        if self.tip(&step.base).await?.as_ref() == Some(&step.to)
            && self.current_branch().await?.as_ref() == Some(&step.base)
        {
            if !intent.lock_index(&step)? {
                return Ok(false);
            }
            let followed = self.catch_up(intent, &step).await.with_context(|| unfollowed(&step));
            followed.inspect_err(|_| _ = self.clear_stage())?;
        }
        Ok(true)
    }

    /// Moves the ref, if the files will be able to follow.
    async fn swap(&self, intent: &Intent, step: &Move, touched: &[Touched]) -> Result<Advance> {
        let Move { base, from, to } = step;
        if !intent.lock_index(step)? {
            return Ok(Advance::Obstructed(Obstacle::Locked));
        }
        // The owner may have switched or committed just before the lock was taken.
        if self.current_branch().await?.as_ref() != Some(base) {
            return Ok(Advance::BaseMoved);
        }
        self.copy_index(intent).await?;
        if let Some(what) = self.in_the_way(intent, step, touched).await? {
            return Ok(Advance::Obstructed(Obstacle::InTheWay(what)));
        }
        self.stage(intent, step).await?;
        let swap =
            self.locked_git(intent, "update-ref")?.args(["-m", "agb: land", &base.full_ref()]);
        match swap.args([to.as_str(), from.as_str()]).run().await {
            Ok(()) => Ok(Advance::Landed),
            Err(_) if self.tip(base).await?.is_none_or(|tip| tip != *from && tip != *to) => {
                Ok(Advance::BaseMoved)
            }
            Err(error) => Err(error),
        }
    }

    async fn in_the_way(
        &self,
        intent: &Intent,
        step: &Move,
        touched: &[Touched],
    ) -> Result<Option<String>> {
        let displaced = self.displaced(intent, touched).await?;
        let displaced: Vec<_> = displaced.iter().map(|path| path.display()).collect();
        if !displaced.is_empty() {
            return Ok(Some(format!("untracked {} would be overwritten", listing(&displaced))));
        }
        let try_out = async || self.read_tree(intent, step)?.arg("--dry-run").output().await;
        let mut trial = try_out().await?;
        if !trial.status.success() {
            self.refresh_literally(intent).await?;
            trial = try_out().await?;
        }
        Ok((!trial.status.success()).then(|| error_message(&trial).replace("error: ", "")))
    }

    /// Brings the files and the index to where the ref already is, from wherever a try left them.
    async fn catch_up(&self, intent: &Intent, step: &Move) -> Result<()> {
        self.copy_index(intent).await?;
        self.refresh_literally(intent).await?;
        self.stage(intent, step).await?;
        let touched = self.touched(step).await?;
        self.reveal_edits(intent, &touched).await?;
        self.install_stage(intent, &touched).await
    }

    async fn copy_index(&self, intent: &Intent) -> Result<()> {
        disk::remove(&self.index_copy().with_extension("lock"))?;
        disk::copy_index(&self.git_dir.join("index"), &self.index_copy())?;
        self.refresh(intent)?.run().await
    }

    /// Git reports a file as edited if its attributes would convert it, even when it is byte for
    /// byte what is committed. With no attributes, it sees that the file is unchanged.
    async fn refresh_literally(&self, intent: &Intent) -> Result<()> {
        const EMPTY_TREE: &str = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";
        let refresh = self.refresh(intent)?.env("GIT_ATTR_SOURCE", EMPTY_TREE);
        refresh.config("core.autocrlf", "false").run().await
    }

    pub(super) fn refresh(&self, intent: &Intent) -> Result<Git> {
        Ok(self.locked_git(intent, "update-index")?.args(["-q", "--unmerged", "--refresh"]))
    }

    /// Removes the locks of a git that was killed while it moved `base`.
    async fn remove_ref_locks(&self, base: &Branch) -> Result<()> {
        let shared = self.root.join(self.git("rev-parse").arg("--git-common-dir").text().await?);
        let mut locks = vec![
            self.git_dir.join("HEAD.lock"),
            self.git_dir.join("reftable/tables.list.lock"),
            shared.join("reftable/tables.list.lock"),
            shared.join(format!("{}.lock", base.full_ref())),
        ];
        // The owner's git may hold one of them, but only for a moment. A lock that stays is stale.
        let all_released = || {
            locks.retain(|lock| lock.exists());
            std::future::ready(if locks.is_empty() { Ok(()) } else { Err(()) })
        };
        let backoff =
            ConstantBuilder::new().with_delay(Duration::from_millis(25)).with_max_times(40);
        _ = all_released.retry(backoff).await;
        Ok(locks.iter().try_for_each(|lock| disk::remove(lock))?)
    }

    fn conclude(&self, intent: Intent) -> Result<()> {
        let copy = self.index_copy();
        disk::remove(&copy.with_extension("lock"))?;
        disk::remove(&copy)?;
        self.clear_stage()?;
        intent.finish()
    }

    pub(super) fn read_tree(&self, intent: &Intent, step: &Move) -> Result<Git> {
        let git = self.locked_git(intent, "read-tree")?;
        Ok(git.args(["-m", "-u", step.from.as_str(), step.to.as_str()]))
    }

    /// Prepares git to work on the index's copy. It holds the intent's lock even if this process is
    /// killed.
    pub(super) fn locked_git(&self, intent: &Intent, subcommand: &'static str) -> Result<Git> {
        Ok(self.git(subcommand).env("GIT_INDEX_FILE", self.index_copy()).stdin(intent.share()?))
    }

    pub(super) fn index_copy(&self) -> PathBuf {
        self.git_dir.join("agb-index")
    }
}

fn unfollowed(step: &Move) -> String {
    format!("{} has moved, but its files could not follow", step.base)
}
