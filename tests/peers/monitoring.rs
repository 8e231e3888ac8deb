//! The metrics and the alert rules in Prometheus, and notifications in ntfy.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::provided;
use crate::support::github::GitHub;
use crate::support::{METERED, Machine, ONE_CHANCE, Running, assert_has, from_now, wait_for};

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/alerts.yml");

fn get(url: &str) -> Option<String> {
    ureq::get(url).call().ok()?.body_mut().read_to_string().ok()
}

#[test]
fn a_tripped_breaker_reaches_a_phone_and_fires_an_alert() {
    let (mut machine, checkout) = Machine::with_builder("[ $AGB_TICKET = 1 ] && write");
    let github = GitHub::start(&mut machine, &checkout);
    // No other test in this network namespace uses these ports.
    let ntfy = "127.0.0.1:2586";
    let prometheus = "127.0.0.1:9090";
    let _ntfy = Running::start(machine.command(provided("AGB_TEST_NTFY")).args([
        "serve",
        "--listen-http",
        ntfy,
        // Without this, the test's polling would use up the requests that agb needs.
        "--visitor-request-limit-exempt-hosts",
        "127.0.0.1",
    ]));
    let phone = format!("notify.phone = {{ url = 'http://{ntfy}/agb', format = 'ntfy' }}");
    machine.configure(&github.settings(&format!("{ONE_CHANCE}{METERED}{phone}")));
    machine.quota_is(80.0, from_now(3600));
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    github.hub().ready("Prix en €", "");
    let pull = github.await_pull(1);
    (0..3).for_each(|_| _ = github.hub().ready("Work", ""));

    let received = wait_for("the breaker's news", || {
        get(&format!("http://{ntfy}/agb/json?poll=1"))
            .filter(|message| message.contains("breaker has tripped"))
    });
    let first: Value = serde_json::from_str(received.lines().next().unwrap()).unwrap();
    assert_eq!(first["title"], "acme/shop#1 is ready for review");
    assert_has(first["message"].as_str().unwrap(), "Prix en €");
    assert_has(first["click"].as_str().unwrap(), &format!("/pull/{pull}"));
    assert_has(received, "is parked");

    let page = machine.dashboard();
    let tools = provided("AGB_TEST_PROMETHEUS");
    let metrics = page.ask("GET /metrics", "").into_body();
    let rules = std::fs::read_to_string(RULES).unwrap();
    let words = rules.split(|c: char| !c.is_alphanumeric() && c != '_');
    words
        // This fleet has no standby.
        .filter(|metric| metric.starts_with("agb_") && *metric != "agb_standby_ready")
        .for_each(|name| assert_has(&metrics, &format!("# TYPE {name} ")));
    let promtool = |args: &[&str], input: Stdio| {
        let done =
            machine.command(tools.join("promtool")).args(args).stdin(input).output().unwrap();
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    };
    promtool(&["check", "rules", RULES], Stdio::null());
    promtool(
        &["check", "metrics"],
        std::fs::File::open(machine.write("metrics", metrics)).unwrap().into(),
    );

    let job = json!({
        "job_name": "agb",
        "authorization": { "credentials_file": machine.dir.join("agb/coordinator/dashboard-token") },
        "static_configs": [{ "targets": [page.address] }],
    });
    let global = json!({ "scrape_interval": "1s", "evaluation_interval": "1s" });
    machine.write(
        "prometheus.yml",
        json!({ "global": global, "rule_files": [RULES], "scrape_configs": [job] }).to_string(),
    );
    let _prometheus = Running::start(machine.command(tools.join("prometheus")).args([
        "--web.listen-address",
        prometheus,
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
    ]));
    wait_for("the alert", || {
        get(&format!("http://{prometheus}/api/v1/alerts"))
            .filter(|message| message.contains("has paused acme/shop"))
    });
}
