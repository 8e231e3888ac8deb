//! The baseline that is taken while the builder works.

use serde_json::json;

use crate::support::{Machine, ONE_CHANCE, assert_has, unscoped};

const COUNT: &str = r#"echo *.sh >>"$MARKS/runs""#;

#[test]
fn the_base_is_gated_once_before_the_builder_has_ended() {
    let (machine, _repo) = Machine::with_builder("await runs; echo true >tax.sh");
    machine.plan(COUNT, [unscoped("tax", &[])]);
    machine.run("run plan.json").exits(0);
    assert_eq!(machine.await_mark("runs"), "*.sh\ntax.sh");
    let runs = machine.run("report --json").json(0)["gateRuns"].clone();
    assert_eq!(runs, json!({ "whole": 1, "narrowed": 0, "baseline": 1 }));
}

#[test]
fn a_failure_beside_the_builder_excuses_nothing() {
    let (machine, _repo) =
        Machine::with_builder(r#"mark busy; await failed; rm "$MARKS/busy"; : >bad.sh"#);
    machine.configure(ONE_CHANCE);
    machine.script(
        "tests",
        "marked busy || [ -e bad.sh ] || exit 0
        echo 'FAILED test_tax.py::test_adds'; echo '1 failed in 0.1s'; mark failed; exit 1",
    );
    machine.plan("tests", [unscoped("tax", &[])]);
    let report = machine.run("run plan.json").json(2);
    assert_has(report["failed"]["tax"].as_str().unwrap(), "the test gate failed");
}

#[test]
fn an_attempt_that_ends_stops_its_baseline() {
    let (machine, _repo) =
        Machine::with_builder("await gating; echo 'TICKET-QUESTION: Which rate?'");
    machine.script("tests", "mark gating; await never");
    machine.plan("tests", [unscoped("tax", &[])]);
    machine.run("run plan.json").exits(2);
    assert_eq!(machine.why("tax")["phase"], "parked");
}
