//! Sixteen candidates that are ready together, behind a gate of two seconds.

use std::time::Duration;

use crate::figures::{Target, report, timed};
use crate::support::{Machine, ONE_CHANCE, ticket};

const CANDIDATES: usize = 16;

/// The gate fails if the file `clash` exists. No builder's base has that file.
const GATE: &str = r#"case $PWD in *agb-integration-*) echo >>"$MARKS/runs" ;; esac
sleep 2; ! [ -e "$(cat clash 2>/dev/null)" ]"#;

pub(crate) fn measure() {
    let (runs, time) = land(1, None);
    println!("one at a time: {runs} gate runs in {time:.1?}");
    let (runs, time) = land(32, None);
    report(&format!("together, in {time:.1?}"), runs as f64, " gate runs", Target::AtMost(3.0));
    let worst = [0, 5, 10, 15].map(|bad| land(32, Some(bad))).into_iter().max().unwrap();
    let what = format!("with a bad one, at the worst of four places, in {:.1?}", worst.1);
    report(&what, worst.0 as f64, " gate runs", Target::AtMost(9.0));
}

fn land(max_batch: u32, bad: Option<usize>) -> (usize, Duration) {
    let (machine, repo) = Machine::with_builder("mark $AGB_TICKET; await go; write");
    machine.configure(&format!(
        "{ONE_CHANCE}agent.slots = 16\npools.flash.cap = 16\npipeline.max_batch = {max_batch}"
    ));
    machine.script("gate", GATE);
    let names: Vec<_> = (0..CANDIDATES).map(|number| format!("t{number}")).collect();
    machine.plan("gate", names.iter().map(|name| ticket(name, &[])));
    let run = machine.start("run plan.json");
    names.iter().for_each(|name| _ = machine.await_mark(name));
    repo.commit("clash", &bad.map(|number| format!("t{number}.txt")).unwrap_or_default());
    machine.mark("go");
    let time = timed(|| _ = run.finish());
    assert_eq!(repo.landed().len(), CANDIDATES - bad.iter().len());
    (machine.read("marks/runs").len(), time)
}
