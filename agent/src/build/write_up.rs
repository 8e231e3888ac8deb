//! Reads a builder's answer as its account of the change.
//!
//! An answer may mark its parts with the tags that `prompts/write-up.md` asks for. What is outside
//! them is the summary of new work, and the reply in a round that answers somebody.

use std::sync::LazyLock;

use agb_model::WriteUp;
use agb_model::text::{excerpt, printable};
use regex::{Captures, Regex};

use crate::patterns::pattern;

/// Untagged text may be all that a program has printed, so less of it is kept.
const MAX_UNTAGGED_BYTES: usize = 6 << 10;

static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"<(?<name>commit|description|reply)(?: to=["']?(?<to>\d+)["']?)?>"#)
});
/// Matches a text that is all in one fence.
static FENCED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)\A```(?:text|txt|md|markdown)?\n(.*)\n```\z"));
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
    let mut untagged = String::new();
    let mut rest = answer.as_str();
    while let Some(part) = next_part(rest) {
        untagged += part.before;
        rest = part.after;
        let text = excerpt(&FENCED.replace(part.text.trim(), "$1"), WriteUp::MAX_TEXT_BYTES);
        match (part.name, part.point) {
            _ if text.is_empty() => {}
            ("commit", _) => write_up.message = Some(text),
            ("description", _) => description = Some(text),
            (_, Some(point)) if has_points => _ = write_up.replies.insert(point, text),
            _ => append(&mut reply, &text),
        }
    }
    untagged += rest;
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

struct Part<'a> {
    before: &'a str,
    name: &'a str,
    point: Option<u32>,
    text: &'a str,
    after: &'a str,
}

/// Finds the first part of `answer`. One that is never closed ends where the next begins.
fn next_part(answer: &str) -> Option<Part<'_>> {
    let opening = first_opening(answer)?;
    let (tag, name) = (opening.get_match(), opening.name("name")?.as_str());
    let rest = &answer[tag.end()..];
    let next = first_opening(rest).map_or(rest.len(), |next| next.get_match().start());
    let closing = format!("</{name}>");
    // A description may quote XML that has such a tag itself.
    let end =
        if name == "description" { rest.rfind(&closing) } else { rest[..next].find(&closing) };
    let (text, after) =
        end.map_or(rest.split_at(next), |end| (&rest[..end], &rest[end + closing.len()..]));
    let point = opening.name("to").and_then(|point| point.as_str().parse().ok());
    Some(Part { before: &answer[..tag.start()], name, point, text, after })
}

/// A tag in the middle of a line is only being spoken of, unless it names a point.
fn first_opening(text: &str) -> Option<Captures<'_>> {
    OPENING.captures_iter(text).find(|opening| {
        let line = text[..opening.get_match().start()].rsplit('\n').next().unwrap_or_default();
        line.trim().is_empty() || (opening.name("to").is_some() && !line.ends_with('`'))
    })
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
    fn sloppy_tags_are_read_as_they_were_meant() {
        let answer = "The <description> stays. <reply to=1>One.\n<reply to='2'>Two.</reply><commit>\n```\nRound\n```\n</commit>";
        let expected = WriteUp {
            message: Some("Round".to_owned()),
            reply: "The <description> stays.".to_owned(),
            replies: [(1, "One.".to_owned()), (2, "Two.".to_owned())].into(),
            ..WriteUp::default()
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
