//! What the owner is told while away. Each receiver has a queue of its own, which is stored with the
//! decisions that fill it. Nothing waits for one.

use std::time::Duration;

use agb_model::settings::Occasion;
use agb_model::text::one_line;
use agb_model::{RunId, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::blame::doubling;
use crate::record::Record;
use crate::table::{Row, Wrap};
use crate::{Core, Counts};

/// Beyond this, a receiver loses its oldest.
const MAX_QUEUED: usize = 100;
const MAX_PAUSE: Duration = Duration::from_mins(15);
/// Older news is no use.
const PATIENCE: Duration = Duration::from_hours(24);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Notification {
    pub id: u64,
    pub receiver: String,
    pub at: Timestamp,
    pub message: Message,
    /// Why its last try failed.
    pub error: Option<String>,
    failures: u32,
    /// A coordinator that starts tries at once.
    #[serde(skip)]
    due: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub occasion: Occasion,
    pub title: String,
    pub text: String,
    pub url: Option<String>,
    pub ticket: Option<TicketId>,
    pub run: Option<RunId>,
}

impl Row for Notification {
    type Id = u64;
    const KIND: &'static str = "notification";
    const RECORD: Wrap<Self> = Record::Notification;

    fn id(&self) -> u64 {
        self.id
    }
}

impl Core {
    pub fn notifications(&self) -> impl Iterator<Item = &Notification> {
        self.notifications.iter()
    }

    /// Takes in how a delivery went, and returns the next that its receiver is to get now.
    pub fn finish_notification(
        &mut self,
        sent: &Notification,
        error: Option<String>,
    ) -> Option<Notification> {
        if let Some(sent) = self.notifications.remove(&sent.id).filter(|_| error.is_some()) {
            let failures = sent.failures + 1;
            let due = self.now + doubling(failures, Duration::from_secs(1)).min(MAX_PAUSE);
            self.notifications.insert(Notification { error, failures, due, ..sent });
        }
        self.busy_receivers.remove(&sent.receiver);
        self.start_notification(&sent.receiver)
    }

    pub(crate) fn start_notifications(&mut self) {
        let is_useless = |it: &Notification| {
            self.now.since(it.at) > PATIENCE || !self.settings.notify.contains_key(&it.receiver)
        };
        for id in self.notifications.ids_where(is_useless) {
            self.notifications.remove(&id);
        }
        if self.notifications.iter().len() > 0 {
            for receiver in self.settings.notify.keys().cloned().collect::<Vec<_>>() {
                let started = self.start_notification(&receiver);
                self.output.notifications.extend(started);
            }
        }
    }

    fn start_notification(&mut self, receiver: &str) -> Option<Notification> {
        let first = self.notifications.iter().find(|it| it.receiver == receiver)?;
        let may_start = first.due <= self.now && self.busy_receivers.insert(receiver.to_owned());
        may_start.then(|| first.clone())
    }

    pub(crate) fn notify_of_ticket(&mut self, occasion: Occasion, id: &TicketId, detail: &str) {
        let ticket = &self.tickets[id];
        let name = match id {
            TicketId::Entry { id, .. } => id.to_string(),
            TicketId::Issue { .. } => id.to_string(),
        };
        let title = match occasion {
            Occasion::PrReady => format!("{name} is ready for review"),
            Occasion::Breaker => format!("The failure breaker has tripped, on {name}"),
            _ if ticket.is_asking() => format!("{name} has a question"),
            _ => format!("{name} is parked"),
        };
        let run = ticket.tracking.builder.as_ref().map(|(_, run)| run.clone());
        let url = ticket.tracking.pull.as_ref().map(|pull| pull.url.clone());
        let text =
            format!("{}\n{}", one_line(&self.brief_of(ticket).title, 200), one_line(detail, 800));
        self.notify(Message { occasion, title, text, url, ticket: Some(id.clone()), run });
    }

    /// A run that scans feed ends whenever it has nothing to do, which is no news.
    pub(crate) fn notify_of_end(&mut self, id: &RunId) {
        let run = &self.runs[id];
        if run.is_scanned() || self.settings.notify.is_empty() {
            return;
        }
        let Counts { total, delivered, abandoned } = self.counts(id);
        let mut text = format!("{delivered} of {total} done");
        text.extend((abandoned > 0).then(|| format!(", {abandoned} failed or parked")));
        text.extend(run.state.stop_reason().map(|why| format!("\n{}", one_line(why, 800))));
        let verb = if run.state.stop_reason().is_some() { "stopped" } else { "finished" };
        let (occasion, title) = (Occasion::RunEnded, format!("Run {id} has {verb}"));
        self.notify(Message {
            occasion,
            title,
            text,
            url: None,
            ticket: None,
            run: Some(id.clone()),
        });
    }

    fn notify(&mut self, message: Message) {
        let receivers = self.settings.notify.iter().filter(|(_, it)| it.wants(message.occasion));
        for (receiver, _) in receivers {
            let queued = self.notifications.ids_where(|it| it.receiver == *receiver);
            // The first carries the reason and the pause, and may be on its way.
            if queued.len() >= MAX_QUEUED {
                self.notifications.remove(&queued[1]);
            }
            self.meta.last_effect += 1;
            self.notifications.insert(Notification {
                id: self.meta.last_effect,
                receiver: receiver.clone(),
                at: self.now,
                message: message.clone(),
                error: None,
                failures: 0,
                due: self.now,
            });
        }
    }
}
