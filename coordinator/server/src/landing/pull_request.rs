//! Publishing a tested commit: one branch for the issue, and one pull request from it.

use agb_core::{Composition, Delivery, EffectResult, Job};
use agb_forge::NewPull;
use agb_git::{Mirror, Push};
use agb_model::{Branch, Globs, Project, TicketId};
use anyhow::{Context, Result, bail};

use super::description::describe;
use crate::origin::Access;

pub(crate) fn branch_for(project: &Project, ticket: &TicketId) -> Result<Branch> {
    let name = format!("{}issue-{}", project.branch_prefix, ticket.short());
    name.parse().context("check the project's `branch_prefix`")
}

pub(super) async fn open(
    job: &Job,
    project: &Project,
    composition: &Composition,
    mirror: &Mirror,
) -> Result<EffectResult> {
    if composition.tree == mirror.tree_of(&composition.onto).await? {
        return Ok(EffectResult::Refused(format!("{} has this change already", job.run.base)));
    }
    let (access, branch) = (Access::to(project).await?, branch_for(project, &job.ticket)?);
    let (remote, secrets) = (access.remote(project), access.secrets());

    // The agent has looked too, but it need not know the token.
    let allowed = Globs::new(&job.run.standard.allow_secrets)?;
    let found = mirror.added_secrets(&composition.commit, &secrets).await?;
    if let Some((path, kind)) = found.iter().find(|(path, _)| !allowed.matches(path)) {
        return Ok(EffectResult::Refused(format!(
            "it adds {kind} to {path}, so it was not pushed"
        )));
    }

    // The mirror fetches nothing but the base, so a commit that it lacks is somebody else's work.
    let tip = mirror.remote_tip(&remote, &branch).await?;
    if let Some(tip) = &tip
        && !mirror.has(tip).await?
    {
        let why =
            format!("the branch {branch} has work that agb did not push; rename or delete it");
        return Ok(EffectResult::Refused(why));
    }
    match mirror.push(&remote, &branch, &composition.commit, tip.as_ref()).await? {
        Push::Done => {}
        Push::Stale => bail!("the branch {branch} moved while it was being pushed"),
        Push::Refused(why) => return Ok(EffectResult::Refused(why)),
    }

    let (head, base) = (branch.into(), job.run.base.to_string());
    let pull = NewPull {
        head,
        base,
        title: job.brief.title.clone(),
        body: secrets.mask(&describe(job, composition)?),
    };
    match access.forge(&project.api_url, &project.repo)?.open_pull(&pull).await {
        Ok(pull) => Ok(EffectResult::Delivered(Delivery::PullRequest { url: pull.url })),
        Err(error @ agb_forge::Error::Rejected { .. }) => {
            Ok(EffectResult::Refused(error.to_string()))
        }
        Err(error) => Err(error.into()),
    }
}
