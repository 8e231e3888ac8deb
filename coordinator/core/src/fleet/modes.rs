//! Draining and pausing the whole pool, or one agent.
//!
//! A drain is over when the leases that it covers have ended. It never waits on an agent for longer
//! than its grace, unless it was asked to let work finish.

use std::time::Duration;

use agb_model::AgentName;
use serde::{Deserialize, Serialize};

use super::{Fleet, Lease};
use crate::context::Context;
use crate::explain::{Refusal, Wait};

/// Whether new builds may start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Active,
    /// With `hold`, it stays paused after the drain.
    Draining {
        hold: bool,
    },
    Paused,
}

impl Mode {
    pub fn is_draining(self) -> bool {
        matches!(self, Self::Draining { .. })
    }

    fn after_drain(self) -> Self {
        match self {
            Self::Draining { hold: true } => Self::Paused,
            Self::Draining { hold: false } => Self::Active,
            other => other,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Drain {
    /// The one agent to drain, whose runs then go on elsewhere. `None` drains the whole pool.
    pub agent: Option<AgentName>,
    /// How long agents have to stop. `None` lets their work finish.
    pub grace: Option<Duration>,
    /// Whether to stay paused afterwards.
    pub hold: bool,
}

impl Fleet {
    /// The mode of the whole pool.
    pub(crate) fn mode(&self) -> Mode {
        self.mode
    }

    pub(crate) fn check_active(&self) -> Result<(), Wait> {
        match self.mode {
            Mode::Active => Ok(()),
            Mode::Draining { .. } => Err(Wait::PoolDraining),
            Mode::Paused => Err(Wait::PoolPaused),
        }
    }

    pub(crate) fn is_serial(&self) -> bool {
        self.is_serial
    }

    pub(crate) fn set_serial(&mut self, is_serial: bool) {
        self.is_serial = is_serial;
    }

    /// Starts a drain, and returns how many leases it covers. What was paused stays so afterwards.
    pub(crate) fn drain(&mut self, drain: &Drain, cx: &Context) -> Result<usize, Refusal> {
        let agent = drain.agent.as_ref();
        let mode = self.mode_mut(agent)?;
        *mode = Mode::Draining { hold: drain.hold || mode.after_drain() == Mode::Paused };

        let is_covered = |lease: &Lease| agent.is_none_or(|name| lease.agent == *name);
        let covered = self.leases.live().filter(|lease| is_covered(lease)).count();
        if let Some(grace) = drain.grace {
            self.revoke_leases(is_covered, grace, cx);
        }
        Ok(covered)
    }

    /// Pauses or resumes one agent, or the pool. During a drain, this says what follows the drain.
    pub(crate) fn set_paused(
        &mut self,
        agent: Option<&AgentName>,
        is_paused: bool,
    ) -> Result<(), Refusal> {
        let mode = self.mode_mut(agent)?;
        *mode = match *mode {
            Mode::Draining { .. } => Mode::Draining { hold: is_paused },
            _ if is_paused => Mode::Paused,
            _ => Mode::Active,
        };
        Ok(())
    }

    /// Ends the drain of each agent that has no live lease left.
    pub(crate) fn finish_agent_drains(&mut self) {
        for name in self.agents.ids_where(|agent| agent.mode.is_draining()) {
            let is_idle = !self.leases.live().any(|lease| lease.agent == name);
            if is_idle && let Some(agent) = self.agents.get_mut(&name) {
                agent.mode = agent.mode.after_drain();
            }
        }
    }

    pub(crate) fn finish_pool_drain(&mut self) {
        self.mode = self.mode.after_drain();
    }

    fn mode_mut(&mut self, agent: Option<&AgentName>) -> Result<&mut Mode, Refusal> {
        let Some(name) = agent else { return Ok(&mut self.mode) };
        let agent = self.agents.get_mut(name).ok_or_else(|| Refusal::UnknownAgent(name.clone()))?;
        Ok(&mut agent.mode)
    }
}
