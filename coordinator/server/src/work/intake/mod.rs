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
use tokio::time::Instant;
use tonic::Status;

pub(crate) use self::burn::admit_late;
pub(crate) use self::issues::submit_issues;
pub(crate) use self::plan::submit_plan;
pub use self::plan::{Inspection, inspect_plan, inspect_sweep, repo_of_plan};
use crate::ServerContext;
use crate::project::Repo;

/// Longer than a run takes to stop.
const BUSY_PATIENCE: Duration = Duration::from_secs(20);

/// A run as it would start now, and what to tell whoever asked for it.
struct Survey {
    submission: Submission,
    notices: Vec<String>,
    warnings: Vec<String>,
}

/// Follows run `id` if it is under way, and otherwise starts what `survey` finds.
async fn admit<F>(
    server: &ServerContext,
    repo: &Repo,
    id: RunId,
    survey: impl Fn() -> F,
) -> Result<Admission>
where
    F: Future<Output = Result<Survey>>,
{
    let deadline = Instant::now() + BUSY_PATIENCE;
    loop {
        let turn = repo.turn().await;
        let id = id.clone();
        if let Some(found) = server.driver.read(move |state| state.core.attach(&id)).await? {
            return Ok(Admission {
                run_id: found.run.into(),
                notices: found.remarks,
                warnings: Vec::new(),
            });
        }
        let Survey { submission, notices, mut warnings } = survey().await?;
        let submit =
            server.driver.change(|state| (!state.is_closed).then(|| state.core.submit(submission)));
        match submit.await?.ok_or_else(|| Status::unavailable("the coordinator is stopping"))? {
            Err(Refusal::Busy) if Instant::now() < deadline => drop(turn),
            admitted => {
                let admitted = admitted?;
                warnings.extend(admitted.remarks);
                return Ok(Admission { run_id: admitted.run.into(), notices, warnings });
            }
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// A project's policy, with what the submitter has said of this run.
fn with_patience(policy: Policy, quota_timeout_ms: Option<u64>) -> Policy {
    let quota_timeout = quota_timeout_ms.map_or(policy.quota_timeout, Duration::from_millis);
    Policy { quota_timeout, ..policy }
}
