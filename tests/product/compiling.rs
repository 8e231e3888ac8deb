//! Compiling a spec into a plan.

use serde_json::{Value, json};

use crate::support::{Machine, Repo, assert_has, ticket};

/// A machine whose planner answers with each of `drafts` in turn, and leaves its prompts as
/// `prompt-N`.
fn shop(drafts: &[String]) -> (Machine, Repo) {
    let (machine, repo) = Machine::with_builder("write");
    (1..)
        .zip(drafts)
        .for_each(|(number, draft)| _ = machine.write(&format!("marks/draft-{number}"), draft));
    machine.script(
        "planner",
        r#"n=1; while marked prompt-$n; do n=$((n + 1)); done
        mark prompt-$n "$AGB_MODEL $(cat README.md -)"; cat "$MARKS/draft-$n""#,
    );
    machine.write("spec.md", "Add tax, and show it in the cart.");
    (machine, repo)
}

fn draft(tickets: impl IntoIterator<Item = Value>) -> String {
    let tickets: Value = tickets.into_iter().collect();
    format!(
        "Here it is:\n```json\n{}\n```",
        json!({ "repo": "/etc", "gate": "true", "tickets": tickets })
    )
}

fn with(mut ticket: Value, key: &str, value: Value) -> Value {
    ticket[key] = value;
    ticket
}

#[test]
fn findings_go_back_three_times_and_the_plan_that_comes_out_runs() {
    let (tax, cart) = (ticket("tax", &[]), ticket("cart", &["tax"]));
    let (machine, repo) = shop(&[
        draft([tax.clone(), ticket("cart", &["taxes"])]),
        draft([tax.clone(), with(ticket("cart", &[]), "scope", json!(["*.txt"]))]),
        draft([tax.clone(), with(cart.clone(), "body", json!("Vague."))]),
        draft([tax, cart]),
    ]);
    machine.script(
        "reviewer",
        r#"echo $AGB_TOPIC $AGB_TICKET >>"$MARKS/readers"
        case $AGB_TOPIC:$(cat) in
        coldstart:*Vague*) claim="Which rate?" ;; edges:*Vague*) claim="cents or dollars" ;; premortem:*) claim=Rounding ;;
        *) echo '{"findings": []}'; exit ;;
        esac
        echo "{\"findings\": [{\"severity\": \"high\", \"claim\": \"$claim\"}]}""#,
    );
    assert_has(
        &machine.run("plan spec.md shop").exits(0).stdout,
        "risk: Rounding\nWrote plan.json: 2 tickets",
    );
    assert!(machine.await_mark("prompt-1").starts_with("frontier A shop."));
    for (number, finding) in [
        (1, "show it in the cart"),
        (2, "no ticket has the id \"taxes\""),
        (3, "tax and cart overlap"),
        (4, "cart has a gap: Which rate?\n- an edge disagrees: cents or dollars"),
    ] {
        assert_has(machine.await_mark(&format!("prompt-{number}")), finding);
    }
    assert_eq!(machine.await_mark("readers").matches("coldstart tax").count(), 1);

    assert!(machine.read("plan.json").starts_with("{\n  \"repo\": \"shop\","));
    machine.run("run plan.json").exits(0);
    assert_eq!(repo.landed(), ["tax", "cart"]);
}

#[test]
fn nothing_is_written_while_a_finding_blocks_or_an_answer_is_malformed() {
    let cyclic = draft([ticket("a", &["a"])]);
    let malformed = ["", "Sure!", r#"{"tickets": [{"id": "a", "body": "cut o"#].map(str::to_owned);
    let (machine, _repo) =
        shop(&[&[cyclic.clone(), cyclic.clone(), cyclic.clone(), cyclic][..], &malformed].concat());
    machine.write("plan.json", "Mine.");
    machine.run("plan spec.md shop").refuses("plan.json exists; --force");
    machine.run("plan spec.md shop --out spec.md --force").refuses("is the spec");
    machine.run("plan spec.md shop --out no/plan.json").refuses("could not write no/plan.json");
    machine.run("plan /dev/zero shop --force").refuses("over the limit of 1 MiB");
    assert_eq!(machine.marked("prompt-1"), None);

    let report = machine.run("plan spec.md shop --force --json").json(2);
    assert_eq!((&report["drafts"], &report["out"]), (&json!(4), &Value::Null));
    machine.run("plan spec.md shop --force").refuses("no usable answer");
    assert_eq!(machine.read("plan.json"), "Mine.");
}

#[test]
fn a_saved_plan_of_antigravitys_is_listed_imported_and_compiled() {
    let plan = draft([ticket("tax", &[]), ticket("cart", &["tax"])]);
    let (machine, repo) = shop(&[plan.clone(), plan]);
    machine.script("reviewer", "mark read; exit 1");
    repo.commit("Makefile", "test:\n");
    assert_eq!(machine.run("brains --json").json(0), json!({ "brains": [] }));
    for (id, text) in [
        ("7f3a/implementation_plan.md", "\u{feff}# Tax\r\nAdd it."),
        ("7b00/implementation_plan.md", "Else"),
        ("none/task.md", ""),
    ] {
        machine.write(&format!("user/.gemini/antigravity/brain/{id}"), text);
    }
    let listed = machine.run("brains").stdout;
    assert!(
        listed.lines().any(|line| line.starts_with("7f3a") && line.ends_with(" Tax"))
            && !listed.contains("none")
    );
    machine.run("import-brain 7 shop").refuses("could be any of");
    machine.run("import-brain ../brain/7f3a shop").refuses("is no id");

    let imported = machine.run("import-brain 7f shop").json(0);
    assert_eq!(
        (&imported["gate"]["test"], &imported["repo"]),
        (&json!("make test"), &json!(repo.path))
    );
    assert_has(machine.await_mark("prompt-1"), "Add it.");

    let flags = "--no-coldstart --no-edges --no-premortem --gate true --json";
    let plan = &machine.run_in(&repo, &format!("plan 7f3a . {flags}")).json(0)["plan"];
    assert_eq!((&plan["gate"]["test"], &plan["repo"]), (&json!("true"), &json!(".")));
    assert_eq!(machine.marked("read"), None);
}
