//! What an agent and its coordinator say to each other.
//!
//! A connection starts with `Hello` and `Welcome`, which settle the tasks that the agent still
//! holds. Fences change only then, so within one connection a task's fence is fixed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::{AgentName, Fence, Outcome, Permit, Progress, Task, TaskId};

#[derive(Debug, Clone, PartialEq)]
pub struct Hello {
    pub name: AgentName,
    pub version: String,
    /// The tasks that the agent is running, or has a result for.
    pub tasks: BTreeSet<TaskId>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum FromAgent {
    Heartbeat(Machine),
    Progress {
        task: TaskId,
        fence: Fence,
        progress: Progress,
    },
    /// Sent on every connection until it is acknowledged.
    Finished {
        task: TaskId,
        fence: Fence,
        progress: Progress,
        outcome: Outcome,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub enum ToAgent {
    /// The tasks of the `Hello` that are still the agent's. It must stop the others.
    Welcome {
        fences: BTreeMap<TaskId, Fence>,
    },
    /// Sent after `Welcome`, and again when the settings change.
    Briefing(Briefing),
    Grant {
        fence: Fence,
        task: Box<Task>,
    },
    Permit {
        task: TaskId,
        permit: Permit,
    },
    /// Stop the task, and hand in what it left.
    Revoke(TaskId),
    /// The task's result is stored, so the agent may forget it.
    Acknowledge(TaskId),
}

/// The part of the coordinator's settings that an agent acts on.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Briefing {
    pub lease_ttl: Duration,
    /// The programs to look for.
    pub programs: BTreeSet<String>,
    /// The variables that hold forge tokens. No job may inherit them.
    pub secret_vars: BTreeSet<String>,
}

impl Briefing {
    pub fn heartbeat_interval(&self) -> Duration {
        self.lease_ttl / 5
    }
}

/// An agent's machine, as of its latest heartbeat.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Machine {
    /// The slots that the machine's own settings ask for.
    pub slots: Option<u32>,
    /// The slots that its cores and memory suggest.
    pub default_slots: u32,
    /// The briefing's programs that it has.
    pub programs: BTreeSet<String>,
    pub headroom: Headroom,
}

/// What a machine has to spare. `None` could not be measured.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Headroom {
    pub disk_free_bytes: Option<u64>,
    pub memory_total_bytes: Option<u64>,
    pub memory_available_bytes: Option<u64>,
    pub load_per_core: Option<f64>,
    /// Coding CLIs running on the whole machine, anyone's.
    pub coding_processes: Option<u32>,
}
