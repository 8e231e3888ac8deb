//! Decides which gates run at the same time on this machine.
//!
//! Gates run side by side, but a project's tests may need something that the machine has only once,
//! such as a fixed port. So a failure is confirmed alone, and a project whose gates turn out to
//! pass only alone runs them so for a while.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use agb_git::Mirror;
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard, watch};

use crate::disk::workspace::age;

/// After this, a project's gates are tried side by side again: its tests may have changed.
const RUN_ALONE_FOR: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Concurrency {
    Any,
    Alone,
}

#[derive(Default)]
pub(crate) struct GateLock {
    gates: RwLock<()>,
    /// How many runs of gates have started, and how many of those have ended.
    started: AtomicU64,
    ended: AtomicU64,
    /// How many builders are at work. They run the tests too, and nothing holds them up.
    builders: watch::Sender<usize>,
}

/// The right to run gates, for as long as it is kept.
pub(crate) struct Slot<'a> {
    gate_lock: &'a GateLock,
    /// How many runs had ended when this one started.
    ended_before: u64,
    _shared: Option<RwLockReadGuard<'a, ()>>,
    _exclusive: Option<RwLockWriteGuard<'a, ()>>,
}

/// Counts a builder as at work, for as long as it is kept.
pub(crate) struct BuilderGuard<'a>(&'a GateLock);

impl GateLock {
    pub(crate) async fn enter(&self, concurrency: Concurrency) -> Slot<'_> {
        let (_shared, _exclusive) = match concurrency {
            Concurrency::Any => (Some(self.gates.read().await), None),
            Concurrency::Alone => (None, Some(self.gates.write().await)),
        };
        self.started.fetch_add(1, Ordering::SeqCst);
        Slot {
            gate_lock: self,
            ended_before: self.ended.load(Ordering::SeqCst),
            _shared,
            _exclusive,
        }
    }

    pub(crate) fn building(&self) -> BuilderGuard<'_> {
        self.builders.send_modify(|count| *count += 1);
        BuilderGuard(self)
    }

    /// Returns a receiver of the number of builders at work.
    pub(super) fn builders(&self) -> watch::Receiver<usize> {
        self.builders.subscribe()
    }
}

impl Slot<'_> {
    /// Returns whether other gates have run at any time since this slot was given.
    pub(super) fn was_shared(&self) -> bool {
        self.gate_lock.started.load(Ordering::SeqCst) > self.ended_before + 1
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.gate_lock.ended.fetch_add(1, Ordering::SeqCst);
    }
}

impl Drop for BuilderGuard<'_> {
    fn drop(&mut self) {
        self.0.builders.send_modify(|count| *count -= 1);
    }
}

/// Returns whether the gates of a mirror's project have lately passed only alone.
pub(super) fn must_run_alone(mirror: &Mirror) -> bool {
    let note = note_of(mirror);
    note.exists() && age(&note) < RUN_ALONE_FOR
}

pub(super) fn remember_to_run_alone(mirror: &Mirror) -> std::io::Result<()> {
    fs::write(note_of(mirror), "This project's gates run one at a time on this machine.\n")
}

fn note_of(mirror: &Mirror) -> PathBuf {
    mirror.path().join("agb-gates-run-alone")
}
