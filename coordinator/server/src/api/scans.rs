//! The operator's calls that scan a project, or show what a scan would find.

use std::collections::BTreeSet;

use agb_model::settings::{ProjectEntry, Settings};
use agb_model::{Identity, RepoName, Source};
use agb_proto::v1;
use agb_tracker::{Bucket, FrontierEntry};
use anyhow::{Result, ensure};
use futures_util::future::join_all;

use crate::driver::changes::RequestScans;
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
    let projects = projects(&server.queries.settings().await?, request.project.as_deref())?;
    let repos: BTreeSet<_> = projects.iter().filter_map(|(_, entry)| entry.repo_id()).collect();
    let after = server.driver.change(RequestScans(repos.clone())).await?;
    Ok(server.queries.wait_for_scans(repos, after).await?)
}

pub(super) async fn preview(
    server: &ServerContext,
    request: v1::ScanRequest,
) -> Result<v1::ScanPreview> {
    let settings = server.queries.settings().await?;
    let projects = projects(&settings, request.project.as_deref())?;
    let reads = projects
        .iter()
        .map(|(name, entry)| Scanner::preview(server, settings.clone(), name, entry.clone()));
    let mut preview = v1::ScanPreview::default();
    let mut results = Vec::new();
    for ((name, _), found) in projects.iter().zip(join_all(reads).await) {
        match found {
            Ok(result) => results.push(result),
            Err(error) => _ = preview.errors.insert(name.to_string(), format!("{error:#}")),
        }
    }
    let forecasts = server.queries.forecast(results).await?;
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

/// Reads a project's labelled issues from its forge, and sorts each into its bucket.
async fn placed(
    server: &ServerContext,
    request: v1::GetFrontierRequest,
) -> Result<(ProjectContext, Vec<FrontierEntry>)> {
    let settings = server.queries.settings().await?;
    let (name, entry) =
        project::find(&settings, request.project.as_deref(), request.origin_url.as_deref())?;
    let context = ProjectContext::find(server, settings, &name, entry).await?;
    let known_issues = context.known_issues(server).await?;
    let mut issue_cache = IssueCache::default();
    let mut reader = context.reader(&known_issues, &mut issue_cache);
    let survey = reader.survey(context.pipeline.requires_blocker_statement()).await?;

    let tickets = survey.entries.iter().map(|entry| entry.ticket.id.clone()).collect();
    let claims = server.queries.claims(tickets).await?;
    let placed = survey.entries.into_iter().map(|mut entry| {
        if let Some(machine) = claims.get(&entry.ticket.id) {
            entry.placed.bucket = Bucket::Excluded;
            entry.placed.reason = format!("it is claimed by {machine}");
        }
        entry.placed
    });
    Ok((context, placed.collect()))
}
