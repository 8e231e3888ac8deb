//! What a change must keep to before any gate runs. These are checks of the real diff; the prompt
//! only tells the builder about them.

use agb_model::text::listing;
use agb_model::{Brief, Build, Cause, Failure, Globs};
use anyhow::Result;

use super::Change;
use crate::gates::GateRunner;

pub(super) async fn check(
    runner: &GateRunner<'_>,
    build: &Build,
    change: &Change,
) -> Result<Option<Failure>> {
    let mirror = runner.mirror();
    let clump = &build.clump;
    let all = |globs: fn(&Brief) -> &[String]| {
        Globs::new(&clump.iter().flat_map(globs).cloned().collect::<Vec<_>>())
    };
    let rails = all(|brief| &brief.rails)?;
    let scope = all(|brief| &brief.scope)?;
    let is_unscoped = clump.iter().any(|brief| brief.scope.is_empty());
    let on_rails = change.paths().filter(|path| rails.matches(path));
    let outside = change.paths().filter(|path| !is_unscoped && !scope.matches(path));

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
