//! `agbctl scanner`.

use std::time::{Duration, Instant};

use agb_model::text::{counted, one_line};
use agb_proto::v1::{
    CoordinatorView, GetScannerRequest, ScanView, ScannedProject, ScannerView,
    SetScannerPausedRequest,
};
use anyhow::{Result, bail};
use console::style;

use crate::fleet::visit;
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Verdict;

const HANDOVER_PATIENCE: Duration = Duration::from_mins(1);

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the scanner's heartbeat, and what each project's latest scans did
    Status(Format),
    /// Hand over to a standby. With none, read no tracker and start no issue that scans have found
    Pause,
    /// Undo `pause`
    Resume,
}

impl Command {
    pub(super) async fn execute(self, home: &Home) -> Result<Verdict> {
        if let Self::Status(format) = self {
            let view =
                visit::ask(home, async |it| it.get_scanner(GetScannerRequest {}).await).await?;
            format.print(&view, in_words)?;
        } else {
            let request = SetScannerPausedRequest { paused: matches!(self, Self::Pause) };
            let before = visit::brief_status(home).await?;
            visit::ask(home, async |client| client.set_scanner_paused(request).await).await?;
            if let Some(own) = before.coordinator.filter(|_| request.paused)
                && before.standbys.iter().any(|it| it.online)
            {
                return await_successor(home, own.term).await;
            }
            let state = if request.paused { "paused" } else { "no longer paused" };
            output::print(format!("the scanner is {state}\n"))?;
        }
        Ok(Verdict::Good)
    }
}

async fn await_successor(home: &Home, term: u64) -> Result<Verdict> {
    let deadline = Instant::now() + HANDOVER_PATIENCE;
    while Instant::now() < deadline {
        let seen = visit::brief_status(home).await.ok().and_then(|status| status.coordinator);
        if let Some(CoordinatorView { primary: Some(name), term, .. }) =
            seen.filter(|it| it.term > term)
        {
            return output::print(format!("{name} has taken over, in term {term}\n"))
                .map(|()| Verdict::Good);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    bail!("the scanner is paused, but no standby has taken over; `agbctl status` says why")
}

fn in_words(view: &ScannerView) -> String {
    let advice = if view.state == "stopped" { "; `agb-coordinator` runs it" } else { "" };
    let heartbeat = view.heartbeat_at.as_deref().map(output::time);
    let heartbeat =
        heartbeat.map(|at| format!(" Its last heartbeat was at {at}.")).unwrap_or_default();
    let head = format!("The scanner is {}{advice}.{heartbeat}\n", view.state);
    match view.projects.is_empty() {
        true => head + "agb.toml has no project.\n",
        false => head + "\n" + &projects(&view.projects),
    }
}

/// Each with its last scan in full, and with what earlier ones decided.
pub(super) fn projects(projects: &[ScannedProject]) -> String {
    let project = |project: &ScannedProject| {
        let ScannedProject { open_prs, max_open_prs, .. } = project;
        let dispatch = if project.dispatch { "on" } else { "off" };
        let budget = project.budget_pct.map(|it| format!(", {it}% of the forge's requests left"));
        let mut text = format!(
            "{}: dispatch is {dispatch}, {} waiting for review (at most {max_open_prs}){}\n",
            style(&project.repo).bold(),
            counted(*open_prs as usize, "pull request"),
            budget.unwrap_or_default()
        );
        let Some((last, earlier)) = project.scans.split_first() else {
            return text + "  It has not been scanned yet.\n";
        };
        text += &scan(last, true);
        text.extend(earlier.iter().filter(|it| !it.decisions.is_empty()).map(|it| scan(it, false)));
        text
    };
    projects.iter().map(project).collect::<Vec<_>>().join("\n")
}

fn scan(scan: &ScanView, has_steps: bool) -> String {
    let buckets: Vec<_> = scan.buckets.iter().map(|(it, count)| format!("{count} {it}")).collect();
    let result = match &scan.error {
        Some(error) => format!("{} {}", style("failed:").red().bold(), one_line(error, 1000)),
        None if buckets.is_empty() => "no labelled issue".to_owned(),
        None => buckets.join(", "),
    };
    let steps = scan.steps.iter().filter(|_| has_steps);
    let steps = steps.map(|it| style(format!("{} ({} ms)", it.what, it.took_ms)).dim().to_string());
    let lines = steps.chain(scan.decisions.iter().map(|it| one_line(it, 500)));
    let head = format!("  {} ({}): {result}\n", output::time(&scan.started_at), scan.trigger);
    head + &lines.map(|line| format!("    {line}\n")).collect::<String>()
}
