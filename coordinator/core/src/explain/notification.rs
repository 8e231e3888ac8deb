//! The messages that reach the owner while they are away.

use agb_model::settings::Occasion;
use agb_model::text::{excerpt, one_line};
use agb_model::{Consent, RunId, TicketId};
use serde::{Deserialize, Serialize};

use super::{ProjectWait, PullAction};

const MAX_TITLE: usize = 200;
const MAX_DETAIL: usize = 800;
/// With the rest, this fits in the 4,096 bytes that ntfy shows as text.
const MAX_DIFF_BYTES: usize = 1500;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub occasion: Occasion,
    pub title: String,
    pub text: String,
    pub url: Option<String>,
    pub ticket: Option<TicketId>,
    pub run: Option<RunId>,
}

/// How far a run has come.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Counts {
    pub total: u32,
    pub delivered: u32,
    pub abandoned: u32,
}

/// The ticket that a message is about.
pub(crate) struct TicketSubject<'a> {
    pub(crate) id: &'a TicketId,
    pub(crate) title: &'a str,
    pub(crate) run: Option<&'a RunId>,
    pub(crate) pull_url: Option<&'a str>,
}

pub(crate) enum TicketNews<'a> {
    Published {
        action: PullAction,
        url: &'a str,
    },
    /// `note` is the line that its history has for this.
    Parked {
        note: &'a str,
        is_question: bool,
    },
    AwaitsConsent(&'a Consent),
    /// The evidence that its work is done already.
    NothingToDo(&'a str),
    BreakerTripped(&'a ProjectWait),
}

impl Message {
    pub(crate) fn about_ticket(subject: &TicketSubject, news: &TicketNews) -> Self {
        let name = match subject.id {
            TicketId::Entry { id, .. } => id.to_string(),
            issue @ TicketId::Issue { .. } => issue.to_string(),
        };
        let (occasion, title, detail) = match *news {
            TicketNews::Published { action, url } => (
                Occasion::PrReady,
                format!("{name} is ready for review"),
                format!("agb has {action} {url}"),
            ),
            TicketNews::Parked { note, is_question: true } => {
                (Occasion::Parked, format!("{name} has a question"), note.to_owned())
            }
            TicketNews::Parked { note, is_question: false } => {
                (Occasion::Parked, format!("{name} is parked"), note.to_owned())
            }
            TicketNews::AwaitsConsent(consent) => {
                (Occasion::AwaitingConsent, format!("{name} needs your consent"), consent.summary())
            }
            TicketNews::NothingToDo(evidence) => {
                (Occasion::NothingToDo, format!("{name} has nothing to do"), evidence.to_owned())
            }
            TicketNews::BreakerTripped(wait) => (
                Occasion::Breaker,
                format!("The failure breaker has tripped, on {name}"),
                wait.to_string(),
            ),
        };
        let mut text =
            format!("{}\n{}", one_line(subject.title, MAX_TITLE), one_line(&detail, MAX_DETAIL));
        if let TicketNews::AwaitsConsent(Consent { reason, diff, .. }) = news {
            let reason = one_line(reason, MAX_DETAIL);
            let start = excerpt(diff, MAX_DIFF_BYTES);
            let rest = if start.len() < diff.len() { "\n…" } else { "" };
            text += &format!("\nIts builder says: {reason}\nTo allow it: agbctl allow {name}");
            text += &format!("\n\n{}{rest}", start.trim_end());
        }
        Self {
            occasion,
            title,
            text,
            url: subject.pull_url.map(str::to_owned),
            ticket: Some(subject.id.clone()),
            run: subject.run.cloned(),
        }
    }

    /// `stop_reason` is `None` if the run has finished.
    pub(crate) fn about_run_end(run: &RunId, counts: Counts, stop_reason: Option<&str>) -> Self {
        let Counts { total, delivered, abandoned } = counts;
        let mut text = format!("{delivered} of {total} done");
        if abandoned > 0 {
            text += &format!(", {abandoned} failed or parked");
        }
        if let Some(reason) = stop_reason {
            text += &format!("\n{}", one_line(reason, MAX_DETAIL));
        }
        let verb = if stop_reason.is_some() { "stopped" } else { "finished" };
        Self {
            occasion: Occasion::RunEnded,
            title: format!("Run {run} has {verb}"),
            text,
            url: None,
            ticket: None,
            run: Some(run.clone()),
        }
    }
}
