//! A coordinator and an agent inside a command, talking over the home's socket as daemons would.

use std::time::Duration;

use agb_agent::{Agent, Options};
use agb_server::Coordinator;
use anyhow::Result;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::home::{Home, Lock, Role};
use crate::interrupts::Interrupts;
use crate::{output, settings};

/// An agent that is waiting for a coordinator tries at least this often.
const AGENT_TIMEOUT: Duration = Duration::from_secs(5);
/// A run that ends this soon is not worth a message.
const SILENT_WAIT: Duration = Duration::from_millis(500);

pub(super) struct Embedded {
    pub(super) inherited_leases: usize,
    coordinator: Coordinator,
    /// This is `None` if an agent daemon already runs in the home.
    agent: Option<(JoinHandle<Result<()>>, Lock)>,
    shutdown: CancellationToken,
    _lock: Lock,
}

impl Embedded {
    pub(super) async fn start(
        home: &Home,
        lock: Lock,
        orphan_reason: &'static str,
    ) -> Result<Self> {
        let settings = settings::load(home.path())?;
        let agent = match home.try_lock(Role::Agent)? {
            Some(lock) => Some((
                Agent::open(home.path(), watch::channel(settings.clone()).1, Options::default())
                    .await?,
                lock,
            )),
            None => None,
        };
        let (coordinator, inherited_leases) =
            Coordinator::embed(home.path(), settings, orphan_reason).await?;
        let name = agent.as_ref().map(|(agent, _)| agent.name().clone());
        let shutdown = CancellationToken::new();
        let agent = agent.map(|(agent, lock)| {
            (tokio::spawn(agent.serve(shutdown.clone(), CancellationToken::new())), lock)
        });
        // Without an agent the run waits, and says so.
        _ = timeout(AGENT_TIMEOUT, coordinator.hear_from(name)).await;
        Ok(Self { inherited_leases, coordinator, agent, shutdown, _lock: lock })
    }

    /// Waits for the runs of other commands, and then stops.
    pub(super) async fn close(self, interrupts: &mut Interrupts) -> Result<()> {
        let closed = self.wait_until_idle(interrupts).await;
        self.shutdown.cancel();
        if let Some((agent, _lock)) = self.agent {
            agent.await??;
        }
        self.coordinator.stop().await;
        closed
    }

    async fn wait_until_idle(&self, interrupts: &mut Interrupts) -> Result<()> {
        let close = || self.coordinator.close_when_idle();
        if let Ok(closed) = timeout(SILENT_WAIT, close()).await {
            return closed;
        }
        output::say("staying until the work under way has ended; Ctrl-C stops it");
        if interrupts.cancellable(close()).await.is_err() {
            self.coordinator.stop_runs("the command that hosted it was interrupted").await?;
            interrupts.cancellable(close()).await?;
        }
        Ok(())
    }
}
