//! A bare repository that agb owns, in a format that it chose. One process uses it at a time.

mod changelog;
mod changes;
mod conventions;
mod handles;
mod history;
mod kinship;
mod loose_files;
mod pack;
mod replay;
mod reverts;
pub(crate) mod scan;
mod signing;
mod submodules;
mod tags;
pub(crate) mod trees;
pub(crate) mod upkeep;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agb_model::{Branch, Commit};
use anyhow::{Context, Result};
use backon::{ConstantBuilder, Retryable};
use git2::{ErrorCode, Oid, Repository};
use tokio::sync::{Mutex, MutexGuard, RwLock};

pub use self::changes::{FileChange, Version};
use self::handles::{Handles, LIBGIT2_CONFIG};
pub use self::history::LogEntry;
pub use self::pack::{Pack, Trust};
pub use self::replay::Replay;
use self::scan::Scans;
pub use self::signing::Signer;
pub(crate) use self::submodules::Submodule;
pub(crate) use self::tags::parse_tags;
pub use self::tags::{Tags, digest_of_tags};
use crate::command::Git;
use crate::{LargeFiles, disk};

const TRACKING: &str = "refs/agb/heads/";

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
    scans: Scans,
}

impl Mirror {
    /// Opens the mirror at `path`, creating it if there is none. Share it by cloning: a second
    /// `open` would remove the first one's locks as those of a crashed process.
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
            scans: Scans::default(),
        }));
        disk::put(&path.join(LIBGIT2_CONFIG.0), LIBGIT2_CONFIG.1.as_bytes())?;
        fs::create_dir_all(mirror.large_files().objects())?;
        mirror.clear_leftovers()?;
        Ok(mirror)
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    pub(crate) fn objects(&self) -> PathBuf {
        self.path().join("objects")
    }

    /// The content of its Git LFS files.
    pub fn large_files(&self) -> LargeFiles {
        LargeFiles::in_git_dir(self.path())
    }

    /// Hold this lock from asking what the mirror has until what it lacked has arrived.
    pub async fn lock_fetches(&self) -> MutexGuard<'_, ()> {
        self.0.fetching.lock().await
    }

    pub(crate) async fn lock_worktree_list(&self) -> MutexGuard<'_, ()> {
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

    /// All its refs but the tags.
    pub async fn refs(&self) -> Result<BTreeMap<String, Commit>> {
        self.with_repo(|repo| {
            let named = |found: git2::Reference| {
                Some((
                    history::lossy(found.name_bytes()),
                    found.target()?.to_string().parse().ok()?,
                ))
            };
            let refs = repo.references()?.flatten().filter(|found| !found.is_tag());
            Ok(refs.filter_map(named).collect())
        })
        .await
    }

    pub async fn set_ref(&self, name: &str, commit: &Commit) -> Result<()> {
        let commit = oid(commit.as_str())?;
        let _lock = self.0.naming.read().await;
        let write = || {
            let name = name.to_owned();
            self.with_repo(move |repo| Ok(repo.reference(&name, commit, true, "").map(drop)?))
        };
        // A fetch or a repack holds a ref's lock for a moment.
        let is_locked = |error: &anyhow::Error| {
            error
                .downcast_ref::<git2::Error>()
                .is_some_and(|error| error.code() == ErrorCode::Locked)
        };
        let backoff =
            ConstantBuilder::new().with_delay(Duration::from_millis(20)).with_max_times(100);
        write.retry(backoff).when(is_locked).await
    }

    /// Where the mirror keeps the last tip that it saw of a branch.
    pub fn tracking_ref(branch: &Branch) -> String {
        // Slashes are escaped, so that `a` can replace `a/b` when the owner renames a branch.
        format!("{TRACKING}{}", branch.as_str().replace('%', "%25").replace('/', "%2f"))
    }

    /// Where the mirror keeps a commit that was composed for a build to start from. It is kept as
    /// long as rescued work is.
    pub fn footing_ref(commit: &Commit) -> String {
        format!("refs/rescue/footing-{commit}")
    }

    /// The branch that was last seen at `commit`, or else any that the mirror follows.
    pub async fn branch_at(&self, commit: &Commit) -> Result<Option<Branch>> {
        let refs = self.refs().await?;
        let tips = refs.iter().filter_map(|(name, tip)| Some((name.strip_prefix(TRACKING)?, tip)));
        let name = tips.min_by_key(|(_, tip)| *tip != commit).map(|(name, _)| name);
        Ok(name.map(|name| name.replace("%2f", "/").replace("%25", "%").parse()).transpose()?)
    }

    pub(crate) fn git(&self, subcommand: &'static str) -> Git {
        Git::isolated(self.path(), subcommand).env("GIT_DIR", self.path())
    }

    pub(crate) async fn with_repo<T: Send + 'static>(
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

/// Builds the mirror in a temporary folder and renames that, so that a crash leaves no mirror or a
/// whole one.
async fn create(path: &Path) -> Result<()> {
    let parent = path.parent().context("it has no parent folder")?;
    fs::create_dir_all(parent)?;
    let draft = tempfile::tempdir_in(parent)?;
    Git::isolated(draft.path(), "init")
        .args(["--quiet", "--bare", "--template=", "--object-format=sha1", "."])
        .env("GIT_DEFAULT_REF_FORMAT", "files")
        .run()
        .await?;
    fs::write(draft.path().join(upkeep::LAST_GC), "")?;
    for written in ["HEAD", "config"] {
        fs::File::open(draft.path().join(written))?.sync_all()?;
    }
    fs::rename(draft.keep(), path)?;
    Ok(fs::File::open(parent)?.sync_all()?)
}

pub(crate) fn oid(hash: &str) -> Result<Oid> {
    Ok(Oid::from_str(hash)?)
}
