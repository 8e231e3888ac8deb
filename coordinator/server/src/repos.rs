//! The coordinator's mirror of each repository that it has work on.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use agb_git::Mirror;
use agb_model::RepoId;
use anyhow::Result;
use tokio::sync::{Mutex, MutexGuard};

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

    pub(crate) async fn in_use(&self) -> Vec<Arc<Repo>> {
        self.open.lock().await.values().cloned().collect()
    }
}

impl Repo {
    /// While this is held nothing lands, so what is seen of the destination stays true.
    pub(crate) async fn turn(&self) -> MutexGuard<'_, ()> {
        self.landing.lock().await
    }
}
