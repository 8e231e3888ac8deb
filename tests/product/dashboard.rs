//! The dashboard's port: who gets in, and what it serves. The peer tests have the page in a browser.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Dashboard, Machine, assert_has, ticket, wait_for, wait_until};

#[test]
fn only_the_token_opens_it_and_only_under_its_own_names() {
    let machine = Machine::new();
    machine.configure("coordinator.dashboard_hosts = ['mini.example']");
    let _coordinator = machine.start_coordinator();
    let page = machine.dashboard();
    let opened = page.send(&format!("GET /?token={}", page.token), &[], "");
    assert_has(opened.headers()["content-security-policy"].to_str().unwrap(), "default-src 'none'");
    let cookie = opened.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    assert!(!cookie.contains(&page.token));

    let bearer = format!("Bearer {}", page.token);
    let (token, cookie) = (("authorization", bearer.as_str()), ("cookie", cookie));
    let pause = "POST /api/pause";
    for (line, headers, status) in [
        ("GET /healthz", &[][..], 200),
        ("GET /", &[], 401),
        ("GET /app.js", &[], 401),
        ("GET /metrics", &[], 401),
        ("GET /nothing", &[], 401),
        ("GET /api/status?token=", &[("authorization", "Bearer ")], 401),
        (&format!("GET /metrics?token={}", page.token), &[], 200),
        ("GET /app.js", &[cookie], 200),
        ("GET /api/status", &[cookie], 401),
        (pause, &[cookie], 401),
        (&format!("{pause}?token={}", page.token), &[], 401),
        (pause, &[token, ("origin", "http://other.example")], 403),
        (pause, &[token, ("origin", "null")], 403),
        (pause, &[token, ("sec-fetch-site", "same-site")], 403),
        ("GET /api/pause", &[token], 405),
        ("GET /api/status", &[token, ("host", "rebound.example:3333")], 403),
        ("GET /api/status", &[token, ("host", "127.0.0.1.rebound.example")], 403),
        ("GET /api/status", &[token, ("host", "Mini.example")], 200),
        ("GET /api/status", &[token, ("host", "[::1]:3333")], 200),
    ] {
        assert_eq!(
            page.send(line, headers, r#"{"paused": true}"#).status(),
            status,
            "{line} {headers:?}"
        );
    }
    assert_eq!(machine.status()["coordinator"]["state"], "ACTIVE");
    let own = format!("http://{}", page.address);
    assert_eq!(page.send(pause, &[token, ("origin", &own)], r#"{"paused": true}"#).status(), 200);
    assert_eq!(machine.status()["coordinator"]["state"], "PAUSED");
    let refused = page.ask("POST /api/retry", r#"{"ticket": "tax"}"#);
    assert_eq!(refused.status(), 404);
    assert_has(refused.body(), "there is no ticket");
}

fn updates(page: &Dashboard, more: &str) -> impl Iterator<Item = Value> {
    let mut stream = page.connect();
    write!(stream, "GET /api/live?token={}{more} HTTP/1.0\r\nHost: localhost\r\n\r\n", page.token)
        .unwrap();
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
}

#[test]
fn a_token_outlasts_a_restart_and_a_new_one_cuts_off_the_old() {
    let machine = Machine::new();
    machine.run("dashboard").refuses("no coordinator is running");
    let coordinator = machine.start_coordinator();
    let token = machine.dashboard().token;
    assert!(!coordinator.stop(Signal::TERM).stderr.contains(&token));
    let _coordinator = machine.start_coordinator();
    let old = machine.dashboard();
    assert_eq!(old.token, token);

    let mut stream = updates(&old, "");
    assert_eq!(stream.next().unwrap()["status"]["health"], "green");
    machine.run("dashboard --new-token").exits(0);
    assert!(stream.take(100).count() < 100);
    assert_eq!(old.ask("GET /api/status", "").status(), 401);
    assert_eq!(machine.dashboard().ask("GET /api/status", "").status(), 200);
}

#[test]
fn it_follows_its_setting_and_says_when_its_port_is_taken() {
    let (machine, taken) = (Machine::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    machine.configure(&format!("coordinator.dashboard = '{}'", taken.local_addr().unwrap()));
    let _coordinator = machine.start_coordinator();
    machine.run("dashboard").refuses("could not listen on");
    wait_until("the problem", || machine.status()["health"] == "yellow");
    machine.configure("coordinator.dashboard = 'off'");
    wait_until("the problem to go", || machine.status()["health"] == "green");
    machine.run("dashboard").refuses("the dashboard is off; remove");
}

#[test]
fn a_failing_background_loop_turns_the_health_red() {
    let machine = Machine::new();
    machine.configure("coordinator.webhook = '127.0.0.1:0'");
    let _coordinator = machine.start_coordinator();
    wait_until("red", || machine.status()["health"] == "red");
    assert_has(machine.dashboard().ask("GET /metrics", "").body(), "agb_health{colour=\"red\"} 1");
}

#[test]
fn an_embedded_run_serves_the_status_its_changes_logs_diffs_and_leases() {
    let (machine, _repo) = Machine::with_builder("echo on $AGB_TICKET; await $AGB_TICKET; write");
    machine.plan("true", [ticket("tax", &[]), ticket("cart", &["tax"]), ticket("ui", &["cart"])]);
    let run = machine.start("run plan.json");
    machine.await_reason("tax", "round 1");
    let page = machine.dashboard();
    let mut stream = updates(&page, "");
    let first = stream.next().unwrap();
    assert_eq!(first["tickets"], machine.status()["tickets"]);
    assert_eq!(first["tickets"][1]["after"], json!([first["order"][0]]));

    machine.mark("tax");
    for update in stream.by_ref() {
        let changed = update["tickets"].as_array().unwrap();
        assert!(
            update["order"].is_null() && changed.iter().all(|ticket| ticket["id"] != "ui"),
            "{update}"
        );
        if changed.iter().any(|ticket| ticket["id"] == "cart" && ticket["stage"] == "build") {
            break;
        }
    }
    let log = updates(&page, "&log=tax").next().unwrap()["log"]["data"].take();
    let log = BASE64_STANDARD.decode(log.as_str().unwrap()).unwrap();
    assert_has(String::from_utf8(log).unwrap(), "on tax\n");
    assert_has(page.json("/api/diff?ticket=tax")["files"][0]["patch"].as_str().unwrap(), "+tax\n");
    let leases = page.json("/api/timeline?periodMs=3600000")["leases"].take();
    let ends = leases
        .as_array()
        .unwrap()
        .iter()
        .filter(|attempt| attempt["task"] == "build")
        .map(|attempt| &attempt["ending"]);
    assert_eq!(json!(ends.collect::<Vec<_>>()), json!(["released", null]));
    assert_eq!(page.json("/api/timeline?periodMs=0")["leases"].as_array().unwrap().len(), 1);

    let metrics = page.ask("GET /metrics", "").into_body();
    for line in [
        "agb_tickets{phase=\"building\"} 1",
        "agb_tickets_landed_total 1",
        "agb_agent_slots{agent=\"mini\"} 4",
    ] {
        assert_has(&metrics, line);
    }
    assert!(!metrics.contains("cart"));
    ["cart", "ui"].into_iter().for_each(|name| machine.mark(name));
    run.finish().exits(0);
    let ending: Vec<_> = stream.collect();
    let status = ending.iter().rfind(|update| update["status"].is_object()).unwrap();
    assert_eq!(status["status"]["runs"][0]["state"], "finished");
    assert_eq!(ending.last().unwrap()["isLast"], true);
}

#[test]
fn the_demo_can_be_watched_and_stays_until_it_is_interrupted() {
    let machine = Machine::new();
    machine.script("sleep", "");
    let demo = machine.start("demo --dashboard");
    demo.await_stderr("stays until");
    let url = wait_for("its address", || {
        Some(demo.stderr().split_once("Watch it at ")?.1.lines().next()?.to_owned())
    });
    assert_eq!(Dashboard::at(&url).json("/api/status")["runs"][0]["delivered"], 3);
    demo.stop(Signal::INT).exits(0);
    assert_eq!(std::fs::read_dir(machine.dir.join("tmp")).unwrap().count(), 0);
    assert_eq!(machine.folders_outside("").len(), 0);
}
