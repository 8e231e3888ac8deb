//! The effects of a landing, on the mirror and on the run's destination. Each may be repeated.

mod compose;
mod description;
mod footing;
mod forge_merge;
mod leftovers;
mod message;
mod on_top;
mod pictures;
mod proposal;
mod pull_request;
mod sections;
mod tidy;
pub(crate) mod trailers;

use agb_core::{Composition, Delivery, Effect, EffectId, EffectInput, EffectResult, Input};
use agb_git::{Advance, Checkout, Mirror};
use agb_model::{Destination, RepoId, TicketId};
use anyhow::{Result, bail};

pub(crate) use self::compose::signer_for;
pub(crate) use self::footing::Footing;
pub(crate) use self::tidy::tidy_up;
use crate::ServerContext;
use crate::fleet::failover::primary;
use crate::project::Access;

/// Carries out one landing effect, and gives the core its result.
pub(crate) async fn perform(server: &ServerContext, repo: &RepoId, id: EffectId) -> Result<()> {
    let repo = match server.repos.get(repo).await {
        Ok(repo) => repo,
        Err(error) => return report(server, id, Some(failed(&error))).await,
    };
    let _lock = repo.lock_landings().await;
    let Some(job) = server.queries.effect_input(id).await? else {
        return report(server, id, None).await;
    };
    let result = carry_out(server, &job, &repo.mirror).await.unwrap_or_else(|error| failed(&error));
    report(server, id, Some(result)).await
}

async fn report(server: &ServerContext, id: EffectId, result: Option<EffectResult>) -> Result<()> {
    server.driver.change(Input::EffectEnded { id, result }).await?;
    Ok(())
}

fn failed(error: &anyhow::Error) -> EffectResult {
    let retry_after = error.downcast_ref().and_then(agb_forge::Error::retry_after);
    EffectResult::Failed { reason: format!("{error:#}"), retry_after }
}

async fn carry_out(
    server: &ServerContext,
    job: &EffectInput,
    mirror: &Mirror,
) -> Result<EffectResult> {
    let is_local_to_mirror =
        matches!(job.effect, Effect::Compose { .. } | Effect::Quarantine { .. });
    let _permit = match job.run.destination {
        Destination::Forge(_) if !is_local_to_mirror => Some(primary::write_permit(server).await?),
        _ => None,
    };
    match (&job.effect, &job.run.destination) {
        (Effect::Compose { candidate } | Effect::Quarantine { candidate }, _)
            if !mirror.has(candidate).await? =>
        {
            Ok(EffectResult::Missing)
        }
        (Effect::Compose { .. }, _) => compose::compose(server, job, mirror).await,
        (Effect::Deliver(composition), Destination::Forge(project)) => {
            pull_request::open(server, job, project, composition, mirror).await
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
        (Effect::Merge { composition, number, head, opinions }, Destination::Forge(project)) => {
            let tested = forge_merge::Tested { composition, number: *number, head, opinions };
            forge_merge::merge(server, job, project, tested, mirror).await
        }
        (Effect::Describe { number }, Destination::Forge(project)) => {
            description::renew_summary(server, job, project, *number, mirror).await
        }
        (Effect::FileLeftovers { key, findings }, Destination::Forge(project)) => {
            leftovers::file(server, project, key, findings).await
        }
        (Effect::TidyUp { number, tickets }, Destination::Forge(project)) => {
            let access = Access::to(server, project).await?;
            access.forge.repository().await?;
            let pull = access.forge.pull(*number).await?;
            let issues: Vec<_> = tickets.iter().filter_map(TicketId::issue_number).collect();
            tidy::close_issues_of(&pull, &issues, &access, project, &job.run.base, mirror).await?;
            tidy_up(&pull, &access, project, &job.run.base, mirror).await?;
            Ok(EffectResult::Tidied)
        }
        (
            Effect::Merge { .. }
            | Effect::Describe { .. }
            | Effect::FileLeftovers { .. }
            | Effect::TidyUp { .. },
            Destination::Checkout { .. },
        ) => bail!("a checkout has no forge"),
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

fn tickets(job: &EffectInput) -> impl Iterator<Item = &TicketId> {
    [&job.ticket].into_iter().chain(job.followers.iter().map(|(id, _)| id))
}

fn issues(job: &EffectInput) -> Vec<u64> {
    tickets(job).filter_map(TicketId::issue_number).collect()
}
