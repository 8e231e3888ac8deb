//! What is worth knowing afterwards, for reports and charts. The core writes it and never reads it.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{Account, ChangeKind, Commit, GateRuns, PoolName, TicketId, Timestamp, Usd};
use serde::{Deserialize, Serialize};

use crate::status::PoolUse;
use crate::work::{Effort, Landed, TimedStage};

/// Its serde form is part of the store's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub at: Timestamp,
    pub fact: Fact,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    Landed {
        ticket: TicketId,
        title: String,
        /// Whether its first work was good enough. An attempt that was cut off does not count.
        is_first_try: bool,
        /// The milliseconds that it spent in each stage.
        spent: BTreeMap<TimedStage, u64>,
        models: BTreeSet<String>,
        #[serde(default)]
        effort: Effort,
        #[serde(default)]
        cost: Usd,
    },
    /// A ticket's pull request has been opened.
    Opened {
        ticket: TicketId,
    },
    /// A pull request has been merged or closed. This may be said once for each of its tickets.
    PullEnded {
        url: String,
        is_merged: bool,
    },
    Reverted {
        ticket: TicketId,
        kind: ChangeKind,
        revert: Commit,
    },
    /// The owner has decided on a change of which `shadow` had said whether `auto` would merge it.
    Shadowed {
        would_merge: bool,
        was_merged: bool,
    },
    Gated(GateRuns),
    Failed {
        ticket: TicketId,
        signature: String,
    },
    Called {
        /// The model's name as `pool/model`.
        model: String,
        cost: Usd,
    },
    Quota(QuotaSample),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct QuotaSample {
    pub account: Account,
    pub pool: PoolName,
    pub remaining_pct: f64,
    pub cap: u32,
}

impl From<Landed> for Fact {
    fn from(Landed { ticket, title, is_first_try, spent, models, effort, cost }: Landed) -> Self {
        Self::Landed { ticket, title, is_first_try, spent, models, effort, cost }
    }
}

/// Remembers the latest samples, so that the history gets only those that differ.
#[derive(Clone, Default)]
pub(crate) struct QuotaSampler {
    latest: Vec<QuotaSample>,
}

impl QuotaSampler {
    pub(crate) fn samples_of(pools: Vec<PoolUse>) -> Vec<QuotaSample> {
        let sample = |pool: PoolUse| {
            Some(QuotaSample {
                remaining_pct: pool.window?.left.percent(),
                account: pool.account,
                pool: pool.pool.name.clone(),
                cap: pool.cap,
            })
        };
        pools.into_iter().filter_map(sample).collect()
    }

    /// Returns those of `samples` that are news.
    pub(crate) fn keep(&mut self, samples: Vec<QuotaSample>) -> Vec<QuotaSample> {
        let news = samples.iter().filter(|sample| !self.latest.contains(sample)).cloned().collect();
        self.latest = samples;
        news
    }
}
