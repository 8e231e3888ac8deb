//! Moving the base forward in the owner's checkout, so that a crash at any step can be finished.
//!
//! The compare-and-swap of the ref decides. Before it, nothing that the owner can see has changed.
//! After it the files and the index must follow, or git would show the landing as a staged
//! reversal, so [`Checkout::recover`] makes them follow however often it takes. All index work
//! happens on a copy that replaces the real one in one rename.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agb_model::text::listing;
use agb_model::{Branch, Commit, TreeGuard};
use anyhow::{Context, Result, ensure};

use super::intent::{Intent, Move};
use super::{Checkout, Obstacle};
use crate::Mirror;
use crate::command::{Git, complaint, records};
use crate::worktree::ignore_missing;

#[derive(Debug, PartialEq)]
pub enum Advance {
    /// The base has the commit, now or from an earlier try.
    Landed,
    BaseMoved,
    Obstructed(Obstacle),
}

/// One path that a move changes.
struct Touched {
    path: PathBuf,
    is_new: bool,
    /// The path as it will be, as a line for `git update-index --index-info`.
    index_line: Vec<u8>,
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
        self.recover().await?;
        if self.tip(base).await?.as_ref() != Some(from) {
            let contains =
                self.git("merge-base").args(["--is-ancestor", to.as_str(), &base.full_ref()]);
            let has_landed = contains.output().await?.status.success();
            return Ok(if has_landed { Advance::Landed } else { Advance::BaseMoved });
        }
        if let Some(obstacle) = self.obstacle(base, guard).await? {
            return Ok(Advance::Obstructed(obstacle));
        }
        self.fetch_from(mirror, to.as_str()).await?;

        let step = Move { base: base.clone(), from: from.clone(), to: to.clone() };
        let mut intent = Intent::acquire(&self.git_dir).await?;
        intent.write(&step)?;
        let advance = self.swap(&intent, &step).await?;
        if advance == Advance::Landed {
            self.follow(&intent, &step).await?;
        }
        self.conclude(intent)?;
        Ok(advance)
    }

    /// Finishes or undoes a landing that a crash interrupted. Call it before judging the tree.
    pub async fn recover(&self) -> Result<()> {
        if !Intent::is_left_in(&self.git_dir) {
            return Ok(());
        }
        let intent = Intent::acquire(&self.git_dir).await?;
        if let Some(step) = intent.read()? {
            // The owner's git was shut out all the while, so these can only be a killed child's.
            if intent.holds_index() {
                self.remove_ref_locks(&step.base).await?;
            }
            if self.tip(&step.base).await?.as_ref() == Some(&step.to)
                && self.current_branch().await?.as_ref() == Some(&step.base)
            {
                ensure!(intent.lock_index(&step)?, Obstacle::Locked);
                self.copy_index(&intent).await?;
                self.follow(&intent, &step).await?;
            }
        }
        self.conclude(intent)
    }

    /// Moves the ref, if the files will be able to follow.
    async fn swap(&self, intent: &Intent, step: &Move) -> Result<Advance> {
        let Move { base, from, to } = step;
        if !intent.lock_index(step)? {
            return Ok(Advance::Obstructed(Obstacle::Locked));
        }
        // The owner may have switched or committed just before the lock was taken.
        if self.current_branch().await?.as_ref() != Some(base) {
            return Ok(Advance::BaseMoved);
        }
        self.copy_index(intent).await?;
        if let Some(what) = self.in_the_way(intent, step).await? {
            return Ok(Advance::Obstructed(Obstacle::InTheWay(what)));
        }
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

    async fn in_the_way(&self, intent: &Intent, step: &Move) -> Result<Option<String>> {
        // Git would overwrite an ignored file without a word.
        let touched = self.touched(step).await?;
        let is_there =
            |path: &Path| self.root.join(path).symlink_metadata().is_ok_and(|it| !it.is_dir());
        let is_renamed_case = |path: &Path| {
            touched.iter().any(|old| !old.is_new && old.path.as_os_str().eq_ignore_ascii_case(path))
        };
        let new = touched.iter().filter(|it| it.is_new).map(|it| it.path.as_path());
        let taken: Vec<_> =
            new.filter(|it| is_there(it) && !is_renamed_case(it)).map(Path::display).collect();
        if !taken.is_empty() {
            return Ok(Some(format!("untracked {} would be overwritten", listing(&taken))));
        }
        let trial = self.read_tree(intent, step)?.arg("--dry-run").output().await?;
        Ok((!trial.status.success()).then(|| complaint(&trial).replace("error: ", "")))
    }

    /// Brings the files and the index to where the ref already is.
    async fn follow(&self, intent: &Intent, step: &Move) -> Result<()> {
        if self.read_tree(intent, step)?.run().await.is_err() {
            self.spare_changed_files(intent, step).await?;
            let retry = self.read_tree(intent, step)?.run().await;
            retry.with_context(|| {
                format!("{} has moved, but its files could not follow", step.base)
            })?;
        }
        fs::File::open(self.index_copy())?.sync_all()?;
        Ok(fs::rename(self.index_copy(), self.git_dir.join("index"))?)
    }

    /// Updates the index alone for each touched file that is no longer as it was. An interrupted
    /// try wrote it, and then it is right already, or the owner did, and then it is theirs.
    async fn spare_changed_files(&self, intent: &Intent, step: &Move) -> Result<()> {
        let modified =
            self.locked_git(intent, "diff-files")?.args(["-z", "--name-only"]).bytes().await?;
        let modified: HashSet<_> = records(&modified).map(OsStr::from_bytes).collect();
        let mut lines = Vec::new();
        for touched in self.touched(step).await? {
            let file = self.root.join(&touched.path);
            match file.symlink_metadata() {
                _ if !touched.is_new && !modified.contains(touched.path.as_os_str()) => {}
                // Git was killed between creating the file and filling it.
                Ok(found) if found.is_file() && found.len() == 0 => fs::remove_file(file)?,
                Ok(_) => lines.extend(touched.index_line),
                Err(_) => {}
            }
        }
        let update = self.locked_git(intent, "update-index")?.args(["-z", "--index-info"]);
        update.input(lines).run().await
    }

    async fn touched(&self, step: &Move) -> Result<Vec<Touched>> {
        let diff = self.git("diff-tree").args(["-r", "-z", "--raw", "--no-renames"]);
        let diff = diff.args([step.from.as_str(), step.to.as_str()]).bytes().await?;
        let records: Vec<_> = records(&diff).collect();
        let parse = |[change, path]: &[&[u8]; 2]| {
            // ":OLD_MODE NEW_MODE OLD_HASH NEW_HASH STATUS"
            let [_, mode, _, hash, status] = change.split(|&it| it == b' ').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let index_line = [mode, b" ", hash, b"\t", path, b"\0"].concat();
            Some(Touched {
                path: OsStr::from_bytes(path).into(),
                is_new: status == b"A",
                index_line,
            })
        };
        let touched: Option<_> = records.as_chunks().0.iter().map(parse).collect();
        touched.context("git diff-tree printed something unexpected")
    }

    async fn copy_index(&self, intent: &Intent) -> Result<()> {
        let (index, copy) = (self.git_dir.join("index"), self.index_copy());
        ignore_missing(fs::remove_file(copy.with_extension("lock")))?;
        fs::copy(&index, &copy)?;
        // Git rereads files that are as new as the index, so a newer copy would hide such edits.
        fs::File::options().write(true).open(&copy)?.set_modified(index.metadata()?.modified()?)?;
        self.locked_git(intent, "update-index")?.args(["-q", "--unmerged", "--refresh"]).run().await
    }

    async fn remove_ref_locks(&self, base: &Branch) -> Result<()> {
        for name in ["HEAD".to_owned(), base.full_ref()] {
            let path = self.git("rev-parse").args(["--git-path", &name]).text().await?;
            let lock = self.root.join(format!("{path}.lock"));
            if lock.exists() {
                fs::remove_file(lock)?;
            }
        }
        Ok(())
    }

    fn conclude(&self, intent: Intent) -> Result<()> {
        let copy = self.index_copy();
        ignore_missing(fs::remove_file(copy.with_extension("lock")))?;
        ignore_missing(fs::remove_file(copy))?;
        intent.finish()
    }

    fn read_tree(&self, intent: &Intent, step: &Move) -> Result<Git> {
        let git = self.locked_git(intent, "read-tree")?;
        Ok(git.args(["-m", "-u", step.from.as_str(), step.to.as_str()]))
    }

    /// Git on the index's copy, holding the intent's lock even if this process is killed.
    fn locked_git(&self, intent: &Intent, subcommand: &'static str) -> Result<Git> {
        Ok(self.git(subcommand).env("GIT_INDEX_FILE", self.index_copy()).stdin(intent.share()?))
    }

    fn index_copy(&self) -> PathBuf {
        self.git_dir.join("agb-index")
    }
}
