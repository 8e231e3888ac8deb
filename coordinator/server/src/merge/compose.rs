//! Making the commits that a landing is to check and deliver.

use agb_core::{Composition, Delivery, Effect, EffectInput, EffectResult, Lower};
use agb_git::{Mirror, Replay, Signer};
use agb_model::{Commit, Destination, RunSpec, Tree};
use anyhow::{Result, bail};

use super::footing::Footing;
use super::message;
use super::on_top::OpenBranch;
use super::trailers::{self, TRAILER};
use crate::ServerContext;
use crate::project::access;

/// A commit, or else the result that says why there is none.
pub(super) type Composed<T = Composition> = Result<T, EffectResult>;

/// Makes the commits of one job.
#[derive(Clone, Copy)]
pub(super) struct Composer<'a> {
    pub(super) job: &'a EffectInput,
    pub(super) mirror: &'a Mirror,
    signer: Option<&'a Signer>,
    /// The branch of its pull request as it is now, if a fix round is landing.
    branch: Option<&'a OpenBranch>,
}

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
    let signer = signer_for(server, &job.run).await?;
    let branch = OpenBranch::read(server, job, &tip, mirror).await?;
    let composer = Composer { job, mirror, signer: signer.as_ref(), branch: branch.as_ref() };
    if !job.layers.is_empty() {
        let footing = Footing::read(server, &job.run, &job.layers, tip, mirror).await?;
        return composer.place(&footing).await;
    }
    let bottom = match composer.put_on(tip.clone(), Vec::new()).await? {
        Ok(bottom) => bottom,
        Err(result) => return Ok(result),
    };
    // A person's branch gets a merge of the base only if the round's work needs that.
    if let Some(branch) = &branch
        && let Some(floor) = branch.floor_to_stay_on(&tip, mirror).await?
        && let Ok(first) = composer.put_on(floor, Vec::new()).await?
        && branch.is_advanced_by(&first)
    {
        return Ok(EffectResult::Placed(first, vec![bottom]));
    }
    // The work goes on the base that it was tested on, so that it needs no further run of the gates.
    let built_on = mirror.parent_of(candidate_of(job)?).await?;
    if job.is_gated_at_merge
        && built_on != tip
        && branch.as_ref().is_none_or(|branch| branch.is_sealed)
        && mirror.is_in(&built_on, &tip).await?
        && mirror.tree_of(&tip).await? != bottom.tree
        && matches!(mirror.replay(candidate_of(job)?, &tip).await?, Replay::Clean(_))
        && let Ok(as_tested) = composer.put_on(built_on, Vec::new()).await?
    {
        return Ok(EffectResult::Composed(as_tested, Vec::new()));
    }
    let mut above: Vec<Option<Composition>> = Vec::new();
    for rider in &job.riders {
        let top = above.iter().flatten().next_back().unwrap_or(&bottom).commit.clone();
        let composer = Composer { job: rider, branch: None, ..composer };
        // If a ticket cannot be composed here, that is found again and acted on when it leads a
        // batch.
        above.push(match landed_in(rider, &tip, mirror).await {
            Ok(None) => composer.put_on(top, Vec::new()).await.ok().and_then(Result::ok),
            _ => None,
        });
    }
    Ok(EffectResult::Composed(bottom, above))
}

/// A plan's commits are signed as its checkout's are, and others as those in the coordinator's home.
pub(crate) async fn signer_for(server: &ServerContext, run: &RunSpec) -> Result<Option<Signer>> {
    match &run.destination {
        Destination::Checkout { path, .. } => Signer::of(path, run.signs).await,
        Destination::Forge(_) => Signer::of(&server.home, run.signs).await,
    }
}

impl Composer<'_> {
    /// Lists the places for work that was built on pull requests, the best first. The fewer it rests on
    /// the better, and the branch of the one on top is better than a branch of its own below it.
    async fn place(&self, footing: &Footing) -> Result<EffectResult> {
        let Self { job, mirror, .. } = *self;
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
                    Ok(onto) => self.put_on(onto, footing.lowers()).await?,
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

    /// Replays the job's candidate on `onto`, which has the work of `lowers`.
    async fn put_on(&self, onto: Commit, lowers: Vec<Lower>) -> Result<Composed> {
        let Self { job, mirror, branch, .. } = *self;
        let tree = match tree_on(job, &onto, mirror).await? {
            Ok(tree) => tree,
            Err(result) => return Ok(Err(result)),
        };
        // Somebody else's commits are never rewritten.
        if let Some(branch) = branch.filter(|branch| !branch.is_sealed) {
            return branch.extend(self, tree, onto, lowers).await;
        }
        let trailers = trailers::of_job(job) + &trailers::of_lowers(&lowers);
        let commit = match (&job.run.destination, &job.head) {
            (Destination::Checkout { .. }, _) => {
                self.commit(&tree, &[&onto], &message::title(job), &trailers).await?
            }
            (Destination::Forge(_), Some(head)) if job.is_rebase && !head.is_sealed => {
                self.merge(&tree, &head.commit, &onto, &lowers).await?
            }
            (Destination::Forge(_), known) => {
                let head = branch.map(OpenBranch::head).or(known.as_ref().map(|head| &head.commit));
                let text = message::for_pull(job, head, &onto, mirror).await?;
                let words = format!("{text}\n{}", trailers::of_people(job, &job.credits));
                let trailers = trailers + &trailers::seal(&tree, &job.run.author, &words);
                self.commit(&tree, &[&onto], &text, &trailers).await?
            }
        };
        Ok(Ok(Composition { onto, commit, tree, lowers }))
    }

    /// Makes the commit that brings the branch at `head` up to date with `onto`.
    pub(super) async fn merge(
        &self,
        tree: &Tree,
        head: &Commit,
        onto: &Commit,
        lowers: &[Lower],
    ) -> Result<Commit> {
        let what =
            if lowers.is_empty() { self.job.run.base.as_str() } else { "what this rests on" };
        let trailers = trailers::of_job(self.job) + &trailers::of_lowers(lowers);
        self.commit(tree, &[head, onto], &format!("Merge {what} into this branch"), &trailers).await
    }

    pub(super) async fn commit(
        &self,
        tree: &Tree,
        parents: &[&Commit],
        text: &str,
        trailers: &str,
    ) -> Result<Commit> {
        let Self { job, mirror, signer, .. } = *self;
        let message = format!("{text}\n\n{trailers}{}", trailers::of_people(job, &job.credits));
        let message = format!("{}\n", message.trim_end());
        match signer {
            Some(signer) => {
                mirror.commit_signed(tree, parents, &job.run.author, &message, signer).await
            }
            None => mirror.commit_with_parents(tree, parents, &job.run.author, &message).await,
        }
    }
}

/// The owner may have rebased a landing before agb had stored that it happened.
async fn landed_in(job: &EffectInput, tip: &Commit, mirror: &Mirror) -> Result<Option<Commit>> {
    let built_on = mirror.parent_of(candidate_of(job)?).await?;
    mirror.find_line(format!("{TRAILER}: {}", job.ticket), tip, &built_on).await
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
