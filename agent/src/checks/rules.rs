//! What a change must keep to, whatever its gates say. These are checks of the real diff; the prompt
//! only tells the builder about them.

use agb_git::Mirror;
use agb_model::diff::{MAX_PARTS, parts};
use agb_model::text::listing;
use agb_model::{Build, Cause, CheckPolicy, Commit, Failure, Globs};
use anyhow::Result;

use super::{Change, is_media};
use crate::gates::GateRunner;

/// Where a clump may change files.
pub(crate) struct Bounds {
    rails: Globs,
    /// This is `None` if any file may change.
    scope: Option<Globs>,
}

impl Bounds {
    pub(crate) fn of(build: &Build) -> Result<Self> {
        let rails: Vec<_> = build.clump.iter().flat_map(|brief| brief.rails.clone()).collect();
        let is_scoped = build.clump.iter().all(|brief| !brief.scope.is_empty());
        Ok(Self { rails: Globs::new(&rails)?, scope: is_scoped.then_some(build.scope()?) })
    }

    pub(crate) fn allow(&self, path: &str) -> bool {
        self.is_in_scope(path) && !self.rails.matches(path)
    }

    fn is_in_scope(&self, path: &str) -> bool {
        self.scope.as_ref().is_none_or(|scope| scope.matches(path))
    }
}

pub(super) async fn check(
    runner: &GateRunner<'_>,
    build: &Build,
    change: &Change,
) -> Result<Option<Failure>> {
    let mirror = runner.mirror();
    let bounds = Bounds::of(build)?;
    let on_rails = change.paths().filter(|path| bounds.rails.matches(path));
    let outside = change.paths().filter(|path| !bounds.is_in_scope(path));

    // Conflict markers count only in resumed work. Other work may add such lines on purpose, to a
    // test or a manual.
    let marked = match build.start {
        Some(_) => mirror.files_with_conflict_markers(&change.commit).await?,
        None => Vec::new(),
    };
    let allowed = Globs::new(&runner.task.check_policy.allow_secrets)?;
    let secrets = mirror.added_secrets(&change.commit, &runner.assignment.secrets).await?;
    let secrets = secrets.iter().filter(|(path, _)| !allowed.matches(path));

    let breaches: [(_, _, Vec<String>); 4] = [
        (Cause::Rails, "changed files inside its rails", on_rails.cloned().collect()),
        (Cause::OutOfScope, "changed files outside its scope", outside.cloned().collect()),
        (Cause::ConflictMarkers, "left conflict markers", marked),
        (
            Cause::Secret,
            "added what looks like a secret",
            secrets.map(|(path, kind)| format!("{kind} in {path}")).collect(),
        ),
    ];
    let breach = breaches.into_iter().find(|(.., files)| !files.is_empty());
    Ok(breach.map(|(cause, what, files)| {
        Failure::new(cause, format!("{what}: {}", listing(&files))).with_evidence(&files.join("\n"))
    }))
}

/// Refuses a commit that adds too much. Call this before anything reads or uploads the files.
pub(crate) async fn refuse_bulk(
    mirror: &Mirror,
    commit: &Commit,
    check_policy: &CheckPolicy,
) -> Result<Option<Failure>> {
    const MB: u64 = 1_000_000;
    let mut grown = mirror.growth(commit).await?;
    let limit = check_policy.max_added_mb();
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

/// Splits a commit's diff into the parts that a reviewer is shown, or refuses it for having too many.
pub(crate) async fn review_parts(
    mirror: &Mirror,
    commit: &Commit,
) -> Result<Result<Vec<String>, Failure>> {
    let parts = parts(mirror.patches(commit, is_media).await?);
    if parts.len() <= MAX_PARTS {
        return Ok(Ok(parts));
    }
    let summary = format!(
        "its diff needs {} reviews to be seen whole, and the most is {MAX_PARTS}",
        parts.len()
    );
    Ok(Err(Failure::new(Cause::TooLargeToReview, summary)))
}
