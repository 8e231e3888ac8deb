//! An index of footprints by path, so that a footprint is compared only with those near it.

use std::collections::{BTreeMap, BTreeSet};

use crate::Footprint;

/// Two footprints can collide only if a root of one is a root of the other, or lies under one.
#[derive(Clone)]
pub struct PathIndex<K> {
    owners: BTreeMap<String, BTreeSet<K>>,
    roots: BTreeMap<K, BTreeSet<String>>,
}

impl<K> Default for PathIndex<K> {
    fn default() -> Self {
        Self { owners: BTreeMap::new(), roots: BTreeMap::new() }
    }
}

impl<K: Ord + Clone> PathIndex<K> {
    pub fn add(&mut self, owner: &K, footprint: &Footprint) {
        for root in footprint.roots() {
            self.owners.entry(root.clone()).or_default().insert(owner.clone());
            self.roots.entry(owner.clone()).or_default().insert(root);
        }
    }

    pub fn remove(&mut self, owner: &K) {
        for root in self.roots.remove(owner).unwrap_or_default() {
            let Some(owners) = self.owners.get_mut(&root) else { continue };
            if owners.remove(owner) && owners.is_empty() {
                self.owners.remove(&root);
            }
        }
    }

    /// Returns every owner with which `footprint` collides, and perhaps a few more.
    pub fn near(&self, footprint: &Footprint) -> BTreeSet<&K> {
        let mut near = BTreeSet::new();
        for root in footprint.roots() {
            let above = root.match_indices('/').map(|(end, _)| &root[..=end]).chain([""]);
            let below =
                self.owners.range(root.clone()..).take_while(|(other, _)| other.starts_with(&root));
            near.extend(above.filter_map(|folder| self.owners.get(folder)).flatten());
            near.extend(below.flat_map(|(_, owners)| owners));
        }
        near
    }
}
