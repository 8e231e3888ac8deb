//! The graph of which open issue waits for which, and what follows from it in linear time.

use std::collections::BTreeMap;

use petgraph::Direction::Incoming;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::Reference;

/// An issue that unblocks more than this counts as unblocking this many. To count them all from every
/// issue of a long chain would take quadratic time.
const MAX_UNBLOCKED: u32 = 1000;

pub(crate) struct Waits<'a> {
    nodes: BTreeMap<&'a Reference, NodeIndex>,
    /// For each node, how many tickets wait for it, directly or not.
    unblocked: Vec<u32>,
    /// Each cycle, in order, and the number of the cycle that each node is in.
    cycles: Vec<Vec<&'a Reference>>,
    cycle_of: BTreeMap<NodeIndex, usize>,
}

impl<'a> Waits<'a> {
    /// `edges` lead from an issue to its blocker. Only the issues that `is_ticket` are counted.
    pub(crate) fn new(
        edges: impl Iterator<Item = (&'a Reference, &'a Reference)>,
        is_ticket: impl Fn(&Reference) -> bool,
    ) -> Self {
        let mut graph = DiGraph::<&Reference, ()>::new();
        let mut nodes = BTreeMap::new();
        for ends in edges {
            let [waiter, blocker] = <[_; 2]>::from(ends)
                .map(|at| *nodes.entry(at).or_insert_with(|| graph.add_node(at)));
            graph.add_edge(waiter, blocker, ());
        }
        let weights: Vec<_> = graph.node_weights().map(|at| u32::from(is_ticket(at))).collect();
        let mut this = Self {
            nodes,
            unblocked: vec![0; weights.len()],
            cycles: Vec::new(),
            cycle_of: BTreeMap::new(),
        };

        let mut visited_from = vec![None; weights.len()];
        // In this order, those that wait come before their blockers.
        for group in kosaraju_scc(&graph).into_iter().rev() {
            let start = group[0];
            let mut reached = weights[start.index()];
            let mut unvisited = vec![start];
            visited_from[start.index()] = Some(start);
            while let Some(node) = unvisited.pop().filter(|_| reached <= MAX_UNBLOCKED) {
                for waiter in graph.neighbors_directed(node, Incoming) {
                    if visited_from[waiter.index()].replace(start) != Some(start) {
                        let is_full = this.unblocked[waiter.index()] == MAX_UNBLOCKED;
                        reached +=
                            if is_full { MAX_UNBLOCKED + 1 } else { weights[waiter.index()] };
                        unvisited.push(waiter);
                    }
                }
            }
            for node in &group {
                this.unblocked[node.index()] = (reached - weights[node.index()]).min(MAX_UNBLOCKED);
            }
            if group.len() > 1 {
                this.cycle_of.extend(group.iter().map(|node| (*node, this.cycles.len())));
                let mut cycle: Vec<_> = group.iter().map(|node| graph[*node]).collect();
                cycle.sort();
                this.cycles.push(cycle);
            }
        }
        this
    }

    pub(crate) fn unblocked_by(&self, at: &Reference) -> u32 {
        self.nodes.get(at).map_or(0, |node| self.unblocked[node.index()])
    }

    /// The sorted members of the cycle that an issue is in, if it is in one.
    pub(crate) fn cycle_of(&self, at: &Reference) -> Option<&[&'a Reference]> {
        Some(&self.cycles[*self.cycle_of.get(self.nodes.get(at)?)?])
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn waits<'a>(issues: &'a [Reference], edges: &[(usize, usize)]) -> Waits<'a> {
        let edges = edges.iter().map(|&(waiter, blocker)| (&issues[waiter], &issues[blocker]));
        Waits::new(edges, |at| at.number % 3 != 0)
    }

    #[test]
    fn each_ticket_that_waits_counts_once_by_whatever_way() {
        let issues: Vec<_> = (0..12).map(Reference::local).collect();
        let mut dice = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let edges: Vec<_> =
                (0..dice.usize(..20)).map(|_| (dice.usize(..12), dice.usize(..12))).collect();
            let waits = waits(&issues, &edges);
            for (start, issue) in issues.iter().enumerate() {
                let mut reached = BTreeSet::from([start]);
                for _ in 0..issues.len() {
                    for (waiter, blocker) in &edges {
                        if reached.contains(blocker) {
                            reached.insert(*waiter);
                        }
                    }
                }
                let expected =
                    reached.iter().filter(|other| **other != start && *other % 3 != 0).count();
                assert_eq!(waits.unblocked_by(issue) as usize, expected, "{start} in {edges:?}");
            }
        }
    }

    #[test]
    fn the_count_along_a_long_chain_stops_at_its_limit() {
        let issues: Vec<_> = (0..50_000).map(Reference::local).collect();
        let edges: Vec<_> = (1..issues.len()).map(|waiter| (waiter, waiter - 1)).collect();
        let waits = waits(&issues, &edges);
        let counts = [0, 49_996, 49_999].map(|place| waits.unblocked_by(&issues[place]));
        assert_eq!(counts, [MAX_UNBLOCKED, 2, 0]);
    }
}
