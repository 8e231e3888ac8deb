//! What becomes of a round's work: it is committed, checked and reviewed.

use agb_git::{Stored, SubmoduleEdits, Unfiltered};
use agb_model::text::listing;
use agb_model::{Cause, Commit, Evidence, Failure, Globs, Lane, Stage};

use super::Attempt;
use crate::checks::{CandidateCheck, Change};
use crate::disk::workspace::Purpose;
use crate::fault::Result;
use crate::gates::GateRunner;
use crate::job::shell::Shell;
use crate::link::transfer;

const MAX_LOGGED_PATCH_BYTES: usize = 1 << 20;

/// A round's work that did not pass.
pub(super) struct Rejection {
    pub(super) failure: Failure,
    pub(super) work: Option<Commit>,
}

impl Attempt<'_> {
    /// Commits the worktree, and runs all the checks that a candidate must pass on that commit.
    pub(super) async fn judge(
        &self,
        last: Option<&Rejection>,
    ) -> Result<std::result::Result<Commit, Rejection>> {
        let (saved, refusal) = self.save().await?;
        if let Some(failure) = refusal {
            return Ok(Err(Rejection { failure, work: saved }));
        }
        let Some(commit) = saved else {
            let summary = match &self.left_out(&[])?[..] {
                [] => "the builder changed nothing".to_owned(),
                files => format!(
                    "the builder changed nothing that is committed; left out: {}",
                    listing(files)
                ),
            };
            let failure = Failure::new(Cause::EmptyDiff, summary);
            return Ok(Err(Rejection { failure, work: None }));
        };
        if let Some(failure) = self.refuse_bulk(&commit).await? {
            return Ok(Err(Rejection { failure, work: Some(commit) }));
        }
        self.checkpoint(&commit).await?;
        let mirror = &self.workspace.mirror;
        let failure = match last {
            // An unchanged tree is not reviewed again, or it would pass once some reviewer missed
            // its fault.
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

    /// Commits the worktree. The failure says why a part of the work could not be committed.
    async fn save(&self) -> Result<(Option<Commit>, Option<Failure>)> {
        let Shell { assignment, worktree, .. } = self.shell;
        // A file that is named like a secret is committed if the scope or `allow_secrets` names it.
        // Its text is still searched for secrets.
        let scope = self.build.scope()?;
        let allowed = Globs::new(&self.task.check_policy.allow_secrets)?;
        let is_wanted = |path: &str| scope.names(path) || allowed.names(path);
        let Stored { tree, secrets, unfiltered, submodule_edits } =
            worktree.snapshot(&self.base, is_wanted).await?;
        if !secrets.is_empty() {
            assignment.log_note(format_args!("left out as secrets: {}", listing(&secrets)));
        }
        let refusal = submodule_edits.map(|edits| self.refuse_submodule_edits(&edits));
        let refusal = refusal.or_else(|| refuse_unfiltered(&unfiltered));
        Ok((self.workspace.save(&tree, &self.base, &self.task.slug).await?, refusal))
    }

    /// Puts the edits in the log, since no commit will have them.
    fn refuse_submodule_edits(&self, SubmoduleEdits { paths, patch }: &SubmoduleEdits) -> Failure {
        let assignment = self.shell.assignment;
        let paths = listing(paths);
        assignment.log_note(format_args!("the changes in the submodule {paths}:"));
        assignment.log(&patch[..patch.len().min(MAX_LOGGED_PATCH_BYTES)]);
        if patch.len() > MAX_LOGGED_PATCH_BYTES {
            assignment.log(b"\n");
            assignment.log_note("the rest of that patch is too long to keep");
        }
        let summary = format!(
            "the builder changed the submodule {paths}, and agb commits only to the project's own \
             repository; `agbctl logs` has that change as a patch, to be made by hand"
        );
        Failure::new(Cause::SubmoduleEdited, summary)
    }

    /// Refuses a commit that adds too much. This is done before anything reads or uploads the
    /// files.
    async fn refuse_bulk(&self, commit: &Commit) -> Result<Option<Failure>> {
        const MB: u64 = 1_000_000;
        let mut grown = self.workspace.mirror.growth(commit).await?;
        let limit = self.task.check_policy.max_added_mb();
        let added: u64 = grown.iter().map(|(_, bytes)| bytes).sum();
        if added <= u64::from(limit) * MB {
            return Ok(None);
        }
        grown.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
        let largest: Vec<_> = grown.into_iter().map(|(path, _)| path).collect();
        let summary = format!(
            "it adds {} MB, and `max_added_mb` allows {limit}; the largest: {}",
            added.div_ceil(MB),
            listing(&largest)
        );
        Ok(Some(Failure::new(Cause::TooLargeToReview, summary)))
    }

    /// Uploads the commit, so that a later attempt can start from it.
    async fn checkpoint(&self, commit: &Commit) -> Result<()> {
        let Shell { agent, assignment, .. } = self.shell;
        assignment.report_files(self.workspace.mirror.changed_files(commit).await?);
        let offer = transfer::offer(agent, assignment.id, &self.workspace.mirror, commit);
        let is_stored = assignment.unless_stopped(offer).await?;
        assignment.update(|progress| {
            progress.stage = Stage::Gating;
            if is_stored {
                progress.checkpoint = Some(commit.clone());
            }
        });
        Ok(())
    }

    async fn examine(&self, commit: &Commit) -> Result<Option<Failure>> {
        let Shell { agent, assignment, .. } = self.shell;
        let task = self.task;
        let build = self.build;
        let claim = agent.workspaces.claim(&task.repo, Purpose::Check, None);
        let runner = &mut GateRunner::new(
            agent,
            assignment,
            task,
            self.workspace,
            &claim,
            self.base.clone(),
        );
        let change =
            &Change::read(&self.workspace.mirror, commit, build, &task.check_policy).await?;
        let mut evidence = Evidence {
            commit: commit.clone(),
            base: self.base.clone(),
            platform: GateRunner::platform(),
            sandbox: agent.sandbox()?.map(|sandbox| sandbox.name().to_owned()),
            lane: change.lane(),
            round: self.round(),
            gates: Vec::new(),
            verdict: None,
            metrics: Vec::new(),
            proof: None,
            test_changes: Vec::new(),
            reviews: 0,
            findings: Vec::new(),
            left_out: self.left_out(&change.paths().collect::<Vec<_>>())?,
        };
        let mut found =
            CandidateCheck { runner, build, change, evidence: &mut evidence }.find_failure().await;
        // An altered test needs a review, even if it is in a text file.
        let needs_review = evidence.lane == Lane::Heavy || !evidence.test_changes.is_empty();
        if matches!(found, Ok(None)) && needs_review && task.check_policy.reviews > 0 {
            found = self.review(change, &mut evidence).await;
        }
        assignment.update(|progress| progress.evidence = Some(Box::new(evidence)));
        found
    }
}

fn refuse_unfiltered(files: &[Unfiltered]) -> Option<Failure> {
    let filter = &files.first()?.filter;
    let paths = files.iter().filter(|file| file.filter == *filter).map(|file| &file.path);
    let summary = format!(
        "agb cannot apply the git filter {filter}, so it has not committed {}; make that change by hand",
        listing(&paths.collect::<Vec<_>>())
    );
    Some(Failure::new(Cause::Unfiltered, summary))
}
