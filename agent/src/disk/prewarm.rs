//! Prepares worktrees while a model is at work, so that the next step need not wait for a checkout.

use agb_model::{Commit, RepoId};
use anyhow::Result;

use crate::Site;
use crate::disk::workspace::Purpose;

/// Says which worktrees will be needed after a build that is under way.
#[derive(Clone)]
pub(crate) struct Outlook {
    pub(crate) repo: RepoId,
    pub(crate) base: Commit,
    /// Whether another build waits for its slot.
    pub(crate) has_tickets_waiting: bool,
}

pub(crate) async fn keep_ready(site: &Site) -> ! {
    let mut outlooks = site.outlook.subscribe();
    loop {
        _ = outlooks.changed().await;
        let outlook = outlooks.borrow_and_update().clone();
        // An error is only logged, since the task that needs the worktree will meet it too and
        // report it.
        if let Some(outlook) = outlook.filter(|_| !site.workspaces.is_crowded())
            && let Err(error) = prepare(site, outlook).await
        {
            tracing::debug!("could not prepare a worktree: {error:#}");
        }
    }
}

async fn prepare(site: &Site, Outlook { repo, base, has_tickets_waiting }: Outlook) -> Result<()> {
    let workspace = site.workspaces.of(&repo).await?;
    for purpose in
        [Some(Purpose::Proof), has_tickets_waiting.then_some(Purpose::Build)].into_iter().flatten()
    {
        let claim = site.workspaces.claim(&repo, purpose, None);
        if claim.fresh_at.as_ref() != Some(&base) {
            workspace.prepare(&claim, &base).await?;
        }
        claim.leave_fresh(base.clone());
    }
    Ok(())
}
