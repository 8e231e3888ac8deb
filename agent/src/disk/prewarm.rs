//! Prepares worktrees while a model is at work, so that the next step need not wait for a checkout.

use agb_model::{Commit, RepoId};
use anyhow::Result;

use crate::AgentContext;
use crate::disk::workspace::Purpose;

/// Says which worktrees will be needed after a build that is under way.
#[derive(Clone)]
pub(crate) struct PrewarmHint {
    pub(crate) repo: RepoId,
    pub(crate) base: Commit,
    pub(crate) purposes: Vec<Purpose>,
}

pub(crate) async fn keep_ready(agent: &AgentContext) -> ! {
    let mut hints = agent.prewarm_hint.subscribe();
    loop {
        _ = hints.changed().await;
        let prewarm_hint = hints.borrow_and_update().clone();
        // An error is only logged, since the task that needs the worktree will meet it too and
        // report it.
        if let Some(prewarm_hint) = prewarm_hint.filter(|_| !agent.workspaces.is_short_of_disk())
            && let Err(error) = prepare(agent, prewarm_hint).await
        {
            tracing::debug!("could not prepare a worktree: {error:#}");
        }
    }
}

async fn prepare(
    agent: &AgentContext,
    PrewarmHint { repo, base, purposes }: PrewarmHint,
) -> Result<()> {
    let workspace = agent.workspaces.of(&repo).await?;
    for purpose in purposes {
        let claim = agent.workspaces.claim(&repo, purpose, None);
        if claim.fresh_at.as_ref() != Some(&base) {
            workspace.prepare(&claim, &base).await?;
        }
        claim.leave_fresh(base.clone());
    }
    Ok(())
}
