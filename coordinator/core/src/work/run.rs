//! One run: the tickets of a plan, a burn or a project's scans, and how they are to land.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{
    AgentName, CheckPolicy, Destination, PoolName, RepoId, RunId, RunSpec, Source, TicketId,
    Timestamp, Usage, Work,
};
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::explain::Wait;
use crate::fleet::{Fleet, Grant};
use crate::table::Row;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub repo: RepoId,
    pub spec: RunSpec,
    pub state: RunState,
    /// When it was last started or resumed. The next four fields count from then.
    pub started_at: Timestamp,
    /// The number of model calls in each pool.
    pub requests: BTreeMap<PoolName, u32>,
    pub usage: Usage,
    /// The issues that were left out, with the reasons.
    pub left_out: BTreeMap<String, String>,
    /// Whether it has started a build.
    pub(crate) has_built: bool,
    /// When agb last landed anything on its repository.
    pub(super) base_moved_at: Option<Timestamp>,
    /// This is set while it has nothing but quota to wait for, and kept if it stops in that state.
    pub(crate) starvation: Option<Starvation>,
    pub ended_at: Option<Timestamp>,
    pub burn: Burn,
    /// The coordinator that started it, in a fleet that has had several.
    pub(super) home: Option<AgentName>,
    /// Whether its forge has refused a branch for not being on top of the base.
    pub(crate) needs_current_branches: bool,
}

/// A run ends only when none of its leases or landings is left, so its report is final.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Running,
    Stopping {
        reason: String,
    },
    /// It has ended early. Submitting it again resumes it.
    Stopped {
        reason: String,
    },
    /// A burn has come to a standstill, and is tidying up.
    Finishing,
    /// Every ticket has settled, well or badly, or else it is a burn and the rest need a person.
    Finished,
}

/// What only a burn keeps.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Burn {
    /// The tickets that an earlier burn parked. They are kept for their work and their holds.
    pub carried: BTreeSet<TicketId>,
    /// The address of the issue that has its reviewers' leftover findings.
    pub leftovers: Option<String>,
    /// The files that many of its tickets reach.
    pub(super) hubs: BTreeSet<String>,
    /// Whether a hub has changed since its order was worked out.
    pub(super) is_stale: bool,
    /// How many tickets have been parked since its last landing.
    pub(super) parks: u32,
}

/// A run has nothing under way, and no quota to start anything with.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Starvation {
    pub(crate) since: Timestamp,
    /// Whether anything is used up. If not, quota cannot be read or providers refuse.
    pub(crate) is_spent: bool,
}

impl RunState {
    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Stopped { .. } | Self::Finished)
    }

    pub fn stop_reason(&self) -> Option<&str> {
        match self {
            Self::Stopping { reason } | Self::Stopped { reason } => Some(reason),
            Self::Running | Self::Finishing | Self::Finished => None,
        }
    }
}

impl Run {
    pub(super) fn new(spec: RunSpec, started_at: Timestamp) -> Self {
        let repo = spec.destination.repo_id();
        Self {
            id: spec.source.run_id(&repo),
            repo,
            spec,
            state: RunState::Running,
            started_at,
            requests: BTreeMap::new(),
            usage: Usage::default(),
            left_out: BTreeMap::new(),
            has_built: false,
            base_moved_at: None,
            starvation: None,
            ended_at: None,
            burn: Burn::default(),
            home: None,
            needs_current_branches: false,
        }
    }

    /// Whether scans feed it. Such a run outlasts whatever would stop another.
    pub fn is_scanned(&self) -> bool {
        self.spec.source == Source::Scan
    }

    pub fn is_burn(&self) -> bool {
        self.spec.source == Source::Burn
    }

    /// Whether it stopped before its first build, because no quota could be read.
    pub fn never_started(&self) -> bool {
        !self.has_built && self.starvation.is_some_and(|starvation| !starvation.is_spent)
    }

    pub(crate) fn is_running(&self) -> bool {
        self.state == RunState::Running
    }

    /// Whether scans keep its tickets current.
    pub(crate) fn follows_scans(&self) -> bool {
        self.is_scanned() || self.is_burn()
    }

    pub(crate) fn builds_on_pulls(&self) -> bool {
        self.spec.policy.max_stack_depth > 0
    }

    pub(crate) fn has_checkout(&self) -> bool {
        matches!(self.spec.destination, Destination::Checkout { .. })
    }

    /// Whether its repository is a checkout on another coordinator's machine.
    pub(crate) fn is_away(&self, fleet: &Fleet) -> bool {
        self.has_checkout() && self.home.as_ref() != fleet.leadership().leader()
    }

    /// Why a change of primary keeps it from building and landing.
    pub(crate) fn failover_wait(&self, fleet: &Fleet, cx: &Context) -> Option<Wait> {
        if self.is_away(fleet) {
            return self.home.clone().map(Wait::Away);
        }
        fleet.awaits_agents(cx).then_some(Wait::AgentsReturning)
    }

    /// A task of this run, as its agent is to get it.
    pub(crate) fn grant(&self, ticket: &TicketId, work: Work, cx: &Context) -> Grant {
        Grant {
            ticket: ticket.clone(),
            run: self.id.clone(),
            repo: self.repo.clone(),
            set_up: self.spec.set_up.clone(),
            gates: self.spec.gates.clone(),
            check_policy: self.check_policy(cx),
            work,
        }
    }

    /// What the owner opens or closes to jobs holds from the next task on, and not only for the
    /// next run.
    pub(super) fn check_policy(&self, cx: &Context) -> CheckPolicy {
        let policy = self.spec.check_policy.clone();
        match cx.settings.project(&self.repo) {
            Some(project) => project.with_access(policy),
            None => policy,
        }
    }
}

impl Row for Run {
    type Id = RunId;
    const KIND: &'static str = "run";

    fn id(&self) -> RunId {
        self.id.clone()
    }
}
