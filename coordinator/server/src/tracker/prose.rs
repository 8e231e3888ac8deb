//! Showing a model's Markdown as prose on a forge.
//!
//! Headings, lists, emphasis and code stay. Whatever could mention somebody, link or load anything, or
//! give a bot a command is set as code or escaped. Forges parse Markdown in slightly different ways,
//! so nothing is passed through on the strength of one parser's reading.

use std::sync::LazyLock;

use agb_model::text::{pattern, printable};
use regex::Regex;

use super::markdown::code;

/// Matches the marks of the lists, quotations and heading that a line starts with.
static LEAD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^ *(?:(?:[-*+]|\d{1,9}[.)]) +(?:\[[ xX]\] +)?|> *|#{1,6} +)*"));
static FENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*(`{3,}|~{3,})\s*([\w+#-]*)[^`]*$"));
static ACTIVE_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)@|://|www\.|\w#\d"));
static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?ms)^[ \t]*<!--.*?-->[ \t]*\n?"));
static TICKED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[[xX]\]"));

/// Defuses `text`. A line that `template` has too is the repository's own, and keeps its links.
pub(crate) fn prose(text: &str, template: &str) -> String {
    let unticked = |line: &str| TICKED.replace(line.trim_end(), "[ ]").into_owned();
    let is_own = |line: &str| {
        let could_open_block =
            line.contains('<') || line.contains("~~~") || line.matches('`').count() % 2 == 1;
        !could_open_block
            && !line.contains('|')
            && template.lines().any(|own| unticked(own) == unticked(line))
    };
    let text = printable(&COMMENT.replace_all(text, "")).replace('\t', "    ");
    let mut lines = text.lines().peekable();
    let mut shown = Vec::new();
    while let Some(line) = lines.next() {
        shown.push(match FENCE.captures(line) {
            Some(opening) => {
                let is_closing = |line: &&str| {
                    line.trim().starts_with(&opening[1])
                        && line.trim().trim_matches(['`', '~']).is_empty()
                };
                let inside: Vec<_> = lines.by_ref().take_while(|line| !is_closing(line)).collect();
                fenced(&inside.join("\n"), &opening[2])
            }
            // A table's cells can cut a span of code in two, so a table is shown as it was typed.
            None if line.starts_with('|') => {
                let rows = std::iter::from_fn(|| lines.next_if(|row| row.starts_with('|')));
                fenced(&[line].into_iter().chain(rows).collect::<Vec<_>>().join("\n"), "")
            }
            None if is_own(line) => line.to_owned(),
            None => defuse_line(line),
        });
    }
    shown.join("\n").trim_matches('\n').to_owned()
}

/// Sets code in a block at the left margin, which ends any list and which none of its lines can end.
fn fenced(code: &str, language: &str) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    // A forge turns a block of one of these kinds into a change to apply, or into a drawing.
    let language = if ["suggestion", "mermaid"].contains(&language) { "" } else { language };
    format!("\n{fence}{language}\n{code}\n{fence}\n")
}

fn defuse_line(line: &str) -> String {
    let lead = LEAD.find(line).map_or("", |lead| lead.as_str());
    let mut shown = lead.to_owned();
    let mut rest = &line[lead.len()..];
    // A row of colons and hyphens would begin a table, whose cells can cut a span of code in two.
    if rest.contains(':') && rest.trim_matches([':', '-', ' ']).is_empty() {
        return format!("{lead}{}", rest.replace(':', "\\:"));
    }
    let mut is_first = true;
    while !rest.is_empty() {
        let length = match code_span(rest) {
            Some((span, length)) => {
                push_code(&mut shown, span);
                length
            }
            None => {
                let first = rest.chars().next().map_or(1, char::len_utf8);
                let end = rest[first..].find([' ', '`']).map_or(rest.len(), |end| first + end);
                let length = if rest.starts_with(' ') { 1 } else { end };
                push_word(&mut shown, &rest[..length], is_first);
                length
            }
        };
        rest = &rest[length..];
        is_first = false;
    }
    shown
}

/// Returns the code that `text` starts with, and its length with its backticks.
fn code_span(text: &str) -> Option<(&str, usize)> {
    let fence = &text[..text.len() - text.trim_start_matches('`').len()];
    let (inside, _) = text[fence.len()..].split_once(fence).filter(|_| !fence.is_empty())?;
    Some((inside, inside.len() + 2 * fence.len()))
}

fn push_code(shown: &mut String, text: &str) {
    // Two fences in a row would be read as one.
    if shown.ends_with('`') {
        shown.push(' ');
    }
    *shown += &code(text);
}

fn push_word(shown: &mut String, word: &str, starts_line: bool) {
    if ACTIVE_WORD.is_match(word) || (starts_line && word.starts_with('/')) {
        let rest = word.trim_start_matches(['(', '*']);
        let bare = rest.trim_end_matches(['.', ',', ';', ':', '?', ')', '*']);
        *shown += &word[..word.len() - rest.len()];
        push_code(shown, bare);
        return *shown += &rest[bare.len()..];
    }
    for letter in word.chars() {
        if "\\`<[~|".contains(letter) || (letter == '&' && word.contains(';')) {
            shown.push('\\');
        }
        shown.push(letter);
    }
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

    use super::*;

    #[test]
    fn ordinary_writing_stays_as_it_is() {
        let text = "## Why\n\nIt rounds **down** (see #7 & `tax.rs`).\n\n- [x] Tested\n  1. Twice\n\n> Really?";
        assert_eq!(prose(text, ""), text);
        assert_eq!(
            prose("Ask **@ann**, or see (https://a.example/x).\n/lgtm\n  ~~~sh\n```\n~~~", ""),
            "Ask **`@ann`**, or see (`https://a.example/x`).\n`/lgtm`\n\n````sh\n```\n````"
        );
    }

    #[test]
    fn only_the_templates_own_lines_keep_their_links() {
        let template = "<!-- Say why. -->\n- [ ] I read [the guide](https://a.example)\n";
        let text =
            "<!-- Say why. -->\n- [x] I read [the guide](https://a.example)\n![x](//b.example)";
        assert_eq!(
            prose(text, template),
            "- [x] I read [the guide](https://a.example)\n!\\[x](//b.example)"
        );
    }

    #[test]
    fn no_text_can_mention_link_or_swallow_what_follows() {
        let pieces = [
            "@ann",
            "`",
            "``",
            "```",
            "~~~",
            "\n",
            "\n\n",
            " ",
            "    ",
            "\\",
            "|",
            ":-",
            "-",
            "- ",
            "> ",
            "1. ",
            "# ",
            "[a]",
            "(b)",
            ":",
            "!",
            "<img src=x>",
            "<!--",
            "-->",
            "&#64;",
            "&commat;",
            "é",
            "*",
            "http://a.b",
            "www.a.b",
            "\t",
            "\r",
        ];
        let mut dice = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String =
                (0..dice.usize(1..14)).map(|_| dice.choice(pieces).unwrap()).collect();
            let page = format!("{}\n\nEnd", prose(&text, ""));
            let mut is_in_code = false;
            let mut plain = String::new();
            for event in Parser::new_ext(&page, Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES)
            {
                match event {
                    Event::Start(Tag::CodeBlock(_)) => is_in_code = true,
                    Event::End(TagEnd::CodeBlock) => is_in_code = false,
                    Event::Text(words) if !is_in_code => plain += &words,
                    Event::Html(_)
                    | Event::InlineHtml(_)
                    | Event::Start(Tag::Link { .. } | Tag::Image { .. } | Tag::Table(_)) => {
                        panic!("{text:?} gives {page:?}")
                    }
                    _ => {}
                }
            }
            let is_safe = plain.ends_with("End") && !plain.contains('@') && !plain.contains("a.b");
            assert!(is_safe, "{text:?} gives {page:?}");
        }
    }
}
