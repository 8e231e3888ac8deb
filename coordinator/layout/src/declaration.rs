//! The "Include closure" section of a repository's AGENTS.md.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::Directive;

#[derive(Debug, Clone, Default)]
pub struct Declaration {
    pub includes: Includes,
    /// The command that brings generated files up to date.
    pub generator: Option<String>,
    /// The globs that match the generated files.
    pub generated: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub enum Includes {
    /// The file has no "Include closure" section.
    #[default]
    Undeclared,
    None,
    Directive(Directive),
    Python,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Misdeclared {
    #[error(
        "its \"Include closure\" section has no directive; write `- **Directive**: ...`, or just \
         `None`"
    )]
    NoDirective,
    #[error(
        "its include directive {0:?} must be `python imports`, or have one `<path>` in it with \
         some text before that"
    )]
    Template(String),
    #[error("its \"Paths\" are {0:?}; write `relative` or `repo-root`")]
    Paths(String),
}

impl Includes {
    /// Says where to look for includes: in lines that contain the text, in files that match the
    /// globs.
    pub fn search(&self) -> Option<(&str, &'static [&'static str])> {
        match self {
            Self::Undeclared | Self::None => None,
            Self::Directive(directive) => Some((directive.keyword(), &[])),
            Self::Python => Some(("", &["**/*.py", "**/*.pyi"])),
        }
    }
}

impl Declaration {
    /// Reads the section, or returns `None` if `markdown` does not have one.
    pub fn parse(markdown: &str) -> Result<Option<Self>, Misdeclared> {
        let Some(lines) = section(markdown) else { return Ok(None) };
        let field = |key: &str| lines.iter().find_map(|line| line.value_of(key));
        let first = |key| field(key).and_then(|values| values.into_iter().next());
        let is_rooted = match first("paths") {
            None => false,
            Some(paths) => match words(&paths).collect::<Vec<_>>() {
                words if words.iter().any(|word| word == "root") => true,
                words if words.iter().any(|word| word.starts_with("relative")) => false,
                _ => return Err(Misdeclared::Paths(paths)),
            },
        };
        let includes = match first("directive") {
            None if lines.iter().any(|line| is_none(&line.text)) => Includes::None,
            None => return Err(Misdeclared::NoDirective),
            Some(text) if is_none(&text) => Includes::None,
            Some(text) if words(&text).take(2).eq(["python", "imports"]) => Includes::Python,
            Some(text) => Includes::Directive(
                Directive::new(&text, is_rooted).ok_or(Misdeclared::Template(text))?,
            ),
        };
        let generated = field("generated").or_else(|| field("generated files")).unwrap_or_default();
        let generated = generated.iter().flat_map(|globs| globs.split(", ")).map(str::trim);
        Ok(Some(Self {
            includes,
            generator: first("generator").filter(|command| !is_none(command)),
            generated: generated.filter(|glob| !is_none(glob)).map(Into::into).collect(),
        }))
    }
}

#[derive(Default)]
struct Line {
    text: String,
    /// The code spans that follow the line's first colon.
    code: Vec<String>,
}

impl Line {
    /// Returns the code spans after `key:`, or the rest of the line if it has no code spans.
    fn value_of(&self, key: &str) -> Option<Vec<String>> {
        let (name, rest) = self.text.split_once(':')?;
        let plain = || vec![rest.trim().to_owned()];
        let values = if self.code.is_empty() { plain() } else { self.code.clone() };
        (name.trim().eq_ignore_ascii_case(key) && !rest.trim().is_empty()).then_some(values)
    }
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

fn is_none(text: &str) -> bool {
    words(text).next().is_some_and(|word| word == "none")
}

fn section(markdown: &str) -> Option<Vec<Line>> {
    let mut lines = Vec::new();
    let mut line = Line::default();
    let mut level = None;
    for event in Parser::new(markdown.trim_start_matches('\u{feff}')) {
        match event {
            Event::Start(Tag::Heading { level: next, .. }) if level >= Some(next) => break,
            Event::End(TagEnd::Heading(own)) => {
                let is_wanted = words(&std::mem::take(&mut line).text).eq(["include", "closure"]);
                level = level.or(is_wanted.then_some(own));
            }
            // Outside backticks, the Markdown parser reads `<path>` as HTML.
            Event::Text(text) | Event::InlineHtml(text) => line.text += &text,
            Event::Code(code) => {
                if line.text.contains(':') {
                    line.code.push(code.to_string());
                }
                line.text += &code;
            }
            Event::SoftBreak
            | Event::HardBreak
            | Event::Start(Tag::List(_))
            | Event::End(TagEnd::Paragraph | TagEnd::Item | TagEnd::CodeBlock) => {
                let line = std::mem::take(&mut line);
                if level.is_some() {
                    lines.push(line);
                }
            }
            _ => {}
        }
    }
    level.map(|_| lines)
}
