//! The tickets of a plan that could change the same file, with nothing to say which goes first.

use std::collections::BTreeMap;

use agb_model::plan::{Dependencies, Entry};

use crate::pattern::{Pattern, tidy};

/// Tickets are compared with all later ones this many at a time, a bit for each.
type Block = u128;

/// `a` and `b` are places in the plan, the lower first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Overlap {
    pub a: usize,
    pub b: usize,
    /// The globs of either that meet one of the other's, as they are written.
    pub scopes: Vec<String>,
}

/// At most `limit` of them.
pub fn overlaps(entries: &[Entry], order: &Dependencies, limit: usize) -> Vec<Overlap> {
    let scopes = Scopes::of(entries);
    let sequence: Vec<_> = order.groups.iter().flatten().copied().collect();
    let mut found = Vec::new();
    for (block, start) in sequence.chunks(Block::BITS as usize).zip((0..).step_by(Block::BITS as _))
    {
        let clashes = scopes.clashes_with(block);
        let mut before = vec![0 as Block; entries.len()];
        block.iter().enumerate().for_each(|(bit, entry)| before[*entry] = 1 << bit);

        let mut position = 0;
        for group in &order.groups {
            position += group.len();
            if position <= start {
                continue;
            }
            let reach = group.iter().flat_map(|entry| order.needs[*entry].iter().chain([entry]));
            let reach = reach.fold(0, |bits, entry| bits | before[*entry]);
            for (&entry, position) in group.iter().zip(position - group.len()..) {
                before[entry] = reach;
                let own = scopes.by_entry[entry].iter().fold(0, |bits, glob| bits | clashes[*glob]);
                let mut loose = own & !reach;
                // One that comes later in the block has its own turn.
                while loose != 0 && start + (loose.trailing_zeros() as usize) < position {
                    if found.len() == limit {
                        return sorted(found);
                    }
                    found.push(overlap(entries, block[loose.trailing_zeros() as usize], entry));
                    loose &= loose - 1;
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
    let (a, b, mut scopes) = (one.min(other), one.max(other), Vec::new());
    for (own, others) in [(a, b), (b, a)] {
        let others: Vec<_> =
            entries[others].brief.scope.iter().map(|it| Pattern::new(it)).collect();
        for glob in &entries[own].brief.scope {
            if !scopes.contains(glob) && others.iter().any(|it| it.meets(&Pattern::new(glob))) {
                scopes.push(glob.clone());
            }
        }
    }
    Overlap { a, b, scopes }
}

/// Each glob of a plan once.
#[derive(Default)]
struct Scopes {
    globs: Vec<Pattern>,
    by_entry: Vec<Vec<usize>>,
    by_start: BTreeMap<String, Vec<usize>>,
}

impl Scopes {
    fn of(entries: &[Entry]) -> Self {
        let (mut scopes, mut places) = (Self::default(), BTreeMap::new());
        for entry in entries {
            let own = entry.brief.scope.iter().map(|written| {
                *places.entry(tidy(written)).or_insert_with(|| {
                    let (glob, place) = (Pattern::new(written), scopes.globs.len());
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

    /// For each glob, those of `block` that have one which meets it.
    fn clashes_with(&self, block: &[usize]) -> Vec<Block> {
        let (mut owners, mut clashes) = (BTreeMap::new(), vec![0; self.globs.len()]);
        for (bit, entry) in block.iter().enumerate() {
            for glob in &self.by_entry[*entry] {
                *owners.entry(*glob).or_insert(0 as Block) |= 1 << bit;
            }
        }
        for (glob, bits) in owners {
            let glob = &self.globs[glob];
            let meeting = self.near(glob).filter(|other| self.globs[*other].meets(glob));
            meeting.for_each(|other| clashes[other] |= bits);
        }
        clashes
    }

    /// Two globs can meet only if the fixed start of one begins that of the other.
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
            let order = Dependencies::of(&entries);
            let reaches = |from: usize| {
                let (mut seen, mut open) = (vec![false; entries.len()], vec![from]);
                while let Some(at) = open.pop() {
                    open.extend(
                        order.needs[at]
                            .iter()
                            .filter(|it| !std::mem::replace(&mut seen[**it], true)),
                    );
                }
                seen
            };
            let paths: Vec<_> = (0..entries.len()).map(reaches).collect();
            let pairs =
                (0..entries.len()).flat_map(|a| (a + 1..entries.len()).map(move |b| (a, b)));
            let loose = pairs.filter(|&(a, b)| !paths[a][b] && !paths[b][a]);
            let expected = loose.map(|(a, b)| overlap(&entries, a, b));
            let expected: Vec<_> = expected.filter(|it| !it.scopes.is_empty()).collect();

            assert!(overlaps(&entries, &order, usize::MAX) == expected, "seed {seed}");
            assert_eq!(overlaps(&entries, &order, 3).len(), expected.len().min(3));
        }
    }
}
