//! What goes wrong in the soak: one fault at a time, every few seconds, by seeded dice.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::{AGENTS, Fleet};
use crate::support::from_now;
use crate::support::github::Fault as ForgeFault;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KilledAgent,
    FrozenAgent,
    DrainedAgent,
    KilledCoordinator,
    FrozenCoordinator,
    DrainedPool,
    LowQuota,
    ForgeErrors,
    ForgeDown,
}

/// How likely each fault is. Faults that stop the whole fleet are rarer.
const WEIGHTS: [(Fault, usize); 9] = [
    (Fault::KilledAgent, 4),
    (Fault::FrozenAgent, 4),
    (Fault::DrainedAgent, 3),
    (Fault::KilledCoordinator, 2),
    (Fault::FrozenCoordinator, 1),
    (Fault::DrainedPool, 1),
    (Fault::LowQuota, 2),
    (Fault::ForgeErrors, 3),
    (Fault::ForgeDown, 1),
];

pub(super) struct Faults {
    dice: fastrand::Rng,
    /// The fault in progress, and the index of the agent that it affects, if it affects one.
    current: Option<(Fault, usize)>,
    changes_at: Instant,
    counts: BTreeMap<Fault, u32>,
}

impl Faults {
    pub(super) fn new() -> Self {
        let dice = fastrand::Rng::with_seed(1);
        Self { dice, current: None, changes_at: Instant::now(), counts: BTreeMap::new() }
    }

    pub(super) fn go_on(&mut self, fleet: &mut Fleet, may_kill_coordinator: bool) {
        if Instant::now() < self.changes_at {
            return;
        }
        match self.current.take() {
            Some((fault, agent)) => mend(fleet, fault, agent),
            None => {
                let all = WEIGHTS.into_iter().flat_map(|(fault, weight)| vec![fault; weight]);
                let allowed =
                    all.filter(|fault| may_kill_coordinator || *fault != Fault::KilledCoordinator);
                let fault = self.dice.choice(allowed.collect::<Vec<_>>()).unwrap();
                // The first agent is never killed, so that a leak in it would show.
                let agent = self.dice.usize(usize::from(fault == Fault::KilledAgent)..AGENTS);
                self.cause(fleet, fault, agent);
                *self.counts.entry(fault).or_default() += 1;
                self.current = Some((fault, agent));
            }
        }
        self.changes_at = Instant::now() + Duration::from_millis(self.dice.u64(500..8000));
    }

    pub(super) fn end(mut self, fleet: &mut Fleet) {
        self.current.take().into_iter().for_each(|(fault, agent)| mend(fleet, fault, agent));
        println!("{} faults: {:?}", self.counts.values().sum::<u32>(), self.counts);
    }

    fn cause(&mut self, fleet: &mut Fleet, fault: Fault, agent: usize) {
        let drain =
            |flags: &str| _ = fleet.primary.run(&format!("pool drain --grace 1s {flags}")).exits(0);
        match fault {
            Fault::KilledAgent => fleet.agents[agent].kill(),
            Fault::FrozenAgent => fleet.agents[agent].signal(Signal::STOP),
            Fault::DrainedAgent => drain(&format!("--agent w{agent}")),
            Fault::KilledCoordinator => fleet.coordinator.kill(),
            Fault::FrozenCoordinator => fleet.coordinator.signal(Signal::STOP),
            Fault::DrainedPool => drain(""),
            Fault::LowQuota => set_quota(fleet, self.dice.choice([0.0, 15.0, 30.0]).unwrap(), 10),
            Fault::ForgeErrors => {
                let kinds = [ForgeFault::BadGateway, ForgeFault::Limit(429), ForgeFault::LostReply];
                let error = |method| (method, self.dice.choice(kinds).unwrap());
                fleet.github.hub().faults = ["GET", "POST", "PUT", "PATCH"].map(error).into();
            }
            Fault::ForgeDown => fleet.github.hub().is_down = true,
        }
    }
}

fn mend(fleet: &mut Fleet, fault: Fault, agent: usize) {
    match fault {
        Fault::KilledAgent => fleet.agents[agent] = fleet.workers[agent].start_agent(),
        Fault::FrozenAgent => fleet.agents[agent].signal(Signal::CONT),
        Fault::KilledCoordinator => fleet.coordinator = fleet.primary.start_coordinator(),
        Fault::FrozenCoordinator => fleet.coordinator.signal(Signal::CONT),
        Fault::LowQuota => set_quota(fleet, 100.0, 3600),
        Fault::ForgeDown => fleet.github.hub().is_down = false,
        Fault::DrainedAgent | Fault::DrainedPool | Fault::ForgeErrors => {}
    }
}

fn set_quota(fleet: &Fleet, percent: f64, resets_in: i64) {
    fleet.workers.iter().for_each(|worker| worker.quota_is(percent, from_now(resets_in)));
}
