//! Publishing a tested commit: one branch for the issue, and one pull request from it.

use agb_core::{Composition, Delivery, EffectInput, EffectResult};
use agb_forge::{Forge, NewPull};
use agb_git::{Mirror, Push};
use agb_model::{Commit, Globs, Project, Source, TicketId};
use agb_tracker::disable_closing_keywords;
use anyhow::{Result, bail};

use super::description::describe;
use super::{is_sealed, issues, title};
use crate::ServerContext;
use crate::project::Access;
use crate::tracker::reader;

pub(super) async fn open(
    server: &ServerContext,
    job: &EffectInput,
    project: &Project,
    composition: &Composition,
    mirror: &Mirror,
) -> Result<EffectResult> {
    if composition.tree == mirror.tree_of(&composition.onto).await? {
        return Ok(EffectResult::Refused(format!("{} has this change already", job.run.base)));
    }
    let TicketId::Issue { number, .. } = job.ticket else { bail!("{} is no issue", job.ticket) };
    let access = Access::to(server, project).await?;
    let branch = project.branch_for(number)?;
    let remote = access.remote(project);
    let secrets = access.secrets();

    access.forge.repository().await?;
    if let Some(objection) = objection(server, job, &access.forge).await? {
        return Ok(objection);
    }

    // The agent has checked for secrets too, but it does not know the forge token.
    let allowed = Globs::new(&job.run.check_policy.allow_secrets)?;
    let found = mirror.added_secrets(&composition.commit, &secrets).await?;
    if let Some((path, kind)) = found.iter().find(|(path, _)| !allowed.matches(path)) {
        return Ok(EffectResult::Refused(format!(
            "it adds {kind} to {path}, so it was not pushed"
        )));
    }

    let mut tip = mirror.remote_tip(&remote, &branch).await?;
    if let Some(tip) = &mut tip {
        if !mirror.has(tip).await? {
            *tip = mirror.fetch_work(&remote, &branch).await?;
        }
        if !may_replace(tip, &composition.onto, mirror).await? {
            let why =
                format!("the branch {branch} has work that agb did not push; rename or delete it");
            return Ok(EffectResult::Refused(why));
        }
    }
    mirror.push_large_files(&composition.commit, &access.supplier(project)).await?;
    match mirror.push(&remote, &branch, &composition.commit, tip.as_ref()).await? {
        Push::Done => {}
        Push::Stale => bail!("the branch {branch} moved while it was being pushed"),
        Push::Refused(why) => return Ok(EffectResult::Refused(why)),
    }

    let head = branch.into();
    let base = job.run.base.to_string();
    let pull = NewPull {
        head,
        base,
        title: disable_closing_keywords(&title(job)),
        body: describe(job, composition, &secrets)?,
    };
    match access.forge.open_pull(&pull).await {
        Ok(pull) => Ok(EffectResult::Delivered(Delivery::PullRequest(pull))),
        Err(error @ agb_forge::Error::Rejected { .. }) => {
            Ok(EffectResult::Refused(error.to_string()))
        }
        Err(error) => Err(error.into()),
    }
}

/// Returns why the work should no longer be published, if an issue has changed since the last scan.
/// The caller must have found the repository first, or a rename would pass for a deleted issue.
pub(super) async fn objection(
    server: &ServerContext,
    job: &EffectInput,
    forge: &Forge,
) -> Result<Option<EffectResult>> {
    let ready = server.queries.ready_label().await?;
    let label = Some(ready.as_str()).filter(|_| !matches!(job.run.source, Source::Issue(_)));
    for (place, number) in issues(job).into_iter().enumerate() {
        match reader::look_up(forge, number, label).await? {
            Ok(_) => {}
            Err(reason) if place == 0 => return Ok(Some(EffectResult::Withdrawn(reason))),
            Err(reason) => return Ok(Some(EffectResult::Refused(format!("#{number}: {reason}")))),
        }
    }
    Ok(None)
}

/// Returns whether a branch has only a commit as agb made it, or nothing that the base lacks.
async fn may_replace(tip: &Commit, base: &Commit, mirror: &Mirror) -> Result<bool> {
    Ok(is_sealed(tip, mirror).await? || mirror.is_in(tip, base).await?)
}
