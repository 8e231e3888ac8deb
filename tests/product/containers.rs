//! Agents that come and go, as those of a Deployment do.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{LISTEN, Machine, Running, assert_has, ticket, wait_until};

fn start_pod(token: &str) -> (Machine, Running) {
    let mut pod = Machine::worker(r#"mark token "${AGB_JOIN_TOKEN-none}"; await go; write"#);
    pod.env.insert("AGB_JOIN_TOKEN", token.into());
    let agent = pod.start_agent_with("--drain 10m");
    (pod, agent)
}

#[test]
fn on_sigterm_an_agent_finishes_what_it_has_takes_no_more_and_is_forgotten() {
    let (primary, repo) = Machine::with_builder("");
    primary.configure(&format!("{LISTEN}\nagent.slots = 1"));
    primary.plan("true", [ticket("tax", &[]), ticket("cart", &[])]);
    let _coordinator = primary.start_coordinator();
    let token = primary.join_token("--reusable");
    let ((first, agent), run) = (start_pod(&token), primary.start("run plan.json"));
    assert_eq!(first.await_mark("token"), "none");
    assert_has(primary.dashboard().ask("GET /metrics", "").into_body(), "agb_startable_clumps 1\n");

    agent.signal(Signal::TERM);
    wait_until("the drain", || primary.status()["agents"][0]["state"] == "DRAINING");
    first.mark("go");
    agent.finish().exits(0);
    wait_until("it to be forgotten", || primary.status()["agents"] == json!([]));
    assert_eq!(
        [&primary.why("tax")["phase"], &primary.why("cart")["attempts"]],
        [&json!("merging"), &json!(0)]
    );

    let _restarted = first.start_agent_with("--drain 10m");
    let (second, _agent) = start_pod(&token);
    second.mark("go");
    run.finish().exits(0);
    assert_eq!((repo.landed().len(), &primary.why("tax")["attempts"]), (2, &json!(1)));
}

#[test]
fn a_drain_that_runs_out_of_time_rescues_the_work() {
    let (machine, _repo) = Machine::with_builder("write; mark started; await never");
    machine.plan("true", [ticket("tax", &[])]);
    let (_coordinator, agent) =
        (machine.start_coordinator(), machine.start_agent_with("--drain 100ms"));
    let _run = machine.start("run plan.json");
    machine.await_mark("started");
    agent.stop(Signal::TERM).exits(0);
    let why = machine.why("tax");
    assert!(why["strikes"] == 0 && why["keptWork"].is_object(), "{why}");
}
