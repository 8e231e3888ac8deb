//! A map that knows which of its rows the store has not seen yet. Each part keeps its stored state
//! in these.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

/// Something that is stored under its id.
pub(crate) trait Row: Clone {
    type Id: Ord + Hash + Clone + Display;
    /// The start of the row's key in the store. It can never change.
    const KIND: &'static str;

    fn id(&self) -> Self::Id;
}

/// A write to the store.
#[derive(Debug, Clone)]
pub struct Change<Record> {
    pub key: String,
    /// `None` deletes the key.
    pub record: Option<Record>,
}

/// The writes that the tables hand over at the end of a step.
pub(crate) struct Changes<Record> {
    writes: Vec<Change<Record>>,
    /// Whether every row is wanted, changed or not. Tests compare those rows with the store's.
    wants_all: bool,
}

impl<Record> Changes<Record> {
    pub(crate) fn of_step() -> Self {
        Self { writes: Vec::new(), wants_all: false }
    }

    #[cfg(test)]
    pub(crate) fn of_every_row() -> Self {
        Self { writes: Vec::new(), wants_all: true }
    }

    pub(crate) fn push(&mut self, change: Change<Record>) {
        self.writes.push(change);
    }

    pub(crate) fn into_writes(self) -> Vec<Change<Record>> {
        self.writes
    }
}

#[derive(Clone)]
pub(crate) struct Table<R: Row> {
    /// A row is shared with the [`Change`] that stores it, so a large change is not held twice.
    rows: HashMap<R::Id, Arc<R>>,
    /// Rows are read in the order of their ids, so that no decision depends on a hash.
    order: BTreeSet<R::Id>,
    changed: BTreeSet<R::Id>,
}

impl<R: Row> Default for Table<R> {
    fn default() -> Self {
        Self { rows: HashMap::default(), order: BTreeSet::new(), changed: BTreeSet::new() }
    }
}

impl<R: Row> Table<R> {
    pub(crate) fn get(&self, id: &R::Id) -> Option<&R> {
        self.rows.get(id).map(Arc::as_ref)
    }

    /// The row will be stored again at the end of the step.
    pub(crate) fn get_mut(&mut self, id: &R::Id) -> Option<&mut R> {
        let row = Arc::make_mut(self.rows.get_mut(id)?);
        self.changed.insert(id.clone());
        Some(row)
    }

    /// Use this to change only fields that are not stored.
    pub(crate) fn get_volatile(&mut self, id: &R::Id) -> Option<&mut R> {
        self.rows.get_mut(id).map(Arc::make_mut)
    }

    /// Use this to change only fields that are not stored.
    pub(crate) fn iter_volatile(&mut self) -> impl Iterator<Item = &mut R> {
        let mut rows = Vec::from_iter(&mut self.rows);
        rows.sort_unstable_by_key(|(id, _)| *id);
        rows.into_iter().map(|(_, row)| Arc::make_mut(row))
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &R> {
        self.order.iter().map(|id| &self[id])
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub(crate) fn ids(&self) -> Vec<R::Id> {
        self.order.iter().cloned().collect()
    }

    pub(crate) fn ids_where(&self, matches: impl Fn(&R) -> bool) -> Vec<R::Id> {
        self.iter().filter(|row| matches(row)).map(R::id).collect()
    }

    pub(crate) fn insert(&mut self, row: R) {
        self.changed.insert(row.id());
        self.restore(row);
    }

    /// Adds a row without storing it, as for one that came from the store.
    pub(crate) fn restore(&mut self, row: impl Into<Arc<R>>) {
        let row = row.into();
        self.order.insert(row.id());
        self.rows.insert(row.id(), row);
    }

    pub(crate) fn remove(&mut self, id: &R::Id) -> Option<R> {
        let row = self.rows.remove(id)?;
        self.order.remove(id);
        self.changed.insert(id.clone());
        Some(Arc::unwrap_or_clone(row))
    }

    pub(crate) fn remove_where(&mut self, matches: impl Fn(&R) -> bool) {
        for id in self.ids_where(matches) {
            self.remove(&id);
        }
    }

    /// The ids of the rows that this step has changed or removed so far.
    pub(crate) fn changed(&self) -> impl Iterator<Item = &R::Id> {
        self.changed.iter()
    }

    /// Adds this step's changes to `changes`, and starts the next step with none.
    pub(crate) fn collect_changes<Record: From<Arc<R>>>(&mut self, changes: &mut Changes<Record>) {
        if changes.wants_all {
            self.changed.clone_from(&self.order);
        }
        changes.writes.extend(std::mem::take(&mut self.changed).into_iter().map(|id| Change {
            key: format!("{}/{id}", R::KIND),
            record: self.rows.get(&id).cloned().map(Record::from),
        }));
    }
}

/// Indexing panics on a missing row. It is for ids that the core's own records hold.
impl<R: Row> std::ops::Index<&R::Id> for Table<R> {
    type Output = R;

    fn index(&self, id: &R::Id) -> &R {
        &self.rows[id]
    }
}
