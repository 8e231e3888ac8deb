//! One scan of one project: reading its tracker and its base, and handing the core what was found.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use agb_core::{HeardComment, Input, IssueSnapshot, ScanId, ScanReport, ScanResult, ScanStep};
use agb_git::{Checkout, Mirror};
use agb_layout::Layout;
use agb_model::settings::{ProjectEntry, Settings};
use agb_model::text::counted;
use agb_model::{
    Bookmark, Commit, Destination, Identity, RepoId, RepoName, RunSpec, Source, TicketId,
};
use agb_tracker::{Pull, Unread};
use anyhow::{Context, Result, anyhow};
use tokio::time::{Instant, timeout};

use super::reader::{Base, Changes, Depth, IssueCache, RevertSearch, Survey};
use crate::commands::Triager;
use crate::driver::queries::ScanInputs;
use crate::fleet::failover::primary;
use crate::project::ProjectContext;
use crate::{ServerContext, learn};

/// A scan is given up after this time. What it has read by then is cached, so the next gets
/// further.
const TIME_LIMIT: Duration = Duration::from_mins(10);

/// What one project's scans keep from one to the next, to save work.
#[derive(Default)]
pub(crate) struct Scanner {
    issue_cache: IssueCache,
    changes: Changes,
    revert_search: RevertSearch,
    triager: Triager,
    /// The latest facts of the base, with the inputs that they were worked out from.
    base_facts: Option<((RunSpec, ProjectEntry, Commit), BaseFacts)>,
}

/// What is worked out from the files at the base's tip.
#[derive(Clone)]
struct BaseFacts {
    spec: RunSpec,
    layout: Arc<Layout>,
}

/// Collects a scan's report, and times each of its steps.
struct ReportBuilder {
    report: ScanReport,
    last_step: Instant,
}

impl ReportBuilder {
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
        let mut progress = ReportBuilder::new();
        let scanned = timeout(TIME_LIMIT, self.scan(server, repo, &mut progress)).await;
        let scanned = scanned.unwrap_or_else(|_| Err(anyhow!("it did not finish in 10 minutes")));
        let error = scanned.as_ref().err().map(|error| format!("{error:#}"));
        let report = ScanReport { error, ..progress.report };
        let result = scanned.ok().flatten().map(Box::new);
        _ = server.driver.change(Input::ScanEnded { repo: repo.clone(), id, report, result }).await;
    }

    /// Returns what a scan would find. It leaves the mirror alone, and so cannot tell whether the
    /// base can be built on.
    pub(crate) async fn preview(
        server: &ServerContext,
        settings: Settings,
        name: &RepoName,
        entry: ProjectEntry,
    ) -> Result<ScanResult> {
        let context = ProjectContext::find(server, settings, name, entry).await?;
        let known_issues = context.known_issues(server).await?;
        let mut issue_cache = IssueCache::default();
        let mut reader = context.reader(&known_issues, &mut issue_cache)?;
        let survey =
            reader.survey(context.pipeline.requires_blocker_statement(), Depth::Front).await?;
        let Unread { comments, bookmark } = reader.new_comments().await?;
        let comments = reader.hear(comments, &survey, &context.entry.review_bots).await?;
        let id = Source::Scan.run_id(&context.id);
        let spec = match server.queries.run_spec(id).await? {
            Some(spec) => spec,
            None => context.draft(Source::Scan, author(server).await)?,
        };
        Ok(ScanResult { spec: Some(spec), ..tracker_result(&context, survey, comments, bookmark) })
    }

    /// Scans a project. If its `dispatch` is off and it has no burn, this only counts and triages,
    /// and returns no result.
    async fn scan(
        &mut self,
        server: &Arc<ServerContext>,
        id: &RepoId,
        progress: &mut ReportBuilder,
    ) -> Result<Option<ScanResult>> {
        primary::confirm(server).await?;
        let ScanInputs { settings, burn, is_result_wanted } =
            server.queries.scan_inputs(id.clone()).await?;
        let entry = settings.project(id).cloned().unwrap_or_default();
        let name = match burn {
            Some(Destination::Forge(project)) if entry.repo.is_none() => project.repo,
            _ => entry.repo.clone().context("the project is no longer in agb.toml")?,
        };
        let context = ProjectContext::find(server, settings, &name, entry).await?;
        let current_name = &context.repository.full_name;
        progress.report.new_name =
            (current_name.lowercase() != name.lowercase()).then(|| current_name.clone());
        progress.step(format!("found {current_name}"));

        let known_issues = context.known_issues(server).await?;
        let mut reader = context.reader(&known_issues, &mut self.issue_cache)?;
        let survey =
            reader.survey(context.pipeline.requires_blocker_statement(), Depth::Front).await;
        context.access.report_budget(server, id).await;
        let mut survey = survey?;
        for entry in &survey.entries {
            *progress.report.buckets.entry(entry.placed.bucket.to_string()).or_default() += 1;
        }
        progress.report.open_pulls = survey.pulls.len() as u32;
        progress.step(format!("read {}", counted(survey.entries.len(), "labelled issue")));
        if context.entry.triage {
            let outcome = self.triager.poll(server, &context).await;
            progress.step(outcome.unwrap_or_else(|error| format!("could not triage: {error:#}")));
        }
        if !is_result_wanted {
            report_endings(server, &context, survey).await?;
            return Ok(None);
        }
        let Unread { mut comments, bookmark } = reader.new_comments().await?;

        let repo = server.repos.get(id).await?;
        let author = author(server).await;
        let draft = context.draft(Source::Scan, author)?;
        let mut lessons = server.queries.lessons().await?;
        let tip = context.fetch(&draft, &repo.mirror).await?;
        lessons.retain(|kept| kept.lesson.repo == *id && known_issues.base.as_ref() != Some(&tip));
        learn::drop_lapsed(server, lessons, &repo.mirror, &tip).await?;
        progress.step(format!("fetched {} at {}", draft.base, tip.short()));
        let base = Base {
            branch: &draft.base,
            tip: &tip,
            mirror: &repo.mirror,
            remote: context.access.remote(&context.project),
            secrets: context.access.secrets(),
            entry: &context.entry,
            repository: &context.repository,
        };
        let snapshots = reader.pull_snapshots(&mut survey.pulls, &base, &mut self.changes).await?;
        progress.step(format!("read {}", counted(snapshots.len(), "pull request")));
        comments.extend(reader.new_review_comments(&survey).await?);
        let comments = reader.hear(comments, &survey, &context.entry.review_bots).await?;
        let commands = comments.iter().filter(|comment| comment.command.is_some()).count();
        progress.step(format!("read the new comments, with {}", counted(commands, "command")));
        reader.follow_diverted(&mut survey, &base).await?;
        let watched = known_issues.merges.iter().map(|merge| (merge.commit.clone(), merge.pull));
        let merges = watched.chain(survey.merges()).collect();
        let reverts = self.revert_search.update(merges, &tip, &repo.mirror).await?;
        let BaseFacts { spec, layout } =
            self.base_facts(&context, draft, &tip, &repo.mirror, progress).await?;
        Ok(Some(ScanResult {
            spec: context.entry.dispatch.then_some(spec),
            base: Some(tip),
            layout: Some(layout),
            pulls: by_ticket(&context, snapshots),
            reverts,
            ..tracker_result(&context, survey, comments, bookmark)
        }))
    }

    async fn base_facts(
        &mut self,
        context: &ProjectContext,
        mut spec: RunSpec,
        tip: &Commit,
        mirror: &Mirror,
        progress: &mut ReportBuilder,
    ) -> Result<BaseFacts> {
        let inputs = (spec.clone(), context.entry.clone(), tip.clone());
        if let Some((_, base_facts)) =
            self.base_facts.as_ref().filter(|(known, _)| *known == inputs)
        {
            return Ok(base_facts.clone());
        }
        if context.entry.dispatch {
            for notice in context.complete(&mut spec, mirror, tip).await? {
                progress.step(notice);
            }
        }
        let layout = ProjectContext::layout(&mut spec, mirror, tip).await?;
        progress.step(format!("read the layout, in {} mode", layout.mode()));
        let facts = BaseFacts { spec, layout };
        self.base_facts = Some((inputs, facts.clone()));
        Ok(facts)
    }
}

/// Has the tickets that have ended on the forge leave the inbox, when no run is there to follow them.
async fn report_endings(
    server: &ServerContext,
    context: &ProjectContext,
    survey: Survey,
) -> Result<()> {
    let Survey { mut ended_pulls, merged_pulls, closed_while_parked, .. } = survey;
    // It takes the base's history to tell what has come of a merge into one of agb's own branches.
    let is_diverted = |pull: &Pull| pull.base.starts_with(&context.project.branch_prefix);
    ended_pulls.retain(|issue, _| !merged_pulls.get(issue).is_some_and(is_diverted));
    let issues: Vec<_> =
        closed_while_parked.into_iter().map(|number| ticket(context, number)).collect();
    if !ended_pulls.is_empty() || !issues.is_empty() {
        let pulls = by_ticket(context, ended_pulls);
        server
            .driver
            .change(Input::EndingsSeen { repo: context.id.clone(), pulls, issues })
            .await?;
    }
    Ok(())
}

/// Returns the author of agb's commits. A service may run where git has been told no name.
pub(crate) async fn author(server: &ServerContext) -> Identity {
    Checkout::identity_in(&server.home).await.unwrap_or_else(|_| Identity::of_agb())
}

fn ticket(context: &ProjectContext, number: u64) -> TicketId {
    TicketId::Issue { project: context.project.repo.clone(), number }
}

fn by_ticket<T>(context: &ProjectContext, by_issue: BTreeMap<u64, T>) -> BTreeMap<TicketId, T> {
    by_issue.into_iter().map(|(number, value)| (ticket(context, number), value)).collect()
}

/// Returns the part of a scan's result that comes from the tracker alone.
fn tracker_result(
    context: &ProjectContext,
    Survey { entries, pulls, ended_pulls, departures, closed_while_parked, has_backlog, .. }: Survey,
    comments: Vec<HeardComment>,
    bookmark: Bookmark,
) -> ScanResult {
    let issues = entries.into_iter().filter(|entry| !entry.placed.issue.is_pull);
    let snapshots = issues.map(|entry| IssueSnapshot {
        obstacle: entry.obstacle,
        blockers: entry.blockers,
        rank: entry.placed.rank,
        pull: pulls.get(&entry.placed.issue.number).map(|pull| pull.link.clone()),
        ticket: entry.ticket,
        approval: entry.approval,
        claims: entry.claims,
    });
    ScanResult {
        spec: None,
        forge_id: context.repository.id,
        base: None,
        layout: None,
        issues: snapshots.collect(),
        departures: by_ticket(context, departures),
        closed_while_parked: closed_while_parked
            .into_iter()
            .map(|number| ticket(context, number))
            .collect(),
        open_pulls: pulls.values().map(|pull| pull.link.number).collect(),
        ended_pulls: by_ticket(context, ended_pulls),
        pulls: BTreeMap::new(),
        reverts: BTreeMap::new(),
        has_backlog,
        comments,
        bookmark,
    }
}
