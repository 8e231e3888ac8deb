//! Making the commits that a landing is to check and deliver.

use agb_core::{Composition, Delivery, Effect, EffectInput, EffectResult, Lower};
use agb_git::{Mirror, Replay};
use agb_model::{Commit, Destination, Tree};
use agb_tracker::disable_closing_keywords;
use anyhow::{Result, bail};

use super::footing::Footing;
use super::title;
use super::trailers::{self, TRAILER};
use crate::ServerContext;
use crate::project::access;

/// A commit, or else the result that says why there is none.
type Composed<T = Composition> = Result<T, EffectResult>;

/// Composes a job's candidate, and its riders' on top of that.
pub(super) async fn compose(
    server: &ServerContext,
    job: &EffectInput,
    mirror: &Mirror,
) -> Result<EffectResult> {
    let tip = access::fetch_base(server, &job.run, mirror).await?;
    if let Some(commit) = landed_in(job, &tip, mirror).await? {
        return Ok(EffectResult::Delivered(Delivery::Merged { commit }));
    }
    if !job.layers.is_empty() {
        let footing = Footing::read(server, &job.run, &job.layers, tip, mirror).await?;
        return place(job, &footing, mirror).await;
    }
    let bottom = match put_on(job, tip.clone(), Vec::new(), mirror).await? {
        Ok(bottom) => bottom,
        Err(result) => return Ok(result),
    };
    let mut above: Vec<Option<Composition>> = Vec::new();
    for rider in &job.riders {
        let top = above.iter().flatten().next_back().unwrap_or(&bottom).commit.clone();
        // If a ticket cannot be composed here, that is found again and acted on when it leads a
        // batch.
        above.push(match landed_in(rider, &tip, mirror).await {
            Ok(None) => put_on(rider, top, Vec::new(), mirror).await.ok().and_then(Result::ok),
            _ => None,
        });
    }
    Ok(EffectResult::Composed(bottom, above))
}

/// Lists the places for work that was built on pull requests, the best first. The fewer it rests on
/// the better, and the branch of the one on top is better than a branch of its own below it.
async fn place(job: &EffectInput, footing: &Footing, mirror: &Mirror) -> Result<EffectResult> {
    let narrowed = footing.narrowed_for(job, mirror).await?;
    let mut places: Vec<Composition> = Vec::new();
    let mut refusal = EffectResult::BaseMoved;
    for footing in [&narrowed, footing] {
        let composed = footing.compose(mirror).await?;
        let composed = composed.map_err(|clash| EffectResult::Conflict(clash.files));
        let grounds: Vec<_> =
            footing.top().cloned().map(Ok).into_iter().chain([composed]).collect();
        for onto in grounds {
            let place = match onto {
                Ok(onto) => put_on(job, onto, footing.lowers(), mirror).await?,
                Err(result) => Err(result),
            };
            match place {
                Ok(place) if places.iter().any(|earlier| earlier.tree == place.tree) => {}
                Ok(place) => places.push(place),
                Err(result) => refusal = result,
            }
        }
    }
    let mut places = places.into_iter();
    Ok(places.next().map_or(refusal, |best| EffectResult::Placed(best, places.collect())))
}

/// The owner may have rebased a landing before agb had stored that it happened.
async fn landed_in(job: &EffectInput, tip: &Commit, mirror: &Mirror) -> Result<Option<Commit>> {
    let built_on = mirror.parent_of(candidate_of(job)?).await?;
    mirror.find_line(format!("{TRAILER}: {}", job.ticket), tip, &built_on).await
}

/// Replays a job's candidate on `onto`, which has the work of `lowers`.
async fn put_on(
    job: &EffectInput,
    onto: Commit,
    lowers: Vec<Lower>,
    mirror: &Mirror,
) -> Result<Composed> {
    let tree = match tree_on(job, &onto, mirror).await? {
        Ok(tree) => tree,
        Err(result) => return Ok(Err(result)),
    };
    let trailers = trailers::of_job(job) + &trailers::of_lowers(&lowers);
    let foreign = job.head.as_ref().filter(|head| job.is_rebase && !head.is_sealed);
    let (parents, message) = match (&job.run.destination, foreign) {
        (Destination::Checkout { .. }, _) => (vec![&onto], format!("{}\n\n{trailers}", title(job))),
        // Somebody else's commits are never rewritten, so a merge brings their branch up to date.
        (Destination::Forge(_), Some(head)) => {
            (vec![&head.commit, &onto], format!("Merge what this rests on\n\n{trailers}"))
        }
        (Destination::Forge(_), None) => {
            let title = disable_closing_keywords(&title(job));
            (vec![&onto], format!("{title}\n\n{trailers}{}\n", trailers::seal(&tree)))
        }
    };
    let commit = mirror.commit_with_parents(&tree, &parents, &job.run.author, &message).await?;
    Ok(Ok(Composition { onto, commit, tree, lowers }))
}

/// The tree that a job's candidate gives on `onto`.
pub(super) async fn tree_on(
    job: &EffectInput,
    onto: &Commit,
    mirror: &Mirror,
) -> Result<Composed<Tree>> {
    let candidate = candidate_of(job)?;
    let built_on = mirror.parent_of(candidate).await?;
    // Two generated files that merge cleanly need not be what the generator would make.
    if *onto != built_on && job.run.check_policy.generator.is_some() {
        let own = mirror.changed_files(candidate).await?;
        let others = mirror.files_between(&built_on, onto).await?;
        if !own.is_disjoint(&others) {
            return Ok(Err(EffectResult::Stale(own.intersection(&others).cloned().collect())));
        }
    }
    Ok(match mirror.rebase(candidate, onto).await? {
        Replay::Clean(tree) => Ok(tree),
        Replay::Conflict(files) => Err(EffectResult::Conflict(files)),
    })
}

pub(super) fn candidate_of(job: &EffectInput) -> Result<&Commit> {
    let Effect::Compose { candidate } = &job.effect else { bail!("it has no candidate") };
    Ok(candidate)
}
