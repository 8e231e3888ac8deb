//! One scan of one project: reading its tracker and its base, and handing the core what was found.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use agb_core::{CommentCommand, IssueSnapshot, ScanId, ScanReport, ScanResult, ScanStep};
use agb_git::{Checkout, Mirror};
use agb_layout::Layout;
use agb_model::settings::{ProjectEntry, Settings};
use agb_model::text::counted;
use agb_model::{
    Bookmark, Commit, Destination, Identity, RepoId, RepoName, RunSpec, Source, TicketId,
};
use anyhow::{Context, Result, anyhow};
use tokio::time::{Instant, timeout};

use super::reader::{Base, Changes, IssueCache, Survey};
use crate::ServerContext;
use crate::commands::Triager;
use crate::fleet::failover::primary;
use crate::project::ProjectContext;

/// What it has read by then is kept, so the next scan gets further.
const TIME_LIMIT: Duration = Duration::from_mins(10);

/// What one project's scans keep from one to the next, to save work.
#[derive(Default)]
pub(crate) struct Scanner {
    issue_cache: IssueCache,
    changes: Changes,
    triager: Triager,
    /// With all that it was worked out from.
    ground: Option<((RunSpec, ProjectEntry, Commit), Ground)>,
}

/// What follows from the base's tip.
#[derive(Clone)]
struct Ground {
    spec: RunSpec,
    layout: Arc<Layout>,
}

/// A report in the making.
struct Log {
    report: ScanReport,
    last_step: Instant,
}

impl Log {
    fn new() -> Self {
        Self { report: ScanReport::default(), last_step: Instant::now() }
    }

    fn step(&mut self, what: String) {
        let took = std::mem::replace(&mut self.last_step, Instant::now()).elapsed();
        self.report.steps.push(ScanStep { what, took_ms: agb_proto::millis(took) });
    }
}

impl Scanner {
    pub(crate) async fn perform(&mut self, server: &Arc<ServerContext>, repo: &RepoId, id: ScanId) {
        let mut log = Log::new();
        let scanned = timeout(TIME_LIMIT, self.scan(server, repo, &mut log)).await;
        let scanned = scanned.unwrap_or_else(|_| Err(anyhow!("it did not finish in 10 minutes")));
        let error = scanned.as_ref().err().map(|error| format!("{error:#}"));
        let (repo, report) = (repo.clone(), ScanReport { error, ..log.report });
        let findings = scanned.ok().flatten();
        _ = server.driver.change(move |it| it.core.finish_scan(&repo, id, report, findings)).await;
    }

    /// What a scan would find. It leaves the mirror alone, and so cannot tell if the base is fit.
    pub(crate) async fn preview(
        server: &ServerContext,
        settings: Settings,
        name: &RepoName,
        entry: ProjectEntry,
    ) -> Result<ScanResult> {
        let context = ProjectContext::find(server, settings, name, entry).await?;
        let (memory, mut issue_cache) = (context.memory(server).await?, IssueCache::default());
        let mut reader = context.reader(&memory, &mut issue_cache);
        let survey = reader.survey(context.pipeline.requires_blocker_statement()).await?;
        let orders = reader.orders(&survey).await?;
        let id = Source::Scan.run_id(&context.id);
        let known = server.driver.read(move |it| it.core.run(&id).map(|run| run.spec.clone()));
        let spec = match known.await? {
            Some(spec) => spec,
            None => context.draft(Source::Scan, author(server).await)?,
        };
        Ok(ScanResult { spec: Some(spec), ..findings(&context, survey, orders) })
    }

    /// For a project whose `dispatch` is off and that has no burn, this only counts, and triages.
    async fn scan(
        &mut self,
        server: &Arc<ServerContext>,
        id: &RepoId,
        log: &mut Log,
    ) -> Result<Option<ScanResult>> {
        primary::confirm(server).await?;
        let repo = id.clone();
        let known = server.driver.read(move |state| {
            let burn = state.core.burn_of(&repo).map(|run| run.spec.destination.clone());
            (state.core.settings().clone(), burn, state.core.is_followed(&repo))
        });
        let (settings, burn, is_followed) = known.await?;
        let entry = settings.project(id).cloned().unwrap_or_default();
        let name = match burn {
            Some(Destination::Forge(project)) if entry.repo.is_none() => project.repo,
            _ => entry.repo.clone().context("the project is no longer in agb.toml")?,
        };
        let context = ProjectContext::find(server, settings, &name, entry).await?;
        let present = &context.repository.full_name;
        log.report.new_name = (present.lowercase() != name.lowercase()).then(|| present.clone());
        log.step(format!("found {present}"));

        let memory = context.memory(server).await?;
        let mut reader = context.reader(&memory, &mut self.issue_cache);
        let survey = reader.survey(context.pipeline.requires_blocker_statement()).await;
        context.access.report_budget(server, id).await;
        let survey = survey?;
        for entry in &survey.entries {
            *log.report.buckets.entry(entry.placed.bucket.to_string()).or_default() += 1;
        }
        log.report.open_pulls = survey.pulls.len() as u32;
        log.step(format!("read {}", counted(survey.entries.len(), "labelled issue")));
        if context.entry.triage {
            let looked = self.triager.look(server, &context).await;
            log.step(looked.unwrap_or_else(|error| format!("could not triage: {error:#}")));
        }
        if !is_followed {
            return Ok(None);
        }
        let orders = reader.orders(&survey).await?;
        log.step(format!("read the new comments, with {}", counted(orders.0.len(), "command")));

        let (repo, author) = (server.repos.get(id).await?, author(server).await);
        let draft = context.draft(Source::Scan, author)?;
        let tip = context.fetch(&draft, &repo.mirror).await?;
        log.step(format!("fetched {} at {}", draft.base, tip.short()));
        let base = Base {
            branch: &draft.base,
            tip: &tip,
            mirror: &repo.mirror,
            remote: context.access.remote(&context.project),
            secrets: context.access.secrets(),
            entry: &context.entry,
        };
        let sights = reader.sights(&survey.pulls, &base, &mut self.changes).await?;
        log.step(format!("read {}", counted(sights.len(), "pull request")));
        let Ground { spec, layout } = self.ground(&context, draft, &tip, &repo.mirror, log).await?;
        Ok(Some(ScanResult {
            spec: context.entry.dispatch.then_some(spec),
            base: Some(tip),
            layout: Some(layout),
            pulls: by_ticket(&context, sights),
            ..findings(&context, survey, orders)
        }))
    }

    async fn ground(
        &mut self,
        context: &ProjectContext,
        mut spec: RunSpec,
        tip: &Commit,
        mirror: &Mirror,
        log: &mut Log,
    ) -> Result<Ground> {
        let inputs = (spec.clone(), context.entry.clone(), tip.clone());
        if let Some((_, ground)) = self.ground.as_ref().filter(|(known, _)| *known == inputs) {
            return Ok(ground.clone());
        }
        if context.entry.dispatch {
            context.complete(&mut spec, mirror, tip).await?.into_iter().for_each(|it| log.step(it));
        }
        let layout = ProjectContext::layout(&mut spec, mirror, tip).await?;
        log.step(format!("read the layout, in {} mode", layout.mode()));
        Ok(self.ground.insert((inputs, Ground { spec, layout })).1.clone())
    }
}

/// A service may run where git has been told no name.
async fn author(server: &ServerContext) -> Identity {
    Checkout::identity_in(&server.home).await.unwrap_or_else(|_| Identity::of_agb())
}

fn ticket(context: &ProjectContext, number: u64) -> TicketId {
    TicketId::Issue { project: context.project.repo.clone(), number }
}

fn by_ticket<T>(context: &ProjectContext, by_issue: BTreeMap<u64, T>) -> BTreeMap<TicketId, T> {
    by_issue.into_iter().map(|(number, it)| (ticket(context, number), it)).collect()
}

/// As far as they come from the tracker alone.
fn findings(
    context: &ProjectContext,
    Survey { entries, pulls, ended_pulls, departures, closed_while_parked }: Survey,
    (orders, bookmark): (Vec<CommentCommand>, Bookmark),
) -> ScanResult {
    let issues = entries.into_iter().filter(|entry| !entry.placed.issue.is_pull);
    let sightings = issues.map(|entry| IssueSnapshot {
        obstacle: entry.obstacle,
        rank: entry.placed.rank,
        pull: pulls.get(&entry.placed.issue.number).map(|pull| pull.link.clone()),
        ticket: entry.ticket,
        approval: entry.approval,
        claims: entry.claims,
    });
    let (spec, base, layout, sights) = Default::default();
    ScanResult {
        spec,
        forge_id: context.repository.id,
        base,
        layout,
        issues: sightings.collect(),
        departures: by_ticket(context, departures),
        closed_while_parked: closed_while_parked
            .into_iter()
            .map(|it| ticket(context, it))
            .collect(),
        open_pulls: pulls.values().map(|pull| pull.link.number).collect(),
        ended_pulls: by_ticket(context, ended_pulls),
        pulls: sights,
        orders,
        bookmark,
    }
}
