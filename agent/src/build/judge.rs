//! What becomes of a round's work: it is committed, mended by the fixers, checked and reviewed.

use agb_git::{Stored, SubmoduleEdits, Unfiltered};
use agb_model::text::listing;
use agb_model::{Cause, ChangeKind, Commit, Failure, Globs, Outcome, Stage};

use super::Attempt;
use super::consent::{self, Justification};
use crate::checks::{self, Change, Checked};
use crate::fault::Result;
use crate::job::artifacts::Harvest;
use crate::job::shell::Shell;
use crate::link::transfer;

const MAX_LOGGED_PATCH_BYTES: usize = 1 << 20;

pub(super) enum Judgement {
    /// The work is a candidate, or lacks only a person's consent.
    Finished(Outcome),
    Rejected(Rejection),
}

/// A round's work that did not pass.
pub(super) struct Rejection {
    pub(super) failure: Failure,
    pub(super) work: Option<Commit>,
    /// The checks of work that has passed them, and whose builder has yet to be asked about what
    /// needs consent.
    pub(super) unasked: Option<Box<Checked>>,
}

impl Attempt<'_> {
    /// Commits the worktree, and runs all the checks that a candidate must pass on that commit.
    pub(super) async fn judge(
        &self,
        kind: Option<ChangeKind>,
        last: Option<&Rejection>,
        justification: &Justification,
        builders_pictures: &Harvest,
    ) -> Result<Judgement> {
        let mirror = &self.workspace.mirror;
        let (saved, refusal) = self.save().await?;
        if let Some(failure) = refusal {
            return Ok(self.reject(failure, saved));
        }
        let Some(work) = saved else {
            return Ok(self.reject(empty_diff(&self.left_out(&[])?), None));
        };
        if let Some(failure) = checks::refuse_bulk(mirror, &work, &self.task.check_policy).await? {
            return Ok(self.reject(failure, Some(work)));
        }
        let changed = mirror.changed_files(&work).await?;
        let left_out = self.left_out(&Vec::from_iter(&changed))?;
        let is_as_before = match last.and_then(|last| last.work.as_ref()) {
            Some(earlier) => mirror.tree_of(earlier).await? == mirror.tree_of(&work).await?,
            None => false,
        };
        let last = last.filter(|_| is_as_before);
        let fixed = if is_as_before { Some(work) } else { self.fix(work, &changed).await? };
        let Some(commit) = fixed else {
            let summary = "the project's fixers undid all that the builder changed";
            return Ok(self.reject(Failure::new(Cause::EmptyDiff, summary), None));
        };
        self.checkpoint(&commit).await?;

        // An unchanged tree is not reviewed again, or it would pass once some reviewer missed its
        // fault.
        if let Some(last) = last.filter(|last| last.failure.cause == Cause::ReviewFindings) {
            return Ok(self.reject(last.failure.clone(), Some(commit)));
        }
        let change = Change::read(mirror, &commit, self.build, &self.task.check_policy).await?;
        let mut checked = match last.and_then(|last| last.unasked.clone()) {
            Some(checked) => *checked,
            None => {
                let claim = self.worktree_for_gates().await;
                checks::check(&mut self.gate_runner(&claim), self.build, kind, &change).await?
            }
        };
        checked.evidence.commit = commit;
        checked.evidence.round = self.round();
        checked.evidence.left_out = left_out;
        let judgement = self.conclude(&change, &mut checked, justification).await;
        if let Ok(Judgement::Finished(_)) = judgement {
            let commit = &checked.evidence.commit;
            checked.evidence.artifacts =
                self.gather_pictures(commit, checked.artifacts, builders_pictures.clone()).await?;
        }
        let evidence = Box::new(checked.evidence);
        self.shell.assignment.update(|progress| progress.evidence = Some(evidence));
        judgement
    }

    /// Takes checked work through consent and review.
    async fn conclude(
        &self,
        change: &Change,
        checked: &mut Checked,
        justification: &Justification,
    ) -> Result<Judgement> {
        let commit = checked.evidence.commit.clone();
        if let Some(failure) = checked.failure.clone() {
            return Ok(self.reject(failure, Some(commit)));
        }
        if !checked.consent_items.is_empty() {
            checked.evidence.consent =
                self.consent_for(&commit, &checked.consent_items, justification).await?;
            if checked.evidence.consent.is_none() {
                return Ok(Judgement::Rejected(Rejection {
                    failure: self.shell.assignment.masked(consent::question(checked)),
                    work: Some(commit),
                    unasked: Some(Box::new(checked.clone())),
                }));
            }
        }
        let evidence = &mut checked.evidence;
        if evidence.needs_review()
            && self.task.check_policy.reviews > 0
            && let Some(failure) = self.review(change, evidence).await?
        {
            return Ok(self.reject(failure, Some(commit)));
        }
        Ok(Judgement::Finished(match &evidence.consent {
            Some(consent) if consent.given_by.is_none() => Outcome::Failed {
                failure: Failure::new(
                    Cause::NeedsConsent,
                    format!("needs consent: {}", consent.summary()),
                ),
                rescued: Some(commit),
            },
            _ => Outcome::Candidate(commit),
        }))
    }

    fn reject(&self, failure: Failure, work: Option<Commit>) -> Judgement {
        let failure = self.shell.assignment.masked(failure);
        Judgement::Rejected(Rejection { failure, work, unasked: None })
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
}

fn empty_diff(left_out: &[String]) -> Failure {
    let summary = match left_out {
        [] => "the builder changed nothing".to_owned(),
        files => {
            format!("the builder changed nothing that is committed; left out: {}", listing(files))
        }
    };
    Failure::new(Cause::EmptyDiff, summary)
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
