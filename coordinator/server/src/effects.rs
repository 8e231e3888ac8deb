//! Working off the outbox: in order within a repository, and side by side across repositories.

use std::collections::BTreeMap;
use std::sync::Arc;

use agb_core::{EffectId, EffectResult};
use agb_model::RepoId;
use tokio::sync::mpsc;
use tonic::Status;

use crate::{Fleet, landing};

/// These are bounded by the outbox, which hands each effect out once.
pub(crate) type Inlet = mpsc::UnboundedSender<(RepoId, EffectId)>;
pub(crate) type Queue = mpsc::UnboundedReceiver<(RepoId, EffectId)>;

pub(crate) async fn perform_all(fleet: Arc<Fleet>, mut queue: Queue) {
    let mut lanes = BTreeMap::new();
    while let Some(Some((repo, effect))) = fleet.stopping.run_until_cancelled(queue.recv()).await {
        let lane = lanes.entry(repo.clone()).or_insert_with(|| {
            let (lane, effects) = mpsc::unbounded_channel();
            fleet.tasks.spawn(work_off(fleet.clone(), repo, effects));
            lane
        });
        _ = lane.send(effect);
    }
}

async fn work_off(fleet: Arc<Fleet>, repo: RepoId, mut effects: mpsc::UnboundedReceiver<EffectId>) {
    while let Some(Some(effect)) = fleet.stopping.run_until_cancelled(effects.recv()).await {
        // If the driver fails meanwhile, it hands the effect out again when it has reloaded.
        _ = perform(&fleet, &repo, effect).await;
    }
}

async fn perform(fleet: &Fleet, repo: &RepoId, effect: EffectId) -> Result<(), Status> {
    let finish =
        |result| fleet.driver.change(move |state| state.core.finish_effect(effect, result));
    let repo = match fleet.repos.get(repo).await {
        Ok(repo) => repo,
        Err(error) => return finish(Some(failed(&error))).await,
    };
    let _turn = repo.turn().await;
    let Some(job) = fleet.driver.read(move |state| state.core.job(effect)).await? else {
        return finish(None).await;
    };
    finish(Some(landing::perform(&job, &repo.mirror).await.unwrap_or_else(|it| failed(&it)))).await
}

fn failed(error: &anyhow::Error) -> EffectResult {
    let retry_after = error.downcast_ref().and_then(agb_forge::Error::retry_after);
    EffectResult::Failed { reason: format!("{error:#}"), retry_after }
}
