//! A bare repository that agb owns, in a format that it chose. One process uses it at a time.

mod changes;
mod handles;
mod history;
mod kinship;
mod pack;
mod trees;
pub(crate) mod upkeep;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agb_model::{Branch, Commit};
use anyhow::{Context, Result};
use git2::{ErrorCode, Oid, Repository};
use tokio::sync::{Mutex, MutexGuard, RwLock};

pub use self::changes::{FileChange, Version};
use self::handles::{Handles, LIBGIT2_CONFIG};
pub use self::history::Replay;
pub use self::pack::{Pack, Trust};
use crate::command::Git;

#[derive(Clone)]
pub struct Mirror(Arc<Shared>);

struct Shared {
    path: PathBuf,
    /// Concurrent fetches fail on each other's ref locks, and would bring the same objects twice.
    fetching: Mutex<()>,
    /// Guards the list of worktrees, from which `git gc` prunes an entry that is half written.
    registering: Mutex<()>,
    /// Keeps a new ref from a folder that `git pack-refs` is about to remove.
    naming: RwLock<()>,
    tidying: Mutex<()>,
    handles: Handles,
}

impl Mirror {
    /// Opens the mirror at `path`, making it if there is none. Clone the result; a second `open`
    /// would take the locks of the first for those of a crashed process.
    pub async fn open(path: &Path) -> Result<Self> {
        let path = &std::path::absolute(path)?;
        if !path.join("HEAD").exists() {
            create(path).await.with_context(|| format!("could not create {}", path.display()))?;
        }
        let mirror = Self(Arc::new(Shared {
            path: path.to_owned(),
            fetching: Mutex::default(),
            registering: Mutex::default(),
            naming: RwLock::default(),
            tidying: Mutex::default(),
            handles: Handles::default(),
        }));
        mirror.clear_leftovers()?;
        Ok(mirror)
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Hold this from asking what the mirror has until what it lacked has arrived.
    pub async fn fetch_turn(&self) -> MutexGuard<'_, ()> {
        self.0.fetching.lock().await
    }

    pub(crate) async fn registration_turn(&self) -> MutexGuard<'_, ()> {
        self.0.registering.lock().await
    }

    pub async fn has(&self, commit: &Commit) -> Result<bool> {
        let commit = oid(commit.as_str())?;
        self.with_repo(move |repo| Ok(repo.find_commit(commit).is_ok())).await
    }

    pub async fn resolve(&self, name: &str) -> Result<Option<Commit>> {
        let name = name.to_owned();
        self.with_repo(move |repo| match repo.refname_to_id(&name) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            found => Ok(Some(found?.to_string().parse()?)),
        })
        .await
    }

    pub async fn refs(&self) -> Result<BTreeMap<String, Commit>> {
        self.with_repo(|repo| {
            let named = |it: git2::Reference| {
                Some((history::lossy(it.name_bytes()), it.target()?.to_string().parse().ok()?))
            };
            Ok(repo.references()?.flatten().filter_map(named).collect())
        })
        .await
    }

    pub async fn set_ref(&self, name: &str, commit: &Commit) -> Result<()> {
        let (name, commit) = (name.to_owned(), oid(commit.as_str())?);
        let _turn = self.0.naming.read().await;
        self.with_repo(move |repo| {
            // A fetch or a repack holds a ref's lock for a moment.
            let mut tries_left = 100;
            loop {
                match repo.reference(&name, commit, true, "") {
                    Err(error) if error.code() == ErrorCode::Locked && tries_left > 0 => {
                        tries_left -= 1;
                        std::thread::sleep(Duration::from_millis(20));
                    }
                    result => return Ok(result.map(drop)?),
                }
            }
        })
        .await
    }

    /// Where the mirror keeps the last tip that it saw of a branch.
    pub fn tracking_ref(branch: &Branch) -> String {
        // Flat, so that `a` can follow `a/b` when the owner renames a branch.
        format!("refs/agb/heads/{}", branch.as_str().replace('%', "%25").replace('/', "%2f"))
    }

    pub(crate) fn git(&self, subcommand: &'static str) -> Git {
        Git::new(self.path(), subcommand).env("GIT_DIR", self.path())
    }

    async fn with_repo<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Repository) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.0.clone();
        tokio::task::spawn_blocking(move || shared.handles.with(&shared.path, work)).await?
    }

    pub(crate) fn close_handles(&self) {
        self.0.handles.close_all();
    }
}

/// Builds the mirror beside its place and moves it in, so that a crash leaves none or a whole one.
async fn create(path: &Path) -> Result<()> {
    let parent = path.parent().context("it has no parent folder")?;
    fs::create_dir_all(parent)?;
    let draft = tempfile::tempdir_in(parent)?;
    Git::new(draft.path(), "init")
        .args(["--quiet", "--bare", "--template=", "--object-format=sha1", "."])
        .env("GIT_DEFAULT_REF_FORMAT", "files")
        .run()
        .await?;
    fs::write(draft.path().join(LIBGIT2_CONFIG.0), LIBGIT2_CONFIG.1)?;
    fs::write(draft.path().join(upkeep::LAST_GC), "")?;
    for written in ["HEAD", "config", LIBGIT2_CONFIG.0] {
        fs::File::open(draft.path().join(written))?.sync_all()?;
    }
    fs::rename(draft.keep(), path)?;
    Ok(fs::File::open(parent)?.sync_all()?)
}

fn oid(hash: &str) -> Result<Oid> {
    Ok(Oid::from_str(hash)?)
}
