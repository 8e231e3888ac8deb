//! The agent's mirrors, and the worktrees that its tasks take turns in.
//!
//! A worktree is reused, since a first checkout is slow and its build caches are warm. Gates have
//! worktrees of their own, which no builder ever touches. The disk says which worktrees there are
//! and when each was last used; memory says only which are taken or fresh.
//!
//! Each repository has a folder among the mirrors and one under the [`WorktreeRoot`], which may be
//! the same. The second holds its worktrees, the private folder of each, and its caches, none of
//! which need last.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use agb_git::{Mirror, Upstream, Worktree};
use agb_model::{Commit, Identity, RepoId, Slug, Tree};
use anyhow::{Context, Result};
use tokio::sync::{Mutex, Notify};

use crate::disk::worktree_root::WorktreeRoot;

/// The prefix of the name of a worktree whose work could not be committed.
const UNSAVED: &str = "unsaved-";
const MIRROR: &str = "mirror.git";
const CACHES: &str = "cache";
/// What a repository's caches are called while they are being deleted.
const OLD_CACHES: &str = "old-cache";

pub(crate) struct Workspaces {
    mirrors: PathBuf,
    root: WorktreeRoot,
    open: Mutex<BTreeMap<RepoId, Arc<Workspace>>>,
    taken: std::sync::Mutex<BTreeSet<PathBuf>>,
    /// The worktrees in which nothing has run since their checkout, each with its commit.
    fresh: std::sync::Mutex<BTreeMap<PathBuf, Commit>>,
    is_short_of_disk: AtomicBool,
    used: Notify,
}

/// One repository on this machine.
pub(crate) struct Workspace {
    pub(crate) mirror: Mirror,
    /// The base that the work at hand is for.
    upstream: Option<Upstream>,
}

/// The sole right to the worktree at a path, which need not exist yet.
pub(crate) struct Claim<'a> {
    workspaces: &'a Workspaces,
    repo: RepoId,
    path: PathBuf,
    pub(crate) fresh_at: Option<Commit>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Purpose {
    Build,
    /// Checks and gates are run there on what a builder made.
    Check,
    Integration,
    /// Planners and reviewers work there, and questions are answered. What they change is thrown
    /// away.
    Review,
}

impl Purpose {
    fn prefix(self) -> &'static str {
        match self {
            Self::Build => "agb-build-",
            Self::Check => "agb-proof-",
            Self::Integration => "agb-integration-",
            Self::Review => "agb-review-",
        }
    }

    fn is_that_of(self, worktree: &Path) -> bool {
        has_prefix(worktree, self.prefix())
    }
}

/// Returns the folder for the caches of the jobs in `worktree`. What a model writes there reaches
/// no gate.
pub(crate) fn caches_of(worktree: &Worktree) -> PathBuf {
    let kind = match worktree.path() {
        path if Purpose::Build.is_that_of(path) => "build",
        path if Purpose::Review.is_that_of(path) => "review",
        _ => "check",
    };
    worktree.path().with_file_name(CACHES).join(kind)
}

impl Workspaces {
    pub(crate) fn new(dir: PathBuf) -> Result<Self> {
        fs::create_dir_all(&dir).with_context(|| format!("could not create {}", dir.display()))?;
        let mirrors = dir.canonicalize()?;
        Ok(Self {
            root: WorktreeRoot::choose(&mirrors)?,
            mirrors,
            open: Mutex::default(),
            taken: Default::default(),
            fresh: Default::default(),
            is_short_of_disk: AtomicBool::new(false),
            used: Notify::new(),
        })
    }

    pub(crate) fn root(&self) -> &WorktreeRoot {
        &self.root
    }

    /// Returns the folder of the mirrors, and that of the worktrees if it is another.
    pub(crate) fn dirs(&self) -> Vec<PathBuf> {
        let mut dirs = vec![self.mirrors.clone(), self.root.path()];
        dirs.dedup();
        dirs
    }

    pub(crate) fn repos(&self) -> BTreeSet<RepoId> {
        let folders = self.dirs().into_iter().flat_map(|dir| entries(&dir));
        let folders = folders.filter(|path| path.is_dir());
        folders.filter_map(|path| path.file_name()?.to_str()?.parse().ok()).collect()
    }

    pub(crate) async fn of(&self, repo: &RepoId) -> Result<Arc<Workspace>> {
        self.root.check()?;
        let mut open = self.open.lock().await;
        if let Some(workspace) = open.get(repo) {
            return Ok(workspace.clone());
        }
        let mirror = Mirror::open(&self.mirror_folder(repo).join(MIRROR)).await?;
        Ok(open
            .entry(repo.clone())
            .or_insert(Arc::new(Workspace { mirror, upstream: None }))
            .clone())
    }

    /// Returns the worktrees that no task has, the least recently used first.
    pub(crate) fn idle(&self) -> Vec<(RepoId, PathBuf)> {
        let of_repo = |repo: RepoId| {
            worktrees_in(&self.worktree_folder(&repo)).map(move |path| (repo.clone(), path))
        };
        let mut all: Vec<_> = self.repos().into_iter().flat_map(of_repo).collect();
        all.retain(|(_, path)| !self.taken().contains(path));
        all.sort_by_cached_key(|(_, path)| std::cmp::Reverse(age(path)));
        all
    }

    /// Returns the repositories in which a build could start without a first checkout.
    pub(crate) fn warm(&self) -> BTreeSet<RepoId> {
        let idle = self.idle().into_iter();
        idle.filter(|(_, path)| Purpose::Build.is_that_of(path)).map(|(repo, _)| repo).collect()
    }

    /// Claims an idle worktree, or else a new one. The one called `preferred` comes first, then a
    /// fresh one, and then the most recently used.
    pub(crate) fn claim(
        &self,
        repo: &RepoId,
        purpose: Purpose,
        preferred: Option<&str>,
    ) -> Claim<'_> {
        let mut idle = self.idle();
        let is_preferred = |path: &Path| preferred.is_some_and(|name| path.ends_with(name));
        idle.sort_by_key(|(_, path)| (is_preferred(path), self.fresh().contains_key(path)));
        let mut fitting =
            idle.into_iter().rev().filter(|(of, path)| of == repo && purpose.is_that_of(path));
        let new =
            || self.claim_named(repo, &format!("{}{:08x}", purpose.prefix(), fastrand::u32(..)));
        fitting.find_map(|(_, path)| self.claim_idle(repo, &path)).unwrap_or_else(new)
    }

    pub(crate) fn claim_idle(&self, repo: &RepoId, path: &Path) -> Option<Claim<'_>> {
        let is_free = self.taken().insert(path.to_owned());
        is_free.then(|| Claim {
            workspaces: self,
            repo: repo.clone(),
            path: path.to_owned(),
            fresh_at: self.fresh().remove(path),
        })
    }

    /// Claims a worktree by a name that nobody else can be using. An earlier agent may have left it
    /// beside the mirror.
    pub(crate) fn claim_named(&self, repo: &RepoId, name: &str) -> Claim<'_> {
        let left = Some(self.mirror_folder(repo).join(name)).filter(|path| path.exists());
        let path = left.unwrap_or_else(|| self.worktree_folder(repo).join(name));
        self.taken().insert(path.clone());
        Claim { workspaces: self, repo: repo.clone(), path, fresh_at: None }
    }

    /// Returns once a worktree has been given back since this last returned.
    pub(crate) async fn was_used(&self) {
        self.used.notified().await;
    }

    /// Deletes the worktrees and caches that an earlier agent left and that cannot be used: those
    /// in the wrong place, and those of which a purge may have taken a part. Their work must have
    /// been rescued.
    pub(crate) async fn clear_unusable(&self) -> Result<()> {
        let root = self.root.path();
        let is_unusable = |dir: &PathBuf| *dir != root || self.root.may_be_purged();
        for dir in self.dirs().into_iter().filter(is_unusable) {
            for repo in self.repos() {
                let folder = dir.join(repo.as_str());
                for path in worktrees_in(&folder) {
                    match self.of(&repo).await {
                        Ok(own) => Worktree::existing(&own.mirror, &path)?.remove().await?,
                        Err(_) => remove(path).await?,
                    }
                }
                remove(folder.join(CACHES)).await?;
            }
        }
        self.root.mark_intact()
    }

    /// Returns the repositories' caches, the least recently used first.
    pub(crate) fn caches(&self) -> Vec<(RepoId, PathBuf)> {
        let of_repo = |repo: RepoId| (repo.clone(), self.worktree_folder(&repo).join(CACHES));
        let mut all: Vec<_> = self.repos().into_iter().map(of_repo).collect();
        all.retain(|(_, path)| path.exists());
        all.sort_by_cached_key(|(_, path)| std::cmp::Reverse(age(path)));
        all
    }

    /// Deletes the caches of a repository, unless it has a worktree: what set-up made there may
    /// refer to them. Returns whether it did.
    pub(crate) async fn remove_caches(&self, repo: &RepoId) -> Result<bool> {
        let folder = self.worktree_folder(repo);
        remove(folder.join(OLD_CACHES)).await?;
        {
            let taken = self.taken();
            if taken.iter().any(|path| path.starts_with(&folder))
                || worktrees_in(&folder).next().is_some()
            {
                return Ok(false);
            }
            // The folder is renamed first, so that no job ever finds half a cache.
            fs::rename(folder.join(CACHES), folder.join(OLD_CACHES))?;
        }
        remove(folder.join(OLD_CACHES)).await.map(|()| true)
    }

    /// Deletes the files that were set aside more than `time` ago, and then the repository itself if
    /// it has had no worktree for that long, and so no new work.
    pub(crate) async fn expire(&self, repo: &RepoId, time: Duration) -> Result<()> {
        let home = self.mirror_folder(repo);
        let outside = self.worktree_folder(repo);
        let set_aside = || {
            let all = entries(&home).chain(entries(&outside));
            all.filter(|path| has_prefix(path, UNSAVED))
        };
        for path in set_aside().filter(|path| age(path) > time) {
            remove(path).await?;
        }
        remove(outside.join(OLD_CACHES)).await?;

        let mut open = self.open.lock().await;
        let is_in_use = open.get(repo).is_some_and(|workspace| Arc::strong_count(workspace) > 1);
        let is_empty = set_aside().chain(worktrees_in(&outside)).next().is_none();
        if !is_in_use && is_empty && age(&home) > time {
            open.remove(repo);
            // The mirror is renamed first, so that a crash cannot leave half a mirror that passes
            // for a whole one.
            fs::rename(home.join(MIRROR), home.join(format!("{UNSAVED}mirror")))?;
            remove(outside).await?;
            remove(home).await?;
        }
        Ok(())
    }

    /// Returns whether worktrees had to go for lack of room, when that was last looked at.
    pub(crate) fn is_short_of_disk(&self) -> bool {
        self.is_short_of_disk.load(Ordering::Relaxed)
    }

    pub(crate) fn set_short_of_disk(&self, is_short_of_disk: bool) {
        self.is_short_of_disk.store(is_short_of_disk, Ordering::Relaxed);
    }

    fn mirror_folder(&self, repo: &RepoId) -> PathBuf {
        self.mirrors.join(repo.as_str())
    }

    fn worktree_folder(&self, repo: &RepoId) -> PathBuf {
        self.root.path().join(repo.as_str())
    }

    fn fresh(&self) -> MutexGuard<'_, BTreeMap<PathBuf, Commit>> {
        self.fresh.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn taken(&self) -> MutexGuard<'_, BTreeSet<PathBuf>> {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Claim<'_> {
    pub(crate) fn leave_fresh(self, commit: Commit) {
        self.workspaces.fresh().insert(self.path.clone(), commit);
    }

    pub(crate) fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        // This marks the folders as recently used. If it fails, they only seem older than they are.
        let used = [self.path.clone(), self.path.with_file_name(CACHES)];
        let used = used.into_iter().filter(|_| self.path.exists());
        for path in used.chain([self.workspaces.mirror_folder(&self.repo)]) {
            _ = File::open(path).and_then(|folder| folder.set_modified(SystemTime::now()));
        }
        self.workspaces.taken().remove(&self.path);
        self.workspaces.used.notify_one();
    }
}

impl Workspace {
    /// Returns the same repository, with worktrees that show their jobs `upstream` as the base.
    pub(crate) fn following(&self, upstream: Option<Upstream>) -> Self {
        Self { mirror: self.mirror.clone(), upstream }
    }

    /// Makes a worktree hold exactly `commit`, afresh if it is new or beyond repair.
    pub(crate) async fn prepare(&self, claim: &Claim<'_>, commit: &Commit) -> Result<Worktree> {
        let worktree = self.worktree(claim)?;
        if worktree.path().exists() {
            let reset = match &claim.fresh_at {
                Some(earlier) => worktree.advance(earlier, commit).await,
                None => worktree.reset(commit).await,
            };
            match reset {
                Ok(()) => return Ok(worktree),
                Err(error) => tracing::warn!("making {} afresh: {error:#}", claim.name()),
            }
        }
        worktree.remove().await?;
        let worktree = Worktree::create(&self.mirror, &claim.path, commit).await?;
        let worktree = worktree.following(self.upstream.clone());
        worktree.reset(commit).await?;
        Ok(worktree)
    }

    /// Takes a worktree out of use, and leaves its files for a person to look at.
    pub(crate) async fn set_aside(&self, claim: &Claim<'_>) -> Result<PathBuf> {
        let name = format!("{UNSAVED}{}", claim.name());
        let move_to = |place: PathBuf| fs::rename(&claim.path, &place).map(|()| place);
        // Nothing purges the home, but it may be on another disk.
        let place = move_to(self.mirror.path().with_file_name(&name))
            .or_else(|_| move_to(claim.path.with_file_name(&name)))?;
        self.worktree(claim)?.remove().await?;
        Ok(place)
    }

    pub(crate) fn worktree(&self, claim: &Claim) -> Result<Worktree> {
        Ok(Worktree::existing(&self.mirror, &claim.path)?.following(self.upstream.clone()))
    }

    /// Commits `tree` on `base` and keeps it under a rescue ref. Returns `None` if nothing differs.
    pub(crate) async fn save(
        &self,
        tree: &Tree,
        base: &Commit,
        slug: &Slug,
    ) -> Result<Option<Commit>> {
        let Some(commit) = self.commit(tree, base, slug).await? else { return Ok(None) };
        self.mirror.set_ref(&slug.rescue_ref(&commit), &commit).await?;
        Ok(Some(commit))
    }

    /// Commits `tree` on `base`, with no ref to keep it. Returns `None` if nothing differs.
    pub(crate) async fn commit(
        &self,
        tree: &Tree,
        base: &Commit,
        slug: &Slug,
    ) -> Result<Option<Commit>> {
        if *tree == self.mirror.tree_of(base).await? {
            return Ok(None);
        }
        // The commit that lands is composed by the coordinator, under the owner's name.
        let message = format!("Work on {slug}\n");
        Ok(Some(self.mirror.commit(tree, base, &Identity::of_agb(), &message).await?))
    }
}

/// Returns the time since a folder was last changed or given back, or zero if that is not known.
pub(crate) fn age(folder: &Path) -> Duration {
    let changed = folder.metadata().and_then(|status| status.modified()).ok();
    changed.and_then(|at| at.elapsed().ok()).unwrap_or_default()
}

async fn remove(folder: PathBuf) -> Result<()> {
    Ok(tokio::task::spawn_blocking(move || agb_git::remove_folder(&folder)).await??)
}

fn has_prefix(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix))
}

fn worktrees_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let purposes = [Purpose::Build, Purpose::Check, Purpose::Integration, Purpose::Review];
    entries(folder).filter(move |path| purposes.iter().any(|purpose| purpose.is_that_of(path)))
}

/// Lists the entries of a folder. A folder that cannot be read has none.
pub(crate) fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}
