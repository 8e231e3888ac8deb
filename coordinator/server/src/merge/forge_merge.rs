//! Having the forge merge a pull request.
//!
//! A forge's merge call pins only the head. So the base is looked at just before it, and the tree
//! just after it.

use agb_core::{Composition, Delivery, EffectInput, EffectResult};
use agb_forge::{Merged, NewMerge};
use agb_git::{Mirror, Replay};
use agb_model::{Commit, Project};
use agb_tracker::PullState;
use anyhow::{Result, bail};

use super::pull_request::objection;
use super::tidy::{close_issues, tidy_up};
use super::{issues, message, trailers};
use crate::ServerContext;
use crate::project::Access;
use crate::tracker::reader::{Opinions, merge_of};

/// A pull request, as it was when it passed the merge gate.
#[derive(Clone, Copy)]
pub(super) struct Tested<'a> {
    pub(super) composition: &'a Composition,
    pub(super) number: u64,
    pub(super) head: &'a Commit,
    pub(super) opinions: &'a str,
}

pub(super) async fn merge(
    server: &ServerContext,
    job: &EffectInput,
    project: &Project,
    tested: Tested<'_>,
    mirror: &Mirror,
) -> Result<EffectResult> {
    let Tested { composition, number, head, opinions } = tested;
    let access = Access::to(server, project).await?;
    let forge = &access.forge;
    let remote = access.remote(project);
    let base = &job.run.base;
    let repository = forge.repository().await?;
    let mut pull = forge.pull(number).await?;
    if pull.state == PullState::Open {
        if let Some(objection) = objection(server, job, forge).await? {
            return Ok(objection);
        }
        let is_same =
            pull.tip.as_ref() == Some(head) && pull.base == base.as_str() && !pull.is_draft;
        if !is_same || Opinions::read(forge, number, head).await?.digest() != opinions {
            return Ok(EffectResult::Outdated);
        }
        let rules = forge.rules_of(base).await?;
        if mirror.remote_tip(&remote, base).await?.as_ref() != Some(&composition.onto) {
            return Ok(EffectResult::BaseMoved);
        }
        // If the base was rewritten after the last scan, the forge would land more than was approved.
        let is_sealed = job.head.as_ref().is_some_and(|known| known.is_sealed);
        match merge_of(head, &composition.onto, mirror).await? {
            Replay::Clean(tree) if tree == composition.tree => {}
            // agb has resolved this conflict in a changelog, and the forge cannot.
            Replay::Conflict(_)
                if is_sealed
                    && mirror.is_in(&mirror.parent_of(head).await?, &composition.onto).await? =>
            {
                return Ok(EffectResult::Behind);
            }
            _ => return Ok(EffectResult::Outdated),
        }
        let text = message::for_pull(job, Some(head), &composition.onto, mirror).await?;
        let mut credits = mirror.credits(head, &composition.onto).await?;
        credits.retain(|line| !text.contains(line));
        let trailers = trailers::of_job(job) + &trailers::of_people(job, &credits);
        let merge = NewMerge {
            number,
            head: head.clone(),
            title: format!("{} (#{number})", forge.title_of(&pull)),
            message: format!("{}\n\n{trailers}", message::split(&text).1).trim_start().to_owned(),
            method: project.pull_options.merge_method,
        };
        match forge.merge(&repository, &rules, &merge).await? {
            Merged::Done => pull = forge.pull(number).await?,
            Merged::Queued => return Ok(EffectResult::Queued),
            Merged::Refused(why) => return Ok(EffectResult::Refused(why)),
            Merged::Behind if !mirror.is_in(&composition.onto, head).await? => {
                if is_sealed {
                    return Ok(EffectResult::Behind);
                }
                let why = format!("it must be brought up to date with {base}");
                return Ok(EffectResult::Refused(why));
            }
            Merged::NotYet | Merged::Behind => {
                bail!("the forge is still checking the pull request")
            }
        }
    }
    // Somebody may have merged it into another branch meanwhile, which the next scan sorts out.
    let commit = match &pull.state {
        PullState::Merged(commit) if pull.base == base.as_str() => commit.clone(),
        _ => return Ok(EffectResult::Outdated),
    };

    // A forge closes the issues in its own time, and whatever they block would have to wait for
    // that.
    let closed = close_issues(&issues(job), forge).await;
    if let Err(error) = closed.and(tidy_up(&pull, &access, project, base, mirror).await) {
        tracing::warn!("could not tidy up after {}#{number}: {error:#}", project.repo);
    }
    mirror.fetch(&remote, base).await?;
    let tree = mirror.tree_of(&commit).await?;
    if tree == composition.tree {
        return Ok(EffectResult::Delivered(Delivery::Merged { commit }));
    }
    let onto = mirror.parent_of(&commit).await?;
    Ok(EffectResult::MergedAstray(Composition { onto, commit, tree, lowers: Vec::new() }))
}
