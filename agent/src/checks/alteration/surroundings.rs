//! Changes around a test that can weaken it while it stays as it is: a helper or a constant that is
//! edited, a name that comes to mean something else, a hook that comes or goes.

use std::collections::{BTreeMap, HashSet};

use super::names::mentions;
use super::{Comparison, Placed};
use crate::checks::outline::{Item, Outline, Role};

/// The index of a file, and a scope in that file.
type Location<'a> = (usize, &'a [String]);

impl<'a> Comparison<'a> {
    /// Returns the helpers, imports and hooks that changed. `pairs` has each old test with its new
    /// version.
    pub(super) fn changed_surroundings(
        &self,
        pairs: &[(Placed<'a>, Placed<'a>)],
    ) -> Vec<Placed<'a>> {
        let mut moves = BTreeMap::<(Location, Location), Vec<&Item>>::new();
        for &((old_file, old), (new_file, new)) in pairs {
            if old.role == Role::Test && !old.is_skipped {
                moves
                    .entry(((old_file, &old.scope), (new_file, &new.scope)))
                    .or_default()
                    .push(old);
            }
        }
        // A file of helpers alone, such as conftest.py, serves the tests of other files.
        for (file, edit) in self.edits.iter().enumerate() {
            let has_helpers = edit
                .old
                .with_role(Role::Helper)
                .chain(edit.old.with_role(Role::Hook))
                .next()
                .is_some();
            if has_helpers && edit.old.with_role(Role::Test).next().is_none() {
                moves.entry(((file, &[]), (file, &[]))).or_default();
            }
        }
        let mut changed: Vec<_> = self.old_items().filter(|&old| self.is_edited(old)).collect();
        let relocated = self.relocated_names();
        for ((from, to), tests) in moves {
            let found = self.differences(from, to, &tests, &relocated);
            changed.extend(found.into_iter().map(|item| (from.0, item)));
        }
        changed
    }

    /// Returns whether a helper, a hook or another item was edited. A helper counts even if no test
    /// here uses it, since tests in unchanged files may.
    fn is_edited(&self, (file, old): Placed<'a>) -> bool {
        let in_place = |(own_file, new): &Placed| *own_file == file && new.scope == old.scope;
        let mut successors = self.with_same_name(old).filter(in_place).peekable();
        match old.role {
            Role::Helper | Role::Hook => {
                successors.peek().is_some()
                    && !successors.any(|(_, new)| self.is_kept((file, old), new))
            }
            Role::Other => !self.survives((file, old)),
            Role::Test | Role::Example | Role::Import => false,
        }
    }

    fn survives(&self, old: Placed<'a>) -> bool {
        self.with_same_name(old.1).any(|(_, new)| self.is_kept(old, new))
    }

    /// Returns the names that a file defined and no longer does. Their imports have to follow them.
    fn relocated_names(&self) -> HashSet<&'a str> {
        let defined = |outline: &'a Outline| -> HashSet<&'a str> {
            let helpers = outline.with_role(Role::Helper).map(|helper| helper.name.as_str());
            outline.definitions().map(|definition| definition.name()).chain(helpers).collect()
        };
        self.edits.iter().flat_map(|edit| &defined(edit.old) - &defined(edit.new)).collect()
    }

    /// Returns the helpers, imports and hooks that differ for `tests`, which were at `from` and are
    /// now at `to`.
    fn differences(
        &self,
        from: Location<'a>,
        to: Location<'a>,
        tests: &[&'a Item],
        relocated: &HashSet<&str>,
    ) -> Vec<&'a Item> {
        let old_file = self.edits[from.0].old;
        let new_file = self.edits[to.0].new;
        let before = visible(old_file, from.1);
        let after = visible(new_file, to.1);
        let is_kept = |old: &Item, new: &Item| {
            (old.name == new.name || old.role == Role::Hook) && self.is_kept((from.0, old), new)
        };
        let removed: Vec<_> = before
            .iter()
            .copied()
            .filter(|old| !after.iter().any(|new| is_kept(old, new)))
            .collect();
        let added: Vec<_> = after
            .iter()
            .copied()
            .filter(|new| !before.iter().any(|old| is_kept(old, new)))
            .collect();
        if removed.is_empty() && added.is_empty() {
            return Vec::new();
        }
        let used = used_names(tests, &before);
        let is_code =
            |name: &str| old_file.definitions().any(|definition| definition.name() == name);

        let is_missed = |old: &&Item| match old.role {
            // A file of helpers alone may move, hooks and all.
            Role::Hook => !tests.is_empty() || !self.survives((from.0, old)),
            Role::Helper => used.contains(&*old.name) && !self.survives((from.0, old)),
            _ => false,
        };
        let affects_tests = |new: &&Item| {
            let name = new.name.as_str();
            let was_known = before.iter().any(|old| old.name == name);
            match new.role {
                Role::Hook => true,
                Role::Helper => {
                    let has_moved =
                        || self.old_items().any(|old| old.1.name == name && self.is_kept(old, new));
                    // With `#[cfg(test)]`, it may stand in for a part of the code itself.
                    (used.contains(name) || new.scope.is_empty() && is_code(name)) && !has_moved()
                }
                // A test that moves must reach the same things by other paths.
                _ if from.0 != to.0 || relocated.contains(name) => false,
                _ if name == "*" => removed.iter().any(|old| old.name == name),
                _ => {
                    let has_glob = after.iter().any(|item| item.name == "*");
                    used.contains(name) && (was_known || has_glob && is_code(name))
                }
            }
        };
        removed
            .iter()
            .copied()
            .filter(is_missed)
            .chain(added.iter().copied().filter(affects_tests))
            .collect()
    }
}

/// Returns the helpers, imports and hooks that apply in `scope`.
fn visible<'a>(outline: &'a Outline, scope: &[String]) -> Vec<&'a Item> {
    let is_support = |item: &&Item| matches!(item.role, Role::Helper | Role::Import | Role::Hook);
    outline.items.iter().filter(is_support).filter(|item| scope.starts_with(&item.scope)).collect()
}

/// Returns the names that `tests` use, themselves or through what is `around` them.
fn used_names<'a>(tests: &[&'a Item], around: &[&'a Item]) -> HashSet<&'a str> {
    let is_always_run =
        |item: &&Item| item.role == Role::Hook || tests.is_empty() && item.role == Role::Helper;
    let mut unread: Vec<_> =
        tests.iter().copied().chain(around.iter().copied().filter(is_always_run)).collect();
    let mut used = HashSet::new();
    while let Some(item) = unread.pop() {
        for name in item.marks.iter().chain([&item.node]).flat_map(mentions) {
            if used.insert(name) {
                unread.extend(
                    around
                        .iter()
                        .filter(|helper| helper.role == Role::Helper && helper.name == name),
                );
            }
        }
    }
    used
}
