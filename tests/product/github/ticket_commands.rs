//! Stopping, retrying and parking, from the tracker and from the command line.

use serde_json::json;

use super::Shop;
use crate::support::github::{OWNER, READY};
use crate::support::{ONE_CHANCE, assert_has, wait_until};

#[test]
fn closing_unlabelling_or_a_comment_ends_a_build_and_its_claim() {
    let mut shop = Shop::new("mark pid-$AGB_TICKET $$; await never", "");
    let issues = [(); 4].map(|()| shop.github.hub().ready("Work", ""));
    shop.start();
    let Shop { github, machine, .. } = &shop;
    github.await_state("the claims", |hub| {
        issues.iter().all(|issue| hub.has(*issue, "claimed:mini"))
    });

    let mut hub = github.hub();
    hub.close(1);
    hub.unlabel(OWNER, 2, READY);
    hub.comment("triager", 3, "Not now.\n\n/agb Cancel");
    hub.comment("outsider", 4, "/agb cancel");
    hub.comment(OWNER, 4, "> /agb cancel\n\nWho said that?");
    drop(hub);
    for (issue, why) in [(1, "was closed"), (2, "no longer labelled"), (3, "was cancelled")] {
        machine.await_exit_of(&machine.await_mark(&format!("pid-{issue}")));
        github.await_state("the claim to go", |hub| !hub.has(issue, "claimed:mini"));
        assert_has(github.hub().status_of(issue), why);
        assert_eq!(machine.why(&issue.to_string())["phase"], "cancelled");
    }
    assert_eq!(machine.why("4")["phase"], "building");
}

#[test]
fn an_issue_that_is_closed_between_scans_gets_no_pull_request() {
    let shop = Shop::new("await go; write", "");
    let issue = shop.github.hub().ready("Work", "");
    let burn = shop.machine.start("burn");
    shop.machine.await_mark("prompt-1");
    shop.github.hub().close(issue);
    shop.machine.mark("go");
    assert_eq!(burn.finish().json(2)["failed"], json!({ "1": "the issue was closed" }));
    assert_eq!(
        (shop.github.repo.git("branch --list agb/*"), shop.github.hub().has(1, "claimed:mini")),
        ("".into(), false)
    );
}

#[test]
fn a_retry_by_comment_reworks_the_pull_request_once_and_then_on_top_of_a_persons_commit() {
    let mut shop = Shop::new("write $AGB_ATTEMPT", "");
    let issue = shop.github.hub().ready("Work", "");
    shop.github.hub().comment(OWNER, issue, "/agb cancel");
    shop.start();
    let pull = shop.github.await_pull(issue);

    shop.github.hub().comment(OWNER, pull, "/agb retry");
    shop.github.await_state("the rework", |hub| hub.has(issue, "claimed:mini"));
    shop.restart_coordinator();
    let Shop { github, machine, checkout, .. } = &shop;
    assert_eq!(github.await_pull(issue), pull);
    shop.await_scan();
    let why = machine.why("1");
    assert_eq!(
        (&why["attempts"], github.repo.git("show agb/issue-1:1.txt")),
        (&json!(2), "2".into())
    );
    assert_eq!(why["history"].to_string().matches("owner asks for a retry").count(), 1);

    checkout.git("pull copy agb/issue-1");
    checkout.write("1.txt", "By hand.");
    checkout.git("commit --all --amend --no-edit");
    checkout.git("push --force copy HEAD:agb/issue-1");
    let by_hand = github.hub().head_of(pull);
    shop.await_scan();
    assert_has(&machine.run("retry 1").exits(0).stdout, "1 starts afresh");
    shop.await_push(pull, &by_hand);
    assert_eq!(github.repo.git("rev-parse agb/issue-1^"), by_hand);
}

#[test]
fn a_failing_issue_backs_off_is_parked_with_its_work_and_starts_afresh() {
    let settings = "pipeline.rounds = 1\nprojects.shop.gate.test = '[ ! -e 1.txt ]'\n";
    let mut shop = Shop::new("write", settings);
    let issue = shop.github.hub().ready("Work", "");
    shop.start();
    let Shop { github, machine, .. } = &shop;
    machine.await_reason("1", "after a failure: the test gate failed");
    github.await_state("the cause, and no claim", |hub| {
        hub.status_of(issue).contains("strike 1 of 3") && hub.issue(issue).labels == [READY]
    });

    machine.configure(
        &github.settings(&format!(
            "{settings}pipeline.backoff = '10ms'\nprojects.shop.max_open_prs = 9"
        )),
    );
    shop.await_status("scanner", r#""maxOpenPrs":9"#);
    shop.await_scan();
    let restarts: [&dyn Fn(); 3] = [
        &|| _ = machine.run("retry shop#1").exits(0),
        &|| github.hub().label(OWNER, issue, READY),
        &|| github.hub().comment(OWNER, issue, "/agb retry"),
    ];
    for (restart, attempts) in restarts.iter().zip([4, 7, 10]) {
        restart();
        wait_until("three more strikes", || {
            let why = machine.why("1");
            (&why["phase"], &why["attempts"]) == (&json!("parked"), &json!(attempts))
        });
        let work = machine.why("1")["keptWork"]["ref"].as_str().unwrap().to_owned();
        github.await_state("parking", |hub| {
            hub.issue(issue).labels == ["ready-for-human"] && hub.status_of(issue).contains(&work)
        });
    }
    assert_has(github.hub().status_of(issue), "needs a person:** `` the test gate failed");
}

#[test]
fn one_failure_on_three_issues_trips_the_breaker_until_it_is_cleared() {
    let mut shop = Shop::new("marked mended && write", &format!("{ONE_CHANCE}agent.slots = 1"));
    let issues = [(); 4].map(|()| shop.github.hub().ready("Work", ""));
    shop.start();
    let Shop { github, machine, .. } = &shop;
    let status = shop.await_status("problems", "builder-failed on #1, #2, #3");
    assert_eq!((&status["health"], machine.marked("prompt-4")), (&json!("red"), None));
    assert_eq!(machine.run("breaker status --json").json(0)["tripped"], true);
    assert_has(&machine.run("breaker status").exits(0).stdout, "acme/shop: tripped");

    machine.mark("mended");
    assert_has(&machine.run("breaker clear").exits(0).stdout, "cleared the breaker of acme/shop");
    github.await_pull(issues[3]);
    assert_eq!(machine.status()["health"], "green");
}

#[test]
fn a_host_that_the_owner_adds_as_why_says_is_reached_with_no_restart() {
    if !crate::support::landlock::has_landlock() {
        return;
    }
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let mut shop = Shop::new(&format!("git ls-remote git://{address}/; write $AGB_ATTEMPT"), "");
    let pull = shop.propose();
    let line = format!(r#"hosts = ["{address}"]"#);
    let advice = format!("under [projects.shop] in agb.toml: {line}");
    assert_has(shop.machine.run("why 1").stdout, &advice);

    // The cap shows when the file has been read.
    shop.machine
        .configure(&shop.github.settings(&format!("projects.shop.{line}\npools.flash.cap = 7")));
    wait_until("the new settings", || shop.machine.pool("flash")["cap"] == 7);
    shop.github.hub().comment(OWNER, pull, "/agb retry");
    server.set_nonblocking(true).unwrap();
    wait_until("the builder to connect", || server.accept().is_ok());
}
