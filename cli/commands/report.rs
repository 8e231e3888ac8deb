//! `agbctl report`.

use std::time::Duration;

use agb_model::text::counted;
use agb_proto::v1::{PeriodReport, PeriodRequest};
use anyhow::Result;

use crate::connection::call_coordinator;
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Exit;

/// How many of the landed tickets are named in words. `--json` has them all.
const MAX_NAMED: usize = 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// How far back to look, such as 90m or 7d
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = humantime::parse_duration)]
    since: Duration,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let request = PeriodRequest { period_ms: agb_proto::millis(self.since) };
        let report =
            call_coordinator(home, async |client| client.get_report(request).await).await?;
        self.format.print(&report, to_text)?;
        Ok(Exit::Success)
    }
}

fn to_text(report: &PeriodReport) -> String {
    let PeriodReport { landed, opened, failures, stages, models, cost_usd, .. } = report;
    let mut head = format!(
        "Since {}, {} landed",
        output::time(&report.since),
        counted(landed.len(), "ticket")
    );
    head.extend(
        report.first_try_rate.map(|rate| format!(", {:.0}% on the first try", rate * 100.0)),
    );
    head.extend(
        (*opened > 0)
            .then(|| format!(", and agb opened {}", counted(*opened as usize, "pull request"))),
    );
    head += ".\n";
    if *cost_usd > 0.0 {
        let each =
            report.cost_per_landed_usd.map(|cost| format!(", or ${cost:.2} for each that landed"));
        head += &format!("The calls are worth ${cost_usd:.2}{}.\n", each.unwrap_or_default());
    }

    let unnamed = landed.len().saturating_sub(MAX_NAMED);
    let named = landed[unnamed..]
        .iter()
        .map(|ticket| [output::time(&ticket.at), ticket.id.clone(), ticket.title.clone()]);
    let earlier = (unnamed > 0).then(|| format!("`--json` has the {unnamed} before those.\n"));
    let failures = failures.iter().map(|failure| {
        [failure.signature.clone(), failure.attempts.to_string(), failure.tickets.to_string()]
    });
    let stages = stages.iter().map(|stage| {
        [
            stage.stage.to_string(),
            stage.tickets.to_string(),
            output::duration(stage.median_ms),
            output::duration(stage.total_ms),
        ]
    });
    let dollars = |amount: f64| format!("${amount:.2}");
    let models = models.iter().map(|model| {
        let each = model.cost_per_landed_usd.map_or("-".to_owned(), dollars);
        [
            model.model.clone(),
            model.calls.to_string(),
            dollars(model.cost_usd),
            model.landed.to_string(),
            each,
        ]
    });
    let mut sections = vec![
        head,
        output::table(["LANDED", "TICKET", "TITLE"], named) + &earlier.unwrap_or_default(),
        output::table(["FAILURE", "ATTEMPTS", "TICKETS"], failures),
        output::table(["STAGE", "TICKETS", "MEDIAN", "TOTAL"], stages),
        output::table(["MODEL", "CALLS", "COST", "LANDED", "PER LANDED"], models),
    ];
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}
