//! `agbctl report`.

use std::time::Duration;

use agb_model::text::counted;
use agb_proto::v1::{LandedTicket, PeriodReport, PeriodRequest};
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
    let PeriodReport { landed, opened, reverted, failures, stages, models, cost_usd, .. } = report;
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
    head.extend(figures(report).into_iter().map(|line| line + "\n"));

    let unnamed = landed.len().saturating_sub(MAX_NAMED);
    let named = landed[unnamed..].iter().map(landed_row);
    let reverted = reverted.iter().map(|ticket| {
        [
            output::time(&ticket.at),
            ticket.id.clone(),
            ticket.kind.clone(),
            format!("{:.8}", ticket.revert),
        ]
    });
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
        output::table(["LANDED", "TICKET", "CALLS", "COST", "TEST RUNS", "WAITED", "TITLE"], named)
            + &earlier.unwrap_or_default(),
        output::table(["REVERTED", "TICKET", "KIND", "BY"], reverted),
        output::table(["FAILURE", "ATTEMPTS", "TICKETS"], failures),
        output::table(["STAGE", "TICKETS", "MEDIAN", "TOTAL"], stages),
        output::table(["MODEL", "CALLS", "COST", "LANDED", "PER LANDED"], models),
    ];
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

/// Returns a sentence for each further figure that the period has.
fn figures(report: &PeriodReport) -> Vec<String> {
    let each = |figure: Option<f64>| {
        figure.map(|figure| format!(", or {figure:.1} for each that landed")).unwrap_or_default()
    };
    let mut lines = Vec::new();
    if report.calls > 0 {
        lines.push(format!(
            "Models had {}{}.",
            counted(report.calls as usize, "call"),
            each(report.calls_per_landed)
        ));
    }
    if let Some(runs) = report.gate_runs.filter(|runs| runs.whole > 0) {
        lines.push(format!(
            "The gates had {} of all the tests{}, besides {} and {}.",
            counted(runs.whole as usize, "run"),
            each(report.whole_runs_per_landed),
            counted(runs.narrowed as usize, "narrowed run"),
            counted(runs.baseline as usize, "baseline"),
        ));
    }
    if let Some(rate) = report.merge_rate {
        let ended = counted((report.pulls_merged + report.pulls_closed) as usize, "pull request");
        let reverts = counted(report.reverted.len(), "revert");
        lines.push(format!("Of {ended} that ended, {:.0}% merged, with {reverts}.", rate * 100.0));
    }
    if report.owner_wait_total_ms > 0 {
        let [median, total] =
            [report.owner_wait_median_ms, report.owner_wait_total_ms].map(output::duration);
        lines.push(format!(
            "Those that landed waited for you for {median} at the median, and {total} in all."
        ));
    }
    lines.extend(report.shadow.map(|shadow| {
        format!(
            "`shadow` agreed with {:.0}% of your {}. It would have merged {} that you closed or corrected, and held {} that you merged.",
            shadow.rate * 100.0,
            counted(shadow.decisions as usize, "decision"),
            shadow.would_have_merged,
            shadow.would_have_held,
        )
    }));
    lines
}

fn landed_row(ticket: &LandedTicket) -> [String; 7] {
    [
        output::time(&ticket.at),
        ticket.id.clone(),
        ticket.calls.to_string(),
        format!("${:.2}", ticket.cost_usd),
        ticket.gate_runs.unwrap_or_default().whole.to_string(),
        output::duration(ticket.owner_wait_ms),
        ticket.title.clone(),
    ]
}
