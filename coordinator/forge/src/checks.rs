//! What a forge's CI says about a commit.

use std::collections::BTreeMap;

use agb_model::{CheckState, Commit, ForgeCheck};
use serde::Deserialize;

use crate::{Error, Forge};

impl Forge {
    /// The latest result of each check on a commit.
    pub async fn checks_on(&self, commit: &Commit) -> Result<Vec<ForgeCheck>, Error> {
        let mut checks = self.statuses_on(commit).await?;
        checks.extend(self.dialect().check_runs(self, commit).await?);
        Ok(checks)
    }

    /// The commit statuses alone. They are the checks that a service outside the forge can report.
    pub async fn statuses_on(&self, commit: &Commit) -> Result<Vec<ForgeCheck>, Error> {
        // The combined status is of no use: it says "pending" when there are no statuses at all.
        let mut all: Vec<Status> = self.list(&format!("/commits/{commit}/statuses"), &[]).await?;
        all.sort_by_key(|status| status.id);
        let latest: BTreeMap<_, _> =
            all.into_iter().map(|status| (status.context.clone(), status)).collect();
        Ok(latest.into_values().map(ForgeCheck::from).collect())
    }

    /// The end of a job's log, or `None` if it cannot be downloaded.
    pub async fn log_of(&self, job: u64, max_bytes: usize) -> Option<String> {
        self.connection
            .download_end(&self.url(&format!("/actions/jobs/{job}/logs")), max_bytes)
            .await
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

/// Joins the parts of a check's description that are present.
pub(crate) fn join_lines<const N: usize>(parts: [Option<String>; N]) -> String {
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
        let summary = join_lines([status.description, status.target_url]);
        Self { name: status.context, state, summary, job: None }
    }
}
