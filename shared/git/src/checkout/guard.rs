//! Whether the owner's checkout is fit to land work in.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agb_model::text::{listing, one_line};
use agb_model::{Branch, TreeGuard};
use anyhow::Result;

use super::Checkout;
use crate::command::records;

#[derive(Debug, Clone, PartialEq)]
pub enum Obstacle {
    DetachedHead {
        base: Branch,
    },
    OtherBranch {
        base: Branch,
        current: Branch,
    },
    /// A merge or the like is half done.
    Unfinished(&'static str),
    Dirty(Vec<String>),
    /// Landing would overwrite local edits, as these words say.
    InTheWay(String),
    /// Another git process has the index.
    Locked,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DetachedHead { base } => {
                write!(f, "the checkout is on a detached HEAD; run `git switch {base}`")
            }
            Self::OtherBranch { base, current } => {
                write!(
                    f,
                    "the base {base} is not checked out, {current} is; run `git switch {base}`"
                )
            }
            Self::Unfinished(what) => {
                write!(f, "the checkout is in the middle of a {what}; finish or abort it")
            }
            Self::Dirty(files) => write!(
                f,
                "the checkout has uncommitted changes ({}); commit or stash them",
                listing(files),
            ),
            Self::InTheWay(what) => write!(f, "local edits are in the way: {what}"),
            Self::Locked => f.write_str("another git process holds the checkout's index.lock"),
        }
    }
}

impl Checkout {
    /// What, if anything, forbids landing on `base` now.
    pub async fn obstacle(&self, base: &Branch, guard: &TreeGuard) -> Result<Option<Obstacle>> {
        // First, because a rebase detaches HEAD, and switching is not the way out of it.
        if let Some(what) = self.unfinished().await? {
            return Ok(Some(Obstacle::Unfinished(what)));
        }
        let base = base.clone();
        match self.current_branch().await? {
            None => return Ok(Some(Obstacle::DetachedHead { base })),
            Some(current) if current != base => {
                return Ok(Some(Obstacle::OtherBranch { base, current }));
            }
            Some(_) => {}
        }
        if guard.allow_dirty {
            return Ok(None);
        }
        let files = self.uncommitted(guard).await?;
        Ok((!files.is_empty()).then_some(Obstacle::Dirty(files)))
    }

    async fn unfinished(&self) -> Result<Option<&'static str>> {
        const REFS: [(&str, &str); 2] =
            [("CHERRY_PICK_HEAD", "cherry-pick"), ("REVERT_HEAD", "revert")];
        const FILES: [(&str, &str); 4] = [
            ("rebase-apply/applying", "`git am`"),
            ("rebase-apply", "rebase"),
            ("rebase-merge", "rebase"),
            ("MERGE_HEAD", "merge"),
        ];
        let has = |file: &str| self.git_dir.join(file).exists();
        if let Some((_, what)) = FILES.into_iter().chain(REFS).find(|(file, _)| has(file)) {
            return Ok(Some(what));
        }
        if has("reftable") {
            for (name, what) in REFS {
                let ask = self.git("rev-parse").args(["--verify", "--quiet", name]);
                if ask.optional().await?.is_some() {
                    return Ok(Some(what));
                }
            }
        }
        Ok(None)
    }

    /// The files with uncommitted changes, untracked ones included, that `guard` does not excuse.
    pub async fn uncommitted(&self, guard: &TreeGuard) -> Result<Vec<String>> {
        let options = ["--porcelain", "-z", "--no-renames", "--untracked-files=all"];
        let status = self.git("status").args(options).bytes().await?;
        let paths = records(&status).filter_map(|record| record.get("XY ".len()..));
        Ok(paths
            .map(|path| Path::new(OsStr::from_bytes(path)))
            .filter(|path| !guard.excused.iter().any(|excused| path.starts_with(excused)))
            .map(|path| one_line(&path.to_string_lossy(), 200))
            .collect())
    }
}
