//! Queries that read the store itself: the history, the lease events, and copies of the whole.

use std::collections::BTreeSet;

use agb_core::{HistoryEntry, LeaseChange, LeaseEvent};
use agb_model::Timestamp;
use anyhow::{Result, ensure};
use tonic::Status;

use super::Queries;
use crate::driver::View;
use crate::persist::store::{Commits, Snapshot};

const EVENTS_AT_ONCE: usize = 256;

/// Rows that are read from the store only as they are iterated, which may be on another thread.
type Rows<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

pub(crate) struct TimelineSources {
    /// All lease events, newest first.
    pub(crate) events: Rows<LeaseEvent>,
    pub(crate) live_leases: usize,
    pub(crate) history: Rows<HistoryEntry>,
}

impl Queries {
    pub(crate) async fn history(&self, since: Timestamp) -> Result<Rows<HistoryEntry>, Status> {
        Ok(Box::new(self.driver.read(move |view| view.store.history(since)).await?))
    }

    pub(crate) async fn timeline_sources(
        &self,
        history_since: Timestamp,
    ) -> Result<TimelineSources, Status> {
        let read = move |view: &View| TimelineSources {
            events: Box::new(view.store.latest_events()),
            live_leases: view.core.live_leases().count(),
            history: Box::new(view.store.history(history_since)),
        };
        self.driver.read(read).await
    }

    /// Returns the events that granted the live leases, oldest first, and the position of the
    /// latest event of any kind.
    pub(crate) async fn live_grants(&self) -> Result<(Vec<LeaseEvent>, u64), Status> {
        let read = |view: &View| {
            let fences: BTreeSet<_> = view.core.live_leases().map(|lease| lease.fence).collect();
            let is_live_grant = |event: &LeaseEvent| {
                event.change == LeaseChange::Granted && fences.contains(&event.fence)
            };
            let events = view.store.latest_events().flatten();
            let mut grants: Vec<_> = events.filter(is_live_grant).take(fences.len()).collect();
            grants.reverse();
            (grants, view.core.last_event())
        };
        self.driver.read(read).await
    }

    /// Returns the next lease events after `position`, which may be none.
    pub(crate) async fn events_after(&self, position: u64) -> Result<Vec<LeaseEvent>> {
        self.driver.read(move |view| events_after(view, position)).await?
    }

    /// Waits until there are lease events after `position`, and returns the first of them.
    pub(crate) async fn wait_for_events_after(&self, position: u64) -> Result<Vec<LeaseEvent>> {
        let read = move |view: &View| match events_after(view, position) {
            Ok(events) if events.is_empty() => None,
            found => Some(found),
        };
        self.driver.wait_for(read).await?
    }

    /// Returns how many commits the store has had.
    pub(crate) async fn store_position(&self) -> Result<u64, Status> {
        self.driver.read(|view| view.store.position()).await
    }

    pub(crate) async fn store_snapshot(&self) -> Result<Snapshot> {
        self.driver.read(|view| view.store.snapshot()).await?
    }

    /// Returns a snapshot of the store and a subscription to every commit after it.
    pub(crate) async fn replication_feed(&self) -> Result<(Snapshot, Commits)> {
        self.driver.read(|view| Ok((view.store.snapshot()?, view.store.subscribe()))).await?
    }
}

fn events_after(view: &View, position: u64) -> Result<Vec<LeaseEvent>> {
    let floor = view.store.event_floor()?;
    let last = view.core.last_event();
    ensure!(position >= floor, "events up to {floor} are no longer kept; use --since {floor}");
    ensure!(position <= last, "there is no event {position}; the latest is {last}");
    view.store.events_after(position, EVENTS_AT_ONCE)
}
