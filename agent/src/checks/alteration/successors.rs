//! Finds where a test has gone that has lost its name, by being renamed, merged or parametrised.
//!
//! Another test succeeds it only if it has nearly all of its values and calls. So a test cannot be
//! swapped for one that checks something else.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::names::locals;
use super::strictness::is_report;
use super::{Comparison, Placed};
use crate::checks::outline::{Item, Role, is_assertion};
use crate::checks::syntax::Node;
use crate::patterns::pattern;

/// The percentages of a test's values, and of the names that it uses, which must live on.
const MIN_VALUES_PCT: usize = 80;
const MIN_NAMES_PCT: usize = 75;
/// Words that tests have whatever they check.
const BOILERPLATE: [&str; 8] = ["T", "do", "end", "self", "t", "test", "testing", "this"];

static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r#""[^"\n]*"|'[^'\n]*'|\w+"#));

/// A test that lives on under another name.
pub(in crate::checks) struct Succession {
    pub(in crate::checks) old: String,
    pub(in crate::checks) new: String,
    /// Whether it was merged into a test that was there before.
    pub(in crate::checks) is_merged: bool,
}

/// A new or changed test, which may have taken others in.
pub(super) struct Heir<'a> {
    test: &'a Item,
    content: Content<'a>,
    was_there: bool,
}

/// What a test is about, apart from how it is put together.
#[derive(Default)]
struct Content<'a> {
    values: HashSet<&'a str>,
    names: HashSet<&'a str>,
}

impl<'a> Comparison<'a> {
    /// `pairs` are the tests that have kept their names.
    pub(super) fn heirs(&self, pairs: &[(Placed<'a>, Placed<'a>)]) -> Vec<Heir<'a>> {
        let findable = self.edits.iter().filter(|edit| edit.is_findable);
        let tests = findable.flat_map(|edit| edit.new.with_role(Role::Test));
        let heirs = tests.filter(|test| !test.is_skipped).filter_map(|test| {
            let earlier = pairs.iter().find(|(_, (_, new))| std::ptr::eq(*new, test));
            let is_unchanged = earlier.is_some_and(|((_, old), _)| {
                (&old.node, &old.marks, old.unparsed.trim())
                    == (&test.node, &test.marks, test.unparsed.trim())
            });
            let was_there = earlier.is_some();
            (!is_unchanged).then(|| Heir { test, content: self.with_helpers(test), was_there })
        });
        heirs.collect()
    }

    /// Returns the content of a new test, with that of the tables and helpers that it names.
    fn with_helpers(&self, test: &'a Item) -> Content<'a> {
        let mut content = Content::of(test);
        let named = content.names.iter().filter_map(|name| self.new_items.get(name)).flatten();
        let helpers: Vec<_> = named.filter(|(_, item)| item.role == Role::Helper).collect();
        for (_, helper) in helpers {
            content.add_item(helper);
        }
        content
    }
}

/// Returns the heir that has the most of `lost`, if one has enough. `taken` have succeeded others
/// already, and come last.
pub(super) fn find(lost: &Item, heirs: &[Heir], taken: &[Succession]) -> Option<Succession> {
    let mut content = Content::of(lost);
    let own = locals(&lost.node);
    content.names.retain(|name| !own.contains(name) && *name != lost.name);
    if content.values.is_empty() && content.names.is_empty() {
        return None;
    }
    let scored = heirs.iter().filter_map(|heir| {
        let values = share_pct(&content.values, &heir.content.values);
        let names = share_pct(&content.names, &heir.content.names);
        let is_enough = values >= MIN_VALUES_PCT && names >= MIN_NAMES_PCT;
        let is_free = || taken.iter().all(|earlier| earlier.new != heir.test.name);
        is_enough.then(|| ((values + names, !heir.was_there, is_free()), heir))
    });
    let (_, heir) = scored.max_by_key(|(score, _)| *score)?;
    let new = heir.test.name.clone();
    Some(Succession { old: lost.name.clone(), new, is_merged: heir.was_there })
}

fn share_pct(wanted: &HashSet<&str>, found: &HashSet<&str>) -> usize {
    (wanted.intersection(found).count() * 100).checked_div(wanted.len()).unwrap_or(100)
}

impl<'a> Content<'a> {
    fn of(item: &'a Item) -> Self {
        let mut content = Self::default();
        content.add_item(item);
        content
    }

    fn add_item(&mut self, item: &'a Item) {
        item.marks.iter().chain([&item.node]).for_each(|node| self.add_node(node));
        for token in TOKEN.find_iter(&item.unparsed).map(|token| token.as_str()) {
            if token.starts_with(|first: char| first.is_alphabetic() || first == '_') {
                self.add_name(token);
            } else {
                self.values.insert(token.trim_matches(['"', '\'']));
            }
        }
    }

    fn add_node(&mut self, node: &'a Node) {
        let is_value = matches!(node.kind, "string" | "integer" | "float" | "number")
            || matches!(&*node.text, "true" | "false" | "True" | "False")
            || node.kind.ends_with("_literal") && node.children.is_empty();
        if is_value {
            self.values.insert(&node.text);
        } else if node.is_identifier() && !is_assertion(node) {
            self.add_name(&node.text);
        } else if !is_report(node) {
            node.children.iter().for_each(|child| self.add_node(child));
        }
    }

    fn add_name(&mut self, name: &'a str) {
        if !BOILERPLATE.contains(&name) {
            self.names.insert(name);
        }
    }
}
