//! What is left to do once a pull request has merged.

use agb_forge::Forge;
use agb_git::Mirror;
use agb_model::{Branch, Project};
use agb_tracker::{Pull, PullState, State};
use anyhow::Result;

use crate::project::Access;

/// Closes the issues of a pull request that somebody else has merged, if its work is on the base
/// and the forge is not going to close them.
pub(super) async fn close_issues_of(
    pull: &Pull,
    issues: &[u64],
    access: &Access,
    project: &Project,
    base: &Branch,
    mirror: &Mirror,
) -> Result<()> {
    let PullState::Merged(commit) = &pull.state else { return Ok(()) };
    let target = pull.base.as_str();
    // The scan that has called for this found the work of a stacked one on the base.
    let is_in_stack = issues.iter().any(|issue| project.is_stack_branch(target, *issue));
    let has_arrived = is_in_stack || {
        let tip = mirror.fetch(&access.remote(project), base).await?;
        mirror.has(commit).await? && mirror.is_in(commit, &tip).await?
    };
    // GitHub closes issues only for a merge into the default branch.
    let is_on_other_branch = access.forge.repository().await?.default_branch != base.as_str();
    if has_arrived && (is_in_stack || is_on_other_branch || pull.is_described_as_stacked()) {
        close_issues(issues, &access.forge).await?;
    }
    Ok(())
}

pub(super) async fn close_issues(issues: &[u64], forge: &Forge) -> Result<()> {
    for &number in issues {
        if forge.issue(number).await?.state == State::Open {
            forge.close_issue(number).await?;
        }
    }
    Ok(())
}

/// Deletes the branch of a pull request that has merged, unless it has moved since. Whatever is
/// against that branch is aimed at the base first, since GitHub would otherwise close it.
pub(crate) async fn tidy_up(
    pull: &Pull,
    access: &Access,
    project: &Project,
    base: &Branch,
    mirror: &Mirror,
) -> Result<()> {
    let issue = pull.head.as_deref().and_then(|head| project.issue_of(head));
    let (Some(issue), Some(head)) = (issue, &pull.tip) else { return Ok(()) };
    let branch = project.branch_for(issue)?;
    let open = access.forge.open_pulls().await?;
    if open.iter().any(|other| other.head == pull.head) {
        return Ok(());
    }
    for upper in open.iter().filter(|upper| upper.base == branch.as_str()) {
        access.forge.retarget(upper, base.as_str()).await?;
    }
    // A branch that is gone already, or that the forge protects, is no fault.
    mirror.delete_branch(&access.remote(project), &branch, head).await?;
    Ok(())
}
