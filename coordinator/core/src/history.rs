//! What is worth knowing afterwards, for reports and charts. The core writes it and never reads it.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{Account, PoolName, TicketId, Timestamp, Usd};
use serde::{Deserialize, Serialize};

use crate::{Core, TimedStage};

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
        /// Whether its first work would do. An attempt that was cut off does not count.
        is_first_try: bool,
        /// The milliseconds of each leg.
        spent: BTreeMap<TimedStage, u64>,
        models: BTreeSet<String>,
    },
    Opened {
        ticket: TicketId,
    },
    Failed {
        ticket: TicketId,
        signature: String,
    },
    Called {
        /// As `pool/model`.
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

impl Core {
    pub(crate) fn record(&mut self, fact: Fact) {
        self.output.history.push(HistoryEntry { at: self.now, fact });
    }

    pub(crate) fn sample_quota(&mut self) {
        if self.meters.changed().next().is_none() && self.closures.changed().next().is_none() {
            return;
        }
        let samples = self.pool_use().into_iter().filter_map(|it| {
            let (pool, remaining_pct) = (it.pool.name.clone(), it.window?.left.percent());
            Some(QuotaSample { account: it.account, pool, remaining_pct, cap: it.cap })
        });
        let samples: Vec<_> = samples.collect();
        let known = std::mem::replace(&mut self.quota_samples, samples.clone());
        for sample in samples.into_iter().filter(|sample| !known.contains(sample)) {
            self.record(Fact::Quota(sample));
        }
    }
}
