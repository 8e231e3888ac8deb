//! A map that knows which of its rows the store has not seen yet.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

use crate::record::{Change, Record};

pub(crate) type Wrap<R> = fn(Arc<R>) -> Record;

/// Something that is stored under its id.
pub(crate) trait Row: Clone {
    type Id: Ord + Hash + Clone + Display;
    /// Starts the row's key in the store, so it can never change.
    const KIND: &'static str;
    const RECORD: Wrap<Self>;

    fn id(&self) -> Self::Id;
}

#[derive(Clone)]
pub(crate) struct Table<R: Row> {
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

    pub(crate) fn get_mut(&mut self, id: &R::Id) -> Option<&mut R> {
        let row = Arc::make_mut(self.rows.get_mut(id)?);
        self.changed.insert(id.clone());
        Some(row)
    }

    /// For changes to the parts of a row that are not stored.
    pub(crate) fn get_volatile(&mut self, id: &R::Id) -> Option<&mut R> {
        self.rows.get_mut(id).map(Arc::make_mut)
    }

    /// For changes to the parts of rows that are not stored.
    pub(crate) fn iter_volatile(&mut self) -> impl Iterator<Item = &mut R> {
        let mut rows = Vec::from_iter(&mut self.rows);
        rows.sort_unstable_by_key(|(id, _)| *id);
        rows.into_iter().map(|(_, row)| Arc::make_mut(row))
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &R> {
        self.order.iter().map(|id| &self[id])
    }

    pub(crate) fn ids_where(&self, matches: impl Fn(&R) -> bool) -> Vec<R::Id> {
        self.iter().filter(|row| matches(row)).map(R::id).collect()
    }

    pub(crate) fn insert(&mut self, row: R) {
        self.changed.insert(row.id());
        self.restore(row);
    }

    /// Adds a row that came from the store.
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

    /// The ids of the rows that this step has changed so far.
    pub(crate) fn changed(&self) -> impl Iterator<Item = &R::Id> {
        self.changed.iter()
    }

    pub(crate) fn collect_changes(&mut self, changes: &mut Vec<Change>) {
        changes.extend(std::mem::take(&mut self.changed).into_iter().map(|id| Change {
            key: format!("{}/{id}", R::KIND),
            record: self.rows.get(&id).cloned().map(R::RECORD),
        }));
    }
}

/// For ids that the core's own records hold, which are there by construction.
impl<R: Row> std::ops::Index<&R::Id> for Table<R> {
    type Output = R;

    fn index(&self, id: &R::Id) -> &R {
        &self.rows[id]
    }
}
