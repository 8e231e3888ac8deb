//! `agbctl join-token`.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use agb_model::MemberRole;
use agb_proto::v1::{GetStatusRequest, InviteRequest, Role};
use anyhow::{Result, bail, ensure};
use tokio::time::Instant;

use crate::fleet::{Fleet, visit};
use crate::home::Home;
use crate::program::Verdict;
use crate::{output, settings};

const USUAL_ADDRESS: &str = "0.0.0.0:7433";
/// How long a daemon may take to notice a change to its settings.
const RELOAD_PATIENCE: Duration = Duration::from_secs(10);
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
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, default_missing_value = USUAL_ADDRESS)]
    listen: Option<SocketAddr>,
    /// Stay until the machine has joined, as the coordinator if none is running
    #[arg(long)]
    wait: bool,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Verdict> {
        let mut address = None;
        if home.membership(MemberRole::Operator)?.is_some() {
            ensure!(self.listen.is_none(), "--listen works only on the coordinator's machine");
        } else {
            address = Some(self.settle_address(home)?);
        }
        if !self.wait {
            return self.invite(home, address).await.map(|()| Verdict::Good);
        }
        Fleet::consult(home, async |fleet| {
            let (known, deadline) = (members(fleet).await?, Instant::now() + self.ttl);
            self.invite(home, address).await?;
            while Instant::now() < deadline {
                if let Some(name) = members(fleet).await?.difference(&known).next() {
                    output::say(format_args!("{name} has joined."));
                    return Ok(Verdict::Good);
                }
                tokio::time::sleep(JOIN_PAUSE).await;
            }
            bail!("no machine has joined, and the token has expired")
        })
        .await
    }

    /// `address` is where this home's own coordinator is to listen.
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
        let invitation = visit::ask(home, async |client| client.invite(request).await).await?;
        output::print(invitation.token + "\n")?;
        let (until, once) =
            (output::time(&invitation.expires_at), if self.reusable { "" } else { " once," });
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

    /// The address that the settings have, once they have one.
    fn settle_address(&self, home: &Home) -> Result<SocketAddr> {
        let address = match (self.listen, settings::load(home.path())?.coordinator.listen) {
            (Some(wanted), current) if current != Some(wanted) => wanted,
            (_, Some(current)) => return Ok(current),
            (_, None) => {
                ensure!(
                    output::is_agreed(&format!(
                        "The coordinator is not listening on TCP. Listen on {USUAL_ADDRESS}, with mutual TLS?"
                    ))?,
                    "the coordinator is not listening on TCP; `agbctl join-token --listen` turns that on, at {USUAL_ADDRESS}"
                );
                USUAL_ADDRESS.parse()?
            }
        };
        settings::set(home.path(), "coordinator", "listen", &address.to_string())?;
        let path = settings::path_in(home.path());
        output::say(format_args!("Set coordinator.listen to {address} in {}.", path.display()));
        Ok(address)
    }
}

/// The enrolled machines. An agent counts once it has connected, and so has its certificate.
async fn members(fleet: &mut Fleet) -> Result<BTreeSet<String>> {
    let ask = fleet.call(async |it| it.client.get_status(GetStatusRequest::brief()).await);
    let status = ask.await?.into_inner();
    let agents = status.agents.into_iter().filter(|it| it.enrolled && !it.version.is_empty());
    let standbys = status.standbys.into_iter().filter(|it| it.online).map(|it| it.name);
    Ok(agents
        .map(|it| it.name)
        .chain(standbys)
        .chain(status.operators.into_iter().map(|it| it.name))
        .collect())
}

/// Gives a running coordinator time to take up `address`, and says whether one is running.
async fn await_listener(home: &Home, address: SocketAddr) -> Result<bool> {
    let deadline = Instant::now() + RELOAD_PATIENCE;
    loop {
        let status = visit::brief_status(home).await?;
        let Some(coordinator) = status.coordinator else { return Ok(false) };
        let bound = coordinator.listen.and_then(|it| it.parse::<SocketAddr>().ok());
        let is_there = bound
            .is_some_and(|it| it.ip() == address.ip() && [0, it.port()].contains(&address.port()));
        let has_failed = status.problems.iter().any(|it| it.contains(&address.to_string()));
        if is_there || has_failed || coordinator.role == "standby" || Instant::now() > deadline {
            return Ok(true);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
