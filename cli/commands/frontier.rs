//! `agbctl frontier`.

use std::path::{Path, PathBuf};

use agb_model::text::one_line;
use agb_proto::v1::{Frontier, GetFrontierRequest};
use agb_proto::word::Bucket;
use anyhow::{Context, Result};

use super::burn::origin_url;
use crate::connection::call_coordinator;
use crate::home::HomeArg;
use crate::output::{self, Format, Tone};
use crate::program::Exit;
use crate::{settings, text_file};

const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The project [default: the one whose checkout this is, or the only one]
    #[arg(long, value_name = "OWNER/NAME")]
    pub(super) repo: Option<String>,
    /// Read a saved array of issues, from the REST API or `gh issue list --json`, and no tracker
    #[arg(long, value_name = "FILE")]
    issues: Option<PathBuf>,
    #[command(flatten)]
    pub(super) format: Format,
}

impl Args {
    pub(super) async fn execute(self, home: &HomeArg) -> Result<Exit> {
        let frontier = match self.saved_issues()? {
            Some((path, text)) => {
                let settings = settings::load(&home.path()?)?;
                agb_server::frontier_of_file(&text, &settings, self.repo.as_deref())
                    .with_context(|| format!("could not use {}", path.display()))?
            }
            None => {
                let request = self.request().await;
                call_coordinator(&home.open()?, async |client| {
                    client.get_frontier(request.clone()).await
                })
                .await?
            }
        };
        self.format.print(&frontier, to_text)?;
        Ok(Exit::Success)
    }

    pub(super) fn saved_issues(&self) -> Result<Option<(&Path, String)>> {
        let read = |path| Ok((path, text_file::read(path, MAX_FILE_BYTES)?));
        self.issues.as_deref().map(read).transpose()
    }

    pub(super) async fn request(&self) -> GetFrontierRequest {
        GetFrontierRequest { project: self.repo.clone(), origin_url: origin_url().await }
    }
}

fn to_text(frontier: &Frontier) -> String {
    if frontier.tickets.is_empty() {
        return "No open issue has the ready label.\n".to_owned();
    }
    let rows = frontier.tickets.iter().map(|ticket| {
        let tone = match ticket.bucket.known() {
            Some(Bucket::Ready) => Tone::Good,
            Some(Bucket::Blocked) => Tone::Bad,
            Some(Bucket::Unresolved) => Tone::Warning,
            Some(Bucket::Spec | Bucket::Excluded) => Tone::Idle,
            None => Tone::Busy,
        };
        [
            format!("#{}", ticket.number),
            tone.paint(&ticket.bucket).to_string(),
            one_line(&ticket.title, 48),
            one_line(&ticket.reason, 500),
        ]
    });
    output::table(["ISSUE", "BUCKET", "TITLE", "WHY"], rows)
}
