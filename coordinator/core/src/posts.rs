//! What the coordinator owes each issue: its status comment, its labels, and the warning on a pull
//! request whose head agb has not checked.
//!
//! An issue has one post at most, which says how it should end up. News that comes before the post
//! is made replaces what it said, so a forge that has been away gets one write and not a backlog.
//! Nothing waits for a post, except the end of a run for its first try.

use std::collections::BTreeSet;
use std::time::Duration;

use agb_model::{AgentName, Commit, Destination, Project, RepoId, RunId, TicketId};
use serde::{Deserialize, Serialize};

use crate::blame::doubling;
use crate::outbox::Retry;
use crate::record::Record;
use crate::table::{Row, Wrap};
use crate::{Core, Notice, Trigger};

const MAX_PAUSE: Duration = Duration::from_mins(15);
const PATIENCE: Duration = Duration::from_hours(7 * 24);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Post {
    pub ticket: TicketId,
    pub project: Project,
    /// What the comment is to say. `None` leaves it as it is.
    pub notice: Option<Notice>,
    /// The one claim label to have.
    pub claim: Option<AgentName>,
    pub swap: Option<LabelSwap>,
    /// `None` leaves its pull request as it is.
    #[serde(default)]
    pub pull_mark: Option<PullMark>,
    /// Rises with each change, so that a post of an earlier version is known as such.
    pub revision: u32,
    pub(crate) claimed_before: BTreeSet<AgentName>,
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

/// A change to the labels that people steer by.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LabelSwap {
    /// From the ready label to the parked one.
    Park,
    /// Back again.
    Ready,
    /// Only the parked label comes off.
    Unpark,
}

pub struct PostFailure {
    pub reason: String,
    pub retry_after: Option<Duration>,
}

impl Post {
    fn new(ticket: TicketId, project: Project) -> Self {
        Self {
            ticket,
            project,
            notice: None,
            claim: None,
            swap: None,
            pull_mark: None,
            revision: 0,
            claimed_before: BTreeSet::new(),
            retry: None,
            is_started: false,
        }
    }

    /// Why its last try failed.
    pub fn error(&self) -> Option<&str> {
        self.retry.as_ref().map(|retry| retry.reason.as_str())
    }

    pub(crate) fn is_awaited(&self) -> bool {
        self.is_started || self.retry.is_none()
    }

    fn repo(&self) -> RepoId {
        RepoId::of_project(&self.project.api_url, &self.project.repo)
    }
}

impl Row for Post {
    type Id = TicketId;
    const KIND: &'static str = "post";
    const RECORD: Wrap<Self> = Record::Post;

    fn id(&self) -> TicketId {
        self.ticket.clone()
    }
}

impl Core {
    pub fn posts(&self) -> impl Iterator<Item = &Post> {
        self.posts.iter()
    }

    /// Ask just before making it.
    pub fn post(&self, ticket: &TicketId) -> Option<&Post> {
        self.posts.get(ticket)
    }

    pub fn finish_post(&mut self, ticket: &TicketId, revision: u32, failure: Option<PostFailure>) {
        let Some(post) = self.posts.remove(ticket) else { return };
        let (repo, now) = (post.repo(), self.now);
        self.touch(&repo, ticket);
        let Some(PostFailure { reason, retry_after }) = failure else {
            if post.revision != revision {
                self.posts.insert(Post { retry: None, is_started: false, ..post });
            } else if post.swap.is_some() && self.is_followed(&repo) {
                self.want_scans(Trigger::Finish, |it| *it == repo);
            }
            return;
        };
        let (failures, since) =
            post.retry.as_ref().map_or((1, now), |it| (it.failures + 1, it.since));
        if now.since(since) > PATIENCE {
            return self.output.alarms.push(format!("gave up on updating {ticket}: {reason}"));
        }
        let pause = doubling(failures, Duration::from_secs(1)).min(MAX_PAUSE);
        let due = now + pause.max(retry_after.unwrap_or_default());
        let retry = Some(Retry { reason, failures, since, due });
        self.posts.insert(Post { retry, is_started: false, ..post });
    }

    pub(crate) fn post_news(&mut self) {
        let issues = self.tickets.changed().filter(|it| matches!(it.id, TicketId::Issue { .. }));
        let news = issues.filter_map(|ticket| {
            let told = &ticket.tracking.told;
            let notice = self.notice_for(ticket).filter(|notice| told.as_ref() != Some(notice))?;
            Some((ticket.id.clone(), told.clone(), notice))
        });
        for (id, told, notice) in news.collect::<Vec<_>>() {
            self.tickets.edit(&id, |ticket| ticket.tracking.told = Some(notice.clone()));
            self.owe_post(&id, |post| {
                post.claimed_before.extend(told.as_ref().and_then(Notice::claim).cloned());
                match (told.is_some_and(|it| it.is_parked()), notice.is_parked()) {
                    (false, true) => post.swap = Some(LabelSwap::Park),
                    (true, false) if post.swap != Some(LabelSwap::Ready) => {
                        post.swap = Some(LabelSwap::Unpark);
                    }
                    _ => {}
                }
                post.notice = Some(notice);
            });
        }
    }

    /// `claims` are the machines that an issue's labels name.
    pub(crate) fn clear_stale_claims(&mut self, id: &TicketId, claims: &[AgentName]) {
        if claims.iter().any(|it| Some(it) != self.claim_on(id)) && self.posts.get(id).is_none() {
            self.owe_post(id, |_| {});
        }
    }

    pub(crate) fn owe_post(&mut self, id: &TicketId, change: impl FnOnce(&mut Post)) {
        let Some(project) = self.project_of(id).cloned() else { return };
        let known = self.posts.get(id).cloned();
        let mut post = known.unwrap_or_else(|| Post::new(id.clone(), project.clone()));
        change(&mut post);
        let claim = self.claim_on(id).cloned();
        self.posts.insert(Post { project, claim, revision: post.revision + 1, ..post });
    }

    /// As the latest of an issue's runs has it.
    pub(crate) fn project_of(&self, id: &TicketId) -> Option<&Project> {
        let runs = self.tickets[id].runs.keys().map(|run| &self.runs[run]);
        match &runs.max_by_key(|run| run.started_at)?.spec.destination {
            Destination::Forge(project) => Some(project),
            Destination::Checkout { .. } => None,
        }
    }

    pub(crate) fn pending_swap(&self, id: &TicketId) -> Option<LabelSwap> {
        self.posts.get(id)?.swap
    }

    pub(crate) fn has_news_to_post(&self, run: &RunId) -> bool {
        let untried = self.posts.iter().filter(|post| post.retry.is_none());
        untried
            .filter_map(|post| self.tickets.get(&post.ticket))
            .any(|it| it.runs.contains_key(run))
    }

    /// For when a forge that was away is back.
    pub(crate) fn hurry_posts(&mut self, repo: &RepoId) {
        for id in self.posts.ids_where(|post| post.retry.is_some() && post.repo() == *repo) {
            if let Some(retry) = self.posts.get_mut(&id).and_then(|post| post.retry.as_mut()) {
                retry.due = self.now;
            }
        }
    }

    pub(crate) fn start_posts(&mut self) {
        for post in self.posts.iter_volatile().filter(|post| !post.is_started) {
            if post.retry.as_ref().is_none_or(|retry| retry.due <= self.now) {
                post.is_started = true;
                self.output.posts.push((post.repo(), post.ticket.clone()));
            }
        }
    }
}
