//! What the API's handlers and the background tasks share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agb_model::settings;
use anyhow::Result;
use tokio::sync::{OnceCell, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::driver::changes::SetProblem;
use crate::driver::{Background, Driver, Queries};
use crate::fleet::Authority;
use crate::fleet::failover::FailoverState;
use crate::listener::Listening;
use crate::persist::files;
use crate::project::{Forges, Repos};
use crate::work::{Baselines, Logs};
use crate::{Host, dashboard};

/// The handles to everything that one running coordinator has.
pub(crate) struct ServerContext {
    pub(crate) host: Host,
    pub(crate) home: PathBuf,
    /// Changes the coordinator's state.
    pub(crate) driver: Driver,
    /// Reads the coordinator's state.
    pub(crate) queries: Queries,
    pub(crate) failover: FailoverState,
    pub(crate) repos: Repos,
    pub(crate) forges: Forges,
    pub(crate) logs: Logs,
    pub(crate) baselines: Baselines,
    authority: OnceCell<Arc<Authority>>,
    /// The `[coordinator]` settings, which the listeners watch for changes.
    pub(crate) own_settings: watch::Sender<settings::Coordinator>,
    /// The state of the TCP listener.
    pub(crate) listening: watch::Sender<Listening>,
    pub(crate) dashboard: dashboard::Presence,
    /// This is marked as changed after a member has been revoked.
    pub(crate) revocations: watch::Sender<()>,
    /// The background tasks, which a stopping coordinator waits for.
    pub(crate) tasks: TaskTracker,
    pub(crate) stopping: CancellationToken,
}

impl ServerContext {
    pub(crate) fn new(
        home: &Path,
        host: Host,
        is_standby: bool,
        driver: Driver,
        own_settings: settings::Coordinator,
    ) -> Self {
        let dir = home.join("coordinator");
        Self {
            host,
            home: home.to_owned(),
            queries: Queries::new(driver.clone()),
            driver,
            failover: FailoverState::new(is_standby),
            repos: Repos::new(dir.join("mirrors")),
            forges: Forges::new(home),
            logs: Logs::new(dir.join("logs")),
            baselines: Baselines { dir: dir.join("baselines") },
            authority: OnceCell::new(),
            own_settings: watch::Sender::new(own_settings),
            listening: watch::Sender::default(),
            dashboard: dashboard::Presence::default(),
            revocations: watch::Sender::default(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
        }
    }

    /// Shows in `status` what is wrong with one piece of background work. `None` clears it.
    pub(crate) async fn set_problem(&self, work: Background, problem: Option<String>) {
        _ = self.driver.change(SetProblem(work, problem)).await;
    }

    /// Returns the certificate authority, which is created when it is first needed.
    pub(crate) async fn authority(&self) -> Result<Arc<Authority>> {
        let open = async || Authority::open(&files::authority(&self.home)).map(Arc::new);
        self.authority.get_or_try_init(open).await.cloned()
    }

    /// Starts background work that may be dropped at any point.
    pub(crate) fn spawn_until_stopped(&self, work: impl Future<Output: Send> + Send + 'static) {
        let stopping = self.stopping.clone();
        self.tasks.spawn(async move { _ = stopping.run_until_cancelled(work).await });
    }
}
