//! The paths that a move of the base changes, and what the owner has lying where they go.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::Checkout;
use super::intent::Move;
use crate::command::records;
use crate::disk;

/// One path that a move changes.
pub(super) struct Touched {
    pub(super) path: PathBuf,
    pub(super) is_new: bool,
    /// The path as it will be, as a line for `git update-index --index-info`.
    pub(super) index_line: Vec<u8>,
}

impl Checkout {
    pub(super) async fn touched(&self, step: &Move) -> Result<Vec<Touched>> {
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

    /// The untracked files that would have to make way for new ones. Git refuses to lose most of
    /// them, but overwrites an ignored one without a word.
    pub(super) fn displaced(&self, touched: &[Touched]) -> Vec<PathBuf> {
        let (new, old): (Vec<_>, Vec<_>) = touched.iter().partition(|it| it.is_new);
        // Where the file system ignores case, a file is found under its next name already.
        let is_tracked = |path: &Path| {
            let lower = |path: &Path| path.to_string_lossy().to_lowercase();
            old.iter().any(|old| lower(&old.path) == lower(path))
        };
        let mut files: Vec<_> = new.iter().flat_map(|new| self.files_at(&new.path)).collect();
        files.dedup();
        files.retain(|file| !is_tracked(file));
        files
    }

    /// The file that is at `path` or in the place of one of its folders, or the files under it.
    pub(super) fn files_at(&self, path: &Path) -> Vec<PathBuf> {
        let mut start = PathBuf::new();
        for part in path {
            start.push(part);
            let place = self.root.join(&start);
            if !disk::is_folder(&place) {
                return place.symlink_metadata().map(|_| start).into_iter().collect();
            }
        }
        let entries = WalkDir::new(self.root.join(path)).into_iter().flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        files.filter_map(|it| Some(it.path().strip_prefix(&self.root).ok()?.to_owned())).collect()
    }
}
