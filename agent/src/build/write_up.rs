//! Reads a builder's answer as its account of the change.
//!
//! An answer may mark its parts with the tags that `prompts/write-up.md` asks for. What is outside
//! them is the summary of new work, and the reply in a round that answers somebody.

use std::sync::LazyLock;

use agb_model::WriteUp;
use agb_model::text::{excerpt, printable};
use regex::Regex;

use crate::patterns::pattern;

/// Untagged text may be all that a program has printed, so less of it is kept.
const MAX_UNTAGGED_BYTES: usize = 6 << 10;

static PART: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?ms)^[ \t]*(?:<commit>(?<commit>.*?)</commit>|<description>(?<description>.*?)</description>|<reply(?: to=["']?(?<to>\d+)["']?)?>(?<reply>.*?)</reply>)[ \t]*$"#,
    )
});
/// Matches a fence that was only around the parts.
static EMPTY_FENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^```\w*\s*\n```$"));
static CLOSING_MARK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^[*`]*TICKET-(?:DONE|BLOCKED):[*`]*[ \t]*"));

/// What a round was for, which says what its untagged text is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    /// It began with no earlier work.
    NewWork,
    /// It went on with work that no pull request has yet.
    Mending,
    FixRound,
}

/// Adds what `answer` says to `write_up`. `has_points` says whether people are waiting for a reply.
pub(super) fn add_answer(
    write_up: &mut WriteUp,
    answer: &str,
    occasion: Occasion,
    has_points: bool,
) {
    let answer = printable(answer);
    let mut description = None;
    let mut reply = String::new();
    for part in PART.captures_iter(&answer) {
        let text = |name| {
            let text = part.name(name)?.as_str().trim();
            (!text.is_empty()).then(|| excerpt(text, WriteUp::MAX_TEXT_BYTES))
        };
        write_up.message = text("commit").or(write_up.message.take());
        description = text("description").or(description);
        match (text("reply"), text("to").and_then(|point| point.parse().ok())) {
            (Some(text), Some(point)) if has_points => _ = write_up.replies.insert(point, text),
            (text, _) => append(&mut reply, &text.unwrap_or_default()),
        }
    }
    let untagged = PART.replace_all(&answer, "");
    let untagged = EMPTY_FENCE.replace_all(&untagged, "");
    let untagged = end_of(CLOSING_MARK.replace_all(&untagged, "").trim(), MAX_UNTAGGED_BYTES);

    if occasion == Occasion::FixRound || has_points {
        append(&mut reply, &untagged);
        append(&mut write_up.reply, &reply);
    }
    match (description, occasion) {
        (Some(description), _) => write_up.summary = description,
        (None, Occasion::NewWork) => write_up.summary = untagged,
        (None, Occasion::Mending) => append(&mut write_up.summary, &untagged),
        (None, Occasion::FixRound) => {}
    }
}

fn append(text: &mut String, more: &str) {
    if !text.contains(more) {
        *text = end_of(format!("{text}\n\n{more}").trim(), WriteUp::MAX_TEXT_BYTES);
    }
}

/// The end of a text is kept, since that is where doubts and conclusions come.
fn end_of(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let end = &text[text.ceil_char_boundary(text.len() - max_bytes + "…\n".len())..];
    format!("…\n{}", end.split_once('\n').map_or(end, |(_, whole_lines)| whole_lines))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(rounds: &[(&str, Occasion, bool)]) -> WriteUp {
        let mut write_up = WriteUp::default();
        for (answer, occasion, has_points) in rounds {
            add_answer(&mut write_up, answer, *occasion, *has_points);
        }
        write_up
    }

    #[test]
    fn a_later_round_does_not_drop_a_doubt() {
        let write_up = after(&[
            ("I assumed euros.\r\n", Occasion::NewWork, false),
            ("Mended the lint.", Occasion::Mending, false),
            ("Mended the lint.", Occasion::Mending, false),
            ("**TICKET-DONE:** It is a float.", Occasion::FixRound, true),
        ]);
        assert_eq!(write_up.summary, "I assumed euros.\n\nMended the lint.");
        assert_eq!((write_up.reply.as_str(), write_up.message), ("It is a float.", None));
    }

    #[test]
    fn tagged_parts_go_to_their_places_even_inside_a_fence() {
        let answer = "Done.\n```xml\n<commit>\nfix: round\n\nWhy.\n</commit>\n\
            <description>Uses `<reply>` tags.</description>\n<reply to=\"2\">\nRenamed.\n</reply>\n```";
        let expected = WriteUp {
            message: Some("fix: round\n\nWhy.".to_owned()),
            summary: "Uses `<reply>` tags.".to_owned(),
            reply: "Done.".to_owned(),
            replies: [(2, "Renamed.".to_owned())].into(),
        };
        assert_eq!(after(&[(answer, Occasion::FixRound, true)]), expected);
    }

    #[test]
    fn a_long_answer_keeps_its_end() {
        let answer = "Compiling é.\n".repeat(5000) + "Please check the rate.";
        let summary = after(&[(&answer, Occasion::NewWork, false)]).summary;
        assert!(summary.len() <= MAX_UNTAGGED_BYTES && summary.starts_with("…\nCompiling"));
        assert!(summary.ends_with("Please check the rate."));
    }
}
