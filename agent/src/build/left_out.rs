//! The files that a builder wrote and that are not in its commit, since the project ignores them or
//! they are named like secrets. Whoever takes the work must know, as it may be incomplete.

use std::path::Path;

use agb_model::Globs;
use tokio::task::block_in_place;
use walkdir::WalkDir;

use super::Attempt;
use crate::disk::artifacts::{has_changed_since, is_build_cache, is_installed, is_tool_output};
use crate::fault::Result;

const MAX_LISTED: usize = 50;
/// A folder with more new files than this is named in their place.
const MAX_PER_FOLDER: usize = 3;

impl Attempt<'_> {
    /// Lists the files that are not committed. Call this just after a snapshot, when every
    /// untracked file is one. The list includes what earlier attempts left out, unless it is among
    /// the `committed` files by now.
    pub(super) fn left_out(&self, committed: &[&String]) -> Result<Vec<String>> {
        let worktree = self.shell.worktree;
        let scope = self.build.scope()?;
        let mut names = self.build.left_out.clone();
        names.retain(|name| !committed.iter().any(|path| Path::new(path).starts_with(name)));
        for untracked in block_in_place(|| worktree.untracked_entries())? {
            let written = block_in_place(|| self.written_in(&untracked, &scope));
            if written.len() > MAX_PER_FOLDER {
                names.push(format!("{}/", untracked.display()));
            } else {
                names.extend(written);
            }
        }
        names.sort();
        names.dedup();
        names.truncate(MAX_LISTED);
        Ok(names)
    }

    /// Returns the files at or under `untracked` that this attempt wrote, apart from what tools leave
    /// behind. It stops looking once there are too many to list.
    fn written_in(&self, untracked: &Path, scope: &Globs) -> Vec<String> {
        let root = self.shell.worktree.path();
        let inside = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
        let may_be_work = |path: &Path| {
            let is_tools = is_installed(path) || is_build_cache(path) || is_tool_output(path);
            !is_tools || scope.names_any_in(&inside(path).to_string_lossy())
        };
        let walk = WalkDir::new(root.join(untracked)).follow_root_links(false).into_iter();
        let files = walk.filter_entry(|entry| may_be_work(entry.path())).flatten();
        let is_written =
            |status: std::fs::Metadata| !status.is_dir() && has_changed_since(&status, self.began);
        let written = files.filter(|entry| entry.metadata().is_ok_and(is_written));
        written
            .map(|entry| inside(entry.path()).display().to_string())
            .take(MAX_PER_FOLDER + 1)
            .collect()
    }
}
