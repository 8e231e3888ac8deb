//! The files in `examples`, and what agb prints for editors and shells.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::{Machine, Repo, assert_has, ticket};

fn example(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name)).unwrap()
}

#[test]
fn the_codemod_builds_the_sweep() {
    let machine = Machine::new();
    let repo = Repo::create(&machine, "demo/project");
    for file in ["test.sh", "lib/money.sh", "test/money.sh"] {
        repo.commit(file, &example(&format!("demo/project/{file}")));
    }
    machine.write("sweep.json", example("sweep.json"));
    let command = json!(["sh", machine.write("provider.sh", example("provider.sh"))]);
    machine.configure_built_in(&format!(
        "providers.codemod.command = {command}\npools.codemod = {{}}"
    ));

    let done = machine.run("sweep sweep.json");
    assert_eq!(done.json(0)["merged"], json!(["S1", "S2"]));
    assert!(!done.stderr.contains("unknown key"), "{}", done.stderr);
    assert!(repo.read("lib/money.sh").starts_with("# SPDX"));
}

#[test]
fn the_two_machines_have_their_slots_and_the_worker_builds() {
    let (laptop, repo) = Machine::with_builder("");
    let here = "[guards]\nmin_disk_gb = 0\njob_memory_gb = 0.01\nmax_agent_processes = 1000\nwork_on_battery = true\n\
        [providers.script]\ncommand = ['builder']\n";
    let text = example("two-machines.toml").replace("0.0.0.0:7433", "127.0.0.1:0");
    laptop.write("agb/agb.toml", text + here);
    laptop.plan_with(json!({ "machines": ["tower"] }), "true", [ticket("tax", &[])]);
    let (_daemons, tower) =
        ((laptop.start_coordinator(), laptop.start_agent()), Machine::worker("write $AGB_AGENT"));
    let _agent = tower.start_agent_with(&format!("--join {} --name tower", laptop.join_token("")));

    laptop.run("run plan.json").exits(0);
    assert_eq!(repo.read("tax.txt"), "tower\n");
    let agents = &laptop.status()["agents"];
    assert_eq!([&agents[0]["slots"], &agents[1]["slots"]], [1, 3]);
}

#[test]
fn schemas_and_completions_are_printed_and_need_no_home() {
    let machine = Machine::new();
    let sweep = machine.run("--home /dev/null/none schema sweep").json(0);
    assert_eq!(sweep["required"], json!(["repo", "gate", "operation"]));
    assert_eq!(machine.run("schema config").json(0)["additionalProperties"], false);
    for shell in ["bash", "zsh", "fish"] {
        assert_has(&machine.run(&format!("completions {shell}")).exits(0).stdout, "no-coldstart");
    }
}
