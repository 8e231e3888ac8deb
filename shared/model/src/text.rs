//! Making other people's text fit where agb puts it: bounded, on one line, harmless to a terminal.

use std::fmt::Display;
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

/// Compiles a regular expression that is written in the source.
pub fn pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("a valid pattern")
}

/// Removes colour codes and control characters from `text`, so that it cannot send commands to a terminal.
pub fn printable(text: &str) -> String {
    static COLOUR: LazyLock<regex::Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*m"));
    let text = COLOUR.replace_all(text, "");
    text.chars().filter(|&c| !c.is_control() || c == '\n' || c == '\t').collect()
}

/// Turns `text` into one printable line of at most `max_chars` characters.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let text = printable(text);
    let line =
        text.split_whitespace().take(max_chars.saturating_add(1)).collect::<Vec<_>>().join(" ");
    if line.chars().count() <= max_chars {
        return line;
    }
    line.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect()
}

/// Returns the start of `text`, made printable, in at most `max_bytes`.
pub fn excerpt(text: &str, max_bytes: usize) -> String {
    printable(&text[..text.floor_char_boundary(max_bytes)])
}

/// Lists the first few of `items`, and says how many more there are.
pub fn listing<T: Display>(items: &[T]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<_> = items.iter().take(SHOWN).map(T::to_string).collect();
    match items.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Writes `count` with a noun whose plural ends in s.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A "did you mean" for a mistyped `name`, or nothing if no known one is close.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    // Comparing a long text is slow, and it is no mistyped name anyway.
    if name.len() > 200 {
        return String::new();
    }
    let name = name.to_lowercase();
    known
        .into_iter()
        .map(|known| (strsim::jaro_winkler(&name, &known.to_lowercase()), known))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, known)| format!(" (did you mean `{known}`?)"))
        .unwrap_or_default()
}

/// A hexadecimal hash of `parts` that stays the same from release to release.
pub fn digest(parts: &[&str]) -> String {
    format!("{:x}", Sha256::digest(parts.join("\0")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_flat_printable_and_cut_between_characters() {
        assert_eq!(one_line(" a\r\n\x1b[31mb\u{9b}\t c ", 20), "a b c");
        assert_eq!(one_line("ééééé", 4), "ééé…");
        assert_eq!(one_line("éééé", 4), "éééé");
    }

    #[test]
    fn a_long_listing_counts_what_it_leaves_out() {
        assert_eq!(listing(&[1, 2]), "1, 2");
        assert_eq!(listing(&[1, 2, 3, 4, 5, 6, 7]), "1, 2, 3, 4, 5 and 2 more");
    }
}
