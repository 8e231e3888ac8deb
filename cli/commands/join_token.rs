//! `agbctl join-token`.

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::time::Duration;

use agb_model::MemberRole;
use agb_proto::v1::{GetStatusRequest, InviteRequest, Role};
use anyhow::{Result, ensure};
use tokio::time::Instant;

use crate::fleet::visit;
use crate::home::Home;
use crate::program::Verdict;
use crate::{output, settings};

const USUAL_ADDRESS: &str = "0.0.0.0:7433";
/// How long a daemon may take to notice a change to its settings.
const RELOAD_PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(super) struct Args {
    /// Enrol a machine for `agbctl`, and not as an agent
    #[arg(long)]
    operator: bool,
    /// How long the token lasts
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = humantime::parse_duration)]
    ttl: Duration,
    /// Set coordinator.listen in agb.toml, without asking
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, default_missing_value = USUAL_ADDRESS)]
    listen: Option<SocketAddr>,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Verdict> {
        let mut is_running = true;
        if home.membership(MemberRole::Operator)?.is_some() {
            ensure!(self.listen.is_none(), "--listen works only on the coordinator's machine");
        } else {
            is_running = await_listener(home, self.settle_address(home)?).await?;
        }
        let (role, command) = match self.operator {
            true => (Role::Operator, "agbctl join"),
            false => (Role::Agent, "agb-agent --join"),
        };
        let request = InviteRequest { role: role.into(), ttl_ms: self.ttl.as_millis().try_into()? };
        let invitation = visit::ask(home, async |client| client.invite(request).await).await?;
        output::print(invitation.token + "\n")?;
        let until = output::time(&invitation.expires_at);
        output::say(format_args!(
            "On the other machine, run `{command} TOKEN`. It works once, until {until}."
        ));
        if !is_running {
            output::warn("no coordinator is running; start `agb-coordinator` first");
        }
        Ok(Verdict::Good)
    }

    /// The address that the settings have, once they have one.
    fn settle_address(&self, home: &Home) -> Result<SocketAddr> {
        let address = match (self.listen, settings::load(home.path())?.coordinator.listen) {
            (Some(wanted), current) if current != Some(wanted) => wanted,
            (_, Some(current)) => return Ok(current),
            (_, None) => {
                ensure!(
                    is_agreed(&format!(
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

/// No, if there is nobody to ask.
fn is_agreed(question: &str) -> Result<bool> {
    let mut answer = String::new();
    if io::stdin().is_terminal() {
        console::Term::stderr().write_str(&format!("{question} [y/N] "))?;
        io::stdin().read_line(&mut answer)?;
    }
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// Gives a running coordinator time to take up `address`, and says whether one is running.
async fn await_listener(home: &Home, address: SocketAddr) -> Result<bool> {
    let deadline = Instant::now() + RELOAD_PATIENCE;
    loop {
        let status =
            visit::ask(home, async |it| it.get_status(GetStatusRequest { brief: true }).await)
                .await?;
        let Some(coordinator) = status.coordinator else { return Ok(false) };
        let bound = coordinator.listen.and_then(|it| it.parse::<SocketAddr>().ok());
        let is_there = bound
            .is_some_and(|it| it.ip() == address.ip() && [0, it.port()].contains(&address.port()));
        let has_failed = status.problems.iter().any(|it| it.contains(&address.to_string()));
        if is_there || has_failed || Instant::now() > deadline {
            return Ok(true);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
