//! Links a plan's tickets, and checks that every id is unique, that every edge leads to a ticket,
//! and that there is no cycle.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::{Entry, Findings, Place};
use crate::text::{listing, suggestion};

/// Looking for a similar id reads every id, so a large plan with many errors gets only a few
/// suggestions.
const MAX_COMPARISONS: usize = 100_000;

/// An entry whose edges are still only names.
pub(super) struct Draft {
    pub(super) place: Place,
    pub(super) entry: Entry,
    pub(super) needs: Vec<Reference>,
    pub(super) successors: Vec<Reference>,
}

pub(super) struct Reference {
    pub(super) place: Place,
    pub(super) id: String,
}

/// Turns both spellings of an edge into each entry's `needs`.
pub(super) fn link(drafts: Vec<Draft>, findings: &mut Findings) -> Vec<Entry> {
    let nodes = index(&drafts, findings);
    let mut graph = DiGraph::new();
    for draft in &drafts {
        graph.add_node(draft.entry.id.clone());
    }

    let mut comparisons = 0;
    let mut resolve = |reference: &Reference| {
        let node = nodes.get(&reference.id.to_ascii_lowercase()).copied();
        if node.is_none() {
            comparisons += drafts.len();
            let known = if comparisons <= MAX_COMPARISONS { &drafts[..] } else { &[] };
            let hint = suggestion(&reference.id, known.iter().map(|draft| draft.entry.id.as_str()));
            let message = format!("no ticket has the id {:?}{hint}", reference.id);
            findings.error(&reference.place, message);
        }
        node
    };
    // An edge runs from a ticket to what it needs.
    for (node, draft) in graph.node_indices().zip(&drafts) {
        for predecessor in draft.needs.iter().filter_map(&mut resolve) {
            graph.add_edge(node, predecessor, ());
        }
        for successor in draft.successors.iter().filter_map(&mut resolve) {
            graph.add_edge(successor, node, ());
        }
    }

    for mut group in kosaraju_scc(&graph) {
        group.sort();
        let place = &drafts[group[0].index()].place;
        if group.len() > 1 {
            let ids = listing(&group.iter().map(|&node| &graph[node]).collect::<Vec<_>>());
            findings.error(place, format!("is in a cycle: {ids} wait for one another"));
        } else if graph.contains_edge(group[0], group[0]) {
            findings.error(place, "is in a cycle: it waits for itself");
        }
    }

    let finish = |(node, draft): (NodeIndex, Draft)| {
        let mut needs: Vec<_> = graph.neighbors(node).collect();
        needs.sort();
        needs.dedup();
        Entry { needs: needs.into_iter().map(|need| graph[need].clone()).collect(), ..draft.entry }
    };
    graph.node_indices().zip(drafts).map(finish).collect()
}

/// Maps each draft's id, in lower case, to its node.
fn index(drafts: &[Draft], findings: &mut Findings) -> HashMap<String, NodeIndex> {
    let mut nodes = HashMap::new();
    for (position, draft) in drafts.iter().enumerate() {
        match nodes.entry(draft.entry.id.as_str().to_ascii_lowercase()) {
            Vacant(free) => drop(free.insert(NodeIndex::new(position))),
            Occupied(taken) => {
                let first = &drafts[taken.get().index()].place.path;
                let message = format!("duplicate id: {first} has it too (letter case is ignored)");
                findings.error(&draft.place, message);
            }
        }
    }
    nodes
}
