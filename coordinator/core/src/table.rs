//! A map that knows which of its rows the store has not seen yet.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use crate::record::{Change, Record};

pub(crate) type Wrap<R> = fn(Arc<R>) -> Record;

/// Something that is stored under its id.
pub(crate) trait Row: Clone {
    type Id: Ord + Clone + Display;
    /// Starts the row's key in the store, so it can never change.
    const KIND: &'static str;
    const RECORD: Wrap<Self>;

    fn id(&self) -> Self::Id;
}

#[derive(Clone)]
pub(crate) struct Table<R: Row> {
    rows: BTreeMap<R::Id, Arc<R>>,
    changed: BTreeSet<R::Id>,
}

impl<R: Row> Default for Table<R> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), changed: BTreeSet::new() }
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
        self.rows.values_mut().map(Arc::make_mut)
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &R> {
        self.rows.values().map(Arc::as_ref)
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
        self.rows.insert(row.id(), row);
    }

    pub(crate) fn remove(&mut self, id: &R::Id) -> Option<R> {
        let row = self.rows.remove(id)?;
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
