//! Putting open pull requests on top of the base, as the commit that a ticket's work goes on.

use std::collections::BTreeSet;

use agb_core::{EffectInput, Layer, Lower};
use agb_git::{Mirror, Replay};
use agb_model::{Commit, Destination, Project, RunSpec, TicketId};
use anyhow::{Context, Result};

use super::compose::{candidate_of, tree_on};
use crate::ServerContext;
use crate::project::Access;
use crate::tracker::reader::OwnWork;

/// The pull requests that a ticket's work may go on top of, lowest first, and the base below them.
#[derive(Clone)]
pub(crate) struct Footing {
    tip: Commit,
    /// Each layer, with its own change as one commit.
    layers: Vec<(Layer, Commit)>,
}

/// The change of this ticket's pull request does not apply to what is below it.
pub(crate) struct Clash {
    pub(crate) at: TicketId,
    pub(crate) files: Vec<String>,
}

impl Footing {
    /// Reads `layers` as the forge has them now. Those that are no longer open are left out.
    pub(crate) async fn read(
        server: &ServerContext,
        run: &RunSpec,
        layers: &[Layer],
        tip: Commit,
        mirror: &Mirror,
    ) -> Result<Self> {
        let project = match &run.destination {
            Destination::Forge(project) if !layers.is_empty() => project,
            _ => return Ok(Self { tip, layers: Vec::new() }),
        };
        let access = Access::to(server, project).await?;
        access.forge.repository().await?;
        let open = access.forge.open_pulls().await?;
        let mut current = Vec::new();
        for mut layer in layers.iter().cloned() {
            let pull = open.iter().find(|pull| pull.link.number == layer.pull.number);
            let Some(head) = pull.and_then(|pull| pull.tip.clone()) else { continue };
            layer.pull.head = match mirror.has(&head).await? {
                true => head,
                false => {
                    let branch = project.branch_for(issue_of(&layer.pull)?)?;
                    mirror.fetch_work(&access.remote(project), &branch).await?
                }
            };
            current.push(layer);
        }
        Self::as_known(project, current, tip, mirror).await
    }

    /// Takes `layers` at the heads that they name.
    pub(crate) async fn as_known(
        project: &Project,
        layers: Vec<Layer>,
        tip: Commit,
        mirror: &Mirror,
    ) -> Result<Self> {
        let mut changes = Vec::new();
        for Layer { pull, .. } in &layers {
            let work = OwnWork::of(&pull.head, issue_of(pull)?, project, &tip, mirror).await?;
            changes.push(work.as_one_commit(mirror).await?);
        }
        Ok(Self { tip, layers: layers.into_iter().zip(changes).collect() })
    }

    pub(super) fn lowers(&self) -> Vec<Lower> {
        self.layers.iter().map(|(layer, _)| layer.pull.clone()).collect()
    }

    /// The head of the one pull request that rests on all the others, if there is one.
    pub(crate) fn top(&self) -> Option<&Commit> {
        let mut tops = self.layers.iter().filter(|(layer, _)| !self.supports_another(layer));
        let (top, _) = tops.next().filter(|_| tops.next().is_none())?;
        Some(&top.pull.head)
    }

    /// Returns a commit that has the base's tip and the change of every layer.
    pub(crate) async fn compose(&self, mirror: &Mirror) -> Result<Result<Commit, Clash>> {
        let mut top = self.tip.clone();
        for (Layer { pull, .. }, change) in &self.layers {
            top = match mirror.rebase(change, &top).await? {
                _ if mirror.parent_of(change).await? == top => pull.head.clone(),
                Replay::Clean(tree) => mirror.copy(&pull.head, &tree, &top).await?,
                Replay::Conflict(files) => {
                    return Ok(Err(Clash { at: pull.ticket.clone(), files }));
                }
            };
        }
        Ok(Ok(top))
    }

    /// Returns as few of its layers as a job's candidate applies to: the required ones alone if that
    /// will do, or else all that cannot be left out one by one, from the top down.
    pub(super) async fn narrowed_for(&self, job: &EffectInput, mirror: &Mirror) -> Result<Self> {
        let mut required = BTreeSet::new();
        for (layer, _) in self.layers.iter().rev() {
            if layer.is_required || required.contains(&layer.pull.ticket) {
                required.extend(layer.rests_on.iter().chain([&layer.pull.ticket]));
            }
        }
        let whole = self.with_work_of(job, mirror).await?;
        let least = self.only(|ticket| required.contains(ticket));
        if least.takes(job, whole.as_ref(), mirror).await? {
            return Ok(least);
        }
        let mut kept = self.clone();
        for (layer, _) in self.layers.iter().rev() {
            let fewer = kept.only(|ticket| *ticket != layer.pull.ticket);
            let may_go = !layer.is_required && !kept.supports_another(layer);
            if may_go && fewer.takes(job, whole.as_ref(), mirror).await? {
                kept = fewer;
            }
        }
        Ok(kept)
    }

    /// Whether a job's candidate applies here and loses nothing of `whole`, which is the same work on
    /// more layers. Git silently drops the lines that undo a layer that is left out.
    async fn takes(
        &self,
        job: &EffectInput,
        whole: Option<&Commit>,
        mirror: &Mirror,
    ) -> Result<bool> {
        let Some(moved) = self.with_work_of(job, mirror).await? else { return Ok(false) };
        let Some(whole) = whole else { return Ok(true) };
        let ground = mirror.parent_of(whole).await?;
        let Replay::Clean(tree) = mirror.rebase(&moved, &ground).await? else { return Ok(false) };
        mirror.has_same_content(&mirror.copy(whole, &tree, &ground).await?, whole).await
    }

    /// A job's candidate on top of these layers, if it applies to them.
    async fn with_work_of(&self, job: &EffectInput, mirror: &Mirror) -> Result<Option<Commit>> {
        let Ok(onto) = self.compose(mirror).await? else { return Ok(None) };
        let Ok(tree) = tree_on(job, &onto, mirror).await? else { return Ok(None) };
        mirror.copy(candidate_of(job)?, &tree, &onto).await.map(Some)
    }

    fn only(&self, keeps: impl Fn(&TicketId) -> bool) -> Self {
        let layers = self.layers.iter().filter(|(layer, _)| keeps(&layer.pull.ticket));
        Self { tip: self.tip.clone(), layers: layers.cloned().collect() }
    }

    fn supports_another(&self, lower: &Layer) -> bool {
        self.layers.iter().any(|(upper, _)| upper.rests_on.contains(&lower.pull.ticket))
    }
}

pub(super) fn issue_of(Lower { ticket, .. }: &Lower) -> Result<u64> {
    ticket.issue_number().with_context(|| format!("{ticket} is no issue"))
}
