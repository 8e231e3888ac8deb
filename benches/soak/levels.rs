//! Checks that the fleet's use of resources stops growing, by its peak in each quarter of the soak.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use walkdir::WalkDir;

use super::Fleet;
use crate::figures::{Target, report};

const PAUSE: Duration = Duration::from_secs(5);

/// How far the last quarter's peak may be over the earlier ones.
const SLACK: f64 = 1.15;

#[derive(Default)]
pub(super) struct Levels {
    peaks: BTreeMap<&'static str, [f64; 4]>,
    mirrors: f64,
    sampled_at: Option<Instant>,
}

impl Levels {
    /// Records the current levels. `part` is the fraction of the soak that is over.
    pub(super) fn sample(&mut self, fleet: &mut Fleet, part: f64) {
        if self.sampled_at.is_some_and(|at| at.elapsed() < PAUSE) || fleet.coordinator.has_ended() {
            return;
        }
        self.sampled_at = Some(Instant::now());
        let Fleet { coordinator, agents, primary, workers, .. } = fleet;
        let store = primary.dir.join("agb/coordinator/store");
        // A mirror has the repository's history, which grows with each ticket.
        let beside_git = |home: &Path| {
            megabytes(home, |path| {
                path != store && path.extension().is_none_or(|extension| extension != "git")
            })
        };
        self.mirrors = megabytes(&primary.dir.join("agb/coordinator/mirrors"), |_| true);
        for (what, level) in [
            ("the coordinator's memory, MB", coordinator.resident_mb()),
            ("the coordinator's open files", coordinator.open_files() as f64),
            ("the coordinator's store, MB", megabytes(&store, |_| true)),
            ("the coordinator's other files, MB", beside_git(&primary.dir.join("agb/coordinator"))),
            ("an agent's memory, MB", agents[0].resident_mb()),
            ("an agent's open files", agents[0].open_files() as f64),
            ("an agent's files, MB", beside_git(&workers[0].dir.join("agb"))),
        ] {
            let peak = &mut self.peaks.entry(what).or_default()[((part * 4.0) as usize).min(3)];
            *peak = peak.max(level);
        }
    }

    /// Reports every level, and returns those that are still rising.
    pub(super) fn report(&self) -> Vec<&str> {
        let mut rising = Vec::new();
        for (what, peaks @ [earlier @ .., last]) in &self.peaks {
            let growth = last / earlier.iter().copied().fold(0.0, f64::max);
            report(&format!("{what}, by quarter {peaks:.1?}"), growth, "x", Target::AtMost(SLACK));
            rising.extend((growth > SLACK).then_some(*what));
        }
        println!("the coordinator's mirrors end at {:.0} MB", self.mirrors);
        rising
    }
}

fn megabytes(folder: &Path, counts: impl Fn(&Path) -> bool) -> f64 {
    let entries = WalkDir::new(folder).into_iter().filter_entry(|entry| counts(entry.path()));
    let files = entries.flatten().filter_map(|entry| entry.metadata().ok());
    files.map(|file| file.blocks() * 512).sum::<u64>() as f64 / 1e6
}
