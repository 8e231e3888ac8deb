//! `agbctl scanner`.

use std::time::{Duration, Instant};

use agb_model::text::{counted, one_line};
use agb_proto::v1::{
    CoordinatorView, GetScannerRequest, ScanView, ScannedProject, ScannerView,
    SetScannerPausedRequest,
};
use agb_proto::word::ScannerState;
use anyhow::{Result, bail};
use console::style;

use crate::connection::{brief_status, call_coordinator};
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Exit;

const HANDOVER_TIMEOUT: Duration = Duration::from_mins(1);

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
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        if let Self::Status(format) = self {
            let view = call_coordinator(home, async |client| {
                client.get_scanner(GetScannerRequest {}).await
            })
            .await?;
            format.print(&view, to_text)?;
        } else {
            let request = SetScannerPausedRequest { paused: matches!(self, Self::Pause) };
            let before = brief_status(home).await?;
            call_coordinator(home, async |client| client.set_scanner_paused(request).await).await?;
            if let Some(own) = before.coordinator.filter(|_| request.paused)
                && before.standbys.iter().any(|standby| standby.online)
            {
                return await_failover(home, own.term).await;
            }
            let state = if request.paused { "paused" } else { "no longer paused" };
            output::print(format!("the scanner is {state}\n"))?;
        }
        Ok(Exit::Success)
    }
}

async fn await_failover(home: &Home, term: u64) -> Result<Exit> {
    let deadline = Instant::now() + HANDOVER_TIMEOUT;
    while Instant::now() < deadline {
        let seen = brief_status(home).await.ok().and_then(|status| status.coordinator);
        if let Some(CoordinatorView { primary: Some(name), term, .. }) =
            seen.filter(|coordinator| coordinator.term > term)
        {
            return output::print(format!("{name} has taken over, in term {term}\n"))
                .map(|()| Exit::Success);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    bail!("the scanner is paused, but no standby has taken over; `agbctl status` says why")
}

fn to_text(view: &ScannerView) -> String {
    let hint = if view.state == ScannerState::Stopped { "; `agb-coordinator` runs it" } else { "" };
    let heartbeat = view.heartbeat_at.as_deref().map(output::time);
    let heartbeat =
        heartbeat.map(|at| format!(" Its last heartbeat was at {at}.")).unwrap_or_default();
    let head = format!("The scanner is {}{hint}.{heartbeat}\n", view.state);
    match view.projects.is_empty() {
        true => head + "agb.toml has no project.\n",
        false => head + "\n" + &projects(&view.projects),
    }
}

/// Shows each project with its last scan in full, and with what earlier scans decided.
pub(super) fn projects(projects: &[ScannedProject]) -> String {
    let project = |project: &ScannedProject| {
        let ScannedProject { open_prs, max_open_prs, .. } = project;
        let dispatch = if project.dispatch { "on" } else { "off" };
        let budget =
            project.budget_pct.map(|percent| format!(", {percent}% of the forge's requests left"));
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
        text.extend(
            earlier
                .iter()
                .filter(|record| !record.decisions.is_empty())
                .map(|record| scan(record, false)),
        );
        text
    };
    projects.iter().map(project).collect::<Vec<_>>().join("\n")
}

fn scan(scan: &ScanView, has_steps: bool) -> String {
    let buckets: Vec<_> =
        scan.buckets.iter().map(|(bucket, count)| format!("{count} {bucket}")).collect();
    let result = match &scan.error {
        Some(error) => format!("{} {}", style("failed:").red().bold(), one_line(error, 1000)),
        None if buckets.is_empty() => "no labelled issue".to_owned(),
        None => buckets.join(", "),
    };
    let steps = scan.steps.iter().filter(|_| has_steps);
    let steps =
        steps.map(|step| style(format!("{} ({} ms)", step.what, step.took_ms)).dim().to_string());
    let lines = steps.chain(scan.decisions.iter().map(|decision| one_line(decision, 500)));
    let head = format!("  {} ({}): {result}\n", output::time(&scan.started_at), scan.trigger);
    head + &lines.map(|line| format!("    {line}\n")).collect::<String>()
}
