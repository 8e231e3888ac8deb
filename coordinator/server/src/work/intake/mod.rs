//! From what an operator asks for to a run: reading the tickets, applying the guards, and seeing
//! what the destination has already. Nothing is changed until all of that has passed.

mod burn;
mod issues;
mod landed;
mod plan;

use std::time::Duration;

use agb_core::{Refusal, Submission};
use agb_model::{Policy, RunId};
use agb_proto::v1::Admission;
use anyhow::Result;
use backon::{ConstantBuilder, Retryable};
use tokio::time::Instant;

pub(crate) use self::burn::admit_late;
pub(crate) use self::issues::{file_issue, submit_issues};
pub(crate) use self::plan::submit_plan;
pub use self::plan::{Inspection, inspect_plan, inspect_sweep, repo_of_plan};
use crate::ServerContext;
use crate::driver::changes::Submit;
use crate::merge;
use crate::project::Repo;

/// How long a submission waits for a busy core. This is longer than a run takes to stop.
const BUSY_TIMEOUT: Duration = Duration::from_secs(20);
const BUSY_PAUSE: Duration = Duration::from_millis(200);

/// A run as it would start now, and what to tell whoever asked for it.
struct PreparedRun {
    submission: Submission,
    notices: Vec<String>,
    warnings: Vec<String>,
}

/// Follows run `id` if it is under way, and otherwise starts the run that `prepare` returns. While
/// the core is busy, the run is prepared and submitted again.
async fn admit<F>(
    server: &ServerContext,
    repo: &Repo,
    id: RunId,
    prepare: impl Fn() -> F,
) -> Result<Admission>
where
    F: Future<Output = Result<PreparedRun>>,
{
    let try_once = || async {
        let _lock = repo.lock_landings().await;
        if let Some(running) = server.queries.running_admission(id.clone()).await? {
            let run_id = running.run.into();
            return Ok(Admission { run_id, notices: running.remarks, warnings: Vec::new() });
        }
        let PreparedRun { submission, notices, mut warnings } = prepare().await?;
        // Otherwise the run would spend quota on work that it cannot land.
        if let Some(signer) = merge::signer_for(server, &submission.spec).await? {
            repo.mirror.try_signing(&submission.spec.author, &signer).await?;
        }
        let admitted = server.driver.change(Submit(submission)).await?;
        warnings.extend(admitted.remarks);
        Ok(Admission { run_id: admitted.run.into(), notices, warnings })
    };
    let deadline = Instant::now() + BUSY_TIMEOUT;
    let is_worth_retrying = |error: &anyhow::Error| {
        matches!(error.downcast_ref(), Some(Refusal::Busy)) && Instant::now() < deadline
    };
    let pauses = ConstantBuilder::new().with_delay(BUSY_PAUSE).without_max_times();
    try_once.retry(pauses).when(is_worth_retrying).await
}

/// Returns a project's policy, with the quota timeout that the submitter has given for this run.
fn with_quota_timeout(policy: Policy, quota_timeout_ms: Option<u64>) -> Policy {
    let quota_timeout = quota_timeout_ms.map_or(policy.quota_timeout, Duration::from_millis);
    Policy { quota_timeout, ..policy }
}
