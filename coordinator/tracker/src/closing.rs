//! The words by which a pull request or a commit closes an issue when it is merged.

use crate::outline::{self, Line};
use crate::reference::ANY;
use crate::{Pull, Site, pattern};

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

/// The project's issues that `pull` says it closes.
pub(crate) fn closed_by(pull: &Pull, site: &Site) -> Vec<u64> {
    let lines = outline::lines(&format!("{}\n\n{}", pull.title, pull.body));
    let lines: Vec<_> = lines.iter().map(Line::without_code).collect();
    let phrases = lines.iter().flat_map(|line| CLOSES.find_iter(&line.text));
    let named = phrases.flat_map(|phrase| site.references(phrase.as_str(), None)).flatten();
    named.filter(|issue| issue.repo.is_none()).map(|issue| issue.number).collect()
}
