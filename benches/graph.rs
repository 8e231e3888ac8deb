//! A graph of tickets whose builders only sleep, beside the same schedule with no overhead.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use crate::figures::{report_ratio, timed};
use crate::support::{Machine, ticket};

const TICKETS: usize = 200;
const SLOTS: usize = 16;

struct Node {
    time: Duration,
    /// The indexes of the earlier nodes that this one needs.
    needs: BTreeSet<usize>,
}

pub(crate) fn measure() {
    let mut dice = fastrand::Rng::with_seed(1);
    let node = |number: usize| {
        let count = if number < SLOTS { 0 } else { dice.usize(..=2) };
        let needs = (0..count).map(|_| dice.usize(..number)).collect();
        Node { needs, time: Duration::from_millis(dice.u64(1000..=5000)) }
    };
    let nodes: Vec<_> = (0..TICKETS).map(node).collect();

    let (machine, repo) = Machine::with_builder(r#". "$MARKS/$AGB_TICKET"; write"#);
    machine.configure(&format!("agent.slots = {SLOTS}\npools.flash.cap = {SLOTS}"));
    let entry = |(number, Node { time, needs }): (usize, &Node)| {
        machine.write(&format!("marks/t{number}"), format!("sleep {}", time.as_secs_f64()));
        let needs: Vec<_> = needs.iter().map(|need| format!("t{need}")).collect();
        ticket(&format!("t{number}"), &needs.iter().map(String::as_str).collect::<Vec<_>>())
    };
    machine.plan("true", nodes.iter().enumerate().map(entry));
    let wall = timed(|| _ = machine.run("run plan.json").exits(0));
    assert_eq!(repo.landed().len(), TICKETS);
    report_ratio("200 tickets on 16 slots", wall, simulate(&nodes), 1.1);
    println!("no schedule could take under {:.2?}", lower_bound(&nodes));
}

/// Computes the run time with no overhead, in agb's order: the longest chain of tickets first, and
/// then as written.
fn simulate(nodes: &[Node]) -> Duration {
    let mut chains = vec![0; nodes.len()];
    for (number, node) in nodes.iter().enumerate().rev() {
        node.needs.iter().for_each(|&need| chains[need] = chains[need].max(chains[number] + 1));
    }
    let mut waiting: Vec<_> = (0..nodes.len()).collect();
    waiting.sort_by_key(|&number| Reverse(chains[number]));
    let mut now = Duration::ZERO;
    let mut running = BTreeSet::new();
    let mut done = BTreeSet::new();
    loop {
        let ready = waiting.extract_if(.., |number| nodes[*number].needs.is_subset(&done));
        let starting = ready.take(SLOTS - running.len());
        running.extend(starting.map(|number| (now + nodes[number].time, number)));
        let Some((end, number)) = running.pop_first() else { return now };
        now = end;
        done.insert(number);
    }
}

/// Returns the longest path or the total work shared out evenly, whichever takes longer.
fn lower_bound(nodes: &[Node]) -> Duration {
    let mut ends = Vec::<Duration>::new();
    for Node { time, needs } in nodes {
        ends.push(needs.iter().map(|&need| ends[need]).max().unwrap_or_default() + *time);
    }
    let work: Duration = nodes.iter().map(|node| node.time).sum();
    ends.into_iter().fold(work / SLOTS as u32, Ord::max)
}
