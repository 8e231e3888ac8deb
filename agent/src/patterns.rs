//! Regular expressions and wildcards that are written in agb's own tables.

pub(crate) use agb_model::text::pattern;
use wildmatch::WildMatchPattern;

/// `*` stands for any text. The wildcard for one character is NUL, which no pattern has.
type Wildcard = WildMatchPattern<'*', '\0'>;

/// Returns whether `text` matches one of `patterns`, which are separated by spaces. A `*` may stand
/// anywhere in a pattern, and letter case counts.
pub(crate) fn matches_wildcards(text: &str, patterns: &str) -> bool {
    patterns.split_whitespace().any(|pattern| Wildcard::new(pattern).matches(text))
}
