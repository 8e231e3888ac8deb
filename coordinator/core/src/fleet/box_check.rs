//! The box check: whether a machine can afford one more job, with every job weighed at its peak.
//!
//! A heartbeat is always a little old, and knows nothing of the jobs that this step has started.
//! So agb's own share is taken out of what it measured, and the live leases are put in its place.

use std::ops::Add;

use agb_model::settings::Guards;
use agb_model::{AgentName, Bytes, Machine};
use serde::{Deserialize, Serialize};

use super::Agent;
use crate::context::Context;
use crate::explain::{Lack, Shortage, Wait};

/// The most that a job may come to use.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Weight {
    pub(crate) processes: u32,
    pub(crate) memory: Bytes,
}

impl Add for Weight {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let processes = self.processes.saturating_add(other.processes);
        Self { processes, memory: self.memory + other.memory }
    }
}

/// One machine, with the jobs that it has.
pub struct Room<'a> {
    agent: &'a AgentName,
    machine: &'a Machine,
    guards: Guards,
    taken: Weight,
    /// The count of other people's coding CLIs, if the owner has given one.
    assumed_processes: Option<u32>,
}

impl<'a> Room<'a> {
    /// `taken` is the weight of the agent's jobs. An agent that has sent no heartbeat has no room.
    pub(crate) fn of(agent: &'a Agent, taken: Weight, cx: &Context) -> Result<Self, Wait> {
        let machine = agent.machine.as_ref().ok_or_else(|| Wait::Offline(agent.name.clone()))?;
        let guards = machine.guards.over(cx.settings.guards);
        Ok(Self { agent: &agent.name, machine, guards, taken, assumed_processes: None })
    }

    pub(crate) fn assuming_processes(self, assumed_processes: Option<u32>) -> Self {
        Self { assumed_processes, ..self }
    }

    pub fn guards(&self) -> &Guards {
        &self.guards
    }

    /// The coding CLIs that the machine will have if all its jobs peak at once.
    pub fn peak_processes(&self) -> Option<u32> {
        let others = self.assumed_processes.or(self.machine.headroom.other_coding_processes());
        Some(others?.saturating_add(self.taken.processes))
    }

    /// The sum of its jobs' memory budgets.
    pub fn peak_memory(&self) -> Bytes {
        self.taken.memory
    }

    pub fn max_memory(&self) -> Bytes {
        let ceiling = self.guards.max_memory();
        self.machine.headroom.memory_total.map_or(ceiling, |total| total.min(ceiling))
    }

    pub(crate) fn afford(&self, job: Weight) -> Result<(), Wait> {
        let lack = self
            .lack_of_power()
            .or(self.lack_of_disk())
            .or(self.lack_of_processes(job))
            .or(self.lack_of_memory(job));
        match lack {
            Some(of) => Err(Wait::Short(Shortage { agent: self.agent.clone(), of })),
            None => Ok(()),
        }
    }

    fn lack_of_power(&self) -> Option<Lack> {
        if self.machine.is_on_battery && self.guards.work_on_battery != Some(true) {
            return Some(Lack::MainsPower);
        }
        (self.machine.awake_for? < self.guards.after_wake()).then_some(Lack::TimeAwake)
    }

    /// A disk that cannot be read stops nothing, and `status` warns of it.
    fn lack_of_disk(&self) -> Option<Lack> {
        let free = self.machine.headroom.disk_free?;
        let min = self.guards.min_disk();
        (free < min).then_some(Lack::Disk { free, min })
    }

    fn lack_of_processes(&self, job: Weight) -> Option<Lack> {
        if job.processes == 0 {
            return None;
        }
        let Some(present) = self.peak_processes() else { return Some(Lack::ProcessCount) };
        let peak = present.saturating_add(job.processes);
        let max = self.guards.max_agent_processes();
        (peak > max).then_some(Lack::Processes { peak, max })
    }

    fn lack_of_memory(&self, job: Weight) -> Option<Lack> {
        let headroom = &self.machine.headroom;
        let Some(available) = headroom.memory_available else { return Some(Lack::MemoryReading) };
        let sum = self.taken.memory + job.memory;
        let max = self.max_memory();
        if sum > max {
            return Some(Lack::MemoryBudget { sum, max });
        }
        // What the jobs use already is missing from `available`, and is not to be asked for twice.
        let needed = self.taken.memory - headroom.job_memory + job.memory;
        (needed > available).then_some(Lack::Memory { available, needed })
    }
}
