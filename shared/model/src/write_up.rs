//! A builder's account of its change, for the reviewer, the commit and the pull request.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::text::pattern;

/// Matches the heading that builders are asked to put over their doubts, and all up to the next.
static DOUBTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?ims)^(?:#+ *doubts:?|\*\*doubts:?\*\*:?|doubts:)[ \t]*$(.*?)(^#+ |\z)")
});

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WriteUp {
    /// The commit's message, whose first line is also the title of the pull request. With `None`,
    /// the commit keeps its message, or gets the ticket's title.
    pub message: Option<String>,
    /// What changed and why, what was assumed or left undone, and where to start reading.
    pub summary: String,
    /// What it says of the latest fix round as a whole.
    pub reply: String,
    /// What it says to single points, by their numbers, which count from 1.
    pub replies: BTreeMap<u32, String>,
}

impl WriteUp {
    /// The most that is kept of each of its texts.
    pub const MAX_TEXT_BYTES: usize = 12 << 10;

    /// Splits a summary into its account of the change, and its builder's doubts.
    pub fn split_doubts(summary: &str) -> (String, Option<String>) {
        let doubts = DOUBTS.captures(summary).map(|found| found[1].trim().to_owned());
        let account = DOUBTS.replace(summary, "$2").trim().to_owned();
        (account, doubts.filter(|doubts| !doubts.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubts_are_what_stands_under_their_heading() {
        for (summary, account, doubts) in [
            ("Rounds.\n\n## Doubts\n\n- Euros?\n- Cents?", "Rounds.", Some("- Euros?\n- Cents?")),
            ("**Doubts:**\nEuros?\n## Tests\nTwo.", "## Tests\nTwo.", Some("Euros?")),
            ("Rounds.\n### doubts\n", "Rounds.", None),
            ("Doubts: none remain.", "Doubts: none remain.", None),
        ] {
            let (own, found) = WriteUp::split_doubts(summary);
            assert_eq!((own.as_str(), found.as_deref()), (account, doubts));
        }
    }
}
