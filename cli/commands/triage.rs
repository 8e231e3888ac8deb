//! `agbctl triage`.

use agb_model::text::{counted, one_line};
use agb_proto::v1::{TriageReport, TriageRequest, TriagedIssue};
use agb_proto::word::TriageOutcome;
use anyhow::{Result, ensure};

use super::burn::origin_url;
use crate::connection::Connection;
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Exit;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only these issues, by their numbers
    #[arg(value_name = "ISSUE", value_parser = |text: &str| text.trim_start_matches('#').parse::<u64>())]
    issues: Vec<u64>,
    /// The project [default: the one whose checkout this is, or the only one]
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// Set the labels, and say why in a comment
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let Self { issues, repo: project, apply, format } = self;
        let request = TriageRequest { project, origin_url: origin_url().await, issues, apply };
        Connection::scoped(home, async |connection| {
            let report = connection
                .call(async |connection| connection.client.triage(request.clone()).await)
                .await?;
            format.print(report.get_ref(), to_text)?;
            let failed = report
                .get_ref()
                .issues
                .iter()
                .filter(|issue| issue.verdict == TriageOutcome::Failed)
                .count();
            ensure!(failed == 0, "{} got no verdict", counted(failed, "issue"));
            Ok(Exit::Success)
        })
        .await
    }
}

fn to_text(TriageReport { issues }: &TriageReport) -> String {
    let row = |issue: &TriagedIssue| {
        let withheld = issue.withheld.as_ref().map(|why| format!(" (no label: {why})"));
        let why = one_line(&issue.reason, 1000) + &withheld.unwrap_or_default();
        [format!("#{}", issue.number), issue.verdict.to_string(), one_line(&issue.title, 48), why]
    };
    let open = issues.iter().filter(|issue| issue.label.is_some() && issue.withheld.is_none());
    let ending = match (open.count(), issues.iter().any(|issue| issue.applied)) {
        _ if issues.is_empty() => "No issue is open.".to_owned(),
        (0, _) => "There is no label to set.".to_owned(),
        (count, true) => format!("Labelled {}.", counted(count, "issue")),
        (count, false) => {
            format!("Nothing was written. --apply labels {}.", counted(count, "issue"))
        }
    };
    output::table(["ISSUE", "VERDICT", "TITLE", "WHY"], issues.iter().map(row)) + &ending + "\n"
}
