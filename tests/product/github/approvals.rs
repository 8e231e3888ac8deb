//! What exactly an approval covers, and how agb reports a diff that it did not check.

use serde_json::json;

use super::Shop;
use crate::support::assert_has;
use crate::support::github::OWNER;

const CHANGED: &str = "has changed since it was approved";

/// The base's latest commit has a secret.
fn shop_with_secret(settings: &str) -> Shop {
    let shop = Shop::new("write", settings);
    shop.push("secret.txt", "hunter2");
    shop
}

fn drop_secret(shop: &Shop) {
    shop.checkout.git("push --force copy main~:trunk");
}

fn files_on_base(shop: &Shop) -> String {
    shop.github.repo.git("ls-tree --name-only trunk")
}

#[test]
fn an_approved_pull_request_does_not_bring_back_what_the_base_has_dropped() {
    let mut shop = shop_with_secret("");
    shop.github.hub().gate.required = Some("ci");
    let pull = shop.propose();
    shop.github.hub().review(OWNER, pull, "APPROVED", "");
    shop.machine.run("approve 1").exits(0);
    shop.await_scan();
    let seen = shop.machine.why("1")["pull"].clone();

    drop_secret(&shop);
    shop.github.hub().check("agb/issue-1", "ci", Some("success"));
    shop.machine.await_reason("1", CHANGED);
    shop.restart_coordinator();
    shop.await_scan();
    let Shop { github, machine, .. } = &shop;
    assert_has(machine.await_reason("1", CHANGED), "agb has not checked its head");
    let dashboard = machine.dashboard();
    assert_has(dashboard.json("/api/diff?ticket=1").to_string(), "+hunter2");
    let stale = json!({ "ticket": "1", "head": seen["head"], "base": seen["base"] });
    assert_eq!(dashboard.ask("POST /api/approve", &stale.to_string()).status(), 409);
    assert_eq!(files_on_base(&shop), "README.md");

    let head = github.hub().head_of(pull);
    machine.run("retry 1").exits(0);
    shop.await_push(pull, &head);
    github.hub().check("agb/issue-1", "ci", Some("success"));
    github.hub().review(OWNER, pull, "APPROVED", "");
    machine.await_reason("1", "merged as");
    assert_eq!(files_on_base(&shop), "1.txt\nREADME.md");
}

#[test]
fn nor_does_one_that_no_scan_has_seen_since() {
    let mut shop = shop_with_secret("coordinator.scan_interval = '1h'");
    shop.propose();
    shop.machine.await_reason("1", "waits for approval");
    drop_secret(&shop);
    shop.machine.run("approve 1").exits(0);
    shop.machine.await_reason("1", CHANGED);
    assert_eq!(files_on_base(&shop), "README.md");

    // Whoever approves the diff as it is now gets what they have approved.
    shop.machine.run("approve 1").exits(0);
    shop.machine.await_reason("1", "merged as");
    assert_eq!(files_on_base(&shop), "1.txt\nREADME.md\nsecret.txt");
}

#[test]
fn an_approval_against_another_branch_does_not_count_for_the_base() {
    let mut shop = Shop::new("write", "");
    let pull = shop.propose();
    let Shop { github, machine, checkout, .. } = &shop;
    checkout.git("push copy main:other");
    github.hub().retarget(pull, "other");
    machine.await_reason("1", "it is against other");
    github.hub().review(OWNER, pull, "APPROVED", "");
    github.hub().retarget(pull, "trunk");
    machine.await_reason("1", CHANGED);
    assert_eq!(files_on_base(&shop), "README.md");
}

#[test]
fn a_head_that_somebody_else_pushed_is_marked_everywhere_until_it_is_gone() {
    let mut shop = Shop::new("write", "");
    let pull = shop.propose();
    let Shop { github, machine, checkout, .. } = &shop;
    let (own, description) = (github.hub().head_of(pull), || github.hub().issue(pull).body.clone());
    let plain = description();
    assert_has(&plain, &format!("This is of commit {own}"));

    checkout.git("pull copy agb/issue-1");
    checkout.commit("more.txt", "By hand.");
    checkout.git("push copy HEAD:agb/issue-1");
    let head = checkout.git("rev-parse HEAD");
    github.await_state("both warnings", |hub| {
        hub.issue(pull).body.contains(&format!("has not checked this head,** {head}"))
            && hub.status_of(1).contains(&format!("has not checked its head,** {head}"))
    });
    let marks = || {
        let why = machine.why("1");
        json!([why["pull"]["isUnchecked"], why["evidence"]["isOutdated"]])
    };
    assert_eq!(marks(), json!([true, true]));
    assert_has(&machine.run("why 1").stdout, "the pull request has changed since");
    assert!(description().starts_with("Closes #1\n"));

    checkout.git("push --force copy HEAD~:agb/issue-1");
    github.await_state("no warning", |hub| {
        hub.issue(pull).body == plain && !hub.status_of(1).contains("has not checked")
    });
    assert_eq!(marks(), json!([false, false]));
}

#[test]
fn what_a_stale_page_asks_for_is_refused() {
    let builder = "[ $AGB_ATTEMPT != 1 ] && write || echo 'TICKET-BLOCKED: not yet'";
    let mut shop = Shop::new(builder, "pipeline.strikes = 1");
    shop.github.hub().ready("Work", "");
    shop.start();
    let Shop { github, machine, .. } = &shop;
    github.await_state("the parking", |hub| hub.has(1, "ready-for-human"));
    let (dashboard, since) = (machine.dashboard(), machine.why("1")["since"].clone());
    let ask = |action: &str, body: serde_json::Value| {
        dashboard.ask(&format!("POST /api/{action}"), &body.to_string()).status()
    };
    let retry = json!({ "ticket": "1", "since": since });
    assert_eq!(ask("retry", retry.clone()), 200);
    github.await_pull(1);
    assert_eq!(ask("retry", retry.clone()), 409);

    machine.run("approve 1").exits(0);
    machine.await_reason("1", "merged as");
    assert_eq!(ask("retry", retry), 409);
    for action in ["retry", "approve", "answer"] {
        assert_eq!(ask(action, json!({ "ticket": "1", "text": "Yes." })), 409, "{action}");
    }
    machine.run("retry 1").refuses("it has merged");
    shop.await_scan();
    let why = machine.why("1");
    assert_eq!(json!([why["phase"], why["attempts"]]), json!(["merged", 2]));
}
