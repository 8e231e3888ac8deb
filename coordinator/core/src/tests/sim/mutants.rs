//! Shows that the simulation can fail. Each [`Mutant`] takes one guard out of the core, and the
//! simulation must then report the rule that this breaks.

use std::panic;

use strum::VariantArray;

use super::DEFAULT_SEEDS;
use super::rivals::{Queue, Rivals, Stacks};
use super::world::World;
use crate::mutant::{ACTIVE, Mutant};

type Simulation = fn(u64);

const ONE_COORDINATOR: Simulation = |seed| World::new(seed, false).run();
const TWO_COORDINATORS: Simulation = |seed| _ = Rivals::new(Queue::default(), seed, false).run();
const STACKS: Simulation = |seed| _ = Rivals::new(Stacks::default(), seed, false).run();

/// The simulation that must catch a mutant, and the complaints of which it must make one.
fn expected(mutant: Mutant) -> (Simulation, &'static [&'static str]) {
    match mutant {
        Mutant::ResultFenceIgnored => {
            (ONE_COORDINATOR, &["under a stale fence", "a tree that was not checked"])
        }
        Mutant::ReportFenceIgnored => (ONE_COORDINATOR, &["a checkpoint under a stale fence"]),
        Mutant::RegrantedTaskAdopted => {
            (ONE_COORDINATOR, &["may not StartBuild", "two live leases"])
        }
        Mutant::PoolCapOffByOne => (ONE_COORDINATOR, &["a permit exceeds the cap"]),
        Mutant::FamilyCapNotShared => {
            (ONE_COORDINATOR, &["a permit exceeds the cap of the family"])
        }
        Mutant::UsageLimitIgnored => (ONE_COORDINATOR, &["a permit on depleted quota"]),
        Mutant::EarlierJobsNotWeighed => (
            ONE_COORDINATOR,
            &["a grant exceeds the memory ceiling", "a grant exceeds the process limit"],
        ),
        Mutant::PassCountsForAnyTree | Mutant::MergeOnAnotherVerdict => {
            (ONE_COORDINATOR, &["a tree that was not checked"])
        }
        Mutant::FixRoundRenewsBudget => (ONE_COORDINATOR, &["a call beyond max_ticket_usd"]),
        Mutant::DeliveryAbandoned => (ONE_COORDINATOR, &["lands twice", "the core does not know"]),
        Mutant::PlannedFilesUnchecked => (ONE_COORDINATOR, &["builds on held files"]),
        Mutant::WaitersNeverReleased => (ONE_COORDINATOR, &["waits for a hold that is gone"]),
        Mutant::ApprovalHoldsForAnyChange => (ONE_COORDINATOR, &["merges with no approval"]),
        Mutant::BuiltOnChangesRequested => (STACKS, &["which is in trouble"]),
        Mutant::StackMergesFromTheTop => (STACKS, &["unapproved or rejected work reaches"]),
        Mutant::SideMergeCounts => (STACKS, &["closes without its work"]),
        Mutant::NewPrimarySkipsScan => (TWO_COORDINATORS, &["is published twice", "lands twice"]),
        Mutant::StaleCopyBids => (TWO_COORDINATORS, &["the lead is traded with no copy"]),
    }
}

/// Runs one seed, and returns what the simulation complained of, if anything.
fn complaint(simulation: Simulation, seed: u64, mutant: Option<Mutant>) -> Option<String> {
    ACTIVE.set(mutant);
    let panic = panic::catch_unwind(|| simulation(seed)).err();
    ACTIVE.set(None);
    panic.map(|panic| match panic.downcast::<String>() {
        Ok(text) => *text,
        Err(panic) => (*panic.downcast::<&str>().unwrap()).to_owned(),
    })
}

#[test]
#[ignore = "slow; `.ci/full mutants` runs it"]
fn the_simulation_catches_each_mutant_on_a_seed_that_passes_without_it() {
    let mut faults = Vec::new();
    for &mutant in Mutant::VARIANTS {
        let (simulation, complaints) = expected(mutant);
        let is_caught = |seed: &u64| {
            complaint(simulation, *seed, Some(mutant))
                .is_some_and(|text| complaints.iter().any(|expected| text.contains(expected)))
        };
        let Some(seed) = (0..DEFAULT_SEEDS).find(is_caught) else {
            faults.push(format!("{mutant:?} is never caught for the rule that it breaks"));
            continue;
        };
        if let Some(baseline) = complaint(simulation, seed, None) {
            faults.push(format!(
                "seed {seed} fails with no mutant, so it proves nothing of {mutant:?}: {baseline}"
            ));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
