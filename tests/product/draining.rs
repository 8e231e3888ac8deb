//! `pool drain`, `pause` and `resume`.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Machine, assert_has, is_alive, ticket, wait_until};

const BUILDER: &str = "write; mark $AGB_TICKET $$; await go";

#[test]
fn a_drain_settles_every_lease_with_no_strike_and_the_run_resumes() {
    let (machine, repo) = Machine::with_builder(BUILDER);
    machine.plan("true", [ticket("tax", &[]), ticket("cart", &[])]);
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    let run = machine.start("run plan.json");
    let builders = ["tax", "cart"].map(|mark| machine.await_mark(mark));

    assert_eq!(
        machine.run("pool drain --grace 1m").json(0),
        json!({ "ok": true, "drainedLeases": 2 })
    );
    assert_eq!(run.finish().json(2)["stopped"], "the pool was drained");
    assert!(!builders.iter().any(|pid| is_alive(pid)));
    let (status, why) = (machine.status(), machine.why("tax"));
    assert_eq!(
        (&status["coordinator"]["state"], &status["leases"]),
        (&json!("ACTIVE"), &json!([]))
    );
    assert!(why["strikes"] == 0 && why["keptWork"].is_object(), "{why}");

    machine.mark("go");
    machine.run("run plan.json").exits(0);
    assert_eq!(repo.landed().len(), 2);
}

#[test]
fn a_drain_does_not_wait_for_an_agent_that_cannot_answer() {
    let (machine, _repo) = Machine::with_builder(BUILDER);
    machine.configure("coordinator.lease_ttl = '10m'");
    machine.plan("true", [ticket("tax", &[])]);
    let (_coordinator, agent) = (machine.start_coordinator(), machine.start_agent());
    let run = machine.start("run plan.json");
    let builder = machine.await_mark("tax");
    agent.signal(Signal::STOP);
    assert_eq!(machine.run("pool drain --grace 100ms").json(0)["drainedLeases"], 1);
    run.finish().exits(2);
    agent.signal(Signal::CONT);
    machine.await_exit_of(&builder);
}

#[test]
fn with_no_coordinator_a_drain_settles_what_a_crash_left() {
    let (machine, _repo) = Machine::with_builder(BUILDER);
    machine.plan("true", [ticket("tax", &[])]);
    let run = machine.start("run plan.json");
    machine.await_mark("tax");
    drop(run);
    assert_eq!(machine.run("leases --json").json(0)["leases"][0]["ticket"], "tax");
    assert_eq!(machine.run("pool drain shop").json(0), json!({ "ok": true, "drainedLeases": 1 }));
    assert!(machine.why("tax")["keptWork"].is_object());
    assert_eq!(machine.run("pool drain").json(0)["drainedLeases"], 0);
    machine.run("pool drain nowhere").refuses("there is no folder at nowhere");
}

#[test]
fn a_waiting_drain_lets_work_land_and_a_hold_lasts_until_resume() {
    let (machine, repo) = Machine::with_builder(BUILDER);
    machine.plan("true", [ticket("tax", &[]), ticket("cart", &["tax"])]);
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    let run = machine.start("run plan.json");
    machine.await_mark("tax");
    let drain = machine.start("pool drain --wait --hold");
    wait_until("the drain", || machine.status()["coordinator"]["state"] == "DRAINING");
    machine.mark("go");
    drain.finish().exits(0);
    assert_eq!(run.finish().json(2)["merged"], json!(["tax"]));

    let run = machine.start("run plan.json");
    run.await_stderr("cart: the pool is paused");
    machine.run("pool resume").exits(0);
    run.finish().exits(0);
    assert_eq!(repo.landed(), ["tax", "cart"]);
}

#[test]
fn a_pause_is_kept_with_no_coordinator_running() {
    let (machine, _repo) = Machine::with_builder("");
    machine.run("pool pause").exits(0);
    machine.run("pool pause --agent nobody").refuses("no agent is called nobody");
    let _coordinator = machine.start_coordinator();
    assert_has(&machine.run("status").stdout, "PAUSED");
}
