//! The merges that scans watch for a revert, and the kinds of ticket that `auto` has stopped merging
//! because of one.

use std::sync::Arc;

use agb_model::{ChangeKind, Commit, RepoId, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::table::{Changes, Row, Table};

const MAX_WATCHED_PER_REPO: usize = 500;

#[derive(Clone)]
pub(crate) struct Reverts {
    watched: Table<WatchedMerge>,
    stops: Table<AutoStop>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WatchedMerge {
    pub(crate) repo: RepoId,
    pub(crate) ticket: TicketId,
    pub(crate) kind: ChangeKind,
    pub commit: Commit,
    /// The number of its pull request.
    pub pull: u64,
    pub(crate) at: Timestamp,
}

/// It lasts until the owner ends it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AutoStop {
    pub repo: RepoId,
    pub kind: ChangeKind,
    /// The latest ticket of that kind that was reverted.
    pub ticket: TicketId,
    pub revert: Commit,
    pub since: Timestamp,
    /// The others that have been reverted since `auto` last ran for that kind.
    pub earlier: Vec<TicketId>,
}

impl Reverts {
    pub(super) fn restore(watched: Table<WatchedMerge>, stops: Table<AutoStop>) -> Self {
        Self { watched, stops }
    }

    pub(super) fn collect_changes<Record>(&mut self, changes: &mut Changes<Record>)
    where
        Record: From<Arc<WatchedMerge>> + From<Arc<AutoStop>>,
    {
        self.watched.collect_changes(changes);
        self.stops.collect_changes(changes);
    }

    /// A repository's watched merges, oldest first.
    pub(crate) fn watched_in(&self, repo: &RepoId) -> Vec<&WatchedMerge> {
        let mut merges: Vec<_> = self.watched.iter().filter(|merge| merge.repo == *repo).collect();
        merges.sort_by_key(|merge| merge.at);
        merges
    }

    pub(crate) fn stops(&self) -> impl Iterator<Item = &AutoStop> {
        self.stops.iter()
    }

    pub(crate) fn stop_of(&self, repo: &RepoId, kind: ChangeKind) -> Option<&AutoStop> {
        self.stops.get(&format!("{repo}/{kind}"))
    }

    pub(crate) fn watch(&mut self, merge: WatchedMerge) {
        let watched = self.watched_in(&merge.repo);
        if watched.len() >= MAX_WATCHED_PER_REPO {
            self.watched.remove(&watched[0].id());
        }
        self.watched.insert(merge);
    }

    /// Stops `auto` for the kind of ticket that was merged as `merged`, and returns that stop. A merge
    /// counts once, and only while it is watched.
    pub(crate) fn record_revert(
        &mut self,
        repo: &RepoId,
        merged: &Commit,
        revert: Commit,
        now: Timestamp,
    ) -> Option<AutoStop> {
        let WatchedMerge { repo, ticket, kind, .. } =
            self.watched.remove(&format!("{repo}/{merged}"))?;
        let before = self.stops.remove(&format!("{repo}/{kind}"));
        let earlier = before.map(|stop| [stop.earlier, vec![stop.ticket]].concat());
        let earlier = earlier.unwrap_or_default();
        let stop = AutoStop { repo, kind, ticket, revert, since: now, earlier };
        self.stops.insert(stop.clone());
        Some(stop)
    }

    pub(crate) fn resume(&mut self, repo: &RepoId, kind: ChangeKind) {
        self.stops.remove(&format!("{repo}/{kind}"));
    }

    pub(crate) fn forget_old_merges(&mut self, cx: &Context) {
        let retention = cx.settings.coordinator.retention();
        self.watched.remove_where(|merge| cx.now.since(merge.at) > retention);
    }
}

impl Row for WatchedMerge {
    type Id = String;
    const KIND: &'static str = "watched-merge";

    fn id(&self) -> String {
        format!("{}/{}", self.repo, self.commit)
    }
}

impl Row for AutoStop {
    type Id = String;
    const KIND: &'static str = "auto-stop";

    fn id(&self) -> String {
        format!("{}/{}", self.repo, self.kind)
    }
}
