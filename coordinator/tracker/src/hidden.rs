//! Removing what a person who reads an issue on the forge does not see, and so has not approved.
//!
//! The parser says which parts of the source are shown. Those stay as they are written. Between
//! them there is only markup, and a word there is never shown: a link's title or definition, what
//! follows a code fence, a table's surplus cell.

use std::collections::BTreeSet;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Tag, TagEnd};

use crate::outline::parser;
use crate::pattern;

// The joiners and the emoji selector are part of ordinary writing.
pattern!(INVISIBLE, r"[[\p{{Default_Ignorable_Code_Point}}\p{{Cc}}]--[\n\t\u200c\u200d\ufe0f]]");
pattern!(UNSHOWN_HTML, r"(?s)<!--.*?(?:-->|$)|<!\[CDATA\[.*?(?:\]\]>|$)|<[!?].*?(?:>|$)");
pattern!(TAG, r#"(?s)<(/?[A-Za-z][A-Za-z0-9]{{0,15}})((?:"[^"]*"|'[^']*'|[^>])*)(?:>|$)"#);
pattern!(ADDRESS, r#"\s(?:href|src)="[^"\s]*""#);
pattern!(FENCE, r"^[`~]+(?:[\w+#]{{1,16}}\b)?");

pub(crate) fn visible_line(text: &str) -> String {
    INVISIBLE.replace_all(text, "").into_owned()
}

pub fn visible(markdown: &str) -> String {
    let cited = parser(markdown).filter_map(|event| match event {
        Event::FootnoteReference(name) => Some(name.to_lowercase()),
        _ => None,
    });
    let cited: BTreeSet<_> = cited.collect();
    let mut page = Page { source: markdown, done: 0, shown: String::new() };
    let mut targets = Vec::new();
    for (event, range) in parser(markdown).into_offset_iter() {
        let source = &markdown[range.clone()];
        match event {
            Event::Start(Tag::Link { link_type, dest_url, .. }) => {
                let is_bare = matches!(link_type, LinkType::Autolink | LinkType::Email);
                targets.push((!is_bare).then_some(dest_url));
            }
            Event::End(TagEnd::Link) => {
                if let Some(target) = targets.pop().flatten().filter(|_| page.done < range.end) {
                    page.close_link(range, &address(&target));
                }
            }
            Event::Start(Tag::Image { dest_url, .. }) => {
                page.put(range, &format!("![image]({})", address(&dest_url)));
            }
            Event::Start(Tag::FootnoteDefinition(name)) if cited.contains(&name.to_lowercase()) => {
                page.put(
                    range.start..range.start + source.find("]:").unwrap_or(0),
                    &format!("[^{name}"),
                );
            }
            Event::Start(Tag::FootnoteDefinition(_)) => page.put(range, ""),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                let first_line =
                    range.start..range.start + source.find('\n').unwrap_or(source.len());
                page.put(first_line, FENCE.find(source).map_or("```", |fence| fence.as_str()));
            }
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => page.put(range, &html(source)),
            // An entity may spell an invisible character.
            Event::Text(text) if source.starts_with('&') && INVISIBLE.is_match(&text) => {
                page.put(range, &text);
            }
            Event::Text(_)
            | Event::Code(_)
            | Event::TaskListMarker(_)
            | Event::FootnoteReference(_) => page.put(range, source),
            _ => {}
        }
    }
    page.put(markdown.len()..markdown.len(), "");
    visible_line(page.shown.trim_end())
}

/// Keeps only the first word of a link's target, so that it cannot hide prose.
fn address(target: &str) -> String {
    target.split_whitespace().next().unwrap_or_default().to_owned()
}

fn html(source: &str) -> String {
    let bare = |tag: &regex::Captures| {
        format!("<{}{}>", &tag[1], ADDRESS.find(&tag[2]).map_or("", |address| address.as_str()))
    };
    TAG.replace_all(&UNSHOWN_HTML.replace_all(source, ""), bare).into_owned()
}

struct Page<'a> {
    source: &'a str,
    /// How much of the source has been dealt with.
    done: usize,
    shown: String,
}

impl Page<'_> {
    /// Shows `text` in place of `range`, unless that is inside something that was replaced.
    fn put(&mut self, range: Range<usize>, text: &str) {
        let Some(markup) = self.source.get(self.done..range.start) else { return };
        for line in markup.split_inclusive('\n') {
            let has_words = line.contains(char::is_alphabetic);
            self.shown.extend(line.chars().filter(|&character| !has_words || character == '\n'));
        }
        self.shown += text;
        self.done = range.end;
    }

    fn close_link(&mut self, link: Range<usize>, target: &str) {
        let from = self.done.max(link.start);
        let bracket = from + self.source[from..link.end].find(']').unwrap_or(0);
        self.put(bracket..link.end, &format!("]({target})"));
    }
}
