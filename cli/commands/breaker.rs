//! `agbctl breaker`.

use agb_model::text::{counted, listing};
use agb_proto::v1::{BreakerView, ClearBreakerRequest, TripView};
use anyhow::Result;
use console::style;
use serde_json::json;

use crate::connection::{brief_status, call_coordinator};
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Exit;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show which projects are paused and which machines are benched, and for what
    Status(Format),
    /// Forget the failures, and let work go on
    Clear {
        /// One project [default: all in agb.toml]
        #[arg(long, value_name = "OWNER/NAME")]
        repo: Option<String>,
    },
}

impl Command {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        match self {
            Self::Status(format) => {
                let all = brief_status(home).await?.breakers;
                let value = json!({ "tripped": all.iter().any(|breaker| breaker.tripped), "breakers": all });
                format.print(&value, |_| match all.is_empty() {
                    true => "No project has `dispatch = true`, so none has a breaker.\n".to_owned(),
                    false => all.iter().map(to_text).collect(),
                })?;
            }
            Self::Clear { repo } => {
                let request = ClearBreakerRequest { project: repo };
                let done = call_coordinator(home, async |client| {
                    client.clear_breaker(request.clone()).await
                })
                .await?;
                output::print(match done.cleared.is_empty() {
                    true => "no breaker had tripped\n".to_owned(),
                    false => format!("cleared the breaker of {}\n", listing(&done.cleared)),
                })?;
            }
        }
        Ok(Exit::Success)
    }
}

fn to_text(breaker: &BreakerView) -> String {
    let state = match &breaker.trip {
        Some(trip) => format!("{} {}", style("tripped").red().bold(), cause(trip)),
        None => "clear".to_owned(),
    };
    let benched = breaker
        .benched
        .iter()
        .map(|(agent, trip)| format!("  {agent} is benched {}\n", cause(trip)));
    let streaks = breaker.streaks.iter().filter(|_| !breaker.tripped);
    let streaks = streaks.map(|(signature, count)| {
        format!("  {signature} on {} so far\n", counted(*count as usize, "ticket"))
    });
    format!("{}: {state}\n", style(&breaker.repo).bold())
        + &benched.chain(streaks).collect::<String>()
}

fn cause(TripView { signature, tickets, since, trial_at }: &TripView) -> String {
    let tickets: Vec<_> = tickets.iter().map(|number| format!("#{number}")).collect();
    let since = output::time(since);
    let trial_at = output::time(trial_at);
    format!("at {since} by {signature} on {}; one ticket may go at {trial_at}", listing(&tickets))
}
