//! The words by which a pull request or a commit closes an issue when it is merged.

use crate::outline::{self, Line};
use crate::reference::ANY;
use crate::{Pull, Site, pattern};

const STACKED: &str = "Stacked change for #";

// Gitea also reopens, and takes `!7` for a pull request.
pattern!(
    KEYWORD,
    r"(?i)\b((?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|reopen(?:s|ed)?)\W*?)({ANY}|!\d+)"
);
pattern!(CLOSES, r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+{ANY}");

/// Rewrites `text` so that it closes nothing: "Fixes #7" becomes "Fixes issue #7".
pub fn disable_closing_keywords(text: &str) -> String {
    KEYWORD.replace_all(text, "${1}issue $2").into_owned()
}

/// The line that opens a pull request's description for one of its issues. A forge may close an
/// issue at a merge into any branch, so a stacked pull request has no closing keyword.
pub fn opening_line(issue: u64, is_stacked: bool) -> String {
    format!("{}{issue}", if is_stacked { STACKED } else { "Closes #" })
}

/// Whether `text` starts with such a line.
pub fn is_opening(text: &str) -> bool {
    text.starts_with("Closes #") || text.starts_with(STACKED)
}

impl Pull {
    /// The issues that its description opens with, if agb has written it for a stacked one.
    pub fn stacked_for(&self) -> impl Iterator<Item = u64> {
        self.body.lines().map_while(|line| line.strip_prefix(STACKED)?.trim().parse().ok())
    }

    pub fn is_described_as_stacked(&self) -> bool {
        self.stacked_for().next().is_some()
    }
}

/// The project's issues that `pull` says it closes, at once or when it is no longer stacked.
pub(crate) fn closed_by(pull: &Pull, site: &Site) -> Vec<u64> {
    let lines = outline::lines(&format!("{}\n\n{}", pull.title, pull.body));
    let lines: Vec<_> = lines.iter().map(Line::without_code).collect();
    let phrases = lines.iter().flat_map(|line| CLOSES.find_iter(&line.text));
    let named = phrases.flat_map(|phrase| site.references(phrase.as_str(), None)).flatten();
    let local = named.filter(|issue| issue.repo.is_none()).map(|issue| issue.number);
    local.chain(pull.stacked_for()).collect()
}
