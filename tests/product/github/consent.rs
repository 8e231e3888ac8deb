//! Issues that need consent, or that have nothing to do.

use serde_json::json;

use super::Shop;
use crate::support::assert_has;
use crate::support::github::{OWNER, READY};

const NO_SCANS: &str = "projects.shop.dispatch = false\n";
const ADDS_WORKFLOW: &str = "mkdir -p .github/workflows; echo 'on: push' >.github/workflows/$AGB_TICKET.yml; echo Ask @owner.";

#[test]
fn a_burn_pushes_nothing_until_a_command_a_comment_or_a_label_allows_it() {
    let shop = Shop::new(ADDS_WORKFLOW, NO_SCANS);
    let Shop { github, machine, .. } = &shop;
    for body in
        ["", "", "", "Do not touch .github/workflows/4.yml", "Add `.github/workflows/5.yml`."]
    {
        github.hub().ready("Chore", body);
    }
    let report = machine.run("burn").json(0);
    let keys =
        |name: &str| Vec::from_iter(report[name].as_object().unwrap().keys().cloned()).join(" ");
    assert_eq!([keys("waiting"), keys("opened"), keys("failed")], ["1 2 3 4", "5", ""]);
    assert_eq!(github.repo.git("branch --list agb/*").trim(), "agb/issue-5");
    let mut hub = github.hub();
    for part in [
        "needs your consent",
        "workflows/1.yml, which",
        "    Ask @owner.",
        "    +on: push",
        "/agb allow",
        "the label `changes-gates` allows",
    ] {
        assert_has(hub.status_of(1), part);
    }
    assert_eq!(hub.issue(1).labels, [READY]);

    hub.comment(OWNER, 2, "/agb allow");
    hub.label(OWNER, 3, "changes-gates");
    hub.comment("outsider", 4, "/agb allow");
    drop(hub);
    assert_has(&machine.run("allow 1").exits(0).stdout, "with the next burn or scan");
    let report = machine.run("burn --merge").json(0);
    assert_eq!((&report["requests"], &report["merged"]), (&json!({}), &json!([])));
    assert_eq!(
        (report["opened"].as_object().unwrap().len(), &machine.why("4")["phase"]),
        (4, &json!("awaiting-consent"))
    );
    let hub = github.hub();
    assert_has(&hub.issue(hub.pull_for(2).unwrap()).body, &format!("`{OWNER}` allowed this"));
}

#[test]
fn a_fix_round_needs_consent_again_only_for_what_is_new() {
    let builder = "mkdir -p .github/workflows; marked more || echo a >.github/workflows/ci.yml
        marked more && echo b >.github/workflows/ci.yml; write $AGB_ATTEMPT";
    let mut shop = Shop::new(builder, "");
    let issue = shop.github.hub().ready("Chore", "");
    shop.start();
    let Shop { github, machine, .. } = &shop;
    machine.await_reason("1", "needs consent");
    let commit = machine.why("1")["evidence"]["commit"].clone();
    let allow = |commit| {
        machine
            .dashboard()
            .ask("POST /api/allow", &json!({ "ticket": "1", "commit": commit }).to_string())
    };
    assert_has(allow(json!("0".repeat(40))).body(), "is newer than that consent");
    assert_has(allow(commit).body(), "allowed 1");
    let pull = github.await_pull(issue);

    let head = github.hub().head_of(pull);
    github.hub().comment(OWNER, pull, "/agb fix Say more.");
    shop.await_push(pull, &head);
    let head = github.hub().head_of(pull);
    machine.mark("more");
    github.hub().comment(OWNER, pull, "/agb fix And more.");
    machine.await_reason("1", "needs consent");
    assert_eq!(github.hub().head_of(pull), head);
    assert_has(machine.dashboard().json("/api/diff?ticket=1").to_string(), "+b");
    github.hub().comment(OWNER, pull, "/agb allow");
    shop.await_push(pull, &head);
}

#[test]
fn work_that_is_done_already_is_handed_to_the_owner_and_stops_nothing() {
    let shop = Shop::new("echo 'TICKET-DONE: see README.md'", NO_SCANS);
    let Shop { github, machine, .. } = &shop;
    machine.script("planner", r#"[ $AGB_TICKET = 1 ] && echo 'TICKET-DONE: it repeats #2' || echo '{"design": "Do it."}'"#);
    (0..2).for_each(|_| _ = github.hub().ready("Work", ""));
    let report = machine.run("burn").json(0);
    assert_eq!(report["nothingToDo"], json!({ "1": "it repeats #2", "2": "see README.md" }));
    assert_eq!(
        json!([report["requests"], machine.why("2")["strikes"]]),
        json!([{ "flash": 3 }, 0])
    );
    assert_has(github.hub().status_of(2), "nothing to do:** `see README.md`");
    assert_eq!(github.hub().issue(2).labels, ["ready-for-human"]);
    assert_eq!(machine.run("burn").json(0)["requests"], json!({}));
}
