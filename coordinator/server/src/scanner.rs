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

use crate::Fleet;
use crate::advice::Triager;
use crate::intake::Outset;
use crate::succession::primary;
use crate::tracker::{Base, Changes, Dossiers, Survey};

/// What it has read by then is kept, so the next scan gets further.
const TIME_LIMIT: Duration = Duration::from_mins(10);

/// What one project's scans keep from one to the next, to save work.
#[derive(Default)]
pub(crate) struct Scanner {
    dossiers: Dossiers,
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
    pub(crate) async fn perform(&mut self, fleet: &Arc<Fleet>, repo: &RepoId, id: ScanId) {
        let mut log = Log::new();
        let scanned = timeout(TIME_LIMIT, self.scan(fleet, repo, &mut log)).await;
        let scanned = scanned.unwrap_or_else(|_| Err(anyhow!("it did not finish in 10 minutes")));
        let error = scanned.as_ref().err().map(|error| format!("{error:#}"));
        let (repo, report) = (repo.clone(), ScanReport { error, ..log.report });
        let findings = scanned.ok().flatten();
        _ = fleet.driver.change(move |it| it.core.finish_scan(&repo, id, report, findings)).await;
    }

    /// What a scan would find. It leaves the mirror alone, and so cannot tell if the base is fit.
    pub(crate) async fn preview(
        fleet: &Fleet,
        settings: Settings,
        name: &RepoName,
        entry: ProjectEntry,
    ) -> Result<ScanResult> {
        let outset = Outset::find(fleet, settings, name, entry).await?;
        let (memory, mut dossiers) = (outset.memory(fleet).await?, Dossiers::default());
        let mut reader = outset.reader(&memory, &mut dossiers);
        let survey = reader.survey(outset.pipeline.requires_blocker_statement()).await?;
        let orders = reader.orders(&survey).await?;
        let id = Source::Scan.run_id(&outset.id);
        let known = fleet.driver.read(move |it| it.core.run(&id).map(|run| run.spec.clone()));
        let spec = match known.await? {
            Some(spec) => spec,
            None => outset.draft(Source::Scan, author(fleet).await)?,
        };
        Ok(ScanResult { spec: Some(spec), ..findings(&outset, survey, orders) })
    }

    /// For a project whose `dispatch` is off and that has no burn, this only counts, and triages.
    async fn scan(
        &mut self,
        fleet: &Arc<Fleet>,
        id: &RepoId,
        log: &mut Log,
    ) -> Result<Option<ScanResult>> {
        primary::confirm(fleet).await?;
        let repo = id.clone();
        let known = fleet.driver.read(move |state| {
            let burn = state.core.burn_of(&repo).map(|run| run.spec.destination.clone());
            (state.core.settings().clone(), burn, state.core.is_followed(&repo))
        });
        let (settings, burn, is_followed) = known.await?;
        let entry = settings.project(id).cloned().unwrap_or_default();
        let name = match burn {
            Some(Destination::Forge(project)) if entry.repo.is_none() => project.repo,
            _ => entry.repo.clone().context("the project is no longer in agb.toml")?,
        };
        let outset = Outset::find(fleet, settings, &name, entry).await?;
        let present = &outset.repository.full_name;
        log.report.new_name = (present.lowercase() != name.lowercase()).then(|| present.clone());
        log.step(format!("found {present}"));

        let memory = outset.memory(fleet).await?;
        let mut reader = outset.reader(&memory, &mut self.dossiers);
        let survey = reader.survey(outset.pipeline.requires_blocker_statement()).await;
        outset.access.report_budget(fleet, id).await;
        let survey = survey?;
        for entry in &survey.entries {
            *log.report.buckets.entry(entry.placed.bucket.to_string()).or_default() += 1;
        }
        log.report.open_pulls = survey.pulls.len() as u32;
        log.step(format!("read {}", counted(survey.entries.len(), "labelled issue")));
        if outset.entry.triage {
            let looked = self.triager.look(fleet, &outset).await;
            log.step(looked.unwrap_or_else(|error| format!("could not triage: {error:#}")));
        }
        if !is_followed {
            return Ok(None);
        }
        let orders = reader.orders(&survey).await?;
        log.step(format!("read the new comments, with {}", counted(orders.0.len(), "command")));

        let (repo, author) = (fleet.repos.get(id).await?, author(fleet).await);
        let draft = outset.draft(Source::Scan, author)?;
        let tip = outset.fetch(&draft, &repo.mirror).await?;
        log.step(format!("fetched {} at {}", draft.base, tip.short()));
        let base = Base {
            branch: &draft.base,
            tip: &tip,
            mirror: &repo.mirror,
            remote: outset.access.remote(&outset.project),
            secrets: outset.access.secrets(),
            entry: &outset.entry,
        };
        let sights = reader.sights(&survey.pulls, &base, &mut self.changes).await?;
        log.step(format!("read {}", counted(sights.len(), "pull request")));
        let Ground { spec, layout } = self.ground(&outset, draft, &tip, &repo.mirror, log).await?;
        Ok(Some(ScanResult {
            spec: outset.entry.dispatch.then_some(spec),
            base: Some(tip),
            layout: Some(layout),
            pulls: by_ticket(&outset, sights),
            ..findings(&outset, survey, orders)
        }))
    }

    async fn ground(
        &mut self,
        outset: &Outset,
        mut spec: RunSpec,
        tip: &Commit,
        mirror: &Mirror,
        log: &mut Log,
    ) -> Result<Ground> {
        let inputs = (spec.clone(), outset.entry.clone(), tip.clone());
        if let Some((_, ground)) = self.ground.as_ref().filter(|(known, _)| *known == inputs) {
            return Ok(ground.clone());
        }
        if outset.entry.dispatch {
            outset.complete(&mut spec, mirror, tip).await?.into_iter().for_each(|it| log.step(it));
        }
        let layout = Outset::layout(&mut spec, mirror, tip).await?;
        log.step(format!("read the layout, in {} mode", layout.mode()));
        Ok(self.ground.insert((inputs, Ground { spec, layout })).1.clone())
    }
}

/// A service may run where git has been told no name.
async fn author(fleet: &Fleet) -> Identity {
    Checkout::identity_in(&fleet.home).await.unwrap_or_else(|_| Identity::of_agb())
}

fn ticket(outset: &Outset, number: u64) -> TicketId {
    TicketId::Issue { project: outset.project.repo.clone(), number }
}

fn by_ticket<T>(outset: &Outset, by_issue: BTreeMap<u64, T>) -> BTreeMap<TicketId, T> {
    by_issue.into_iter().map(|(number, it)| (ticket(outset, number), it)).collect()
}

/// As far as they come from the tracker alone.
fn findings(
    outset: &Outset,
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
        forge_id: outset.repository.id,
        base,
        layout,
        issues: sightings.collect(),
        departures: by_ticket(outset, departures),
        closed_while_parked: closed_while_parked.into_iter().map(|it| ticket(outset, it)).collect(),
        open_pulls: pulls.values().map(|pull| pull.link.number).collect(),
        ended_pulls: by_ticket(outset, ended_pulls),
        pulls: sights,
        orders,
        bookmark,
    }
}
