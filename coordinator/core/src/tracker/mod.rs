//! What passes between agb and people: scans of each project's issues, posts back to those issues,
//! and notifications to the owner.
//!
//! The server does the reading and writing. This part says when, keeps the records, and turns what
//! a scan saw into [`Event`]s for the workload.

mod known_issues;
mod notifications;
mod posts;
mod scan_result;
mod scans;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use agb_layout::Layout;
use agb_model::{Commit, Destination, RepoId, TicketId};

pub use self::known_issues::{KnownIssue, KnownIssues};
pub(crate) use self::known_issues::{known_issue, known_machines};
pub use self::notifications::Notification;
pub(crate) use self::notifications::Notifications;
pub(crate) use self::posts::Posts;
pub use self::posts::{Closing, LabelSwap, Post, PostFailure, PullMark};
pub use self::scan_result::ScanResult;
pub(crate) use self::scans::Scans;
pub use self::scans::{ProjectScans, ScanId, ScanRecord, ScanReport, ScanStep, Scanner, Trigger};
use crate::context::Context;
use crate::explain::{Alarm, Refusal};
use crate::table::{Changes, Table};
use crate::work::{HeardComment, IssueSnapshot, PullEnd, PullSnapshot, Response, Workload};

#[derive(Clone)]
pub(crate) struct Tracker {
    scans: Scans,
    posts: Posts,
    notifications: Notifications,
    events: Vec<Event>,
}

/// What the tracker reads besides itself.
#[derive(Clone, Copy)]
pub(crate) struct Env<'a> {
    pub(crate) cx: &'a Context,
    pub(crate) work: &'a Workload,
}

/// Apart from the first, these are what a scan has found, in the order in which to act on it.
#[derive(Clone)]
pub(crate) enum Event {
    Alarm(Alarm),
    PullEnded {
        repo: RepoId,
        ticket: TicketId,
        end: PullEnd,
    },
    IssueDeparted {
        repo: RepoId,
        ticket: TicketId,
        reason: String,
    },
    ClosedWhileParked(TicketId),
    IssueSeen {
        repo: RepoId,
        issue: Box<IssueSnapshot>,
        joins_scan_run: bool,
    },
    CommentHeard {
        repo: RepoId,
        comment: Box<HeardComment>,
    },
    /// The snapshots of the `ignored` tickets may have been read too early.
    PullsSeen {
        repo: RepoId,
        snapshots: BTreeMap<TicketId, Result<PullSnapshot, String>>,
        ignored: BTreeSet<TicketId>,
    },
    /// The commit `revert` on the base undoes the commit `merged`.
    Reverted {
        repo: RepoId,
        merged: Commit,
        revert: Commit,
    },
    LayoutRead {
        repo: RepoId,
        layout: Arc<Layout>,
    },
    BaseMoved(RepoId),
}

/// What the store has of the tracker.
pub(crate) struct Stored {
    pub(crate) scans: Table<ProjectScans>,
    pub(crate) scanner: Scanner,
    pub(crate) posts: Table<Post>,
    pub(crate) notifications: Table<Notification>,
    pub(crate) last_notification: u64,
    pub(crate) digest_days: BTreeMap<String, u64>,
}

impl Tracker {
    pub(crate) fn restore(stored: Stored, cx: &Context) -> Self {
        Self {
            scans: Scans::restore(stored.scans, stored.scanner, cx.now),
            posts: Posts::restore(stored.posts),
            notifications: Notifications::restore(
                stored.notifications,
                stored.last_notification,
                stored.digest_days,
            ),
            events: Vec::new(),
        }
    }

    pub(crate) fn collect_changes<Record>(&mut self, changes: &mut Changes<Record>)
    where
        Record: From<Arc<ProjectScans>> + From<Arc<Post>> + From<Arc<Notification>>,
    {
        self.scans.collect_changes(changes);
        self.posts.collect_changes(changes);
        self.notifications.collect_changes(changes);
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub(crate) fn scans(&self) -> &Scans {
        &self.scans
    }

    pub(crate) fn scans_mut(&mut self) -> &mut Scans {
        &mut self.scans
    }

    pub(crate) fn posts(&self) -> &Posts {
        &self.posts
    }

    pub(crate) fn posts_mut(&mut self) -> &mut Posts {
        &mut self.posts
    }

    pub(crate) fn notifications(&self) -> &Notifications {
        &self.notifications
    }

    pub(crate) fn notifications_mut(&mut self) -> &mut Notifications {
        &mut self.notifications
    }

    /// Whether no scan or post is under way that somebody is waiting for.
    pub(crate) fn is_idle(&self) -> bool {
        !self.posts.iter().any(Post::is_awaited) && !self.scans.iter().any(ProjectScans::is_awaited)
    }

    /// Answers a command on an issue that is no ticket.
    pub(crate) fn refuse_stray_command(
        &mut self,
        repo: &RepoId,
        comment: HeardComment,
        work: &Workload,
    ) {
        let project = work.runs().active().find_map(|run| match &run.spec.destination {
            Destination::Forge(project) if run.repo == *repo => Some(project),
            _ => None,
        });
        if let (Some(project), Some(_)) = (project, comment.command)
            && let Some(response) = Response::refusing(comment.remark, &Refusal::NoTicket)
        {
            self.posts.post_response_in(project, &comment.ticket, response, work);
        }
    }

    /// That revision of an issue's post has been made, or has failed.
    pub(crate) fn finish_post(
        &mut self,
        ticket: &TicketId,
        revision: u32,
        failure: Option<PostFailure>,
        env: Env,
    ) {
        let Some(post) = self.posts.get(ticket) else { return };
        let repo = post.repo();
        let has_swapped_labels =
            failure.is_none() && post.revision == revision && post.swap.is_some();
        self.events
            .extend(self.posts.finish(ticket, revision, failure, env.cx.now).map(Event::Alarm));
        self.scans.touch(&repo, ticket, env);
        if has_swapped_labels {
            self.scans.request_if_followed(&repo, env);
        }
    }
}
