//! The operator's calls on the standing pipeline.

use agb_core::{Core, Trigger};
use agb_model::settings::{ProjectEntry, Settings};
use agb_model::{Identity, RepoId, RepoName, Source};
use agb_proto::v1;
use agb_tracker::{Bucket, Placed};
use anyhow::{Result, ensure};
use futures_util::future::join_all;
use tonic::Status;

use crate::project::ProjectContext;
use crate::tracker::reader::IssueCache;
use crate::tracker::scanner::Scanner;
use crate::{ServerContext, project, views};

fn projects(settings: &Settings, named: Option<&str>) -> Result<Vec<(RepoName, ProjectEntry)>> {
    let projects = project::listed(settings, named)?;
    ensure!(
        !projects.is_empty(),
        "agb.toml has no project to scan; add [projects.NAME] with its `repo` and `dispatch = true`"
    );
    Ok(projects)
}

pub(super) async fn scan(
    server: &ServerContext,
    request: v1::ScanRequest,
) -> Result<v1::ScanResponse> {
    let projects = projects(&server.settings().await?, request.project.as_deref())?;
    let repos: Vec<_> = projects.iter().filter_map(|(_, entry)| entry.repo_id()).collect();
    let wanted = repos.clone();
    let ask = server.driver.change(move |state| {
        let is_meant = |repo: &RepoId| wanted.contains(repo);
        (!state.is_closed).then(|| state.core.want_scans(Trigger::Command, is_meant))
    });
    let asked = ask.await?.ok_or_else(|| Status::unavailable("the coordinator is stopping"))?;
    let answer = server.driver.until(move |state| {
        let core = &state.core;
        let is_over = |repo| {
            core.settings().project(repo).is_none()
                || core.scans_of(repo).is_some_and(|scans| scans.has_ended_since(asked))
        };
        repos.iter().all(is_over).then(|| views::scanned_projects(core, 1, |it| repos.contains(it)))
    });
    Ok(v1::ScanResponse { projects: answer.await? })
}

pub(super) async fn preview(
    server: &ServerContext,
    request: v1::ScanRequest,
) -> Result<v1::ScanPreview> {
    let settings = server.settings().await?;
    let projects = projects(&settings, request.project.as_deref())?;
    let reads = projects
        .iter()
        .map(|(name, entry)| Scanner::preview(server, settings.clone(), name, entry.clone()));
    let (mut preview, mut all) = (v1::ScanPreview::default(), Vec::new());
    for ((name, _), found) in projects.iter().zip(join_all(reads).await) {
        match found {
            Ok(findings) => all.push(findings),
            Err(error) => _ = preview.errors.insert(name.to_string(), format!("{error:#}")),
        }
    }
    let forecasts = server.driver.read(|state| state.core.forecast(all)).await?;
    preview.tickets = forecasts.into_iter().filter_map(views::forecast).collect();
    Ok(preview)
}

pub(super) async fn frontier(
    server: &ServerContext,
    request: v1::GetFrontierRequest,
) -> Result<v1::Frontier> {
    Ok(views::frontier(placed(server, request).await?.1))
}

pub(super) async fn clumps(
    server: &ServerContext,
    request: v1::GetFrontierRequest,
) -> Result<v1::Clumps> {
    let (context, placed) = placed(server, request).await?;
    let mut spec = context.draft(Source::Burn, Identity::of_agb())?;
    let mirror = &server.repos.get(&context.id).await?.mirror;
    let tip = context.fetch(&spec, mirror).await?;
    Ok(views::clumps(placed, &*ProjectContext::layout(&mut spec, mirror, &tip).await?))
}

async fn placed(
    server: &ServerContext,
    request: v1::GetFrontierRequest,
) -> Result<(ProjectContext, Vec<Placed>)> {
    let settings = server.settings().await?;
    let (name, entry) =
        project::find(&settings, request.project.as_deref(), request.origin_url.as_deref())?;
    let context = ProjectContext::find(server, settings, &name, entry).await?;
    let (memory, mut issue_cache) = (context.memory(server).await?, IssueCache::default());
    let mut reader = context.reader(&memory, &mut issue_cache);
    let survey = reader.survey(context.pipeline.requires_blocker_statement()).await?;

    let placed = server.driver.read(move |state| {
        let placed = survey.entries.into_iter().map(|mut entry| {
            if let Some(machine) = state.core.claim_on(&entry.ticket.id) {
                entry.placed.bucket = Bucket::Excluded;
                entry.placed.reason = format!("it is claimed by {machine}");
            }
            entry.placed
        });
        placed.collect()
    });
    Ok((context, placed.await?))
}

pub(super) fn clear_breaker(core: &mut Core, named: Option<&str>) -> Result<Vec<String>> {
    let mut projects = project::listed(core.settings(), named)?;
    projects.retain(|(_, entry)| entry.repo_id().is_some_and(|repo| core.clear_breaker(&repo)));
    Ok(projects.into_iter().map(|(name, _)| name.to_string()).collect())
}
