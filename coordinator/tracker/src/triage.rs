//! Which issues triage may label, and the record by which it knows its own labels.
//!
//! agb's token may be the owner's, so a label's author does not identify triage. Instead triage
//! counts how often its labels have gone on and off an issue. If that count has changed, a person
//! has acted.

use agb_model::Brief;
use agb_model::answer::{check_no_disclaimer, object_with};
use agb_model::settings::Labels;
use agb_model::text::{digest, one_line};
use serde::{Deserialize, Serialize};

use crate::{Comment, Issue, STATUS_MARK, is_same_label, pattern};

pattern!(STAMP, r"\A{STATUS_MARK}\s*<!-- agb:triage (\d+) (\w+) -->");

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ready,
    Human,
    Info,
}

impl Verdict {
    /// Reads the verdict and its reason from a model's answer.
    pub fn read(answer: &str) -> Result<(Self, String), String> {
        let object = object_with(answer, &["verdict"])?;
        let verdict = Self::deserialize(&object["verdict"]).map_err(|error| error.to_string())?;
        if verdict == Self::Ready {
            check_no_disclaimer(answer)?;
        }
        match one_line(object["reason"].as_str().unwrap_or_default(), 1000) {
            reason if reason.is_empty() => Err("it gives no reason".to_owned()),
            reason => Ok((verdict, reason)),
        }
    }

    pub fn label(self, labels: &Labels) -> &str {
        match self {
            Self::Ready => &labels.ready,
            Self::Human => &labels.parked,
            Self::Info => &labels.needs_info,
        }
    }

    pub fn labels(labels: &Labels) -> [&str; 3] {
        [Self::Ready, Self::Human, Self::Info].map(|verdict| verdict.label(labels))
    }
}

/// Why an issue needs no triage, judging by its labels and its assignee alone.
pub fn settled(issue: &Issue, labels: &Labels) -> Option<String> {
    let holds = labels.hold.iter().filter(|hold| !is_same_label(hold, &labels.needs_info));
    let mut decisive = [&labels.ready, &labels.parked, &labels.spec].into_iter().chain(holds);
    let claim = issue.labels_under(&labels.claimed).next().map(|(label, _)| label);
    match decisive.find(|label| issue.has(label)).map(String::as_str).or(claim) {
        Some(label) => Some(format!("it is labelled {label}")),
        None => issue.is_assigned.then(|| "it is assigned to someone".to_owned()),
    }
}

/// A fingerprint of an issue as triage left it.
#[derive(Debug, PartialEq)]
pub struct Stamp {
    pub labellings: usize,
    text: String,
}

impl Stamp {
    pub fn new(labellings: usize, ticket: &Brief) -> Self {
        let comments = ticket.comments.iter().map(|comment| &comment.text);
        let texts = [&ticket.title, &ticket.body].into_iter().chain(comments).map(String::as_str);
        Self { labellings, text: digest(&texts.collect::<Vec<_>>())[..16].to_owned() }
    }

    /// The start of triage's comment.
    pub fn heading(&self) -> String {
        format!("{STATUS_MARK}\n<!-- agb:triage {} {} -->", self.labellings, self.text)
    }

    /// Why an issue with this stamp is not triaged again. `status` is agb's comment on it.
    pub fn reason_to_leave(&self, status: Option<&Comment>) -> Option<&'static str> {
        let left = status.and_then(|comment| {
            let (_, [labellings, text]) = STAMP.captures(&comment.body)?.extract();
            Some(Self { labellings: labellings.parse().ok()?, text: text.to_owned() })
        });
        match left {
            None if status.is_some() => Some("agb has worked on it"),
            _ if self.labellings == 0 => None,
            Some(left) if left == *self => Some("nothing was added since it was triaged"),
            Some(left) if left.labellings == self.labellings => None,
            _ => Some("a person has set its labels"),
        }
    }
}
