//! A gate's verdict is the one that a fresh clone would give.

use serde_json::json;

use crate::support::{
    Machine, ONE_CHANCE, Repo, assert_outcomes, builder_of, find_tool, ticket, unscoped,
};

/// The project's sources are `src/tax`, and `src/cart`, which needs it.
fn shop(rows: &[[&str; 3]]) -> (Machine, Repo) {
    let (machine, repo) = Machine::with_builder(&builder_of(rows));
    machine.configure(&format!("{ONE_CHANCE}agent.slots = 1"));
    ["cp", "mv"].iter().for_each(|tool| machine.install(tool, &find_tool(tool)));
    repo.write(".gitignore", "dist/\nnode_modules/\ntarget/\n");
    repo.write("src/tax", "");
    repo.commit("src/cart", "tax");
    (machine, repo)
}

const BUILD: &str = "mkdir -p dist; cp src/* dist";
const TEST: &str = "cat dist/$(cat dist/cart)";

/// Each row's ticket follows the first row's.
fn run_after_first(machine: &Machine, plan: serde_json::Value, gate: &str, rows: &[[&str; 3]]) {
    let needs = |id: &str| Vec::from_iter((id != rows[0][0]).then_some(rows[0][0]));
    machine.plan_with(plan, gate, rows.iter().map(|[id, ..]| unscoped(id, &needs(id))));
    assert_outcomes(&machine.run("run plan.json").json(2), rows);
}

#[test]
fn what_was_built_from_another_commit_is_gone_whoever_built_it() {
    let rows = [["adds", "write", ""], ["renames", "mv src/tax src/vat", "the test gate failed"]];
    let install = format!("mkdir -p node_modules; {BUILD}");
    for (set_up, gate) in [
        (json!([]), &*format!("{BUILD}; {TEST}")),
        (json!([BUILD]), TEST),
        (json!([{ "command": BUILD, "creates": "dist", "inputs": ["src/**"] }]), TEST),
        (json!([{ "command": install, "creates": "node_modules" }]), TEST),
    ] {
        let (machine, _repo) = shop(&rows);
        run_after_first(&machine, json!({ "setup": set_up }), gate, &rows);
    }
}

#[test]
fn what_a_gate_adds_to_the_dependencies_or_alters_in_them_is_undone() {
    let rows = [
        ["adds", "write", ""],
        ["plants", "echo 'echo >node_modules/vat; false' >hook", "the test gate failed"],
        ["reaps", "echo 'cat node_modules/vat' >hook", "the test gate failed"],
        ["patches", "echo 'echo true >node_modules/rate; false' >hook", "the test gate failed"],
        ["profits", "echo 'sh node_modules/rate' >hook", "the test gate failed"],
    ];
    let (machine, repo) = shop(&rows);
    repo.commit("hook", "");
    let install =
        "mkdir -p node_modules; [ -e node_modules/rate ] || echo false >node_modules/rate";
    let plan = json!({ "setup": [{ "command": install, "creates": "node_modules" }] });
    run_after_first(&machine, plan, r#"eval "$(cat hook)""#, &rows);
}

#[test]
fn set_ups_output_the_build_caches_and_what_the_project_keeps_stay_warm() {
    let (machine, repo) = Machine::with_builder("write");
    repo.write("Cargo.toml", "");
    repo.write("java/pom.xml", "");
    repo.commit(".gitignore", "target\nout\ndeps\n");
    machine.script(
        "gate",
        r#"for place in deps target java/target out/cache out/site; do
            [ -e $place/warm ] && echo $place; mkdir -p $place; [ -e $place/warm ] || : >$place/warm
        done >"$MARKS/warm""#,
    );
    let install = r#"echo >>"$MARKS/installs"; mkdir deps; : >deps/warm"#;
    let plan =
        json!({ "setup": [{ "command": install, "creates": "deps" }], "keep": ["out/cache/"] });
    machine.plan_with(plan, "gate", [ticket("a", &[]), ticket("b", &["a"])]);
    machine.run("run plan.json").exits(0);
    assert_eq!(machine.await_mark("warm"), "deps\ntarget\nout/cache");
    assert_eq!(machine.read("marks/installs").len(), 2, "once for builders and once for gates");
}

#[test]
fn variables_that_lead_to_a_shared_folder_or_the_owners_checkout_lead_to_the_worktree() {
    let builder = r#"write; mkdir -p "$CARGO_TARGET_DIR"; : >"$CARGO_TARGET_DIR/CACHEDIR.TAG""#;
    let (mut machine, repo) = Machine::with_builder(builder);
    let library = Repo::create(&machine, "library");
    library.git("commit --amend --message 'Another history'");
    let paths = format!("{}/src:{}", repo.path.display(), library.path.display());
    machine.env.insert("PYTHONPATH", paths.into());
    machine.env.insert("CARGO_TARGET_DIR", machine.dir.join("shared").into());
    machine.env.insert("VIRTUAL_ENV", repo.path.join(".venv").into());
    machine.write("user/.cargo/config.toml", "build.build-dir = '/shared'");
    let seen = "$CARGO_TARGET_DIR $CARGO_BUILD_BUILD_DIR $PYTHONPATH ${VIRTUAL_ENV-none}";
    machine.script("gate", &format!(r#"mark place "$PWD"; mark seen "{seen}""#));
    machine.plan("gate", [ticket("tax", &[])]);
    machine.run("run plan.json").exits(0);
    assert_eq!(
        machine.await_mark("seen").replace(&machine.await_mark("place"), "."),
        format!("./target ./target ./src:{} none", library.path.display())
    );
}
