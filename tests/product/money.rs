//! What calls cost, the limits on that, and the slots that an API key pays for.

use serde_json::json;

use crate::support::{Machine, assert_has, ticket};

const REPORT: &str =
    r#"echo '{"input_tokens": 1000, "output_tokens": 50, "cost_usd": 0.75}' >"$AGB_REPORT""#;
const CREDIT: &str = "agent.slots = 1\ncoordinator.max_total = 1\n\
    agent.credit = { provider = 'script', slots = 1, daily_usd = 0.5, key_env = 'PAID_KEY' }";

#[test]
fn calls_are_summed_per_ticket_run_and_project() {
    let (machine, repo) = Machine::with_builder(&format!("{REPORT}; write $AGB_ROUND"));
    machine.plan(r#"[ "$(cat tax.txt)" = 2 ]"#, [ticket("tax", &[]), ticket("cart", &["tax"])]);
    assert_eq!(machine.run("run plan.json").json(0)["costUsd"], 2.25);
    let why = machine.why("tax");
    let shown =
        [&why["inputTokens"], &why["outputTokens"], &why["costUsd"], &why["calls"][1]["costUsd"]];
    assert_eq!(json!(shown), json!([2000, 100, 1.5, 0.75]));
    assert_has(&machine.run("why tax").stdout, "$1.50");
    let project =
        json!({ "repo": repo.path, "inputTokens": 3000, "outputTokens": 150, "costUsd": 2.25 });
    assert_eq!(machine.status()["projects"], json!([project]));
}

#[test]
fn a_ticket_at_its_dollar_limit_is_parked() {
    let (machine, _repo) = Machine::with_builder(&format!("{REPORT}; write $AGB_ROUND"));
    machine.configure("pipeline.max_ticket_usd = 1");
    machine.plan("false", [ticket("tax", &[])]);
    let report = machine.run("run plan.json").json(2);
    assert_eq!(report["failed"]["tax"], "it has cost $1.50, and max_ticket_usd is $1.00");
    assert_eq!(machine.why("tax")["phase"], "parked");
}

#[test]
fn the_daily_limit_stops_the_next_call() {
    let (machine, _repo) = Machine::with_builder("write");
    machine.configure("quota.max_daily_usd = 0");
    machine.plan("true", [ticket("tax", &[])]);
    let report = machine.run("run plan.json --quota-timeout 0s").json(2);
    assert_has(report["stopped"].as_str().unwrap(), "max_daily_usd of $0.00 is spent until");
}

#[test]
fn only_a_call_in_a_credit_slot_gets_the_key() {
    let builder =
        format!(r#"{REPORT}; mark $AGB_TICKET; await a; await b; write "[${{PAID_KEY-}}]""#);
    let (mut machine, repo) = Machine::with_builder(&builder);
    machine.env.insert("PAID_KEY", "secret".into());
    machine.configure(CREDIT);
    machine.plan(r#"[ -z "${PAID_KEY-}" ]"#, [ticket("a", &[]), ticket("b", &[])]);
    machine.run("run plan.json").exits(0);
    assert_eq!([repo.read("a.txt"), repo.read("b.txt")], ["[]\n", "[secret]\n"]);
    assert_eq!(machine.why("b")["calls"][0]["onCredit"], true);
}

#[test]
fn credit_slots_stay_closed_without_a_key_and_after_a_billing_error() {
    let refuse = r#"echo '{"unavailable": "refused"}' >"$AGB_REPORT"; exit 75"#;
    let builder = format!(r#"[ -z "${{PAID_KEY-}}" ] || {{ {refuse}; }}; await go; write"#);
    for (key, reason) in [("", "its key is not set"), ("secret", "the credit of mini was refused")]
    {
        let (mut machine, _repo) = Machine::with_builder(&builder);
        machine.env.insert("PAID_KEY", key.into());
        machine.configure(CREDIT);
        machine.plan("true", [ticket("a", &[]), ticket("b", &[])]);
        let run = machine.start("run plan.json");
        machine.await_reason("b", if key.is_empty() { "max_total" } else { reason });
        assert_has(machine.status()["agents"][0]["credit"]["reason"].as_str().unwrap(), reason);
        machine.mark("go");
        run.finish().exits(0);
        assert_eq!(machine.why("b")["strikes"], 0);
    }
}

#[test]
fn a_call_that_runs_out_of_time_or_ends_in_a_question_counts_against_the_ticket() {
    let spends = r#"echo '{"cost_usd": 3}' >"$AGB_REPORT"; echo >>"$MARKS/calls""#;
    let (machine, _repo) = Machine::with_builder(&format!("{spends}; sleep 600"));
    machine.configure("pipeline = { max_ticket_usd = 5, call_timeout = '2s' }");
    machine.plan("true", [ticket("slow", &[])]);
    assert_eq!(machine.run("run plan.json").json(2)["parked"], json!(["slow"]));
    assert_eq!(machine.read("marks/calls").len(), 2);

    machine.script("builder", &format!("{spends}; echo 'TICKET-QUESTION: which?'"));
    machine.plan("true", [ticket("asks", &[])]);
    for _ in 0..2 {
        machine.run("run plan.json").exits(2);
        machine.run("answer asks yes").exits(0);
    }
    machine.run("run plan.json").exits(2);
    assert_eq!(machine.read("marks/calls").len(), 4);
}
