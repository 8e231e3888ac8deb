//! Whether the owner's checkout is fit to land work in.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agb_model::text::{listing, one_line};
use agb_model::{Branch, TreeGuard};
use anyhow::Result;
use git2::{ObjectType, Oid};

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
    /// Landing would overwrite local edits, which the text describes.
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
    /// What prevents landing on `base` now, if anything does.
    pub async fn obstacle(&self, base: &Branch, guard: &TreeGuard) -> Result<Option<Obstacle>> {
        // This is checked first, because a rebase detaches HEAD and switching is not the way out of
        // it.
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
    /// Submodules do not count, since no landing changes one.
    pub async fn uncommitted(&self, guard: &TreeGuard) -> Result<Vec<String>> {
        let options = ["--porcelain=v2", "-z", "--no-renames", "--untracked-files=all"];
        let status = self.git("status").args(options).arg("--ignore-submodules=all");
        let status = status.bytes().await?;
        let mut changes: Vec<_> = records(&status).filter_map(Change::parse).collect();
        changes.retain(|change| !guard.excused.iter().any(|path| change.path.starts_with(path)));
        let untouched = self.untouched(&changes).await?;
        let changed = changes.iter().filter(|change| !untouched.contains(&change.path));
        Ok(changed.map(|change| one_line(&change.path.to_string_lossy(), 200)).collect())
    }

    /// Which of `changes` are byte for byte as they are committed, or as git checks them out. Git
    /// lists such a file if its attributes would convert it, as `eol=lf` does to CRLF.
    async fn untouched<'a>(&self, changes: &[Change<'a>]) -> Result<HashSet<&'a Path>> {
        let edit = |change: &Change<'a>| Some((change.path, change.edited_blob?));
        let edits: Vec<_> = changes.iter().filter_map(edit).collect();
        if edits.is_empty() {
            return Ok(HashSet::new());
        }
        let fresh = tempfile::tempdir()?;
        let write = self.git("checkout-index").arg(format!("--prefix={}/", fresh.path().display()));
        let list: Vec<_> = edits.iter().map(|(path, _)| path.as_os_str().as_bytes()).collect();
        // A file that could not be written counts as edited.
        write.args(["-z", "--stdin"]).input(list.join(&0)).output().await?;
        let hash = |file: PathBuf| Oid::hash_file(ObjectType::Blob, file).ok();
        let is_same = |(path, blob): &(&Path, Oid)| {
            let on_disk = hash(self.root.join(path));
            on_disk.is_some()
                && (on_disk == Some(*blob) || on_disk == hash(fresh.path().join(path)))
        };
        Ok(edits.into_iter().filter(is_same).map(|(path, _)| path).collect())
    }
}

/// A record of `git status --porcelain=v2`.
struct Change<'a> {
    path: &'a Path,
    /// Its blob in the index, if it is a regular file of which only the unstaged content differs.
    edited_blob: Option<Oid>,
}

impl<'a> Change<'a> {
    fn parse(record: &'a [u8]) -> Option<Self> {
        let field_count = match record.first()? {
            b'?' => 2,
            b'1' => 9,
            b'u' => 11,
            _ => return None,
        };
        let fields: Vec<_> = record.splitn(field_count, |byte| *byte == b' ').collect();
        let edited_blob = match fields[..] {
            [b"1", b".M", _, _, old_mode, mode, _, blob, _]
                if old_mode == mode && mode.starts_with(b"100") =>
            {
                str::from_utf8(blob).ok().and_then(|blob| blob.parse().ok())
            }
            _ => None,
        };
        Some(Self { path: Path::new(OsStr::from_bytes(fields.last()?)), edited_blob })
    }
}
