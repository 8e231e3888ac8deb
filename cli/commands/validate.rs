//! `agbctl validate`.

use std::path::{Path, PathBuf};

use agb_model::text::counted;
use anyhow::{Context, Result};
use serde_json::json;

use super::run::read_plan;
use crate::output::{self, Format};
use crate::program::Exit;
use crate::settings;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The plan's JSON file
    plan: PathBuf,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) async fn execute(self, home: &Path) -> Result<Exit> {
        let (path, text) = read_plan(&self.plan)?;
        let shown = self.plan.display();
        let inspection = agb_server::inspect_plan(&path, &text, &settings::load(home)?).await;
        let inspection = inspection.with_context(|| shown.to_string())?;
        let findings = inspection.findings;
        let tickets = inspection.plan.entries.len();
        let is_valid = findings.errors.is_empty();
        let report = json!({ "ok": is_valid, "tickets": tickets, "errors": findings.errors, "warnings": findings.warnings });
        self.format.print(&report, |_| {
            findings.warnings.iter().for_each(output::warn);
            findings.errors.iter().for_each(output::error);
            match findings.errors.len() {
                0 => format!("{shown} is valid: {}\n", counted(tickets, "ticket")),
                errors => format!("{shown} is invalid: {}\n", counted(errors, "error")),
            }
        })?;
        Ok(Exit::success_if(is_valid))
    }
}
