//! The review of a commit by a fresh model that can change nothing. It is shown all of the diff, or
//! the commit does not pass.

use agb_model::text::listing;
use agb_model::{Cause, Evidence, Failure, Finding, Role};
use minijinja::context;

use super::{Attempt, answer};
use crate::fault::Result;
use crate::gates::Bench;
use crate::proof::{self, Change};

const MAX_PART_BYTES: usize = 120_000;
const MAX_PARTS: usize = 30;
const MAX_FINDINGS: usize = 40;

impl Attempt<'_> {
    pub(super) async fn review(
        &self,
        bench: &mut Bench<'_>,
        change: &Change,
        evidence: &mut Evidence,
    ) -> Result<Option<Failure>> {
        let (mirror, commit) = (bench.mirror(), evidence.commit.clone());
        let parts = parts(mirror.patches(&commit, proof::is_media).await?);
        if parts.len() > MAX_PARTS {
            let summary = format!(
                "its diff needs {} reviews to be seen whole, and the most is {MAX_PARTS}",
                parts.len()
            );
            return Ok(Some(Failure::new(Cause::TooLargeToReview, summary)));
        }
        // A CLI may load these by itself, so the reviewer has the base's, and the new ones as a diff.
        let others = change
            .paths()
            .filter(|path| !agb_model::paths::is_instructions(path))
            .cloned()
            .collect();
        let shell = bench.check_out(&mirror.with_only(&commit, others).await?).await?;
        let files = change.paths().take(200).cloned().collect::<Vec<_>>().join(", ");

        while evidence.reviews < self.task.standard.reviews {
            for (index, diff) in parts.iter().enumerate() {
                let test_changes = &evidence.test_changes;
                let values =
                    context! { diff, files, test_changes, part => index + 1, parts => parts.len() };
                let request = self.request(Role::Review, self.prompt("review", values)?);
                evidence.findings.extend(self.ask(&shell, request, answer::findings).await?);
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
    let grave = findings.iter().filter(|finding| finding.severity.must_be_fixed());
    let grave: Vec<_> =
        grave.map(|it| format!("{} in {}: {}", it.severity, it.file, it.claim)).collect();
    let failure =
        Failure::new(Cause::ReviewFindings, format!("its review found: {}", listing(&grave)));
    (!grave.is_empty()).then(|| failure.with_evidence(&grave.join("\n")))
}

/// A file's patch is cut only if it is too long for a part of its own, and then between lines if
/// it has any. What a terminal or a tokeniser might hide is spelt out.
fn parts(patches: Vec<(String, String)>) -> Vec<String> {
    let mut parts = vec![String::new()];
    for (path, patch) in patches {
        let (patch, mut heading) = (spelt_out(&patch), String::new());
        let mut rest = patch.as_str();
        while !rest.is_empty() {
            let most = &rest[..rest.floor_char_boundary(MAX_PART_BYTES)];
            let end = most.rfind('\n').filter(|_| most != rest).map_or(most.len(), |it| it + 1);
            let piece = heading + &rest[..end];
            match parts.last_mut() {
                Some(part) if part.is_empty() || part.len() + piece.len() <= MAX_PART_BYTES => {
                    *part += &piece
                }
                _ => parts.push(piece),
            }
            (rest, heading) = (&rest[end..], format!("(the patch of {path:?} goes on)\n"));
        }
    }
    parts
}

fn spelt_out(text: &str) -> String {
    let is_unseen = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
    };
    let mut spelt = String::new();
    for c in text.replace("\r\n", "\n").chars() {
        if is_unseen(c) { spelt.extend(c.escape_default()) } else { spelt.push(c) }
    }
    spelt
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_hold_every_byte_however_the_lines_fall() {
        let patches = [
            "+a\n".to_owned(),
            "+é\n".repeat(70_000),
            "é".repeat(130_000),
            "+\0\u{202e}\n".to_owned(),
        ];
        let parts = parts(patches.iter().map(|patch| ("f".to_owned(), patch.clone())).collect());
        assert!(parts.iter().all(|part| part.len() < MAX_PART_BYTES + 50));
        let whole = parts.concat().replace("(the patch of \"f\" goes on)\n", "");
        assert!(whole == patches[..3].concat() + "+\\u{0}\\u{202e}\n");
    }
}
