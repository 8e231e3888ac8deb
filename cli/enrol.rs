//! Trading a join token for this machine's membership of a fleet.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use agb_model::{AgentName, MemberRole};
use agb_proto::remote::{Applicant, Membership, write_private};
use agb_server::files;
use anyhow::{Context, Result, bail};

use crate::home::{Home, Role};
use crate::{output, settings};

const DEFAULT_PORT: u16 = 7433;

/// Enrols this machine. Without a `name`, it gets the host name, with a number if that is taken.
pub(crate) async fn join(
    home: &Home,
    token: &str,
    role: Option<MemberRole>,
    name: Option<AgentName>,
) -> Result<Membership> {
    let name_is_exact = name.is_some();
    let name = name
        .or(settings::load(home.path())?.agent.name)
        .or_else(|| agb_process::host_name()?.parse().ok());
    let name = name.context("this machine's host name will not do; give --name")?;
    let applicant = Applicant { role, name, name_is_exact };
    let token = token.parse()?;
    let was_standby =
        home.membership(MemberRole::Standby)?.is_some_and(|membership| membership.is_from(&token));
    let membership =
        Membership::join(home.path(), &token, applicant).await.context("could not join")?;
    if membership.role == MemberRole::Standby && !was_standby {
        // A caller that names a role is the daemon, which holds the lock already.
        let lock = role.is_none().then(|| home.try_lock(Role::Coordinator)).transpose()?;
        if matches!(lock, Some(None)) {
            std::fs::remove_file(Membership::path(home.path(), MemberRole::Standby))?;
            bail!("a coordinator is running in this home; stop it, and join with a new token");
        }
        become_standby(home, &membership)?;
    }
    Ok(membership)
}

fn become_standby(home: &Home, membership: &Membership) -> Result<()> {
    if let Some(place) = files::set_aside(home.path())? {
        output::warn(format_args!(
            "this home's own store and authority are now in {}",
            place.display()
        ));
    }
    write_private(&files::fleet_settings(home.path()), b"")?;
    write_private(&Membership::standby_mark(home.path()), b"")?;

    // Agents must know its port before it listens.
    let listen = settings::load(home.path())?.coordinator.listen;
    if listen.is_none_or(|address| address.port() == 0) {
        let is_local =
            membership.addresses.iter().all(|address| address.as_str().starts_with("127."));
        let default_host = if is_local { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
        let host = listen.map_or(default_host.into(), |address| address.ip());
        let ports = [if is_local || listen.is_some() { 0 } else { DEFAULT_PORT }, 0];
        let address =
            TcpListener::bind(&ports.map(|port| SocketAddr::new(host, port))[..])?.local_addr()?;
        settings::set(home.path(), "coordinator", "listen", &address.to_string())?;
        output::say(format_args!("Set coordinator.listen to {address}, for when it leads."));
    }
    Ok(())
}
