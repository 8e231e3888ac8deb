//! The operator's calls that scan a project, or show what a scan would find.

use std::collections::{BTreeMap, BTreeSet};

use agb_core::Obstacle;
use agb_model::settings::{ProjectEntry, Settings};
use agb_model::text::listing;
use agb_model::{Identity, RepoName, Source, TicketId};
use agb_proto::v1;
use agb_tracker::{Bucket, FrontierEntry};
use anyhow::{Result, ensure};
use futures_util::future::join_all;

use crate::driver::changes::RequestScans;
use crate::driver::queries::FrontierFacts;
use crate::project::ProjectContext;
use crate::tracker::reader::{Depth, IssueCache, SurveyedIssue};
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
    let mut reader = context.reader(&known_issues, &mut issue_cache)?;
    let survey = reader.survey(context.pipeline.requires_blocker_statement(), Depth::All).await?;

    let max_depth = context.pipeline.policy(&Source::Burn).max_stack_depth;
    let tickets = survey.entries.iter().map(|entry| entry.ticket.id.clone()).collect();
    let known = server.queries.frontier_facts(tickets, max_depth).await?;
    let placed = survey.entries.into_iter().map(|entry| with_facts(entry, &known, max_depth));
    Ok((context, placed.collect()))
}

/// Adds what only the core knows to what the tracker says of an issue.
fn with_facts(
    entry: SurveyedIssue,
    known: &BTreeMap<TicketId, FrontierFacts>,
    max_depth: u32,
) -> FrontierEntry {
    let SurveyedIssue { mut placed, ticket, obstacle, blockers, .. } = entry;
    let facts = known.get(&ticket.id).cloned().unwrap_or_default();
    let mut lowers = facts.rests_on;
    let is_in_review = matches!(obstacle, Some(Obstacle::InReview(_)));
    if let Some(machine) = facts.claim {
        placed.bucket = Bucket::Excluded;
        placed.reason = format!("it is claimed by {machine}");
    } else if placed.bucket == Bucket::Blocked && is_in_review && max_depth > 0 {
        match blockers.iter().find_map(|blocker| known.get(blocker)?.unfit.as_ref()) {
            Some(why) => placed.reason += &format!(", since {why}"),
            None => {
                placed.bucket = Bucket::Ready;
                placed.reason = "its blockers are in review".to_owned();
                lowers = blockers;
            }
        }
    }
    if !lowers.is_empty() {
        let cited: Vec<_> = lowers.iter().map(TicketId::cited).collect();
        placed.reason += &format!("; it rests on {}", listing(&cited));
    }
    placed.rests_on = lowers.iter().filter_map(TicketId::issue_number).collect();
    placed
}
