//! `agbctl scan`.

use agb_model::text::one_line;
use agb_proto::v1::{ScanPreview, ScanRequest, ScannedProject};
use anyhow::Result;

use super::scanner;
use crate::connection::{Connection, call_coordinator};
use crate::home::Home;
use crate::interrupts::Interrupts;
use crate::output::{self, Format};
use crate::program::Exit;
use crate::run;

#[derive(clap::Args)]
pub(super) struct Args {
    /// One project [default: all in agb.toml]
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// Show what would start where, and why the rest would not. Change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let request = ScanRequest { project: self.repo.clone() };
        if self.dry_run {
            let preview =
                call_coordinator(home, async |client| client.preview_scan(request.clone()).await)
                    .await?;
            preview
                .errors
                .iter()
                .for_each(|(repo, error)| output::error(format!("{repo}: {error}")));
            self.format.print(&preview, to_text)?;
            return Ok(Exit::success_if(preview.errors.is_empty()));
        }
        let mut interrupts = Interrupts::listen()?;
        let mut connection = interrupts.cancellable(Connection::open(home)).await?;
        let verdict = self.scan(request, &mut connection, &mut interrupts).await;
        connection.close_after(verdict, &mut interrupts).await
    }

    async fn scan(
        &self,
        request: ScanRequest,
        connection: &mut Connection,
        interrupts: &mut Interrupts,
    ) -> Result<Exit> {
        let scan =
            connection.call(async |connection| connection.client.scan(request.clone()).await);
        let found = interrupts.cancellable(scan).await?.into_inner();
        self.format.print(&found, |found| scanner::projects(&found.projects))?;
        // With no daemon, what the scan has started lasts only as long as this command.
        if !connection.is_to_daemon() {
            let runs = found.projects.iter().filter_map(|project| project.run_id.clone());
            run::follow_all(runs, connection, interrupts).await?;
        }
        let is_read =
            |project: &ScannedProject| project.scans.iter().all(|scan| scan.error.is_none());
        Ok(Exit::success_if(found.projects.iter().all(is_read)))
    }
}

fn to_text(preview: &ScanPreview) -> String {
    if preview.tickets.is_empty() && preview.errors.is_empty() {
        return "No open issue has the ready label.\n".to_owned();
    }
    output::columns(preview.tickets.iter().map(|ticket| {
        [
            format!("{}#{}", ticket.repo, ticket.number),
            one_line(&ticket.title, 48),
            one_line(&ticket.reason, 500),
        ]
    }))
}
