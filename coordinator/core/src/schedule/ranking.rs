//! The order in which agents are offered a run's tasks. First comes the one that has the ticket's
//! session, and then the least busy. A warm worktree breaks a tie.
//!
//! The agents are sorted once for a dispatch, so that a grant costs little however large the fleet is.

use std::collections::BTreeSet;

use agb_model::AgentName;

use super::Load;
use crate::fleet::{Agent, Fleet};
use crate::work::Run;

pub(super) struct AgentRanking(BTreeSet<Position>);

/// Positions are compared field by field, and the lowest comes first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    /// A ticket's backoff outlasts its machine's rest. Without this it would go back to the machine
    /// that has just failed it.
    is_faulty: bool,
    /// How many of its slots are taken, in thousandths.
    busyness: u32,
    is_cold: bool,
    agent: AgentName,
}

impl AgentRanking {
    /// Ranks the agents that are online, and that `run` allows.
    pub(super) fn new(run: &Run, load: &Load, fleet: &Fleet) -> Self {
        let allowed = fleet.agents().iter().filter(|agent| run.spec.needs.allows(&agent.name));
        let position = |agent: &Agent| {
            Some(Position {
                is_faulty: agent.is_faulty(),
                busyness: busyness(agent, load),
                is_cold: !agent.machine.as_ref()?.warm.contains(&run.repo),
                agent: agent.name.clone(),
            })
        };
        Self(allowed.filter_map(position).collect())
    }

    /// Moves back an agent that has been given a build.
    pub(super) fn update(&mut self, agent: &Agent, load: &Load) {
        if let Some(old) = self.position_of(&agent.name).cloned() {
            self.0.remove(&old);
            self.0.insert(Position { busyness: busyness(agent, load), ..old });
        }
    }

    /// A `favourite` comes first. If it is faulty, it comes first only among the faulty agents.
    pub(super) fn in_order(
        &self,
        favourite: Option<&AgentName>,
    ) -> impl Iterator<Item = &AgentName> {
        let favourite = favourite.and_then(|name| self.position_of(name));
        let group = move |is_faulty| {
            let others = self.0.iter().filter(move |position| Some(*position) != favourite);
            favourite
                .into_iter()
                .chain(others)
                .filter(move |position| position.is_faulty == is_faulty)
        };
        [false, true].into_iter().flat_map(group).map(|position| &position.agent)
    }

    fn position_of(&self, name: &AgentName) -> Option<&Position> {
        self.0.iter().find(|position| position.agent == *name)
    }
}

fn busyness(agent: &Agent, load: &Load) -> u32 {
    load.builds_on(&agent.name) * 1000 / agent.slots.max(1)
}
