//! What the coordinator owes the world: effects on repositories and forges.
//!
//! This is a transactional outbox. An effect is stored with the decision that caused it, and stays
//! until its result comes back. A crash repeats it, so performing one twice must equal performing
//! it once.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agb_model::{
    Brief, CommentId, Commit, Design, Finding, Remark, RunId, RunSpec, TicketId, Timestamp, WriteUp,
};
use serde::{Deserialize, Serialize};

use super::Composition;
use crate::backoff::Retry;
use crate::table::{Changes, Row, Table};
use crate::work::{Delivery, Judged, Layer};

#[derive(Clone)]
pub(crate) struct Outbox {
    table: Table<PendingEffect>,
    last_id: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EffectId(u64);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Replay a candidate on the current base, as the commit to land.
    Compose { candidate: Commit },
    /// Move the base from `onto` to `commit`, or open a pull request with it.
    Deliver(Composition),
    /// Keep a candidate that failed its integration where the owner can find it.
    Quarantine { candidate: Commit },
    /// Have the forge merge a pull request, if its head, its base, its checks and its reviews are
    /// still as they were when `composition` was tested.
    Merge { composition: Composition, number: u64, head: Commit, opinions: String },
    /// Somebody has merged this pull request. Close its tickets' issues if the forge has not, move
    /// what is stacked on it to the base, and delete its branch.
    TidyUp { number: u64, tickets: Vec<TicketId> },
    /// Bring the account at the top of this pull request up to date.
    Describe { number: u64 },
    /// Open one issue with these findings, unless there is one with this key.
    FileLeftovers { key: String, findings: Vec<(TicketId, Vec<Finding>)> },
}

/// An effect, with all that it takes to perform it.
#[derive(Debug, Clone)]
pub struct EffectInput {
    pub effect: Effect,
    pub run: RunSpec,
    pub ticket: TicketId,
    pub brief: Brief,
    /// The other tickets of its clump.
    pub followers: Vec<(TicketId, Brief)>,
    pub design: Option<Design>,
    pub judged: Option<Box<Judged>>,
    pub write_up: WriteUp,
    /// Whether the write-up has another message than the one that was last published.
    pub has_new_message: bool,
    /// The trailers that credit the people who have handed work back.
    pub credits: BTreeSet<String>,
    /// The number of its open pull request.
    pub pull: Option<u64>,
    /// The change that this pull request had when the fix round that is landing began.
    pub round_start: Option<Commit>,
    /// The comments that its builder has had. With `None`, no later one keeps the work from being
    /// published.
    pub heard: Option<BTreeSet<CommentId>>,
    /// The open pull requests that its work may go on top of, lowest first.
    pub layers: Vec<Layer>,
    /// The head of its own open pull request, if a scan has seen that.
    pub head: Option<KnownHead>,
    /// Whether that pull request is only being pushed anew.
    pub is_rebase: bool,
    /// Whether this is a builder's work on its way to a pull request, which the merge gate will check
    /// on the base as it is then.
    pub is_gated_at_merge: bool,
    /// The candidates to compose on top of it, lowest first.
    pub riders: Vec<EffectInput>,
}

#[derive(Debug, Clone)]
pub struct KnownHead {
    pub commit: Commit,
    /// Whether its branch has only agb's own work.
    pub is_sealed: bool,
    pub is_stacked: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum EffectResult {
    /// The list has an item for each rider, which is `None` if that rider does not go cleanly on
    /// top of those before it.
    Composed(Composition, Vec<Option<Composition>>),
    /// The candidate was built on pull requests. It goes in the first place in which it passes:
    /// that with the fewest of them below it, or else one of the fallbacks.
    Placed(Composition, Vec<Composition>),
    /// The candidate conflicts with the base in these files.
    Conflict(Vec<String>),
    /// The project has a generator, and the candidate and the base both changed these files. Git
    /// may or may not be able to merge them.
    Stale(Vec<String>),
    Delivered(Delivery),
    /// The forge has merged it, and the result is not the tree that was tested.
    MergedAstray(Composition),
    /// The forge will merge it only once it is on top of the base.
    Behind,
    /// It is in the repository's own merge queue.
    Queued,
    /// The pull request is no longer as it was seen.
    Outdated,
    /// Maintainers have said this since the builder was called. Nothing was published.
    Commented(Vec<Remark>),
    /// A person has pushed to its pull request, and the candidate does not go on top of that.
    Overtaken,
    /// An issue has been opened at this address.
    Filed(String),
    /// The base, or a pull request below, is no longer at the commit that was tested on.
    BaseMoved,
    /// The forge said no, and would again.
    Refused(String),
    /// The issue has been closed, or has lost its ready label. Nothing was published.
    Withdrawn(String),
    /// The mirror lacks the candidate: an earlier primary had it, or the store is from a backup.
    Missing,
    Quarantined,
    Tidied,
    Described,
    /// The owner's checkout is not fit to land in. Nothing was changed.
    Obstructed(String),
    /// It went wrong in a way that may pass.
    Failed {
        reason: String,
        retry_after: Option<Duration>,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PendingEffect {
    pub(crate) id: EffectId,
    pub(crate) run: RunId,
    pub(super) ticket: TicketId,
    pub(super) effect: Effect,
    pub(super) retry: Option<Retry>,
    /// Whether it has been handed out, with no result yet.
    #[serde(skip)]
    is_started: bool,
}

impl Outbox {
    pub(super) fn restore(table: Table<PendingEffect>, last_id: u64) -> Self {
        Self { table, last_id }
    }

    pub(super) fn collect_changes<Record: From<Arc<PendingEffect>>>(
        &mut self,
        changes: &mut Changes<Record>,
    ) {
        self.table.collect_changes(changes);
    }

    pub(crate) fn last_id(&self) -> u64 {
        self.last_id
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &PendingEffect> {
        self.table.iter()
    }

    pub(crate) fn get(&self, id: EffectId) -> Option<&PendingEffect> {
        self.table.get(&id)
    }

    pub(super) fn is_started(&self, id: EffectId) -> bool {
        self.table[&id].is_started
    }

    /// Why an effect's last try failed.
    pub(super) fn error_of(&self, id: EffectId) -> Option<&str> {
        self.table[&id].retry.as_ref().map(|retry| retry.reason.as_str())
    }

    /// Whether any effect has been handed out, with no result yet.
    pub(crate) fn is_busy(&self) -> bool {
        self.table.iter().any(|pending| pending.is_started)
    }

    /// Whether any of a run's effects is still on its first try.
    pub(crate) fn has_untried_in(&self, run: &RunId) -> bool {
        self.table.iter().any(|pending| pending.run == *run && pending.retry.is_none())
    }

    pub(super) fn enqueue(&mut self, run: &RunId, ticket: &TicketId, effect: Effect) -> EffectId {
        self.last_id += 1;
        let id = EffectId(self.last_id);
        self.table.insert(PendingEffect {
            id,
            run: run.clone(),
            ticket: ticket.clone(),
            effect,
            retry: None,
            is_started: false,
        });
        id
    }

    /// Puts back an effect that has failed.
    pub(super) fn retry(&mut self, pending: PendingEffect, retry: Retry) {
        self.table.insert(PendingEffect { retry: Some(retry), is_started: false, ..pending });
    }

    pub(super) fn remove(&mut self, id: EffectId) -> Option<PendingEffect> {
        self.table.remove(&id)
    }

    pub(super) fn remove_where(&mut self, is_of_run: impl Fn(&RunId) -> bool) {
        self.table.remove_where(|pending| is_of_run(&pending.run));
    }

    /// Hands out the effects that are due by `time`, each with its run.
    pub(super) fn start_due(&mut self, time: Timestamp) -> Vec<(RunId, EffectId)> {
        let mut started = Vec::new();
        for pending in self.table.iter_volatile() {
            if !pending.is_started && pending.retry.as_ref().is_none_or(|retry| retry.due <= time) {
                pending.is_started = true;
                started.push((pending.run.clone(), pending.id));
            }
        }
        started
    }
}

impl fmt::Display for EffectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Row for PendingEffect {
    type Id = EffectId;
    const KIND: &'static str = "effect";

    fn id(&self) -> EffectId {
        self.id
    }
}
