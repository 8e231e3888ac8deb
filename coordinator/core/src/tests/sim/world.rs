//! One seed from start to end, and what must be true when it is over.

use agb_model::{AgentName, Machine};

use super::agent::ModelAgent;
use super::coordinator::Coordinator;
use super::dice::{Dice, Tick};
use super::network::Network;
use super::owner::{self, Owner};
use crate::tests::fixtures::{agent, credit, machine};
use crate::{Delivery, Mode};

const STORM_ENDS: Tick = 100;
/// The deadline for finishing. It is several times what the slowest seeds need.
const CALM_ENDS: Tick = 2_000;

pub(super) struct World {
    dice: Dice,
    coordinator: Coordinator,
    network: Network,
    agents: Vec<ModelAgent>,
    owner: Owner,
}

impl World {
    pub(super) fn new(seed: u64, is_traced: bool) -> Self {
        let mut dice = Dice::new(seed);
        let names: Vec<_> =
            (0..dice.roll(1..=3)).map(|number| agent(&format!("agent-{number}"))).collect();
        let new_agent = |name: &AgentName| {
            let programs = dice.pick(&[&["claude"][..], &["claude", "local"]]);
            let account = dice.chance(25).then(|| "work".parse().unwrap());
            let credit = dice.chance(20).then(credit);
            ModelAgent::new(
                name.clone(),
                Machine { account, credit, ..machine(dice.roll(1..=3), programs) },
            )
        };
        let agents = names.iter().map(new_agent).collect();
        let is_standing = dice.chance(40);
        let mut coordinator = Coordinator::new(owner::settings(&mut dice, is_standing), is_traced);
        coordinator.driver.core.cx.is_daemon = is_standing;
        Self {
            agents,
            coordinator,
            network: Network::default(),
            owner: Owner::new(names, &mut dice),
            dice,
        }
    }

    pub(super) fn run(mut self) {
        self.owner.submit_all(&mut self.coordinator, &mut self.dice);
        while self.dice.tick < STORM_ENDS {
            self.tick();
        }
        self.dice.storm = 0;
        self.coordinator.trace("the faults stop");
        while !(self.tick() && self.leftover().is_none()) {
            if self.dice.tick > CALM_ENDS {
                let core = &self.coordinator.driver.core;
                let standings: Vec<_> =
                    core.tickets().map(|ticket| core.standing(&ticket.id)).collect();
                panic!("the calm has left {:?}: {standings:#?}", self.leftover());
            }
        }
        self.coordinator.driver.check_durable();
        self.check_deliveries();
    }

    /// Lets a second pass for everyone, and says whether the coordinator took a step in it.
    fn tick(&mut self) -> bool {
        let Self { dice, coordinator, network, agents, owner } = self;
        dice.tick += 1;
        network.misbehave(dice);
        for agent in agents {
            agent.tick(network, dice);
        }
        let is_awake = coordinator.begin(dice);
        if is_awake {
            if dice.storm > 0 {
                owner.meddle(coordinator, dice);
            } else {
                owner.tidy_up(coordinator, dice);
            }
            coordinator.serve(network, dice);
        }
        is_awake
    }

    /// Names something that must be gone by the end but is still there.
    fn leftover(&self) -> Option<&'static str> {
        let core = &self.coordinator.driver.core;
        let modes = || core.agents().map(|agent| agent.mode).chain(core.mode(None));
        let issues = || self.coordinator.forge.tracker.issues.values();
        let leftovers = [
            (core.tickets().any(|ticket| !ticket.state().is_settled()), "an unsettled ticket"),
            (core.runs().any(|run| !run.state.has_ended()) || !core.is_idle(), "a run"),
            (core.fleet.leases().iter().len() > 0, "a lease"),
            (self.coordinator.audit.has_live_fence(), "a lease with no end in the stream"),
            (core.pool_use().iter().any(|pool| pool.in_use > 0), "a permit"),
            (core.merge.landings().iter().len() > 0, "a landing"),
            (core.merge.outbox().iter().count() > 0, "an effect"),
            (core.tracker.posts().iter().count() > 0, "a post"),
            (issues().any(|issue| issue.claim.is_some()), "a claim label"),
            (modes().any(|mode| mode != Mode::Active), "a drain"),
            (!self.agents.iter().all(ModelAgent::is_idle), "a task on an agent"),
            (!self.network.is_clear(), "a dead connection"),
        ];
        leftovers.into_iter().find_map(|(is_left, what)| is_left.then_some(what))
    }

    fn check_deliveries(&self) {
        let Coordinator { driver, repositories, .. } = &self.coordinator;
        for ticket in driver.core.tickets().filter(|ticket| ticket.delivery().is_some()) {
            let real = repositories.values().find_map(|repository| repository.delivery(&ticket.id));
            // Only a scan tells of a merge whose answer was lost.
            let is_behind = !ticket.has_merged() && matches!(real, Some(Delivery::Merged { .. }));
            assert!(
                is_behind || ticket.delivery() == real.as_ref(),
                "{} is not where the core says",
                ticket.id
            );
        }
    }
}
