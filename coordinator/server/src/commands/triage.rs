//! Sorting open issues into those that are ready for an agent, and those that need a person or
//! more information.
//!
//! The ready label is a maintainer's approval, so it goes only on what a maintainer wrote.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use agb_model::{Brief, Credential, Identity, Revision, Source, Timestamp, Topic};
use agb_proto::v1::{TriageReport, TriageRequest, TriagedIssue};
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
use crate::project::{ProjectContext, workshop};
use crate::tracker::markdown;
use crate::{ServerContext, project};

const TEMPLATE: &str = include_str!("../../templates/triage-comment.md");
/// Each takes a model call.
const MAX_ISSUES: usize = 100;
/// How long scans triage nothing after a failure.
const REST: Duration = Duration::from_mins(15);

/// An issue that is to be read.
struct Case {
    issue: Issue,
    ticket: Brief,
    stamp: Stamp,
    is_maintainers: bool,
}

pub(crate) async fn triage(
    server: &Arc<ServerContext>,
    request: TriageRequest,
) -> Result<TriageReport> {
    let (settings, origin) = (server.settings().await?, request.origin_url.as_deref());
    let (name, entry) = project::find(&settings, request.project.as_deref(), origin)?;
    let context = ProjectContext::find(server, settings, &name, entry).await?;
    let mut open = context.access.forge.open_issues().await?;
    if let Some(number) = request.issues.iter().find(|it| !open.iter().any(|i| i.number == **it)) {
        bail!("{name} has no open issue #{number}");
    }
    open.retain(|issue| request.issues.is_empty() || request.issues.contains(&issue.number));

    let (mut cases, mut issues) = (Vec::new(), Vec::new());
    for issue in open {
        let case = match cases.len() {
            MAX_ISSUES => Err(format!("one triage reads up to {MAX_ISSUES} issues")),
            _ => prepare(&context, &issue).await?,
        };
        match case {
            Ok(case) => cases.push(case),
            Err(why) => issues.push(row(&issue, "skipped", why)),
        }
    }
    if !cases.is_empty() {
        let group = AdHocGroup::open(server).await?;
        issues.extend(judge_all(server, group, &context, cases, request.apply).await?);
    }
    issues.sort_by_key(|issue| issue.number);
    Ok(TriageReport { issues })
}

/// The triage that a project's scans do. It runs beside them, so that no scan waits for a model.
#[derive(Default)]
pub(crate) struct Triager {
    /// The issues that need no look until they change.
    seen: BTreeMap<u64, Timestamp>,
    under_way: Option<JoinHandle<Result<()>>>,
    failure: Option<(Instant, String)>,
}

impl Triager {
    /// Starts on what is new, and says where things stand.
    pub(crate) async fn look(
        &mut self,
        server: &Arc<ServerContext>,
        context: &ProjectContext,
    ) -> Result<String> {
        if let Some(ended) = self.under_way.take_if(|it| it.is_finished()) {
            self.failure = ended.await?.err().map(|error| (Instant::now(), format!("{error:#}")));
            self.seen.retain(|_, _| self.failure.is_none());
        }
        match &self.failure {
            _ if self.under_way.is_some() => return Ok("triage is under way".to_owned()),
            Some((at, why)) if at.elapsed() < REST => return Ok(format!("triage rests: {why}")),
            _ => {}
        }
        // A coordinator scans as soon as it starts, and a failure would cost a whole rest.
        if server.driver.read(|it| it.core.agents().all(|agent| agent.machine.is_none())).await? {
            return Ok("triage waits for an agent".to_owned());
        }
        let (mut cases, mut seen) = (Vec::new(), BTreeMap::new());
        for issue in context.access.forge.open_issues().await? {
            if cases.len() == MAX_ISSUES {
                break;
            }
            let is_new = self.seen.get(&issue.number) != Some(&issue.updated_at);
            let case = if is_new { prepare(context, &issue).await?.ok() } else { None };
            // A stranger must not be able to spend quota.
            match case.filter(|case| case.is_maintainers) {
                Some(case) => cases.push(case),
                None => _ = seen.insert(issue.number, issue.updated_at),
            }
        }
        self.seen = seen;
        if cases.is_empty() {
            return Ok("found nothing to triage".to_owned());
        }
        self.seen.extend(cases.iter().map(|case| (case.issue.number, case.issue.updated_at)));
        let said = format!("began to triage {}", agb_model::text::counted(cases.len(), "issue"));
        let (group, server, context) =
            (AdHocGroup::open(server).await?, server.clone(), context.clone());
        self.under_way = Some(server.clone().tasks.spawn(async move {
            let judged = judge_all(&server, group, &context, cases, true);
            let rows = server.stopping.run_until_cancelled(judged).await.unwrap_or(Ok(Vec::new()));
            let failed =
                rows.and_then(|rows| match rows.iter().find(|it| it.verdict == "failed") {
                    Some(row) => Err(anyhow!("#{}: {}", row.number, row.reason)),
                    None => Ok(()),
                });
            let problem = failed.as_ref().err().map(|it| format!("triage is failing: {it:#}"));
            _ = server.driver.tell(|state| state.set_problem(Background::Triage, problem)).await;
            failed
        }));
        Ok(said)
    }
}

/// An issue's case, or why it is left alone.
async fn prepare(context: &ProjectContext, issue: &Issue) -> Result<Result<Case, String>> {
    let (forge, labels) = (&context.access.forge, &context.settings.labels);
    if let Some(why) = settled(issue, labels) {
        return Ok(Err(why));
    }
    let (all, mut heard) = (forge.comments_on(issue.number).await?, Vec::new());
    for comment in all.iter().filter(|comment| !comment.is_marked()) {
        if comment.author == issue.author || forge.is_maintainer(&comment.author).await? {
            heard.push(comment.clone());
        }
    }
    let ticket = ticket_for(&context.project.repo, labels, issue, &heard).brief;
    let labellings = forge.count_labellings(issue.number, &Verdict::labels(labels)).await?;
    // A label that came with the issue may have no event.
    let stamp = Stamp::new(labellings.max(issue.has(&labels.needs_info).into()), &ticket);
    if let Some(why) = stamp.reason_to_leave(forge.status_among(&all).await?.as_ref()) {
        return Ok(Err(why.to_owned()));
    }
    let is_maintainers = forge.is_maintainer(&issue.author).await?;
    Ok(Ok(Case { issue: issue.clone(), ticket, stamp, is_maintainers }))
}

/// It fails only if no issue got a verdict.
async fn judge_all(
    server: &ServerContext,
    mut group: AdHocGroup,
    context: &ProjectContext,
    cases: Vec<Case>,
    applies: bool,
) -> Result<Vec<TriagedIssue>> {
    let draft = context.draft(Source::Scan, Identity::of_agb())?;
    let mirror = &server.repos.get(&context.id).await?.mirror;
    let commit = context.fetch(&draft, mirror).await?;
    mirror.supply(&commit, &context.access.supplier(&context.project)).await?;
    group.workshop = workshop::of_project(&context.settings, &context.entry, mirror, &commit).await;
    group.revision = Some(Revision { repo: context.id.clone(), commit });
    group.needs = draft.needs;

    let rows = stream::iter(cases).map(|case| async {
        let case = case;
        let judged = judge(&group, context, &case, applies).await;
        judged.unwrap_or_else(|error| row(&case.issue, "failed", format!("{error:#}")))
    });
    let rows: Vec<_> = rows.buffered(WIDTH).collect().await;
    match &rows[..] {
        [first, ..] if rows.iter().all(|it| it.verdict == "failed") => bail!("{}", first.reason),
        _ => Ok(rows),
    }
}

async fn judge(
    group: &AdHocGroup,
    context: &ProjectContext,
    case: &Case,
    applies: bool,
) -> Result<TriagedIssue> {
    let Case { issue, ticket, is_maintainers, .. } = case;
    let read = group.ask((Topic::Triage, &ticket.name), context! { ticket }, Verdict::read);
    let (verdict, reason) = read.await?;
    let mut withheld = match (verdict, &context.project.credential) {
        (Verdict::Ready, _) if !is_maintainers => Some("only a person approves a stranger's issue"),
        (Verdict::Ready, Credential::App { .. }) => Some("an App's label approves nothing"),
        _ => None,
    };
    if applies && withheld.is_none() {
        withheld = apply(&group.server, context, case, verdict, &reason).await?;
    }
    Ok(TriagedIssue {
        label: Some(verdict.label(&context.settings.labels).to_owned()),
        applied: applies && withheld.is_none(),
        withheld: withheld.map(Into::into),
        ..row(issue, verdict.word(), reason)
    })
}

/// Returns why it has not.
async fn apply(
    server: &ServerContext,
    context: &ProjectContext,
    case: &Case,
    verdict: Verdict,
    reason: &str,
) -> Result<Option<&'static str>> {
    let (forge, labels, number) =
        (&context.access.forge, &context.settings.labels, case.issue.number);
    let now = forge.issue(number).await?;
    let is_same = prepare(context, &now).await?.is_ok_and(|it| it.stamp == case.stamp);
    if !is_same || now.state != case.issue.state {
        return Ok(Some("it has changed meanwhile"));
    }
    let worn = now.labels.iter().find(|label| is_same_label(label, &labels.needs_info));
    let (off, on) = match (worn, verdict) {
        (Some(_), Verdict::Info) => (None, None),
        _ => (worn, Some(verdict.label(labels))),
    };
    let changes = usize::from(off.is_some()) + usize::from(on.is_some());
    let heading = Stamp::new(case.stamp.labellings + changes, &case.ticket).heading();
    let values = context! { verdict, reason };
    let comment = markdown::render([&heading, TEMPLATE, ""], values, &context.access.secrets())?;
    let _permit = primary::write_permit(server).await?;
    forge.set_status(number, &comment).await?;
    if let Some(label) = on {
        forge.add_label(number, label).await?;
    }
    if let Some(label) = off {
        forge.remove_label(number, label).await?;
    }
    Ok(None)
}

fn row(issue: &Issue, verdict: &str, reason: String) -> TriagedIssue {
    let (number, title, verdict) = (issue.number, issue.title.clone(), verdict.to_owned());
    TriagedIssue { number, title, verdict, reason, ..TriagedIssue::default() }
}
