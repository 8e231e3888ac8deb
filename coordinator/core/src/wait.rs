//! Why something that is ready has not started, as the code that decided so put it.

use std::fmt;

use agb_model::settings::MinVersion;
use agb_model::text::listing;
use agb_model::{AgentName, PoolName, Tag};

use crate::Mode;
use crate::box_check::Shortage;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Wait {
    /// The whole pool is not active.
    Pool(Mode),
    MaxTotal(u32),
    MaxParallel(u32),
    MaxInProject(u32),
    NoAgent,
    /// None of the machines that the project allows is online.
    NoneAllowed(Vec<AgentName>),
    /// What stands in the way on each agent.
    Each(Vec<Wait>),

    Agent {
        agent: AgentName,
        mode: Mode,
    },
    TooOld {
        agent: AgentName,
        version: String,
        needed: MinVersion,
    },
    Untagged {
        agent: AgentName,
        tag: Tag,
    },
    /// The agent has not said yet whether it has the tool.
    Looking {
        agent: AgentName,
        tool: String,
    },
    Short(Shortage),
    Resting {
        agent: AgentName,
        fault: String,
    },
    Slots {
        agent: AgentName,
        slots: u32,
    },
    CheckSlot {
        agent: AgentName,
    },
    /// The agent has none of the programs that would do.
    Lacks {
        agent: AgentName,
        programs: Vec<String>,
    },
    PoolFull {
        pool: PoolName,
        cap: u32,
    },
    RunCap {
        pool: PoolName,
        cap: u32,
    },
}

impl Wait {
    /// Adds one agent's reason to those of the others, of which a person needs only a few.
    pub(crate) fn collect(waits: &mut Vec<Self>, wait: Self) {
        if waits.len() < 8 && !waits.contains(&wait) {
            waits.push(wait);
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pool(Mode::Paused) => {
                f.write_str("the pool is paused until `agbctl pool resume`")
            }
            Self::Pool(_) => f.write_str("the pool is draining"),
            Self::MaxTotal(max) => write!(f, "the fleet is at its max_total of {max}"),
            Self::MaxParallel(max) => write!(f, "its run is at its limit of {max} at once"),
            Self::MaxInProject(max) => write!(f, "its project is at its max_parallel of {max}"),
            Self::NoneAllowed(machines) => {
                write!(f, "its project allows only {}, and none is online", listing(machines))
            }
            Self::TooOld { agent, version, needed } => write!(
                f,
                "{agent} runs agb {version}, and gets no work before {needed}; upgrade it with \
                 `cargo install --locked --path .` in a newer agb, and restart agb-agent"
            ),
            Self::Untagged { agent, tag } => write!(f, "{agent} does not have the tag {tag}"),
            Self::Looking { agent, tool } => write!(f, "{agent} is looking for {tool}"),
            Self::Short(shortage) => shortage.fmt(f),
            Self::NoAgent => f.write_str("no agent is online; start `agb-agent`"),
            Self::Each(waits) => {
                f.write_str(&waits.iter().map(Self::to_string).collect::<Vec<_>>().join("; "))
            }
            Self::Agent { agent, mode: Mode::Paused } => {
                write!(f, "{agent} is paused until `agbctl pool resume --agent {agent}`")
            }
            Self::Agent { agent, .. } => write!(f, "{agent} is draining"),
            Self::Resting { agent, fault } => write!(f, "{agent} rests after a fault: {fault}"),
            Self::Slots { agent, slots } => write!(f, "no slot is free on {agent}, of {slots}"),
            Self::CheckSlot { agent } => write!(f, "{agent} is busy with another check"),
            Self::Lacks { agent, programs } => {
                write!(f, "{agent} does not have {}", programs.join(" or "))
            }
            Self::PoolFull { pool, cap } => write!(f, "pool {pool} is at its cap of {cap}"),
            Self::RunCap { pool, cap } => write!(f, "the plan caps pool {pool} at {cap}"),
        }
    }
}
