//! `agb-coordinator`.

use agb_model::MemberRole;
use agb_server::Coordinator;
use anyhow::{Result, ensure};

use super::{Daemon, self_check};
use crate::home::{HomeArg, Role};
use crate::interrupts::Interrupts;
use crate::program::Exit;
use crate::{enrol, settings};

const MAX_OPEN_FILES: u64 = 10_240;

/// Schedules tickets and lands their work. Serves until it is stopped.
#[derive(clap::Parser)]
#[command(name = "agb-coordinator", version)]
pub(crate) struct Args {
    #[command(flatten)]
    home: HomeArg,
    /// Follow another coordinator, and take over when that falls silent. A home that has joined needs no flag
    #[arg(long)]
    standby: bool,
    /// Enrol with the coordinator that made this token, with `agbctl join-token --standby`
    #[arg(long, value_name = "TOKEN", requires = "standby")]
    join: Option<String>,
}

impl Args {
    pub(crate) fn prepare(&self) -> Result<()> {
        // Each agent and each pack takes a file, and macOS starts a process with 256.
        _ = rlimit::increase_nofile_limit(MAX_OPEN_FILES);
        Daemon::Coordinator.load_env(&self.home.open()?)
    }

    pub(crate) async fn serve(self) -> Result<Exit> {
        let home = self.home.open()?;
        let _locks = home.lock_for_daemon(Role::Coordinator).await?;
        if let Some(token) = &self.join {
            enrol::join(&home, token, Some(MemberRole::Standby), None).await?;
        }
        ensure!(
            !self.standby || home.membership(MemberRole::Standby)?.is_some(),
            "this home has joined no primary; give --join, with a token from `agbctl join-token --standby`"
        );
        let mut interrupts = Interrupts::listen()?;
        let mut settings = settings::load(home.path())?;
        let mut is_stopping = false;
        while !is_stopping {
            let coordinator = Coordinator::start(home.path(), settings.clone()).await?;
            tracing::info!("serving {}", home.path().display());
            self_check::answer_if_asked(&home, Daemon::Coordinator, &settings, false);
            let configure = async |settings| coordinator.configure(settings).await;
            is_stopping = tokio::select! {
                never = Daemon::Coordinator.keep_log_short(&home) => never,
                never = settings::watch(home.path(), settings::load, settings.clone(), configure) => never,
                _ = interrupts.next() => true,
                () = coordinator.outlive_role() => false,
            };
            settings = settings::load(home.path())
                .ok()
                .or(coordinator.settings().await)
                .unwrap_or(settings);
            coordinator.stop().await;
        }
        Ok(Exit::Success)
    }
}
