//! The review of a commit by a fresh model whose changes are thrown away. It is shown all of the diff,
//! or the commit does not pass.

use std::collections::BTreeSet;

use agb_model::paths::is_instructions;
use agb_model::text::listing;
use agb_model::{Cause, Evidence, Failure, Finding, Role, answer};
use minijinja::context;

use super::Attempt;
use crate::checks::{self, Change};
use crate::fault::Result;

const MAX_FINDINGS: usize = 40;

impl Attempt<'_> {
    pub(super) async fn review(
        &self,
        change: &Change,
        evidence: &mut Evidence,
    ) -> Result<Option<Failure>> {
        let mirror = &self.workspace.mirror;
        let commit = evidence.commit.clone();
        let parts = match checks::review_parts(mirror, &commit).await? {
            Ok(parts) => parts,
            Err(failure) => return Ok(Some(failure)),
        };
        // A CLI may load files of instructions and settings by itself. So the reviewer's worktree
        // has the base's versions, and the new ones are shown only in the diff.
        let changed: BTreeSet<_> = change.paths().cloned().collect();
        let (as_on_base, others): (BTreeSet<_>, BTreeSet<_>) = changed
            .iter()
            .cloned()
            .partition(|path| is_instructions(path) || checks::is_cli_settings(path));
        let as_on_base: Vec<_> = as_on_base.iter().take(200).collect();
        let shown = mirror.with_only(&commit, others.clone()).await?;
        let concerned = &changed | &self.concerned(None);
        let knowledge = self.knowledge.prompt_context(&concerned, &others).await?;
        let lessons = self.lessons_for(&changed);
        let files = change.paths().take(200).cloned().collect::<Vec<_>>().join(", ");

        while evidence.reviews < self.task.check_policy.reviews {
            for (index, diff) in parts.iter().enumerate() {
                let Evidence { test_changes, consent, unexercised, changes_no_code, .. } =
                    &*evidence;
                let neutral_kind = evidence.kind.filter(|kind| kind.is_neutral());
                let values = context! {
                    diff, files, as_on_base, test_changes, consent, unexercised, changes_no_code,
                    neutral_kind, lessons, part => index + 1, parts => parts.len()
                };
                let prompt = self.prompt("review", &knowledge, values)?;
                let request = self.request(Role::Review, prompt, &knowledge, &others);
                evidence.findings.extend(self.ask(&shown, request, answer::findings).await?);
            }
            evidence.findings.sort_by(|a, b| {
                (a.severity, &a.file, &a.claim).cmp(&(b.severity, &b.file, &b.claim))
            });
            evidence.findings.dedup();
            evidence.findings.truncate(MAX_FINDINGS);
            if let Some(failure) = objection(&evidence.findings) {
                evidence.reviews = 0;
                return Ok(Some(failure));
            }
            evidence.reviews += 1;
        }
        Ok(None)
    }
}

fn objection(findings: &[Finding]) -> Option<Failure> {
    let blocking = findings.iter().filter(|finding| finding.severity.must_be_fixed());
    let blocking: Vec<_> = blocking
        .map(|finding| format!("{} in {}: {}", finding.severity, finding.file, finding.claim))
        .collect();
    let failure =
        Failure::new(Cause::ReviewFindings, format!("its review found: {}", listing(&blocking)));
    (!blocking.is_empty()).then(|| failure.with_evidence(&blocking.join("\n")))
}
