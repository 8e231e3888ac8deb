//! A review of the owner's own diff, through four lenses at once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use agb_git::Checkout;
use agb_model::{Finding, RepoId, Revision, Topic, answer, diff};
use agb_proto::v1;
use anyhow::{Result, anyhow, ensure};
use futures_util::future::join_all;
use minijinja::context;

use super::ad_hoc::AdHocGroup;
use crate::ServerContext;
use crate::project::checkout_setup;

const LENSES: [&str; 4] = ["correctness", "security", "tests", "contracts"];
const FILE_HEADING: &str = "diff --git ";
/// Two claims about one file are the same if they have this share of their words in common.
const MIN_SIMILARITY: f64 = 0.8;

pub(crate) async fn review(
    server: &Arc<ServerContext>,
    request: v1::ReviewRequest,
) -> Result<v1::ReviewReport> {
    let parts = diff::parts(patches(&request.diff));
    ensure!(
        parts.len() <= diff::MAX_PARTS,
        "the diff needs {} calls for each lens, and the limit is {}; review less of it",
        parts.len(),
        diff::MAX_PARTS
    );
    let checkout = Checkout::containing(Path::new(&request.checkout)).await?;
    let repo = RepoId::of_checkout(checkout.root());
    let mut group = AdHocGroup::open(server).await?;
    let mirror = &server.repos.get(&repo).await?.mirror;
    let settings = server.queries.settings().await?;
    let commit = checkout.copy_working_tree(mirror).await?;
    group.checkout_setup =
        checkout_setup::of_checkout(&settings, &checkout, mirror, &commit).await?;
    checkout.supply(mirror, &commit).await?;
    group.revision = Some(Revision { repo, commit });

    let mut found = Vec::new();
    let mut unanswered = BTreeMap::new();
    let readings = join_all(LENSES.map(|lens| read(&group, lens, &parts))).await;
    for (lens, (findings, error)) in LENSES.into_iter().zip(readings) {
        found.extend(findings.into_iter().map(|finding| (lens, finding)));
        unanswered.extend(error.map(|error| (lens.to_owned(), format!("{error:#}"))));
    }
    if found.is_empty() && unanswered.len() == LENSES.len() {
        return Err(anyhow!(unanswered.into_values().next().unwrap_or_default()));
    }
    let is_serious = found.iter().any(|(_, finding)| finding.severity.must_be_fixed());
    Ok(v1::ReviewReport {
        ok: !is_serious && unanswered.is_empty(),
        findings: merged(found),
        unanswered,
    })
}

/// Reviews each part through one lens. What was found before an error has been paid for, and is
/// kept.
async fn read(
    group: &AdHocGroup,
    lens: &str,
    parts: &[String],
) -> (Vec<Finding>, Option<anyhow::Error>) {
    let mut findings = Vec::new();
    for (part, diff) in (1..).zip(parts) {
        let values = context! { lens, diff, part, parts => parts.len() };
        match group.ask((Topic::Review, lens), values, answer::findings).await {
            Ok(found) => findings.extend(found),
            Err(error) => return (findings, Some(error)),
        }
    }
    (findings, None)
}

fn patches(diff: &str) -> Vec<(String, String)> {
    let mut patches = Vec::<(String, String)>::new();
    for line in diff.split_inclusive('\n') {
        match patches.last_mut().filter(|_| !line.starts_with(FILE_HEADING)) {
            Some((_, patch)) => *patch += line,
            None => {
                let path = line.rsplit_once(" b/").map_or(line, |(_, path)| path).trim_end();
                patches.push((path.to_owned(), line.to_owned()));
            }
        }
    }
    patches
}

/// Merges findings that are the same. The most severe of them stands for all.
fn merged(mut found: Vec<(&str, Finding)>) -> Vec<v1::ReviewFinding> {
    found.sort_by(|(_, a), (_, b)| (a.severity, &a.file).cmp(&(b.severity, &b.file)));
    let mut merged = Vec::<v1::ReviewFinding>::new();
    for (lens, Finding { severity, file, claim }) in found {
        let file = file.trim_start_matches("./").to_owned();
        let lens = lens.to_owned();
        match merged.iter_mut().find(|known| known.file == file && are_alike(&known.claim, &claim))
        {
            Some(same) if same.lenses.contains(&lens) => {}
            Some(same) => same.lenses.push(lens),
            None => merged.push(v1::ReviewFinding {
                severity: severity.into(),
                file,
                claim,
                lenses: vec![lens],
            }),
        }
    }
    merged
}

/// Claims that differ in a number or in a name from the code are about different places.
fn are_alike(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|claim| {
        let words = claim.split(|c: char| !c.is_alphanumeric() && !"_`".contains(c));
        words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect::<BTreeSet<_>>()
    });
    let is_plain = |word: &String| word.chars().all(char::is_alphabetic);
    a.symmetric_difference(&b).all(is_plain)
        && a.intersection(&b).count() as f64 >= MIN_SIMILARITY * a.union(&b).count() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_are_alike_unless_they_say_or_point_at_something_else() {
        let claim = "The loop in `total` reads one item past the end of the list, on line 12.";
        assert!(are_alike(
            claim,
            "the loop in `total` reads an item past the end of the list on line 12"
        ));
        for other in [
            &claim.replace("12", "40"),
            &claim.replace("total", "mean"),
            "The loop in `total` is never tested, on line 12.",
        ] {
            assert!(!are_alike(claim, other), "{other}");
        }
    }
}
