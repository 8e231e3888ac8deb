//! A plan's tickets that need consent, or that have nothing to do.

use serde_json::json;

use crate::support::{Machine, ONE_CHANCE, assert_has, builder_of, ticket, unscoped};

const ADDS_WORKFLOW: &str = "mkdir -p .github/workflows; echo 'on: push' >.github/workflows/ci.yml";

#[test]
fn the_builder_is_asked_once_and_the_allowed_change_lands_with_no_further_call() {
    let asked =
        format!(r#"mark prompt-$AGB_ROUND "$(cat)"; {ADDS_WORKFLOW}; echo CI was asked for."#);
    let undoes = format!("write; [ $AGB_ROUND = 1 ] && {{ {ADDS_WORKFLOW}; }} || rm -r .github");
    let rows = [["ci", &*asked, ""], ["undoes", &undoes, ""], ["after", "write", ""]];
    let (machine, repo) = Machine::with_builder(&builder_of(&rows));
    machine.script("tell", r#"mark $AGB_EVENT "$AGB_MESSAGE""#);
    machine.script("reviewer", r#"mark review "$(cat)"; echo '{"findings": []}'"#);
    machine.configure("notify.me = { command = ['tell'], events = ['parked'] }");
    machine.plan("true", [unscoped("ci", &[]), unscoped("undoes", &[]), ticket("after", &["ci"])]);

    let report = machine.run("run plan.json").json(2);
    let item = "changed .github/workflows/ci.yml, which is protected as a CI workflow";
    assert_eq!(
        report["waiting"],
        json!({ "ci": format!("needs consent: {item}"), "after": "waits for ci" })
    );
    assert_eq!((&report["failed"], repo.landed()), (&json!({}), vec!["undoes".to_owned()]));
    assert_has(machine.await_mark("prompt-2"), &format!("- {item}"));
    assert_has(machine.await_mark("review"), "CI was asked for.");
    let why = machine.why("ci");
    assert_eq!(
        json!([why["phase"], why["strikes"], why["evidence"]["reviews"]]),
        json!(["awaiting-consent", 0, 1])
    );
    for shown in
        [machine.run("why ci").exits(0).stdout.clone(), machine.await_mark("awaiting-consent")]
    {
        [item, "CI was asked for.", "+on: push", "agbctl allow ci"]
            .iter()
            .for_each(|part| assert_has(&shown, part));
    }
    assert_eq!(machine.run("run plan.json").json(2)["requests"], json!({}));

    let allowed = machine.run("allow undoes ci");
    assert_has(&allowed.exits(1).stderr, "ticket undoes is not awaiting consent");
    assert_has(&allowed.stdout, "allowed ci");
    assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({ "flash": 1 }));
    assert_eq!(repo.read(".github/workflows/ci.yml"), "on: push\n");
}

#[test]
fn finished_work_stands_if_its_builder_fails_or_gives_up_at_the_question() {
    let then =
        |script: &str| format!("[ $AGB_ROUND = 1 ] && {{ {ADDS_WORKFLOW}; exit; }}; {script}");
    let rows = [
        ["fails", &*then("write; exit 1"), ""],
        ["blocked", &then("echo 'TICKET-BLOCKED: I need it'"), ""],
    ];
    let (machine, _repo) = Machine::with_builder(&builder_of(&rows));
    machine.plan("true", rows.map(|[id, ..]| unscoped(id, &[])));
    machine.run("run plan.json").exits(2);
    for (id, reason) in [("fails", ""), ("blocked", "TICKET-BLOCKED: I need it")] {
        let why = machine.why(id);
        let consent = &why["evidence"]["consent"];
        assert_eq!(
            json!([why["phase"], why["attempts"], consent["reason"]]),
            json!(["awaiting-consent", 1, reason])
        );
        assert!(!consent["diff"].as_str().unwrap().contains("fails.txt"));
    }
}

#[test]
fn work_that_is_done_already_is_a_good_ending_unless_a_gate_or_a_diff_says_otherwise() {
    let says_done = "echo 'TICKET-DONE: README.md has it'";
    let rows = [["done", says_done, ""], ["after", &format!("write; {says_done}"), ""]];
    let (machine, repo) = Machine::with_builder(&builder_of(&rows));
    machine.configure(ONE_CHANCE);
    machine.plan("[ -e done.txt ]", [ticket("done", &[])]);
    assert_has(
        machine.run("run plan.json").json(2)["failed"].to_string(),
        "finds nothing to do, but the test gate failed",
    );

    machine.plan("true", [ticket("done", &[]), ticket("after", &["done"])]);
    let report = machine.run("run plan.json").json(0);
    assert_eq!(report["nothingToDo"], json!({ "done": "README.md has it" }));
    assert_eq!(
        (repo.landed(), &report["requests"]),
        (vec!["after".to_owned()], &json!({ "flash": 2 }))
    );
}
