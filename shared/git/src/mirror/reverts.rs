//! Finding the commits that undo others. Git's and the forges' messages say so, and a revert that was
//! made or worded by hand shows in its diff.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use agb_model::Commit;
use agb_model::text::pattern;
use anyhow::Result;
use git2::{DiffOptions, Oid, Repository};
use regex::Regex;

use super::changes::differences;
use super::history::lossy;
use super::trees::{self, Difference};
use super::{Mirror, oid};

/// The most commits that one search looks at.
const MAX_COMMITS: usize = 5000;

static NAMED_COMMIT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\breverts commit\s+([0-9a-f]{7,40})\b"));
/// Matches the body of a pull request that GitHub's button opens, and the subject that names a squash.
static NAMED_PULL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?m)^(?:Reverts [\w./-]*#(\d+)\s*$|Revert ".*\(#(\d+)\)")"#));

struct Merge<'r> {
    commit: git2::Commit<'r>,
    pull: u64,
    differences: Vec<Difference>,
}

impl Mirror {
    /// Returns those of `merges` that are undone in the history of `tip`, each with the commit that
    /// does it. A merge comes with the number of its pull request. The history of `since` is not searched.
    pub async fn reverts_of(
        &self,
        merges: Vec<(Commit, u64)>,
        tip: &Commit,
        since: &Commit,
    ) -> Result<BTreeMap<Commit, Commit>> {
        let (tip, since) = (oid(tip.as_str())?, oid(since.as_str())?);
        self.with_repo(move |repo| {
            // A merge may be gone, after the base was rewritten.
            let read = |(commit, pull): (Commit, u64)| {
                let commit = repo.find_commit(oid(commit.as_str()).ok()?).ok()?;
                Some(Merge { differences: differences(repo, &commit).ok()?, commit, pull })
            };
            let merges: Vec<_> = merges.into_iter().filter_map(read).collect();
            let mut walk = repo.revwalk()?;
            walk.push(tip)?;
            walk.hide(since)?;
            let mut reverts = BTreeMap::new();
            for later in walk.take(MAX_COMMITS) {
                let later = repo.find_commit(later?)?;
                for merged in undone_by(&later, &merges, repo)? {
                    reverts.insert(merged.to_string().parse()?, later.id().to_string().parse()?);
                }
            }
            Ok(reverts)
        })
        .await
    }
}

fn undone_by(later: &git2::Commit, merges: &[Merge], repo: &Repository) -> Result<Vec<Oid>> {
    let message = lossy(later.message_bytes());
    let commits: Vec<_> =
        NAMED_COMMIT.captures_iter(&message).map(|found| found.extract::<1>().1[0]).collect();
    let pulls: Vec<_> =
        NAMED_PULL.captures_iter(&message).map(|found| found.extract::<1>().1[0]).collect();
    let changed = differences(repo, later).unwrap_or_default();
    let mut undone = Vec::new();
    for Merge { commit, pull, differences } in merges {
        // After a merge commit, people also revert the pull request's own head.
        let mut ids = commit.parent_ids().skip(1).chain([commit.id()]);
        let is_named = pulls.iter().any(|named| named.parse() == Ok(*pull))
            || !commits.is_empty()
                && ids.any(|id| commits.iter().any(|named| id.to_string().starts_with(named)));
        if (is_named || is_inverse(&changed, differences, repo)?)
            && repo.graph_descendant_of(later.id(), commit.id())?
        {
            undone.push(commit.id());
        }
    }
    Ok(undone)
}

/// Whether `later` removes the very lines that `earlier` adds, and adds those that it removes.
fn is_inverse(later: &[Difference], earlier: &[Difference], repo: &Repository) -> Result<bool> {
    let paths = |differences| <[Difference]>::iter(differences).map(|difference| &difference.path);
    if later.is_empty() || !paths(later).eq(paths(earlier)) {
        return Ok(false);
    }
    let swapped = |Difference { path, old, new }: &Difference| Difference {
        path: path.clone(),
        old: *new,
        new: *old,
    };
    let inverse: Vec<_> = earlier.iter().map(swapped).collect();
    let lines = changed_lines(later, repo)?;
    Ok(!lines.is_empty() && lines == changed_lines(&inverse, repo)?)
}

/// The lines that are added and removed, wherever in their files they are.
fn changed_lines(differences: &[Difference], repo: &Repository) -> Result<Vec<u8>> {
    let mut options = DiffOptions::new();
    let diff = trees::diff(repo, differences, options.context_lines(0).force_text(true))?;
    let mut lines = Vec::new();
    diff.print(git2::DiffFormat::Patch, |_, _, line| {
        if matches!(line.origin(), '+' | '-') {
            lines.extend([line.origin() as u8].iter().chain(line.content()));
        }
        true
    })?;
    Ok(lines)
}
