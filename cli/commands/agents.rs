//! `agbctl agents`.

use agb_proto::v1::{AgentView, CreditView, RevokeRequest, Status};
use anyhow::Result;
use serde_json::json;

use crate::connection::{brief_status, call_coordinator};
use crate::home::Home;
use crate::output::{self, Format, table};
use crate::program::Exit;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Cut a machine off at once. Its work goes to others, and it needs a new token to come back
    Revoke {
        /// The machine
        name: String,
    },
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        if let Some(Command::Revoke { name }) = self.command {
            let request = RevokeRequest { name: name.clone() };
            let revoked =
                call_coordinator(home, async |client| client.revoke(request.clone()).await).await?;
            revoked.warning.iter().for_each(output::warn);
            output::print(format!("{name} is revoked\n"))?;
            return Ok(Exit::Success);
        }
        let status = brief_status(home).await?;
        self.format
            .print(&json!({ "agents": status.agents, "operators": status.operators, "standbys": status.standbys }), |_| {
                to_text(&status)
            })?;
        Ok(Exit::Success)
    }
}

fn to_text(status: &Status) -> String {
    let equipment = |agent: &AgentView| {
        let link = if agent.enrolled { "joined" } else { "local" };
        [
            agent.name.clone(),
            link.to_owned(),
            agent.account.clone(),
            agent.version.clone(),
            agent.tags.join(" "),
            agent.programs.join(" "),
        ]
    };
    let operators = status
        .operators
        .iter()
        .map(|operator| [operator.name.clone(), output::time(&operator.joined_at)]);
    let mut sections = vec![
        headroom(&status.agents),
        table(
            ["AGENT", "LINK", "ACCOUNT", "VERSION", "TAGS", "PROGRAMS"],
            status.agents.iter().map(equipment),
        ),
        table(["OPERATOR", "JOINED"], operators),
        table(
            ["STANDBY", "STATE", "ADDRESSES"],
            status.standbys.iter().map(|standby| {
                [
                    standby.name.clone(),
                    if standby.online { "following" } else { "offline" }.to_owned(),
                    standby.addresses.join(" "),
                ]
            }),
        ),
    ];
    sections.retain(|section| !section.is_empty());
    match sections.is_empty() {
        true => {
            "There is no agent yet. Start `agb-agent`, or add a machine with `agbctl join-token`.\n"
                .to_owned()
        }
        false => sections.join("\n"),
    }
}

/// Shows each machine's use beside its guards, and then why any of them would take no work.
pub(super) fn headroom(agents: &[AgentView]) -> String {
    fn share<T: std::fmt::Display>(part: Option<T>, whole: Option<T>, unit: &str) -> String {
        part.zip(whole).map_or("-".to_owned(), |(part, whole)| format!("{part}/{whole}{unit}"))
    }
    let gb = |amount: Option<f64>| {
        amount.map_or("-".to_owned(), |gigabytes| format!("{gigabytes:.1} GB"))
    };
    let row = |agent: &AgentView| {
        [
            agent.name.clone(),
            if agent.online {
                agent.state.to_string().to_lowercase()
            } else {
                "offline".to_owned()
            },
            format!("{}/{}", agent.slots_in_use, agent.slots),
            agent.load_per_core.map_or("-".to_owned(), |load| format!("{load:.1}")),
            gb(agent.disk_free_gb),
            gb(agent.memory_available_gb),
            share(agent.peak_memory_gb, agent.max_memory_gb, " GB"),
            share(agent.peak_processes, agent.max_processes, ""),
        ]
    };
    let headings =
        ["AGENT", "STATE", "SLOTS", "LOAD", "DISK", "MEMORY", "PEAK MEMORY", "PEAK PROCESSES"];
    let reasons = agents
        .iter()
        .filter_map(|agent| Some(format!("No new work: {}\n", agent.reason.as_ref()?)));
    let credit = agents.iter().filter_map(|agent| {
        let CreditView { slots, slots_in_use, spent_today_usd, daily_usd, reason, .. } = agent.credit.as_ref()?;
        let closed = reason.as_ref().map(|reason| format!("; {reason}")).unwrap_or_default();
        Some(format!(
            "Credit on {}: {slots_in_use}/{slots} slots, ${spent_today_usd:.2} of ${daily_usd:.2} today{closed}\n",
            agent.name
        ))
    });
    let absences = agents.iter().filter(|agent| !agent.online).filter_map(|agent| {
        Some(format!(
            "{} was last seen on {}.\n",
            agent.name,
            output::time(agent.last_seen.as_ref()?)
        ))
    });
    table(headings, agents.iter().map(row))
        + &absences.chain(reasons).chain(credit).collect::<String>()
}
