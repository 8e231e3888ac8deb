//! `agb-coordinator`.

use agb_server::Coordinator;
use anyhow::Result;

use super::{Daemon, self_check};
use crate::home::{HomeArg, Role};
use crate::interrupts::Interrupts;
use crate::program::Verdict;
use crate::settings;

/// Schedules tickets and lands their work. Serves until it is stopped.
#[derive(clap::Parser)]
#[command(name = "agb-coordinator", version)]
pub(crate) struct Args {
    #[command(flatten)]
    home: HomeArg,
}

impl Args {
    pub(crate) fn prepare(&self) -> Result<()> {
        Daemon::Coordinator.load_env(&self.home.open()?)
    }

    pub(crate) async fn serve(self) -> Result<Verdict> {
        let home = self.home.open()?;
        let _locks = home.lock_for_daemon(Role::Coordinator).await?;
        let mut interrupts = Interrupts::listen()?;
        let settings = settings::load(home.path())?;
        settings::warn_of_idle_keys(&settings);
        let coordinator = Coordinator::start(home.path(), settings.clone()).await?;
        tracing::info!("serving {}", home.path().display());
        self_check::answer_if_asked(&home, Daemon::Coordinator, &settings, false);
        tokio::select! {
            _ = Daemon::Coordinator.keep_log_short(&home) => {}
            _ = interrupts.next() => {}
            _ = settings::watch(home.path(), settings, async |it| coordinator.configure(it).await) => {}
        }
        coordinator.stop().await;
        Ok(Verdict::Good)
    }
}
