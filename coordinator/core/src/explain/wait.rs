//! Why something that is ready has not started, as the code that decided so put it.

use std::fmt;

use agb_model::settings::MinVersion;
use agb_model::text::listing;
use agb_model::{AgentName, Family, PoolName, Tag};

use super::{Lack, NoCredit, ProjectWait, Shortage, Stop};
use crate::accounts::Login;

/// A person needs only a few of the reasons.
const MAX_SHOWN: usize = 8;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Wait {
    /// What stands in the way on each agent, or in each pool. It holds no other `Each`.
    Each(Vec<Wait>),

    // The whole fleet, the run or the project.
    PoolPaused,
    PoolDraining,
    Serial,
    /// The run's checkout is on the machine of this coordinator, which does not lead.
    Away(AgentName),
    /// A new primary gives the agents a moment to say what they have.
    AgentsReturning,
    MaxTotal(u32),
    MaxParallel(u32),
    MaxInProject(u32),
    /// The agent of an attempt that was cut short has yet to let go.
    LastAttempt,
    Project(ProjectWait),
    NoAgent,
    /// None of these machines, which are all that the project allows, is online.
    NoneAllowed(Vec<AgentName>),

    // One agent.
    Offline(AgentName),
    Leaving(AgentName),
    AgentPaused(AgentName),
    AgentDraining(AgentName),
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
    /// The agent has none of the programs that would do.
    Lacks {
        agent: AgentName,
        programs: Vec<String>,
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
    CreditSlots {
        agent: AgentName,
        slots: u32,
    },
    NoCredit {
        agent: AgentName,
        why: NoCredit,
    },

    // One pool.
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
    /// The login's quota has to be read first.
    Reading(Login),
    Stopped(Stop),
}

impl Wait {
    /// Joins waits into one, without repeats.
    pub(crate) fn each(waits: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Vec::new();
        let is_full = |wait: &Self| matches!(wait, Self::Slots { .. });
        for wait in waits {
            // In a large fleet, one more full agent adds nothing.
            if is_full(&wait) && all.len() >= MAX_SHOWN && all.iter().any(is_full) {
                continue;
            }
            let new: Vec<_> =
                wait.parts().iter().filter(|part| !all.contains(*part)).cloned().collect();
            all.extend(new);
        }
        Self::Each(all)
    }

    /// Whether it is a wait for quota or a provider, with no work under way that would end it.
    pub(crate) fn is_starving(&self) -> bool {
        self.stops().next().is_some() && !self.is_temporary()
    }

    /// Whether something that is under way will end it.
    pub(crate) fn is_temporary(&self) -> bool {
        self.parts().iter().any(|part| match part {
            Self::PoolFull { cap, .. } | Self::RunCap { cap, .. } => *cap > 0,
            Self::Serial
            | Self::AgentsReturning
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
        })
    }

    /// Whether a machine or its login has to be mended before it ends.
    pub(crate) fn needs_repair(&self) -> bool {
        self.parts().iter().any(|part| match part {
            Self::Stopped(stop) => !stop.is_spent(),
            Self::Short(shortage) => matches!(shortage.of, Lack::Disk { .. }),
            Self::TooOld { .. } | Self::Unsandboxed { .. } => true,
            _ => false,
        })
    }

    pub(crate) fn is_only_refusal(&self) -> bool {
        self.parts().iter().all(|part| matches!(part, Self::Stopped(Stop::Refused { .. })))
    }

    /// Whether it is all down to a project's settings or faults, or to a quota that cannot be read.
    /// Those have messages of their own.
    pub(crate) fn is_reported_elsewhere(&self) -> bool {
        let is_reported = |part: &Self| match part {
            Self::Project(wait) => *wait != ProjectWait::ScannerPaused,
            part => matches!(part, Self::Stopped(Stop::Unreadable { .. })),
        };
        self.parts().iter().all(is_reported)
    }

    /// Whether it is a wait for something that is used up to come back.
    pub(crate) fn is_pause(&self) -> bool {
        self.is_starving() && self.stops().any(Stop::is_spent)
    }

    /// Whether it may last no longer than a probe takes.
    pub(crate) fn is_for_reading(&self) -> bool {
        self.parts().iter().any(|part| matches!(part, Self::Reading(_)))
    }

    /// Whether no agent is there yet to say more.
    pub(crate) fn is_for_agent(&self) -> bool {
        let is_absence = |part: &Self| {
            matches!(part, Self::NoAgent | Self::NoneAllowed(_) | Self::Looking { .. })
        };
        self.parts().iter().all(is_absence)
    }

    /// Whether adding a machine would end it.
    pub(crate) fn is_for_machine(&self) -> bool {
        let lacks_room = |part: &Self| {
            matches!(part, Self::NoAgent | Self::Slots { .. } | Self::Short(_) | Self::Leaving(_))
        };
        let lacks_quota = |part: &Self| {
            matches!(part, Self::Stopped(_) | Self::PoolFull { .. } | Self::FamilyFull { .. })
        };
        self.parts().iter().any(lacks_room) && !self.parts().iter().any(lacks_quota)
    }

    /// Whether nobody can say at present if there is quota.
    pub(crate) fn is_quota_unknown(&self) -> bool {
        self.is_for_reading() || self.stops().any(|stop| matches!(stop, Stop::Unreadable { .. }))
    }

    /// Whether a machine is unavailable only for now, and might have quota once it is back.
    pub(crate) fn may_lift(&self) -> bool {
        self.parts().iter().any(|part| {
            matches!(part, Self::Short(_) | Self::AgentPaused(_) | Self::AgentDraining(_))
        })
    }

    /// The machines that would have room if they had fewer jobs.
    pub(crate) fn crowded_agents(&self) -> impl Iterator<Item = &AgentName> {
        self.parts().iter().filter_map(|part| match part {
            Self::Short(shortage) => shortage.crowded_agent(),
            _ => None,
        })
    }

    pub(crate) fn stops(&self) -> impl Iterator<Item = &Stop> {
        self.parts().iter().filter_map(|part| match part {
            Self::Stopped(stop) => Some(stop),
            _ => None,
        })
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
        match self {
            Self::Each(waits) => waits,
            single => std::slice::from_ref(single),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Each(waits) => {
                let shown: Vec<_> = waits.iter().take(MAX_SHOWN).map(Self::to_string).collect();
                f.write_str(&shown.join("; "))
            }

            Self::PoolPaused => f.write_str("the pool is paused until `agbctl pool resume`"),
            Self::PoolDraining => f.write_str("the pool is draining"),
            Self::Serial => f.write_str("parallel dispatch is off until `agbctl pool parallel on`"),
            Self::Away(home) => {
                write!(f, "its repository is only on {home}, and waits for that to lead")
            }
            Self::AgentsReturning => {
                f.write_str("a new primary is waiting for the agents to return")
            }
            Self::MaxTotal(max) => write!(f, "the fleet is at its max_total of {max}"),
            Self::MaxParallel(max) => write!(f, "its run is at its limit of {max} at once"),
            Self::MaxInProject(max) => write!(f, "its project is at its max_parallel of {max}"),
            Self::LastAttempt => f.write_str("an earlier attempt is still stopping"),
            Self::Project(wait) => wait.fmt(f),
            Self::NoAgent => f.write_str("no agent is online; start `agb-agent`"),
            Self::NoneAllowed(machines) => {
                write!(f, "it may run only on {}, and none is online", listing(machines))
            }

            Self::Offline(agent) => write!(f, "{agent} is offline"),
            Self::Leaving(agent) => write!(f, "{agent} is about to stop"),
            Self::AgentPaused(agent) => {
                write!(f, "{agent} is paused until `agbctl pool resume --agent {agent}`")
            }
            Self::AgentDraining(agent) => write!(f, "{agent} is draining"),
            Self::TooOld { agent, version, needed } => write!(
                f,
                "{agent} runs agb {version}, and gets no work before {needed}; upgrade it with \
                 `cargo install --locked --path .` in a newer agb, and restart agb-agent"
            ),
            Self::Unsandboxed { agent, why } => write!(f, "{agent} has no sandbox: {why}"),
            Self::Untagged { agent, tag } => write!(f, "{agent} does not have the tag {tag}"),
            Self::Looking { agent, tool } => write!(f, "{agent} is looking for {tool}"),
            Self::Lacks { agent, programs } => {
                write!(f, "{agent} does not have {}", programs.join(" or "))
            }
            Self::Short(shortage) => shortage.fmt(f),
            Self::Resting { agent, fault } => write!(f, "{agent} rests after a fault: {fault}"),
            Self::Slots { agent, slots } => write!(f, "no slot is free on {agent}, of {slots}"),
            Self::CheckSlot { agent } => write!(f, "{agent} is busy with another check"),
            Self::CreditSlots { agent, slots } => {
                write!(f, "no credit slot is free on {agent}, of {slots}")
            }
            Self::NoCredit { agent, why } => {
                write!(f, "the credit of {agent} cannot be used: {why}")
            }

            Self::PoolFull { pool, cap } => write!(f, "pool {pool} is at its cap of {cap}"),
            Self::RunCap { pool, cap } => write!(f, "the plan caps pool {pool} at {cap}"),
            Self::FamilyFull { family, cap } => write!(f, "family {family} is at its cap of {cap}"),
            Self::Reading(login) => write!(f, "reading the quota of {login}"),
            Self::Stopped(stop) => stop.fmt(f),
        }
    }
}
