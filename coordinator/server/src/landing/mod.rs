//! The effects of a landing, on the mirror and on the run's destination. Each may be repeated.
//!
//! A landed commit names its ticket in a trailer. That trailer, and not agb's own memory, is what
//! says that a ticket has merged.

mod description;
mod pull_request;

use agb_core::{Composition, Delivery, Effect, EffectResult, Job};
use agb_git::{Advance, Checkout, Mirror, Replay};
use agb_model::{Commit, Destination};
use anyhow::Result;

pub(crate) use self::pull_request::branch_for;
use crate::origin;

pub(crate) const TRAILER: &str = "Agb-Ticket";

pub(crate) async fn perform(job: &Job, mirror: &Mirror) -> Result<EffectResult> {
    match (&job.effect, &job.run.destination) {
        (Effect::Compose { candidate }, _) => compose(job, candidate, mirror).await,
        (Effect::Deliver(composition), Destination::Forge(project)) => {
            pull_request::open(job, project, composition, mirror).await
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

async fn compose(job: &Job, candidate: &Commit, mirror: &Mirror) -> Result<EffectResult> {
    let onto = origin::fetch_base(&job.run.destination, &job.run.base, mirror).await?;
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
    let message = format!("{title}\n\n{TRAILER}: {ticket}\n");
    let commit = mirror.commit(&tree, &onto, &job.run.author, &message).await?;
    Ok(EffectResult::Composed(Composition { onto, commit, tree }))
}
