//! What the coordinator owes each issue: its status comment, its labels, responses to comments, and
//! the warning on a pull request whose head agb has not checked.
//!
//! An issue has one post at most, which says how it should end up. News that comes before the post
//! is made replaces what it said, so a forge that has been away gets no backlog but the responses.
//! Nothing waits for a post, except the end of a run for its first try.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use agb_model::{AgentName, Commit, Project, RepoId, RunId, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::backoff::{Retry, backoff};
use crate::explain::Alarm;
use crate::table::{Changes, Row, Table};
use crate::work::{Notice, Response, Workload};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_mins(15);
/// With more responses than this waiting for one issue, the oldest are dropped.
const MAX_RESPONSES: usize = 20;
/// A post that has been failing for this long is given up.
const MAX_AGE: Duration = Duration::from_hours(7 * 24);

#[derive(Clone)]
pub(crate) struct Posts {
    table: Table<Post>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Post {
    pub ticket: TicketId,
    pub project: Project,
    /// What the comment is to say. `None` leaves it as it is.
    pub notice: Option<Notice>,
    /// The one claim label that the issue is to have.
    pub claim: Option<AgentName>,
    pub swap: Option<LabelSwap>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closing: Option<Closing>,
    /// `None` leaves its pull request as it is.
    #[serde(default)]
    pub pull_mark: Option<PullMark>,
    /// What is to be said back to people, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub responses: Vec<Response>,
    /// This rises with each change, so that the post of an earlier version is known as such.
    pub revision: u32,
    /// The machines whose claim labels the issue may still have.
    pub(super) claimed_before: BTreeSet<AgentName>,
    retry: Option<Retry>,
    #[serde(skip)]
    is_started: bool,
}

/// What a pull request's description is to say of its head.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PullMark {
    pub number: u64,
    /// The head, if agb has not checked it.
    pub unchecked: Option<Commit>,
}

/// What is to be closed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Closing {
    Issue,
    Pull(u64),
}

/// A change to the labels by which people steer agb.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LabelSwap {
    /// The parked label replaces the ready one.
    Park,
    /// The ready label replaces the parked one.
    Ready,
    /// The parked label comes off, and none goes on.
    Unpark,
    /// Both come off.
    Clear,
}

pub struct PostFailure {
    pub reason: String,
    pub retry_after: Option<Duration>,
}

impl Post {
    /// Why its last try failed.
    pub fn error(&self) -> Option<&str> {
        self.retry.as_ref().map(|retry| retry.reason.as_str())
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.is_started || self.retry.is_none()
    }

    pub(super) fn repo(&self) -> RepoId {
        RepoId::of_project(&self.project.api_url, &self.project.repo)
    }
}

impl Posts {
    pub(super) fn restore(table: Table<Post>) -> Self {
        Self { table }
    }

    pub(super) fn collect_changes<Record: From<Arc<Post>>>(
        &mut self,
        changes: &mut Changes<Record>,
    ) {
        self.table.collect_changes(changes);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Post> {
        self.table.iter()
    }

    pub(crate) fn get(&self, ticket: &TicketId) -> Option<&Post> {
        self.table.get(ticket)
    }

    pub(super) fn pending_swap(&self, id: &TicketId) -> Option<LabelSwap> {
        self.table.get(id)?.swap
    }

    /// Whether any of a run's issues has a post that is still on its first try.
    pub(crate) fn has_untried_in(&self, run: &RunId, work: &Workload) -> bool {
        let untried = self.table.iter().filter(|post| post.retry.is_none());
        untried
            .filter_map(|post| work.tickets().get(&post.ticket))
            .any(|ticket| ticket.runs.contains_key(run))
    }

    /// An issue that was told `earlier` is now to be told `notice`.
    pub(crate) fn post_notice(
        &mut self,
        id: &TicketId,
        earlier: Option<&Notice>,
        notice: Notice,
        work: &Workload,
    ) {
        self.owe(id, work, |post| {
            post.claimed_before.extend(earlier.and_then(Notice::claim).cloned());
            let was_parked = earlier.is_some_and(Notice::is_parked);
            if notice.is_parked() && !was_parked {
                post.swap = Some(LabelSwap::Park);
            } else if was_parked
                && !notice.is_parked()
                && !matches!(post.swap, Some(LabelSwap::Ready | LabelSwap::Clear))
            {
                post.swap = Some(LabelSwap::Unpark);
            }
            post.notice = Some(notice);
        });
    }

    pub(crate) fn post_ready_label(&mut self, id: &TicketId, work: &Workload) {
        self.owe(id, work, |post| {
            post.swap = Some(LabelSwap::Ready);
            post.closing = None;
        });
    }

    /// Has an issue's `pull` request closed, or else the issue.
    pub(crate) fn post_closing(&mut self, id: &TicketId, pull: Option<u64>, work: &Workload) {
        self.owe(id, work, |post| {
            post.swap = Some(LabelSwap::Clear);
            post.closing = Some(pull.map_or(Closing::Issue, Closing::Pull));
        });
    }

    pub(crate) fn post_pull_mark(&mut self, id: &TicketId, mark: PullMark, work: &Workload) {
        self.owe(id, work, |post| post.pull_mark = Some(mark));
    }

    pub(crate) fn post_response(&mut self, id: &TicketId, response: Response, work: &Workload) {
        if let Some(project) = work.project_of(id) {
            self.post_response_in(project, id, response, work);
        }
    }

    /// Does the same for an issue that need not be a ticket.
    pub(crate) fn post_response_in(
        &mut self,
        project: &Project,
        id: &TicketId,
        response: Response,
        work: &Workload,
    ) {
        self.owe_in(project, id, work, |post| {
            post.responses.push(response);
            post.responses.drain(..post.responses.len().saturating_sub(MAX_RESPONSES));
        });
    }

    /// Has a post take off any of an issue's claim labels that is not the right one.
    pub(crate) fn clear_stale_claims(
        &mut self,
        id: &TicketId,
        claims: &[AgentName],
        work: &Workload,
    ) {
        let has_stale_claim = claims.iter().any(|machine| Some(machine) != work.claim_on(id));
        if has_stale_claim && self.table.get(id).is_none() {
            self.owe(id, work, |_| {});
        }
    }

    /// Returns the posts that are to be made now.
    pub(crate) fn start_due(&mut self, now: Timestamp) -> Vec<(RepoId, TicketId)> {
        let mut started = Vec::new();
        for post in self.table.iter_volatile() {
            if !post.is_started && post.retry.as_ref().is_none_or(|retry| retry.due <= now) {
                post.is_started = true;
                started.push((post.repo(), post.ticket.clone()));
            }
        }
        started
    }

    /// Records how a post went. It returns an alarm if the post is given up.
    pub(super) fn finish(
        &mut self,
        ticket: &TicketId,
        revision: u32,
        failure: Option<PostFailure>,
        now: Timestamp,
    ) -> Option<Alarm> {
        let post = self.table.remove(ticket)?;
        let Some(PostFailure { reason, retry_after }) = failure else {
            if post.revision != revision {
                self.table.insert(Post { retry: None, is_started: false, ..post });
            }
            return None;
        };
        let failures = post.retry.as_ref().map_or(0, |retry| retry.failures) + 1;
        let since = post.retry.as_ref().map_or(now, |retry| retry.since);
        if now.since(since) > MAX_AGE {
            return Some(Alarm::PostAbandoned { ticket: ticket.clone(), reason });
        }
        let pause = backoff(failures, FIRST_PAUSE, MAX_PAUSE).max(retry_after.unwrap_or_default());
        let retry = Retry { reason, failures, since, due: now + pause };
        self.table.insert(Post { retry: Some(retry), is_started: false, ..post });
        None
    }

    /// A forge that was away is back, so its posts need not wait out their pauses.
    pub(super) fn retry_now(&mut self, repo: &RepoId, now: Timestamp) {
        for id in self.table.ids_where(|post| post.retry.is_some() && post.repo() == *repo) {
            if let Some(retry) = self.table.get_mut(&id).and_then(|post| post.retry.as_mut()) {
                retry.due = now;
            }
        }
    }

    /// Changes an issue's post, or starts one. A plan's ticket has no issue, and gets none.
    fn owe(&mut self, id: &TicketId, work: &Workload, change: impl FnOnce(&mut Post)) {
        if let Some(project) = work.project_of(id) {
            self.owe_in(project, id, work, change);
        }
    }

    fn owe_in(
        &mut self,
        project: &Project,
        id: &TicketId,
        work: &Workload,
        change: impl FnOnce(&mut Post),
    ) {
        let mut post = self.table.get(id).cloned().unwrap_or_else(|| Post {
            ticket: id.clone(),
            project: project.clone(),
            notice: None,
            claim: None,
            swap: None,
            closing: None,
            pull_mark: None,
            responses: Vec::new(),
            revision: 0,
            claimed_before: BTreeSet::new(),
            retry: None,
            is_started: false,
        });
        change(&mut post);
        post.project = project.clone();
        post.claim = work.claim_on(id).cloned();
        post.revision += 1;
        self.table.insert(post);
    }
}

impl Row for Post {
    type Id = TicketId;
    const KIND: &'static str = "post";

    fn id(&self) -> TicketId {
        self.ticket.clone()
    }
}
