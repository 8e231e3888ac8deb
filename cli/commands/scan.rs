//! `agbctl scan`.

use agb_model::text::one_line;
use agb_proto::v1::{ScanPreview, ScanRequest, ScannedProject};
use anyhow::Result;

use super::scanner;
use crate::fleet::{Fleet, visit};
use crate::home::Home;
use crate::interrupts::Interrupts;
use crate::output::{self, Format};
use crate::program::Verdict;
use crate::run::{self, ORPHANED};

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
    pub(super) async fn execute(self, home: &Home) -> Result<Verdict> {
        let request = ScanRequest { project: self.repo.clone() };
        if self.dry_run {
            let preview =
                visit::ask(home, async |it| it.preview_scan(request.clone()).await).await?;
            preview
                .errors
                .iter()
                .for_each(|(repo, error)| output::error(format!("{repo}: {error}")));
            self.format.print(&preview, in_words)?;
            return Ok(Verdict::good_if(preview.errors.is_empty()));
        }
        let mut interrupts = Interrupts::listen()?;
        let mut fleet = interrupts.unless(Fleet::engage(home, ORPHANED)).await?;
        let verdict = self.scan(request, &mut fleet, &mut interrupts).await;
        let left = fleet.leave(&mut interrupts).await;
        verdict.and_then(|verdict| left.map(|()| verdict))
    }

    async fn scan(
        &self,
        request: ScanRequest,
        fleet: &mut Fleet,
        interrupts: &mut Interrupts,
    ) -> Result<Verdict> {
        let scan = fleet.call(async |fleet| fleet.client.scan(request.clone()).await);
        let found = interrupts.unless(scan).await?.into_inner();
        self.format.print(&found, |found| scanner::projects(&found.projects))?;
        // With no daemon, what the scan has started lasts only as long as this command.
        if !fleet.is_standing() {
            let runs = found.projects.iter().filter_map(|project| project.run_id.clone());
            run::follow_all(runs, fleet, interrupts).await?;
        }
        let is_read = |project: &ScannedProject| project.scans.iter().all(|it| it.error.is_none());
        Ok(Verdict::good_if(found.projects.iter().all(is_read)))
    }
}

fn in_words(preview: &ScanPreview) -> String {
    if preview.tickets.is_empty() && preview.errors.is_empty() {
        return "No open issue has the ready label.\n".to_owned();
    }
    output::columns(preview.tickets.iter().map(|it| {
        [format!("{}#{}", it.repo, it.number), one_line(&it.title, 48), one_line(&it.reason, 500)]
    }))
}
