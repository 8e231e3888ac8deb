//! `agbctl lessons` and `agbctl auto`.

use std::collections::BTreeSet;
use std::path::Path;

use agb_core::{Input, Lesson, LessonSource};
use agb_git::{Checkout, Snapshot};
use agb_model::text::{listing, one_line};
use agb_model::{Advice, ChangeKind, Globs, Identity, RepoId, Secrets, Source};
use agb_proto::v1;
use anyhow::{Context, Result, bail, ensure};

use crate::clock::now;
use crate::project::{self, ProjectContext};
use crate::{ServerContext, views};

pub(crate) async fn list_lessons(
    server: &ServerContext,
    request: v1::ListLessonsRequest,
) -> Result<v1::LessonList> {
    let wanted = named_repo(server, request.project).await?;
    let mut lessons: Vec<_> =
        server.queries.lessons().await?.into_iter().map(|kept| kept.lesson).collect();
    lessons.retain(|lesson| wanted.as_ref().is_none_or(|repo| lesson.repo == *repo));
    lessons.sort_by(|first, second| first.repo_name.cmp(&second.repo_name));
    Ok(v1::LessonList { lessons: lessons.iter().map(views::lesson).collect() })
}

pub(crate) async fn add_lesson(
    server: &ServerContext,
    v1::AddLessonRequest { repo, text, files }: v1::AddLessonRequest,
) -> Result<v1::LessonView> {
    let text = one_line(&text, Advice::MAX_CHARS + 1);
    ensure!(!text.is_empty(), "the text is empty; say what a model should know");
    ensure!(
        text.chars().count() <= Advice::MAX_CHARS,
        "a lesson may have up to {} characters; a longer one belongs in AGENTS.md",
        Advice::MAX_CHARS
    );
    ensure!(
        files.len() <= Advice::MAX_FILES,
        "a lesson may name up to {} files or globs",
        Advice::MAX_FILES
    );
    if let Some(kind) = Secrets::default().added(b"", text.as_bytes()) {
        bail!("the text has {kind}, which would be sent to models");
    }
    let files: Vec<_> =
        files.iter().map(|file| file.trim().trim_start_matches("./").to_owned()).collect();
    Globs::new(&files)?;

    let (id, name, known) = find_repo(server, repo.unwrap_or_default()).await?;
    let known: BTreeSet<_> = known.into_iter().collect();
    let matches_nothing = |file: &&String| {
        !Advice { text: String::new(), files: vec![(*file).clone()] }.concerns(&known)
    };
    let unknown: Vec<_> = files.iter().filter(matches_nothing).collect();
    ensure!(
        unknown.is_empty(),
        "{name} has no file like {}; paths start at the repository's root",
        listing(&unknown)
    );

    let lesson = Lesson::new(id, name, Advice { text, files }, LessonSource::Owner, now());
    let view = views::lesson(&lesson);
    server.driver.change(Input::AddLesson(Box::new(lesson))).await?;
    Ok(view)
}

/// Returns a repository's id, its name and the files of its base.
async fn find_repo(
    server: &ServerContext,
    choice: v1::RepoChoice,
) -> Result<(RepoId, String, Vec<String>)> {
    let Some(path) = choice.checkout else {
        let context = find_project(server, choice).await?;
        let mirror = &server.repos.get(&context.id).await?.mirror;
        let tip = context.fetch(&context.draft(Source::Burn, Identity::of_agb())?, mirror).await?;
        return Ok((context.id, context.project.repo.to_string(), mirror.files(&tip).await?));
    };
    let checkout = Checkout::at(Path::new(&path)).await?;
    Ok((RepoId::of_checkout(checkout.root()), path, Snapshot::of_head(&checkout).files().await?))
}

pub(super) async fn find_project(
    server: &ServerContext,
    choice: v1::RepoChoice,
) -> Result<ProjectContext> {
    let settings = server.queries.settings().await?;
    let (name, entry) =
        project::find(&settings, choice.project.as_deref(), choice.origin_url.as_deref())?;
    ProjectContext::find(server, settings, &name, entry).await
}

pub(crate) async fn forget_lessons(
    server: &ServerContext,
    request: v1::ForgetLessonsRequest,
) -> Result<v1::LessonList> {
    let all: Vec<_> = server.queries.lessons().await?.into_iter().map(|kept| kept.lesson).collect();
    let named = with_ids(&all, &request.ids)?;
    server
        .driver
        .change(Input::ForgetLessons(named.iter().map(|lesson| lesson.id.clone()).collect()))
        .await?;
    Ok(v1::LessonList { lessons: named.into_iter().map(views::lesson).collect() })
}

/// Returns the lessons that have these ids, each once. It is an error if any id is that of none.
pub(super) fn with_ids<'a>(lessons: &'a [Lesson], ids: &[String]) -> Result<Vec<&'a Lesson>> {
    let is_its = |id: &String, lesson: &Lesson| lesson.id.eq_ignore_ascii_case(id.trim());
    if let Some(id) = ids.iter().find(|id| !lessons.iter().any(|lesson| is_its(id, lesson))) {
        bail!("there is no lesson {:?}; `agbctl lessons` lists them", one_line(id, 100));
    }
    Ok(lessons.iter().filter(|lesson| ids.iter().any(|id| is_its(id, lesson))).collect())
}

pub(crate) async fn list_auto_stops(server: &ServerContext) -> Result<v1::AutoStops> {
    Ok(v1::AutoStops {
        stops: server.queries.auto_stops().await?.iter().map(views::auto_stop).collect(),
    })
}

pub(crate) async fn resume_auto(
    server: &ServerContext,
    request: v1::ResumeAutoRequest,
) -> Result<v1::AutoStops> {
    let wanted = named_repo(server, request.project).await?;
    let parse = |word: String| {
        ChangeKind::from_word(&word).with_context(|| {
            format!(
                "{:?} is no kind of ticket; they are {}",
                one_line(&word, 100),
                ChangeKind::WORDS.join(", ")
            )
        })
    };
    let kind = request.kind.map(parse).transpose()?;
    let mut stops = server.queries.auto_stops().await?;
    stops.retain(|stop| {
        wanted.as_ref().is_none_or(|repo| stop.repo == *repo)
            && kind.is_none_or(|kind| stop.kind == kind)
    });
    for stop in &stops {
        server
            .driver
            .change(Input::ResumeAuto { repo: stop.repo.clone(), kind: stop.kind })
            .await?;
    }
    Ok(v1::AutoStops { stops: stops.iter().map(views::auto_stop).collect() })
}

/// A project on github.com needs no entry, so a name that has none must be one that agb has learnt of.
async fn named_repo(server: &ServerContext, named: Option<String>) -> Result<Option<RepoId>> {
    let Some(named) = named else { return Ok(None) };
    let settings = server.queries.settings().await?;
    let (name, entry) = project::find(&settings, Some(&named), None)?;
    let id = RepoId::of_project(entry.api_url(), &name);
    let is_known = settings.projects.values().any(|entry| entry.repo.as_ref() == Some(&name))
        || server.queries.lessons().await?.iter().any(|kept| kept.lesson.repo == id)
        || server.queries.auto_stops().await?.iter().any(|stop| stop.repo == id);
    ensure!(is_known, "{name} is not in agb.toml, and agb has learnt nothing about it");
    Ok(Some(id))
}
