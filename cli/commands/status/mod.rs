//! `agbctl status`.

mod screen;
mod watch;

use agb_model::MemberRole;
use agb_model::text::{counted, listing};
use agb_proto::v1::{GetStatusRequest, RunView, Status, TicketView};
use agb_proto::word::{CoordinatorRole, Health, Phase};
use anyhow::Result;
use console::style;

use super::{agents, pool};
use crate::connection::call_coordinator;
use crate::home::Home;
use crate::output::{self, Format, Tone};
use crate::program::Exit;

/// How many of the runs that have ended are shown.
const RECENT_RUNS: usize = 3;
/// How many of a plan's tickets are shown that are only queued or have merged.
const QUIET_TICKETS: u32 = 200;
/// How many of the tickets that hold up a run are named.
const HOLD_UPS: usize = 3;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Keep it up to date until the runs under way have ended, on a terminal as a full screen
    #[arg(long, short)]
    watch: bool,
    /// Go on watching when they have
    #[arg(long, requires = "watch")]
    stay: bool,
    /// Show older runs too, every ticket of a large plan, and the scanned issues that have been merged or cancelled
    #[arg(long, short)]
    all: bool,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let elsewhere = match home.membership(MemberRole::Operator)? {
            Some(_) => "",
            None => "`agbctl status` there shows the fleet. The rest is about this home alone.\n",
        };
        let membership = home.membership(MemberRole::Agent)?.map(|membership| {
            format!(
                "This machine is the agent {} of the coordinator at {}.\n{elsewhere}",
                membership.name,
                listing(&membership.addresses)
            )
        });
        let membership = membership.unwrap_or_default();
        let render = |status: &Status| {
            self.format.render(status, |status| membership.clone() + &self.to_text(status))
        };
        let is_short = !self.all && !self.watch && !self.format.json;
        let status = get_status(home, is_short.then_some(QUIET_TICKETS)).await?;
        match self.watch {
            true => watch::follow(&self, home, status, render).await?,
            false => output::print(render(&status)?)?,
        }
        Ok(Exit::Success)
    }

    fn to_text(&self, status: &Status) -> String {
        let mut head = match &status.coordinator {
            None => "No coordinator is running. This is the stored state.\n".to_owned(),
            Some(coordinator) if coordinator.role == CoordinatorRole::Standby => {
                format!("The coordinator is a standby, in term {}.\n", coordinator.term)
            }
            Some(coordinator) if coordinator.embedded => {
                format!("The coordinator is {}, inside an agbctl command.\n", coordinator.state)
            }
            Some(coordinator) => format!("The coordinator is {}.\n", coordinator.state),
        };
        if status.health != Health::Green {
            let tone = if status.health == Health::Red { Tone::Bad } else { Tone::Warning };
            head += &format!("Its health is {}.\n", tone.paint(&status.health).bold());
        }
        head.extend(
            status
                .problems
                .iter()
                .map(|problem| format!("{} {problem}\n", style("problem:").red().bold())),
        );
        head.extend(
            status.notices.iter().map(|notice| format!("{} {notice}\n", style("note:").yellow())),
        );

        let older = status.runs.iter().filter(|run| run.has_ended()).rev().skip(RECENT_RUNS);
        let hidden: Vec<_> = older.filter(|_| !self.all).map(|run| &run.id).collect();
        let runs = status.runs.iter().filter(|run| !hidden.contains(&&run.id));
        let mut sections = vec![
            head,
            agents::headroom(&status.agents),
            pool::to_text(&status.pools),
            spending(status),
        ];
        sections.extend(runs.map(|run| describe_run(run, status, self.all)));
        if !hidden.is_empty() {
            sections.push(format!("Earlier runs: {}. `--all` shows them.\n", hidden.len()));
        }
        sections.retain(|section| !section.is_empty());
        output::with_local_times(&sections.join("\n"))
    }
}

async fn get_status(home: &Home, max_quiet: Option<u32>) -> Result<Status> {
    let request = GetStatusRequest { brief: false, max_quiet };
    call_coordinator(home, async |client| client.get_status(request).await).await
}

fn spending(status: &Status) -> String {
    let projects = status.projects.iter();
    let lines = projects.filter_map(|project| {
        Some(format!("{} has used {}.\n", project.repo, output::usage(project.usage)?))
    });
    let today = Some(status.spent_today_usd).filter(|cost| *cost > 0.0);
    lines.chain(today.map(|cost| format!("Today's calls are worth ${cost:.2}.\n"))).collect()
}

fn describe_run(run: &RunView, status: &Status, shows_all: bool) -> String {
    let tickets = &status.tickets;
    let RunView { id, state, source, repo, base, delivered, total, .. } = run;
    let why = run.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    // A run that is fed by scans would otherwise list a month of finished tickets.
    let is_over =
        |ticket: &TicketView| ticket.phase == Phase::Merged || ticket.phase == Phase::Cancelled;
    let is_shown = |ticket: &&TicketView| shows_all || !run.scanned || !is_over(ticket);
    let rows =
        tickets.iter().filter(|ticket| ticket.run_id == *id).filter(is_shown).map(|ticket| {
            [
                format!("  {}", ticket.id),
                output::phase(&ticket.phase).to_string(),
                format!("{}{}", if ticket.stalled { "stalled: " } else { "" }, ticket.reason),
            ]
        });
    let hold_ups = status.hold_ups.iter().filter_map(|hold_up| {
        let is_its =
            |ticket: &&TicketView| ticket.full_id == hold_up.full_id && ticket.run_id == *id;
        let others = counted(hold_up.tickets as usize, "other ticket");
        Some(format!("  {} holds up {others}.\n", tickets.iter().find(is_its)?.id))
    });
    let hold_ups: String = hold_ups.take(HOLD_UPS).collect();
    let title = style(format!("Run {id}")).bold();
    let head = format!(
        "{title}: {state}{why}, {delivered} of {total} done\n  {source}, on {base} of {repo}\n"
    );
    let listed = tickets.iter().filter(|ticket| ticket.run_id == *id).count() as u32;
    let foot = match total.saturating_sub(listed) {
        more @ 1.. if listed >= QUIET_TICKETS && !shows_all => {
            format!("  and {more} more, queued or merged. `--all` shows them.\n")
        }
        _ => String::new(),
    };
    head + &hold_ups + &output::columns(rows) + &foot
}
