//! Sorting open issues into those that are ready to be built, and those that need a person or more
//! information.
//!
//! The ready label is a maintainer's approval, so it goes only on what a maintainer wrote.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use agb_model::{Brief, Credential, Identity, Revision, Source, Timestamp, Topic};
use agb_proto::v1::{TriageReport, TriageRequest, TriagedIssue};
use agb_proto::word::TriageOutcome;
use agb_tracker::triage::{Stamp, Verdict, settled};
use agb_tracker::{Issue, is_same_label, ticket_for};
use anyhow::{Result, anyhow, bail};
use futures_util::{StreamExt, stream};
use minijinja::context;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::ad_hoc::{AdHocGroup, WIDTH};
use crate::driver::Background;
use crate::fleet::failover::primary;
use crate::project::{ProjectContext, checkout_setup};
use crate::tracker::markdown;
use crate::{ServerContext, project};

const TEMPLATE: &str = include_str!("../../templates/triage-comment.md");
/// Each issue takes a model call.
const MAX_ISSUES: usize = 100;
/// How long scans triage nothing after a failure.
const FAILURE_PAUSE: Duration = Duration::from_mins(15);

/// An issue that a model is to read.
struct Candidate {
    issue: Issue,
    ticket: Brief,
    stamp: Stamp,
    is_by_maintainer: bool,
}

pub(crate) async fn triage(
    server: &Arc<ServerContext>,
    request: TriageRequest,
) -> Result<TriageReport> {
    let settings = server.queries.settings().await?;
    let origin = request.origin_url.as_deref();
    let (name, entry) = project::find(&settings, request.project.as_deref(), origin)?;
    let context = ProjectContext::find(server, settings, &name, entry).await?;
    let mut open = context.access.forge.open_issues().await?;
    if let Some(number) =
        request.issues.iter().find(|number| !open.iter().any(|issue| issue.number == **number))
    {
        bail!("{name} has no open issue #{number}");
    }
    open.retain(|issue| request.issues.is_empty() || request.issues.contains(&issue.number));

    let mut candidates = Vec::new();
    let mut issues = Vec::new();
    for issue in open {
        let candidate = match candidates.len() {
            MAX_ISSUES => Err(format!("one triage reads up to {MAX_ISSUES} issues")),
            _ => prepare(&context, &issue).await?,
        };
        match candidate {
            Ok(candidate) => candidates.push(candidate),
            Err(why) => issues.push(row(&issue, TriageOutcome::Skipped, why)),
        }
    }
    if !candidates.is_empty() {
        let group = AdHocGroup::open(server).await?;
        issues.extend(judge_all(server, group, &context, candidates, request.apply).await?);
    }
    issues.sort_by_key(|issue| issue.number);
    Ok(TriageReport { issues })
}

/// The triage that a project's scans do. It runs beside them, so that no scan waits for a model.
#[derive(Default)]
pub(crate) struct Triager {
    /// The issues that need no triage until they change, each with the time of its last change.
    seen: BTreeMap<u64, Timestamp>,
    under_way: Option<JoinHandle<Result<()>>>,
    failure: Option<(Instant, String)>,
}

impl Triager {
    /// Starts to triage the new issues unless triage is under way, and returns a line for the
    /// scan's report.
    pub(crate) async fn poll(
        &mut self,
        server: &Arc<ServerContext>,
        context: &ProjectContext,
    ) -> Result<String> {
        if let Some(ended) = self.under_way.take_if(|task| task.is_finished()) {
            self.failure = ended.await?.err().map(|error| (Instant::now(), format!("{error:#}")));
            if self.failure.is_some() {
                self.seen.clear();
            }
        }
        match &self.failure {
            _ if self.under_way.is_some() => return Ok("triage is under way".to_owned()),
            Some((at, why)) if at.elapsed() < FAILURE_PAUSE => {
                return Ok(format!("triage rests: {why}"));
            }
            _ => {}
        }
        // A coordinator scans as soon as it starts, and a failure for want of an agent would pause
        // triage.
        if !server.queries.has_live_agent().await? {
            return Ok("triage waits for an agent".to_owned());
        }
        let mut candidates = Vec::new();
        let mut seen = BTreeMap::new();
        for issue in context.access.forge.open_issues().await? {
            if candidates.len() == MAX_ISSUES {
                break;
            }
            let is_new = self.seen.get(&issue.number) != Some(&issue.updated_at);
            let candidate = if is_new { prepare(context, &issue).await?.ok() } else { None };
            // A stranger must not be able to spend quota.
            match candidate.filter(|candidate| candidate.is_by_maintainer) {
                Some(candidate) => candidates.push(candidate),
                None => _ = seen.insert(issue.number, issue.updated_at),
            }
        }
        self.seen = seen;
        if candidates.is_empty() {
            return Ok("found nothing to triage".to_owned());
        }
        self.seen.extend(
            candidates.iter().map(|candidate| (candidate.issue.number, candidate.issue.updated_at)),
        );
        let summary =
            format!("began to triage {}", agb_model::text::counted(candidates.len(), "issue"));
        let group = AdHocGroup::open(server).await?;
        let server = server.clone();
        let context = context.clone();
        self.under_way = Some(server.clone().tasks.spawn(async move {
            let judged = judge_all(&server, group, &context, candidates, true);
            let rows = server.stopping.run_until_cancelled(judged).await.unwrap_or(Ok(Vec::new()));
            let failed = rows.and_then(|rows| {
                match rows.iter().find(|row| row.verdict == TriageOutcome::Failed) {
                    Some(row) => Err(anyhow!("#{}: {}", row.number, row.reason)),
                    None => Ok(()),
                }
            });
            let problem =
                failed.as_ref().err().map(|error| format!("triage is failing: {error:#}"));
            server.set_problem(Background::Triage, problem).await;
            failed
        }));
        Ok(summary)
    }
}

/// Returns an issue as a candidate for triage, or why it is left alone.
async fn prepare(context: &ProjectContext, issue: &Issue) -> Result<Result<Candidate, String>> {
    let forge = &context.access.forge;
    let labels = &context.settings.labels;
    if let Some(why) = settled(issue, labels) {
        return Ok(Err(why));
    }
    let all = forge.comments_on(issue.number).await?;
    let mut comments = Vec::new();
    for comment in all.iter().filter(|comment| !comment.is_marked()) {
        if comment.author == issue.author || forge.is_maintainer(&comment.author).await? {
            comments.push(comment.clone());
        }
    }
    let ticket = ticket_for(&context.project.repo, labels, issue, &comments).brief;
    let labellings = forge.count_labellings(issue.number, &Verdict::labels(labels)).await?;
    // A label that came with the issue may have no event.
    let stamp = Stamp::new(labellings.max(issue.has(&labels.needs_info).into()), &ticket);
    if let Some(why) = stamp.reason_to_leave(forge.status_among(&all).await?.as_ref()) {
        return Ok(Err(why.to_owned()));
    }
    let is_by_maintainer = forge.is_maintainer(&issue.author).await?;
    Ok(Ok(Candidate { issue: issue.clone(), ticket, stamp, is_by_maintainer }))
}

/// Has a model judge each candidate. It fails only if no issue got a verdict.
async fn judge_all(
    server: &ServerContext,
    mut group: AdHocGroup,
    context: &ProjectContext,
    candidates: Vec<Candidate>,
    applies: bool,
) -> Result<Vec<TriagedIssue>> {
    let draft = context.draft(Source::Scan, Identity::of_agb())?;
    let mirror = &server.repos.get(&context.id).await?.mirror;
    let commit = context.fetch(&draft, mirror).await?;
    mirror.supply(&commit, &context.access.supplier(&context.project)).await?;
    group.checkout_setup =
        checkout_setup::of_project(&context.settings, &context.entry, mirror, &commit).await;
    group.revision = Some(Revision { repo: context.id.clone(), commit });
    group.needs = draft.needs;

    let rows = stream::iter(candidates).map(|candidate| async {
        // This moves the candidate into the future, which only borrows everything else.
        let candidate = candidate;
        let judged = judge(&group, context, &candidate, applies).await;
        judged.unwrap_or_else(|error| {
            row(&candidate.issue, TriageOutcome::Failed, format!("{error:#}"))
        })
    });
    let rows: Vec<_> = rows.buffered(WIDTH).collect().await;
    match &rows[..] {
        [first, ..] if rows.iter().all(|row| row.verdict == TriageOutcome::Failed) => {
            bail!("{}", first.reason)
        }
        _ => Ok(rows),
    }
}

async fn judge(
    group: &AdHocGroup,
    context: &ProjectContext,
    candidate: &Candidate,
    applies: bool,
) -> Result<TriagedIssue> {
    let Candidate { issue, ticket, is_by_maintainer, .. } = candidate;
    let read = group.ask((Topic::Triage, &ticket.name), context! { ticket }, Verdict::read);
    let (verdict, reason) = read.await?;
    let mut withheld = match (verdict, &context.project.credential) {
        (Verdict::Ready, _) if !is_by_maintainer => {
            Some("only a person approves a stranger's issue")
        }
        (Verdict::Ready, Credential::App { .. }) => Some("an App's label approves nothing"),
        _ => None,
    };
    if applies && withheld.is_none() {
        withheld = apply(&group.server, context, candidate, verdict, &reason).await?;
    }
    Ok(TriagedIssue {
        label: Some(verdict.label(&context.settings.labels).to_owned()),
        applied: applies && withheld.is_none(),
        withheld: withheld.map(Into::into),
        ..row(issue, outcome_of(verdict), reason)
    })
}

/// Posts a verdict and sets its label. If it leaves the issue alone, it returns why.
async fn apply(
    server: &ServerContext,
    context: &ProjectContext,
    candidate: &Candidate,
    verdict: Verdict,
    reason: &str,
) -> Result<Option<&'static str>> {
    let forge = &context.access.forge;
    let labels = &context.settings.labels;
    let number = candidate.issue.number;
    let now = forge.issue(number).await?;
    let is_same =
        prepare(context, &now).await?.is_ok_and(|current| current.stamp == candidate.stamp);
    if !is_same || now.state != candidate.issue.state {
        return Ok(Some("it has changed meanwhile"));
    }
    let needs_info = now.labels.iter().find(|label| is_same_label(label, &labels.needs_info));
    let (to_remove, to_add) = match (needs_info, verdict) {
        (Some(_), Verdict::Info) => (None, None),
        _ => (needs_info, Some(verdict.label(labels))),
    };
    let changes = usize::from(to_remove.is_some()) + usize::from(to_add.is_some());
    let heading = Stamp::new(candidate.stamp.labellings + changes, &candidate.ticket).heading();
    let values = context! { verdict, reason };
    let comment = markdown::render([&heading, TEMPLATE, ""], values, &context.access.secrets())?;
    let _permit = primary::write_permit(server).await?;
    forge.set_status(number, &comment).await?;
    if let Some(label) = to_add {
        forge.add_label(number, label).await?;
    }
    if let Some(label) = to_remove {
        forge.remove_label(number, label).await?;
    }
    Ok(None)
}

fn row(issue: &Issue, verdict: TriageOutcome, reason: String) -> TriagedIssue {
    let number = issue.number;
    let title = issue.title.clone();
    let verdict = verdict.into();
    TriagedIssue { number, title, verdict, reason, ..TriagedIssue::default() }
}

fn outcome_of(verdict: Verdict) -> TriageOutcome {
    match verdict {
        Verdict::Ready => TriageOutcome::Ready,
        Verdict::Human => TriageOutcome::Human,
        Verdict::Info => TriageOutcome::Info,
    }
}
