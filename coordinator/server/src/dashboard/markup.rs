//! Markdown for the page. An image becomes a link and HTML stays text, so a ticket can load nothing.

use agb_proto::Markup;
use pulldown_cmark::{Event, Options, Parser, Tag};

pub(super) fn parse(markdown: &str) -> Vec<Markup> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let text = |text: &str| Markup::Text(text.to_owned());
    let step = |event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            vec![link(&dest_url)]
        }
        Event::Start(tag) => vec![Markup::Open(element_for(&tag))],
        Event::End(_) => vec![Markup::Close],
        Event::Code(code) => vec![Markup::Open("code"), text(&code), Markup::Close],
        // A forge shows each line break in an issue.
        Event::SoftBreak | Event::HardBreak => vec![Markup::Open("br"), Markup::Close],
        Event::Rule => vec![Markup::Open("hr"), Markup::Close],
        Event::TaskListMarker(is_ticked) => vec![text(if is_ticked { "☑ " } else { "☐ " })],
        Event::Text(words)
        | Event::Html(words)
        | Event::InlineHtml(words)
        | Event::InlineMath(words)
        | Event::DisplayMath(words)
        | Event::FootnoteReference(words) => vec![text(&words)],
    };
    Parser::new_ext(markdown, options).flat_map(step).collect()
}

fn link(address: &str) -> Markup {
    let is_web = ["https://", "http://"].iter().any(|scheme| address.starts_with(scheme));
    if is_web { Markup::Link(address.to_owned()) } else { Markup::Open("span") }
}

fn element_for(tag: &Tag) -> &'static str {
    match tag {
        Tag::Paragraph | Tag::HtmlBlock => "p",
        Tag::Heading { .. } => "p.subheading",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) => "pre",
        Tag::List(Some(_)) => "ol",
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "s",
        _ => "span",
    }
}

#[cfg(test)]
mod tests {
    use super::Markup::{Close, Link, Open, Text};
    use super::*;

    #[test]
    fn only_a_web_address_makes_a_link_and_html_is_text() {
        let text = |text: &str| Text(text.to_owned());
        assert_eq!(
            parse("[a](javascript:x)<b>![c](https://a.example/c.png)"),
            [
                Open("p"),
                Open("span"),
                text("a"),
                Close,
                text("<b>"),
                Link("https://a.example/c.png".to_owned()),
                text("c"),
                Close,
                Close
            ]
        );
    }
}
