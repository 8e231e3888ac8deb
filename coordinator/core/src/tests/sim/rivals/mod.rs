//! Two coordinators, a witness and a forge. Either coordinator may crash, sleep, or be cut off from
//! the other or from the witness, and a standby's copy is often behind.

mod node;
mod queue;
mod stacks;

use std::collections::BTreeSet;

use agb_model::{Commit, Term};

use self::node::Node;
pub(super) use self::queue::Queue;
pub(super) use self::stacks::Stacks;
use super::agent::ModelAgent;
use super::dice::{Dice, Tick};
use crate::tests::fixtures::{self, agent, machine};
use crate::tests::tracker::Tracker;
use crate::{EffectInput, EffectResult, LeaderClaim};

const STORM_ENDS: Tick = 100;
const CALM_ENDS: Tick = 2_000;

pub(super) struct Rivals {
    dice: Dice,
    nodes: [Node; 2],
    /// Each agent, with the index of the node that it last dialled.
    agents: Vec<(ModelAgent, usize)>,
    outside: Outside,
    apart_until: Tick,
}

/// The services that both coordinators reach.
struct Outside {
    witness: LeaderClaim,
    tracker: Tracker,
    project: Box<dyn Project>,
    /// The terms from which some standby has received a copy.
    copied: BTreeSet<Term>,
}

/// A repository with its pull requests, and the people who work on it.
pub(super) trait Project {
    /// Lets a second pass for its people.
    fn tick(&mut self, tracker: &mut Tracker, dice: &mut Dice);
    /// Puts its pull requests into `tracker`, for a scan to see.
    fn show(&self, tracker: &mut Tracker);
    /// Whether any coordinator can fetch this commit from it.
    fn has(&self, commit: &Commit) -> bool;
    fn perform(&mut self, job: &EffectInput, term: Term, dice: &mut Dice) -> EffectResult;
    /// Whether all has become of its issues that should.
    fn is_done(&self, tracker: &Tracker) -> bool;
}

impl Rivals {
    pub(super) fn new(project: impl Project + 'static, seed: u64, is_traced: bool) -> Self {
        let mut dice = Dice::new(seed);
        let settings = fixtures::settings(&format!(
            "coordinator.lease_ttl = '5s'\ncoordinator.scan_interval = '12s'\ncoordinator.takeover_after = '6s'\n\
             pipeline.breaker_cooldown = '10s'\n{}",
            fixtures::project(true)
        ));
        let nodes = Node::pair(settings, is_traced);
        let agents = (0..dice.roll(1..=3)).map(|number| {
            (ModelAgent::new(agent(&format!("agent-{number}")), machine(2, &["claude"])), 0)
        });
        let mut tracker = Tracker::default();
        tracker.spec.policy.backoff = Some(fixtures::secs(2));
        let witness = LeaderClaim { term: Term::FIRST, holder: nodes[0].name.clone() };
        let outside =
            Outside { witness, tracker, project: Box::new(project), copied: BTreeSet::new() };
        Self { agents: agents.collect(), dice, nodes, outside, apart_until: 0 }
    }

    /// Returns for how many ticks both believed that they led.
    pub(super) fn run(mut self) -> u64 {
        let mut contested = 0;
        while self.dice.tick < STORM_ENDS || !self.is_settled() {
            if self.dice.tick == STORM_ENDS {
                self.dice.storm = 0;
            }
            self.tick();
            contested += u64::from(self.nodes.iter().all(|node| node.is_leading));
            let standings = || self.nodes.each_ref().map(Node::standings);
            assert!(self.dice.tick < CALM_ENDS, "a ticket waits for ever: {:#?}", standings());
        }
        contested
    }

    fn tick(&mut self) {
        let Self { dice, nodes, agents, outside, apart_until } = self;
        dice.tick += 1;
        outside.project.tick(&mut outside.tracker, dice);
        // A ticket whose gates failed on the base waits for a new base.
        outside.tracker.base = dice.pick(&["base", "later"]);
        if dice.fault(8) {
            *apart_until = dice.within(40);
        }
        for (agent, dialled) in agents {
            if !agent.is_linked() {
                *dialled = dice.index(2);
            }
            agent.tick(&mut nodes[*dialled].network, dice);
        }
        for _ in 0..2 {
            let [node, other] = nodes;
            node.tick(Some(other).filter(|_| *apart_until <= dice.tick), outside, dice);
            nodes.swap(0, 1);
        }
    }

    /// Whether one node leads and the project is done, with no task left.
    fn is_settled(&self) -> bool {
        let mut leaders = self.nodes.iter().filter(|node| node.is_leading);
        let Outside { tracker, project, .. } = &self.outside;
        leaders.next().is_some_and(Node::is_idle)
            && leaders.next().is_none()
            && project.is_done(tracker)
            && self.agents.iter().all(|(agent, _)| agent.is_idle())
    }
}
