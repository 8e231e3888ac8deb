//! Reduces an issue's body to the lines that its author states directly.
//!
//! Quotations, struck-out text and HTML comments state nothing. Emphasis is dropped, code is kept
//! between backticks, and a link to an issue becomes its URL.

use pulldown_cmark::{Event, OffsetIter, Options, Parser, Tag, TagEnd};
use regex::Regex;

use crate::{pattern, reference};

/// Text in bold, alone on its line, serves as the lowest of headings.
pub(crate) const BOLD: u8 = 7;

pattern!(CODE, "`[^`]*`");
pattern!(PATH_GOES_ON, r"^(?:/|\.\w)");

#[derive(Debug, Clone, Default)]
pub(crate) struct Line {
    pub(crate) text: String,
    pub(crate) heading: Option<u8>,
    /// How many lists it is in.
    pub(crate) depth: usize,
    pub(crate) is_ticked: bool,
}

impl Line {
    pub(crate) fn without_code(&self) -> Self {
        Self { text: CODE.replace_all(&self.text, "").into_owned(), ..self.clone() }
    }
}

/// A label, such as "Blocked by", and what stands under it or after it.
pub(crate) struct Field {
    /// Whether a heading or a colon makes it a label, so that it is not just how a sentence starts.
    pub(crate) is_marked: bool,
    pub(crate) label: String,
    pub(crate) values: Vec<Line>,
}

pub(crate) fn parser(markdown: &str) -> Parser<'_> {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_FOOTNOTES;
    Parser::new_ext(markdown, options)
}

pub(crate) fn lines(markdown: &str) -> Vec<Line> {
    let mut events = parser(markdown).into_offset_iter();
    let mut outline = Outline::default();
    while let Some((event, span)) = events.next() {
        match event {
            // Emphasis may really be part of a path, as in `src/**/a.rs, db/**` or `__init__.py`.
            Event::Start(Tag::Strong | Tag::Emphasis)
                if markdown[..span.start].ends_with('/')
                    || PATH_GOES_ON.is_match(&markdown[span.end..]) =>
            {
                outline.write(&markdown[span]);
                skip_element(&mut events);
            }
            Event::Start(Tag::BlockQuote(_) | Tag::Strikethrough) => skip_element(&mut events),
            Event::Start(Tag::CodeBlock(_)) => {
                outline.end_line();
                while let Some((Event::Text(code), _)) = events.next() {
                    code.lines().for_each(|line| outline.add_code(line));
                }
            }
            Event::Start(Tag::Link { dest_url, .. }) if reference::is_in(&dest_url) => {
                outline.write(&dest_url);
                skip_element(&mut events);
            }
            Event::Start(Tag::Heading { level, .. }) => outline.line.heading = Some(level as u8),
            Event::Start(Tag::List(_)) => {
                outline.end_line();
                outline.depth += 1;
            }
            Event::End(TagEnd::List(_)) => outline.depth -= 1,
            Event::Start(Tag::Strong) => outline.is_in_bold = true,
            Event::End(TagEnd::Strong) => outline.is_in_bold = false,
            Event::End(TagEnd::TableCell) => outline.write(" | "),
            Event::Text(text) => outline.write(&text),
            Event::Code(code) => outline.write(&format!("`{}`", code.replace('`', ""))),
            Event::TaskListMarker(is_ticked) => outline.line.is_ticked = is_ticked,
            Event::Rule => outline.lines.push(Line { heading: Some(1), ..Line::default() }),
            Event::SoftBreak
            | Event::HardBreak
            | Event::End(
                TagEnd::Paragraph
                | TagEnd::Heading(_)
                | TagEnd::Item
                | TagEnd::TableHead
                | TagEnd::TableRow,
            ) => outline.end_line(),
            _ => {}
        }
    }
    outline.lines
}

/// The fields whose lines match `label`, which captures the name, its punctuation and the rest.
pub(crate) fn fields(lines: &[Line], label: &Regex) -> Vec<Field> {
    let field = |(at, line): (usize, &Line)| {
        let (_, [label, mark, rest]) = label.captures(&line.text)?.extract();
        let after = &lines[at + 1..];
        let rest = rest.trim_matches([' ', '|']);
        let is_marked = line.heading.is_some() || !mark.trim().is_empty() || rest.is_empty();
        let values = if !rest.is_empty() {
            vec![Line { text: rest.to_owned(), depth: 0, heading: None, ..line.clone() }]
        } else {
            under(line, after)
        };
        Some(Field { is_marked, label: label.to_lowercase(), values })
    };
    lines.iter().enumerate().filter_map(field).collect()
}

/// What belongs to a label that is alone on its line, with depths counted from it.
fn under(label: &Line, after: &[Line]) -> Vec<Line> {
    let count = match (label.heading, after.first()) {
        (Some(level), _) if level < BOLD => {
            after.iter().take_while(|line| line.heading.is_none_or(|other| other > level)).count()
        }
        (_, Some(next)) if next.heading.is_none() && next.depth == 0 && label.depth == 0 => 1,
        _ => after.iter().take_while(|line| line.depth > label.depth).count(),
    };
    let value =
        |line: &Line| Line { depth: line.depth.saturating_sub(label.depth), ..line.clone() };
    after[..count].iter().map(value).collect()
}

/// Passes over the rest of the element that has just started.
fn skip_element(events: &mut OffsetIter) {
    let mut open = 1;
    while open > 0 {
        match events.next().map(|(event, _)| event) {
            Some(Event::Start(_)) => open += 1,
            Some(Event::End(_)) | None => open -= 1,
            Some(_) => {}
        }
    }
}

#[derive(Default)]
struct Outline {
    lines: Vec<Line>,
    line: Line,
    depth: usize,
    is_in_bold: bool,
    has_plain_text: bool,
}

impl Outline {
    fn write(&mut self, text: &str) {
        self.has_plain_text |= !self.is_in_bold && text.contains(char::is_alphanumeric);
        self.line.text += &text.replace(char::is_whitespace, " ");
    }

    /// Adds a line of a code block, of which only the first word can be a value.
    fn add_code(&mut self, line: &str) {
        if let Some(word) = line.split_whitespace().next() {
            self.write(&format!("`{}`", word.replace('`', "")));
            self.end_line();
        }
    }

    fn end_line(&mut self) {
        let Line { text, heading, is_ticked, .. } = std::mem::take(&mut self.line);
        let is_bold = !std::mem::take(&mut self.has_plain_text)
            && self.depth == 0
            && text.contains(char::is_alphanumeric)
            && !reference::is_in(&text);
        if !text.trim().is_empty() {
            let text = text.trim().to_owned();
            let heading = heading.or(is_bold.then_some(BOLD));
            self.lines.push(Line { text, heading, depth: self.depth, is_ticked });
        }
    }
}
