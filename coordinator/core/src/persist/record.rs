//! The store's format, which is the serde form of [`Record`].
//!
//! Every release must read what earlier ones wrote. So a new field needs a default, and a field
//! that is renamed keeps its stored name through `#[serde(rename)]`.

use std::collections::BTreeMap;
use std::sync::Arc;

use agb_model::{RepoId, Term, TicketSpec};
use serde::{Deserialize, Serialize};

use crate::accounts::DailyCost;
use crate::context::Context;
use crate::fleet::{self, Agent, Failover, Fleet, Invitation, Lease, Member, Mode};
use crate::learn::{self, AutoStop, Learning, Lesson, TierRecord, WatchedMerge};
use crate::merge::{self, Landing, MergeQueue, Pass, PendingEffect, UnprovenMerge};
use crate::quota::{self, Breaker, Meter, ProjectUsage, Quota, UsageLimit};
use crate::table::Table;
use crate::tracker::{self, Notification, Post, ProjectScans, Scanner, Tracker};
use crate::work::{Run, Ticket, Workload};

/// Declares [`Record`] with a variant for each table, and `Tables`, into which records are sorted.
macro_rules! tables {
    ($($table:ident: $variant:ident($row:ty),)*) => {
        /// One value in the store.
        #[derive(Debug, Clone, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Record {
            Meta(Arc<Meta>),
            $($variant(Arc<$row>),)*
        }

        $(impl From<Arc<$row>> for Record {
            fn from(row: Arc<$row>) -> Self {
                Self::$variant(row)
            }
        })*

        #[derive(Default)]
        struct Tables {
            meta: Meta,
            $($table: Table<$row>,)*
        }

        impl Tables {
            fn add(&mut self, record: Record) {
                match record {
                    Record::Meta(meta) => self.meta = Arc::unwrap_or_clone(meta),
                    $(Record::$variant(row) => self.$table.restore(row),)*
                }
            }
        }
    };
}

// A variant's name is stored, so it can never change.
tables! {
    runs: Run(Run),
    specs: Spec(TicketSpec),
    tickets: Ticket(Ticket),
    agents: Agent(Agent),
    leases: Lease(Lease),
    members: Member(Member),
    invitations: Invitation(Invitation),
    meters: Meter(Meter),
    usage_limits: Closure(UsageLimit),
    project_usage: Usage(ProjectUsage),
    breakers: Breaker(Breaker),
    scans: Scans(ProjectScans),
    posts: Post(Post),
    notifications: Notification(Notification),
    landings: Landing(Landing),
    passes: Pass(Pass),
    effects: Effect(PendingEffect),
    lessons: Lesson(Lesson),
    tier_records: Tiers(TierRecord),
    watched_merges: WatchedMerge(WatchedMerge),
    auto_stops: AutoStop(AutoStop),
}

/// Whatever the parts have only one of, stored as one record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Meta {
    term: Term,
    #[serde(rename = "succession")]
    failover: Failover,
    mode: Mode,
    is_serial: bool,
    pub(crate) last_fence: u64,
    pub(crate) last_event: u64,
    /// No effect and no notification has a higher id.
    last_effect: u64,
    spent: DailyCost,
    scanner: Scanner,
    unproven: BTreeMap<RepoId, UnprovenMerge>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    digest_days: BTreeMap<String, u64>,
}

impl Meta {
    pub(crate) const KEY: &str = "meta";

    pub(crate) fn of(fleet: &Fleet, quota: &Quota, tracker: &Tracker, merge: &MergeQueue) -> Self {
        Self {
            term: fleet.leadership().term(),
            failover: fleet.leadership().failover().clone(),
            mode: fleet.mode(),
            is_serial: fleet.is_serial(),
            last_fence: fleet.leases().last_fence(),
            last_event: fleet.leases().last_event(),
            last_effect: merge.outbox().last_id().max(tracker.notifications().last_id()),
            spent: quota.spending().daily(),
            scanner: tracker.scans().scanner(),
            unproven: merge.unproven().clone(),
            digest_days: tracker.notifications().digest_days().clone(),
        }
    }
}

impl Default for Meta {
    fn default() -> Self {
        Self {
            term: Term::FIRST,
            failover: Failover::default(),
            mode: Mode::Active,
            is_serial: false,
            last_fence: 0,
            last_event: 0,
            last_effect: 0,
            spent: DailyCost::default(),
            scanner: Scanner::default(),
            unproven: BTreeMap::new(),
            digest_days: BTreeMap::new(),
        }
    }
}

/// The parts that a store describes.
pub(crate) struct Restored {
    pub(crate) meta: Meta,
    pub(crate) fleet: Fleet,
    pub(crate) work: Workload,
    pub(crate) quota: Quota,
    pub(crate) learn: Learning,
    pub(crate) tracker: Tracker,
    pub(crate) merge: MergeQueue,
}

pub(crate) fn restore(records: Vec<Record>, cx: &Context) -> Restored {
    let mut tables = Tables::default();
    for record in records {
        tables.add(record);
    }
    let Meta {
        term,
        failover,
        mode,
        is_serial,
        last_fence,
        last_event,
        last_effect,
        spent,
        scanner,
        unproven,
        digest_days,
    } = tables.meta.clone();
    Restored {
        meta: tables.meta,
        fleet: Fleet::restore(fleet::Stored {
            agents: tables.agents,
            leases: tables.leases,
            members: tables.members,
            invitations: tables.invitations,
            term,
            failover,
            mode,
            is_serial,
            last_fence,
            last_event,
        }),
        work: Workload::restore(tables.runs, tables.specs, tables.tickets),
        quota: Quota::restore(quota::Stored {
            meters: tables.meters,
            limits: tables.usage_limits,
            spent,
            project_usage: tables.project_usage,
            breakers: tables.breakers,
        }),
        learn: Learning::restore(learn::Stored {
            lessons: tables.lessons,
            tier_records: tables.tier_records,
            watched_merges: tables.watched_merges,
            auto_stops: tables.auto_stops,
        }),
        tracker: Tracker::restore(
            tracker::Stored {
                scans: tables.scans,
                scanner,
                posts: tables.posts,
                notifications: tables.notifications,
                last_notification: last_effect,
                digest_days,
            },
            cx,
        ),
        merge: MergeQueue::restore(merge::Stored {
            landings: tables.landings,
            effects: tables.effects,
            last_effect,
            passes: tables.passes,
            unproven,
        }),
    }
}
