//! The simulation's only source of chance and of time.

use std::ops::RangeInclusive;

use agb_model::Timestamp;

use crate::tests::fixtures::{START, secs};

/// Simulated seconds since the start, whatever the coordinator's clock says.
pub(super) type Tick = u32;

pub(super) struct Dice {
    rng: fastrand::Rng,
    pub(super) tick: Tick,
    /// Scales every fault's chance. It is zero once the faults have stopped.
    pub(super) storm: u32,
}

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self { storm: rng.u32(1..=4), rng, tick: 0 }
    }

    pub(super) fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    /// Decides whether a fault happens. `per_thousand` is its chance at the lowest fault rate.
    pub(super) fn fault(&mut self, per_thousand: u32) -> bool {
        self.rng.u32(..1000) < per_thousand * self.storm
    }

    pub(super) fn roll(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.rng.u32(range)
    }

    /// Picks an index below `len`. It is rolled as `u32`, so that a seed is the same on every
    /// machine.
    pub(super) fn index(&mut self, len: usize) -> usize {
        self.rng.u32(..u32::try_from(len).unwrap()) as usize
    }

    pub(super) fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.index(items.len())].clone()
    }

    /// Picks up to two files from a small set, so that tickets often share one.
    pub(super) fn files<C: FromIterator<String>>(&mut self) -> C {
        (0..self.roll(0..=2)).map(|_| self.pick(&["a", "a", "b", "c"]).to_owned()).collect()
    }

    /// Picks a time from now to `ticks` later, by an accurate clock such as a model's service has.
    pub(super) fn time_within(&mut self, ticks: Tick) -> Timestamp {
        START + secs(self.within(ticks).into())
    }

    /// Picks a tick from now to `ticks` later.
    pub(super) fn within(&mut self, ticks: Tick) -> Tick {
        self.tick + self.roll(0..=ticks)
    }
}
