//! The benchmarks and the soak. They drive the real binaries, with scripted builders.
#![allow(clippy::unwrap_used, reason = "like a test, a benchmark ends at the first surprise")]

mod batch;
mod crowd;
mod decision;
mod figures;
mod footprint;
mod forge;
mod graph;
mod overhead;
mod puppet;
mod queue;
mod soak;
#[path = "../tests/support/mod.rs"]
mod support;

use std::process::ExitCode;

const BENCHMARKS: [(&str, fn()); 12] = [
    ("large", overhead::large),
    ("small", overhead::small),
    ("graph", graph::measure),
    ("batch", batch::measure),
    ("latency", crowd::latency),
    ("throughput", crowd::throughput),
    ("status", crowd::status),
    ("decision", decision::measure),
    ("footprint", footprint::measure),
    ("forge", forge::measure),
    ("scan", queue::first_scan),
    ("chain", queue::chain),
];

fn main() -> ExitCode {
    let mut names: Vec<_> = std::env::args().skip(1).collect();
    if names.iter().any(|name| name == "--bench") {
        eprintln!("benches/run runs the benchmarks, in a namespace of their own");
        return ExitCode::FAILURE;
    }
    if names.is_empty() {
        names = BENCHMARKS.map(|(name, _)| name.to_owned()).into();
    }
    let all = || BENCHMARKS.into_iter().chain([("soak", soak::run as fn())]);
    let find = |name: &String| all().find(|(known, _)| known == name);
    let Some(chosen) = names.iter().map(find).collect::<Option<Vec<_>>>() else {
        eprintln!("choose from: {}", all().map(|(name, _)| name).collect::<Vec<_>>().join(" "));
        return ExitCode::FAILURE;
    };
    for (name, measure) in chosen {
        println!("== {name}");
        measure();
    }
    ExitCode::SUCCESS
}
