//! `agbctl review`.

use std::path::Path;

use agb_git::Checkout;

use agb_model::diff::MAX_BYTES;
use agb_model::text::{counted, listing};
use agb_proto::v1::{ReviewReport, ReviewRequest};
use agb_proto::word::{Severity, Word};
use anyhow::{Result, bail, ensure};
use console::style;

use crate::connection::Connection;
use crate::home::HomeArg;
use crate::output::{self, Format};
use crate::program::Exit;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A folder of the checkout. Given alone, it may be the REF
    #[arg(default_value = ".")]
    repo: String,
    /// What `git diff` is given, such as main or main...HEAD [default: HEAD]
    #[arg(value_name = "REF")]
    revisions: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) async fn execute(self, home: &HomeArg) -> Result<Exit> {
        let (folder, revisions) = match &self.revisions {
            Some(revisions) => (self.repo.as_str(), revisions.as_str()),
            None if Path::new(&self.repo).is_dir() => (self.repo.as_str(), "HEAD"),
            None => (".", self.repo.as_str()),
        };
        let checkout = Checkout::containing(Path::new(folder)).await?;
        let diff = checkout.diff(revisions).await?;
        let untracked = checkout.untracked().await?;
        if !untracked.is_empty() && !revisions.contains("..") {
            output::warn(format_args!("untracked, and so not reviewed: {}", listing(&untracked)));
        }
        let format = self.format.or_json_if_piped();
        if diff.is_empty() {
            let nothing = ReviewReport { ok: true, ..ReviewReport::default() };
            format.print(&nothing, |_| "The diff is empty.\n".to_owned())?;
            return Ok(Exit::Success);
        }
        ensure!(
            diff.len() <= MAX_BYTES,
            "the diff is over the limit of {} MB; review less of it",
            MAX_BYTES as f64 / 1e6
        );

        output::say(format_args!("reviewing a diff of {}", counted(diff.lines().count(), "line")));
        let request = ReviewRequest { checkout: checkout.root().display().to_string(), diff };
        Connection::scoped(home.open()?.require_local_coordinator()?, async |connection| {
            let report = connection
                .call(async |connection| connection.client.review(request.clone()).await)
                .await?;
            let report = report.into_inner();
            format.print(&report, to_text)?;
            for (lens, why) in &report.unanswered {
                output::warn(format_args!("nothing was heard through the lens {lens}: {why}"));
            }
            if !report.ok && !report.findings.iter().any(|finding| must_be_fixed(&finding.severity))
            {
                bail!("the review is not complete");
            }
            Ok(Exit::success_if(report.ok))
        })
        .await
    }
}

/// A severity that this release does not know is assumed to be serious.
fn must_be_fixed(severity: &Word<Severity>) -> bool {
    severity.known().is_none_or(Severity::must_be_fixed)
}

fn to_text(report: &ReviewReport) -> String {
    let findings = report.findings.iter().map(|finding| {
        let severity = style(&finding.severity);
        let severity =
            if must_be_fixed(&finding.severity) { severity.red() } else { severity.yellow() };
        format!(
            "{severity} in {} ({})\n  {}\n",
            finding.file,
            finding.lenses.join(", "),
            finding.claim
        )
    });
    let serious = report.findings.iter().filter(|finding| must_be_fixed(&finding.severity)).count();
    let all = counted(report.findings.len(), "finding");
    format!("{}{all}, {serious} of them critical or high.\n", findings.collect::<String>())
}
