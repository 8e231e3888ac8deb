//! What a change must keep to before any gate runs. These are checks of the real diff; the prompt
//! only tells the builder about them.

use agb_git::Mirror;
use agb_model::text::listing;
use agb_model::{Brief, Cause, Commit, Failure, Globs};
use anyhow::Result;

/// Holds `changed` to the rails and the scope of a clump.
pub(super) fn check_files(clump: &[Brief], changed: &[String]) -> Result<Option<Failure>> {
    let all = |globs: fn(&Brief) -> &[String]| {
        Globs::new(&clump.iter().flat_map(globs).cloned().collect::<Vec<_>>())
    };
    let (rails, scope) = (all(|brief| &brief.rails)?, all(|brief| &brief.scope)?);
    let is_unscoped = clump.iter().any(|brief| brief.scope.is_empty());
    let on_rails = changed.iter().filter(|path| rails.matches(path));
    let outside = changed.iter().filter(|path| !is_unscoped && !scope.matches(path));
    Ok(about(Cause::Rails, "changed files inside its rails", on_rails.cloned().collect()).or_else(
        || about(Cause::OutOfScope, "changed files outside its scope", outside.cloned().collect()),
    ))
}

pub(super) async fn check_markers(mirror: &Mirror, commit: &Commit) -> Result<Option<Failure>> {
    let files = mirror.files_with_conflict_markers(commit).await?;
    Ok(about(Cause::ConflictMarkers, "left conflict markers", files))
}

fn about(cause: Cause, what: &str, files: Vec<String>) -> Option<Failure> {
    let failure = Failure::new(cause, format!("{what}: {}", listing(&files)));
    (!files.is_empty()).then(|| failure.with_evidence(&files.join("\n")))
}
