//! Draining and pausing the whole pool, or one agent.
//!
//! A drain is over when the leases that it covers have ended. It never waits on an agent for longer
//! than its grace, unless it was asked to let work finish.

use std::time::Duration;

use agb_model::AgentName;
use serde::{Deserialize, Serialize};

use crate::{Core, Lease, Refusal};

const DRAINED: &str = "the pool was drained";

/// Whether new builds may start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Active,
    /// `hold` says that it stays paused afterwards.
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
    /// The one agent to drain. The runs then go on elsewhere.
    pub agent: Option<AgentName>,
    /// How long agents have to stop. `None` lets their work finish.
    pub grace: Option<Duration>,
    pub hold: bool,
}

impl Core {
    /// The mode of one agent, or of the pool.
    pub fn mode(&self, agent: Option<&AgentName>) -> Option<Mode> {
        agent.map_or(Some(self.meta.mode), |name| self.agents.get(name).map(|agent| agent.mode))
    }

    /// Starts a drain, and returns how many leases it covers. What was paused stays so.
    pub fn drain(&mut self, drain: &Drain) -> Result<usize, Refusal> {
        let agent = drain.agent.as_ref();
        let hold = |mode: Mode| drain.hold || mode.after_drain() == Mode::Paused;
        self.set_mode(agent, |mode| Mode::Draining { hold: hold(mode) })?;
        let is_covered = |lease: &Lease| agent.is_none_or(|name| lease.agent == *name);
        let leases = self.live_leases().filter(|lease| is_covered(lease)).count();
        if let Some(grace) = drain.grace {
            self.revoke_leases(is_covered, grace);
            if agent.is_none() {
                self.stop_drained_runs(grace);
            }
        }
        Ok(leases)
    }

    /// Starts no new build until `resume`. Builds under way finish and land.
    pub fn pause(&mut self, agent: Option<&AgentName>) -> Result<(), Refusal> {
        self.set_mode(agent, |mode| match mode {
            Mode::Draining { .. } => Mode::Draining { hold: true },
            _ => Mode::Paused,
        })
    }

    /// Resuming the whole pool also gives every provider that said no another try.
    pub fn resume(&mut self, agent: Option<&AgentName>) -> Result<(), Refusal> {
        if agent.is_none() {
            self.doubt_bad_readings();
            self.forget_closures();
            self.forget_rebuffs();
        }
        self.set_mode(agent, |mode| match mode {
            Mode::Draining { .. } => Mode::Draining { hold: false },
            _ => Mode::Active,
        })
    }

    pub fn is_parallel(&self) -> bool {
        !self.meta.is_serial
    }

    /// While it is off, a build starts only if no other is under way in the whole fleet.
    pub fn set_parallel(&mut self, is_on: bool) {
        self.meta.is_serial = !is_on;
    }

    pub(crate) fn finish_drains(&mut self) {
        for name in self.agents.ids_where(|agent| agent.mode.is_draining()) {
            if !self.live_leases().any(|lease| lease.agent == name)
                && let Some(agent) = self.agents.get_mut(&name)
            {
                agent.mode = agent.mode.after_drain();
            }
        }
        let is_quiet = self.live_leases().next().is_none()
            && self.landings.iter().all(|landing| self.is_held_up(landing));
        if self.meta.mode.is_draining() && is_quiet {
            self.stop_drained_runs(Duration::ZERO);
            if self.landings.iter().len() == 0 {
                self.meta.mode = self.meta.mode.after_drain();
            }
        }
    }

    fn stop_drained_runs(&mut self, grace: Duration) {
        for run in self.running_runs() {
            self.stop_run_within(&run, DRAINED, grace);
        }
    }

    fn set_mode(
        &mut self,
        agent: Option<&AgentName>,
        next: impl Fn(Mode) -> Mode,
    ) -> Result<(), Refusal> {
        let mode = match agent {
            None => &mut self.meta.mode,
            Some(name) => {
                let agent = self.agents.get_mut(name);
                &mut agent.ok_or_else(|| Refusal::UnknownAgent(name.clone()))?.mode
            }
        };
        *mode = next(*mode);
        Ok(())
    }
}
