//! Which tickets are built together, and which files tie the clumps to each other.

use std::collections::{BTreeMap, BTreeSet};

use crate::Closure;

pub const MAX_CLUMP: usize = 3;

#[derive(Debug, PartialEq)]
pub struct Clump<T> {
    /// The tickets are sorted, lowest first.
    pub tickets: Vec<T>,
    /// The closure that the tickets share. It is empty if their files are not known.
    pub closure: Closure,
}

/// Groups tickets into clumps, in the order given. Each ticket comes with its closure and its kind,
/// and only tickets that have the same closure and the same kind go together.
pub fn clumps<T: Ord, K: Ord>(tickets: impl IntoIterator<Item = (T, Closure, K)>) -> Vec<Clump<T>> {
    let mut clumps = Vec::<Clump<T>>::new();
    let mut latest = BTreeMap::new();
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
