//! The folders for worktrees and temporary files, which agents keep outside their machine's folder.

use std::fs;
use std::path::{Path, PathBuf};

use super::Machine;

impl Machine {
    /// The outside folders whose link in a home has a name that ends in `ending`.
    pub(crate) fn folders_outside(&self, ending: &str) -> Vec<PathBuf> {
        folders_of(&self.dir, ending)
    }

    /// The agent's mirror of the repository that `worktree` belongs to.
    pub(crate) fn mirror_of(&self, worktree: &Path) -> PathBuf {
        let repo = worktree.parent().unwrap().file_name().unwrap();
        self.dir.join("agb/agent/work").join(repo).join("mirror.git")
    }
}

/// Removes the folders of all the homes under its path when it is dropped.
pub(super) struct Outside(pub(super) PathBuf);

impl Drop for Outside {
    fn drop(&mut self) {
        folders_of(&self.0, "").iter().for_each(|folder| _ = agb_git::remove_folder(folder));
    }
}

fn folders_of(dir: &Path, ending: &str) -> Vec<PathBuf> {
    let entries = ["/var/tmp", "/tmp"].into_iter().flat_map(fs::read_dir).flatten().flatten();
    let is_own = |folder: &PathBuf| {
        fs::read_link(folder.join(".home"))
            .is_ok_and(|link| link.starts_with(dir) && link.to_string_lossy().ends_with(ending))
    };
    entries.map(|entry| entry.path()).filter(is_own).collect()
}
