//! `agbctl review`.

use std::path::Path;

use agb_git::Checkout;
use agb_model::Severity;
use agb_model::diff::MAX_BYTES;
use agb_model::text::{counted, listing};
use agb_proto::v1::{ReviewReport, ReviewRequest};
use anyhow::{Result, bail, ensure};
use console::style;

use crate::fleet::Fleet;
use crate::home::HomeArg;
use crate::output::{self, Format};
use crate::program::Verdict;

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
    pub(super) async fn execute(self, home: &HomeArg) -> Result<Verdict> {
        let (folder, revisions) = match &self.revisions {
            Some(revisions) => (self.repo.as_str(), revisions.as_str()),
            None if Path::new(&self.repo).is_dir() => (self.repo.as_str(), "HEAD"),
            None => (".", self.repo.as_str()),
        };
        let checkout = Checkout::containing(Path::new(folder)).await?;
        let (diff, untracked) = (checkout.diff(revisions).await?, checkout.untracked().await?);
        if !untracked.is_empty() && !revisions.contains("..") {
            output::warn(format_args!("untracked, and so not reviewed: {}", listing(&untracked)));
        }
        let format = self.format.for_reader();
        if diff.is_empty() {
            let nothing = ReviewReport { ok: true, ..ReviewReport::default() };
            format.print(&nothing, |_| "The diff is empty.\n".to_owned())?;
            return Ok(Verdict::Good);
        }
        ensure!(
            diff.len() <= MAX_BYTES,
            "the diff is over the limit of {} MB; review less of it",
            MAX_BYTES as f64 / 1e6
        );

        output::say(format_args!("reviewing a diff of {}", counted(diff.lines().count(), "line")));
        let request = ReviewRequest { checkout: checkout.root().display().to_string(), diff };
        Fleet::consult(home.open()?.must_coordinate()?, async |fleet| {
            let report = fleet.call(async |it| it.client.review(request.clone()).await).await?;
            let report = report.into_inner();
            format.print(&report, in_words)?;
            for (lens, why) in &report.unanswered {
                output::warn(format_args!("nothing was heard through the lens {lens}: {why}"));
            }
            if !report.ok && !report.findings.iter().any(|it| is_grave(&it.severity)) {
                bail!("the review is not complete");
            }
            Ok(Verdict::good_if(report.ok))
        })
        .await
    }
}

fn is_grave(severity: &str) -> bool {
    Severity::from_word(severity).is_none_or(Severity::must_be_fixed)
}

fn in_words(report: &ReviewReport) -> String {
    let findings = report.findings.iter().map(|it| {
        let severity = style(&it.severity);
        let severity = if is_grave(&it.severity) { severity.red() } else { severity.yellow() };
        format!("{severity} in {} ({})\n  {}\n", it.file, it.lenses.join(", "), it.claim)
    });
    let grave = report.findings.iter().filter(|it| is_grave(&it.severity)).count();
    let all = counted(report.findings.len(), "finding");
    format!("{}{all}, {grave} of them critical or high.\n", findings.collect::<String>())
}
