//! The real core, among model agents, connections and repositories, with faults from a seed.
//!
//! A seed is a storm, in which anything may fail, and then a calm, in which everything must
//! finish. `AGB_SIM_SEEDS=100000` runs more seeds. `AGB_SIM_SEED=N` replays one, and prints each
//! input and what followed from it.

mod agent;
mod audit;
mod coordinator;
mod dice;
mod forge;
mod ledger;
mod mutants;
mod network;
mod owner;
mod pulls;
mod repository;
mod rivals;
mod tiers;
mod world;

use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, panic, thread};

use self::rivals::{Queue, Rivals, Stacks};
use self::world::World;

const DEFAULT_SEEDS: u64 = 300;

fn number(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}

#[test]
fn every_seed_keeps_the_rules_and_settles() {
    try_seeds(|seed, is_traced| World::new(seed, is_traced).run());
}

#[test]
fn two_coordinators_publish_each_issue_once_whoever_believes_that_it_leads() {
    let contested = AtomicU64::new(0);
    try_seeds(|seed, is_traced| {
        _ = contested
            .fetch_add(Rivals::new(Queue::default(), seed, is_traced).run(), Ordering::Relaxed)
    });
    assert!(
        contested.into_inner() > 0 || number("AGB_SIM_SEED").is_some(),
        "no two ever led at once"
    );
}

#[test]
fn stacks_bring_only_approved_work_to_the_base_and_all_of_it_in_the_end() {
    try_seeds(|seed, is_traced| _ = Rivals::new(Stacks::default(), seed, is_traced).run());
}

fn seeds() -> u64 {
    number("AGB_SIM_SEEDS").unwrap_or(DEFAULT_SEEDS)
}

/// Calls `run` for each seed. Its second argument says whether to print what happens.
fn try_seeds(run: impl Fn(u64, bool) + Sync + panic::RefUnwindSafe) {
    if let Some(seed) = number("AGB_SIM_SEED") {
        return run(seed, true);
    }
    let seeds = seeds();
    let next = AtomicU64::new(0);
    let first_failure = || {
        let untried = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let fails = |&seed: &u64| panic::catch_unwind(|| run(seed, false)).is_err();
        let failure = untried.take_while(|&seed| seed < seeds).find(fails);
        next.store(seeds, Ordering::Relaxed);
        failure
    };
    let failure = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(first_failure)).collect();
        threads.into_iter().filter_map(|thread| thread.join().unwrap()).min()
    });
    if let Some(seed) = failure {
        panic!("the simulation failed; replay it with AGB_SIM_SEED={seed}");
    }
}
