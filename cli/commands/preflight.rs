//! `agbctl preflight`.

use std::path::PathBuf;

use agb_model::plan::Findings;
use agb_model::text::{counted, one_line, printable};
use agb_proto::v1::{FindGapsRequest, TicketGaps};
use agb_server::Preflight;
use anyhow::{Context, Result};
use serde::Serialize;

use super::run::read_plan;
use crate::connection::Connection;
use crate::home::HomeArg;
use crate::output::{self, Format};
use crate::program::Exit;
use crate::settings;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The plan's JSON file
    plan: PathBuf,
    /// Have no model read the tickets for what they fail to say
    #[arg(long)]
    no_coldstart: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    ok: bool,
    #[serde(flatten)]
    shape: Preflight,
    gaps: Vec<TicketGaps>,
    #[serde(flatten)]
    findings: Findings,
}

impl Args {
    pub(super) async fn execute(self, home: &HomeArg) -> Result<Exit> {
        let (_, text) = read_plan(&self.plan)?;
        // The repository plays no part, and may not exist yet.
        let parsed = agb_model::plan::parse(&text, &settings::load(&home.path()?)?.pools());
        let (plan, findings) = parsed.with_context(|| self.plan.display().to_string())?;
        let conclude = |gaps: Vec<TicketGaps>, findings: Findings| {
            let shape = Preflight::of(&plan.entries);
            let ok = findings.errors.is_empty() && shape.overlaps.is_empty() && gaps.is_empty();
            self.format.or_json_if_piped().print(&Report { ok, shape, gaps, findings }, to_text)?;
            Ok(Exit::success_if(ok))
        };
        if self.no_coldstart || !findings.errors.is_empty() {
            return conclude(Vec::new(), findings);
        }
        output::say(format_args!("having {} read cold", counted(plan.entries.len(), "ticket")));
        let request = FindGapsRequest { plan: text };
        Connection::scoped(&home.open()?, async |connection| {
            let found = connection
                .call(async |connection| connection.client.find_gaps(request.clone()).await)
                .await?;
            conclude(found.into_inner().tickets, findings)
        })
        .await
    }
}

fn to_text(Report { ok, shape, gaps, findings }: &Report) -> String {
    findings.warnings.iter().for_each(output::warn);
    let mut lines: Vec<_> =
        findings.errors.iter().map(|error| format!("error    {error}")).collect();
    lines.extend(shape.overlaps.iter().map(|overlap| format!("overlap  {overlap}")));
    lines.extend(shape.more_overlaps.then(|| "overlap  there are more than these".to_owned()));
    for TicketGaps { id, gaps } in gaps {
        lines.extend(gaps.iter().map(|gap| format!("gap      {id}: {gap}")));
    }
    if !shape.critical_path.is_empty() {
        let length = shape.critical_path.len();
        let path = shape.critical_path.join(" → ");
        lines.push(format!(
            "Critical path, of {}: {}",
            counted(length, "ticket"),
            one_line(&path, 400)
        ));
        lines.push(format!("Greatest useful parallelism: {}", shape.parallelism));
    }
    lines.extend(ok.then(|| "Nothing stands in its way.".to_owned()));
    printable(&lines.join("\n")) + "\n"
}
