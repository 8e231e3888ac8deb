//! The paths that a move of the base changes, and the owner's files that are in their way.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use walkdir::WalkDir;

use super::Checkout;
use super::intent::{Intent, Move};
use crate::command::records;
use crate::disk;

/// One path that a move changes.
pub(super) struct Touched {
    pub(super) path: PathBuf,
    pub(super) change: Change,
}

#[derive(PartialEq)]
pub(super) enum Change {
    Added,
    Modified,
    Deleted,
}

impl Checkout {
    pub(super) async fn touched(&self, step: &Move) -> Result<Vec<Touched>> {
        let diff = self.git("diff-tree").args(["-r", "-z", "--name-status", "--no-renames"]);
        let diff = diff.args([step.from.as_str(), step.to.as_str()]).bytes().await?;
        let records: Vec<_> = records(&diff).collect();
        let parse = |[status, path]: &[&[u8]; 2]| Touched {
            path: path_of(path),
            change: match *status {
                b"A" => Change::Added,
                b"D" => Change::Deleted,
                _ => Change::Modified,
            },
        };
        Ok(records.as_chunks().0.iter().map(parse).collect())
    }

    /// The tracked files that are as the index's copy has them.
    pub(super) async fn unedited_files(&self, intent: &Intent) -> Result<HashSet<PathBuf>> {
        let list =
            self.locked_git(intent, "ls-files")?.args(["-z", "-t", "--cached", "--modified"]);
        let mut files = HashSet::new();
        // Each file is listed after a tag, and one that has changed is listed again after `C`.
        for record in records(&list.bytes().await?) {
            match record {
                [b'C', b' ', path @ ..] => _ = files.remove(&path_of(path)),
                [_, b' ', path @ ..] => _ = files.insert(path_of(path)),
                _ => bail!("git ls-files printed something unexpected"),
            }
        }
        Ok(files)
    }

    /// Makes the index's copy show edits to the touched files that git has been told not to look at.
    pub(super) async fn reveal_edits(&self, intent: &Intent, touched: &[Touched]) -> Result<()> {
        let paths: HashSet<_> = touched.iter().map(|touched| &touched.path).collect();
        let list = self.locked_git(intent, "ls-files")?.args(["-z", "-v"]).bytes().await?;
        // An ordinary file has the tag `H`.
        let flagged = records(&list).filter(|record| !record.starts_with(b"H"));
        let flagged = flagged.filter_map(|record| record.get("h ".len()..));
        let flagged: Vec<_> = flagged.filter(|path| paths.contains(&path_of(path))).collect();
        for option in ["--no-assume-unchanged", "--no-skip-worktree"] {
            let update = self.locked_git(intent, "update-index")?.args([option, "-z", "--stdin"]);
            // It prints nothing and its stdin is in use, so its stdout holds the intent's lock.
            update.input(flagged.join(&0)).stdout(intent.share()?).run().await?;
        }
        Ok(())
    }

    /// The untracked files and folders that would have to make way for new files. Git refuses to
    /// lose most of them, but silently overwrites an ignored one.
    pub(super) async fn displaced(
        &self,
        intent: &Intent,
        touched: &[Touched],
    ) -> Result<BTreeSet<PathBuf>> {
        let paths = |change| {
            touched.iter().filter(move |touched| touched.change == change).map(|found| &found.path)
        };
        let mut found: BTreeSet<_> =
            paths(Change::Added).flat_map(|path| self.occupants(path)).collect();
        if found.is_empty() {
            return Ok(found);
        }
        let tracked = self.locked_git(intent, "ls-files")?.arg("-z").bytes().await?;
        let tracked: HashSet<_> = records(&tracked).map(path_of).collect();
        let leaving: HashSet<_> =
            paths(Change::Deleted).filter(|path| tracked.contains(*path)).collect();
        // A file system that ignores letter case finds a file under its next name already.
        let leaving_files: HashSet<_> =
            leaving.iter().filter_map(|path| self.identity(path)).collect();
        found.retain(|path| {
            !leaving.contains(path)
                && self.identity(path).is_none_or(|file| !leaving_files.contains(&file))
        });
        Ok(found)
    }

    /// The device and the inode of a file that has no second hard link.
    fn identity(&self, path: &Path) -> Option<(u64, u64)> {
        let found = self.root.join(path).symlink_metadata().ok()?;
        (!found.is_dir() && found.nlink() == 1).then(|| (found.dev(), found.ino()))
    }

    /// What must go before a file can be at `path`: the file that is there or in the place of one
    /// of its folders, or the files and the empty folders of the folder that is there.
    pub(super) fn occupants(&self, path: &Path) -> Vec<PathBuf> {
        let mut start = PathBuf::new();
        for part in path {
            start.push(part);
            let place = self.root.join(&start);
            if !disk::is_folder(&place) {
                return place.symlink_metadata().map(|_| start).into_iter().collect();
            }
        }
        let mut leaves = Vec::<PathBuf>::new();
        for entry in WalkDir::new(self.root.join(path)).into_iter().flatten() {
            let Ok(found) = entry.path().strip_prefix(&self.root) else { continue };
            leaves.pop_if(|folder| found.starts_with(folder));
            leaves.push(found.to_owned());
        }
        leaves
    }
}

fn path_of(record: &[u8]) -> PathBuf {
    OsStr::from_bytes(record).into()
}
