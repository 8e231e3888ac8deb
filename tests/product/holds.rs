//! File holds in a plan.

use serde_json::{Value, json};

use crate::support::{Machine, assert_has, ticket, wait_until};

fn scoped(id: &str, scope: &[&str]) -> Value {
    let mut ticket = ticket(id, &[]);
    ticket["scope"] = json!(scope);
    ticket
}

#[test]
fn tickets_that_share_a_file_go_in_turn_and_others_beside_them() {
    let (machine, repo) = Machine::with_builder(
        "mark $AGB_TICKET; await go; mkdir -p src; [ $AGB_TICKET = d ] && write || echo $AGB_TICKET >>src/x.js",
    );
    let shared = [scoped("a", &["src/"]), scoped("b", &["**/*.js"]), scoped("c", &["src/x.js"])];
    machine.plan("true", shared.into_iter().chain([ticket("d", &[])]));
    let run = machine.start("run plan.json");
    ["a", "d"].iter().for_each(|mark| _ = machine.await_mark(mark));
    assert_eq!(machine.why("c")["reason"], "src/x.js is held by a");

    machine.mark("go");
    assert_eq!(run.finish().json(0)["requests"], json!({ "flash": 7 }));
    assert_eq!(repo.read("src/x.js"), "a\nb\nc\n");
}

#[test]
fn a_hold_grows_while_the_builder_is_still_at_work() {
    let (machine, _repo) = Machine::with_builder(
        "mark $AGB_TICKET; [ $AGB_TICKET = b ] || { await b; echo >b.txt; }; await go; rm -f b.txt; write",
    );
    machine.plan("true", [ticket("a", &[]), ticket("b", &[])]);
    let run = machine.start("run plan.json");
    let fault = "changes b.txt, which its closure lacks and b holds";
    wait_until("the miss", || run.stderr().contains(fault));
    machine.mark("go");
    assert_has(run.finish().json(0)["closureFaults"].to_string(), fault);
}

#[test]
fn a_generated_file_is_never_held_and_is_made_again_with_no_builder() {
    let generator = "cat *.txt >all.out";
    let (machine, repo) =
        Machine::with_builder(&format!("mark $AGB_TICKET; await a; await b; write; {generator}"));
    repo.commit(
        "AGENTS.md",
        &format!("## Include closure\nNone\n\nGenerator: `{generator}`\nGenerated: `*.out`"),
    );
    machine.configure("pipeline.review = false");
    machine.plan("true", ["a", "b"].map(|id| scoped(id, &[&format!("{id}.txt"), "all.out"])));
    assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({ "flash": 2 }));
    assert_eq!(repo.read("all.out"), "a\nb\n");
}

#[test]
fn an_answer_lets_a_plans_ticket_go_on_with_its_work() {
    let builder = r#"mark prompt "$(cat)"; echo $AGB_ATTEMPT >>a.txt; [ $AGB_ATTEMPT = 2 ] || echo "TICKET-QUESTION: Rate?""#;
    let (machine, repo) = Machine::with_builder(builder);
    machine.plan("true", [ticket("a", &[])]);
    assert_eq!(machine.run("run plan.json").json(2)["parked"], json!(["a"]));
    machine.run("answer a ' '").refuses("the answer is empty");
    assert_has(
        &machine.run("answer a '-8, in \"percent\"'").exits(0).stdout,
        "when its plan is run again",
    );
    machine.run("run plan.json").exits(0);
    assert_has(machine.await_mark("prompt"), "-8, in \"percent\"");
    assert_eq!(repo.read("a.txt"), "1\n2\n");
}
