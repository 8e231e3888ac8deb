//! Telling a checkout of a mirror's own project from any other folder.

use std::path::{Path, PathBuf};

use git2::{Oid, Repository};

use super::Mirror;
use super::submodules::SUBMODULE_REFS;

/// How many commits back from a checkout's HEAD to look for one that the mirror has.
const MAX_COMMITS: usize = 500;

impl Mirror {
    /// The root of the checkout that `path` is in, if that shares history with this mirror's
    /// project. A submodule's checkout counts as part of the checkout around it.
    pub fn checkout_around(&self, path: &Path) -> Option<PathBuf> {
        let mut roots = path.ancestors().filter(|folder| folder.join(".git").exists()).peekable();
        roots.peek()?;
        let mirror = Repository::open(self.path()).ok()?;
        for root in roots {
            let shared = shared_commit(&mirror, root)?;
            let mut submodules = mirror.references_glob(&format!("{SUBMODULE_REFS}*")).ok()?;
            let is_submodule = submodules.any(|found| {
                let tip = found.ok().and_then(|found| found.target());
                tip.is_some_and(|tip| mirror.merge_base(tip, shared).is_ok())
            });
            if !is_submodule {
                return Some(root.to_owned());
            }
        }
        None
    }
}

fn shared_commit(mirror: &Repository, root: &Path) -> Option<Oid> {
    let checkout = Repository::open(root).ok()?;
    let mut history = checkout.revwalk().ok()?;
    history.push_head().ok()?;
    history.take(MAX_COMMITS).flatten().find(|commit| mirror.find_commit(*commit).is_ok())
}
