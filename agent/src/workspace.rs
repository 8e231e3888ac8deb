//! The agent's mirrors, and the worktrees that its tasks take turns in.
//!
//! A worktree is reused, since a first checkout is slow and its ignored files are the build caches.
//! Checks have worktrees of their own, which no builder ever touches.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agb_git::{Mirror, Worktree};
use agb_model::{Commit, Identity, RepoId, Slug};
use anyhow::{Context, Result};
use tokio::sync::Mutex;

pub(crate) struct Workspaces {
    dir: PathBuf,
    open: Mutex<BTreeMap<RepoId, Arc<Workspace>>>,
}

/// One repository on this machine.
pub(crate) struct Workspace {
    dir: PathBuf,
    pub(crate) mirror: Mirror,
    /// The names of the worktrees that no task has, the most recently used last.
    idle: Mutex<Vec<String>>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Purpose {
    Build,
    Integration,
}

impl Purpose {
    fn prefix(self) -> &'static str {
        match self {
            Self::Build => "agb-build-",
            Self::Integration => "agb-integration-",
        }
    }
}

impl Workspaces {
    pub(crate) fn new(dir: PathBuf) -> Result<Self> {
        fs::create_dir_all(&dir).with_context(|| format!("could not create {}", dir.display()))?;
        Ok(Self { dir: dir.canonicalize()?, open: Mutex::default() })
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) async fn of(&self, repo: &RepoId) -> Result<Arc<Workspace>> {
        let mut open = self.open.lock().await;
        if let Some(workspace) = open.get(repo) {
            return Ok(workspace.clone());
        }
        let dir = self.dir.join(repo.as_str());
        let mirror = Mirror::open(&dir.join("mirror.git")).await?;
        let names =
            fs::read_dir(&dir)?.flatten().filter_map(|it| it.file_name().into_string().ok());
        let idle = Mutex::new(names.filter(|name| name.starts_with("agb-")).collect());
        let workspace = Arc::new(Workspace { dir, mirror, idle });
        open.insert(repo.clone(), workspace.clone());
        Ok(workspace)
    }
}

impl Workspace {
    /// The name of a worktree that is the caller's until `release` or `discard`.
    pub(crate) async fn claim(&self, purpose: Purpose) -> String {
        let mut idle = self.idle.lock().await;
        match idle.iter().rposition(|name| name.starts_with(purpose.prefix())) {
            Some(found) => idle.remove(found),
            None => format!("{}{:08x}", purpose.prefix(), fastrand::u32(..)),
        }
    }

    /// Makes a claimed worktree hold exactly `commit`, afresh if it is new or beyond repair.
    pub(crate) async fn prepare(&self, name: &str, commit: &Commit) -> Result<Worktree> {
        let worktree = self.worktree(name)?;
        if worktree.path().exists() {
            match worktree.reset(commit).await {
                Ok(()) => return Ok(worktree),
                Err(error) => tracing::warn!("making {name} afresh: {error:#}"),
            }
        }
        worktree.remove().await?;
        let worktree = Worktree::create(&self.mirror, &self.dir.join(name), commit).await?;
        worktree.reset(commit).await?;
        Ok(worktree)
    }

    pub(crate) async fn release(&self, name: String) {
        self.idle.lock().await.push(name);
    }

    /// Takes a worktree out of use, and leaves its files for a person to look at.
    pub(crate) async fn set_aside(&self, name: &str) -> Result<PathBuf> {
        self.idle.lock().await.retain(|idle| idle != name);
        let place = self.dir.join(format!("unsaved-{name}"));
        fs::rename(self.dir.join(name), &place)?;
        self.discard(name).await?;
        Ok(place)
    }

    pub(crate) async fn discard(&self, name: &str) -> Result<()> {
        self.idle.lock().await.retain(|idle| idle != name);
        self.worktree(name)?.remove().await
    }

    pub(crate) fn worktree(&self, name: &str) -> Result<Worktree> {
        Worktree::existing(&self.mirror, &self.dir.join(name))
    }

    /// Keeps what is in `worktree` as one commit on `base`, unless nothing differs.
    pub(crate) async fn save(
        &self,
        worktree: &Worktree,
        base: &Commit,
        slug: &Slug,
    ) -> Result<Option<Commit>> {
        let tree = worktree.snapshot().await?;
        if tree == self.mirror.tree_of(base).await? {
            return Ok(None);
        }
        // The commit that lands is composed by the coordinator, under the owner's name.
        let author = Identity { name: "agb".to_owned(), email: "agb@localhost".to_owned() };
        let commit = self.mirror.commit(&tree, base, &author, &format!("Work on {slug}\n")).await?;
        self.mirror.set_ref(&slug.rescue_ref(&commit), &commit).await?;
        Ok(Some(commit))
    }
}
