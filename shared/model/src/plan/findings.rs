//! The mistakes in a plan, each with its place. Their number and length are bounded.

use std::fmt;

use serde::Serialize;

/// The most errors, and the most warnings, that are kept.
const MAX_FINDINGS: usize = 1_000;
/// A message may quote a value of any length, so only this much of each of its ends is kept.
const MESSAGE_END_BYTES: usize = 250;

/// Everything that is wrong or odd about a plan.
#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub errors: Vec<Finding>,
    pub warnings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub place: Place,
    pub message: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct Place {
    /// A path into the JSON, such as `tickets[2].scope[0]`.
    #[serde(rename = "place")]
    pub(super) path: String,
    pub(super) line: Option<usize>,
}

impl From<&str> for Place {
    fn from(key: &str) -> Self {
        Self { path: key.to_owned(), line: None }
    }
}

impl From<&Place> for Place {
    fn from(place: &Place) -> Self {
        place.clone()
    }
}

impl Findings {
    pub fn error(&mut self, place: impl Into<Place>, message: impl fmt::Display) {
        add(&mut self.errors, place, message);
    }

    pub fn warn(&mut self, place: impl Into<Place>, message: impl fmt::Display) {
        add(&mut self.warnings, place, message);
    }
}

fn add(findings: &mut Vec<Finding>, place: impl Into<Place>, message: impl fmt::Display) {
    if findings.len() < MAX_FINDINGS {
        findings.push(Finding { place: place.into(), message: shortened(message.to_string()) });
    } else if findings.len() == MAX_FINDINGS {
        let message = format!("has more like these; only the first {MAX_FINDINGS} are listed");
        findings.push(Finding { place: "the file".into(), message });
    }
}

fn shortened(message: String) -> String {
    if message.len() <= 2 * MESSAGE_END_BYTES {
        return message;
    }
    let start = &message[..message.floor_char_boundary(MESSAGE_END_BYTES)];
    let end = &message[message.ceil_char_boundary(message.len() - MESSAGE_END_BYTES)..];
    format!("{start}…{end}")
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place.path, self.message)?;
        // A file that is all one line gains nothing by it.
        self.place.line.filter(|line| *line > 1).map_or(Ok(()), |line| write!(f, " (line {line})"))
    }
}
