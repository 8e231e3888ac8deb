//! Ends a job that fills the disk, and gives the room back.
//!
//! Asking for the free room is cheap and walking a worktree is not. So a job's folders are measured
//! only when the disk has lost so much that the job could be over its share.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant, SystemTime};

use agb_git::{Worktree, remove_folder};
use agb_model::Cause;
use agb_process::{Ending, Job, Stream, disk_free_bytes};
use tokio::task::{block_in_place, spawn_blocking};
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use crate::AgentContext;
use crate::disk::artifacts::has_changed_since;
use crate::fault::{Fault, Result};

const PAUSE: Duration = Duration::from_millis(100);
/// A folder is measured again only after this many times as long as measuring it took.
const PAUSES_PER_WALK: u32 = 10;
/// A job may write this many times as much as the disk has left.
const SHARE: u64 = 4;
/// If a job wrote less than the disk's loss divided by this, it is not the cause.
const SMALLEST_PART: u64 = 8;
/// With less free room than this, writes fail.
const FULL_BYTES: u64 = 64 << 10;
/// Any job may write this much, and this much is kept of what an offending job wrote.
const HARMLESS_BYTES: u64 = 2 << 20;
/// The limit on one job is never lower than this, however small `guards.max_work_gb` is.
const LEAST_LIMIT_BYTES: u64 = 1_000_000_000;
/// A file's time comes from a clock that lags by a tick.
pub(crate) const CLOCK_TICK: Duration = Duration::from_millis(20);

/// Where a job writes.
pub(crate) struct Folders<'a> {
    pub(crate) worktree: Option<&'a Worktree>,
    pub(crate) own: Vec<PathBuf>,
    /// Other jobs of its project may be writing there too.
    pub(crate) caches: Option<PathBuf>,
}

/// Counts the jobs that are using each folder of caches.
#[derive(Default)]
pub(crate) struct CacheUsers(Mutex<BTreeMap<PathBuf, Weak<()>>>);

impl CacheUsers {
    /// Counts a job as a user of `caches` for as long as it holds the result.
    fn enter(&self, caches: &Path) -> Arc<()> {
        let mut users = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        users.retain(|_, holders| holders.strong_count() > 0);
        let holders = users.get(caches).and_then(Weak::upgrade).unwrap_or_default();
        users.insert(caches.to_owned(), Arc::downgrade(&holders));
        holders
    }
}

/// One folder that a job writes to.
struct Watched {
    folder: PathBuf,
    since: SystemTime,
    limit_bytes: u64,
    most_free_bytes: u64,
    was_full: bool,
    next_walk: Instant,
}

impl AgentContext {
    /// Runs a job, and ends it if it writes more than its share of the disk. If somebody else fills
    /// the disk meanwhile, what the job wrote cannot be trusted, and that is the machine's fault.
    pub(crate) async fn run_within_disk(
        &self,
        job: Job,
        folders: &Folders<'_>,
        stop: &CancellationToken,
        on_output: impl FnMut(Stream, &[u8]) + Send,
    ) -> Result<Ending> {
        let limit_bytes = self.guards().max_work().0.max(LEAST_LIMIT_BYTES);
        let Folders { worktree, own, caches } = folders;
        let all = worktree
            .map(Worktree::path)
            .into_iter()
            .chain(own.iter().chain(caches).map(PathBuf::as_path));
        let mut watched: Vec<_> = all.map(|folder| Watched::new(folder, limit_bytes)).collect();
        let cache_users = caches.as_deref().map(|caches| self.cache_users.enter(caches));

        let cut_short = stop.child_token();
        let mut overfilled = None;
        let mut was_shared = false;
        let watch = async {
            while overfilled.is_none() {
                tokio::time::sleep(PAUSE).await;
                was_shared |=
                    cache_users.as_ref().is_some_and(|users| Arc::strong_count(users) > 1);
                overfilled = find_overfilled(&mut watched, false).await;
            }
            cut_short.cancel();
            std::future::pending().await
        };
        let ending = tokio::select! {
            ending = self.supervisor.run(job, &cut_short, on_output) => ending,
            never = watch => never,
        };
        if overfilled.is_none() {
            overfilled = find_overfilled(&mut watched, true).await;
        }
        if overfilled.is_some() {
            let is_in_caches = overfilled == *caches;
            let written = block_in_place(|| {
                let sizes =
                    watched.iter().map(|folder| match Some(&folder.folder) == caches.as_ref() {
                        true if is_in_caches => folder.empty(),
                        true => 0,
                        false => folder.remove_bulk(),
                    });
                sizes.sum()
            });
            // Some of set-up's output may have been removed too, so set-up must run again.
            if let Some(worktree) = worktree {
                _ = fs::remove_file(worktree.set_up_note());
            }
            return match stop.is_cancelled() {
                true => Ok(Ending::Cancelled),
                false if is_in_caches && was_shared => Err(Fault::new(
                    Cause::Machine,
                    "one of several jobs overfilled the project's caches",
                )),
                false => Ok(Ending::OutOfDisk(written)),
            };
        }
        if watched.iter().any(|folder| folder.was_full) && !stop.is_cancelled() {
            return Err(Fault::new(Cause::Machine, "the disk was full while a job was at work"));
        }
        Ok(ending?)
    }
}

async fn find_overfilled(watched: &mut [Watched], is_final: bool) -> Option<PathBuf> {
    for folder in watched {
        if folder.is_overfilled(is_final).await {
            return Some(folder.folder.clone());
        }
    }
    None
}

impl Watched {
    fn new(folder: &Path, limit_bytes: u64) -> Self {
        Self {
            folder: folder.to_owned(),
            since: SystemTime::now() - CLOCK_TICK,
            limit_bytes,
            most_free_bytes: disk_free_bytes(folder).unwrap_or_default(),
            was_full: false,
            next_walk: Instant::now(),
        }
    }

    async fn is_overfilled(&mut self, is_final: bool) -> bool {
        let Some(free) = disk_free_bytes(&self.folder) else { return false };
        self.most_free_bytes = self.most_free_bytes.max(free);
        self.was_full |= free < FULL_BYTES;
        let lost = self.most_free_bytes - free;
        let share = free.saturating_mul(SHARE).max(lost / SMALLEST_PART).max(HARMLESS_BYTES);
        let allowed = share.min(self.limit_bytes);
        let began = Instant::now();
        if lost <= allowed || began < self.next_walk && !is_final {
            return false;
        }
        let folder = self.folder.clone();
        let since = self.since;
        let written = spawn_blocking(move || total(&files_written(&folder, since))).await;
        self.next_walk = began + began.elapsed() * PAUSES_PER_WALK;
        written.is_ok_and(|written| written > allowed)
    }

    /// Removes all that is in it, since a cache that lacks some of its files may pass for whole.
    /// Returns how much the job had written.
    fn empty(&self) -> u64 {
        let written = total(&files_written(&self.folder, self.since));
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if let Err(error) = remove_folder(&entry.path()) {
                tracing::warn!("could not remove {}: {error}", entry.path().display());
            }
        }
        written
    }

    /// Removes the largest files that the job wrote, and keeps the small ones that are its work.
    /// Returns how much it had written.
    fn remove_bulk(&self) -> u64 {
        let mut files = files_written(&self.folder, self.since);
        files.sort();
        let written = total(&files);
        let mut left = written;
        while left > HARMLESS_BYTES
            && let Some((bytes, path)) = files.pop()
        {
            if let Err(error) = fs::remove_file(&path) {
                tracing::warn!("could not remove {}: {error}", path.display());
            }
            left -= bytes;
        }
        written
    }
}

/// Returns the files that changed since a time, each with the bytes that it takes on disk.
fn files_written(folder: &Path, since: SystemTime) -> Vec<(u64, PathBuf)> {
    let written = WalkDir::new(folder).into_iter().flatten().filter_map(|entry| {
        let status = entry.metadata().ok().filter(|status| status.is_file())?;
        has_changed_since(&status, since).then(|| (status.blocks() * 512, entry.into_path()))
    });
    written.collect()
}

fn total(files: &[(u64, PathBuf)]) -> u64 {
    files.iter().map(|(bytes, _)| bytes).sum()
}
