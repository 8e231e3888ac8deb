//! Telling a checkout of a mirror's own project from any other folder.

use std::path::{Path, PathBuf};

use git2::Repository;

use super::Mirror;

/// How far back from a checkout's HEAD a commit is looked for that the mirror has.
const MAX_COMMITS: usize = 500;

impl Mirror {
    /// The root of the checkout that `path` is in, if that shares history with this mirror.
    pub fn checkout_around(&self, path: &Path) -> Option<PathBuf> {
        let root = path.ancestors().find(|folder| folder.join(".git").exists())?;
        let (mirror, checkout) =
            (Repository::open(self.path()).ok()?, Repository::open(root).ok()?);
        let mut history = checkout.revwalk().ok()?;
        history.push_head().ok()?;
        let mut commits = history.take(MAX_COMMITS).flatten();
        commits.any(|commit| mirror.find_commit(commit).is_ok()).then(|| root.to_owned())
    }
}
