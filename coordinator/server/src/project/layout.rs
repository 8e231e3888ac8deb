//! Reading a commit's layout: what its AGENTS.md declares, and the includes that follow from that.

use agb_git::Snapshot;
use agb_layout::{Declaration, Layout};
use agb_model::CheckPolicy;
use anyhow::{Context, Result};

/// One of these is often only a link to the other.
const GUIDES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

/// Adds what the repository says of generated files to `check_policy`. A generator that the policy
/// has already is kept.
pub(crate) async fn declared(
    snapshot: &Snapshot,
    check_policy: &mut CheckPolicy,
) -> Result<Declaration> {
    let guides = snapshot.lines("", &GUIDES).await?;
    let mut found = guides.iter().filter_map(|(name, text)| {
        Declaration::parse(text)
            .with_context(|| format!("the repository's {name} is unclear"))
            .transpose()
    });
    let declaration = found.next().transpose()?.unwrap_or_default();
    check_policy.generator = check_policy.generator.take().or(declaration.generator.clone());
    check_policy.generated.extend(declaration.generated.iter().cloned());
    Ok(declaration)
}

/// Does what [`declared`] does, and also returns the layout.
pub(crate) async fn read(snapshot: &Snapshot, check_policy: &mut CheckPolicy) -> Result<Layout> {
    let includes = declared(snapshot, check_policy).await?.includes;
    let (files, sources) = match includes.search() {
        Some((text, globs)) => (snapshot.files().await?, snapshot.lines(text, globs).await?),
        None => Default::default(),
    };
    let generated = check_policy.generated.clone();
    let build = move || Layout::new(&includes, &generated, &files.into_iter().collect(), &sources);
    Ok(tokio::task::spawn_blocking(build).await?)
}
