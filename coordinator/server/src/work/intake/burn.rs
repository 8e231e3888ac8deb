//! A burn's queue: reading it, reporting what was found, and adding to it later.

use std::collections::BTreeSet;

use agb_core::{Input, KnownIssues, Listing, Obstacle, PullEnd};
use agb_layout::{Layout, Mode};
use agb_model::paths::is_prose;
use agb_model::text::{counted, listing};
use agb_model::{Approval, PullLink, TicketId, TicketSpec};
use agb_proto::v1::AdmitRequest;
use agb_tracker::{Bucket, DOCUMENTATION};
use anyhow::{Context, Result, bail, ensure};

use super::PreparedRun;
use crate::ServerContext;
use crate::project::ProjectContext;
use crate::tracker::reader::{Depth, IssueCache, Survey, SurveyedIssue};

impl PreparedRun {
    /// Adds every labelled issue that is agb's to build, whether or not it can start yet.
    pub(super) async fn add_queue(
        &mut self,
        context: &ProjectContext,
        layout: &Layout,
        found: Survey,
        known_issues: &KnownIssues,
    ) -> Result<()> {
        if found.entries.is_empty() {
            let repo = &context.project.repo;
            let ready = &context.settings.labels.ready;
            self.notices.push(format!("no open issue of {repo} is labelled {ready}"));
        }
        let sliced: BTreeSet<_> =
            found.entries.iter().filter_map(|entry| Some(entry.ticket.slice?.of)).collect();
        let mut labelled = Vec::new();
        let unread =
            found.entries.iter().filter(|entry| entry.placed.bucket == Bucket::Unread).count();
        let is_on_default_branch =
            self.submission.spec.base.as_str() == context.repository.default_branch;
        for mut entry in found.entries.into_iter().filter(|entry| !entry.placed.issue.is_pull) {
            let number = entry.placed.issue.number;
            if let Some(end) = found.ended_pulls.get(&number) {
                entry.pull = entry.pull.take().or(pull_to_follow_up(
                    &entry,
                    end,
                    known_issues,
                    is_on_default_branch,
                ));
            }
            if matches!(entry.obstacle, Some(Obstacle::LeftOut(_))) && entry.pull.is_none() {
                let reason = match entry.placed.bucket {
                    // A spec that has slices shows in the report as their heading.
                    Bucket::Spec if sliced.contains(&number) => continue,
                    Bucket::Spec => {
                        "it is a spec, and none of its slices is open and labelled".to_owned()
                    }
                    _ => entry.placed.reason,
                };
                self.submission.left_out.insert(number.to_string(), reason);
                continue;
            }
            if is_prose_only(&entry.ticket)
                && entry.pull.is_none()
                && entry.placed.bucket != Bucket::Unread
                && !entry.placed.issue.has(DOCUMENTATION)
            {
                context.access.forge.add_label(number, DOCUMENTATION).await?;
                entry.ticket.waivers.skips_planner = true;
                labelled.push(entry.ticket.id.cited());
            }
            self.submission.listings.insert(entry.ticket.id.clone(), listing_of(&entry));
            self.add(&entry.placed.issue, entry.ticket, entry.pull);
        }
        self.notices.extend(self.opening_report(layout, &labelled, unread));
        Ok(())
    }

    fn opening_report(&self, layout: &Layout, labelled: &[String], unread: usize) -> [String; 3] {
        let meaning = match layout.mode() {
            Mode::Closure => "a file collides with those that include it",
            Mode::NoIncludeGraph => "a file collides only with itself",
            Mode::Subtree => {
                "AGENTS.md has no \"Include closure\", so files collide by their folders"
            }
        };
        let queue = &self.submission;
        let unbuilt =
            queue.tickets.iter().filter(|ticket| !queue.delivered.contains_key(&ticket.id));
        let clumps = agb_layout::clumps(
            unbuilt.map(|ticket| (&ticket.id, layout.closure(&ticket.files), ticket.route.tier)),
        );
        let waiting = queue.listings.values().filter(|listing| listing.blocked.is_some()).count();
        let blocked = waiting - unread;
        let specs: BTreeSet<_> =
            queue.tickets.iter().filter_map(|ticket| Some(ticket.slice?.of)).collect();
        let mut found =
            format!("{}, {blocked} of them blocked", counted(queue.tickets.len(), "ticket"));
        if unread > 0 {
            found += &format!(" and {unread} to be read later");
        }
        if !specs.is_empty() {
            found += &format!("; {}", counted(specs.len(), "spec"));
        }
        let hubs: Vec<_> = agb_layout::hubs(&clumps).into_iter().collect();
        if !hubs.is_empty() {
            found += &format!("; hubs: {}", listing(&hubs));
        }
        let written = match labelled {
            [] => "none".to_owned(),
            labelled => format!("{DOCUMENTATION} on {}", labelled.join(", ")),
        };
        [
            format!("mode: {} ({meaning})", layout.mode()),
            format!("queue: {found}"),
            format!("labels written: {written}"),
        ]
    }
}

/// An issue's known pull request that has ended since the last burn, unless the issue is simply to
/// be built again. The burn starts with it, and its first scan acts on how it has ended.
fn pull_to_follow_up(
    entry: &SurveyedIssue,
    end: &PullEnd,
    known_issues: &KnownIssues,
    is_on_default_branch: bool,
) -> Option<PullLink> {
    let known = known_issues.issues.get(&entry.placed.issue.number)?;
    let label = |approval: &Option<Approval>| approval.as_ref().map(|approval| approval.event);
    let is_followed_up = match end {
        PullEnd::Closed => label(&known.approval) == label(&entry.approval),
        // A forge closes no issue for a stacked one, or for a merge into another branch.
        _ => known.is_stacked || !is_on_default_branch,
    };
    known.pull.clone().filter(|_| is_followed_up)
}

fn is_prose_only(ticket: &TicketSpec) -> bool {
    !ticket.files.is_empty() && ticket.files.iter().all(|file| is_prose(file))
}

fn listing_of(entry: &SurveyedIssue) -> Listing {
    let blocked = entry.obstacle.as_ref().map(|obstacle| match obstacle {
        Obstacle::Waits(why) | Obstacle::InReview(why) | Obstacle::LeftOut(why) => why.clone(),
    });
    let approval = entry.approval.clone();
    Listing { rank: entry.placed.rank, blocked, approval }
}

/// Adds an issue to a running burn, to unblock one of its tickets. Returns what to tell the operator.
pub(crate) async fn admit_late(server: &ServerContext, request: AdmitRequest) -> Result<String> {
    let (unblocked, repo) = server.queries.burn_to_unblock(request.unblocks).await?;
    let settings = server.queries.settings().await?;
    let TicketId::Issue { project, .. } = &unblocked else { bail!("{unblocked} is no issue") };
    let number = request.ticket.rsplit('#').next().and_then(|number| number.parse().ok());
    let id = number.map(|number| TicketId::Issue { project: project.clone(), number });
    let id = id.filter(|id| id.answers_to(&request.ticket));
    let id = id.with_context(|| format!("{:?} is not an issue of {project}", request.ticket))?;
    ensure!(id != unblocked, "a ticket cannot unblock itself");

    let entry = settings.project(&repo).cloned().unwrap_or_default();
    let context = ProjectContext::find(server, settings, project, entry).await?;
    let known_issues = context.known_issues(server).await?;
    let mut issue_cache = IssueCache::default();
    let needs_statement = context.pipeline.requires_blocker_statement();
    let survey = context
        .reader(&known_issues, &mut issue_cache)?
        .survey(needs_statement, Depth::All)
        .await?;
    let entry =
        survey.entries.into_iter().find(|entry| entry.ticket.id == id).with_context(|| {
            format!(
                "{id} is not open and labelled {}; label it first",
                context.settings.labels.ready
            )
        })?;
    if matches!(entry.placed.bucket, Bucket::Spec | Bucket::Excluded) {
        bail!("{id} is left out: {}", entry.placed.reason);
    }
    let message = format!("admitted {}, to unblock {}", id.short(), unblocked.short());
    let listing = listing_of(&entry);
    let ticket = Box::new(entry.ticket);
    server.driver.change(Input::AdmitLate { ticket, listing, unblocks: unblocked }).await?;
    Ok(message)
}
