//! `agbctl join` and `agbctl leave`.

use std::fs;

use agb_model::{AgentName, MemberRole};
use agb_proto::remote::Membership;
use anyhow::{Context, Result, ensure};

use crate::home::{Home, Role};
use crate::program::Exit;
use crate::{enrol, output, settings};

#[derive(clap::Args)]
pub(super) struct Args {
    /// What `agbctl join-token` printed
    token: String,
    /// The name to enrol under [default: from the host name]
    #[arg(long)]
    name: Option<AgentName>,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let name = self.name.or(settings::load(home.path())?.agent.name);
        let Membership { name, role, .. } = enrol::join(home, &self.token, None, name).await?;
        let next = match role {
            MemberRole::Agent => "Start `agb-agent`, or run `agbctl service install`.",
            MemberRole::Standby => "Start `agb-coordinator`, or run `agbctl service install`.",
            MemberRole::Operator => "agbctl now talks to that coordinator, until `agbctl leave`.",
        };
        output::print(format!("Joined as the {role} {name}. {next}\n"))?;
        Ok(Exit::Success)
    }
}

pub(super) fn leave(home: &Home) -> Result<Exit> {
    ensure!(!home.has_daemon(Role::Worker)?, "agb-agent is serving that fleet; stop it first");
    let mut text = String::new();
    if let Some(Membership { name, .. }) = home.membership(MemberRole::Standby)?
        && Membership::standby_mark(home.path()).exists()
    {
        let _lock = home
            .try_lock(Role::Coordinator)?
            .context("agb-coordinator is following that fleet; stop it first")?;
        agb_server::files::set_aside(home.path())?;
        fs::remove_dir_all(Membership::path(home.path(), MemberRole::Standby).with_file_name(""))?;
        text += &format!(
            "Left as the standby {name}. On the primary, run `agbctl agents revoke {name}`.\n"
        );
    }
    for role in [MemberRole::Agent, MemberRole::Operator] {
        if let Some(Membership { name, .. }) = home.membership(role)? {
            fs::remove_file(Membership::path(home.path(), role))?;
            text += &format!(
                "Left as the {role} {name}. On the coordinator, run `agbctl agents revoke {name}`.\n"
            );
        }
    }
    output::print(if text.is_empty() { "This machine has joined no fleet.\n" } else { &text })?;
    Ok(Exit::Success)
}
