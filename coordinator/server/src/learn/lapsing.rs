//! A lesson lapses when the base has none of its files any more, or when the project's own guide has
//! come to say it.

use std::collections::BTreeSet;

use agb_core::{Input, Lesson};
use agb_git::{Checkout, Mirror, Snapshot};
use agb_model::paths::SHARED_GUIDE;
use agb_model::{Commit, Destination, GivenLesson, RepoId, RunSpec, TicketId};
use anyhow::Result;

use crate::driver::queries::KeptLesson;
use crate::{ServerContext, project};

/// Returns the lessons that a build of `ticket` may be given, on a base that is at `tip`.
pub(crate) async fn lessons_for_build(
    server: &ServerContext,
    ticket: &TicketId,
    run: &RunSpec,
    kept: Vec<KeptLesson>,
    (mirror, tip): (&Mirror, &Commit),
) -> Result<Vec<GivenLesson>> {
    let repo = run.destination.repo_id();
    let (own, others): (Vec<_>, Vec<_>) =
        kept.into_iter().partition(|kept| kept.lesson.repo == repo);
    let mut lessons = drop_lapsed(server, own, mirror, tip).await?;
    if !others.is_empty()
        && let Some(project) = project_of_checkout(server, &run.destination).await
    {
        lessons.extend(
            others.into_iter().map(|kept| kept.lesson).filter(|lesson| lesson.repo == project),
        );
    }
    lessons.retain(|lesson| lesson.source.ticket() != Some(ticket));
    let given =
        |Lesson { id, advice, source, .. }| GivenLesson { id, advice, source: source.to_string() };
    Ok(lessons.into_iter().map(given).collect())
}

/// A plan that runs in a project's checkout gets that project's lessons too.
async fn project_of_checkout(server: &ServerContext, destination: &Destination) -> Option<RepoId> {
    let Destination::Checkout { path, .. } = destination else { return None };
    let origin = Checkout::at(path).await.ok()?.origin_url().await.ok()??;
    project::Origin::of(&origin)?;
    let settings = server.queries.settings().await.ok()?;
    let (name, entry) = project::find(&settings, None, Some(&origin)).ok()?;
    Some(RepoId::of_project(entry.api_url(), &name))
}

/// Forgets those of one repository's lessons that have lapsed at `tip`, and returns the others. They
/// must have been read before `tip` was, or a file that has just landed would seem to be gone.
pub(crate) async fn drop_lapsed(
    server: &ServerContext,
    kept: Vec<KeptLesson>,
    mirror: &Mirror,
    tip: &Commit,
) -> Result<Vec<Lesson>> {
    if kept.is_empty() {
        return Ok(Vec::new());
    }
    let files: BTreeSet<_> = mirror.files(tip).await?.into_iter().collect();
    let guide =
        if files.contains(SHARED_GUIDE) { guide_at(mirror, tip).await? } else { String::new() };
    let guide = guide.split_whitespace().collect::<Vec<_>>().join(" ");
    let has_lapsed = |KeptLesson { lesson, awaits_landing }: &KeptLesson| {
        let advice = &lesson.advice;
        let has_code =
            advice.files.iter().any(|file| files.contains(file)) || advice.concerns(&files);
        !(has_code || *awaits_landing) || guide.contains(&advice.text)
    };
    let (lapsed, live): (Vec<_>, Vec<_>) = kept.into_iter().partition(has_lapsed);
    if !lapsed.is_empty() {
        let ids = lapsed.into_iter().map(|kept| kept.lesson.id).collect();
        // A standby may not change anything, and its primary will find the same.
        _ = server.driver.change(Input::ForgetLessons(ids)).await;
    }
    Ok(live.into_iter().map(|kept| kept.lesson).collect())
}

/// The text of a commit's AGENTS.md. It is empty if there is none.
pub(super) async fn guide_at(mirror: &Mirror, commit: &Commit) -> Result<String> {
    let mut found = Snapshot::of(mirror, commit).read_through_links(&[SHARED_GUIDE]).await?;
    Ok(found.pop().map(|(_, text)| text).unwrap_or_default())
}
