//! The coordinator's mirror of each repository that it has work on.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use agb_git::Mirror;
use agb_model::RepoId;
use anyhow::Result;
use tokio::sync::{Mutex, MutexGuard};

/// The folder to which a mirror is moved before it is deleted.
const TRASH: &str = "doomed";

pub(crate) struct Repos {
    dir: PathBuf,
    open: Mutex<BTreeMap<RepoId, Arc<Repo>>>,
}

pub(crate) struct Repo {
    pub(crate) mirror: Mirror,
    landings: Mutex<()>,
}

impl Repos {
    pub(crate) fn new(dir: PathBuf) -> Self {
        Self { dir, open: Mutex::default() }
    }

    pub(crate) fn path_of(&self, id: &RepoId) -> PathBuf {
        self.dir.join(format!("{id}.git"))
    }

    pub(crate) async fn get(&self, id: &RepoId) -> Result<Arc<Repo>> {
        let mut open = self.open.lock().await;
        if let Some(repo) = open.get(id) {
            return Ok(repo.clone());
        }
        let mirror = Mirror::open(&self.path_of(id)).await?;
        let repo = Arc::new(Repo { mirror, landings: Mutex::default() });
        open.insert(id.clone(), repo.clone());
        Ok(repo)
    }

    /// Returns the mirrors that are on disk, whether or not this process has opened them.
    pub(crate) fn stored(&self) -> Vec<RepoId> {
        let names =
            fs::read_dir(&self.dir).into_iter().flatten().flatten().map(|entry| entry.file_name());
        names.filter_map(|name| name.to_str()?.strip_suffix(".git")?.parse().ok()).collect()
    }

    /// Removes a mirror that nobody has open. `is_wanted` is awaited while nobody can open it.
    pub(crate) async fn remove_unless(
        &self,
        id: &RepoId,
        is_wanted: impl Future<Output = Result<bool>>,
    ) -> Result<()> {
        let mut open = self.open.lock().await;
        if open.get(id).is_some_and(|repo| Arc::strong_count(repo) > 1) || is_wanted.await? {
            return Ok(());
        }
        open.remove(id);
        // It is moved away whole, so that a crash cannot leave half a mirror that passes for a
        // whole one.
        let trash = self.dir.join(TRASH);
        fs::create_dir_all(&trash)?;
        Ok(fs::rename(self.path_of(id), trash.join(id.as_str()))?)
    }

    /// Frees the space of the mirrors that have been removed.
    pub(crate) async fn delete_removed(&self) -> Result<()> {
        let trash = self.dir.join(TRASH);
        Ok(tokio::task::spawn_blocking(move || agb_git::remove_folder(&trash)).await??)
    }
}

impl Repo {
    /// Nothing lands while this lock is held, so what is seen of the destination stays true.
    pub(crate) async fn lock_landings(&self) -> MutexGuard<'_, ()> {
        self.landings.lock().await
    }
}
