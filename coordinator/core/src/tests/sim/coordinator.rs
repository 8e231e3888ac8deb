//! The server around the core: it batches inputs into steps, performs effects, crashes and sleeps.
//!
//! It passes on messages from connections that have been replaced, so that only the fences stand
//! between those and the tickets.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Debug;
use std::mem::discriminant;

use agb_model::settings::Settings;
use agb_model::{AgentName, FromAgent, RepoId, TicketId, Timestamp};

use super::audit::Audit;
use super::dice::{Dice, Tick};
use super::forge::Forge;
use super::ledger::Ledger;
use super::network::{Arrival, LinkId, Network};
use super::repository::Repository;
use crate::tests::driver::Driver;
use crate::tests::fixtures::secs;
use crate::tests::inputs::Inputs;
use crate::{Effect, EffectId, EffectResult};

pub(super) struct Coordinator {
    pub(super) driver: Driver,
    pub(super) audit: Audit,
    pub(super) ledger: Ledger,
    pub(super) repositories: BTreeMap<RepoId, Repository>,
    pub(super) forge: Forge,
    links: BTreeMap<AgentName, LinkId>,
    effects: VecDeque<(RepoId, EffectId)>,
    /// The results of effects that have been performed. A crash loses them.
    results: VecDeque<(EffectId, Option<(TicketId, EffectResult)>)>,
    wakes_at: Tick,
    is_traced: bool,
}

impl Coordinator {
    pub(super) fn new(settings: Settings, is_traced: bool) -> Self {
        Self {
            driver: Driver::new(settings),
            audit: Audit::default(),
            ledger: Ledger::default(),
            repositories: BTreeMap::new(),
            forge: Forge::default(),
            links: BTreeMap::new(),
            effects: VecDeque::new(),
            results: VecDeque::new(),
            wakes_at: 0,
            is_traced,
        }
    }

    pub(super) fn trace(&self, what: impl Debug) {
        if self.is_traced {
            println!("{} {what:?}", self.driver.now);
        }
    }

    /// Lets a second pass, and begins a step unless the coordinator is down or asleep.
    pub(super) fn begin(&mut self, dice: &mut Dice) -> bool {
        self.driver.now = self.driver.now + secs(1);
        if dice.fault(3) {
            self.wakes_at = dice.within(20);
        } else if dice.fault(1) {
            self.driver.now = Timestamp(self.driver.now.0 - 20_000);
        }
        let is_awake = self.wakes_at <= dice.tick;
        if is_awake {
            self.driver.advance();
        }
        is_awake
    }

    /// Gives the core the pending inputs, in one step or in several.
    pub(super) fn serve(&mut self, network: &mut Network, dice: &mut Dice) {
        while let Some((link, agent, arrival)) = network.receive_up(dice) {
            self.take_arrival(link, agent, arrival, network, dice);
            if dice.chance(10) {
                self.commit(network, dice);
            }
        }
        while dice.chance(85) && self.take_result() {}
        let project = self.repositories.entry(self.forge.tracker.spec.destination.repo_id());
        let pulls = &project.or_default().pulls;
        self.forge.serve(&mut self.driver.core, |tracker| pulls.show(tracker), dice);

        if dice.fault(5) {
            return self.crash(network, dice);
        }
        self.commit(network, dice);
        while dice.chance(85) && self.perform_effect(dice) {}
        if dice.fault(3) {
            self.driver.check_durable();
            self.crash(network, dice);
        }
    }

    fn take_arrival(
        &mut self,
        link: LinkId,
        agent: AgentName,
        arrival: Arrival,
        network: &mut Network,
        dice: &mut Dice,
    ) {
        if !matches!(arrival, Arrival::Message(FromAgent::Heartbeat(_))) {
            self.trace((&agent, link, &arrival));
        }
        let core = &mut self.driver.core;
        match arrival {
            Arrival::Hello(hello) => {
                if let Some(replaced) = self.links.insert(agent, link) {
                    network.cut(replaced, dice);
                }
                core.connect(hello);
            }
            Arrival::Message(message) => {
                self.audit.see_message(&message, &core.output.events);
                core.receive(&agent, message);
            }
            Arrival::Closed if self.links.get(&agent) == Some(&link) => {
                self.links.remove(&agent);
                core.disconnect(&agent);
            }
            Arrival::Closed => {}
        }
    }

    fn commit(&mut self, network: &mut Network, dice: &mut Dice) {
        let output = self.driver.commit();
        output.notes.iter().for_each(|(ticket, note)| self.trace((ticket, &note.text)));
        output.messages.iter().for_each(|message| self.trace(message));
        self.audit.check_output(&output);
        self.ledger.check_output(&self.driver.core, &output);
        self.forge.take(&output);
        for (agent, message) in output.messages {
            if let Some(&link) = self.links.get(&agent) {
                network.send_down(link, message);
            }
        }
        for link in output.hang_ups.iter().filter_map(|agent| self.links.remove(agent)) {
            network.cut(link, dice);
        }
        self.effects.extend(output.effects);
    }

    fn perform_effect(&mut self, dice: &mut Dice) -> bool {
        let Some((repo, id)) = self.effects.pop_front() else { return false };
        let result = self.driver.core.effect_input(id).map(|job| {
            self.audit.check_job(&job);
            let repository = self.repositories.entry(repo).or_default();
            if matches!(job.effect, Effect::Deliver(_)) {
                let tickets = self.driver.core.work.tickets();
                let needs = &tickets.spec(&job.ticket).needs;
                let is_in_turn = needs.iter().all(|need| {
                    repository.delivery(need).is_some() || tickets[need].state().has_nothing_to_do()
                });
                let is_repeat = repository.delivery(&job.ticket).is_some();
                assert!(is_in_turn || is_repeat, "{} lands before {needs:?}", job.ticket);
            }
            let result = repository.perform(&job, dice);
            self.audit.see_result(&job, &result);
            self.trace((&job.ticket, &job.effect, &result));
            (job.ticket, result)
        });
        self.results.push_back((id, result));
        true
    }

    fn take_result(&mut self) -> bool {
        let Some((id, result)) = self.results.pop_front() else { return false };
        let core = &mut self.driver.core;
        core.finish_effect(id, result.clone().map(|(_, result)| result));
        if let Some((ticket, EffectResult::Delivered(delivery))) = result {
            let known = core.work.tickets().get(&ticket).and_then(|ticket| ticket.delivery());
            // The result for a batch names the top of that batch.
            let is_known = known.map(discriminant) == Some(discriminant(&delivery));
            assert!(is_known, "{ticket} landed, and the core does not know");
        }
        true
    }

    fn crash(&mut self, network: &mut Network, dice: &mut Dice) {
        self.trace("the coordinator crashes");
        self.driver.crash();
        self.links.clear();
        self.effects.clear();
        self.results.clear();
        self.forge.crash();
        network.lose_coordinator();
        self.wakes_at = dice.within(8);
    }
}
