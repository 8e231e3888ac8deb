//! `agb-agent`.

use std::time::Duration;

use agb_agent::{Agent, Options};
use agb_model::settings::SandboxMode;
use agb_model::{AgentName, MemberRole};
use agb_process::Sandbox;
use agb_proto::remote::Membership;
use anyhow::{Result, anyhow};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Daemon, self_check};
use crate::home::{HomeArg, Role};
use crate::interrupts::{Interrupt, Interrupts};
use crate::program::Exit;
use crate::{enrol, settings};

/// Builds and checks tickets for a coordinator. Serves until it is stopped.
#[derive(clap::Parser)]
#[command(name = "agb-agent", version)]
pub(crate) struct Args {
    #[command(flatten)]
    home: HomeArg,
    /// Enrol with the coordinator that made this token, and serve that one from now on
    #[arg(long, value_name = "TOKEN", env = "AGB_JOIN_TOKEN", hide_env_values = true)]
    join: Option<String>,
    /// The name to enrol under [default: `name` under [agent], or the host name]
    #[arg(long, requires = "join")]
    name: Option<AgentName>,
    /// Take N as the count of other people's coding CLIs here, and do not measure it
    #[arg(long, value_name = "N")]
    processes: Option<u32>,
    /// On SIGTERM, take no more work and let running work finish, for up to this long
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    drain: Option<Duration>,
}

impl Args {
    pub(crate) fn prepare(&self) -> Result<()> {
        Daemon::Agent.load_env(&self.home.open()?)
    }

    pub(crate) async fn serve(self) -> Result<Exit> {
        let home = self.home.open()?;
        let settings = settings::load_for_agent(home.path())?;
        if settings.agent.confinement().mode() == SandboxMode::Required {
            Sandbox::find().map_err(|why| anyhow!("agent.sandbox is \"required\", and {why}"))?;
        }
        let role = if self.join.is_some() { Role::Worker } else { Daemon::Agent.role(&home)? };
        let _locks = home.lock_for_daemon(role).await?;
        if let Some(token) = &self.join {
            let name = self.name.or(settings.agent.name.clone());
            enrol::join(&home, token, Some(MemberRole::Agent), name).await?;
        }
        let mut interrupts = Interrupts::listen()?;
        let enrolled_as = home.membership(MemberRole::Agent)?.map(|membership| membership.name);
        let (changes, current) = watch::channel(settings.clone());
        let options = Options { enrolled_as, assumed_processes: self.processes };
        let agent = Agent::open(home.path(), current, options).await?;
        self_check::answer_if_asked(&home, Daemon::Agent, &settings, role == Role::Worker);

        let shutdown = CancellationToken::new();
        let reload =
            settings::watch(home.path(), settings::load_for_agent, settings, async |settings| {
                match settings {
                    Ok(settings) => _ = changes.send_replace(settings),
                    Err(problem) => tracing::warn!("{problem}"),
                }
            });
        let leave = CancellationToken::new();
        let stop = async {
            if let (Interrupt::Terminate, Some(drain_timeout)) =
                (interrupts.next().await, self.drain)
            {
                tracing::info!("finishing the work under way; another signal stops it");
                leave.cancel();
                _ = tokio::time::timeout(drain_timeout, interrupts.next()).await;
            }
            shutdown.cancel();
            std::future::pending().await
        };
        let ended = tokio::select! {
            ended = agent.serve(shutdown.clone(), leave.clone()) => ended,
            never = stop => never,
            never = reload => never,
            never = Daemon::Agent.keep_log_short(&home) => never,
        };
        // Its coordinator has forgotten it, so the next start needs the token again.
        let is_forgotten = ended.is_err() || leave.is_cancelled();
        if is_forgotten
            && home.membership(MemberRole::Agent)?.is_some_and(|membership| membership.is_transient)
        {
            std::fs::remove_file(Membership::path(home.path(), MemberRole::Agent))?;
        }
        ended.map(|()| Exit::Success)
    }
}
