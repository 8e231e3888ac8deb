//! A pool of libgit2's handles on a mirror. Opening one costs more than most of what is done with
//! it, so each is reused for a moment. It is kept no longer, since it holds on to every pack that
//! it has read.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use git2::{Config, ConfigLevel, Repository, RepositoryOpenFlags as Open};

/// Settings that only libgit2 reads. Git itself warns about the first.
pub(super) const LIBGIT2_CONFIG: (&str, &str) =
    ("libgit2.config", "[core]\n\tfsyncObjectFiles = true\n\tattributesFile = /dev/null\n");

const LIFETIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Handles(Mutex<Pool>);

#[derive(Default)]
struct Pool {
    /// The unused handles, each with the time at which it was opened.
    idle: Vec<(Instant, Repository)>,
    closed_at: Option<Instant>,
}

impl Pool {
    fn closed() -> Self {
        Self { idle: Vec::new(), closed_at: Some(Instant::now()) }
    }
}

impl Handles {
    pub(super) fn with<T>(
        &self,
        path: &Path,
        work: impl FnOnce(&Repository) -> Result<T>,
    ) -> Result<T> {
        let idle = self.pool().idle.pop();
        let (opened_at, repo) = match idle {
            Some(idle) => idle,
            None => (Instant::now(), open(path)?),
        };
        let result = work(&repo);
        self.pool().idle.push((opened_at, repo));
        result
    }

    /// Call this when packs have been removed, or when the shallow boundary has changed.
    pub(super) fn close_all(&self) {
        *self.pool() = Pool::closed();
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        let mut pool = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let closed_at = pool.closed_at;
        pool.idle.retain(|(at, _)| Some(*at) > closed_at);
        // They share their packs, so none is closed until all are.
        if pool.idle.iter().any(|(at, _)| at.elapsed() > LIFETIME) {
            *pool = Pool::closed();
        }
        pool
    }
}

fn open(path: &Path) -> Result<Repository> {
    // `open_bare` would not read where a shallow history ends.
    let flags = Open::BARE | Open::NO_DOTGIT | Open::NO_SEARCH;
    let repo = Repository::open_ext(path, flags, None::<&Path>)?;
    // The user's own settings and attributes would sway diffs and merges.
    let mut config = Config::new()?;
    config.add_file(&path.join("config"), ConfigLevel::Local, true)?;
    config.add_file(&path.join(LIBGIT2_CONFIG.0), ConfigLevel::App, true)?;
    repo.set_config(&config)?;
    Ok(repo)
}
