//! What a change does to the tests that were there, as far as their syntax shows.
//!
//! Each old test is looked for in all the changed files, since it may have moved. It must then be
//! as strict as it was, and stand among the same helpers, imports and hooks.

mod names;
mod strictness;
mod successors;
mod surroundings;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use self::strictness::{Renames, Strictness};
pub(super) use self::successors::Succession;
use super::outline::{Item, Outline, Role};
use super::syntax::Node;

/// One changed file.
pub(super) struct Edit<'a> {
    pub(super) old: &'a Outline,
    pub(super) new: &'a Outline,
    /// Whether a runner will find the tests that it now has.
    pub(super) is_findable: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effect {
    Removed,
    Skipped,
    /// The test is renamed, parametrised or merged into another.
    Reorganised,
    /// The test is altered, and has fewer assertions.
    Gutted,
    Altered,
    /// Something that tests depend on, such as a helper, was added, removed or changed.
    Undermined,
}

pub(super) struct Alterations {
    /// The names of the affected items, by the index of their file and the effect on them.
    pub(super) effects: BTreeMap<(usize, Effect), BTreeSet<String>>,
    pub(super) successions: Vec<Succession>,
}

/// An item, with the index of its file.
type Placed<'a> = (usize, &'a Item);

struct Comparison<'a> {
    edits: &'a [Edit<'a>],
    renames: Renames<'a>,
    /// The items after the change, by name.
    new_items: HashMap<&'a str, Vec<Placed<'a>>>,
}

/// Finds what `edits` do to the old tests. If several old tests have one name, that of the earlier
/// file is paired first.
pub(super) fn compare(edits: &[Edit]) -> Alterations {
    let mut new_items = HashMap::<_, Vec<_>>::new();
    for (file, edit) in edits.iter().enumerate() {
        for item in edit.new.items.iter().filter(|item| edit.is_findable || item.role != Role::Test)
        {
            new_items.entry(key(item)).or_default().push((file, item));
        }
    }
    let comparison = Comparison { edits, renames: renames(edits), new_items };
    let mut effects = BTreeMap::<_, BTreeSet<_>>::new();
    let mut note = |file, effect, item: &Item| {
        let name = if item.name.is_empty() { "a statement" } else { &item.name };
        effects.entry((file, effect)).or_default().insert(name.to_owned());
    };

    let (pairs, lost) = comparison.pair_tests();
    let heirs = if lost.is_empty() { Vec::new() } else { comparison.heirs(&pairs) };
    let mut successions = Vec::new();
    for (file, old) in lost {
        if old.role != Role::Test {
            note(file, Effect::Altered, old);
        } else if let Some(succession) = successors::find(old, &heirs, &successions) {
            successions.push(succession);
            note(file, Effect::Reorganised, old);
        } else {
            note(file, Effect::Removed, old);
        }
    }
    for &((file, old), (_, new)) in pairs.iter().filter(|((_, old), _)| !old.is_skipped) {
        if new.is_skipped {
            note(file, Effect::Skipped, old);
        } else if !comparison.is_kept((file, old), new) {
            let is_gutted = new.assertions() < old.assertions();
            note(file, if is_gutted { Effect::Gutted } else { Effect::Altered }, old);
        }
    }
    for (file, edit) in edits.iter().enumerate() {
        let has_exclusive = |outline: &Outline| outline.items.iter().any(|item| item.is_exclusive);
        if has_exclusive(edit.new) && !has_exclusive(edit.old) {
            let others = edit.new.with_role(Role::Test).filter(|test| !test.is_exclusive);
            let others = others.filter(|test| !test.is_skipped && !edit.old.items.is_empty());
            others.for_each(|test| note(file, Effect::Skipped, test));
        }
    }
    for (file, item) in comparison.changed_surroundings(&pairs) {
        note(
            file,
            if item.role == Role::Other { Effect::Altered } else { Effect::Undermined },
            item,
        );
    }
    Alterations { effects, successions }
}

impl<'a> Comparison<'a> {
    /// Returns each old test paired with its new version, and the old tests that have none.
    fn pair_tests(&self) -> (Vec<(Placed<'a>, Placed<'a>)>, Vec<Placed<'a>>) {
        let is_test = |(_, item): &Placed| matches!(item.role, Role::Test | Role::Example);
        let mut unpaired: Vec<_> = self.old_items().filter(is_test).collect();
        let mut pairs = Vec::new();
        let mut taken = HashSet::new();
        // Many tests may share a name, so the surest pairs are made first.
        for (must_be_kept, must_stay) in
            [(true, true), (false, true), (true, false), (false, false)]
        {
            unpaired.retain(|&(file, old)| {
                let found = self.with_same_name(old).find(|&(new_file, new)| {
                    // An example has no name, so it is paired only with one that is as strict.
                    (must_be_kept || old.role == Role::Test)
                        && (!must_stay || new_file == file && new.scope == old.scope)
                        && !taken.contains(&std::ptr::from_ref(new))
                        && (!must_be_kept || self.is_kept((file, old), new))
                });
                taken.extend(found.map(|(_, new)| std::ptr::from_ref(new)));
                pairs.extend(found.map(|new| ((file, old), new)));
                found.is_none()
            });
        }
        (pairs, unpaired)
    }

    fn old_items(&self) -> impl Iterator<Item = Placed<'a>> + use<'a> {
        let files = self.edits.iter().enumerate();
        files.flat_map(|(file, edit)| edit.old.items.iter().map(move |item| (file, item)))
    }

    /// Returns the items that have the name and the role of `old` after the change.
    fn with_same_name(&self, old: &Item) -> impl Iterator<Item = Placed<'a>> {
        let found = self.new_items.get(key(old)).into_iter().flatten().copied();
        found.filter(|(_, new)| new.role == old.role)
    }

    fn is_kept(&self, (file, old): Placed, new: &Item) -> bool {
        Strictness { renames: &self.renames, tables: &self.edits[file].old.tables, old }
            .is_kept_by(new)
    }
}

fn key(item: &Item) -> &str {
    if item.role == Role::Example { "" } else { &item.name }
}

/// Finds the renamed definitions. A name that the code no longer defines counts as renamed if
/// exactly one new definition has the same shape.
fn renames<'a>(edits: &[Edit<'a>]) -> Renames<'a> {
    let old: Vec<_> = edits.iter().flat_map(|edit| edit.old.definitions()).collect();
    let new: Vec<_> = edits.iter().flat_map(|edit| edit.new.definitions()).collect();
    let by_shape = |own: &[&'a Node], other: &[&'a Node]| {
        let shared: HashSet<_> = other.iter().map(|definition| definition.name()).collect();
        let mut names = HashMap::<Vec<&str>, BTreeSet<&str>>::new();
        for definition in own.iter().filter(|definition| !shared.contains(definition.name())) {
            let shape = definition
                .descendants()
                .map(|node| if node.is_identifier() { "" } else { &node.text });
            names.entry(shape.collect()).or_default().insert(definition.name());
        }
        names.retain(|_, names| names.len() == 1);
        names
    };
    let added = by_shape(&new, &old);
    let removed = by_shape(&old, &new).into_iter();
    removed
        .filter_map(|(shape, names)| Some((*names.first()?, *added.get(&shape)?.first()?)))
        .collect()
}
