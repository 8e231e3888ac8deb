//! What a scan saw, and how much of that can be trusted.
//!
//! A scan takes time, and agb may change an issue after the scan has read it. What the scan says of
//! such an issue is dropped, and a later scan sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use agb_layout::Layout;
use agb_model::{Bookmark, Commit, Destination, RepoId, RunSpec, Source, TicketId};

use super::scans::StartedScan;
use super::{Env, Event, LabelSwap, ScanId, ScanReport, Tracker, Trigger};
use crate::explain::{Alarm, ScanDeferral};
use crate::work::{HeardComment, IssueSnapshot, PullEnd, PullSnapshot};

pub struct ScanResult {
    /// What the project's scan run is to follow. This is `None` if the scan was only for a burn.
    pub spec: Option<RunSpec>,
    pub forge_id: u64,
    /// The tip of the base, unless it was not fetched.
    pub base: Option<Commit>,
    /// The layout of that tip. It is the same `Arc` for as long as the tip is the same.
    pub layout: Option<Arc<Layout>>,
    /// Every open issue with the ready label.
    pub issues: Vec<IssueSnapshot>,
    /// Whether some of those, which a run would build, are too far down the queue to have been read.
    pub has_backlog: bool,
    /// The watched issues that are no longer among those, with the reasons.
    pub departures: BTreeMap<TicketId, String>,
    /// The issues that were handed to a person, and have been closed.
    pub closed_while_parked: Vec<TicketId>,
    /// The numbers of the open pull requests on agb's branches.
    pub open_pulls: BTreeSet<u64>,
    /// The known pull requests that are no longer open.
    pub ended_pulls: BTreeMap<TicketId, PullEnd>,
    /// The open ones, by the ticket whose branch each is on. An error says why one was not read.
    pub pulls: BTreeMap<TicketId, Result<PullSnapshot, String>>,
    /// The watched merges that have been reverted, each with the commit that undoes it.
    pub reverts: BTreeMap<Commit, Commit>,
    /// The new comments of maintainers and review bots, oldest first.
    pub comments: Vec<HeardComment>,
    /// The place in the project's comments just after those.
    pub bookmark: Bookmark,
}

impl Tracker {
    /// Marks a scan as ended, and returns it unless it is not the one under way.
    pub(crate) fn end_scan(
        &mut self,
        repo: &RepoId,
        id: ScanId,
        report: &ScanReport,
        env: Env,
    ) -> Option<StartedScan> {
        let had_failed = self.scans.get(repo)?.error().is_some();
        let scan = self.scans.end(repo, id, report.error.is_some(), env.cx.now)?;
        match &report.error {
            Some(error) if !had_failed => {
                self.events.push(Event::Alarm(Alarm::ScanFailed(error.clone())))
            }
            None if had_failed => self.posts.retry_now(repo, env.cx.now),
            _ => {}
        }
        Some(scan)
    }

    /// The part of a scan's result that any run has a use for. A scan that only a burn has called
    /// for starts no other run.
    pub(crate) fn useful_part(
        &self,
        repo: &RepoId,
        scan: StartedScan,
        mut result: ScanResult,
        env: Env,
    ) -> Option<ScanResult> {
        if scan.trigger != Trigger::Command && !self.scans.is_automatic(repo, env) {
            result.spec = None;
        }
        (result.spec.is_some() || env.work.runs().burn_of(repo).is_some()).then_some(result)
    }

    /// Why a result cannot feed the project's scan run at present.
    pub(crate) fn reason_to_defer(
        &self,
        repo: &RepoId,
        result: &ScanResult,
        env: Env,
    ) -> Option<ScanDeferral> {
        let Destination::Forge(project) = &result.spec.as_ref()?.destination else { return None };
        let runs = env.work.runs();
        let own = Source::Scan.run_id(repo);
        if runs.is_active(&own) && !runs.is_running(&own) {
            return Some(ScanDeferral::RunStopping);
        }
        // A renamed repository may be in the settings twice, and each issue would be built twice.
        runs.active().filter(|other| other.id != own && other.is_scanned()).find_map(|other| {
            let Destination::Forge(twin) = &other.spec.destination else { return None };
            let is_same = twin.api_url == project.api_url
                && self.scans.get(&other.repo)?.forge_id == Some(result.forge_id);
            is_same.then(|| ScanDeferral::OtherName(twin.repo.clone()))
        })
    }

    /// Turns a result into events, and keeps what the next scan starts from. agb has asked the
    /// forge to merge the pull requests of the tickets `being_merged`.
    pub(crate) fn read_result(
        &mut self,
        repo: &RepoId,
        result: ScanResult,
        joins_scan_run: bool,
        being_merged: &[TicketId],
        env: Env,
    ) {
        let Some(project) = self.scans.get_mut(repo) else { return };
        let mut ignored = project.live.touched.clone();
        // The landing of such a merge learns of it too, and knows whether the tree was tested.
        let merged = result.ended_pulls.iter().filter(|(_, end)| matches!(end, PullEnd::Merged(_)));
        ignored.extend(merged.map(|(id, _)| id).filter(|id| being_merged.contains(id)).cloned());

        let is_base_current = !project.live.has_missed_merge;
        let layout = result.layout.filter(|_| is_base_current);
        let has_base_moved =
            matches!((&result.base, &project.base), (Some(new), Some(old)) if new != old);
        if let Some(tip) = result.base.as_ref().filter(|_| is_base_current) {
            project.base_alarm.take_if(|(commit, _)| commit != tip);
        }
        let ignored_tickets = ignored.iter().filter_map(|id| env.work.tickets().get(id));
        project.open_pulls = result.open_pulls;
        project
            .open_pulls
            .extend(ignored_tickets.filter_map(|ticket| Some(ticket.issue.pull.as_ref()?.number)));
        project.forge_id = Some(result.forge_id);
        project.bookmark = Some(result.bookmark);
        project.base = result.base;
        project.live.is_fresh = true;
        project.live.has_backlog = result.has_backlog;
        project.live.is_layout_old &= layout.is_none();

        for (ticket, end) in result.ended_pulls {
            if !ignored.contains(&ticket) {
                self.events.push(Event::PullEnded { repo: repo.clone(), ticket, end });
            }
        }
        // An issue whose labels agb has yet to change is not as the scan saw it, either.
        for (ticket, reason) in result.departures {
            if !ignored.contains(&ticket)
                && self.posts.pending_swap(&ticket) != Some(LabelSwap::Ready)
            {
                self.events.push(Event::IssueDeparted { repo: repo.clone(), ticket, reason });
            }
        }
        self.events.extend(result.closed_while_parked.into_iter().map(Event::ClosedWhileParked));
        for issue in result.issues {
            if !ignored.contains(&issue.ticket.id)
                && self.posts.pending_swap(&issue.ticket.id).is_none()
            {
                self.events.push(Event::IssueSeen {
                    repo: repo.clone(),
                    issue: Box::new(issue),
                    joins_scan_run,
                });
            }
        }
        // Comments come before the new snapshots, since they were made about what was there before.
        for comment in result.comments {
            self.events
                .push(Event::CommentHeard { repo: repo.clone(), comment: Box::new(comment) });
        }
        self.events.push(Event::PullsSeen { repo: repo.clone(), snapshots: result.pulls, ignored });
        for (merged, revert) in result.reverts {
            self.events.push(Event::Reverted { repo: repo.clone(), merged, revert });
        }
        self.events.extend(layout.map(|layout| Event::LayoutRead { repo: repo.clone(), layout }));
        if has_base_moved {
            self.events.push(Event::BaseMoved(repo.clone()));
        }
    }
}
