//! `agbctl auto`.

use agb_proto::v1::{AutoStopView, AutoStops, ListAutoStopsRequest, ResumeAutoRequest};
use anyhow::Result;

use crate::connection::call_coordinator;
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Exit;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the kinds of ticket that wait for approval because one was reverted
    Status(Format),
    /// Let `auto` merge such tickets again
    Resume {
        /// fix, feature, refactor, docs, test or chore [default: all]
        kind: Option<String>,
        /// One project [default: all]
        #[arg(long, value_name = "OWNER/NAME")]
        repo: Option<String>,
    },
}

impl Command {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        match self {
            Self::Status(format) => {
                let stops = call_coordinator(home, async |client| {
                    client.list_auto_stops(ListAutoStopsRequest {}).await
                })
                .await?;
                format.print(&stops, to_text)?;
            }
            Self::Resume { kind, repo } => {
                let request = ResumeAutoRequest { project: repo, kind };
                let ended = call_coordinator(home, async |client| {
                    client.resume_auto(request.clone()).await
                })
                .await?;
                if ended.stops.is_empty() {
                    output::print(
                        "there was nothing to resume; `agbctl auto status` lists what is stopped\n",
                    )?;
                }
                for AutoStopView { repo, kind, .. } in ended.stops {
                    output::print(format!(
                        "`auto` may merge the {kind} tickets of {repo} again\n"
                    ))?;
                }
            }
        }
        Ok(Exit::Success)
    }
}

fn to_text(AutoStops { stops }: &AutoStops) -> String {
    if stops.is_empty() {
        return "No revert has stopped `auto` for any kind of ticket.\n".to_owned();
    }
    let row = |AutoStopView { repo, kind, ticket, revert, since, earlier }: &AutoStopView| {
        let earlier: String = earlier.iter().map(|ticket| format!("#{ticket}, ")).collect();
        [
            repo.clone(),
            kind.clone(),
            output::time(since),
            format!("{earlier}#{ticket} by {revert:.8}"),
        ]
    };
    output::table(["PROJECT", "KIND", "STOPPED", "REVERTED"], stops.iter().map(row))
        + "These wait for approval. To end that: agbctl auto resume KIND\n"
}
