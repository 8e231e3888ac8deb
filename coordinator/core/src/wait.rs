//! Why something that is ready has not started, as the code that decided so put it.

use std::fmt;

use agb_model::settings::{MinVersion, Way};
use agb_model::text::listing;
use agb_model::{AgentName, Family, PoolName, Tag};

use crate::box_check::Shortage;
use crate::quota::{Login, Stop};
use crate::routing::programs;
use crate::scan::ProjectWait;
use crate::{Agent, Mode};

/// A person needs only a few of the reasons.
const MAX_SHOWN: usize = 8;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Wait {
    /// The whole pool is not active.
    Pool(Mode),
    Serial,
    /// The run's checkout is on this coordinator's machine.
    Away(AgentName),
    Gathering,
    Leaving(AgentName),
    MaxTotal(u32),
    MaxParallel(u32),
    MaxInProject(u32),
    /// The agent of an attempt that was cut short has yet to let go.
    LastAttempt,
    Project(ProjectWait),
    NoAgent,
    Offline(AgentName),
    /// None of the machines that the project allows is online.
    NoneAllowed(Vec<AgentName>),
    /// What stands in the way on each agent, or in each pool. It holds no other `Each`.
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
    Unsandboxed {
        agent: AgentName,
        why: String,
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
    FamilyFull {
        family: Family,
        cap: u32,
    },
    /// A probe comes first.
    Reading(Login),
    Stopped(Stop),
    CreditSlots {
        agent: AgentName,
        slots: u32,
    },
    NoCredit {
        agent: AgentName,
        why: String,
    },
}

impl Wait {
    pub(crate) fn each(waits: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Vec::new();
        let is_full = |wait: &Self| matches!(wait, Self::Slots { .. });
        for wait in waits {
            // In a large fleet, one more full agent adds nothing.
            if is_full(&wait) && all.len() >= MAX_SHOWN && all.iter().any(is_full) {
                continue;
            }
            let new: Vec<_> =
                wait.parts().iter().filter(|it| !all.contains(*it)).cloned().collect();
            all.extend(new);
        }
        Self::Each(all)
    }

    pub(crate) fn lacks(agent: &Agent, ways: &[Way]) -> Self {
        Self::Lacks { agent: agent.name.clone(), programs: programs(ways) }
    }

    /// Whether it is a wait for quota or a provider, with no work under way that would end it.
    pub(crate) fn is_starving(&self) -> bool {
        self.stops().next().is_some() && !self.is_passing()
    }

    /// Whether something that is under way will end it.
    pub(crate) fn is_passing(&self) -> bool {
        self.parts().iter().any(Self::is_brief)
    }

    /// Whether it is a wait for something that is used up to come back.
    pub(crate) fn is_pause(&self) -> bool {
        self.is_starving() && self.stops().any(Stop::is_spent)
    }

    /// Whether it is no more than the moment that a probe takes.
    pub(crate) fn is_for_reading(&self) -> bool {
        self.parts().iter().any(|it| matches!(it, Self::Reading(_)))
    }

    /// Whether no agent is there yet to say more.
    pub(crate) fn is_for_agent(&self) -> bool {
        let is_absence =
            |it: &Self| matches!(it, Self::NoAgent | Self::NoneAllowed(_) | Self::Looking { .. });
        self.parts().iter().all(is_absence)
    }

    /// Whether another machine would end it.
    pub(crate) fn is_for_machine(&self) -> bool {
        let is_lack = |it: &Self| {
            matches!(it, Self::NoAgent | Self::Slots { .. } | Self::Short(_) | Self::Leaving(_))
        };
        self.parts().iter().any(is_lack)
            && self.stops().next().is_none()
            && !self
                .parts()
                .iter()
                .any(|it| matches!(it, Self::PoolFull { .. } | Self::FamilyFull { .. }))
    }

    /// Whether nobody can say at present if there is quota.
    pub(crate) fn is_blind(&self) -> bool {
        self.is_for_reading() || self.stops().any(|stop| matches!(stop, Stop::Unreadable { .. }))
    }

    /// Whether a machine is out of it only for now, and might have quota.
    pub(crate) fn may_lift(&self) -> bool {
        self.parts().iter().any(|it| matches!(it, Self::Short(_) | Self::Agent { .. }))
    }

    /// The machines that would have room if they had fewer jobs.
    pub(crate) fn crowded_agents(&self) -> impl Iterator<Item = &AgentName> {
        self.parts().iter().filter_map(|part| match part {
            Self::Short(shortage) => shortage.crowded_agent(),
            _ => None,
        })
    }

    pub(crate) fn stops(&self) -> impl Iterator<Item = &Stop> {
        self.parts()
            .iter()
            .filter_map(|it| if let Self::Stopped(stop) = it { Some(stop) } else { None })
    }

    /// The logins whose next reading could end it.
    pub(crate) fn logins(&self) -> impl Iterator<Item = &Login> {
        self.parts().iter().filter_map(|part| match part {
            Self::Reading(login) => Some(login),
            Self::Stopped(stop) => stop.login(),
            _ => None,
        })
    }

    fn parts(&self) -> &[Self] {
        if let Self::Each(waits) = self { waits } else { std::slice::from_ref(self) }
    }

    /// Whether it ends with something that is under way.
    fn is_brief(&self) -> bool {
        match self {
            Self::PoolFull { cap, .. } | Self::RunCap { cap, .. } => *cap > 0,
            Self::Serial
            | Self::Gathering
            | Self::MaxTotal(_)
            | Self::MaxParallel(_)
            | Self::MaxInProject(_)
            | Self::LastAttempt
            | Self::Looking { .. }
            | Self::Resting { .. }
            | Self::Slots { .. }
            | Self::CheckSlot { .. }
            | Self::FamilyFull { .. }
            | Self::Reading(_)
            | Self::CreditSlots { .. } => true,
            _ => false,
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
            Self::Serial => f.write_str("parallel dispatch is off until `agbctl pool parallel on`"),
            Self::Away(home) => {
                write!(f, "its repository is only on {home}, and waits for that to lead")
            }
            Self::Gathering => f.write_str("a new primary is waiting for the agents to return"),
            Self::Leaving(agent) => write!(f, "{agent} is about to stop"),
            Self::MaxTotal(max) => write!(f, "the fleet is at its max_total of {max}"),
            Self::MaxParallel(max) => write!(f, "its run is at its limit of {max} at once"),
            Self::MaxInProject(max) => write!(f, "its project is at its max_parallel of {max}"),
            Self::LastAttempt => f.write_str("an earlier attempt is still stopping"),
            Self::Project(wait) => wait.fmt(f),
            Self::NoneAllowed(machines) => {
                write!(f, "it may run only on {}, and none is online", listing(machines))
            }
            Self::TooOld { agent, version, needed } => write!(
                f,
                "{agent} runs agb {version}, and gets no work before {needed}; upgrade it with \
                 `cargo install --locked --path .` in a newer agb, and restart agb-agent"
            ),
            Self::Unsandboxed { agent, why } => {
                write!(f, "{agent} has no sandbox: {why}")
            }
            Self::Untagged { agent, tag } => write!(f, "{agent} does not have the tag {tag}"),
            Self::Looking { agent, tool } => write!(f, "{agent} is looking for {tool}"),
            Self::Short(shortage) => shortage.fmt(f),
            Self::Offline(agent) => write!(f, "{agent} is offline"),
            Self::NoAgent => f.write_str("no agent is online; start `agb-agent`"),
            Self::Each(waits) => {
                let shown = waits.iter().take(MAX_SHOWN).map(Self::to_string);
                f.write_str(&shown.collect::<Vec<_>>().join("; "))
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
            Self::FamilyFull { family, cap } => write!(f, "family {family} is at its cap of {cap}"),
            Self::Reading(login) => write!(f, "reading the quota of {login}"),
            Self::Stopped(stop) => stop.fmt(f),
            Self::CreditSlots { agent, slots } => {
                write!(f, "no credit slot is free on {agent}, of {slots}")
            }
            Self::NoCredit { agent, why } => {
                write!(f, "the credit of {agent} cannot be used: {why}")
            }
        }
    }
}
