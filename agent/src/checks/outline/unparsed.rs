//! Finds tests by regular expressions in Ruby, Swift, Bats, Java, Kotlin and other languages whose
//! tests agb does not parse.

use std::sync::LazyLock;

use regex::Regex;

use super::{Item, Outline, Place, Role};
use crate::checks::syntax::Node;
use crate::patterns::pattern;

static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?m)^[ \t]*(?:(?:def|func) (test\w*)|x?(?:it|test|@test)[ (]\s*['"](.+?)['"]\s*(?:,|do|\{)|(?:@(?:Parameterized)?Test|\[(?:Fact|Theory|Test|TestCase|TestMethod))\b[^;]*?(?:void|fun|func|Task) (\w+))"#,
    )
});
static SKIP: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(?:x(?:it|describe)[ (]|XCTSkip)|@(?:Disabled|Ignore)\b"));
static ASSERTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^[ \t]*(?:assert\w*|expect|XCTAssert\w*|#expect)[ (.!]"));

pub(super) fn outline(text: &str) -> Outline {
    let mut definitions = DEFINITION.captures_iter(text).peekable();
    let mut items = Vec::new();
    while let Some(definition) = definitions.next() {
        let Some(name) = definition.iter().skip(1).flatten().next() else { continue };
        let end = definitions.peek().map_or(text.len(), |next| next.get_match().start());
        let test = Place::default().item(Role::Test, name.as_str(), Node::default());
        items.push(Item { unparsed: text[definition.get_match().end()..end].to_owned(), ..test });
    }
    Outline { items, ..Outline::default() }
}

pub(in crate::checks) fn count_skips(text: &str) -> usize {
    SKIP.find_iter(text).count()
}

pub(in crate::checks) fn count_assertions(text: &str) -> usize {
    ASSERTION.find_iter(text).count()
}
