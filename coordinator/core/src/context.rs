//! What every part reads and none owns: the time, and the owner's settings.

use std::time::Duration;

use agb_model::settings::{Pools, Settings};
use agb_model::{DAY, RepoId, Timestamp, UtcOffset};

/// Only [`Core`](crate::Core) changes this. A part is given a shared reference.
#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) now: Timestamp,
    pub(crate) utc_offset: UtcOffset,
    pub(crate) settings: Settings,
    /// The pools that follow from `settings`.
    pub(crate) pools: Pools,
    /// A daemon scans by itself and waits for ever. A command's own coordinator does neither.
    pub(crate) is_daemon: bool,
    /// When the core was loaded, or last woke from sleep.
    pub(crate) awake_since: Timestamp,
}

impl Context {
    pub(crate) fn new(settings: Settings, now: Timestamp) -> Self {
        Self {
            now,
            utc_offset: UtcOffset::default(),
            pools: settings.pools(),
            settings,
            is_daemon: false,
            awake_since: now,
        }
    }

    /// Moves the clock, and says whether it jumped. A long gap, or a step back, means that this
    /// machine slept or that its clock was set.
    pub(crate) fn set_time(&mut self, now: Timestamp) -> bool {
        let longest_step = self.settings.coordinator.lease_ttl() / 2;
        let has_jumped = now < self.now || now.since(self.now) > longest_step;
        self.now = now;
        if has_jumped {
            self.awake_since = now;
        }
        has_jumped
    }

    pub(crate) fn configure(&mut self, settings: Settings) {
        self.pools = settings.pools();
        self.settings = settings;
    }

    /// Whether less than `period` has passed since `start`. It is false if the clock has gone back
    /// to before `start`, so that setting a clock back cannot make a wait endless.
    pub(crate) fn is_within(&self, start: Timestamp, period: Duration) -> bool {
        (start..start + period).contains(&self.now)
    }

    /// The number of the present day, in the owner's time zone.
    pub(crate) fn today(&self) -> u64 {
        self.utc_offset.day_of(self.now)
    }

    pub(crate) fn next_midnight(&self) -> Timestamp {
        self.utc_offset.midnight_before(self.now) + DAY
    }

    /// Whether the settings have a project for `repo`, with `dispatch` on.
    pub(crate) fn dispatches(&self, repo: &RepoId) -> bool {
        self.settings.project(repo).is_some_and(|project| project.dispatch)
    }
}
