//! Readings, and the caps that they set.

use serde_json::json;

use crate::support::{LISTEN, METERED, Machine, assert_has, from_now, ticket, wait_until};

const ALARM: &str = "CRITICAL: Quota probe failed; fleet dispatch suspended";

#[test]
fn the_cap_follows_each_boundary_and_a_shrinking_one_ends_nothing() {
    let (machine, _repo) = Machine::with_builder("mark started; await go; write");
    machine.configure(&format!("{METERED}pools.flash.cap = 8\nquota.interval = '1s'"));
    machine.plan("true", [ticket("tax", &[])]);
    let reset = from_now(3600);
    machine.quota_is(50.0, reset);
    let run = machine.start("run plan.json");
    machine.await_mark("started");
    for (percent, cap) in [(50.0, 8), (49.9, 6), (25.0, 6), (24.9, 1), (10.0, 1), (9.9, 0)] {
        machine.quota_is(percent, reset);
        let pool = machine.await_pool("flash", "remainingPct", percent);
        let shown = ["cap", "configuredCap", "inUse", "window", "resetsAt"].map(|key| &pool[key]);
        assert_eq!(json!(shown), json!([cap, 8, 1, "5-hour", reset.to_string()]), "{percent}");
    }
    assert_has(&machine.run("pool status").stdout, "depleted, 9.9% of 5-hour");
    machine.mark("go");
    assert_eq!(run.finish().json(0)["requests"], json!({ "flash": 1 }));
    assert_eq!(machine.pool("flash")["cap"], 0, "it is stored");
}

#[test]
fn each_kind_of_pacing_moves_the_cap() {
    const HOUR: i64 = 3600;
    let [from, to] = [-HOUR, HOUR].map(|seconds| from_now(seconds).strftime("%H:%M"));
    let days = "['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun']";
    let working = format!("working = {{ hours = '{from}-{to}', days = {days}, reserve_pct = 70 }}");
    for (pacing, percent, hours_to_reset, cap) in [
        ("pace = false", 60.0, 160, 8),
        ("pace = true", 60.0, 160, 0),
        (working.as_str(), 60.0, 160, 0),
        ("spend_expiring = false", 5.0, 10, 0),
        ("spend_expiring = true", 5.0, 10, 8),
    ] {
        let (mut machine, _repo) = Machine::with_builder("await go; write");
        machine.env.insert("TZ", "UTC0".into());
        machine.configure(&format!("{METERED}pools.flash.cap = 8\nquota.{pacing}"));
        machine.plan("true", [ticket("tax", &[])]);
        machine.weekly_quota_is(percent, from_now(hours_to_reset * HOUR));
        let _run = machine.start("run plan.json");
        assert_eq!(machine.await_pool("flash", "remainingPct", percent)["cap"], cap, "{pacing}");
    }
}

#[test]
fn two_machines_on_one_account_share_one_probe_and_one_cap() {
    // Whoever finds both seats taken is a third call at once.
    let builder = r#"for seat in 1 2 none; do mkdir "$MARKS/seat-$seat" 2>/dev/null && break; done
        mark $AGB_AGENT; await go; write; [ $seat = none ] || rm -r "$MARKS/seat-$seat""#;
    let (primary, repo) = Machine::with_builder(builder);
    primary.configure(&format!("{LISTEN}\n{METERED}quota.bases.gemini = 4"));
    primary.plan("true", ["a", "b", "c", "d", "e", "f"].map(|id| ticket(id, &[])));
    primary.quota_is(30.0, from_now(3600));
    let worker = Machine::worker(builder);
    worker.install("quota", &primary.dir.join("bin/quota"));
    worker.share_marks_of(&primary);
    let _daemons = (primary.start_coordinator(), primary.start_agent());
    let _tower =
        worker.start_agent_with(&format!("--join {} --name tower", primary.join_token("")));
    wait_until("both to report", || {
        primary.status()["agents"].as_array().unwrap().iter().all(|agent| agent["slots"] == 4)
    });
    assert_eq!((&primary.pool("flash")["state"], primary.probes()), (&json!("unread"), 0));

    let run = primary.start("run plan.json");
    _ = ["mini", "tower"].map(|name| primary.await_mark(name));
    primary.await_reason("c", "pool flash is at its cap of 2");
    primary.mark("go");
    run.finish().exits(0);
    assert_eq!((repo.landed().len(), primary.probes()), (6, 1));
    assert!(!primary.dir.join("marks/seat-none").exists());
}

#[test]
fn a_failed_probe_stops_new_work_and_shows_everywhere_until_one_succeeds() {
    let (machine, repo) = Machine::with_builder("mark $AGB_TICKET; await go; write");
    machine.configure(&format!("{METERED}quota.interval = '1s'"));
    machine.plan("true", [ticket("tax", &[]), ticket("cart", &["tax"])]);
    machine.quota_is(90.0, from_now(3600));
    let (coordinator, _agent) = (machine.start_coordinator(), machine.start_agent());
    let run = machine.start("run plan.json");
    machine.await_mark("tax");

    machine.quota_does("echo signed out >&2; exit 3");
    coordinator.await_stderr(ALARM);
    assert_has(&machine.run("status").stdout, ALARM);
    assert_eq!(machine.pool("flash")["state"], "suspended");
    machine.mark("go");
    machine.await_reason(
        "cart",
        "quota telemetry unavailable from script: quota exited with status 3",
    );
    assert_eq!((repo.landed(), machine.marked("cart")), (vec!["tax".to_owned()], None));

    machine.quota_is(90.0, from_now(3600));
    run.finish().exits(0);
    assert_eq!(machine.status()["problems"], json!([]));
}

#[test]
fn with_no_first_reading_nothing_is_spent_and_the_command_says_why() {
    let (machine, _repo) = Machine::with_builder("mark called; write");
    machine.plan("true", [ticket("tax", &[])]);
    for (script, time_limit, cause) in [
        ("echo '{\"status\": \"SUCC'", "1m", "quota gave no quota report"),
        ("echo '[]'; echo '{}'", "1m", "the quota report has no 5-hour or weekly window"),
        ("true", "1m", "quota gave no quota report; it said nothing"),
        ("yes", "1m", "quota printed over 1 MiB"),
        ("sleep 600", "200ms", "quota did not finish in 200ms"),
    ] {
        machine.configure(&format!("{METERED}quota.probe_timeout = '{time_limit}'"));
        machine.quota_does(script);
        let why = format!("quota telemetry unavailable from script: {cause}");
        machine.run("run plan.json").refuses(&why);
        machine.run("probe 1").refuses(&why);
    }
    assert_has(&machine.run("status").stdout, ALARM);
    assert_eq!(machine.marked("called"), None);

    machine.configure(METERED);
    machine.quota_is(90.0, from_now(3600));
    machine.run("run plan.json").exits(0);
}

#[test]
fn an_installed_agy_brings_its_pools_and_one_report_sets_both_families() {
    let (machine, repo) = Machine::with_builder("");
    machine.configure_built_in("");
    let groups = json!([
        { "name": "Gemini 4", "buckets": [{ "window": "weekly", "remaining_fraction": 0.05 }] },
        { "name": "Anthropic and others", "buckets": [{ "window": "5h", "remaining_fraction": 0.3 }] },
    ]);
    let usage = json!({ "status": "SUCCESS", "command": { "data": { "groups": groups } } });
    let result =
        json!({ "event": "result", "result": { "status": "SUCCESS", "response": "Done." } });
    let build = format!("echo $AGB_POOL >tax.txt; echo '{result}'");
    machine.script("agy", &format!("if [ $2 = /usage ]; then echo '{usage}'; else {build}; fi"));
    machine.plan("true", [ticket("tax", &[])]);
    machine.run("run plan.json").exits(0);
    assert_eq!(repo.read("tax.txt"), "claude\n");
    let pools = machine.status()["pools"].as_array().unwrap().clone();
    let caps: Vec<_> =
        pools.iter().map(|pool| [&pool["name"], &pool["cap"], &pool["configuredCap"]]).collect();
    let expected =
        json!([["claude", 2, 4], ["gemini-flash", 0, 8], ["gemini-pro", 0, 4], ["gpt-oss", 2, 2]]);
    assert_eq!(json!(caps), expected);
}
