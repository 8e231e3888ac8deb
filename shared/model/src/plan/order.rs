//! The shape of a plan's order: its cycles, its longest chain, and how wide it is.

use std::collections::HashMap;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::Entry;

/// Entries are named by their places in the plan.
pub struct Order {
    /// What each entry needs.
    pub needs: Vec<Vec<usize>>,
    /// Each group comes after those that it needs. The entries of one wait for one another.
    pub groups: Vec<Vec<usize>>,
}

/// How a plan would go if every ticket took as long, and slots were free.
pub struct Pace {
    /// The longest chain, first to last.
    pub critical_path: Vec<usize>,
    /// The most tickets that would be built at once.
    pub width: usize,
}

impl Order {
    pub fn of(entries: &[Entry]) -> Self {
        let places: HashMap<_, _> = entries.iter().zip(0..).map(|(it, at)| (&it.id, at)).collect();
        let needs = entries.iter().map(|it| it.needs.iter().map(|id| places[id]).collect());
        let (needs, mut graph): (Vec<Vec<usize>>, _) = (needs.collect(), DiGraph::<(), ()>::new());
        needs.iter().for_each(|_| _ = graph.add_node(()));
        for (entry, needs) in graph.node_indices().zip(&needs) {
            needs.iter().for_each(|need| _ = graph.add_edge(entry, NodeIndex::new(*need), ()));
        }
        let group = |nodes: Vec<NodeIndex>| nodes.into_iter().map(NodeIndex::index).collect();
        Self { needs, groups: kosaraju_scc(&graph).into_iter().map(group).collect() }
    }

    /// One cycle. Each entry waits for the one before it, and the first for the last.
    pub fn cycle(&self) -> Option<Vec<usize>> {
        let is_cyclic = |it: &&Vec<usize>| it.len() > 1 || self.needs[it[0]].contains(&it[0]);
        let mut group = self.groups.iter().find(is_cyclic)?.clone();
        group.sort_unstable();
        let (mut walk, mut steps, mut at) = (Vec::new(), HashMap::new(), group[0]);
        while !steps.contains_key(&at) {
            steps.insert(at, walk.len());
            walk.push(at);
            at = *self.needs[at].iter().find(|need| group.binary_search(need).is_ok())?;
        }
        let mut cycle = walk.split_off(steps[&at]);
        cycle[1..].reverse();
        Some(cycle)
    }

    /// For each entry, how many wait for it in the longest chain that it starts.
    pub fn chain_lengths(&self) -> Vec<usize> {
        let mut lengths = vec![0; self.needs.len()];
        for &entry in self.groups.iter().flatten().rev() {
            for &need in &self.needs[entry] {
                lengths[need] = lengths[need].max(lengths[entry] + 1);
            }
        }
        lengths
    }

    /// `None` if there is a cycle.
    pub fn pace(&self) -> Option<Pace> {
        self.cycle().is_none().then_some(())?;
        let (mut waves, mut widths) = (vec![0; self.needs.len()], vec![0; self.needs.len()]);
        for &entry in self.groups.iter().flatten() {
            waves[entry] = self.needs[entry].iter().map(|it| waves[*it] + 1).max().unwrap_or(0);
            widths[waves[entry]] += 1;
        }
        let last = (0..waves.len()).rev().max_by_key(|entry| waves[*entry]);
        let before = |it: &usize| self.needs[*it].iter().rev().copied().max_by_key(|it| waves[*it]);
        let mut critical_path: Vec<_> = std::iter::successors(last, before).collect();
        critical_path.reverse();
        Some(Pace { critical_path, width: widths.into_iter().max().unwrap_or(0) })
    }
}
