//! Work whose quota runs out.

use serde_json::json;

use crate::support::{LISTEN, METERED, Machine, assert_has, from_now, ticket, wait_until};

/// A shell command that ends a call at the usage limit.
pub(crate) fn limit(resets_in_seconds: i64) -> String {
    let report = json!({ "unavailable": "usage_limit", "resets_at": from_now(resets_in_seconds).to_string() });
    format!(r#"echo '{report}' >"$AGB_REPORT"; exit 75"#)
}

#[test]
fn a_ticket_with_no_quota_is_paused_until_a_reading_shows_some() {
    let (machine, _repo) = Machine::with_builder("write");
    machine.configure(&format!("{METERED}quota.interval = '1s'"));
    machine.plan("true", [ticket("tax", &[])]);
    let reset = from_now(3600);
    machine.quota_is(2.0, reset);
    let run = machine.start("run plan.json");
    machine.await_reason("tax", &format!("resets at {reset}"));
    let status = machine.status();
    assert_eq!((&status["tickets"][0]["phase"], &status["leases"]), (&json!("paused"), &json!([])));
    machine.quota_is(100.0, reset);
    run.finish().exits(0);
}

#[test]
fn a_run_that_would_wait_too_long_stops_at_once_and_can_be_resumed() {
    let (machine, _repo) = Machine::with_builder("write");
    machine.configure(METERED);
    machine.plan("true", [ticket("tax", &[])]);
    for (hours, flags, patience) in [(7, "", "6h"), (2, "--quota-timeout 1h", "1h")] {
        machine.quota_is(0.0, from_now(hours * 3600));
        let report = machine.run(&format!("run plan.json {flags}")).json(2);
        let why = format!("beyond its --quota-timeout of {patience}");
        assert_has(report["stopped"].as_str().unwrap(), &why);
        assert_eq!((&report["failed"], &report["requests"]), (&json!({}), &json!({})));
    }
    machine.quota_is(100.0, from_now(3600));
    machine.run("run plan.json").exits(0);
}

#[test]
fn a_usage_limit_keeps_the_work_and_goes_on_from_it_after_the_reset() {
    let (machine, repo) = Machine::with_builder(
        r#"[ -e tax.txt ] || { write half; mark half; await go; . "$MARKS/limit"; }; echo whole >>tax.txt"#,
    );
    machine.configure("pipeline.strikes = 1");
    machine.plan("true", [ticket("tax", &[])]);
    let run = machine.start("run plan.json");
    machine.await_mark("half");
    // The margin of 30 s after this reset is nearly over.
    machine.write("marks/limit", limit(-24));
    machine.mark("go");
    assert_eq!(run.finish().json(0)["requests"], json!({ "flash": 2 }));
    assert_eq!(repo.read("tax.txt"), "half\nwhole\n");
    let why = machine.why("tax");
    assert_eq!((&why["strikes"], &why["calls"][0]["cause"]), (&json!(0), &json!("usage_limit")));
}

#[test]
fn one_usage_limit_closes_the_family_on_every_machine() {
    let (primary, repo) =
        Machine::with_builder(&format!("[ $AGB_ATTEMPT = 1 ] && {{ {}; }}; write", limit(3600)));
    primary.configure(LISTEN);
    primary.plan("true", [ticket("tax", &[])]);
    let _daemons = (primary.start_coordinator(), primary.start_agent());
    let run = primary.start("run plan.json");
    primary.await_reason("tax", "script is at its usage limit for flash, and resets at ");

    let worker = Machine::worker("write");
    let _tower =
        worker.start_agent_with(&format!("--join {} --name tower", primary.join_token("")));
    wait_until("tower to report", || primary.status()["agents"][1]["slots"] == 4);
    assert_eq!(
        (&primary.pool("flash")["cap"], &primary.why("tax")["phase"]),
        (&json!(0), &json!("paused"))
    );
    assert!(repo.landed().is_empty());
    primary.run("pool resume").exits(0);
    run.finish().exits(0);
}

#[test]
fn a_ticket_moves_with_its_work_to_another_pool_of_its_tier() {
    let builder =
        format!("echo $AGB_POOL >>tax.txt; [ $AGB_POOL = spare ] || {{ {}; }}", limit(3600));
    let (machine, repo) = Machine::with_builder(&builder);
    machine.configure("pools.spare.provider = 'script'\ntiers.mid = ['spare', 'flash']");
    let mut tax = ticket("tax", &[]);
    tax["pool_hint"] = json!("flash");
    machine.plan("true", [tax]);
    assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({ "flash": 1, "spare": 1 }));
    assert_eq!(repo.read("tax.txt"), "flash\nspare\n");
}

#[test]
fn at_cap_one_a_gate_holds_no_permit_and_fix_rounds_get_theirs() {
    let (machine, repo) = Machine::with_builder("mark $AGB_TICKET; write $AGB_ROUND");
    machine.configure("pools.flash.cap = 1");
    machine.script("gate", r#"await a; await b; await c; for file in *.txt; do [ "$(cat $file)" = 2 ] || exit 1; done"#);
    machine.plan("gate", ["a", "b", "c"].map(|id| ticket(id, &[])));
    assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({ "flash": 6 }));
    assert_eq!(repo.landed().len(), 3);
}
