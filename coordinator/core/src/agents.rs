//! The machines of the fleet, and whether each is still there.
//!
//! Heartbeats are not stored. After a restart nobody is online until they say so, and nobody is
//! given up on until a full lease period has passed.

use std::collections::BTreeSet;
use std::time::Duration;

use agb_model::{
    Account, AgentName, Briefing, FromAgent, Machine, Provider, TOOLCHAINS, TaskId, Timestamp,
    ToAgent,
};
use serde::{Deserialize, Serialize};

use crate::blame::backoff;
use crate::credit::CreditUse;
use crate::quota::closure::MergeRefusal;
use crate::record::Record;
use crate::table::{Row, Wrap};
use crate::{Core, Mode};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Agent {
    pub name: AgentName,
    pub version: String,
    pub slots: u32,
    pub mode: Mode,
    pub account: Account,
    /// The programs that it had when it was last heard from.
    pub(crate) programs: BTreeSet<String>,
    pub(crate) credit_use: CreditUse,

    #[serde(skip)]
    pub is_online: bool,
    /// From the latest heartbeat of the current connection.
    #[serde(skip)]
    pub machine: Option<Machine>,
    /// `None` once it has been given up on.
    #[serde(skip)]
    pub(crate) last_heard: Option<Timestamp>,
    /// How its latest connection ended.
    #[serde(skip)]
    pub(crate) left: Option<Departure>,
    #[serde(skip)]
    pub(crate) trouble: Option<Trouble>,
    #[serde(skip)]
    pub(crate) rebuffs: Vec<MergeRefusal>,
    /// Tasks that it holds from before the store was lost. No new task of its may share their ids.
    #[serde(skip)]
    pub(crate) strays: BTreeSet<TaskId>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Departure {
    pub(crate) at: Timestamp,
    pub(crate) was_announced: bool,
}

/// A streak of machine faults. The machine rests after each, so that work goes elsewhere.
#[derive(Debug, Clone)]
pub(crate) struct Trouble {
    faults: u32,
    pub(crate) rests_until: Timestamp,
    pub(crate) latest: String,
}

impl Agent {
    pub(crate) fn new(name: AgentName) -> Self {
        Self {
            name,
            version: String::new(),
            slots: 0,
            mode: Mode::Active,
            account: Account::default(),
            programs: BTreeSet::new(),
            credit_use: CreditUse::default(),
            is_online: false,
            machine: None,
            last_heard: None,
            left: None,
            trouble: None,
            rebuffs: Vec::new(),
            strays: BTreeSet::new(),
        }
    }

    pub fn is_leaving(&self) -> bool {
        self.machine.as_ref().is_some_and(|machine| machine.is_leaving)
    }

    pub(crate) fn serves(&self, provider: &Provider) -> bool {
        self.machine.as_ref().is_some_and(|machine| machine.programs.contains(&provider.program))
    }
}

impl Row for Agent {
    type Id = AgentName;
    const KIND: &'static str = "agent";
    const RECORD: Wrap<Self> = Record::Agent;

    fn id(&self) -> AgentName {
        self.name.clone()
    }
}

impl Core {
    pub fn agents(&self) -> impl Iterator<Item = &Agent> {
        self.agents.iter()
    }

    /// Takes in a message from a connected agent.
    pub fn receive(&mut self, from: &AgentName, message: FromAgent) {
        let Some(agent) = self.agents.get_volatile(from).filter(|agent| agent.is_online) else {
            return;
        };
        agent.last_heard = Some(self.now);
        match message {
            FromAgent::Heartbeat(machine) => self.take_heartbeat(from, *machine),
            FromAgent::Progress { task, fence, progress } => {
                self.take_progress(from, task, fence, progress);
            }
            FromAgent::Finished { task, fence, progress, outcome } => {
                self.take_progress(from, task, fence, progress);
                self.take_outcome(from, task, fence, outcome);
            }
            FromAgent::Overheard { provider, reading } => {
                self.take_reading(from, &provider, reading)
            }
            FromAgent::Probed { provider, reading } => self.take_probe(from, &provider, reading),
            FromAgent::AdHocDone { id, result } => self.take_chore(from, id, result),
        }
    }

    /// The agent's connection has ended. It keeps its leases until they expire.
    pub fn disconnect(&mut self, name: &AgentName) {
        if let Some(agent) = self.agents.get_volatile(name) {
            if agent.is_online {
                agent.left = Some(Departure { at: self.now, was_announced: agent.is_leaving() });
            }
            agent.is_online = false;
            agent.machine = None;
        }
        self.forget_probes_on(name);
        self.forget_chores_on(name);
    }

    fn take_heartbeat(&mut self, name: &AgentName, machine: Machine) {
        let general = self.settings.slots_of(name);
        let slots = machine.slots.or(general).unwrap_or(machine.default_slots);
        let account = machine.account.as_ref().or(self.settings.agent.account.as_ref());
        let stored = (slots, account.cloned().unwrap_or_default(), machine.programs.clone());
        let known = &self.agents[name];
        let agent =
            if (known.slots, &known.account, &known.programs) == (stored.0, &stored.1, &stored.2) {
                self.agents.get_volatile(name)
            } else {
                self.agents.get_mut(name)
            };
        if let Some(agent) = agent {
            (agent.slots, agent.account, agent.programs) = stored;
            agent.machine = Some(machine);
        }
    }

    pub(crate) fn grant_grace(&mut self) {
        for agent in self.agents.iter_volatile() {
            agent.last_heard = Some(self.now);
        }
    }

    pub(crate) fn expire_silent_agents(&mut self) {
        let ttl = self.settings.coordinator.lease_ttl();
        let is_silent =
            |agent: &Agent| agent.last_heard.is_some_and(|at| self.now.since(at) >= ttl);
        for name in self.agents.ids_where(is_silent) {
            self.disconnect(&name);
            if let Some(agent) = self.agents.get_volatile(&name) {
                agent.last_heard = None;
            }
            for task in self.leases.ids_where(|lease| lease.agent == name && lease.is_live()) {
                self.expire_lease(task, &format!("agent {name} fell silent"));
            }
            self.output.hang_ups.push(name);
        }
    }

    /// Records whether a task failed through the machine's fault.
    pub(crate) fn track_trouble(&mut self, name: &AgentName, fault: Option<&str>) {
        let Some(agent) = self.agents.get_volatile(name) else { return };
        agent.trouble = fault.map(|latest| {
            let faults = agent.trouble.as_ref().map_or(0, |trouble| trouble.faults) + 1;
            let rests_until = self.now + backoff(faults, Duration::from_secs(1));
            Trouble { faults, rests_until, latest: latest.to_owned() }
        });
    }

    pub(crate) fn brief_agents(&mut self) {
        for name in self.agents.ids_where(|agent| agent.is_online) {
            self.brief(&name);
        }
    }

    /// The providers and tools that agents are to look for.
    pub(crate) fn programs_of_interest(&self) -> BTreeSet<String> {
        let providers = self.pools.providers().map(|provider| &provider.program);
        let tools = self.active_runs.iter().flat_map(|run| &self.runs[run].spec.needs.tools);
        providers.chain(tools).cloned().chain(TOOLCHAINS.map(str::to_owned)).collect()
    }

    pub(crate) fn brief(&mut self, name: &AgentName) {
        let briefing = Briefing {
            lease_ttl: self.settings.coordinator.lease_ttl(),
            programs: self.programs_of_interest(),
            guards: self.settings.guards,
            confinement: self.settings.agent.confinement(),
            secret_vars: self.settings.secret_vars(),
            coordinators: self.coordinator_addresses(),
        };
        self.send(name, ToAgent::Briefing(briefing));
    }
}
