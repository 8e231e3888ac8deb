//! What people's own commits on a pull request say. Only somebody with write access can have pushed
//! one, but a commit that they have picked or applied for another has that other's words.

use std::sync::LazyLock;

use agb_core::Correction;
use agb_git::{LogEntry, Mirror};
use agb_model::text::{one_line, pattern};
use agb_model::{Advice, Commit, Secrets};
use anyhow::Result;
use regex::Regex;

use crate::merge::trailers;

const MAX_COMMITS: usize = 20;
const MAX_CORRECTIONS: usize = 3;

/// Matches a message that says only that something was corrected.
static STOCK_MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)^(?:fixup!|squash!|wip\b|apply suggestions?\b",
        r"|(?:address|fix|resolve)\w* (?:\w+ ){0,2}(?:comments|feedback|review|nits|typos?|lint|ci)\W*$)",
    ))
});

/// Reads the commits that people have put on top of agb's last one, up to `head`. The base is at `tip`.
pub(crate) async fn corrections_in(
    head: &Commit,
    tip: &Commit,
    mirror: &Mirror,
    secrets: &Secrets,
) -> Result<Vec<Correction>> {
    let is_theirs =
        |entry: &LogEntry| trailers::values_of(trailers::TRAILER, &entry.message).next().is_none();
    let entries = mirror.log_beyond(head, tip).await?.into_iter().take(MAX_COMMITS);
    let mut corrections = Vec::new();
    for LogEntry { commit, message, .. } in entries.take_while(is_theirs).collect::<Vec<_>>() {
        let maker = mirror.sole_maker_of(&commit).await?.filter(|name| !name.ends_with("[bot]"));
        if let (Some(by), Some(text)) = (maker, what_it_says(&message))
            && let Some(advice) =
                Advice::said(&secrets.mask(&text), mirror.changed_files(&commit).await?)
        {
            corrections.push(Correction { by: one_line(&by, 100), advice });
        }
    }
    corrections.truncate(MAX_CORRECTIONS);
    Ok(corrections)
}

fn what_it_says(message: &str) -> Option<String> {
    let is_trailer =
        |line: &str| line.split_once(": ").is_some_and(|(key, _)| key.ends_with("-by"));
    let lines: Vec<_> = message.lines().filter(|line| !is_trailer(line)).collect();
    Some(lines.join("\n")).filter(|text| !STOCK_MESSAGE.is_match(text))
}
