//! `report`, and the daemons' own logs.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Machine, assert_has, ticket};

#[test]
fn a_report_sums_up_landings_failures_stages_and_cost() {
    let (machine, _repo) = Machine::with_builder(
        r#"echo '{"cost_usd": 0.5}' >"$AGB_REPORT"
        case $AGB_TICKET/$AGB_ATTEMPT in never/* | late/1) exit 1 ;; *) write ;; esac"#,
    );
    let empty = machine.run("report --json").json(0);
    assert_eq!((&empty["landed"], &empty["firstTryRate"]), (&json!([]), &json!(null)));
    machine.configure("pipeline.review = false\npipeline.rounds = 1");
    machine.plan("true", [ticket("tax", &[]), ticket("late", &["tax"]), ticket("never", &[])]);
    machine.run("run plan.json").exits(2);
    // What had landed is not counted again.
    machine.plan("true", [ticket("tax", &[]), ticket("late", &["tax"])]);
    machine.run("run plan.json").exits(0);

    let report = machine.run("report --since 1h --json").json(0);
    let column = |key: &str, field: &str| -> Value {
        report[key].as_array().unwrap().iter().map(|row| row[field].clone()).collect()
    };
    assert_eq!(
        (column("landed", "id"), &report["firstTryRate"]),
        (json!(["tax", "late"]), &json!(0.5))
    );
    assert_eq!(
        report["failures"],
        json!([{ "signature": "builder-failed", "attempts": 3, "tickets": 2 }])
    );
    assert_has(column("stages", "stage").to_string(), r#""queue","build""#);
    let cost = json!({ "model": "flash/mid", "calls": 5, "costUsd": 2.5, "landed": 2, "costPerLandedUsd": 1.25 });
    assert_eq!(report["models"], json!([cost]));
    assert_has(&machine.run("report").stdout, "2 tickets landed, 50% on the first try");
    assert_eq!(machine.run("report --since 1ms --json").json(0)["landed"], json!([]));
    machine.run("report --since yesterday").refuses("--since");
}

#[test]
fn each_daemon_logs_json_with_the_run_the_ticket_and_the_fence() {
    let (mut machine, _repo) = Machine::with_builder("write");
    machine.plan("true", [ticket("tax", &[])]);
    machine.env.insert("AGB_LOG_FORMAT", "xml".into());
    machine.run("status").refuses("make it text or json");
    machine.env.insert("AGB_LOG_FORMAT", "json".into());
    let (coordinator, agent) = (machine.start_coordinator(), machine.start_agent());
    let run = machine.run("run plan.json").json(0)["runId"].take();
    let fence = machine.start("leases --since 0 --json").finish().stdout;
    let fence =
        serde_json::from_str::<Value>(fence.lines().next().unwrap()).unwrap()["fence"].take();

    for (daemon, fields) in [(agent, "/span"), (coordinator, "")] {
        let log = daemon.stop(Signal::TERM).stderr;
        let lines: Vec<Value> =
            log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let line =
            lines.iter().find(|line| line["message"].as_str().unwrap().contains("attempt 1"));
        let fields = line.unwrap().pointer(fields).unwrap();
        let ticket = json!(format!("{}/tax", run.as_str().unwrap()));
        assert_eq!([&fields["run"], &fields["ticket"], &fields["fence"]], [&run, &ticket, &fence]);
    }
}
