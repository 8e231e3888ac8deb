//! `agbctl join-token`.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use agb_model::MemberRole;
use agb_proto::v1::{GetStatusRequest, InviteRequest, Role};
use agb_proto::word::CoordinatorRole;
use anyhow::{Result, bail, ensure};
use tokio::time::Instant;

use crate::connection::{Connection, brief_status, call_coordinator};
use crate::home::Home;
use crate::program::Exit;
use crate::{output, settings};

const DEFAULT_ADDRESS: &str = "0.0.0.0:7433";
/// How long a daemon may take to notice a change to its settings.
const RELOAD_TIMEOUT: Duration = Duration::from_secs(10);
const JOIN_PAUSE: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(super) struct Args {
    /// Enrol a machine for `agbctl`, and not as an agent
    #[arg(long)]
    operator: bool,
    /// Enrol a second coordinator, which takes over when this one is off
    #[arg(long, conflicts_with = "operator")]
    standby: bool,
    /// For any number of agents, which are forgotten when they have gone. It replaces the last such token
    #[arg(long, conflicts_with_all = ["operator", "standby"])]
    reusable: bool,
    /// How long the token lasts
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = humantime::parse_duration)]
    ttl: Duration,
    /// Set coordinator.listen in agb.toml, without asking
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, default_missing_value = DEFAULT_ADDRESS)]
    listen: Option<SocketAddr>,
    /// Stay until the machine has joined, as the coordinator if none is running
    #[arg(long)]
    wait: bool,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let mut address = None;
        if home.membership(MemberRole::Operator)?.is_some() {
            ensure!(self.listen.is_none(), "--listen works only on the coordinator's machine");
        } else {
            address = Some(self.ensure_listen_address(home)?);
        }
        if !self.wait {
            return self.invite(home, address).await.map(|()| Exit::Success);
        }
        Connection::scoped(home, async |connection| {
            let known = members(connection).await?;
            let deadline = Instant::now() + self.ttl;
            self.invite(home, address).await?;
            while Instant::now() < deadline {
                if let Some(name) = members(connection).await?.difference(&known).next() {
                    output::say(format_args!("{name} has joined."));
                    return Ok(Exit::Success);
                }
                tokio::time::sleep(JOIN_PAUSE).await;
            }
            bail!("no machine has joined, and the token has expired")
        })
        .await
    }

    /// Makes a token and prints it. `address` is where this home's own coordinator is to listen.
    async fn invite(&self, home: &Home, address: Option<SocketAddr>) -> Result<()> {
        let is_running = match address {
            Some(address) => await_listener(home, address).await?,
            None => true,
        };
        let (role, command) = match (self.operator, self.standby) {
            (true, _) => (Role::Operator, "agbctl join"),
            (_, true) => (Role::Standby, "agb-coordinator --standby --join"),
            _ => (Role::Agent, "agb-agent --join"),
        };
        let request = InviteRequest {
            role: role.into(),
            ttl_ms: self.ttl.as_millis().try_into()?,
            reusable: self.reusable,
        };
        let invitation =
            call_coordinator(home, async |client| client.invite(request).await).await?;
        output::print(invitation.token + "\n")?;
        let until = output::time(&invitation.expires_at);
        let once = if self.reusable { "" } else { " once," };
        output::say(format_args!(
            "On the other machine, run `{command} TOKEN`. It works{once} until {until}."
        ));
        if !is_running {
            output::warn(
                "no coordinator is running; start `agb-coordinator` first, or give --wait",
            );
        }
        Ok(())
    }

    /// Returns the listen address in the settings, after setting it if it is missing or `--listen` differs.
    fn ensure_listen_address(&self, home: &Home) -> Result<SocketAddr> {
        let address = match (self.listen, settings::load(home.path())?.coordinator.listen) {
            (Some(wanted), current) if current != Some(wanted) => wanted,
            (_, Some(current)) => return Ok(current),
            (_, None) => {
                ensure!(
                    output::confirm(&format!(
                        "The coordinator is not listening on TCP. Listen on {DEFAULT_ADDRESS}, with mutual TLS?"
                    ))?,
                    "the coordinator is not listening on TCP; `agbctl join-token --listen` turns that on, at {DEFAULT_ADDRESS}"
                );
                DEFAULT_ADDRESS.parse()?
            }
        };
        settings::set(home.path(), "coordinator", "listen", &address.to_string())?;
        let path = settings::path_in(home.path());
        output::say(format_args!("Set coordinator.listen to {address} in {}.", path.display()));
        Ok(address)
    }
}

/// Lists the enrolled machines. An agent counts once it has connected, and so has its certificate.
async fn members(connection: &mut Connection) -> Result<BTreeSet<String>> {
    let ask = connection
        .call(async |connection| connection.client.get_status(GetStatusRequest::brief()).await);
    let status = ask.await?.into_inner();
    let agents =
        status.agents.into_iter().filter(|agent| agent.enrolled && !agent.version.is_empty());
    let standbys =
        status.standbys.into_iter().filter(|standby| standby.online).map(|standby| standby.name);
    Ok(agents
        .map(|agent| agent.name)
        .chain(standbys)
        .chain(status.operators.into_iter().map(|operator| operator.name))
        .collect())
}

/// Gives a running coordinator time to listen on `address`, and says whether one is running.
async fn await_listener(home: &Home, address: SocketAddr) -> Result<bool> {
    let deadline = Instant::now() + RELOAD_TIMEOUT;
    loop {
        let status = brief_status(home).await?;
        let Some(coordinator) = status.coordinator else { return Ok(false) };
        let bound = coordinator.listen.and_then(|text| text.parse::<SocketAddr>().ok());
        let is_listening = bound.is_some_and(|bound| {
            bound.ip() == address.ip() && [0, bound.port()].contains(&address.port())
        });
        let has_failed =
            coordinator.failed_listen.and_then(|text| text.parse().ok()) == Some(address);
        let is_standby = coordinator.role == CoordinatorRole::Standby;
        if is_listening || has_failed || is_standby || Instant::now() > deadline {
            return Ok(true);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
