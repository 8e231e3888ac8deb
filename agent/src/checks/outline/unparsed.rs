//! Finds tests by regular expressions in Ruby, Swift, Bats, Java, Kotlin and other languages for
//! which agb has no grammar.

use std::sync::LazyLock;

use regex::Regex;

use super::{Outline, Place, Role};
use crate::checks::syntax::Node;
use crate::patterns::pattern;

static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?m)^[ \t]*(?:(?:def|func) (test\w*)|x?(?:it|test|@test)[ (]\s*['"](.+?)['"]\s*(?:,|do|\{)|@Test\b[^{]*?(?:void|fun|func) (\w+))"#,
    )
});
static SKIP: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(?:x(?:it|describe)[ (]|XCTSkip)|@(?:Disabled|Ignore)\b"));
static ASSERTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^[ \t]*(?:assert\w*|expect|XCTAssert\w*|#expect)[ (.!]"));

pub(super) fn outline(text: &str) -> Outline {
    let names =
        DEFINITION.captures_iter(text).filter_map(|found| found.iter().skip(1).flatten().next());
    let tests = names.map(|name| Place::default().item(Role::Test, name.as_str(), Node::default()));
    Outline { items: tests.collect(), ..Outline::default() }
}

pub(in crate::checks) fn count_skips(text: &str) -> usize {
    SKIP.find_iter(text).count()
}

pub(in crate::checks) fn count_assertions(text: &str) -> usize {
    ASSERTION.find_iter(text).count()
}
