//! What is wrong with a plan before it runs.

use serde_json::{Value, json};

use crate::support::{METERED, Machine, assert_has, from_now, ticket};

fn scoped(id: &str, scope: &str, needs: &[&str]) -> Value {
    json!({ "id": id, "body": "Do it.", "scope": [scope, format!("{id}.txt")], "needs": needs })
}

#[test]
fn scopes_overlap_only_with_no_path_between_their_tickets() {
    let machine = Machine::new();
    let tickets = [
        scoped("tax", "src/", &[]),
        scoped("docs", "docs/", &["tax"]),
        scoped("cart", "src/cart.js", &["docs"]),
        scoped("ui", "src/ui/**/*.js", &[]),
    ];
    machine.plan("true", tickets);
    let expected = json!({
        "ok": false, "cycle": null, "gaps": [], "errors": [], "warnings": [], "moreOverlaps": false,
        "overlaps": [{ "a": "tax", "b": "ui", "scopes": ["src/", "src/ui/**/*.js"] }],
        "criticalPath": ["tax", "docs", "cart"], "parallelism": 2,
    });
    assert_eq!(machine.run("preflight plan.json --no-coldstart").json(2), expected);
}

#[test]
fn a_cycle_is_given_in_its_order_and_costs_no_call() {
    let machine = Machine::new();
    machine.plan(
        "true",
        [ticket("x", &[]), ticket("a", &["c", "x"]), ticket("b", &["a"]), ticket("c", &["b"])],
    );
    assert_eq!(machine.run("preflight plan.json").json(2)["cycle"], json!(["a", "b", "c"]));
}

#[test]
fn fifty_thousand_tickets_are_checked_in_a_chain_and_apart() {
    let machine = Machine::new();
    let id = |number: usize| format!("t{number}");
    let link = |number| scoped(&id(number), "src/", &[&*id(number - 1)][..usize::from(number > 1)]);
    machine.plan("true", (1..=50_000).map(link));
    let chain = machine.run("preflight plan.json --no-coldstart").json(0);
    assert_eq!(chain["criticalPath"].as_array().unwrap().len(), 50_000);

    machine.plan("true", (1..=50_000).map(|number| scoped(&id(number), "src/", &[])));
    let apart = machine.run("preflight plan.json --no-coldstart").json(2);
    assert_eq!((&apart["parallelism"], &apart["moreOverlaps"]), (&json!(50_000), &json!(true)));
    machine.run("preflight plan.json").refuses("give --no-coldstart");
}

#[test]
fn a_cheap_model_reads_each_ticket_alone_and_only_with_a_new_reading() {
    let (machine, _repo) = Machine::with_builder("");
    machine.configure(METERED);
    machine.quota_is(80.0, from_now(3600));
    machine.script(
        "reviewer",
        r#"mark $AGB_TICKET "$AGB_TOPIC $AGB_MODEL $(echo *) $(cat)"
        [ $AGB_TICKET = tax ] && gap='{"severity": "high", "claim": "Which rate?"}'
        echo "{\"findings\": [$gap]}""#,
    );
    machine.plan("true", [ticket("tax", &[]), ticket("cart", &[])]);
    let gaps = json!([{ "id": "tax", "gaps": ["Which rate?"] }]);
    assert_eq!(machine.run("preflight plan.json").json(2)["gaps"], gaps);
    let seen = machine.await_mark("cart");
    assert!(seen.starts_with("coldstart cheap * ") && !seen.contains("Write tax."), "{seen}");
    assert_has(seen, "Write cart.");

    machine.quota_does("echo offline >&2; exit 1");
    machine.run("preflight plan.json").refuses("offline");
    machine.quota_is(2.0, from_now(3600));
    machine.run("preflight plan.json").refuses("2% of its 5-hour quota");
}
