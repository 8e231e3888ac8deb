//! `agbctl pool`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agb_git::Checkout;
use agb_model::MemberRole;
use agb_proto::v1::{DrainRequest, PoolView, SetParallelRequest, SetPausedRequest};
use agb_proto::word::PoolState;
use anyhow::Result;
use serde_json::json;

use crate::connection::{Connection, brief_status, call_coordinator};
use crate::home::Home;
use crate::interrupts::Interrupts;
use crate::output::{self, Format};
use crate::program::Exit;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show each pool's use and cap, and the quota that sets it
    Status(Format),
    /// Stop all work, keep what it made, and settle every lease. Runs can be resumed
    Drain(DrainArgs),
    /// Start nothing new, and let running work finish
    Pause(Scope),
    /// Undo `pause` or `drain --hold`, and try again any provider that was at its limit
    Resume {
        #[command(flatten)]
        scope: Scope,
        /// Also resume each machine that was paused or drained by itself
        #[arg(long, conflicts_with = "agent")]
        all: bool,
    },
    /// Switch parallel dispatch off, so that the whole fleet builds one ticket at a time, or on again
    Parallel {
        /// The new setting
        switch: Switch,
    },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Switch {
    On,
    Off,
}

#[derive(clap::Args)]
pub(super) struct Scope {
    /// One machine, and not the whole fleet
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct DrainArgs {
    /// A checkout to clear of what a crash left in it [default: this one]
    repo: Option<PathBuf>,
    /// How long agents have to hand in their work
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = humantime::parse_duration)]
    grace: Duration,
    /// Let running work finish
    #[arg(long, conflicts_with = "grace")]
    wait: bool,
    /// Stay paused until `pool resume`
    #[arg(long)]
    hold: bool,
    #[command(flatten)]
    scope: Scope,
    /// Print JSON, as it always does
    #[arg(long)]
    json: bool,
}

impl Command {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        match self {
            Self::Status(format) => {
                let pools = brief_status(home).await?.pools;
                format.print(&json!({ "pools": pools }), |_| match pools.is_empty() {
                    true => "No agent has a provider yet, so there is no pool.\n".to_owned(),
                    false => to_text(&pools),
                })?;
            }
            Self::Drain(args) => args.drain(home).await?,
            Self::Pause(scope) => {
                set_paused(home, SetPausedRequest { paused: true, agent: scope.agent, all: false })
                    .await?
            }
            Self::Resume { scope, all } => {
                set_paused(home, SetPausedRequest { paused: false, agent: scope.agent, all })
                    .await?
            }
            Self::Parallel { switch } => {
                let request = SetParallelRequest { parallel: switch == Switch::On };
                call_coordinator(home, async |client| client.set_parallel(request).await).await?;
                let word = if request.parallel { "on" } else { "off" };
                output::print(format!("parallel dispatch is {word}\n"))?;
            }
        }
        Ok(Exit::Success)
    }
}

/// Shows each pool beside its quota, and then why any of them starts nothing.
pub(super) fn to_text(pools: &[PoolView]) -> String {
    let row = |pool: &PoolView| {
        let state = &pool.state;
        let quota = match pool.remaining_pct.zip(pool.window.as_ref()) {
            Some((left, window)) if *state == PoolState::Metered => format!("{left}% of {window}"),
            Some((left, window)) => format!("{state}, {left}% of {window}"),
            None => state.to_string(),
        };
        let quota = match pool.read_at.as_deref().filter(|_| pool.is_stale) {
            Some(read_at) => format!("{quota}, as of {}", output::time(read_at)),
            None => quota,
        };
        [
            pool.name.clone(),
            pool.account.clone(),
            pool.family.clone(),
            format!("{}/{}", pool.in_use, pool.cap),
            pool.configured_cap.to_string(),
            quota,
            pool.resets_at.as_deref().map_or("-".to_owned(), output::time),
        ]
    };
    let reasons: BTreeSet<_> = pools.iter().filter_map(|pool| pool.reason.as_ref()).collect();
    let reasons: String = reasons.iter().map(|reason| format!("No new work: {reason}\n")).collect();
    let headings = ["POOL", "ACCOUNT", "FAMILY", "CALLS", "FULL CAP", "QUOTA LEFT", "RESETS"];
    output::table(headings, pools.iter().map(row)) + &output::with_local_times(&reasons)
}

async fn set_paused(home: &Home, request: SetPausedRequest) -> Result<()> {
    let reply =
        call_coordinator(home, async |client| client.set_paused(request.clone()).await).await?;
    output::print(reply.message + "\n")
}

impl DrainArgs {
    async fn drain(self, home: &Home) -> Result<()> {
        let repo = match (&self.repo, home.membership(MemberRole::Operator)?) {
            // Only a path that is given can mean one on the coordinator's machine.
            (repo, Some(_)) => repo.clone(),
            (Some(repo), None) => Some(Checkout::containing(repo).await?.root().to_owned()),
            (None, None) => Checkout::containing(Path::new("."))
                .await
                .ok()
                .map(|checkout| checkout.root().to_owned()),
        };
        let request = DrainRequest {
            repo: repo.map(|path| path.display().to_string()),
            grace_ms: self.grace.as_millis().try_into()?,
            wait: self.wait,
            agent: self.scope.agent,
            hold: self.hold,
        };
        let mut interrupts = Interrupts::listen()?;
        let open = Connection::open_with_orphan_reason(home, "the pool was drained");
        let mut connection = interrupts.cancellable(open).await?;
        let drain = connection.call(async |connection| {
            let mut drained = connection.client.drain(request.clone()).await?.into_inner();
            // Hosting a coordinator has already begun to settle what a crash left.
            drained.drained_leases =
                drained.drained_leases.max(connection.inherited_leases() as u32);
            Ok(drained)
        });
        let drained = interrupts.cancellable(drain).await;
        connection.close(&mut interrupts).await?;
        output::print(serde_json::to_string(&drained?)? + "\n")
    }
}
