//! What earlier tickets have taught: lessons, the tier that pays for each kind of ticket, and the
//! merges that were reverted.
//!
//! This part is told what has happened, and reads no ticket. Nothing that it keeps takes a model call,
//! and all of it is bounded.

mod lessons;
mod reverts;
mod tiers;

use std::sync::Arc;

pub use self::lessons::Lesson;
pub(crate) use self::lessons::{Lessons, advice_in};
pub(crate) use self::reverts::Reverts;
pub use self::reverts::{AutoStop, WatchedMerge};
pub(crate) use self::tiers::{CallCost, TierHistory, TierRecord};
use crate::table::{Changes, Table};

#[derive(Clone)]
pub(crate) struct Learning {
    pub(crate) lessons: Lessons,
    pub(crate) tiers: TierHistory,
    pub(crate) reverts: Reverts,
}

/// What the store has of this part.
pub(crate) struct Stored {
    pub(crate) lessons: Table<Lesson>,
    pub(crate) tier_records: Table<TierRecord>,
    pub(crate) watched_merges: Table<WatchedMerge>,
    pub(crate) auto_stops: Table<AutoStop>,
}

impl Learning {
    pub(crate) fn restore(stored: Stored) -> Self {
        Self {
            lessons: Lessons::restore(stored.lessons),
            tiers: TierHistory::restore(stored.tier_records),
            reverts: Reverts::restore(stored.watched_merges, stored.auto_stops),
        }
    }

    pub(crate) fn collect_changes<Record>(&mut self, changes: &mut Changes<Record>)
    where
        Record: From<Arc<Lesson>>
            + From<Arc<TierRecord>>
            + From<Arc<WatchedMerge>>
            + From<Arc<AutoStop>>,
    {
        self.lessons.collect_changes(changes);
        self.tiers.collect_changes(changes);
        self.reverts.collect_changes(changes);
    }
}
