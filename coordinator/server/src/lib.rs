//! The coordinator: the core, the store that keeps it, and the services around them.
//!
//! One thread, the [`driver`], owns the core and the store. Everything else asks it for what it
//! needs, and does the slow work of git, the forge and the network outside it.

mod access;
mod advice;
mod authority;
mod baselines;
mod dashboard;
mod door;
mod driver;
mod effects;
pub mod files;
mod health;
mod intake;
mod landing;
mod layout;
mod listener;
mod logs;
mod markdown;
mod metrics;
mod notifier;
mod poster;
mod repos;
mod restore;
mod scanner;
mod service;
mod state;
mod store;
mod succession;
mod token;
mod tracker;
mod upkeep;
mod views;
mod webhook;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agb_model::AgentName;
use agb_model::settings::{self, Settings};
use agb_proto::remote::Membership;
use anyhow::{Context, Result, bail};
use tokio::sync::{OnceCell, mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::transport::Channel;

use crate::access::Forges;
pub use crate::access::{check_forge_access, create_labels};
pub use crate::advice::Preflight;
use crate::authority::Authority;
use crate::baselines::Baselines;
use crate::door::{Connection, Hall, Listening};
use crate::driver::{Driver, DriverThread};
pub use crate::intake::project::{Origin, find as find_project};
pub use crate::intake::test_command::find as find_test_command;
pub use crate::intake::{Inspection, inspect_plan, inspect_sweep, repo_of_plan};
use crate::logs::Logs;
use crate::repos::Repos;
pub use crate::restore::{Restored, restore};
use crate::state::{Background, State};
use crate::succession::{Seat, primary, standby};
pub use crate::tracker::{clumps_of_file, frontier_of_file};

/// How long a stopping coordinator lets a landing finish. One that is cut short is recovered.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

/// Where a coordinator lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Host {
    Daemon,
    /// Inside an `agbctl` command, for as long as there are runs.
    Command,
    /// Nowhere: the store is open for one visitor, and no effect is performed.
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
    seat: Seat,
    driver: Driver,
    repos: Repos,
    forges: Forges,
    logs: Logs,
    baselines: Baselines,
    authority: OnceCell<Arc<Authority>>,
    /// What the listeners follow.
    own_settings: watch::Sender<settings::Coordinator>,
    listening: watch::Sender<Listening>,
    dashboard: dashboard::Presence,
    /// Marked as changed after a member has been revoked.
    revocations: watch::Sender<()>,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Coordinator {
    /// Serves on the socket of `home`, and carries on with the runs that it finds. Here and below,
    /// the caller must hold the home's coordinator lock.
    pub async fn start(home: &Path, settings: Settings) -> Result<Self> {
        let (this, effects) = loop {
            let (this, effects) = Self::open(home, settings.clone(), Host::Daemon).await?;
            if this.fleet.seat.is_standby {
                this.serve_locals()?;
                this.fleet.spawn_until_stopped(standby::stand_by(this.fleet.clone()));
                return Ok(this);
            }
            primary::resume(&this.fleet).await?;
            if !this.fleet.seat.vacated.is_cancelled() {
                break (this, effects);
            }
            this.stop().await;
        };
        this.serve(effects)?;
        this.fleet.spawn_until_stopped(webhook::serve(this.fleet.clone()));
        let mut listening = this.fleet.listening.subscribe();
        let is_settled = |it: &Listening| {
            *it != Listening::Off || this.fleet.own_settings.borrow().listen.is_none()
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
        if !this.fleet.seat.is_standby {
            primary::resume(&this.fleet).await?;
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
            this.fleet
                .driver
                .force(|state| state.problems.insert(Background::Settings, problem))
                .await?;
        }
        let (stream, channel) = agb_proto::local::private()?;
        let hall = this.start_services();
        _ = hall.send(Connection::local(stream)).await;
        Ok((this, channel))
    }

    /// Resolves when it has won the lead or lost it, and should be stopped and started again.
    pub async fn outlive_role(&self) {
        self.fleet.seat.vacated.cancelled().await;
    }

    fn serve(&self, effects: effects::Queue) -> Result<()> {
        let (fleet, hall) = (&self.fleet, self.serve_locals()?);
        fleet.spawn_until_stopped(door::admit_members(fleet.clone(), hall));
        fleet.tasks.spawn(effects::perform_all(fleet.clone(), effects));
        fleet.spawn_until_stopped(fleet.driver.clone().keep_time());
        fleet.spawn_until_stopped(primary::keep_watch(fleet.clone()));
        Ok(())
    }

    /// All that a standby does too.
    fn serve_locals(&self) -> Result<Hall> {
        let fleet = &self.fleet;
        let listener = agb_proto::local::listen(&fleet.home);
        let listener =
            listener.with_context(|| format!("could not listen in {}", fleet.home.display()))?;
        let hall = self.start_services();
        fleet.spawn_until_stopped(door::admit_locals(listener, hall.clone()));
        fleet.spawn_until_stopped(dashboard::serve(fleet.clone()));
        fleet.spawn_until_stopped(health::serve(fleet.clone()));
        fleet.spawn_until_stopped(upkeep::keep_tidy(fleet.clone()));
        Ok(hall)
    }

    fn start_services(&self) -> Hall {
        let (hall, connections) = mpsc::channel(1);
        self.fleet.tasks.spawn(service::serve(self.fleet.clone(), connections));
        hall
    }

    async fn open(home: &Path, settings: Settings, host: Host) -> Result<(Self, effects::Queue)> {
        let (dir, own_settings) = (home.join("coordinator"), settings.coordinator.clone());
        let is_standby = Membership::standby_mark(home).exists();
        let (driver, thread, effects) =
            Driver::start(files::store(home), settings, host, is_standby).await?;
        let fleet = Arc::new(Fleet {
            host,
            home: home.to_owned(),
            seat: Seat::new(is_standby),
            driver,
            repos: Repos::new(dir.join("mirrors")),
            forges: Forges::new(home),
            logs: Logs::new(dir.join("logs")),
            baselines: Baselines { dir: dir.join("baselines") },
            authority: OnceCell::new(),
            own_settings: watch::Sender::new(own_settings),
            dashboard: dashboard::Presence::default(),
            listening: watch::Sender::default(),
            revocations: watch::Sender::default(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
        });
        Ok((Self { fleet, thread }, effects))
    }

    /// The last good ones.
    pub async fn settings(&self) -> Option<Settings> {
        self.fleet.settings().await.ok()
    }

    /// Takes up changed settings, or shows in `status` why the file could not be used.
    pub async fn configure(&self, settings: Result<Settings, String>) {
        if let Ok(settings) = &settings {
            self.fleet.own_settings.send_replace(settings.coordinator.clone());
        }
        let change = self.fleet.driver.force(|state| {
            state.set_problem(Background::Settings, settings.as_ref().err().cloned());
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

    /// Waits until no run is under way, and takes no more.
    pub async fn close_when_idle(&self) -> Result<()> {
        let close_if_idle = |state: &mut State| {
            state.is_closed = state.core.is_idle();
            state.is_closed
        };
        while !self.fleet.driver.change(close_if_idle).await? {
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
    async fn settings(&self) -> Result<Settings, tonic::Status> {
        self.driver.read(|state| state.core.settings().clone()).await
    }

    /// Shows or clears what is wrong with one piece of background work.
    async fn report(&self, work: Background, problem: Option<String>) {
        _ = self.driver.force(move |state| state.set_problem(work, problem)).await;
    }

    /// It is made when it is first needed.
    async fn authority(&self) -> Result<Arc<Authority>> {
        let open = async || Authority::open(&files::authority(&self.home)).map(Arc::new);
        self.authority.get_or_try_init(open).await.cloned()
    }

    /// Starts background work that may be dropped at any point.
    fn spawn_until_stopped(&self, work: impl Future<Output: Send> + Send + 'static) {
        let stopping = self.stopping.clone();
        self.tasks.spawn(async move { _ = stopping.run_until_cancelled(work).await });
    }
}
