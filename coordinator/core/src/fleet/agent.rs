//! One machine of the fleet, and whether it is fit for work.
//!
//! Heartbeats are not stored. After a restart nobody is online until they say so, and nobody is
//! given up on until a full lease period has passed.

use std::collections::BTreeSet;
use std::time::Duration;

use agb_model::{Account, AgentName, Machine, Needs, Provider, TaskId, Timestamp};
use serde::{Deserialize, Serialize};

use super::Mode;
use super::credit::CreditUse;
use crate::backoff::backoff;
use crate::context::Context;
use crate::explain::Wait;
use crate::table::Row;

const FIRST_REST: Duration = Duration::from_secs(1);
const MAX_REST: Duration = Duration::from_mins(1);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Agent {
    pub name: AgentName,
    pub version: String,
    pub slots: u32,
    pub mode: Mode,
    pub account: Account,
    /// The programs that it had when it was last heard from.
    pub(crate) programs: BTreeSet<String>,
    pub(super) credit_use: CreditUse,
    /// When it was last heard from before it went offline. A coordinator that stops first does not
    /// learn that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_seen: Option<Timestamp>,
    #[serde(skip)]
    pub is_online: bool,
    /// What the latest heartbeat of the current connection said.
    #[serde(skip)]
    pub machine: Option<Machine>,
    /// This is `None` once the agent has been given up on.
    #[serde(skip)]
    pub(super) last_heard: Option<Timestamp>,
    /// How its latest connection ended.
    #[serde(skip)]
    pub(super) departure: Option<Departure>,
    #[serde(skip)]
    faults: Option<FaultStreak>,
    /// The tasks that it holds from before the store was lost. No new task of its own may share
    /// their ids.
    #[serde(skip)]
    pub(super) stray_tasks: BTreeSet<TaskId>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Departure {
    pub(super) at: Timestamp,
    pub(super) was_announced: bool,
}

/// Machine faults in a row. The machine rests after each one, so that work goes elsewhere.
#[derive(Debug, Clone)]
struct FaultStreak {
    count: u32,
    rests_until: Timestamp,
    latest: String,
}

impl Agent {
    pub(super) fn new(name: AgentName) -> Self {
        Self {
            name,
            version: String::new(),
            slots: 0,
            mode: Mode::Active,
            account: Account::default(),
            programs: BTreeSet::new(),
            credit_use: CreditUse::default(),
            last_seen: None,
            is_online: false,
            machine: None,
            last_heard: None,
            departure: None,
            faults: None,
            stray_tasks: BTreeSet::new(),
        }
    }

    pub fn is_leaving(&self) -> bool {
        self.machine.as_ref().is_some_and(|machine| machine.is_leaving)
    }

    /// Whether it is online, and has the provider's program.
    pub(crate) fn serves(&self, provider: &Provider) -> bool {
        self.machine.as_ref().is_some_and(|machine| machine.programs.contains(&provider.program))
    }

    /// Whether its latest task failed through the machine's fault.
    pub(crate) fn is_faulty(&self) -> bool {
        self.faults.is_some()
    }

    /// Records how a task ended. `fault` is `None` unless the machine was to blame.
    pub(super) fn record_fault(&mut self, fault: Option<&str>, now: Timestamp) {
        let count = self.faults.as_ref().map_or(0, |streak| streak.count) + 1;
        self.faults = fault.map(|latest| FaultStreak {
            count,
            rests_until: now + backoff(count, FIRST_REST, MAX_REST),
            latest: latest.to_owned(),
        });
    }

    /// Whether it may be given work of any kind.
    pub(crate) fn check_fitness(&self, cx: &Context) -> Result<(), Wait> {
        let name = || self.name.clone();
        let needed = cx.settings.coordinator.min_agent_version();
        if !needed.is_met_by(&self.version) {
            return Err(Wait::TooOld { agent: name(), version: self.version.clone(), needed });
        }
        self.check_sandbox()?;
        if self.is_leaving() {
            return Err(Wait::Leaving(name()));
        }
        match (self.mode, &self.faults) {
            (Mode::Paused, _) => Err(Wait::AgentPaused(name())),
            (Mode::Draining { .. }, _) => Err(Wait::AgentDraining(name())),
            (Mode::Active, Some(streak)) if cx.now < streak.rests_until => {
                Err(Wait::Resting { agent: name(), fault: streak.latest.clone() })
            }
            (Mode::Active, _) => Ok(()),
        }
    }

    pub(crate) fn check_sandbox(&self) -> Result<(), Wait> {
        match self.machine.as_ref().and_then(|machine| machine.sandbox_fault.clone()) {
            Some(why) => Err(Wait::Unsandboxed { agent: self.name.clone(), why }),
            None => Ok(()),
        }
    }

    /// Whether it has a project's tags and tools. Nothing is known against an agent that is offline.
    pub(crate) fn check_needs(&self, needs: &Needs) -> Result<(), Wait> {
        let Some(machine) = &self.machine else { return Ok(()) };
        let agent = || self.name.clone();
        let has_tag = |wanted| machine.tags.iter().any(|tag| tag.is(wanted));
        if let Some(tag) = needs.tags.iter().find(|tag| !has_tag(*tag)) {
            return Err(Wait::Untagged { agent: agent(), tag: tag.clone() });
        }
        match needs.tools.difference(&machine.programs).next().cloned() {
            Some(tool) if machine.missing_programs.contains(&tool) => {
                Err(Wait::Lacks { agent: agent(), programs: vec![tool] })
            }
            Some(tool) => Err(Wait::Looking { agent: agent(), tool }),
            None => Ok(()),
        }
    }

    /// Why it gets none of a project's work, as far as it has looked for the project's tools.
    pub fn misfit(&self, needs: &Needs) -> Option<String> {
        match self.check_needs(needs) {
            Ok(()) | Err(Wait::Looking { .. }) => None,
            Err(wait) => Some(wait.to_string()),
        }
    }
}

impl Row for Agent {
    type Id = AgentName;
    const KIND: &'static str = "agent";

    fn id(&self) -> AgentName {
        self.name.clone()
    }
}
