//! The images that a text shows.

use pulldown_cmark::{Event, Tag};

use crate::outline::parser;
use crate::pattern;

pattern!(IMG, r#"(?i)<img\b[^>]*?\ssrc="([^"\s]+)""#);

/// The address of each image in `markdown`, as it is written there.
pub fn images_in(markdown: &str) -> Vec<String> {
    let mut addresses = Vec::new();
    for event in parser(markdown) {
        match event {
            Event::Start(Tag::Image { dest_url, .. }) => addresses.push(dest_url.into_string()),
            Event::Html(html) | Event::InlineHtml(html) => {
                addresses.extend(IMG.captures_iter(&html).map(|image| image[1].to_owned()));
            }
            _ => {}
        }
    }
    addresses
}
