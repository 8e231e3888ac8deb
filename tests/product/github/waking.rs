//! What triggers a scan, and what keeps it from happening.

use std::net::TcpListener;

use ring::hmac;

use super::Shop;
use crate::support::{assert_has, wait_for};

const NO_INTERVAL: &str = "coordinator.scan_interval = '1h'\n";

#[test]
fn only_a_signed_webhook_wakes_a_scan() {
    let mut shop = Shop::new("write", &format!("{NO_INTERVAL}coordinator.webhook = '127.0.0.1:0'"));
    shop.start();
    shop.await_status("problems", "does not set AGB_WEBHOOK_SECRET");

    shop.machine.env.insert("AGB_WEBHOOK_SECRET", "a shared secret".into());
    shop.restart_coordinator();
    let address = wait_for("the webhook's address", || {
        let log = shop.daemons[0].stderr();
        Some(log.split_once("the webhook listens on ")?.1.split_once('\n')?.0.to_owned())
    });
    shop.machine.run("scan").exits(0);
    let issue = shop.github.hub().ready("Work", "");

    let http: ureq::Agent =
        ureq::Agent::config_builder().http_status_as_error(false).build().into();
    let send = |secret: &str, signed: &str| {
        let tag =
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), signed.as_bytes());
        let request = http.post(format!("http://{address}/"));
        let request = request.header("X-Hub-Signature-256", format!("sha256={}", hex::encode(tag)));
        request.send("{}").unwrap().status().as_u16()
    };
    assert_eq!([send("a guess", "{}"), send("a shared secret", "[]")], [401; 2]);
    assert_eq!(http.post(format!("http://{address}/")).send("{}").unwrap().status(), 401);
    assert!(!shop.machine.run("scanner status --json").exits(0).stdout.contains("webhook"));
    assert_eq!(send("a shared secret", "{}"), 202);
    shop.github.await_pull(issue);
    assert_has(&shop.machine.run("scanner status").exits(0).stdout, "(webhook): 1 ready");
}

#[test]
fn a_paused_scanner_starts_nothing_until_it_is_resumed() {
    let mut shop = Shop::new("write", NO_INTERVAL);
    shop.machine.run("scanner pause").exits(0);
    let issue = shop.github.hub().ready("Work", "");
    shop.start();
    let Shop { github, machine, .. } = &shop;
    shop.await_status("notices", "the scanner is paused");
    assert_eq!(github.hub().log.len(), 0);
    machine.run("scan").exits(0);
    machine.await_reason("1", "the scanner is paused");
    machine.run("scanner resume").exits(0);
    github.await_pull(issue);
}

#[test]
fn the_heartbeat_goes_on_while_a_forge_says_nothing() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let api_url = format!("projects.shop.api_url = 'http://{}'", silent.local_addr().unwrap());
    let shop = Shop::new("", &format!("{api_url}\ncoordinator.lease_ttl = '1s'"));
    let _coordinator = shop.machine.start_coordinator();
    let _request = silent.accept().unwrap();
    let scanner = || shop.machine.run("scanner status --json").json(0);
    let first = scanner();
    let later = wait_for("a heartbeat", || {
        Some(scanner()).filter(|scanner| scanner["heartbeatAt"] != first["heartbeatAt"])
    });
    assert_eq!(later["projects"][0]["scanning"], true);
}
