//! `agbctl leases`.

use agb_proto::v1::{LeaseEvent, LeaseView, WatchLeasesRequest};
use anyhow::Result;
use serde_json::json;

use crate::fleet::visit::{self, End};
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Verdict;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print each lease event as it happens, also across restarts of the coordinator
    #[arg(long, short)]
    watch: bool,
    /// Start with the events after this one
    #[arg(long, value_name = "SEQ")]
    since: Option<u64>,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Verdict> {
        let status = visit::brief_status(home).await?;
        if self.watch || self.since.is_some() {
            self.print_events(home, status.last_seq).await?;
        } else {
            self.format.print(&json!({ "leases": status.leases }), |_| live(&status.leases))?;
        }
        Ok(Verdict::Good)
    }

    async fn print_events(&self, home: &Home, latest: u64) -> Result<()> {
        let (mut since, mut position) = (self.since, self.since.unwrap_or(latest));
        loop {
            let request = WatchLeasesRequest { since, follow: self.watch };
            let print = |event: LeaseEvent| {
                position = position.max(event.seq);
                output::stream(self.format.render(&event, line)?)
            };
            match visit::stream(home, self.watch, async |it| it.watch_leases(request).await, print)
                .await?
            {
                End::Complete | End::Stored if !self.watch => return Ok(()),
                End::Complete | End::Stored => visit::await_news(home).await,
                End::Lost => {}
            }
            since = Some(position);
        }
    }
}

fn live(leases: &[LeaseView]) -> String {
    if leases.is_empty() {
        return "No lease is live.\n".to_owned();
    }
    let row = |it: &LeaseView| {
        [
            it.ticket.clone(),
            it.task.clone(),
            it.agent.clone(),
            it.fence.to_string(),
            output::time(&it.since),
        ]
    };
    output::table(["TICKET", "TASK", "AGENT", "FENCE", "SINCE"], leases.iter().map(row))
}

fn line(event: &LeaseEvent) -> String {
    let LeaseEvent { seq, at, event, ticket, agent, fence, task, .. } = event;
    format!(
        "{seq}  {}  {event:8}  {task} of {ticket} on {agent}, fence {fence}\n",
        output::time(at)
    )
}
