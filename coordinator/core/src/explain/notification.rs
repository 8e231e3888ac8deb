//! The messages that reach the owner while they are away.

use agb_model::settings::Occasion;
use agb_model::text::{counted, excerpt, one_line};
use agb_model::{ChangeKind, Consent, OwnerQuestion, RunId, TicketId};
use serde::{Deserialize, Serialize};

use super::{Attention, ProjectWait, PullAction};

const MAX_TITLE: usize = 200;
const MAX_DETAIL: usize = 800;
/// With the rest, this fits in the 4,096 bytes that ntfy shows as text.
const MAX_DIFF_BYTES: usize = 1500;
const MAX_QUESTION_BYTES: usize = 3000;
const MAX_DIGEST_ITEMS: usize = 10;
const MAX_DIGEST_TITLE: usize = 60;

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
    /// The page of its pull request, or else of its issue.
    pub(crate) url: Option<&'a str>,
}

pub(crate) enum TicketNews<'a> {
    Published {
        action: PullAction,
        url: &'a str,
    },
    /// The line that its history has for this.
    Parked(&'a str),
    Asks(&'a OwnerQuestion),
    AwaitsConsent(&'a Consent),
    /// The evidence that its work is done already.
    NothingToDo(&'a str),
    BreakerTripped(&'a ProjectWait),
    /// Its merge has been reverted, which stops `auto` for its kind.
    Reverted(ChangeKind),
}

/// How things stand, for a receiver that wants one message a day.
pub(crate) struct Digest<'a> {
    /// What waits for the owner, in the inbox's order.
    pub(crate) items: Vec<DigestItem<'a>>,
    /// How many tickets have merged in the last day.
    pub(crate) landed: usize,
    /// What has stopped work, if anything has.
    pub(crate) problem: Option<String>,
}

pub(crate) struct DigestItem<'a> {
    pub(crate) id: &'a TicketId,
    pub(crate) title: &'a str,
    pub(crate) attention: Attention,
}

impl Message {
    /// Returns `None` if there is nothing to tell.
    pub(crate) fn digest(Digest { items, landed, problem }: &Digest) -> Option<Self> {
        if items.is_empty() && *landed == 0 && problem.is_none() {
            return None;
        }
        let mut lines =
            vec![format!("{} landed in the last 24 hours.", counted(*landed, "ticket"))];
        lines.extend(
            problem.iter().map(|problem| format!("Problem: {}", one_line(problem, MAX_DETAIL))),
        );
        for DigestItem { id, title, attention } in items.iter().take(MAX_DIGEST_ITEMS) {
            let title = one_line(title, MAX_DIGEST_TITLE);
            lines.push(format!("- {attention} {}: {title}", name_of(id)));
        }
        if items.len() > MAX_DIGEST_ITEMS {
            lines.push(format!("and {} more", items.len() - MAX_DIGEST_ITEMS));
        }
        Some(Self {
            occasion: Occasion::Digest,
            title: match items.len() {
                0 => "Nothing waits for you".to_owned(),
                1 => "1 ticket waits for you".to_owned(),
                count => format!("{count} tickets wait for you"),
            },
            text: lines.join("\n"),
            url: None,
            ticket: None,
            run: None,
        })
    }

    pub(crate) fn about_ticket(subject: &TicketSubject, news: &TicketNews) -> Self {
        let name = name_of(subject.id);
        let (occasion, title, detail) = match *news {
            TicketNews::Published { action, url } => (
                Occasion::PrReady,
                format!("{name} is ready for review"),
                format!("agb has {action} {url}"),
            ),
            TicketNews::Asks(question) => {
                (Occasion::Parked, format!("{name} has a question"), question.to_string())
            }
            TicketNews::Parked(note) => {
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
            TicketNews::Reverted(kind) => (
                Occasion::Breaker,
                format!("{name} was reverted"),
                format!(
                    "{kind} tickets now wait for approval. To end that: agbctl auto resume {kind}"
                ),
            ),
        };
        let detail = match news {
            TicketNews::Asks(_) => excerpt(&detail, MAX_QUESTION_BYTES),
            _ => one_line(&detail, MAX_DETAIL),
        };
        let mut text = format!("{}\n{detail}", one_line(subject.title, MAX_TITLE));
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
            url: subject.url.map(str::to_owned),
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

fn name_of(ticket: &TicketId) -> String {
    match ticket {
        TicketId::Entry { id, .. } => id.to_string(),
        TicketId::Issue { .. } => ticket.to_string(),
    }
}
