//! What the owner is told while away. Each receiver has a queue of its own, which is stored with the
//! decisions that fill it. Nothing waits for a notification.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use agb_model::Timestamp;
use serde::{Deserialize, Serialize};

use crate::backoff::backoff;
use crate::context::Context;
use crate::explain::Message;
use crate::table::{Changes, Row, Table};

/// Beyond this many, a receiver loses its oldest notifications.
const MAX_QUEUED: usize = 100;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_mins(15);
/// News that is older than this is of no use.
const MAX_AGE: Duration = Duration::from_hours(24);

#[derive(Clone)]
pub(crate) struct Notifications {
    table: Table<Notification>,
    last_id: u64,
    /// The local day on which each receiver's digest was last due.
    digest_days: BTreeMap<String, u64>,
    /// The receivers to which a notification is on its way.
    busy_receivers: BTreeSet<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Notification {
    pub id: u64,
    pub receiver: String,
    pub at: Timestamp,
    pub message: Message,
    /// Why its last try failed.
    pub error: Option<String>,
    failures: u32,
    /// This is not stored, so a coordinator that starts tries at once.
    #[serde(skip)]
    due: Timestamp,
}

impl Notifications {
    pub(super) fn restore(
        table: Table<Notification>,
        last_id: u64,
        digest_days: BTreeMap<String, u64>,
    ) -> Self {
        Self { table, last_id, digest_days, busy_receivers: BTreeSet::new() }
    }

    pub(super) fn collect_changes<Record: From<Arc<Notification>>>(
        &mut self,
        changes: &mut Changes<Record>,
    ) {
        self.table.collect_changes(changes);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Notification> {
        self.table.iter()
    }

    pub(crate) fn last_id(&self) -> u64 {
        self.last_id
    }

    pub(crate) fn digest_days(&self) -> &BTreeMap<String, u64> {
        &self.digest_days
    }

    /// Queues a message for each receiver that wants its kind.
    pub(crate) fn enqueue(&mut self, message: &Message, cx: &Context) {
        let receivers =
            cx.settings.notify.iter().filter(|(_, receiver)| receiver.wants(message.occasion));
        receivers.for_each(|(receiver, _)| self.enqueue_for(receiver, message, cx.now));
    }

    /// Returns the receivers that are to get their digests now. A command's own coordinator will be
    /// gone by the hour that they ask for, so it sends them when a run ends.
    pub(crate) fn take_due_digests(&mut self, has_run_ended: bool, cx: &Context) -> Vec<String> {
        let midnight = cx.utc_offset.midnight_before(cx.now);
        let mut due = Vec::new();
        for (name, receiver) in &cx.settings.notify {
            let Some(time) = receiver.digest else { continue };
            let is_due = match cx.is_daemon {
                true => {
                    cx.now >= midnight + time.0
                        && self.digest_days.insert(name.clone(), cx.today()) != Some(cx.today())
                }
                false => has_run_ended,
            };
            due.extend(is_due.then(|| name.clone()));
        }
        self.digest_days.retain(|name, _| cx.settings.notify.contains_key(name));
        due
    }

    pub(crate) fn enqueue_for(&mut self, receiver: &str, message: &Message, now: Timestamp) {
        let queued = self.table.ids_where(|notification| notification.receiver == receiver);
        // The second goes, since the first carries the error and the pause, and may be on its way.
        if queued.len() >= MAX_QUEUED {
            self.table.remove(&queued[1]);
        }
        self.last_id += 1;
        self.table.insert(Notification {
            id: self.last_id,
            receiver: receiver.to_owned(),
            at: now,
            message: message.clone(),
            error: None,
            failures: 0,
            due: now,
        });
    }

    /// Drops what is of no use any more, and returns the notifications that are to be sent now.
    pub(crate) fn start_due(&mut self, cx: &Context) -> Vec<Notification> {
        let receivers = &cx.settings.notify;
        self.table.remove_where(|notification| {
            cx.now.since(notification.at) > MAX_AGE
                || !receivers.contains_key(&notification.receiver)
        });
        receivers.keys().filter_map(|receiver| self.start_next(receiver, cx.now)).collect()
    }

    /// Records how a delivery went, and returns the notification that its receiver is to get now.
    pub(crate) fn finish(
        &mut self,
        sent: &Notification,
        error: Option<String>,
        now: Timestamp,
    ) -> Option<Notification> {
        if let Some(sent) = self.table.remove(&sent.id)
            && error.is_some()
        {
            let failures = sent.failures + 1;
            let due = now + backoff(failures, FIRST_PAUSE, MAX_PAUSE);
            self.table.insert(Notification { error, failures, due, ..sent });
        }
        self.busy_receivers.remove(&sent.receiver);
        self.start_next(&sent.receiver, now)
    }

    fn start_next(&mut self, receiver: &str, now: Timestamp) -> Option<Notification> {
        let first = self.table.iter().find(|notification| notification.receiver == receiver)?;
        let may_start = first.due <= now && self.busy_receivers.insert(receiver.to_owned());
        may_start.then(|| first.clone())
    }
}

impl Row for Notification {
    type Id = u64;
    const KIND: &'static str = "notification";

    fn id(&self) -> u64 {
        self.id
    }
}
