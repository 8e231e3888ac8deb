//! Ending a job that fills the disk, and giving the room back.
//!
//! Asking for the free room is cheap and walking a worktree is not. So a job's folders are measured
//! only when the disk has lost so much that the job could be over its share.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use agb_model::Cause;
use agb_process::{Ending, Job, Stream, disk_free_bytes};
use tokio::task::{block_in_place, spawn_blocking};
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use crate::Site;
use crate::artifacts::has_changed_since;
use crate::confinement::Cell;
use crate::fault::{Fault, Result};

const PAUSE: Duration = Duration::from_millis(100);
/// Measuring takes no more than one part in this many of the time.
const PAUSES_PER_WALK: u32 = 10;
/// A job may write this many times as much as the disk has left.
const SHARE: u64 = 4;
/// A job that wrote less than one part in this many of what the disk has lost is not the cause.
const SMALLEST_PART: u64 = 8;
/// With less free room than this, writes fail.
const FULL_BYTES: u64 = 64 << 10;
/// So much may any job write, and so much of what a greedy one wrote is kept.
const HARMLESS_BYTES: u64 = 2 << 20;
/// A budget for idle worktrees that is smaller than this is no limit on one job.
const LEAST_LIMIT_BYTES: u64 = 1_000_000_000;
/// A file's time comes from a clock that lags by a tick.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// One folder that a job writes to.
struct Watched {
    folder: PathBuf,
    since: SystemTime,
    limit_bytes: u64,
    most_free_bytes: u64,
    was_full: bool,
    next_walk: Instant,
}

impl Site {
    /// Runs a job that has been shut in `cell`. If somebody else fills the disk meanwhile, what the
    /// job wrote cannot be trusted, and that is the machine's fault.
    pub(crate) async fn run_within_disk(
        &self,
        job: Job,
        cell: &Cell<'_>,
        stop: &CancellationToken,
        on_output: impl FnMut(Stream, &[u8]) + Send,
    ) -> Result<Ending> {
        let limit_bytes = self.guards().max_work().0.max(LEAST_LIMIT_BYTES);
        let worktree = cell.worktree.filter(|_| !cell.is_read_only);
        let folders = worktree.map(|worktree| worktree.path()).into_iter().chain([cell.scratch]);
        let mut watched: Vec<_> = folders.map(|folder| Watched::new(folder, limit_bytes)).collect();

        let (cut_short, mut is_greedy) = (stop.child_token(), false);
        let watch = async {
            while !is_greedy {
                tokio::time::sleep(PAUSE).await;
                is_greedy = is_any_overfilled(&mut watched, false).await;
            }
            cut_short.cancel();
            std::future::pending().await
        };
        let ending = tokio::select! {
            ending = self.supervisor.run(job, &cut_short, on_output) => ending,
            never = watch => never,
        };
        if is_greedy || is_any_overfilled(&mut watched, true).await {
            let written = block_in_place(|| watched.iter().map(Watched::remove_bulk).sum());
            // Some of what set-up made may have gone with it.
            worktree.iter().for_each(|worktree| _ = fs::remove_file(worktree.set_up_note()));
            return Ok(if stop.is_cancelled() {
                Ending::Cancelled
            } else {
                Ending::OutOfDisk(written)
            });
        }
        if watched.iter().any(|folder| folder.was_full) && !stop.is_cancelled() {
            return Err(Fault::new(Cause::Machine, "the disk was full while a job was at work"));
        }
        Ok(ending?)
    }
}

async fn is_any_overfilled(watched: &mut [Watched], is_last_look: bool) -> bool {
    for folder in watched {
        if folder.is_overfilled(is_last_look).await {
            return true;
        }
    }
    false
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

    async fn is_overfilled(&mut self, is_last_look: bool) -> bool {
        let Some(free) = disk_free_bytes(&self.folder) else { return false };
        self.most_free_bytes = self.most_free_bytes.max(free);
        self.was_full |= free < FULL_BYTES;
        let lost = self.most_free_bytes - free;
        let share = free.saturating_mul(SHARE).max(lost / SMALLEST_PART).max(HARMLESS_BYTES);
        let (allowed, began) = (share.min(self.limit_bytes), Instant::now());
        if lost <= allowed || began < self.next_walk && !is_last_look {
            return false;
        }
        let (folder, since) = (self.folder.clone(), self.since);
        let written = spawn_blocking(move || total(&files_written(&folder, since))).await;
        self.next_walk = began + began.elapsed() * PAUSES_PER_WALK;
        written.is_ok_and(|written| written > allowed)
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

/// Each file with the room that it takes.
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
