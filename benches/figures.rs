//! Takes measurements, and prints each beside its target.

use std::fs;
use std::time::{Duration, Instant};

use crate::support::Running;

#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtMost(f64),
    AtLeast(f64),
}

pub(crate) fn report(what: &str, figure: f64, unit: &str, target: Target) {
    let (holds, bound) = match target {
        Target::AtMost(most) => (figure <= most, format!("at most {most}")),
        Target::AtLeast(least) => (figure >= least, format!("at least {least}")),
    };
    println!("{what}: {figure:.2}{unit} ({bound}: {})", if holds { "holds" } else { "MISSED" });
}

pub(crate) fn report_ratio(what: &str, own: Duration, other: Duration, most: f64) {
    let what = format!("{what}, {own:.2?} against {other:.2?}");
    report(&what, own.div_duration_f64(other), "x", Target::AtMost(most));
}

pub(crate) fn timed(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

pub(crate) fn median(times: impl IntoIterator<Item = Duration>) -> Duration {
    let mut times = Vec::from_iter(times);
    times.sort();
    times[times.len() / 2]
}

/// These methods read what Linux reports about a process.
impl Running {
    pub(crate) fn resident_mb(&self) -> f64 {
        self.megabytes("VmRSS:")
    }

    pub(crate) fn peak_resident_mb(&self) -> f64 {
        self.megabytes("VmHWM:")
    }

    pub(crate) fn open_files(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap().count()
    }

    pub(crate) fn cpu_time(&self) -> Duration {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid())).unwrap();
        let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        let hundredths: u64 = user_and_system.map(|field| field.parse::<u64>().unwrap()).sum();
        Duration::from_millis(hundredths * 10)
    }

    fn megabytes(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let size = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        size.trim().trim_end_matches(" kB").parse::<f64>().unwrap() * 1024.0 / 1e6
    }
}
