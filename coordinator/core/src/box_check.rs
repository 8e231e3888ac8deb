//! The box check: whether a machine can afford one more job, with every job weighed at its peak.
//!
//! A heartbeat is always a little old, and knows nothing of the jobs that this pass has started.
//! So agb's own share is taken out of what it measured, and the live leases are put in its place.

use std::fmt;
use std::ops::Add;

use agb_model::settings::Guards;
use agb_model::{AgentName, Bytes, Machine};
use serde::{Deserialize, Serialize};

/// What a job may come to use.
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
    pub(crate) agent: &'a AgentName,
    pub(crate) machine: &'a Machine,
    pub(crate) guards: Guards,
    pub(crate) taken: Weight,
    /// The count of other people's coding CLIs, if the owner has given one.
    pub(crate) assumed_processes: Option<u32>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Shortage {
    agent: AgentName,
    of: Lack,
}

#[derive(Debug, Clone, PartialEq)]
enum Lack {
    Mains,
    TimeAwake,
    Disk { free: Bytes, min: Bytes },
    ProcessCount,
    Processes { peak: u32, max: u32 },
    MemoryReading,
    Budget { sum: Bytes, max: Bytes },
    Memory { available: Bytes, needed: Bytes },
}

impl Room<'_> {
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

    pub(crate) fn afford(&self, job: Weight) -> Result<(), Shortage> {
        let lack = self.lack_of_power().or(self.lack_of_disk());
        let lack = lack.or(self.lack_of_processes(job)).or(self.lack_of_memory(job));
        lack.map_or(Ok(()), |of| Err(Shortage { agent: self.agent.clone(), of }))
    }

    fn lack_of_power(&self) -> Option<Lack> {
        if self.machine.is_on_battery && self.guards.work_on_battery != Some(true) {
            return Some(Lack::Mains);
        }
        (self.machine.awake_for? < self.guards.after_wake()).then_some(Lack::TimeAwake)
    }

    /// A disk that cannot be read stops nothing, and `status` warns of it.
    fn lack_of_disk(&self) -> Option<Lack> {
        let (free, min) = (self.machine.headroom.disk_free?, self.guards.min_disk());
        (free < min).then_some(Lack::Disk { free, min })
    }

    fn lack_of_processes(&self, job: Weight) -> Option<Lack> {
        if job.processes == 0 {
            return None;
        }
        let Some(peak) = self.peak_processes() else { return Some(Lack::ProcessCount) };
        let (peak, max) = (peak.saturating_add(job.processes), self.guards.max_agent_processes());
        (peak > max).then_some(Lack::Processes { peak, max })
    }

    fn lack_of_memory(&self, job: Weight) -> Option<Lack> {
        let headroom = &self.machine.headroom;
        let Some(available) = headroom.memory_available else { return Some(Lack::MemoryReading) };
        let (sum, max) = (self.taken.memory + job.memory, self.max_memory());
        if sum > max {
            return Some(Lack::Budget { sum, max });
        }
        // What the jobs use already is missing from `available`, and is not to be asked for twice.
        let needed = self.taken.memory - headroom.job_memory + job.memory;
        (needed > available).then_some(Lack::Memory { available, needed })
    }
}

impl Shortage {
    pub(crate) fn crowded_agent(&self) -> Option<&AgentName> {
        matches!(self.of, Lack::Processes { .. } | Lack::Budget { .. } | Lack::Memory { .. })
            .then_some(&self.agent)
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let agent = &self.agent;
        match &self.of {
            Lack::Mains => {
                write!(f, "{agent} is on battery; plug it in, or set guards.work_on_battery")
            }
            Lack::TimeAwake => write!(f, "{agent} has only just woken"),
            Lack::Disk { free, min } => write!(f, "{free} GB free on {agent}, minimum {min}"),
            Lack::ProcessCount => {
                write!(f, "{agent} cannot count its agent processes; give --processes N")
            }
            Lack::Processes { peak, max } => {
                write!(f, "agent processes on {agent} would peak at {peak}, maximum {max}")
            }
            Lack::MemoryReading => write!(f, "{agent} cannot read its available memory"),
            Lack::Budget { sum, max } => {
                write!(f, "job memory on {agent} would total {sum} GB, maximum {max}")
            }
            Lack::Memory { available, needed } => {
                write!(f, "{available} GB of memory available on {agent}, {needed} needed")
            }
        }
    }
}
