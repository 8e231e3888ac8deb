//! Which tickets are built together, and which files tie the clumps to each other.

use std::collections::{BTreeMap, BTreeSet};

use crate::Closure;

pub const MAX_CLUMP: usize = 3;

#[derive(Debug, PartialEq)]
pub struct Clump<T> {
    /// Lowest first.
    pub tickets: Vec<T>,
    /// Empty if it is not known.
    pub closure: Closure,
}

/// Takes tickets in their order, each with its closure and its kind. Only those that are alike in
/// both go together.
pub fn clumps<T: Ord, K: Ord>(tickets: impl IntoIterator<Item = (T, Closure, K)>) -> Vec<Clump<T>> {
    let (mut clumps, mut latest) = (Vec::<Clump<T>>::new(), BTreeMap::new());
    for (ticket, closure, kind) in tickets {
        let at = latest.entry((closure.clone(), kind)).or_insert(usize::MAX);
        match clumps.get_mut(*at) {
            Some(clump) if clump.tickets.len() < MAX_CLUMP && !closure.is_empty() => {
                clump.tickets.push(ticket);
                clump.tickets.sort();
            }
            _ => {
                *at = clumps.len();
                clumps.push(Clump { tickets: vec![ticket], closure });
            }
        }
    }
    clumps
}

/// The files in the closures of two or more clumps.
pub fn hubs<T>(clumps: &[Clump<T>]) -> BTreeSet<String> {
    let mut seen = BTreeSet::new();
    let files = clumps.iter().flat_map(|clump| &clump.closure);
    files.filter(|file| !seen.insert(*file)).cloned().collect()
}
