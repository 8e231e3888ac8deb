//! The coordinator's mirror of each repository that it has work on.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use agb_git::Mirror;
use agb_model::RepoId;
use anyhow::Result;
use tokio::sync::{Mutex, MutexGuard};

const DOOMED: &str = "doomed";

pub(crate) struct Repos {
    dir: PathBuf,
    open: Mutex<BTreeMap<RepoId, Arc<Repo>>>,
}

pub(crate) struct Repo {
    pub(crate) mirror: Mirror,
    landing: Mutex<()>,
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
        let repo = Arc::new(Repo { mirror, landing: Mutex::default() });
        open.insert(id.clone(), repo.clone());
        Ok(repo)
    }

    /// Those on disk, whether or not this process has opened them.
    pub(crate) fn stored(&self) -> Vec<RepoId> {
        let names =
            fs::read_dir(&self.dir).into_iter().flatten().flatten().map(|it| it.file_name());
        names.filter_map(|name| name.to_str()?.strip_suffix(".git")?.parse().ok()).collect()
    }

    /// Removes a mirror that nobody has open. `is_wanted` is asked when nobody can take it up.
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
        // First, so that a crash cannot leave half a mirror that passes for a whole one.
        let doomed = self.dir.join(DOOMED);
        fs::create_dir_all(&doomed)?;
        Ok(fs::rename(self.path_of(id), doomed.join(id.as_str()))?)
    }

    /// Frees the space of the mirrors that have been removed.
    pub(crate) async fn sweep(&self) -> Result<()> {
        let doomed = self.dir.join(DOOMED);
        Ok(tokio::task::spawn_blocking(move || agb_git::remove_folder(&doomed)).await??)
    }
}

impl Repo {
    /// While this is held nothing lands, so what is seen of the destination stays true.
    pub(crate) async fn turn(&self) -> MutexGuard<'_, ()> {
        self.landing.lock().await
    }
}
