//! Telling agb's own parts of a pull request's text from a person's.
//!
//! Each part is between two hidden marks, of which the first has a digest of what agb wrote there. A
//! part that no longer matches it has been edited, and is left alone for good. So is all that is
//! outside the marks. The title's digest is in a mark of its own.

use std::ops::Range;

use agb_model::text::digest;

const MARK: &str = "<!-- agb:";
const END: &str = "<!-- agb:end -->";
const TITLE: &str = "title";

pub(super) fn section(name: &str, text: &str) -> String {
    // A block of code could otherwise hold a mark of its own.
    let text = text.trim().replace(MARK, "<!-- agb: ");
    let lines = if text.is_empty() { String::new() } else { format!("{text}\n\n") };
    format!("{}\n{lines}{END}", mark(name, &text))
}

pub(super) fn has_section(body: &str, name: &str) -> bool {
    find_mark(body, name).is_some()
}

/// Replaces a section of `body`, unless a person has edited or removed it.
pub(super) fn replace_section(body: &mut String, name: &str, text: &str) {
    let Some(opening) = find_mark(body, name) else { return };
    let Some(length) = body[opening.end..].find(END) else { return };
    let end = opening.end + length;
    if body[opening.clone()] == mark(name, &body[opening.end..end]) {
        body.replace_range(opening.start..end + END.len(), &section(name, text));
    }
}

pub(super) fn title_mark(title: &str) -> String {
    mark(TITLE, title)
}

/// Whether `title` is the one that agb has given the pull request with this `body`. It is `None` if
/// the body does not say.
pub(super) fn is_own_title(body: &str, title: &str) -> Option<bool> {
    find_mark(body, TITLE).map(|place| body[place] == title_mark(title))
}

pub(super) fn replace_title_mark(body: &mut String, title: &str) {
    if let Some(place) = find_mark(body, TITLE) {
        body.replace_range(place, &title_mark(title));
    }
}

fn mark(name: &str, text: &str) -> String {
    // A forge's editor saves CRLF, also in the parts that nobody has touched.
    let text = text.replace("\r\n", "\n");
    format!("{MARK}{name} {} -->", &digest(&[text.trim()])[..12])
}

fn find_mark(body: &str, name: &str) -> Option<Range<usize>> {
    let start = body.find(&format!("{MARK}{name} "))?;
    Some(start..start + body[start..].find("-->")? + "-->".len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_section_that_nobody_has_edited_is_replaced() {
        let written =
            format!("{}\n\n{}", section("a", &format!("One.\n{END}")), section("b", "Two."));
        let mut body = format!("Mine.\n{written}").replace("Two.", "Too.").replace('\n', "\r\n");
        let kept = body[body.find("<!-- agb:b").unwrap()..].to_owned();
        for name in ["a", "b", "c"] {
            replace_section(&mut body, name, "New.");
        }
        assert_eq!(body, format!("Mine.\r\n{}\r\n\r\n{kept}", section("a", "New.")));
    }
}
