//! `agbctl report`.

use std::time::Duration;

use agb_model::text::counted;
use agb_proto::v1::{PeriodReport, PeriodRequest};
use anyhow::Result;

use crate::fleet::visit;
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Verdict;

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
    pub(super) async fn execute(self, home: &Home) -> Result<Verdict> {
        let request = PeriodRequest { period_ms: agb_proto::millis(self.since) };
        let report = visit::ask(home, async |client| client.get_report(request).await).await?;
        self.format.print(&report, in_words)?;
        Ok(Verdict::Good)
    }
}

fn in_words(report: &PeriodReport) -> String {
    let PeriodReport { landed, opened, failures, stages, models, cost_usd, .. } = report;
    let mut head = format!(
        "Since {}, {} landed",
        output::time(&report.since),
        counted(landed.len(), "ticket")
    );
    head.extend(report.first_try_rate.map(|it| format!(", {:.0}% on the first try", it * 100.0)));
    head.extend(
        (*opened > 0)
            .then(|| format!(", and agb opened {}", counted(*opened as usize, "pull request"))),
    );
    head += ".\n";
    if *cost_usd > 0.0 {
        let each =
            report.cost_per_landed_usd.map(|it| format!(", or ${it:.2} for each that landed"));
        head += &format!("The calls are worth ${cost_usd:.2}{}.\n", each.unwrap_or_default());
    }

    let unnamed = landed.len().saturating_sub(MAX_NAMED);
    let named =
        landed[unnamed..].iter().map(|it| [output::time(&it.at), it.id.clone(), it.title.clone()]);
    let earlier = (unnamed > 0).then(|| format!("`--json` has the {unnamed} before those.\n"));
    let failures = failures
        .iter()
        .map(|it| [it.signature.clone(), it.attempts.to_string(), it.tickets.to_string()]);
    let stages = stages.iter().map(|it| {
        [
            it.stage.clone(),
            it.tickets.to_string(),
            output::span(it.median_ms),
            output::span(it.total_ms),
        ]
    });
    let dollars = |amount: f64| format!("${amount:.2}");
    let models = models.iter().map(|it| {
        let each = it.cost_per_landed_usd.map_or("-".to_owned(), dollars);
        [it.model.clone(), it.calls.to_string(), dollars(it.cost_usd), it.landed.to_string(), each]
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
