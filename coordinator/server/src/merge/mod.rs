//! The effects of a landing, on the mirror and on the run's destination. Each may be repeated.
//!
//! A landed commit names its ticket in a trailer. That trailer, and not agb's own memory, is what
//! says that a ticket has merged.

mod description;
mod forge_merge;
mod leftovers;
mod pull_request;

use agb_core::{Composition, Delivery, Effect, EffectId, EffectInput, EffectResult, Input};
use agb_git::{Advance, Checkout, Mirror, Replay};
use agb_model::text::one_line;
use agb_model::{Commit, Destination, RepoId, TicketId};
use agb_tracker::disable_closing_keywords;
use anyhow::{Result, bail};

use crate::ServerContext;
use crate::fleet::failover::primary;
use crate::project::access;

pub(crate) const TRAILER: &str = "Agb-Ticket";
/// A plan's or a sweep's commit has this trailer, with the fingerprint of what its ticket asked
/// for.
pub(crate) const FINGERPRINT_TRAILER: &str = "Agb-Fingerprint";
/// A sweep's commit has this trailer, with its ticket and that ticket's target.
pub(crate) const TARGET_TRAILER: &str = "Agb-Target";
/// A pull request's commit has this trailer, with its tree. If anyone amends the commit, the two no
/// longer match.
const TREE_TRAILER: &str = "Agb-Tree";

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
        (Effect::Compose { .. }, _) => compose_batch(server, job, mirror).await,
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
        (Effect::FileLeftovers { key, findings }, Destination::Forge(project)) => {
            leftovers::file(server, project, key, findings).await
        }
        (Effect::Merge { .. } | Effect::FileLeftovers { .. }, Destination::Checkout { .. }) => {
            bail!("a checkout has no forge")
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

/// Stacks the commits of a batch on the base's current tip.
async fn compose_batch(
    server: &ServerContext,
    job: &EffectInput,
    mirror: &Mirror,
) -> Result<EffectResult> {
    let base = access::fetch_base(server, &job.run, mirror).await?;
    let lead = compose(job, base, mirror).await?;
    let EffectResult::Composed(bottom, mut above) = lead else { return Ok(lead) };
    for rider in &job.riders {
        let top = above.iter().flatten().next_back().unwrap_or(&bottom).commit.clone();
        // If a ticket cannot be composed here, that is found again and acted on when it leads a
        // batch.
        above.push(match compose(rider, top, mirror).await {
            Ok(EffectResult::Composed(layer, _)) => Some(layer),
            _ => None,
        });
    }
    Ok(EffectResult::Composed(bottom, above))
}

/// Replays a ticket's candidate on `onto`, as the commit that would land.
async fn compose(job: &EffectInput, onto: Commit, mirror: &Mirror) -> Result<EffectResult> {
    let Effect::Compose { candidate } = &job.effect else { bail!("it has no candidate") };
    let built_on = mirror.parent_of(candidate).await?;
    // The owner may have rebased a landing before agb had stored that it happened.
    let trailer = format!("{TRAILER}: {}", job.ticket);
    if let Some(commit) = mirror.find_line(trailer, &onto, &built_on).await? {
        return Ok(EffectResult::Delivered(Delivery::Merged { commit }));
    }
    // Two generated files that merge cleanly need not be what the generator would make.
    if onto != built_on && job.run.check_policy.generator.is_some() {
        let own = mirror.changed_files(candidate).await?;
        let others = mirror.files_between(&built_on, &onto).await?;
        if !own.is_disjoint(&others) {
            return Ok(EffectResult::Stale(own.intersection(&others).cloned().collect()));
        }
    }
    let tree = match mirror.replay(candidate, &onto).await? {
        Replay::Clean(tree) => tree,
        Replay::Conflict(files) => return Ok(EffectResult::Conflict(files)),
    };
    let message = match job.run.destination {
        Destination::Checkout { .. } => format!("{}\n\n{}", title(job), trailers(job)),
        Destination::Forge(_) => {
            format!(
                "{}\n\n{}{TREE_TRAILER}: {tree}\n",
                disable_closing_keywords(&title(job)),
                trailers(job)
            )
        }
    };
    let commit = mirror.commit(&tree, &onto, &job.run.author, &message).await?;
    Ok(EffectResult::Composed(Composition { onto, commit, tree }, Vec::new()))
}

/// Returns whether a commit is still exactly as agb made it.
pub(crate) async fn is_sealed(commit: &Commit, mirror: &Mirror) -> Result<bool> {
    let seal = format!("{TREE_TRAILER}: {}", mirror.tree_of(commit).await?);
    Ok(mirror.message_of(commit).await?.lines().any(|line| line == seal))
}

fn title(job: &EffectInput) -> String {
    let briefs = [&job.brief].into_iter().chain(job.followers.iter().map(|(_, brief)| brief));
    let titles =
        briefs.map(|brief| if brief.title.is_empty() { &*brief.name } else { &*brief.title });
    one_line(&titles.collect::<Vec<_>>().join("; "), 240)
}

fn tickets(job: &EffectInput) -> impl Iterator<Item = &TicketId> {
    [&job.ticket].into_iter().chain(job.followers.iter().map(|(id, _)| id))
}

fn issues(job: &EffectInput) -> Vec<u64> {
    let number =
        |id: &_| if let TicketId::Issue { number, .. } = id { Some(*number) } else { None };
    tickets(job).filter_map(number).collect()
}

fn trailers(job: &EffectInput) -> String {
    let target = job
        .brief
        .target
        .iter()
        .map(|target| format!("{TARGET_TRAILER}: {} {target}\n", job.ticket));
    let fingerprint = matches!(job.ticket, TicketId::Entry { .. })
        .then(|| format!("{FINGERPRINT_TRAILER}: {}\n", job.brief.fingerprint()));
    let tickets = tickets(job).map(|ticket| format!("{TRAILER}: {ticket}\n"));
    tickets.chain(target).chain(fingerprint).collect()
}
