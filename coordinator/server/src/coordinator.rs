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
use crate::driver::{Background, Driver, DriverThread, State};
use crate::fleet::failover::{primary, standby};
use crate::listener::{Connection, ConnectionQueue, Listening};
use crate::persist::{files, upkeep};
use crate::tracker::webhook;
use crate::{ServerContext, api, dashboard, effects, listener};

/// How long a stopping coordinator lets a landing finish. One that is cut short is recovered.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

/// Where a coordinator lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Host {
    Daemon,
    /// Inside an `agbctl` command, for as long as there are runs.
    Command,
    /// Nowhere: the store is open for one visitor, and no effect is performed.
    Nobody,
}

pub struct Coordinator {
    server: Arc<ServerContext>,
    thread: DriverThread,
}

impl Coordinator {
    /// Serves on the socket of `home`, and carries on with the runs that it finds. Here and below,
    /// the caller must hold the home's coordinator lock.
    pub async fn start(home: &Path, settings: Settings) -> Result<Self> {
        let (this, effects) = loop {
            let (this, effects) = Self::open(home, settings.clone(), Host::Daemon).await?;
            if this.server.failover.is_standby {
                this.serve_locals()?;
                this.server.spawn_until_stopped(standby::stand_by(this.server.clone()));
                return Ok(this);
            }
            primary::resume(&this.server).await?;
            if !this.server.failover.role_ended.is_cancelled() {
                break (this, effects);
            }
            this.stop().await;
        };
        this.serve(effects)?;
        this.server.spawn_until_stopped(webhook::serve(this.server.clone()));
        let mut listening = this.server.listening.subscribe();
        let is_settled = |it: &Listening| {
            *it != Listening::Off || this.server.own_settings.borrow().listen.is_none()
        };
        let listening = listening.wait_for(is_settled).await?.clone();
        if let Listening::Failed(problem) = listening {
            this.stop().await;
            bail!("{problem}");
        }
        Ok(this)
    }

    /// Serves inside a command. Nobody is following the runs that it finds, so it first stops them
    /// for `orphan_reason`. It returns how many leases they had.
    pub async fn embed(
        home: &Path,
        settings: Settings,
        orphan_reason: &'static str,
    ) -> Result<(Self, usize)> {
        let (this, effects) = Self::open(home, settings, Host::Command).await?;
        if !this.server.failover.is_standby {
            primary::resume(&this.server).await?;
        }
        if Membership::standby_mark(home).exists() {
            this.stop().await;
            bail!(
                "this home is a standby; do that on the primary, or start `agb-coordinator` here to follow it"
            );
        }
        let leases = this.stop_runs(orphan_reason).await?;
        this.serve(effects)?;
        Ok((this, leases))
    }

    /// Answers from the store of `home`, on a channel that nobody else has. No agent is heard.
    pub async fn recall(
        home: &Path,
        settings: Result<Settings, String>,
    ) -> Result<(Self, Channel)> {
        let (this, _) =
            Self::open(home, settings.clone().unwrap_or_default(), Host::Nobody).await?;
        if let Err(problem) = settings {
            this.server
                .driver
                .force(|state| state.problems.insert(Background::Settings, problem))
                .await?;
        }
        let (stream, channel) = agb_proto::local::private()?;
        let queue = this.start_services();
        _ = queue.send(Connection::local(stream)).await;
        Ok((this, channel))
    }

    /// Resolves when it has won the lead or lost it, and should be stopped and started again.
    pub async fn outlive_role(&self) {
        self.server.failover.role_ended.cancelled().await;
    }

    fn serve(&self, effects: effects::Queue) -> Result<()> {
        let (server, queue) = (&self.server, self.serve_locals()?);
        server.spawn_until_stopped(listener::admit_members(server.clone(), queue));
        server.tasks.spawn(effects::perform_all(server.clone(), effects));
        server.spawn_until_stopped(server.driver.clone().keep_time());
        server.spawn_until_stopped(primary::keep_watch(server.clone()));
        Ok(())
    }

    /// All that a standby does too.
    fn serve_locals(&self) -> Result<ConnectionQueue> {
        let server = &self.server;
        let listener = agb_proto::local::listen(&server.home);
        let listener =
            listener.with_context(|| format!("could not listen in {}", server.home.display()))?;
        let queue = self.start_services();
        server.spawn_until_stopped(listener::admit_locals(listener, queue.clone()));
        server.spawn_until_stopped(dashboard::serve(server.clone()));
        server.spawn_until_stopped(health::serve(server.clone()));
        server.spawn_until_stopped(upkeep::keep_tidy(server.clone()));
        Ok(queue)
    }

    fn start_services(&self) -> ConnectionQueue {
        let (queue, connections) = mpsc::channel(1);
        self.server.tasks.spawn(api::serve(self.server.clone(), connections));
        queue
    }

    async fn open(home: &Path, settings: Settings, host: Host) -> Result<(Self, effects::Queue)> {
        let own_settings = settings.coordinator.clone();
        let is_standby = Membership::standby_mark(home).exists();
        let (driver, thread, effects) =
            Driver::start(files::store(home), settings, host, is_standby).await?;
        let server = Arc::new(ServerContext::new(home, host, is_standby, driver, own_settings));
        Ok((Self { server, thread }, effects))
    }

    /// The last good ones.
    pub async fn settings(&self) -> Option<Settings> {
        self.server.settings().await.ok()
    }

    /// Takes up changed settings, or shows in `status` why the file could not be used.
    pub async fn configure(&self, settings: Result<Settings, String>) {
        if let Ok(settings) = &settings {
            self.server.own_settings.send_replace(settings.coordinator.clone());
        }
        let change = self.server.driver.force(|state| {
            state.set_problem(Background::Settings, settings.as_ref().err().cloned());
            if let Ok(settings) = settings {
                state.core.configure(settings);
            }
        });
        _ = change.await;
    }

    /// Stops every run so that it can be resumed, and returns how many leases were live.
    pub async fn stop_runs(&self, reason: &'static str) -> Result<usize> {
        let stop = self.server.driver.change(move |state| {
            state.core.stop_all_runs(reason);
            state.core.live_leases().count()
        });
        Ok(stop.await?)
    }

    /// Waits for the first heartbeat of `agent`, or of any agent.
    pub async fn hear_from(&self, agent: Option<AgentName>) -> Result<()> {
        let heard = self.server.driver.until(move |state| {
            let mut reporting = state.core.agents().filter(|it| it.machine.is_some());
            reporting.any(|it| agent.as_ref().is_none_or(|name| it.name == *name)).then_some(())
        });
        Ok(heard.await?)
    }

    /// Waits until no run is under way, and takes no more.
    pub async fn close_when_idle(&self) -> Result<()> {
        let close_if_idle = |state: &mut State| {
            state.is_closed = state.core.is_idle();
            state.is_closed
        };
        while !self.server.driver.change(close_if_idle).await? {
            self.server.driver.until(|state| state.core.is_idle().then_some(())).await?;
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
        server.stopping.cancel();
        server.tasks.close();
        _ = tokio::time::timeout(STOP_PATIENCE, server.tasks.wait()).await;
        self.thread.stop().await;
    }
}
