//! `agbctl status`.

use std::time::Duration;

use agb_model::MemberRole;
use agb_model::text::listing;
use agb_proto::v1::{GetStatusRequest, RunView, Status, TicketView};
use anyhow::Result;
use console::{Term, style};

use super::{agents, pool};
use crate::fleet::{Unreachable, visit};
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Verdict;

const WATCH_PAUSE: Duration = Duration::from_millis(500);
/// How many of the runs that have ended are shown.
const RECENT_RUNS: usize = 3;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Keep it up to date
    #[arg(long, short)]
    watch: bool,
    /// Show older runs too, and the scanned issues that have been merged or cancelled
    #[arg(long, short)]
    all: bool,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Verdict> {
        let (terminal, mut shown) = (Term::stdout(), String::new());
        let membership = home.membership(MemberRole::Agent)?.map(|it| {
            format!(
                "This machine is the agent {} of the coordinator at {}.\n",
                it.name,
                listing(&it.addresses)
            )
        });
        let membership = membership.unwrap_or_default();
        loop {
            let status =
                visit::ask(home, async |it| it.get_status(GetStatusRequest::default()).await).await;
            let text = match status {
                Err(error) if !shown.is_empty() && error.is::<Unreachable>() => {
                    if self.format.json { shown.clone() } else { format!("Waiting: {error}\n") }
                }
                status => {
                    self.format.render(&status?, |it| membership.clone() + &self.in_words(it))?
                }
            };
            if !self.watch {
                return output::print(text).map(|()| Verdict::Good);
            }
            if text != shown {
                if terminal.is_term() && !self.format.json {
                    terminal.clear_screen()?;
                }
                output::stream(&text)?;
                shown = text;
            }
            tokio::time::sleep(WATCH_PAUSE).await;
            visit::await_news(home).await;
        }
    }

    fn in_words(&self, status: &Status) -> String {
        let mut head = match &status.coordinator {
            None => "No coordinator is running. This is the stored state.\n".to_owned(),
            Some(it) if it.embedded => {
                format!("The coordinator is {}, inside an agbctl command.\n", it.state)
            }
            Some(it) => format!("The coordinator is {}.\n", it.state),
        };
        if status.health == "red" {
            head += &format!("Its health is {}.\n", style("red").red().bold());
        }
        head.extend(
            status.problems.iter().map(|it| format!("{} {it}\n", style("problem:").red().bold())),
        );
        head.extend(status.notices.iter().map(|it| format!("{} {it}\n", style("note:").yellow())));

        let has_ended = |run: &RunView| ["stopped", "finished"].contains(&run.state.as_str());
        let older = status.runs.iter().filter(|run| has_ended(run)).rev().skip(RECENT_RUNS);
        let hidden: Vec<_> = older.filter(|_| !self.all).map(|run| &run.id).collect();
        let runs = status.runs.iter().filter(|it| !hidden.contains(&&it.id));
        let mut sections = vec![
            head,
            agents::headroom(&status.agents),
            pool::in_words(&status.pools),
            spending(status),
        ];
        sections.extend(runs.map(|it| run(it, &status.tickets, self.all)));
        if !hidden.is_empty() {
            sections.push(format!("Earlier runs: {}. `--all` shows them.\n", hidden.len()));
        }
        sections.retain(|section| !section.is_empty());
        sections.join("\n")
    }
}

fn spending(status: &Status) -> String {
    let projects = status.projects.iter();
    let lines = projects
        .filter_map(|it| Some(format!("{} has used {}.\n", it.repo, output::usage(it.usage)?)));
    let today = Some(status.spent_today_usd).filter(|cost| *cost > 0.0);
    lines.chain(today.map(|cost| format!("Today's calls are worth ${cost:.2}.\n"))).collect()
}

fn run(run: &RunView, tickets: &[TicketView], shows_all: bool) -> String {
    let RunView { id, state, source, repo, base, delivered, total, .. } = run;
    let why = run.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    // A run that scans feed would list a month of them.
    let is_over = |it: &TicketView| ["merged", "cancelled"].contains(&it.phase.as_str());
    let is_shown = |it: &&TicketView| shows_all || !run.scanned || !is_over(it);
    let rows =
        tickets.iter().filter(|ticket| ticket.run_id == *id).filter(is_shown).map(|ticket| {
            [
                format!("  {}", ticket.id),
                output::phase(&ticket.phase).to_string(),
                ticket.reason.clone(),
            ]
        });
    let title = style(format!("Run {id}")).bold();
    let head = format!(
        "{title}: {state}{why}, {delivered} of {total} done\n  {source}, on {base} of {repo}\n"
    );
    head + &output::columns(rows)
}
