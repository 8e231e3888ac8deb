//! `agbctl leases`.

use agb_proto::v1::{LeaseEvent, LeaseView, WatchLeasesRequest};
use anyhow::Result;
use serde_json::json;

use crate::connection::{StreamEnd, brief_status, read_stream, wait_for_change};
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Exit;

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
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let status = brief_status(home).await?;
        if self.watch || self.since.is_some() {
            self.print_events(home, status.last_seq).await?;
        } else {
            self.format.print(&json!({ "leases": status.leases }), |_| live(&status.leases))?;
        }
        Ok(Exit::Success)
    }

    async fn print_events(&self, home: &Home, latest: u64) -> Result<()> {
        let mut since = self.since;
        let mut position = self.since.unwrap_or(latest);
        loop {
            let request = WatchLeasesRequest { since, follow: self.watch };
            let print = |event: LeaseEvent| {
                position = position.max(event.seq);
                output::stream(self.format.render(&event, line)?)
            };
            match read_stream(
                home,
                self.watch,
                async |client| client.watch_leases(request).await,
                print,
            )
            .await?
            {
                StreamEnd::Complete | StreamEnd::Stored if !self.watch => return Ok(()),
                StreamEnd::Complete | StreamEnd::Stored => wait_for_change(home).await,
                StreamEnd::Lost => {}
            }
            since = Some(position);
        }
    }
}

fn live(leases: &[LeaseView]) -> String {
    if leases.is_empty() {
        return "No lease is live.\n".to_owned();
    }
    let row = |lease: &LeaseView| {
        [
            lease.ticket.clone(),
            lease.task.to_string(),
            lease.agent.clone(),
            lease.fence.to_string(),
            output::time(&lease.since),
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
