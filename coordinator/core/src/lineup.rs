//! The order in which agents are offered a run's tasks: the one that has the ticket's session, or
//! else the least busy. A warm worktree breaks a tie.
//!
//! It is sorted once for a dispatch, so that a grant costs little however large the fleet is.

use std::collections::BTreeSet;

use agb_model::AgentName;

use crate::load::Load;
use crate::{Agent, Core, Run};

pub(crate) struct Lineup(BTreeSet<Position>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    /// A ticket's backoff outlasts its machine's rest, so it would go back to the same one.
    has_trouble: bool,
    /// In thousandths of its slots.
    busyness: u32,
    is_cold: bool,
    agent: AgentName,
}

impl Lineup {
    /// The agents that are online, and that `run` allows.
    pub(crate) fn new(core: &Core, run: &Run, load: &Load) -> Self {
        let allowed = core.agents.iter().filter(|agent| run.spec.needs.allows(&agent.name));
        let position = |agent: &Agent| {
            Some(Position {
                has_trouble: agent.trouble.is_some(),
                busyness: busyness(agent, load),
                is_cold: !agent.machine.as_ref()?.warm.contains(&run.repo),
                agent: agent.name.clone(),
            })
        };
        Self(allowed.filter_map(position).collect())
    }

    /// Moves back an agent that has been given a build.
    pub(crate) fn update(&mut self, agent: &Agent, load: &Load) {
        if let Some(old) = self.0.iter().find(|it| it.agent == agent.name).cloned() {
            self.0.remove(&old);
            self.0.insert(Position { busyness: busyness(agent, load), ..old });
        }
    }

    /// A `favourite` that has trouble comes first only among those that have.
    pub(crate) fn in_order(
        &self,
        favourite: Option<&AgentName>,
    ) -> impl Iterator<Item = &AgentName> {
        let favourite = favourite.and_then(|name| self.0.iter().find(|it| it.agent == *name));
        let group = move |has_trouble| {
            let others = self.0.iter().filter(move |it| Some(*it) != favourite);
            favourite.into_iter().chain(others).filter(move |it| it.has_trouble == has_trouble)
        };
        [false, true].into_iter().flat_map(group).map(|position| &position.agent)
    }
}

fn busyness(agent: &Agent, load: &Load) -> u32 {
    load.builds_on.get(&agent.name) * 1000 / agent.slots.max(1)
}
