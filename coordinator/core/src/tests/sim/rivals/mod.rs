//! Two coordinators, a witness and a forge. Either coordinator may crash, sleep, or be cut off from
//! the other or from the witness, and a standby's copy is often behind.

mod node;

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{Commit, Term, TicketId};

use self::node::Node;
use super::agent::ModelAgent;
use super::dice::{Dice, Tick};
use super::repository::Repository;
use crate::LeaderClaim;
use crate::tests::fixtures::{self, agent, machine};
use crate::tests::tracker::{Issue, Tracker, ticket};

const ISSUES: u64 = 8;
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
    repository: Repository,
    /// The head of each issue's pull request, and the term in which it was first published.
    published: BTreeMap<TicketId, (Commit, Term)>,
    /// The terms from which some standby has received a copy.
    copied: BTreeSet<Term>,
}

impl Rivals {
    pub(super) fn new(seed: u64, is_traced: bool) -> Self {
        let mut dice = Dice::new(seed);
        let settings = fixtures::settings(&format!(
            "coordinator.lease_ttl = '5s'\ncoordinator.scan_interval = '12s'\ncoordinator.takeover_after = '6s'\n{}",
            fixtures::project(true)
        ));
        let nodes = Node::pair(settings, is_traced);
        let agents = (0..dice.roll(1..=3)).map(|number| {
            (ModelAgent::new(agent(&format!("agent-{number}")), machine(2, &["claude"])), 0)
        });
        let mut tracker = Tracker::default();
        tracker.spec.policy.backoff = Some(fixtures::secs(2));
        let (repository, published, copied) = Default::default();
        let witness = LeaderClaim { term: Term::FIRST, holder: nodes[0].name.clone() };
        let outside = Outside { witness, tracker, repository, published, copied };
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
            assert!(self.dice.tick < CALM_ENDS, "the calm has left work: {:#?}", standings());
        }
        contested
    }

    fn tick(&mut self) {
        let Self { dice, nodes, agents, outside, apart_until } = self;
        dice.tick += 1;
        let number = u64::from(dice.tick / 10) + 1;
        if number <= ISSUES && !outside.tracker.issues.contains_key(&number) {
            outside.tracker.label(number);
        }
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

    /// Whether one node leads and each issue has a pull request or is parked, with no claim or task
    /// left.
    fn is_settled(&self) -> bool {
        let mut leaders = self.nodes.iter().filter(|node| node.is_leading);
        let is_done = |(number, issue): (&u64, &Issue)| {
            let id = ticket(*number).id;
            issue.claim.is_none() && (issue.is_parked || self.outside.published.contains_key(&id))
        };
        leaders.next().is_some_and(Node::is_idle)
            && leaders.next().is_none()
            && self.outside.tracker.issues.iter().all(is_done)
            && self.agents.iter().all(|(agent, _)| agent.is_idle())
    }
}
