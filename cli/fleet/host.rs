//! A coordinator and an agent inside a command, talking over the home's socket as daemons would.

use std::time::Duration;

use agb_agent::Agent;
use agb_server::Coordinator;
use anyhow::Result;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::home::{Home, Lock, Role};
use crate::interrupts::Interrupts;
use crate::{output, settings};

/// Why a run is stopped that was under way when its coordinator ended.
pub(crate) const ORPHANED: &str = "its coordinator ended";

/// An agent that is waiting for a coordinator tries at least this often.
const AGENT_PATIENCE: Duration = Duration::from_secs(5);
/// A run that ends this soon is not worth a message.
const MOMENT: Duration = Duration::from_millis(500);

pub(super) struct Embedded {
    pub(super) inherited_leases: usize,
    coordinator: Coordinator,
    /// `None` if the home has a standing agent.
    agent: Option<(JoinHandle<()>, Lock)>,
    shutdown: CancellationToken,
    _lock: Lock,
}

impl Embedded {
    pub(super) async fn start(home: &Home, lock: Lock) -> Result<Self> {
        let settings = settings::load(home.path())?;
        settings::warn_of_idle_keys(&settings);
        let (mut agent, mut name, shutdown) = (None, None, CancellationToken::new());
        let mut opened = None;
        if let Some(lock) = home.try_lock(Role::Agent)? {
            opened = Some((Agent::open(home.path(), watch::channel(settings.clone()).1).await?, lock));
        }

        // Nobody is following the runs that it finds, so they must spend nothing until asked to.
        let (coordinator, inherited_leases) = Coordinator::start_afresh(home.path(), settings, ORPHANED).await?;
        if let Some((opened, lock)) = opened {
            name = Some(opened.name().clone());
            agent = Some((tokio::spawn(opened.serve(shutdown.clone())), lock));
        }
        // Without an agent the run waits, and says so.
        _ = timeout(AGENT_PATIENCE, coordinator.hear_from(name)).await;
        Ok(Self { inherited_leases, coordinator, agent, shutdown, _lock: lock })
    }

    /// Waits for the runs of other commands, and then stops.
    pub(super) async fn close(self, interrupts: &mut Interrupts) -> Result<()> {
        let closed = self.outlast_guests(interrupts).await;
        self.shutdown.cancel();
        if let Some((agent, _lock)) = self.agent {
            agent.await?;
        }
        self.coordinator.stop().await;
        closed
    }

    async fn outlast_guests(&self, interrupts: &mut Interrupts) -> Result<()> {
        let close = || self.coordinator.close_when_idle();
        if let Ok(closed) = timeout(MOMENT, close()).await {
            return closed;
        }
        output::say("staying until the runs of other commands have ended; Ctrl-C stops them");
        if interrupts.unless(close()).await.is_err() {
            self.coordinator.stop_runs("the command that hosted it was interrupted").await?;
            interrupts.unless(close()).await?;
        }
        Ok(())
    }
}
