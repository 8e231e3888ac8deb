//! `agbctl sweep`.

use std::path::PathBuf;

use agb_model::text::printable;
use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::run::{Options, read_plan};
use crate::home::HomeArg;
use crate::program::Verdict;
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
    pub(super) async fn execute(self, home: &HomeArg) -> Result<Verdict> {
        if !self.dry_run {
            return self.options.run(&self.file, true, home).await;
        }
        let ((path, text), shown) = (read_plan(&self.file)?, self.file.display());
        let settings = settings::load(&home.path()?)?;
        let inspection = agb_server::inspect_sweep(&path, &text, &settings).await;
        let inspection = inspection.with_context(|| shown.to_string())?;
        inspection.findings.warnings.iter().for_each(output::warn);
        inspection.findings.errors.iter().for_each(output::error);
        ensure!(inspection.findings.errors.is_empty(), "{shown} is not a valid sweep");

        let briefs = inspection.plan.entries.iter().map(|entry| &entry.brief);
        let tickets = briefs.clone().map(
            |it| json!({ "id": it.name, "target": it.target, "body": it.body, "scope": it.scope }),
        );
        let report = json!({ "tickets": tickets.collect::<Vec<_>>() });
        self.options.format.for_reader().print(&report, |_| {
            let rows = briefs.map(|it| [it.name.clone(), it.title.clone(), it.scope.join(", ")]);
            output::table(
                ["TICKET", "TITLE", "SCOPE"],
                rows.map(|row| row.map(|it| printable(&it))),
            )
        })?;
        Ok(Verdict::Good)
    }
}
