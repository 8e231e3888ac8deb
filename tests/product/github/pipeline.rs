//! From a label to a pull request, and looking at the queue.

use std::time::Duration;

use serde_json::json;

use super::Shop;
use crate::support::github::{OWNER, READY, TOKEN};
use crate::support::{assert_has, wait_until};

#[test]
fn a_labelled_issue_is_claimed_built_and_proposed_in_five_paced_writes() {
    let mut shop = Shop::new("await go; write", "");
    shop.start();
    let Shop { github, machine, .. } = &shop;
    let issue = github.hub().ready("Add tax", "Eight percent.");
    github.await_state("the claim", |hub| hub.has(issue, "claimed:mini"));
    let run = machine.why("1")["runId"].as_str().unwrap().to_owned();
    ["building this** on `mini`", &run]
        .iter()
        .for_each(|part| assert_has(github.hub().status_of(issue), part));
    assert_has(&machine.run("frontier").exits(0).stdout, "it is claimed by mini");

    machine.mark("go");
    let pull = github.await_pull(issue);
    let hub = github.hub();
    assert_eq!(hub.issue(pull).pull.as_ref().unwrap().base, "trunk");
    assert!(hub.issue(pull).body.starts_with("Closes #1\n\n<!-- agb:summary"));
    for command in ["retry", "cancel", "fix", "approve"] {
        assert_has(&hub.issue(pull).body, &format!("`/agb {command}`"));
    }
    assert_has(hub.status_of(issue), "/acme/shop/pull/2");
    assert_eq!(hub.issue(issue).labels, [READY]);
    let times: Vec<_> = hub.writes().map(|write| write.at).collect();
    assert_eq!(times.len(), 5);
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_secs(1)));
    assert!(hub.log.iter().all(|exchange| !exchange.url.contains(TOKEN)));
    drop(hub);

    assert_eq!(github.repo.git("show agb/issue-1:1.txt"), "1");
    assert!(shop.daemons.iter().all(|daemon| !daemon.stderr().contains(TOKEN)));
    let scanner = machine.run("scanner status --json").json(0);
    assert_eq!(
        (&scanner["state"], &scanner["projects"][0]["openPrs"]),
        (&json!("running"), &json!(1))
    );
    assert!(scanner["heartbeatAt"].is_string());
    assert_has(&machine.run("scanner status").exits(0).stdout, "#1: ready");
}

#[test]
fn an_issue_starts_when_its_blockers_close_and_waiting_costs_no_quota() {
    let mut shop = Shop::new("write \"$(cat *.txt)+\"", "");
    let mut hub = shop.github.hub();
    let (first, unlabelled) = (hub.ready("First", ""), hub.open(OWNER, "By hand", ""));
    let second = hub.open("outsider", "Second", "## Blocked by\n- #1");
    hub.label("triager", second, "Ready-For-Agent");
    hub.link(second, unlabelled);
    drop(hub);
    shop.start();
    let Shop { github, machine, .. } = &shop;
    let pull = github.await_pull(first);
    assert_eq!(machine.why("3")["reason"], "waits for #1, #2");

    wait_until("scans that cost nothing", || {
        let remaining = github.hub().remaining;
        (0..3).for_each(|_| shop.await_scan());
        github.hub().remaining == remaining
    });
    github.hub().merge(pull);
    machine.await_reason("1", "merged as");
    assert_eq!(machine.why("3")["reason"], "waits for #2");
    github.hub().close(unlabelled);
    github.await_pull(second);
    assert_eq!(github.repo.git("show agb/issue-3:3.txt"), "++");
}

#[test]
fn a_dry_run_says_what_would_start_where_and_writes_nothing() {
    let mut shop = Shop::new("write", "coordinator.scan_interval = '1h'\nagent.slots = 1");
    shop.start();
    shop.machine.await_heartbeat();
    shop.machine.run("scan").exits(0);
    let Shop { github, machine, .. } = &shop;
    let mut hub = github.hub();
    let [_, urgent, _] = ["", "", "Blocked by #1"].map(|body| hub.ready("Work", body));
    hub.label(OWNER, urgent, "Priority:P0");
    drop(hub);

    let preview = machine.run("scan --dry-run --json").json(0);
    let rows = preview["tickets"].as_array().unwrap().iter();
    assert_eq!(
        rows.map(|row| json!([row["number"], row["agent"], row["reason"]])).collect::<Vec<_>>(),
        [
            json!([2, "mini", "would start on mini"]),
            json!([1, null, "no slot is free on mini, of 1"]),
            json!([3, null, "waits for #1"]),
        ]
    );
    let requests = github.hub().log.len();
    let status = machine.status();
    assert_eq!((&status["tickets"], &status["lastSeq"]), (&json!([]), &json!(0)));
    let hub = github.hub();
    assert_eq!((hub.writes().count(), hub.log.len()), (0, requests));
}

#[test]
fn status_says_when_dispatch_is_off_or_too_many_pull_requests_wait() {
    let mut shop = Shop::new("write", "projects.shop.dispatch = false");
    let [first, second] = [(); 2].map(|()| shop.github.hub().ready("Work", ""));
    shop.start();
    let Shop { github, machine, .. } = &shop;
    let status = shop.await_status("notices", "acme/shop has 2 ready issues, but dispatch is off");
    assert_eq!((&status["health"], github.hub().writes().count()), (&json!("green"), 0));

    machine.configure(&github.settings("projects.shop.max_open_prs = 1"));
    let pull = github.await_pull(first);
    assert_has(&machine.run("status").exits(0).stdout, "has reached its max_open_prs of 1");
    assert_eq!(machine.why("2")["attempts"], 0);

    // A pull request that the owner turns down is not made again.
    github.hub().close(pull);
    github.await_pull(second);
    github.await_state("parking", |hub| hub.issue(first).labels == ["ready-for-human"]);
    assert_has(github.hub().status_of(first), "closed without being merged");
}

#[test]
fn with_no_daemon_a_scan_builds_what_is_ready_on_every_page_and_ends() {
    let shop = Shop::new("write", "projects.shop.max_stack_depth = 0");
    let Shop { github, machine, .. } = &shop;
    let oldest = github.hub().ready("Work", "");
    (0..110).for_each(|_| _ = github.hub().ready("Later", "Blocked by #1"));
    let frontier = machine.run("frontier --json").json(0);
    assert_eq!(frontier["tickets"].as_array().unwrap().len(), 111);
    assert_has(&machine.run("scan --dry-run").exits(0).stdout, "no agent is online");

    assert_has(&machine.run("scan").exits(0).stdout, "100 blocked, 1 ready, 10 unread");
    assert_has(github.hub().status_of(oldest), "has opened");
    assert_eq!(
        (github.hub().writes().count(), &machine.status()["coordinator"]),
        (5, &json!(null))
    );
}
