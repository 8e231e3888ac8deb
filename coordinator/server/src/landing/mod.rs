//! The effects of a landing, on the mirror and on the run's destination. Each may be repeated.
//!
//! A landed commit names its ticket in a trailer. That trailer, and not agb's own memory, is what
//! says that a ticket has merged.

mod description;
mod pull_request;

use agb_core::{Composition, Delivery, Effect, EffectId, EffectResult, Job};
use agb_git::{Advance, Checkout, Mirror, Replay};
use agb_model::{Commit, Destination, RepoId};
use agb_tracker::defuse;
use anyhow::Result;
use tonic::Status;

use crate::{Fleet, access};

pub(crate) const TRAILER: &str = "Agb-Ticket";
/// On a pull request's commit. Whoever amends the commit leaves this naming another tree.
const TREE_TRAILER: &str = "Agb-Tree";

pub(crate) async fn perform(fleet: &Fleet, repo: &RepoId, effect: EffectId) -> Result<(), Status> {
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
    finish(Some(carry_out(fleet, &job, &repo.mirror).await.unwrap_or_else(|it| failed(&it)))).await
}

fn failed(error: &anyhow::Error) -> EffectResult {
    let retry_after = error.downcast_ref().and_then(agb_forge::Error::retry_after);
    EffectResult::Failed { reason: format!("{error:#}"), retry_after }
}

async fn carry_out(fleet: &Fleet, job: &Job, mirror: &Mirror) -> Result<EffectResult> {
    match (&job.effect, &job.run.destination) {
        (Effect::Compose { candidate }, _) => compose(fleet, job, candidate, mirror).await,
        (Effect::Deliver(composition), Destination::Forge(project)) => {
            pull_request::open(fleet, job, project, composition, mirror).await
        }
        (
            Effect::Deliver(Composition { onto, commit, .. }),
            Destination::Checkout { path, guard },
        ) => {
            let checkout = Checkout::at(path).await?;
            Ok(match checkout.advance(mirror, &job.run.base, onto, commit, guard).await? {
                Advance::Landed => {
                    EffectResult::Delivered(Delivery::Merged { commit: commit.clone() })
                }
                Advance::BaseMoved => EffectResult::BaseMoved,
                Advance::Obstructed(obstacle) => EffectResult::Obstructed(obstacle.to_string()),
            })
        }
        (Effect::Quarantine { candidate }, destination) => {
            let name = job.ticket.slug().quarantine_ref(candidate);
            mirror.set_ref(&name, candidate).await?;
            if let Destination::Checkout { path, .. } = destination {
                let checkout = Checkout::at(path).await?;
                checkout.expire_quarantine().await?;
                checkout.keep(mirror, candidate, &name).await?;
            }
            Ok(EffectResult::Quarantined)
        }
    }
}

async fn compose(
    fleet: &Fleet,
    job: &Job,
    candidate: &Commit,
    mirror: &Mirror,
) -> Result<EffectResult> {
    let onto = access::fetch_base(fleet, &job.run, mirror).await?;
    let (ticket, built_on) = (job.ticket.to_string(), mirror.parent_of(candidate).await?);
    if onto != built_on {
        // The owner may have rebased a landing before agb had stored that it happened.
        let landed = mirror.trailers(TRAILER, &ticket, &onto, Some(&built_on)).await?;
        if let Some((_, commit)) = landed.into_iter().find(|(named, _)| *named == ticket) {
            return Ok(EffectResult::Delivered(Delivery::Merged { commit }));
        }
    }
    let tree = match mirror.replay(candidate, &onto).await? {
        Replay::Clean(tree) => tree,
        Replay::Conflict(files) => return Ok(EffectResult::Conflict(files)),
    };
    let title =
        Some(job.brief.title.as_str()).filter(|it| !it.is_empty()).unwrap_or(&job.brief.name);
    let message = match job.run.destination {
        Destination::Checkout { .. } => format!("{title}\n\n{TRAILER}: {ticket}\n"),
        Destination::Forge(_) => {
            format!("{}\n\n{TRAILER}: {ticket}\n{TREE_TRAILER}: {tree}\n", defuse(title))
        }
    };
    let commit = mirror.commit(&tree, &onto, &job.run.author, &message).await?;
    Ok(EffectResult::Composed(Composition { onto, commit, tree }))
}
