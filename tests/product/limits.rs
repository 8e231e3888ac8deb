//! Input that is far too large is refused, with no more than 1 GB of memory.

use std::fs::File;

use serde_json::{Value, json};

use crate::support::{Machine, assert_has, find_tool, ticket};

fn capped() -> Machine {
    let (mut machine, _repo) = Machine::with_builder("write");
    // macOS has no such limit.
    if cfg!(target_os = "linux") {
        let words = ["-c", r#"ulimit -v 1000000 && exec "$0" "$@""#];
        machine.launcher =
            [find_tool("sh").into()].into_iter().chain(words.map(Into::into)).collect();
    }
    machine
}

/// A file of 4 GB that starts with `text`, and takes no room.
fn write_huge(machine: &Machine, name: &str, text: &str) {
    let path = machine.write(name, text);
    File::options().write(true).open(path).unwrap().set_len(4 << 30).unwrap();
}

fn write_with_gate(machine: &Machine, mut file: Value) {
    (file["repo"], file["gate"]) = (json!("shop"), json!({ "test": "true" }));
    machine.write("file.json", file.to_string());
}

#[test]
fn a_plan_runs_within_the_limit_however_many_threads_there_are() {
    let mut machine = capped();
    machine.env.insert("TOKIO_WORKER_THREADS", "32".into());
    machine.plan("true", [ticket("tax", &[])]);
    assert_eq!(machine.run("run plan.json").json(0)["merged"], json!(["tax"]));
}

#[test]
fn a_wrong_file_of_any_size_is_refused_by_each_command_that_reads_one() {
    let machine = capped();
    write_huge(&machine, "huge", "");
    for (line, why) in [
        ("restore huge", "it is not what `agbctl backup` writes"),
        ("run huge", "limit of 32 MiB"),
        ("sweep huge", "limit of 32 MiB"),
        ("preflight huge", "limit of 32 MiB"),
        ("plan huge shop", "limit of 1 MiB"),
        ("frontier --issues huge", "limit of 64 MiB"),
    ] {
        machine.run(line).refuses(why);
    }
    machine.run("backup agb.backup").exits(0);
    write_huge(&machine, "huge", machine.read("agb.backup").split_inclusive('\n').next().unwrap());
    machine.run("restore huge").refuses("line 2 is over the limit of 64 MiB");

    write_huge(&machine, "agb/agent.env", "");
    machine.start_daemon("agb-agent", "").finish().refuses("limit of 1 MiB");
    write_huge(&machine, "agb/agb.toml", "");
    machine.run("restore agb.backup").refuses("limit of 1 MiB");
}

#[test]
fn a_file_of_very_many_small_things_is_refused() {
    let machine = capped();
    let list =
        |item: &str, count: usize| format!("[{}{item}]", format!("{item},").repeat(count - 1));
    machine.write("plan.json", format!(r#"{{"tickets": {}}}"#, list("{}", 10_000_000)));
    for command in ["validate", "run"] {
        machine.run(&format!("{command} plan.json")).refuses("the limit of 100000 items");
    }
    machine.write("plan.json", list(&list("0", 50_000), 300));
    machine.run("validate plan.json").refuses("the limit of 2000000 values");
    machine.write("issues.json", list("{}", 100_001));
    machine.run("frontier --issues issues.json").refuses("the limit of 100000 issues");
}

#[test]
fn only_the_first_of_very_many_mistakes_are_listed() {
    let machine = capped();
    let tickets = [vec![json!({ "id": "é ".repeat(100_000) })], vec![json!({}); 2_000]].concat();
    write_with_gate(&machine, json!({ "tickets": tickets }));
    let checked = machine.run("validate file.json");
    assert_has(&checked.exits(2).stderr, "only the first 1000 are listed");
    assert!(checked.stderr.len() < 100_000);
    machine.run("run file.json").refuses("and more, which `agbctl validate`");
}

#[test]
fn a_sweep_is_measured_before_it_is_expanded() {
    let machine = capped();
    let targets: Vec<_> = (0..10_000).map(|number| format!("{number:0100}")).collect();
    for sweep in [
        json!({ "targets": targets, "operation": "{target}".repeat(2_000) }),
        json!({ "targets": targets, "operation": "{target}", "rails": vec!["a"; 10_000] }),
    ] {
        write_with_gate(&machine, sweep);
        machine.run("sweep file.json").refuses("over the limit of 32 MiB");
        machine.run("sweep file.json --dry-run").refuses("over the limit of 32 MiB");
    }
}
