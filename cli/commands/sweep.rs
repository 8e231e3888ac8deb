//! `agbctl sweep`.

use std::path::PathBuf;

use agb_model::text::printable;
use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::run::{Options, read_plan};
use crate::home::HomeArg;
use crate::program::Exit;
use crate::{output, settings};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The sweep's JSON file
    file: PathBuf,
    /// Show the tickets of a first run, and start nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub(super) async fn execute(self, home: &HomeArg) -> Result<Exit> {
        if !self.dry_run {
            return self.options.run(&self.file, true, &home.open()?).await;
        }
        let (path, text) = read_plan(&self.file)?;
        let shown = self.file.display();
        let settings = settings::load(&home.path()?)?;
        let inspection = agb_server::inspect_sweep(&path, &text, &settings).await;
        let inspection = inspection.with_context(|| shown.to_string())?;
        inspection.findings.warnings.iter().for_each(output::warn);
        inspection.findings.errors.iter().for_each(output::error);
        ensure!(inspection.findings.errors.is_empty(), "{shown} is not a valid sweep");

        let briefs = inspection.plan.entries.iter().map(|entry| &entry.brief);
        let tickets = briefs.clone().map(
            |brief| json!({ "id": brief.name, "target": brief.target, "body": brief.body, "scope": brief.scope }),
        );
        let report = json!({ "tickets": tickets.collect::<Vec<_>>() });
        self.options.format.or_json_if_piped().print(&report, |_| {
            let rows = briefs
                .map(|brief| [brief.name.clone(), brief.title.clone(), brief.scope.join(", ")]);
            output::table(
                ["TICKET", "TITLE", "SCOPE"],
                rows.map(|row| row.map(|cell| printable(&cell))),
            )
        })?;
        Ok(Exit::Success)
    }
}
