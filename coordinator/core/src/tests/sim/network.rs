//! Model connections. Each keeps its order, as a gRPC stream does, but may stall or be cut at any
//! time, and what was sent on a dead one may arrive after the next has opened.

use std::collections::{BTreeMap, VecDeque};

use agb_model::{AgentName, FromAgent, Hello, ToAgent};

use super::dice::{Dice, Tick};

pub(super) type LinkId = u32;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly all are messages")]
pub(super) enum Arrival {
    Hello(Hello),
    Message(FromAgent),
    Closed,
}

struct Link {
    agent: AgentName,
    up: VecDeque<Arrival>,
    down: VecDeque<ToAgent>,
    stalled_until: Tick,
    is_cut: bool,
}

#[derive(Default)]
pub(super) struct Network {
    links: BTreeMap<LinkId, Link>,
    last_id: LinkId,
}

impl Network {
    pub(super) fn open(&mut self, hello: Hello) -> LinkId {
        self.last_id += 1;
        let agent = hello.name.clone();
        let up = [Arrival::Hello(hello)].into();
        let link = Link { agent, up, down: VecDeque::new(), stalled_until: 0, is_cut: false };
        self.links.insert(self.last_id, link);
        self.last_id
    }

    pub(super) fn is_open(&self, id: LinkId) -> bool {
        self.links.get(&id).is_some_and(|link| !link.is_cut)
    }

    pub(super) fn send_up(&mut self, id: LinkId, message: FromAgent) {
        if let Some(link) = self.links.get_mut(&id).filter(|link| !link.is_cut) {
            link.up.push_back(Arrival::Message(message));
        }
    }

    pub(super) fn send_down(&mut self, id: LinkId, message: ToAgent) {
        if let Some(link) = self.links.get_mut(&id).filter(|link| !link.is_cut) {
            link.down.push_back(message);
        }
    }

    pub(super) fn receive_down(&mut self, id: LinkId, dice: &mut Dice) -> Option<ToAgent> {
        let link = self.links.get_mut(&id).filter(|link| link.stalled_until <= dice.tick)?;
        if dice.fault(40) { None } else { link.down.pop_front() }
    }

    /// Returns the next thing to reach the coordinator, from any connection.
    pub(super) fn receive_up(&mut self, dice: &mut Dice) -> Option<(LinkId, AgentName, Arrival)> {
        let is_ready = |link: &Link| link.stalled_until <= dice.tick && !link.up.is_empty();
        let mut ready: Vec<_> = self.links.iter_mut().filter(|(_, link)| is_ready(link)).collect();
        if ready.is_empty() {
            return None;
        }
        let (&id, link) = ready.swap_remove(dice.index(ready.len()));
        let agent = link.agent.clone();
        let arrival = link.up.pop_front()?;
        // The worst moment for an old connection's messages is just after a new one's hello.
        if matches!(arrival, Arrival::Hello(_)) && dice.chance(60) {
            for link in self.links.values_mut().filter(|link| link.agent == agent) {
                link.stalled_until = 0;
            }
        }
        Some((id, agent, arrival))
    }

    /// Ends a connection. The last messages in flight may be lost, and so may the notice that it
    /// ended.
    pub(super) fn cut(&mut self, id: LinkId, dice: &mut Dice) {
        let Some(link) = self.links.get_mut(&id).filter(|link| !link.is_cut) else { return };
        link.is_cut = true;
        link.down.truncate(dice.index(link.down.len() + 1));
        if dice.chance(40) {
            link.up.truncate(dice.index(link.up.len() + 1));
        }
        if dice.chance(70) {
            link.up.push_back(Arrival::Closed);
        }
        if dice.fault(200) {
            link.stalled_until = dice.within(20);
        }
    }

    /// The coordinator's process has ended, and nothing that was sent to it will arrive.
    pub(super) fn lose_coordinator(&mut self) {
        for link in self.links.values_mut() {
            link.is_cut = true;
            link.up.clear();
        }
    }

    pub(super) fn misbehave(&mut self, dice: &mut Dice) {
        self.links.retain(|_, link| !link.is_cut || !link.up.is_empty());
        for id in self.links.keys().copied().collect::<Vec<_>>() {
            if dice.fault(8) {
                self.cut(id, dice);
            } else if dice.fault(15) {
                self.links.get_mut(&id).unwrap().stalled_until = dice.within(16);
            }
        }
    }

    /// Whether every dead connection has delivered all that it had left.
    pub(super) fn is_clear(&self) -> bool {
        self.links.values().all(|link| !link.is_cut)
    }
}
