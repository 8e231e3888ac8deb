//! The shape of a plan's dependency graph: its cycles, its longest chain, and how wide it is.

use std::collections::HashMap;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::Entry;

/// The dependencies between a plan's entries. An entry is identified by its index in the plan.
pub struct Dependencies {
    /// What each entry needs.
    pub needs: Vec<Vec<usize>>,
    /// The strongly connected components, each after those that it needs. The entries of one
    /// component wait for one another.
    pub groups: Vec<Vec<usize>>,
}

/// How a plan would run if every ticket took equally long and slots were unlimited.
pub struct Parallelism {
    /// The longest chain, first to last.
    pub critical_path: Vec<usize>,
    /// The most tickets that would be built at once.
    pub width: usize,
}

impl Dependencies {
    pub fn of(entries: &[Entry]) -> Self {
        let indexes: HashMap<_, _> = entries.iter().map(|entry| &entry.id).zip(0..).collect();
        let needs_of = |entry: &Entry| entry.needs.iter().map(|id| indexes[id]).collect();
        let needs: Vec<Vec<usize>> = entries.iter().map(needs_of).collect();
        let mut graph = DiGraph::<(), ()>::new();
        for _ in entries {
            graph.add_node(());
        }
        for (entry, needs) in graph.node_indices().zip(&needs) {
            for &need in needs {
                graph.add_edge(entry, NodeIndex::new(need), ());
            }
        }
        let group = |nodes: Vec<NodeIndex>| nodes.into_iter().map(NodeIndex::index).collect();
        Self { needs, groups: kosaraju_scc(&graph).into_iter().map(group).collect() }
    }

    /// Finds one cycle, in which each entry waits for the one before it, and the first for the
    /// last.
    pub fn cycle(&self) -> Option<Vec<usize>> {
        let is_cyclic =
            |group: &&Vec<usize>| group.len() > 1 || self.needs[group[0]].contains(&group[0]);
        let mut group = self.groups.iter().find(is_cyclic)?.clone();
        group.sort_unstable();
        let mut walk = Vec::new();
        let mut steps = HashMap::new();
        let mut at = group[0];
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

    /// A plan with a cycle cannot run, so it gives `None`.
    pub fn parallelism(&self) -> Option<Parallelism> {
        if self.cycle().is_some() {
            return None;
        }
        let mut waves = vec![0; self.needs.len()];
        let mut widths = vec![0; self.needs.len()];
        for &entry in self.groups.iter().flatten() {
            waves[entry] = self.needs[entry].iter().map(|need| waves[*need] + 1).max().unwrap_or(0);
            widths[waves[entry]] += 1;
        }
        let last = (0..waves.len()).rev().max_by_key(|entry| waves[*entry]);
        let before = |entry: &usize| {
            self.needs[*entry].iter().rev().copied().max_by_key(|need| waves[*need])
        };
        let mut critical_path: Vec<_> = std::iter::successors(last, before).collect();
        critical_path.reverse();
        Some(Parallelism { critical_path, width: widths.into_iter().max().unwrap_or(0) })
    }
}
