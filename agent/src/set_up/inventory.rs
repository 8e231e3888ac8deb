//! The list of what set-up has made in a worktree, and the removal of all else that is untracked.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use agb_git::{Worktree, remove_folder};
use agb_model::Globs;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::disk::artifacts::{is_build_cache, is_dependency};

/// Each file and folder by its path from the worktree's root, with the step that made it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Inventory(BTreeMap<String, (usize, Status)>);

/// A file's size, mode and time of writing, or `None` for a folder. Its time of change would not
/// do: pnpm and uv link files from a store, and each further link changes that.
type Status = Option<(u64, u32, i64, i64)>;

/// The untracked files of a worktree.
pub(super) struct UntrackedFiles<'a> {
    worktree: &'a Worktree,
    /// The globs of what the project has asked to keep.
    keep: Globs,
}

/// Something untracked, by its path from the worktree's root.
enum Found {
    Entry(PathBuf, Status),
    BuildCache(PathBuf),
    Kept(PathBuf),
}

impl Inventory {
    /// Records every untracked file as it is now. Those that are new count as the output of `step`.
    pub(super) fn record(&mut self, step: usize, untracked: &UntrackedFiles) -> Result<()> {
        let earlier = std::mem::take(&mut self.0);
        for found in untracked.list()? {
            if let Found::Entry(path, status) = found {
                let path = path.to_string_lossy().into_owned();
                let maker = earlier.get(&path).map_or(step, |(maker, _)| *maker);
                self.0.insert(path, (maker, status));
            }
        }
        Ok(())
    }

    /// Returns what is gone or has changed, with the step that made it.
    pub(super) fn altered(&self, root: &Path) -> Vec<(String, usize)> {
        let altered = self.0.iter().filter(|(path, (_, status))| {
            !root.join(path).symlink_metadata().is_ok_and(|now| status_of(&now) == *status)
        });
        altered.map(|(path, (step, _))| (path.clone(), *step)).collect()
    }

    pub(super) fn files_of(&self, step: usize) -> impl Iterator<Item = &Path> {
        let own =
            self.0.iter().filter(move |(_, (maker, status))| *maker == step && status.is_some());
        own.map(|(path, _)| Path::new(path))
    }

    pub(super) fn retain(&mut self, stays: impl Fn(&Path, usize) -> bool) {
        self.0.retain(|path, (step, _)| stays(Path::new(path), *step));
    }

    fn has(&self, path: &Path) -> bool {
        self.0.contains_key(&*path.to_string_lossy())
    }
}

impl<'a> UntrackedFiles<'a> {
    pub(super) fn of(worktree: &'a Worktree, keep: &[String]) -> Result<Self> {
        Ok(Self { worktree, keep: Globs::new(keep)? })
    }

    /// Removes the untracked files, except set-up's `output`, what the project keeps, and the build
    /// caches. Returns the build caches.
    pub(super) fn remove_all_but(&self, output: &Inventory) -> Result<Vec<PathBuf>> {
        let root = self.worktree.path();
        let mut caches = Vec::new();
        let mut unwanted = Vec::new();
        let mut needed_folders = BTreeSet::new();
        for found in self.list()? {
            let kept = match found {
                Found::Entry(path, _) if !output.has(&path) => {
                    unwanted.push(path);
                    continue;
                }
                Found::BuildCache(path) => {
                    caches.push(root.join(&path));
                    path
                }
                Found::Entry(path, _) | Found::Kept(path) => path,
            };
            for folder in kept.ancestors().skip(1) {
                if !needed_folders.insert(folder.to_owned()) {
                    break;
                }
            }
        }
        let mut to_remove = unwanted.iter().filter(|path| !needed_folders.contains(*path));
        to_remove.try_for_each(|path| remove_folder(&root.join(path)))?;
        Ok(caches)
    }

    /// Lists the untracked files. A folder comes before what it holds.
    fn list(&self) -> Result<Vec<Found>> {
        let root = self.worktree.path();
        let mut found = Vec::new();
        for untracked in self.worktree.untracked_entries()? {
            let mut walk = WalkDir::new(root.join(untracked)).follow_root_links(false).into_iter();
            while let Some(entry) = walk.next() {
                // A folder that cannot be read is removed or kept whole.
                let Ok(entry) = entry else { continue };
                let path = entry.path().strip_prefix(root)?.to_owned();
                let is_folder = entry.file_type().is_dir();
                let item = if self.keep.matches(&path.to_string_lossy()) {
                    Found::Kept(path)
                } else if is_folder && !is_dependency(&path) && is_build_cache(entry.path()) {
                    Found::BuildCache(path)
                } else {
                    Found::Entry(path, status_of(&entry.metadata()?))
                };
                if is_folder && !matches!(&item, Found::Entry(..)) {
                    walk.skip_current_dir();
                }
                found.push(item);
            }
        }
        Ok(found)
    }
}

fn status_of(found: &Metadata) -> Status {
    (!found.is_dir()).then(|| (found.size(), found.mode(), found.mtime(), found.mtime_nsec()))
}
