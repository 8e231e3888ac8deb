//! Reading a commit's layout: what its guides declare, and the includes that follow from that.

use agb_git::Snapshot;
use agb_layout::{Declaration, Includes, Layout};
use agb_model::CheckPolicy;
use agb_model::paths::guide_names;
use anyhow::{Context, Result};

/// Returns what the first guide that has a declaration says. The guides at the root come before
/// those in a CLI's folder.
async fn first_declaration(snapshot: &Snapshot) -> Result<Option<Declaration>> {
    let mut names = guide_names();
    names.sort_by_key(|name| name.contains('/'));
    for (name, text) in snapshot.read_through_links(&names).await? {
        let declaration = Declaration::parse(&text)
            .with_context(|| format!("the repository's {name} is unclear"))?;
        if declaration.is_some() {
            return Ok(declaration);
        }
    }
    Ok(None)
}

/// Adds what the repository says of generated files to `check_policy`. A generator that the policy
/// has already is kept.
pub(crate) async fn declared(
    snapshot: &Snapshot,
    check_policy: &mut CheckPolicy,
) -> Result<Declaration> {
    let declaration = first_declaration(snapshot).await?.unwrap_or_default();
    check_policy.generator = check_policy.generator.take().or(declaration.generator.clone());
    check_policy.generated.extend(declaration.generated.iter().cloned());
    Ok(declaration)
}

/// Does what [`declared`] does, and also returns the layout.
pub(crate) async fn read(snapshot: &Snapshot, check_policy: &mut CheckPolicy) -> Result<Layout> {
    let includes = declared(snapshot, check_policy).await?.includes;
    let (files, sources) = match includes.search() {
        Some((text, globs)) => (snapshot.files().await?, snapshot.lines(text, globs).await?),
        None if matches!(includes, Includes::Undeclared) => {
            (snapshot.files().await?, Default::default())
        }
        None => Default::default(),
    };
    let generated = check_policy.generated.clone();
    let build = move || Layout::new(&includes, &generated, &files.into_iter().collect(), &sources);
    Ok(tokio::task::spawn_blocking(build).await?)
}
