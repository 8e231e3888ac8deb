//! The coordinator: the core, the store that keeps it, and the services around them.
//!
//! One thread, the [`driver`], owns the core and the store. Everything else asks it for what it
//! needs, and does the slow work of git, the forge and the network outside it.

mod driver;
mod effects;
mod intake;
mod landing;
mod logs;
mod origin;
mod repos;
mod service;
mod state;
mod store;
mod token;
mod upkeep;
mod views;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agb_model::AgentName;
use agb_model::settings::Settings;
use anyhow::{Context, Result};
use tokio_stream::wrappers::UnixListenerStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::transport::Channel;

use crate::driver::{Driver, DriverThread};
pub use crate::intake::{Inspection, inspect_plan};
use crate::logs::Logs;
use crate::repos::Repos;

/// How long a stopping coordinator lets a landing finish. One that is cut short is recovered.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

/// Where a coordinator lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Host {
    Daemon,
    /// Inside an `agbctl` command, for as long as there are runs.
    Command,
    /// Nowhere: the stored state is shown, and nothing is decided.
    Nobody,
}

pub struct Coordinator {
    fleet: Arc<Fleet>,
    thread: DriverThread,
}

/// What the services and the background work share.
struct Fleet {
    host: Host,
    home: std::path::PathBuf,
    driver: Driver,
    repos: Repos,
    logs: Logs,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Coordinator {
    /// Serves on the socket of `home`. The caller must hold the home's coordinator lock.
    pub async fn start(home: &Path, settings: Settings, host: Host) -> Result<Self> {
        let (this, effects) = Self::open(home, settings, host).await?;
        let fleet = &this.fleet;
        let listener = agb_proto::local::listen(home);
        let listener = listener.with_context(|| format!("could not listen in {}", home.display()))?;
        fleet.tasks.spawn(service::serve(fleet.clone(), UnixListenerStream::new(listener)));
        fleet.tasks.spawn(effects::perform_all(fleet.clone(), effects));
        fleet.spawn_until_stopped(fleet.driver.clone().keep_time());
        fleet.spawn_until_stopped(upkeep::keep_tidy(fleet.clone()));
        Ok(this)
    }

    /// Answers questions about the stored state of `home`, on a channel that nobody else has. The
    /// caller must hold the home's coordinator lock.
    pub async fn recall(home: &Path, settings: Settings) -> Result<(Self, Channel)> {
        let (this, _) = Self::open(home, settings, Host::Nobody).await?;
        let (incoming, channel) = agb_proto::local::private()?;
        this.fleet.tasks.spawn(service::serve(this.fleet.clone(), incoming));
        Ok((this, channel))
    }

    async fn open(home: &Path, settings: Settings, host: Host) -> Result<(Self, effects::Queue)> {
        let dir = home.join("coordinator");
        let (driver, thread, effects) = Driver::start(dir.join("store"), settings, host).await?;
        let fleet = Arc::new(Fleet {
            host,
            home: home.to_owned(),
            driver,
            repos: Repos::new(dir.join("mirrors")),
            logs: Logs::new(dir.join("logs")),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
        });
        Ok((Self { fleet, thread }, effects))
    }

    /// Takes up changed settings, or shows in `status` why the file could not be used.
    pub async fn configure(&self, settings: Result<Settings, String>) {
        let change = self.fleet.driver.change(|state| {
            state.set_problem("settings", settings.as_ref().err().cloned());
            if let Ok(settings) = settings {
                state.core.configure(settings);
            }
        });
        _ = change.await;
    }

    /// Stops every run so that it can be resumed, and returns how many leases were live.
    pub async fn stop_runs(&self, reason: &'static str) -> Result<usize> {
        let stop = self.fleet.driver.change(move |state| {
            state.core.stop_all_runs(reason);
            state.core.live_leases().count()
        });
        Ok(stop.await?)
    }

    /// Waits for the first heartbeat of `agent`, or of any agent.
    pub async fn hear_from(&self, agent: Option<AgentName>) -> Result<()> {
        let heard = self.fleet.driver.until(move |state| {
            let mut reporting = state.core.agents().filter(|it| it.machine.is_some());
            reporting.any(|it| agent.as_ref().is_none_or(|name| it.name == *name)).then_some(())
        });
        Ok(heard.await?)
    }

    /// If no run is under way, takes no more and says so.
    pub async fn close_if_idle(&self) -> Result<bool> {
        let close = self.fleet.driver.change(|state| {
            state.is_closed = state.core.is_idle();
            state.is_closed
        });
        Ok(close.await?)
    }

    /// Waits until no run is under way, and takes no more.
    pub async fn close_when_idle(&self) -> Result<()> {
        while !self.close_if_idle().await? {
            self.fleet.driver.until(|state| state.core.is_idle().then_some(())).await?;
        }
        Ok(())
    }

    /// Stops serving and closes the store. Leases and runs stay as they are.
    pub async fn stop(self) {
        let fleet = &self.fleet;
        if fleet.host != Host::Nobody
            && let Err(error) = agb_proto::local::remove(&fleet.home)
        {
            tracing::warn!("could not remove the coordinator's socket: {error}");
        }
        fleet.stopping.cancel();
        fleet.tasks.close();
        _ = tokio::time::timeout(STOP_PATIENCE, fleet.tasks.wait()).await;
        self.thread.stop().await;
    }
}

impl Fleet {
    /// Starts background work that may be dropped at any point.
    fn spawn_until_stopped(&self, work: impl Future<Output: Send> + Send + 'static) {
        let stopping = self.stopping.clone();
        self.tasks.spawn(async move { _ = stopping.run_until_cancelled(work).await });
    }
}
