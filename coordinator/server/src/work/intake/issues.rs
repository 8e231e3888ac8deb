//! Running a project's issues, each to a pull request.

use agb_core::{Delivery, Input, Submission};
use agb_git::{Checkout, Mirror};
use agb_model::text::digest;
use agb_model::{Merge, PullLink, RunSpec, Source, TicketId, TicketSpec};
use agb_proto::v1::{Admission, FileIssueRequest, FiledIssue, SubmitIssuesRequest};
use agb_tracker::{Issue, State, unknown_tiers};
use anyhow::{Result, ensure};

use super::{PreparedRun, admit, with_quota_timeout};
use crate::fleet::failover::primary;
use crate::project::ProjectContext;
use crate::tracker::reader::{Depth, IssueCache, Reader, Survey};
use crate::{ServerContext, merge, project};

const BURN_SLOTS: u32 = 5;

pub(crate) async fn submit_issues(
    server: &ServerContext,
    request: SubmitIssuesRequest,
) -> Result<Admission> {
    let settings = server.queries.settings().await?;
    let (name, entry) =
        project::find(&settings, request.project.as_deref(), request.origin_url.as_deref())?;
    ensure!(request.slots != Some(0), "a run needs at least one slot");

    let context = ProjectContext::find(server, settings, &name, entry).await?;
    let author = match request.author {
        Some(author) => author.into(),
        None => Checkout::identity_in(&server.home).await?,
    };
    let draft = context.draft(request.issue.map_or(Source::Burn, Source::Issue), author)?;
    let spec = RunSpec {
        policy: with_quota_timeout(draft.policy, request.quota_timeout_ms),
        max_parallel: request.slots.or(Some(BURN_SLOTS)),
        merge: if request.merge { Merge::Auto } else { draft.merge },
        stays: request.wait,
        assumed_processes: request.assumed_processes,
        ..draft
    };
    let repo = server.repos.get(&context.id).await?;
    let id = spec.source.run_id(&context.id);
    admit(server, &repo, id, || prepare(server, &context, spec.clone(), &repo.mirror)).await
}

/// Opens an issue with the ready label. The same text, asked for again, finds that issue.
pub(crate) async fn file_issue(
    server: &ServerContext,
    request: FileIssueRequest,
) -> Result<FiledIssue> {
    let FileIssueRequest { project, origin_url, title, body } = request;
    let settings = server.queries.settings().await?;
    let (name, entry) = project::find(&settings, project.as_deref(), origin_url.as_deref())?;
    let context = ProjectContext::find(server, settings, &name, entry).await?;
    let forge = &context.access.forge;
    let _permit = primary::write_permit(server).await?;
    let body = format!("<!-- agb:added {} -->\n{body}", &digest(&[&title, &body])[..16]);
    let issue = forge.open_issue(&title, &body).await?;
    let ready = &context.settings.labels.ready;
    if !issue.has(ready) {
        forge.add_label(issue.number, ready).await?;
    }
    Ok(FiledIssue { repo: name.into(), number: issue.number, url: issue.url })
}

async fn prepare(
    server: &ServerContext,
    context: &ProjectContext,
    mut spec: RunSpec,
    mirror: &Mirror,
) -> Result<PreparedRun> {
    let tip = context.fetch(&spec, mirror).await?;
    let notices = context.complete(&mut spec, mirror, &tip).await?;
    let layout = ProjectContext::layout(&mut spec, mirror, &tip).await?;
    let submission =
        Submission { layout: Some(layout.clone()), ..Submission::new(spec, Vec::new()) };
    let mut run = PreparedRun { submission, notices, warnings: Vec::new() };

    let known_issues = context.known_issues(server).await?;
    let mut issue_cache = IssueCache::default();
    let mut reader = context.reader(&known_issues, &mut issue_cache)?;
    match run.submission.spec.source {
        Source::Issue(number) => run.add_named(number, context, &mut reader).await?,
        _ => {
            let survey =
                reader.survey(context.pipeline.requires_blocker_statement(), Depth::Front).await?;
            report_ended_pulls(server, context, &survey, &run.submission.spec).await?;
            delete_merged_branches(server, context, &survey, &run.submission.spec, mirror).await;
            run.add_queue(context, &layout, survey, &known_issues).await?;
        }
    }
    context.access.report_budget(server, &context.id).await;
    Ok(run)
}

/// Tells the core of the pull requests that have ended since the last burn, and whose issues have too.
/// This burn will not have those tickets, so none of its scans would.
async fn report_ended_pulls(
    server: &ServerContext,
    context: &ProjectContext,
    survey: &Survey,
    RunSpec { base, .. }: &RunSpec,
) -> Result<()> {
    let has_ended = |issue: &u64| {
        survey.entries.iter().all(|entry| entry.placed.issue.number != *issue)
            && survey.merged_pulls.get(issue).is_none_or(|pull| pull.base == base.as_str())
    };
    let ended = survey.ended_pulls.iter().filter(|(issue, _)| has_ended(issue));
    let ticket = |number| TicketId::Issue { project: context.project.repo.clone(), number };
    let pulls = ended.map(|(issue, end)| (ticket(*issue), end.clone())).collect();
    let repo = context.id.clone();
    server.driver.change(Input::EndingsSeen { repo, pulls, issues: Vec::new() }).await?;
    Ok(())
}

/// Tidies up after the pull requests that people have merged into the base since the last burn.
/// Their issues are closed, so they will not be in this one.
async fn delete_merged_branches(
    server: &ServerContext,
    ProjectContext { access, project, .. }: &ProjectContext,
    survey: &Survey,
    RunSpec { base, .. }: &RunSpec,
    mirror: &Mirror,
) {
    for pull in survey.merged_pulls.values().filter(|pull| pull.base == base.as_str()) {
        let tidied = async {
            let _permit = primary::write_permit(server).await?;
            merge::tidy_up(pull, access, project, base, mirror).await
        };
        if let Err(error) = tidied.await {
            tracing::warn!("could not tidy up after {}: {error:#}", pull.link.url);
        }
    }
}

impl PreparedRun {
    /// Adds an issue that the operator has named. Naming it approves it as it reads now, whatever
    /// its labels and its blockers.
    async fn add_named(
        &mut self,
        number: u64,
        context: &ProjectContext,
        reader: &mut Reader<'_>,
    ) -> Result<()> {
        let repo = &context.project.repo;
        let ready = &context.settings.labels.ready;
        let issue = context.access.forge.issue(number).await?;
        ensure!(!issue.is_pull, "{repo}#{number} is a pull request, not an issue");
        ensure!(
            issue.state == State::Open,
            "{repo}#{number} is closed; reopen it to have it built"
        );
        if !issue.has(ready) {
            self.notices.push(format!(
                "{repo}#{number} is not labelled {ready}, and is built because it was named"
            ));
        }
        let pull = reader.pull_of(number, &context.access.forge.open_pulls().await?);
        self.add(&issue, reader.ticket(&issue).await?, pull);
        Ok(())
    }

    pub(super) fn add(&mut self, issue: &Issue, ticket: TicketSpec, pull: Option<PullLink>) {
        let number = issue.number;
        self.warnings.extend(unknown_tiers(issue).map(|label| {
            format!("{label:?} on #{number} is ignored: the tiers are cheap, mid and frontier")
        }));
        let delivery = pull.map(Delivery::PullRequest);
        self.submission.delivered.extend(delivery.map(|delivery| (ticket.id.clone(), delivery)));
        self.submission.tickets.push(ticket);
    }
}
