//! Running a plan: order, strikes and resuming.

use serde_json::json;

use crate::support::{Machine, assert_has, ticket};

#[test]
fn tickets_land_in_order_as_one_commit_each_under_the_owners_name() {
    let (machine, repo) = Machine::with_builder(r#"write "$(git ls-files '*.txt')""#);
    let mut tax = ticket("tax", &[]);
    tax["edges"] = json!([{ "to": "cart" }]);
    machine.plan("true", [ticket("ui", &["cart"]), ticket("cart", &[]), tax]);

    let report = machine.run("run plan.json").json(0);
    assert_eq!(report["merged"].as_array().unwrap().len(), 3);
    assert_eq!((&report["failed"], &report["requests"]), (&json!({}), &json!({ "flash": 3 })));
    assert_eq!(repo.landed(), ["tax", "cart", "ui"]);
    assert_eq!(repo.read("ui.txt"), "cart.txt\ntax.txt\n");
    assert_eq!(
        repo.git("log -1 --format='%an %ae, %cn'"),
        "The Owner owner@example.invalid, The Owner"
    );
    repo.assert_clean();
    assert_eq!(repo.git("for-each-ref --format=%(refname)"), "refs/heads/main");
}

#[test]
fn a_free_slot_is_refilled_while_other_work_goes_on() {
    let (machine, repo) =
        Machine::with_builder("[ $AGB_TICKET != slow ] || await last; mark $AGB_TICKET; write");
    machine.configure("agent.slots = 2");
    machine.plan("true", [ticket("slow", &[]), ticket("first", &[]), ticket("last", &["first"])]);
    machine.run("run plan.json").exits(0);
    assert_eq!(repo.landed()[0], "first");
}

#[test]
fn a_plans_cap_limits_its_calls() {
    let (machine, _repo) = Machine::with_builder("await go; write");
    let tickets = [ticket("a", &[]), ticket("b", &[])];
    let plan = json!({ "repo": "shop", "gate": { "build": "true" }, "caps": { "flash": 1 }, "tickets": tickets });
    machine.write("plan.json", plan.to_string());
    let run = machine.start("run plan.json");
    machine.await_reason("b", "the plan caps pool flash at 1");
    assert_eq!(machine.run("pool status --json").json(0)["pools"][0]["inUse"], 1);
    machine.mark("go");
    run.finish().exits(0);
}

#[test]
fn each_kind_of_rejection_goes_back_to_the_builder_with_its_evidence() {
    let (machine, repo) = Machine::with_builder(
        r#"mark prompt-$AGB_ROUND "$(cat)"
        case $AGB_ROUND in
        2) write; echo x >stray.md ;;
        3) rm stray.md; echo x >README.md ;;
        4) git restore --staged --worktree README.md; write wrong ;;
        5) write right ;;
        esac"#,
    );
    machine.configure("pipeline.rounds = 5");
    let mut tax = ticket("tax", &[]);
    (tax["scope"], tax["rails"]) = (json!(["tax.txt", "README.md"]), json!(["README.md"]));
    machine.plan(r#"echo "found $(cat tax.txt)"; [ "$(cat tax.txt)" = right ]"#, [tax]);

    assert_eq!(machine.run("run plan.json").json(0)["requests"]["flash"], 5);
    let expected = [
        "Write tax.",
        "changed nothing",
        "outside its scope: stray.md",
        "inside its rails: README.md",
        "found wrong",
    ];
    for (round, part) in (1..).zip(expected) {
        assert_has(machine.await_mark(&format!("prompt-{round}")), part);
    }
    assert_eq!(repo.git("show --name-only --format="), "tax.txt");
    assert_eq!(machine.why("tax")["strikes"], 0);
}

#[test]
fn rounds_that_run_out_are_a_strike_and_two_strikes_fail() {
    let (machine, repo) = Machine::with_builder("write $AGB_ATTEMPT.$AGB_ROUND");
    machine.plan("echo no good; false", [ticket("tax", &[])]);
    let report = machine.run("run plan.json").json(2);
    assert_has(report["failed"]["tax"].as_str().unwrap(), "the test gate failed");
    assert_eq!((&report["requests"]["flash"], repo.landed().len()), (&json!(6), 0));

    let why = machine.why("tax");
    assert_has(why["failureDetail"].as_str().unwrap(), "no good");
    let [mirror, name] = ["repo", "ref"].map(|key| why["keptWork"][key].as_str().unwrap());
    assert_eq!(repo.git(&format!("-C '{mirror}' show {name}:tax.txt")), "2.3");
}

#[test]
fn a_blocked_ticket_blocks_its_successors_until_the_same_command_resumes() {
    let (machine, repo) = Machine::with_builder(
        r#"mark $AGB_TICKET-$AGB_ATTEMPT "$(git status --porcelain)"; write
        case $(cat) in *"Write cart."*) echo "TICKET-BLOCKED: no schema" ;; esac"#,
    );
    let mut tickets = [ticket("tax", &[]), ticket("cart", &["tax"]), ticket("ui", &["cart"])];
    machine.plan("true", tickets.clone());
    let first = machine.run("run plan.json").json(2);
    assert_eq!(
        first["failed"],
        json!({ "cart": "agent blocked: no schema", "ui": "blocked by failed predecessor" })
    );
    assert_eq!(machine.marked("cart-2").unwrap(), "", "the retry starts from the base");
    assert_eq!((machine.marked("ui-1"), &machine.why("ui")["phase"]), (None, &json!("blocked")));

    tickets[1]["body"] = json!("The schema is in the README.");
    machine.plan("true", tickets);
    let second = machine.run("run ./shop/../plan.json").json(0);
    assert_eq!((&second["runId"], &second["requests"]["flash"]), (&first["runId"], &json!(2)));
    assert_eq!(repo.landed(), ["tax", "cart", "ui"]);
}

#[test]
fn a_lost_store_repeats_no_work() {
    let (machine, repo) = Machine::with_builder("write");
    machine.plan("true", [ticket("tax", &[])]);
    machine.run("run plan.json").exits(0);
    std::fs::remove_dir_all(machine.dir.join("agb/coordinator")).unwrap();
    machine.plan("true", [ticket("tax", &[]), ticket("cart", &["tax"])]);
    assert_eq!(machine.run("run plan.json").json(0)["requests"]["flash"], 1);
    assert_eq!(repo.landed(), ["tax", "cart"]);
}

#[test]
fn cancelling_a_ticket_ends_its_builder_and_spares_the_rest() {
    let (machine, repo) =
        Machine::with_builder("[ $AGB_TICKET = tax ] || { mark pid $$; await never; }; write");
    machine.plan("true", [ticket("tax", &[]), ticket("cart", &[])]);
    let run = machine.start("run plan.json");
    let builder = machine.await_mark("pid");
    machine.run("cancel cart").exits(0);
    assert_eq!(run.finish().json(2)["failed"], json!({ "cart": "cancelled" }));
    machine.await_exit_of(&builder);
    assert_eq!(repo.landed(), ["tax"]);
}
