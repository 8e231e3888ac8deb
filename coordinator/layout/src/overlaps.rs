//! Finds the pairs of a plan's tickets that could change the same file, where neither needs the
//! other.

use std::collections::BTreeMap;

use agb_model::plan::{Dependencies, Entry};

use crate::pattern::{Pattern, normalize};

/// A set of tickets with one bit for each. One block at a time is compared with all later tickets.
type Block = u128;

/// Two tickets whose scopes overlap. `a` and `b` are their indexes in the plan, the lower first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Overlap {
    pub a: usize,
    pub b: usize,
    /// The globs of either ticket that overlap a glob of the other, as they are written.
    pub scopes: Vec<String>,
}

/// Returns at most `limit` overlaps, sorted.
pub fn overlaps(entries: &[Entry], dependencies: &Dependencies, limit: usize) -> Vec<Overlap> {
    let scopes = Scopes::of(entries);
    let sequence: Vec<_> = dependencies.groups.iter().flatten().copied().collect();
    let mut found = Vec::new();
    for (block, start) in sequence.chunks(Block::BITS as usize).zip((0..).step_by(Block::BITS as _))
    {
        let clashes = scopes.clashes_with(block);
        let mut before = vec![0 as Block; entries.len()];
        for (bit, entry) in block.iter().enumerate() {
            before[*entry] = 1 << bit;
        }

        let mut position = 0;
        for group in &dependencies.groups {
            position += group.len();
            if position <= start {
                continue;
            }
            let reach =
                group.iter().flat_map(|entry| dependencies.needs[*entry].iter().chain([entry]));
            let reach = reach.fold(0, |bits, entry| bits | before[*entry]);
            for (&entry, position) in group.iter().zip(position - group.len()..) {
                before[entry] = reach;
                let own = scopes.by_entry[entry].iter().fold(0, |bits, glob| bits | clashes[*glob]);
                let mut unordered = own & !reach;
                // A ticket that comes later in the block reports the pair when the loop reaches it.
                while unordered != 0 && start + (unordered.trailing_zeros() as usize) < position {
                    if found.len() == limit {
                        return sorted(found);
                    }
                    found.push(overlap(entries, block[unordered.trailing_zeros() as usize], entry));
                    unordered &= unordered - 1;
                }
            }
        }
    }
    sorted(found)
}

fn sorted(mut overlaps: Vec<Overlap>) -> Vec<Overlap> {
    overlaps.sort();
    overlaps
}

fn overlap(entries: &[Entry], one: usize, other: usize) -> Overlap {
    let a = one.min(other);
    let b = one.max(other);
    let mut scopes = Vec::new();
    for (own, others) in [(a, b), (b, a)] {
        let others: Vec<_> =
            entries[others].brief.scope.iter().map(|glob| Pattern::new(glob)).collect();
        for glob in &entries[own].brief.scope {
            if !scopes.contains(glob) && others.iter().any(|other| other.meets(&Pattern::new(glob)))
            {
                scopes.push(glob.clone());
            }
        }
    }
    Overlap { a, b, scopes }
}

/// The distinct globs of a plan, indexed by ticket and by fixed start.
#[derive(Default)]
struct Scopes {
    globs: Vec<Pattern>,
    by_entry: Vec<Vec<usize>>,
    by_start: BTreeMap<String, Vec<usize>>,
}

impl Scopes {
    fn of(entries: &[Entry]) -> Self {
        let mut scopes = Self::default();
        let mut places = BTreeMap::new();
        for entry in entries {
            let own = entry.brief.scope.iter().map(|written| {
                *places.entry(normalize(written)).or_insert_with(|| {
                    let glob = Pattern::new(written);
                    let place = scopes.globs.len();
                    let start = glob.fixed_start().trim_end_matches('/').to_owned();
                    scopes.by_start.entry(start).or_default().push(place);
                    scopes.globs.push(glob);
                    place
                })
            });
            let own = own.collect();
            scopes.by_entry.push(own);
        }
        scopes
    }

    /// Returns, for each glob, the tickets of `block` that have a glob which overlaps it.
    fn clashes_with(&self, block: &[usize]) -> Vec<Block> {
        let mut owners = BTreeMap::new();
        let mut clashes = vec![0; self.globs.len()];
        for (bit, entry) in block.iter().enumerate() {
            for glob in &self.by_entry[*entry] {
                *owners.entry(*glob).or_insert(0 as Block) |= 1 << bit;
            }
        }
        for (glob, bits) in owners {
            let glob = &self.globs[glob];
            let meeting = self.near(glob).filter(|other| self.globs[*other].meets(glob));
            for other in meeting {
                clashes[other] |= bits;
            }
        }
        clashes
    }

    /// Returns the globs that may overlap `glob`. Two globs can overlap only if the fixed start of
    /// one is a prefix of the other's.
    fn near(&self, glob: &Pattern) -> impl Iterator<Item = usize> {
        let start = glob.fixed_start().trim_end_matches('/').to_owned();
        let shorter: Vec<_> =
            start.char_indices().filter_map(|(end, _)| self.by_start.get(&start[..end])).collect();
        let longer = self.by_start.range(start.clone()..);
        let longer = longer.take_while(move |(other, _)| other.starts_with(&start));
        shorter.into_iter().chain(longer.map(|(_, globs)| globs)).flatten().copied()
    }
}

#[cfg(test)]
mod tests {
    use agb_model::plan::parse;
    use agb_model::settings::Settings;

    use super::*;

    const GLOBS: [&str; 8] = ["a", "a/", "a/x.rs", "ab/*.rs", "**/*.md", "b/{x,y}.md", "c", "c/d"];

    fn random_plan(dice: &mut fastrand::Rng) -> Vec<Entry> {
        let count = dice.usize(1..300);
        let tickets = (0..count).map(|id| {
            let need = |dice: &mut fastrand::Rng| match dice.u8(..60) {
                0 => format!("t{}", dice.usize(..count)),
                _ => format!("t{}", (id + dice.usize(1..9)).min(count - 1)),
            };
            let needs: Vec<_> = (0..dice.usize(..4)).map(|_| need(dice)).collect();
            let scope = [GLOBS[dice.usize(..GLOBS.len())].to_owned(), format!("own/{id}")];
            format!(r#"{{"id": "t{id}", "body": "b", "scope": {scope:?}, "needs": {needs:?}}}"#)
        });
        let text = format!(r#"{{"tickets": [{}]}}"#, tickets.collect::<Vec<_>>().join(","));
        parse(&text, &Settings::default().pools()).unwrap().0.entries
    }

    #[test]
    fn the_overlaps_are_the_pairs_that_meet_and_have_no_path_between_them() {
        for seed in 0..8 {
            let entries = random_plan(&mut fastrand::Rng::with_seed(seed));
            let dependencies = Dependencies::of(&entries);
            let reaches = |from: usize| {
                let mut seen = vec![false; entries.len()];
                let mut open = vec![from];
                while let Some(at) = open.pop() {
                    for &need in &dependencies.needs[at] {
                        if !seen[need] {
                            seen[need] = true;
                            open.push(need);
                        }
                    }
                }
                seen
            };
            let paths: Vec<_> = (0..entries.len()).map(reaches).collect();
            let pairs =
                (0..entries.len()).flat_map(|a| (a + 1..entries.len()).map(move |b| (a, b)));
            let unordered = pairs.filter(|&(a, b)| !paths[a][b] && !paths[b][a]);
            let expected = unordered.map(|(a, b)| overlap(&entries, a, b));
            let expected: Vec<_> = expected.filter(|pair| !pair.scopes.is_empty()).collect();

            assert!(overlaps(&entries, &dependencies, usize::MAX) == expected, "seed {seed}");
            assert_eq!(overlaps(&entries, &dependencies, 3).len(), expected.len().min(3));
        }
    }
}
