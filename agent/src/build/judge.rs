//! What becomes of a round's work: it is committed, checked and reviewed.

use agb_git::Stored;
use agb_model::text::listing;
use agb_model::{Cause, Commit, Evidence, Failure, Lane, Stage};
use agb_process::Sandbox;

use super::Attempt;
use crate::fault::Result;
use crate::gates::Bench;
use crate::proof::{Change, Proof};
use crate::shell::Shell;
use crate::transfer;
use crate::workspace::Purpose;

/// A round's work that did not pass.
pub(super) struct Rejection {
    pub(super) failure: Failure,
    pub(super) work: Option<Commit>,
}

impl Attempt<'_> {
    /// Commits the worktree, and holds that commit to all that a candidate must pass.
    pub(super) async fn judge(
        &self,
        last: Option<&Rejection>,
    ) -> Result<std::result::Result<Commit, Rejection>> {
        let Some(commit) = self.save().await? else {
            let failure = Failure::new(Cause::EmptyDiff, "the builder changed nothing");
            return Ok(Err(Rejection { failure, work: None }));
        };
        let mirror = &self.workspace.mirror;
        let failure = match last {
            // Or a change would pass by being reviewed until some reviewer misses its fault.
            Some(Rejection { failure, work: Some(work) })
                if failure.cause == Cause::ReviewFindings
                    && mirror.tree_of(work).await? == mirror.tree_of(&commit).await? =>
            {
                Some(failure.clone())
            }
            _ => self.examine(&commit).await?,
        };
        Ok(match failure {
            None => Ok(commit),
            Some(failure) => Err(Rejection {
                failure: self.shell.assignment.masked(failure),
                work: Some(commit),
            }),
        })
    }

    async fn save(&self) -> Result<Option<Commit>> {
        let Shell { site, assignment, worktree } = self.shell;
        let Stored { tree, secrets } = worktree.snapshot().await?;
        let saved = self.workspace.save(&tree, &self.base, &self.task.slug).await?;
        if !secrets.is_empty() {
            assignment.say(format_args!("left out as secrets: {}", listing(&secrets)));
        }
        let Some(commit) = saved else { return Ok(None) };
        assignment.report_files(self.workspace.mirror.changed_files(&commit).await?);
        let offer = transfer::offer(site, assignment.id, &self.workspace.mirror, &commit);
        let is_stored = assignment.unless_stopped(offer).await?;
        assignment.update(|progress| {
            progress.stage = Stage::Gating;
            if is_stored {
                progress.checkpoint = Some(commit.clone());
            }
        });
        Ok(Some(commit))
    }

    async fn examine(&self, commit: &Commit) -> Result<Option<Failure>> {
        let (Shell { site, assignment, .. }, task, build) = (self.shell, self.task, self.build);
        let claim = site.workspaces.claim(&task.repo, Purpose::Proof, None);
        let bench =
            &mut Bench::new((site, assignment, task), self.workspace, &claim, self.base.clone());
        let change = &Change::read(&self.workspace.mirror, commit, build, &task.standard).await?;
        let mut evidence = Evidence {
            commit: commit.clone(),
            base: self.base.clone(),
            platform: Bench::platform(),
            sandbox: site.sandbox()?.map(|_| Sandbox::NAME.to_owned()),
            lane: change.lane(),
            round: self.round(),
            gates: Vec::new(),
            verdict: None,
            metrics: Vec::new(),
            proof: None,
            test_changes: Vec::new(),
            reviews: 0,
            findings: Vec::new(),
        };
        let mut found =
            Proof { bench, build, change, evidence: &mut evidence }.find_failure().await;
        // An altered test is a reviewer's business even if only a text file holds it.
        let needs_review = evidence.lane == Lane::Heavy || !evidence.test_changes.is_empty();
        if matches!(found, Ok(None)) && needs_review && task.standard.reviews > 0 {
            found = self.review(bench, change, &mut evidence).await;
        }
        assignment.update(|progress| progress.evidence = Some(Box::new(evidence)));
        found
    }
}
