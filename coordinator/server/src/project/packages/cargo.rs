//! The test command of a cargo package or workspace.

use super::{Manifests, Suggestion};

const MANIFEST: &str = "Cargo.toml";

/// Returns the test command. A ticket may change any member, but by default cargo tests only a
/// workspace's root package or its `default-members`.
pub(in crate::project) fn test(base: &Manifests) -> Option<Suggestion> {
    let scope = if base.toml(MANIFEST)["workspace"].is_null() { "" } else { " --workspace" };
    base.has(MANIFEST).then(|| (format!("cargo test{scope} --no-fail-fast"), MANIFEST))
}
