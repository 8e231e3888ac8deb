//! Starting and stopping a coordinator: as a daemon, inside a command, or only to read its store.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agb_model::AgentName;
use agb_model::settings::Settings;
use agb_proto::remote::Membership;
use anyhow::{Context, Result, bail};
use tokio::sync::mpsc;
use tonic::transport::Channel;

use crate::api::health;
use crate::driver::changes::{CloseIfIdle, Configure, ShowSettingsProblem, StopAllRuns};
use crate::driver::{Driver, DriverThread};
use crate::fleet::failover::{primary, standby};
use crate::listener::{Connection, ConnectionQueue, Listening};
use crate::persist::{files, upkeep};
use crate::tracker::webhook;
use crate::{ServerContext, api, dashboard, effects, listener};

/// How long a stopping coordinator waits for a landing. One that is cut short is recovered later.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// The kind of process that a coordinator runs in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Host {
    /// It runs as `agb-coordinator`.
    Daemon,
    /// It runs inside an `agbctl` command, for as long as there are runs.
    Command,
    /// It does not run. The store is open for one command to query, and no effect is performed.
    Nobody,
}

/// A coordinator that has its store open. Whoever opens one must hold its home's coordinator lock.
pub struct Coordinator {
    server: Arc<ServerContext>,
    thread: DriverThread,
}

impl Coordinator {
    /// Starts a daemon on the socket of `home`, and carries on with the runs that it finds.
    pub async fn start(home: &Path, settings: Settings) -> Result<Self> {
        let (coordinator, effects) = loop {
            let (coordinator, effects) = Self::open(home, settings.clone(), Host::Daemon).await?;
            if coordinator.server.failover.is_standby {
                coordinator.serve_local()?;
                coordinator.server.spawn_until_stopped(standby::run(coordinator.server.clone()));
                return Ok(coordinator);
            }
            primary::resume(&coordinator.server).await?;
            if !coordinator.server.failover.role_ended.is_cancelled() {
                break (coordinator, effects);
            }
            coordinator.stop().await;
        };
        coordinator.serve(effects)?;
        coordinator.server.spawn_until_stopped(webhook::serve(coordinator.server.clone()));
        let mut listening = coordinator.server.listening.subscribe();
        let is_settled = |state: &Listening| {
            *state != Listening::Off || coordinator.server.own_settings.borrow().listen.is_none()
        };
        let listening = listening.wait_for(is_settled).await?.clone();
        if let Listening::Failed { problem, .. } = listening {
            coordinator.stop().await;
            bail!("{problem}");
        }
        Ok(coordinator)
    }

    /// Serves inside a command. Nobody is following the runs that it finds, so it first stops them
    /// for `orphan_reason`. It returns how many leases they had.
    pub async fn embed(
        home: &Path,
        settings: Settings,
        orphan_reason: &'static str,
    ) -> Result<(Self, usize)> {
        let (coordinator, effects) = Self::open(home, settings, Host::Command).await?;
        if !coordinator.server.failover.is_standby {
            primary::resume(&coordinator.server).await?;
        }
        if Membership::standby_mark(home).exists() {
            coordinator.stop().await;
            bail!(
                "this home is a standby; do that on the primary, or start `agb-coordinator` here to follow it"
            );
        }
        let leases = coordinator.stop_runs(orphan_reason).await?;
        coordinator.serve(effects)?;
        Ok((coordinator, leases))
    }

    /// Answers requests from the store of `home`, on a private channel. No agent can connect.
    pub async fn recall(
        home: &Path,
        settings: Result<Settings, String>,
    ) -> Result<(Self, Channel)> {
        let (coordinator, _) =
            Self::open(home, settings.clone().unwrap_or_default(), Host::Nobody).await?;
        if let Err(problem) = settings {
            coordinator.server.driver.change(ShowSettingsProblem(problem)).await?;
        }
        let (stream, channel) = agb_proto::local::private()?;
        let queue = coordinator.start_services();
        _ = queue.send(Connection::local(stream)).await;
        Ok((coordinator, channel))
    }

    /// Returns when this coordinator has won or lost the lead, and must be stopped and started
    /// again.
    pub async fn outlive_role(&self) {
        self.server.failover.role_ended.cancelled().await;
    }

    fn serve(&self, effects: effects::Receiver) -> Result<()> {
        let server = &self.server;
        let queue = self.serve_local()?;
        server.spawn_until_stopped(listener::accept_tcp(server.clone(), queue));
        server.tasks.spawn(effects::perform_all(server.clone(), effects));
        server.spawn_until_stopped(server.driver.clone().keep_time());
        server.spawn_until_stopped(primary::watch_witness(server.clone()));
        Ok(())
    }

    /// Starts the services that a standby has too.
    fn serve_local(&self) -> Result<ConnectionQueue> {
        let server = &self.server;
        let listener = agb_proto::local::listen(&server.home);
        let listener =
            listener.with_context(|| format!("could not listen in {}", server.home.display()))?;
        let queue = self.start_services();
        server.spawn_until_stopped(listener::accept_local(listener, queue.clone()));
        server.spawn_until_stopped(dashboard::serve(server.clone()));
        server.spawn_until_stopped(health::serve(server.clone()));
        server.spawn_until_stopped(upkeep::run(server.clone()));
        Ok(queue)
    }

    fn start_services(&self) -> ConnectionQueue {
        let (queue, connections) = mpsc::channel(1);
        self.server.tasks.spawn(api::serve(self.server.clone(), connections));
        queue
    }

    async fn open(
        home: &Path,
        settings: Settings,
        host: Host,
    ) -> Result<(Self, effects::Receiver)> {
        let own_settings = settings.coordinator.clone();
        let is_standby = Membership::standby_mark(home).exists();
        let (driver, thread, effects) =
            Driver::start(files::store(home), settings, host, is_standby).await?;
        let server = Arc::new(ServerContext::new(home, host, is_standby, driver, own_settings));
        Ok((Self { server, thread }, effects))
    }

    /// Returns the last settings that were valid.
    pub async fn settings(&self) -> Option<Settings> {
        self.server.queries.settings().await.ok()
    }

    /// Takes up changed settings, or shows in `status` why the file could not be used.
    pub async fn configure(&self, settings: Result<Settings, String>) {
        if let Ok(settings) = &settings {
            self.server.own_settings.send_replace(settings.coordinator.clone());
        }
        _ = self.server.driver.change(Configure(settings)).await;
    }

    /// Stops every run so that it can be resumed, and returns how many leases were live.
    pub async fn stop_runs(&self, reason: &'static str) -> Result<usize> {
        self.server.driver.change(StopAllRuns { reason }).await
    }

    /// Waits for the first heartbeat of `agent`, or of any agent.
    pub async fn hear_from(&self, agent: Option<AgentName>) -> Result<()> {
        Ok(self.server.queries.wait_for_heartbeat(agent).await?)
    }

    /// Waits until no run is under way, and refuses new ones from then on.
    pub async fn close_when_idle(&self) -> Result<()> {
        while !self.server.driver.change(CloseIfIdle).await? {
            self.server.queries.wait_for_idle().await?;
        }
        Ok(())
    }

    /// Stops serving and closes the store. Leases and runs stay as they are.
    pub async fn stop(self) {
        let server = &self.server;
        if server.host != Host::Nobody
            && let Err(error) = agb_proto::local::remove(&server.home)
        {
            tracing::warn!("could not remove the coordinator's socket: {error}");
        }
        server.dashboard.say_goodbye().await;
        server.stopping.cancel();
        server.tasks.close();
        _ = tokio::time::timeout(STOP_TIMEOUT, server.tasks.wait()).await;
        self.thread.stop().await;
    }
}
