//! Keeps what a job did to submodules out of the commit, and reports it.
//!
//! Such a change would need a commit in another repository, which agb may not make.

use std::collections::BTreeSet;
use std::path::PathBuf;

use agb_model::{Commit, Tree};
use anyhow::Result;
use git2::FileMode;

use super::Worktree;
use crate::mirror::{Submodule, oid, trees};

/// The submodules that a job has edited, moved, added or removed.
pub struct SubmoduleEdits {
    pub paths: Vec<String>,
    /// The changes to their files, which `git apply` takes at the top of a checkout.
    pub patch: Vec<u8>,
}

impl Worktree {
    /// Turns `tree` into one that refers to the commits of `submodules` again. Like `flat_base`,
    /// `tree` has their files in place.
    pub(super) async fn restore_submodules(
        &self,
        flat_base: &Commit,
        submodules: &[Submodule],
        tree: Tree,
    ) -> Result<(Tree, Option<SubmoduleEdits>)> {
        let outermost = submodules.iter().filter(|found| found.parent.as_os_str().is_empty());
        let outermost: Vec<_> = outermost.cloned().collect();
        let flat = oid(tree.as_str())?;
        let restored = self.mirror.with_commit(flat_base, move |repo, base| {
            let changes = trees::compare(repo, base.tree_id(), flat)?;
            let mut restored = flat;
            let mut edited = BTreeSet::new();
            for Submodule { path, commit, .. } in outermost {
                let gitlink = (oid(commit.as_str())?, FileMode::Commit);
                restored = trees::graft(repo, Some(restored), &path, gitlink)?;
                if changes.iter().any(|change| change.path().starts_with(&path)) {
                    edited.insert(path);
                }
            }
            Ok((restored, edited, changes.iter().any(|change| change.path == b".gitmodules")))
        });
        let (restored, mut edited, changes_list) = restored.await?;
        if changes_list {
            let before = self.declared_paths(flat_base.as_str()).await?;
            let after = self.declared_paths(tree.as_str()).await?;
            // Dropping the entry of a submodule that is long gone is an ordinary edit.
            let is_there = |path: &&PathBuf| self.path.join(path).symlink_metadata().is_ok();
            edited.extend(before.symmetric_difference(&after).filter(is_there).cloned());
        }
        let restored = restored.to_string().parse()?;
        if edited.is_empty() {
            return Ok((restored, None));
        }
        let diff = self.mirror.git("diff-tree").env("GIT_LITERAL_PATHSPECS", "1");
        let diff = diff.args(["--patch", "--binary", flat_base.as_str(), tree.as_str(), "--"]);
        let patch = diff.args(&edited).bytes().await?;
        let paths = edited.iter().map(|path| path.display().to_string()).collect();
        Ok((restored, Some(SubmoduleEdits { paths, patch })))
    }

    async fn declared_paths(&self, revision: &str) -> Result<BTreeSet<PathBuf>> {
        let paths = self.mirror.declared_submodules(revision).await?.into_keys();
        Ok(paths.filter(|path| path.is_relative() && path.file_name().is_some()).collect())
    }
}
