//! A ticket's change as a person reads it: all of it, or what is new since they last looked.

use agb_git::Mirror;
use agb_model::paths::is_lockfile;
use agb_model::text::printable;
use agb_model::{Commit, Globs};
use agb_proto::v1;
use anyhow::{Context, Result};

use crate::ServerContext;
use crate::driver::queries::DiffSource;

const MAX_DIFF_BYTES: usize = 512 << 10;

pub(super) async fn diff(server: &ServerContext, request: v1::GetDiffRequest) -> Result<v1::Diff> {
    let DiffSource { repo, head, fork_point, change, seen_before, mut generated } =
        server.queries.diff_source(request.ticket).await?;
    let mirror = &server.repos.get(&repo).await?.mirror;
    let unreadable = || format!("could not read {}", change.short());
    let base = mirror.parent_of(&change).await.with_context(unreadable)?;
    let news = match seen_before.filter(|_| request.since_seen) {
        Some(seen) if mirror.has(&seen).await? => {
            Some(news_since(&seen, &change, &base, mirror).await?)
        }
        _ => None,
    };
    let patches = mirror.patches(news.as_ref().unwrap_or(&change), |_| true).await;

    // The base says what is generated, so that a change cannot have its own code folded away.
    let attributes = mirror.read_file(&base, ".gitattributes").await?.unwrap_or_default();
    generated.extend(attributes.lines().filter_map(generated_pattern));
    let generated = Globs::new(&generated)?;
    let file = |(path, patch): (String, String)| v1::FileDiff {
        is_generated: is_lockfile(&path) || generated.matches(&path),
        path: printable(&path),
        patch,
    };
    let mut files: Vec<_> = patches.with_context(unreadable)?.into_iter().map(file).collect();
    files.sort_by_key(|file| file.is_generated);

    let mut diff = v1::Diff {
        commit: head.into(),
        base: fork_point.map(Into::into),
        is_since_seen: news.is_some(),
        ..Default::default()
    };
    let mut bytes_left = MAX_DIFF_BYTES;
    for file in files {
        if file.patch.len() <= bytes_left {
            bytes_left -= file.patch.len();
            diff.files.push(file);
        } else {
            diff.left_out.push(file.path);
        }
    }
    Ok(diff)
}

/// Returns a commit whose diff turns the change `seen` into `change`, with nothing of how the base has
/// moved. A file in which `seen` conflicts with `base` shows all of its change.
async fn news_since(
    seen: &Commit,
    change: &Commit,
    base: &Commit,
    mirror: &Mirror,
) -> Result<Commit> {
    let (seen, _) = mirror.rebase_clean_files(seen, base).await?;
    mirror.copy(change, &mirror.tree_of(change).await?, &seen).await
}

/// The glob of a line of `.gitattributes` that marks files as generated, as forges read it.
fn generated_pattern(line: &str) -> Option<String> {
    let mut words = line.split_whitespace();
    let pattern = words.next().filter(|pattern| !pattern.starts_with('#'))?;
    let is_marked =
        words.any(|word| ["linguist-generated", "linguist-generated=true"].contains(&word));
    let glob = match pattern.contains('/') {
        true => pattern.trim_start_matches('/').to_owned(),
        false => format!("**/{pattern}"),
    };
    (is_marked && Globs::new(std::slice::from_ref(&glob)).is_ok()).then_some(glob)
}
