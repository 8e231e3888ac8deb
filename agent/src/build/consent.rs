//! What only a person can allow is put to the builder once. If it stands, it goes to the owner with
//! the builder's reason and the diff.

use agb_model::text::excerpt;
use agb_model::{Build, Cause, Commit, Consent, ConsentItem, Failure};

use super::Attempt;
use super::judge::Rejection;
use crate::checks::{self, Checked};
use crate::fault::{Fault, Result};
use crate::provider::Answer;

/// What the builder has been asked to undo or to explain, and what it has said.
#[derive(Default)]
pub(super) struct Justification {
    /// This is `None` until it has been asked.
    asked_about: Option<Vec<ConsentItem>>,
    is_answered: bool,
    reason: String,
    /// Its answer in a later round, if there has been one.
    later_answer: String,
}

impl Justification {
    /// An earlier attempt may have put the question already.
    pub(super) fn resume(build: &Build) -> Self {
        match build.consent.clone().filter(|consent| consent.given_by.is_none()) {
            Some(Consent { items, reason, .. }) => {
                Self { asked_about: Some(items), is_answered: true, reason, ..Self::default() }
            }
            // An owner who allows one round wants no second call, so the first answer must do.
            None if build.rounds == 1 => {
                Self { asked_about: Some(Vec::new()), is_answered: true, ..Self::default() }
            }
            None => Self::default(),
        }
    }

    pub(super) fn ask(&mut self, items: Vec<ConsentItem>) {
        self.asked_about = Some(items);
    }

    /// Takes a builder's answer, and returns whether it is the one to that question.
    pub(super) fn record_answer(&mut self, answer: &str) -> bool {
        let is_reason = self.asked_about.is_some() && !self.is_answered;
        self.is_answered |= is_reason;
        let place = if is_reason { &mut self.reason } else { &mut self.later_answer };
        answer.trim().clone_into(place);
        is_reason
    }

    /// Returns the builder's reason for `items`, or `None` if it has yet to be asked.
    fn reason_for(&self, items: &[ConsentItem]) -> Option<String> {
        let asked = self.asked_about.as_ref()?;
        let has_more = items.iter().any(|item| asked.iter().all(|known| known.what != item.what));
        let later = if has_more { &self.later_answer } else { "" };
        Some(format!("{}\n\n{later}", self.reason).trim().to_owned())
    }
}

/// Puts the question to the builder.
pub(super) fn question(checked: &Checked) -> Failure {
    let Checked { consent_items: items, consent_detail, .. } = checked;
    let list: String = items.iter().map(|item| format!("- {}\n", item.what)).collect();
    let summary = Consent { items: items.clone(), ..Consent::default() }.summary();
    let evidence = format!("{consent_detail}\n{list}");
    Failure::new(Cause::NeedsConsent, summary).with_evidence(evidence.trim_start())
}

impl Attempt<'_> {
    /// Returns the answer of a builder's call. If it has failed on that question, the work that was
    /// finished before it stands, with no reason.
    pub(super) async fn keep_work_if_unanswered(
        &self,
        called: Result<Answer>,
        last: Option<&Rejection>,
    ) -> Result<Answer> {
        match (called, last) {
            (Err(Fault(failure)), Some(Rejection { unasked: Some(_), work: Some(work), .. }))
                if matches!(failure.cause, Cause::BuilderFailed | Cause::CallTimedOut) =>
            {
                self.shell.assignment.log_note(failure);
                self.shell.worktree.stage(&self.base, work).await?;
                Ok(Answer::default())
            }
            (called, _) => called,
        }
    }

    /// Returns the consent that `items` of `commit` have or need. It is `None` if the builder must be
    /// asked first.
    pub(super) async fn consent_for(
        &self,
        commit: &Commit,
        items: &[ConsentItem],
        justification: &Justification,
    ) -> Result<Option<Consent>> {
        if let Some(given) = self.build.consent.as_ref().filter(|earlier| earlier.covers(items)) {
            return Ok(Some(given.clone()));
        }
        let Some(reason) = justification.reason_for(items) else { return Ok(None) };
        let secrets = &self.shell.assignment.secrets;
        Ok(Some(Consent {
            items: items.to_vec(),
            reason: excerpt(&secrets.mask(&reason), Consent::MAX_REASON_BYTES),
            diff: secrets.mask(&self.diff_for(commit, items).await?),
            given_by: None,
        }))
    }

    /// Returns as much of the diff as fits, starting with the files that `items` name.
    async fn diff_for(&self, commit: &Commit, items: &[ConsentItem]) -> Result<String> {
        const REST: &str =
            "\n[The diff goes on. The dashboard and `agbctl why` lead to all of it.]\n";
        let mut patches = self.workspace.mirror.patches(commit, checks::is_media).await?;
        patches.sort_by_key(|(path, _)| !items.iter().any(|item| item.what.contains(path)));
        let diff: String = patches.into_iter().map(|(_, patch)| patch).collect();
        let room = Consent::MAX_DIFF_BYTES - REST.len();
        Ok(excerpt(&diff, room) + if diff.len() > room { REST } else { "" })
    }
}
