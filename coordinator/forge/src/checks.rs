//! What a forge's CI says of a commit: commit statuses, and on GitHub check runs too.

use std::collections::BTreeMap;

use agb_model::{CheckState, Commit, ForgeCheck};
use serde::Deserialize;

use crate::paging::MAX_PAGES;
use crate::{Error, Forge};

impl Forge {
    /// The latest of each name.
    pub async fn checks_on(&self, commit: &Commit) -> Result<Vec<ForgeCheck>, Error> {
        let mut checks = self.statuses_on(commit).await?;
        if !self.is_gitea() {
            checks.extend(self.check_runs_on(commit).await?.into_iter().map(ForgeCheck::from));
        }
        Ok(checks)
    }

    /// Those of the checks that a service outside the forge may have reported.
    pub async fn statuses_on(&self, commit: &Commit) -> Result<Vec<ForgeCheck>, Error> {
        // The combined status is no use: with no statuses at all, it says "pending".
        let mut all: Vec<Status> = self.list(&format!("/commits/{commit}/statuses"), &[]).await?;
        all.sort_by_key(|status| status.id);
        let latest: BTreeMap<_, _> = all.into_iter().map(|it| (it.context.clone(), it)).collect();
        Ok(latest.into_values().map(ForgeCheck::from).collect())
    }

    /// The end of a job's log, unless it cannot be had.
    pub async fn log_of(&self, job: u64, max_bytes: usize) -> Option<String> {
        self.connection
            .download_end(&self.url(&format!("/actions/jobs/{job}/logs")), max_bytes)
            .await
    }

    async fn check_runs_on(&self, commit: &Commit) -> Result<Vec<CheckRun>, Error> {
        let (url, mut runs) = (self.url(&format!("/commits/{commit}/check-runs")), Vec::new());
        for number in 1..=MAX_PAGES {
            let mut url = url.clone();
            url.query_pairs_mut()
                .extend_pairs([("per_page", "100"), ("page", &number.to_string())]);
            let page: CheckRuns = self.connection.read(&url).await?.body;
            let is_empty = page.check_runs.is_empty();
            runs.extend(page.check_runs);
            if is_empty || runs.len() >= page.total_count {
                return Ok(runs);
            }
        }
        Err(Error::TooManyPages { list: url.into(), limit: MAX_PAGES })
    }
}

#[derive(Deserialize)]
struct Status {
    id: u64,
    context: String,
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

#[derive(Deserialize)]
struct CheckRuns {
    total_count: usize,
    check_runs: Vec<CheckRun>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    output: Output,
    app: Option<App>,
}

#[derive(Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct App {
    slug: Option<String>,
}

fn lines<const N: usize>(parts: [Option<String>; N]) -> String {
    parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

impl From<Status> for ForgeCheck {
    fn from(status: Status) -> Self {
        let state = match status.state.as_str() {
            "success" | "skipped" => CheckState::Passed,
            "pending" => CheckState::Pending,
            "failure" => CheckState::Failed,
            _ => CheckState::Inconclusive,
        };
        let summary = lines([status.description, status.target_url]);
        Self { name: status.context, state, summary, job: None }
    }
}

impl From<CheckRun> for ForgeCheck {
    fn from(CheckRun { id, name, conclusion, output, app }: CheckRun) -> Self {
        let state = match conclusion.as_deref() {
            Some("success" | "neutral" | "skipped") => CheckState::Passed,
            None => CheckState::Pending,
            Some("failure" | "timed_out") => CheckState::Failed,
            Some(_) => CheckState::Inconclusive,
        };
        // A job of GitHub Actions has the id of its check run.
        let is_job = app.and_then(|app| app.slug).is_some_and(|slug| slug == "github-actions");
        let summary = lines([output.title, output.summary, output.text]);
        Self { name, state, summary, job: is_job.then_some(id) }
    }
}
