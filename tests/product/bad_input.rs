//! Mistakes in plans, settings and usage, and files as people really save them.

use serde_json::json;

use crate::support::{Machine, assert_has, ticket};

#[test]
fn validate_gives_every_error_with_its_place_and_run_changes_nothing() {
    let (machine, _repo) = Machine::with_builder("mark started");
    let mut leaves = ticket("leaves", &[]);
    leaves["scope"] = json!(["../secrets"]);
    let tickets = [
        ticket("a", &["b"]),
        ticket("b", &["a"]),
        ticket("A", &[]),
        ticket("c", &["ghost"]),
        leaves,
    ];
    machine.write(
        "plan.json",
        json!({ "repo": "nowhere", "gate": { "test": "true" }, "tickets": tickets }).to_string(),
    );

    let (checked, refused) = (machine.run("validate plan.json"), machine.run("run plan.json"));
    for part in [
        "cycle",
        "tickets[2] (A): duplicate id",
        "ghost",
        "tickets[4] (leaves).scope[0]",
        "repo: there is no folder",
    ] {
        assert_has(&checked.exits(2).stderr, part);
        refused.refuses(part);
    }
    assert_eq!(
        machine.run("validate plan.json --json").json(2)["errors"].as_array().unwrap().len(),
        5
    );
    assert_eq!((machine.marked("started"), &machine.status()["runs"]), (None, &json!([])));
}

#[test]
fn a_plan_that_cannot_be_read_is_a_failure_and_no_verdict() {
    let (machine, _repo) = Machine::with_builder("");
    machine.write("broken.json", "{\n  \"repo\": \"shop\"\n  \"gate\": {}\n}");
    machine.write("latin.json", b"{\"repo\": \"caf\xe9\"}");
    for command in ["validate", "run"] {
        machine.run(&format!("{command} broken.json")).refuses("line 3");
        machine.run(&format!("{command} latin.json")).refuses("not UTF-8");
        machine.run(&format!("{command} absent.json")).refuses("could not read absent.json");
        machine.run(&format!("{command} /dev/zero")).refuses("over the limit of 32 MiB");
    }
}

#[test]
fn files_from_any_editor_read_the_same() {
    let (machine, _repo) = Machine::with_builder("");
    let plan = json!({ "repo": "shop", "gate": { "test": "true" }, "tickets": [ticket("tax", &[])], "colour": 1 });
    let plan = format!("\u{feff}{plan:#}").replace('\n', "\r\n");
    machine.write("agb/agb.toml", "\u{feff}[agent]\r\nslots = 2\r\n");
    for bytes in
        [plan.clone().into_bytes(), plan.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        machine.write("plan.json", bytes);
        let checked = machine.run("validate plan.json");
        assert_eq!(checked.exits(0).stdout, "plan.json is valid: 1 ticket\n");
        assert_eq!(checked.stderr.matches("colour").count(), 1);
    }
}

#[test]
fn a_mistyped_setting_is_named_with_the_nearest_key() {
    let (machine, _repo) = Machine::with_builder("");
    machine.run("config check").exits(0);
    machine.write("agb/agb.toml", "[agent]\nslot = 2\n");
    machine.plan("true", [ticket("tax", &[])]);
    let hint = "line 2: unknown name `slot` (did you mean `slots`?)";
    assert_has(&machine.run("config check").exits(2).stderr, hint);
    machine.run("run plan.json").refuses(hint);
    assert_has(&machine.run("status").exits(0).stdout, hint);

    machine.write(
        "agb/agb.toml",
        "[agent]\nslot = 2\nslots = 'a'\n[projects.shop]\nbsae = 'a'\n[pols.a]",
    );
    let said = machine.run("config check").exits(2).stderr.clone();
    [hint, "line 3: ", "line 5: ", "line 6: "].iter().for_each(|part| assert_has(&said, part));
}

#[test]
fn bad_usage_exits_with_one() {
    let machine = Machine::new();
    machine.run("").refuses("Usage");
    machine.run("run").refuses("<PLAN>");
    machine.run("burn --slots 0").refuses("--slots");
    machine.run("build tax").refuses("is not an issue");
    machine.run("burn").refuses("which project?");
}

#[test]
fn a_project_with_no_token_says_where_to_put_one() {
    let machine = Machine::new();
    machine.configure("projects.shop = { repo = 'acme/shop', api_url = 'http://127.0.0.1:9' }");
    machine.run("burn").refuses("set GH_TOKEN");
}
