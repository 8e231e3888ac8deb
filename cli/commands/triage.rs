//! `agbctl triage`.

use agb_model::text::{counted, one_line};
use agb_proto::v1::{TriageReport, TriageRequest, TriagedIssue};
use anyhow::{Result, ensure};

use super::burn::origin_url;
use crate::fleet::Fleet;
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Verdict;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only these issues, by their numbers
    #[arg(value_name = "ISSUE", value_parser = |it: &str| it.trim_start_matches('#').parse::<u64>())]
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
    pub(super) async fn execute(self, home: &Home) -> Result<Verdict> {
        let Self { issues, repo: project, apply, format } = self;
        let request = TriageRequest { project, origin_url: origin_url().await, issues, apply };
        Fleet::consult(home, async |fleet| {
            let report = fleet.call(async |it| it.client.triage(request.clone()).await).await?;
            format.print(report.get_ref(), in_words)?;
            let failed = report.get_ref().issues.iter().filter(|it| it.verdict == "failed").count();
            ensure!(failed == 0, "{} got no verdict", counted(failed, "issue"));
            Ok(Verdict::Good)
        })
        .await
    }
}

fn in_words(TriageReport { issues }: &TriageReport) -> String {
    let row = |it: &TriagedIssue| {
        let withheld = it.withheld.as_ref().map(|why| format!(" (no label: {why})"));
        let why = one_line(&it.reason, 1000) + &withheld.unwrap_or_default();
        [format!("#{}", it.number), it.verdict.clone(), one_line(&it.title, 48), why]
    };
    let open = issues.iter().filter(|it| it.label.is_some() && it.withheld.is_none());
    let ending = match (open.count(), issues.iter().any(|it| it.applied)) {
        _ if issues.is_empty() => "No issue is open.".to_owned(),
        (0, _) => "There is no label to set.".to_owned(),
        (count, true) => format!("Labelled {}.", counted(count, "issue")),
        (count, false) => {
            format!("Nothing was written. --apply labels {}.", counted(count, "issue"))
        }
    };
    output::table(["ISSUE", "VERDICT", "TITLE", "WHY"], issues.iter().map(row)) + &ending + "\n"
}
