//! Whether what the fleet takes up stops growing: its peak in each quarter of the soak.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use walkdir::WalkDir;

use super::Fleet;
use crate::figures::{Target, report};

const PAUSE: Duration = Duration::from_secs(5);

/// How far the last quarter's peak may be over the earlier ones.
const SLACK: f64 = 1.25;

#[derive(Default)]
pub(super) struct Levels {
    peaks: BTreeMap<&'static str, [f64; 4]>,
    sampled_at: Option<Instant>,
}

impl Levels {
    /// `part` of the soak is over.
    pub(super) fn sample(&mut self, fleet: &mut Fleet, part: f64) {
        if self.sampled_at.is_some_and(|at| at.elapsed() < PAUSE) || fleet.coordinator.has_ended() {
            return;
        }
        self.sampled_at = Some(Instant::now());
        let Fleet { coordinator, agents, primary, workers, .. } = fleet;
        for (what, level) in [
            ("the coordinator's memory, MB", coordinator.resident_mb()),
            ("the coordinator's open files", coordinator.open_files() as f64),
            ("the coordinator's store, MB", megabytes(&primary.dir.join("agb/coordinator/store"))),
            ("the coordinator's home, MB", megabytes(&primary.dir.join("agb"))),
            ("an agent's memory, MB", agents[0].resident_mb()),
            ("an agent's open files", agents[0].open_files() as f64),
            ("an agent's home, MB", megabytes(&workers[0].dir.join("agb"))),
        ] {
            let peak = &mut self.peaks.entry(what).or_default()[((part * 4.0) as usize).min(3)];
            *peak = peak.max(level);
        }
    }

    pub(super) fn check(&self) {
        for (what, peaks @ [earlier @ .., last]) in &self.peaks {
            let growth = last / earlier.iter().copied().fold(0.0, f64::max);
            report(&format!("{what}, by quarter {peaks:.0?}"), growth, "x", Target::AtMost(SLACK));
        }
    }
}

fn megabytes(folder: &Path) -> f64 {
    let files = WalkDir::new(folder).into_iter().flatten().filter_map(|it| it.metadata().ok());
    files.map(|file| file.blocks() * 512).sum::<u64>() as f64 / 1e6
}
