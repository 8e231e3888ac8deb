//! The views give the CLI and the page their facts as fields, so that neither reads a sentence.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{Machine, assert_has, ticket, wait_for};

#[test]
fn a_question_an_attempt_and_a_plan_are_described_by_fields() {
    let (machine, _repo) = Machine::with_builder(
        "write; [ $AGB_TICKET = tax ] || echo 'TICKET-QUESTION: which port?'",
    );
    machine.plan("true", [ticket("tax", &[]), ticket("cart", &[])]);
    machine.run("run plan.json").exits(2);

    let asking = machine.why("cart");
    assert_eq!(asking["question"], "agent asks: which port?");
    assert_eq!(asking["questionText"], "which port?");
    assert_eq!(asking.get("issueName"), None);
    let history = asking["history"].as_array().unwrap();
    let starts: Vec<_> = history.iter().filter(|note| note["startsAttempt"] == true).collect();
    assert_eq!(starts.len(), 1);
    assert_has(starts[0]["text"].as_str().unwrap(), "attempt 1 started");

    // `why` names the phase once, whether or not the reason begins with it.
    assert_has(machine.run("why cart").stdout, "\nparked: agent asks: which port?\n");
    assert_has(machine.run("why tax").stdout, "\nmerged as ");

    let status = machine.status();
    let run = &status["runs"][0];
    assert_eq!(run["planName"], "plan.json");
    let repo_name = run["repoName"].as_str().unwrap();
    assert!(run["repo"].as_str().unwrap().ends_with(&format!("/{repo_name}")), "{run}");
    assert_eq!(run["orphaned"], false);
    assert_eq!(status["pools"][0]["isDefaultAccount"], true);
}

#[test]
fn the_status_names_the_address_on_which_the_coordinator_cannot_listen() {
    let machine = Machine::new();
    let _coordinator = machine.start_coordinator();
    assert_eq!(machine.status()["coordinator"]["failedListen"], Value::Null);

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    machine.configure(&format!("coordinator.listen = '{address}'"));
    let failed = wait_for("the failure to listen", || {
        Some(machine.status()["coordinator"]["failedListen"].take()).filter(Value::is_string)
    });
    assert_eq!(failed, json!(address));
}
