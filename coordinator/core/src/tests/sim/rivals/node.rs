//! One coordinator, which asks the witness and follows its rival when the server would.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Debug;

use agb_model::settings::Settings;
use agb_model::{AgentName, Commit, FromAgent, Timestamp};

use super::Outside;
use crate::tests::driver::Driver;
use crate::tests::fixtures::{self, secs};
use crate::tests::inputs::Inputs;
use crate::tests::sim::dice::{Dice, Tick};
use crate::tests::sim::forge::Forge;
use crate::tests::sim::network::{Arrival, LinkId, Network};
use crate::{Effect, EffectId, EffectInput, EffectResult, LeaderClaim};

pub(super) struct Node {
    pub(super) name: AgentName,
    pub(super) is_leading: bool,
    pub(super) network: Network,
    driver: Driver,
    forge: Forge,
    links: BTreeMap<AgentName, LinkId>,
    effects: VecDeque<EffectId>,
    /// The commits that agents have sent to this node, or that it has copied.
    mirror: BTreeSet<Commit>,
    /// The heartbeat in its copy, and for how long that has been the same.
    silence: (Option<Timestamp>, Tick),
    wakes_at: Tick,
    /// Until this tick, the node reaches neither the witness nor the forge.
    offline_until: Tick,
    is_traced: bool,
}

impl Node {
    /// Makes a primary, and a standby that has no copy yet.
    pub(super) fn pair(settings: Settings, is_traced: bool) -> [Self; 2] {
        let mut drivers = [(); 2].map(|()| Driver::new(settings.clone()));
        drivers.iter_mut().for_each(|driver| driver.core.run_as_daemon());
        let [own, other] = fixtures::pair_up(&mut drivers[0].core);
        let [first, second] = drivers;
        let mut nodes =
            [(own, first, true), (other, second, false)].map(|(name, driver, is_leading)| {
                let (network, forge, links, effects, mirror, silence) = Default::default();
                Self {
                    name,
                    is_leading,
                    network,
                    driver,
                    forge,
                    links,
                    effects,
                    mirror,
                    silence,
                    wakes_at: 0,
                    offline_until: 0,
                    is_traced,
                }
            });
        nodes[0].commit(&mut Dice::new(0));
        nodes
    }

    /// Lets a second pass. `rival` is the other node, if the two can reach each other.
    pub(super) fn tick(
        &mut self,
        rival: Option<&mut Self>,
        outside: &mut Outside,
        dice: &mut Dice,
    ) {
        self.driver.now = self.driver.now + secs(1);
        self.network.misbehave(dice);
        if dice.fault(4) {
            self.wakes_at = dice.within(25);
        } else if dice.fault(4) {
            self.offline_until = dice.within(25);
        } else if dice.fault(4) {
            self.reopen("crashes");
            self.wakes_at = dice.within(25);
        }
        if dice.tick < self.wakes_at {
            return;
        }
        if self.is_leading {
            return self.lead(outside, dice);
        }
        self.network.lose_coordinator();
        let primary = rival.filter(|node| node.is_leading && node.wakes_at <= dice.tick);
        if let Some(primary) =
            primary.filter(|node| node.driver.core.term() >= self.driver.core.term())
            && !dice.fault(150)
        {
            self.driver.install(primary.driver.copy());
            outside.copied.insert(primary.driver.core.term());
            if dice.chance(40) {
                self.mirror.extend(primary.mirror.iter().cloned());
            }
        }
        let heartbeat = self.driver.core.scanner().heartbeat;
        self.silence =
            (heartbeat, if heartbeat == self.silence.0 { self.silence.1 + 1 } else { 0 });
        let patience = self.driver.core.settings().coordinator.takeover_after();
        if heartbeat.is_some()
            && secs(self.silence.1.into()) >= patience
            && self.offline_until <= dice.tick
        {
            self.bid(outside, dice);
        }
    }

    fn bid(&mut self, outside: &mut Outside, dice: &mut Dice) {
        let Some(term) = self.driver.core.term_to_bid(&self.name, Some(&outside.witness)) else {
            return;
        };
        let claim = LeaderClaim { term, holder: self.name.clone() };
        if claim != outside.witness {
            assert!(
                outside.copied.contains(&outside.witness.term),
                "the lead is traded with no copy"
            );
            assert!(term > outside.witness.term, "a term did not rise");
            outside.witness = claim.clone();
        }
        if dice.fault(50) {
            return self.reopen("crashes, having won");
        }
        self.driver.begin_term(|core| core.take_over(claim));
        self.is_leading = true;
        self.reopen("takes over");
    }

    fn lead(&mut self, outside: &mut Outside, dice: &mut Dice) {
        self.driver.advance();
        while let Some((link, agent, arrival)) = self.network.receive_up(dice) {
            let core = &mut self.driver.core;
            match arrival {
                Arrival::Hello(hello) => {
                    self.links
                        .insert(agent, link)
                        .into_iter()
                        .for_each(|link| self.network.cut(link, dice));
                    core.connect(hello);
                }
                _ if self.links.get(&agent) != Some(&link) => {}
                Arrival::Message(message) => {
                    if let FromAgent::Finished { outcome, .. } = &message {
                        self.mirror.extend(outcome.commit().cloned());
                    }
                    core.receive(&agent, message);
                }
                Arrival::Closed => {
                    self.links.remove(&agent);
                    core.disconnect(&agent);
                }
            }
        }
        if dice.chance(10) {
            let core = &mut self.driver.core;
            let awaiting = core.tickets().find(|ticket| ticket.state().awaits_consent());
            if let Some(id) = awaiting.map(|ticket| ticket.id.clone()) {
                core.allow(&id, None).unwrap();
            }
        }
        let has_pending_work = !self.forge.is_idle() || !self.effects.is_empty();
        if has_pending_work && self.offline_until <= dice.tick {
            let Some(term) = self.driver.core.term_to_hold(Some(&outside.witness)) else {
                self.is_leading = false;
                return self.reopen("steps down");
            };
            self.driver.core.confirm_term(term);
            std::mem::swap(&mut self.forge.tracker, &mut outside.tracker);
            self.forge.serve(&mut self.driver.core, |tracker| outside.project.show(tracker), dice);
            std::mem::swap(&mut self.forge.tracker, &mut outside.tracker);
            while let Some(id) = self.effects.pop_front() {
                let result =
                    self.driver.core.effect_input(id).map(|job| self.perform(&job, outside, dice));
                self.driver.core.finish_effect(id, result);
            }
        }
        self.commit(dice);
    }

    fn perform(&self, job: &EffectInput, outside: &mut Outside, dice: &mut Dice) -> EffectResult {
        let own = &self.name;
        let term = self.driver.core.term();
        assert_eq!(
            outside.witness,
            LeaderClaim { term, holder: own.clone() },
            "{own} acts out of its term"
        );
        let result = match &job.effect {
            Effect::Compose { candidate }
                if !self.mirror.contains(candidate) && !outside.project.has(candidate) =>
            {
                EffectResult::Missing
            }
            _ => outside.project.perform(job, term, dice),
        };
        self.trace((&job.ticket, &job.effect, &result));
        result
    }

    fn commit(&mut self, dice: &mut Dice) {
        let output = self.driver.commit();
        output.notes.iter().for_each(|(ticket, note)| self.trace((ticket, &note.text)));
        self.forge.take(&output);
        for (agent, message) in output.messages {
            self.links
                .get(&agent)
                .into_iter()
                .for_each(|link| self.network.send_down(*link, message.clone()));
        }
        for link in output.hang_ups.iter().filter_map(|agent| self.links.remove(agent)) {
            self.network.cut(link, dice);
        }
        self.effects.extend(output.effects.into_iter().map(|(_, id)| id));
    }

    fn reopen(&mut self, why: &str) {
        self.trace(why);
        self.driver.crash();
        self.forge.crash();
        self.network.lose_coordinator();
        (self.links, self.effects, self.silence) = Default::default();
    }

    pub(super) fn is_idle(&self) -> bool {
        let core = &self.driver.core;
        core.tickets().all(|ticket| ticket.state().is_settled())
            && core.fleet.leases().iter().len() == 0
    }

    pub(super) fn standings(&self) -> Vec<String> {
        let core = &self.driver.core;
        core.tickets()
            .map(|ticket| {
                format!("{} {}: {}", self.name, ticket.id, core.standing(&ticket.id).reason)
            })
            .chain(core.fleet.leases().iter().map(|lease| format!("{lease:?}")))
            .collect()
    }

    fn trace(&self, what: impl Debug) {
        if self.is_traced {
            println!("{} {} {what:?}", self.driver.now, self.name);
        }
    }
}
