//! Why a machine has failed the box check.

use std::fmt;

use agb_model::{AgentName, Bytes};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Shortage {
    pub(crate) agent: AgentName,
    pub(crate) of: Lack,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Lack {
    MainsPower,
    TimeAwake,
    Disk {
        free: Bytes,
        min: Bytes,
    },
    /// The machine cannot count its processes.
    ProcessCount,
    Processes {
        peak: u32,
        max: u32,
    },
    /// The machine cannot read how much memory is available.
    MemoryReading,
    /// Its jobs' memory budgets would add up to more than its ceiling.
    MemoryBudget {
        sum: Bytes,
        max: Bytes,
    },
    Memory {
        available: Bytes,
        needed: Bytes,
    },
}

impl Shortage {
    /// The machine, if it would have room with fewer jobs.
    pub(crate) fn crowded_agent(&self) -> Option<&AgentName> {
        let is_crowded = matches!(
            self.of,
            Lack::Processes { .. } | Lack::MemoryBudget { .. } | Lack::Memory { .. }
        );
        is_crowded.then_some(&self.agent)
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let agent = &self.agent;
        match &self.of {
            Lack::MainsPower => {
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
            Lack::MemoryBudget { sum, max } => {
                write!(f, "job memory on {agent} would total {sum} GB, maximum {max}")
            }
            Lack::Memory { available, needed } => {
                write!(f, "{available} GB of memory available on {agent}, {needed} needed")
            }
        }
    }
}
