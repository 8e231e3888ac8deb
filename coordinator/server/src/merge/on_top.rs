//! Putting a fix round's work on top of a branch that has a person's commits.
//!
//! The round's candidate is the whole change, as it was when the round began and with the builder's
//! work. What a person has pushed since is merged with that, so it is never undone.

use agb_core::{Composition, EffectInput, EffectResult, Lower};
use agb_git::{Mirror, Replay};
use agb_model::{Commit, Destination, Tree};
use anyhow::Result;

use super::compose::{Composed, Composer, candidate_of};
use super::message;
use super::pull_request::tip_of;
use super::trailers::is_sealed;
use crate::ServerContext;
use crate::project::Access;
use crate::tracker::reader::OwnWork;

/// The branch of a pull request whose fix round is landing.
pub(super) struct OpenBranch {
    work: OwnWork,
    /// All that it changes, as one commit.
    change: Commit,
    /// The same, as it was when the round began.
    round_start: Commit,
    /// Whether it has only agb's own commit.
    pub(super) is_sealed: bool,
}

impl OpenBranch {
    /// Returns `None` unless `job` is of a fix round. The base is at `tip`.
    pub(super) async fn read(
        server: &ServerContext,
        job: &EffectInput,
        tip: &Commit,
        mirror: &Mirror,
    ) -> Result<Option<Self>> {
        let (Some(round_start), Destination::Forge(project), Some(issue)) =
            (job.round_start.clone(), &job.run.destination, job.ticket.issue_number())
        else {
            return Ok(None);
        };
        let remote = Access::to(server, project).await?.remote(project);
        let Some(head) = tip_of(&project.branch_for(issue)?, &remote, mirror).await? else {
            return Ok(None);
        };
        let work = OwnWork::of(&head, issue, project, tip, mirror).await?;
        let change = work.as_one_commit(mirror).await?;
        let is_sealed = change == head && is_sealed(&head, mirror).await?;
        Ok(Some(Self { work, change, round_start, is_sealed }))
    }

    pub(super) fn head(&self) -> &Commit {
        &self.work.head
    }

    /// The earlier commit of the base that a person's branch is on, if it can merge from there.
    pub(super) async fn floor_to_stay_on(
        &self,
        tip: &Commit,
        mirror: &Mirror,
    ) -> Result<Option<Commit>> {
        let OwnWork { floor, lowers, .. } = &self.work;
        let may_stay = !self.is_sealed
            && lowers.is_empty()
            && floor != tip
            && matches!(mirror.replay(&self.change, tip).await?, Replay::Clean(_));
        Ok(may_stay.then(|| floor.clone()))
    }

    pub(super) fn is_advanced_by(&self, composition: &Composition) -> bool {
        composition.commit != self.work.head
    }

    /// Adds commits that lead to `tree`, which is the round's work on `onto`.
    pub(super) async fn extend(
        &self,
        composer: &Composer<'_>,
        tree: Tree,
        onto: Commit,
        lowers: Vec<Lower>,
    ) -> Result<Composed> {
        let Composer { job, mirror, .. } = *composer;
        let work = mirror.copy(candidate_of(job)?, &tree, &onto).await?;
        let Some(tree) = self.with_later_pushes(&work, mirror).await? else {
            return Ok(Err(EffectResult::Overtaken));
        };
        let mut commit = self.work.head.clone();
        if self.work.floor != onto {
            let merged = match mirror.rebase(&self.change, &onto).await? {
                Replay::Clean(merged) => merged,
                Replay::Conflict(_) => tree.clone(),
            };
            commit = composer.merge(&merged, &commit, &onto, &lowers).await?;
        }
        if mirror.tree_of(&commit).await? != tree {
            let text = message::for_pull(job, Some(self.head()), &onto, mirror).await?;
            let text = if job.has_new_message { text } else { message::following(&text) };
            // It has none of agb's trailers, which mark the place where a branch's own work begins.
            commit = composer.commit(&tree, &[&commit], &text, "").await?;
        }
        Ok(Ok(Composition { onto, commit, tree, lowers }))
    }

    /// Returns the tree of `work` with what has been pushed since the round began, unless they conflict.
    async fn with_later_pushes(&self, work: &Commit, mirror: &Mirror) -> Result<Option<Tree>> {
        if !mirror.has(&self.round_start).await? {
            return Ok(None);
        }
        Ok(match mirror.carry_over(&self.round_start, &self.change, work).await? {
            Replay::Clean(tree) => Some(tree),
            Replay::Conflict(_) => None,
        })
    }
}
