//! Where builders work, and what of it reaches a commit.

use std::fs;

use serde_json::json;

use crate::support::{Machine, assert_has, find_tool, ticket, wait_until};

fn unscoped(id: &str, needs: &[&str]) -> serde_json::Value {
    let mut ticket = ticket(id, needs);
    ticket["scope"] = json!(["**"]);
    ticket
}

#[test]
fn a_worktree_is_reused_with_its_caches_and_nothing_else() {
    let (machine, repo) = Machine::with_builder(
        r#"mark $AGB_TICKET "$PWD"; write "$(cat cache .env 2>/dev/null)"
        echo warm >cache; echo secret >.env"#,
    );
    repo.commit(".gitignore", "cache\n");
    machine.script("gate", r#"mark gate "$PWD"; echo litter >litter"#);
    machine.plan("gate", [unscoped("tax", &[]), unscoped("cart", &["tax"])]);
    machine.run("run plan.json").exits(0);

    assert_eq!(machine.marked("tax"), machine.marked("cart"));
    assert_has(machine.await_mark("gate"), "/agb-proof-");
    assert_eq!(repo.read("cart.txt"), "warm\n");
    assert_eq!(repo.git("ls-files"), ".gitignore\nREADME.md\ncart.txt\ntax.txt");
}

#[test]
fn set_up_output_and_secrets_stay_out_of_commits() {
    let (machine, repo) = Machine::with_builder(
        "write; ln -s /tmp node_modules; echo key >id_rsa; echo x >.env.example",
    );
    repo.commit(".gitignore", "node_modules/\n");
    machine.plan("true", [unscoped("tax", &[])]);
    machine.run("run plan.json").exits(0);
    assert_eq!(repo.git("show --name-only --format="), ".env.example\ntax.txt");
    assert_has(&machine.run("logs tax").stdout, "left out as secrets: id_rsa");
}

#[test]
fn only_the_files_count_whatever_a_builder_does_to_git() {
    let (machine, repo) = Machine::with_builder(
        r#"write
        case $AGB_TICKET in
        commits) git checkout -q -b mine; git add .; git commit -qm mine ;;
        unlinks) rm -rf .git ;;
        nests) mkdir inner; echo x >inner/file; git -C inner init -q ;;
        locks) : >"$(git rev-parse --git-dir)/index.lock" ;;
        esac"#,
    );
    machine.configure("agent.slots = 1");
    let ids = ["commits", "unlinks", "nests", "locks", "plain"];
    machine.plan("git status", ids.map(|id| unscoped(id, &[])));
    assert_eq!(
        machine.run("run plan.json").json(0)["requests"]["flash"],
        6,
        "each is built once, and one is reviewed"
    );
    assert_eq!(repo.git("rev-list --count main"), "6");
    assert_eq!(repo.read("inner/file"), "x\n");
}

#[test]
fn sixteen_worktrees_at_once_succeed() {
    let (machine, repo) = Machine::with_builder("mark $AGB_TICKET; await go; write");
    machine.configure("agent.slots = 16\npools.flash.cap = 16");
    let ids: Vec<_> = (1..=16).map(|n| format!("t{n}")).collect();
    machine.plan("true", ids.iter().map(|id| ticket(id, &[])));
    let run = machine.start("run plan.json");
    ids.iter().for_each(|id| _ = machine.await_mark(id));
    machine.mark("go");
    assert_eq!(run.finish().json(0)["requests"]["flash"], 16);
    assert_eq!(repo.landed().len(), 16);
}

#[test]
fn a_shallow_clone_a_linked_worktree_and_a_long_home_all_work() {
    let (mut machine, repo) = Machine::with_builder("write");
    repo.commit("more", "history");
    let home = format!("{}/agb", "long".repeat(40));
    machine.write(&format!("{home}/agb.toml"), fs::read(machine.dir.join("agb/agb.toml")).unwrap());
    machine.env.insert("AGB_HOME", machine.dir.join(home).into());
    repo.git("clone --no-local --depth 1 . ../shallow");
    repo.git("worktree add -b side ../linked");
    for (name, base) in [("shallow", "main"), ("linked", "side")] {
        let plan = json!({ "repo": name, "base": base, "gate": { "test": "true" }, "tickets": [ticket("tax", &[])] });
        machine.write("plan.json", plan.to_string());
        machine.run("run plan.json").exits(0);
        assert_eq!(repo.git(&format!("-C ../{name} log -1 --format=%s")), "tax");
        assert_eq!(repo.git(&format!("-C ../{name} status --porcelain")), "");
    }
    machine.run("why tax").refuses("is ambiguous");
}

/// Each builder sees what the last one landed, whatever that one did to the files.
#[test]
fn every_kind_of_change_reaches_the_commit_and_none_is_left_for_the_next_builder() {
    let deeds = [
        ("hides", "cp -p d/a was; echo A >d/a; touch -r was d/a; rm was", "M\td/a"),
        ("runs", "chmod +x d/a", "M\td/a"),
        ("shuts", "echo more >>d/b; chmod 0 d/b; chmod a-w d", "M\td/b"),
        ("stars", "echo more >>'d/*'", "M\td/*"),
        ("opens", "rm d/b; mkdir d/b; echo c >d/b/c", "D\td/b\nA\td/b/c"),
        ("links", "mv d/b e; ln -s ../e d/b", "A\td/b\nD\td/b/c\nA\te/c"),
        ("folds", "rm -r e; echo e >e", "A\te\nD\te/c"),
        ("recases", "mv e E", "A\tE\nD\te"),
    ];
    let cases = deeds.map(|(id, script, _)| format!("{id}) {script} ;;")).join("\n");
    let (machine, repo) = Machine::with_builder(&format!(
        r#"git status --porcelain >>"$MARKS/dirt"; case $AGB_TICKET in {cases} esac"#
    ));
    for tool in ["chmod", "cp", "mv", "touch"] {
        machine.install(tool, &find_tool(tool));
    }
    ["d/a", "d/b", "d/*"].iter().for_each(|name| repo.write(name, "a\n"));
    repo.git("add --all");
    repo.commit("README.md", "A shop, with folders.\n");
    let ids = deeds.map(|(id, ..)| id);
    machine.plan(
        "chmod a-w README.md; echo litter >>d/a",
        (0..ids.len()).map(|at| unscoped(ids[at], &ids[..at])),
    );
    machine.run("run plan.json").exits(0);
    for (age, (id, _, changes)) in deeds.iter().rev().enumerate() {
        let shown = repo.git(&format!("show --name-status --no-renames --format= main~{age}"));
        assert_eq!(shown, *changes, "{id}");
    }
    assert_eq!(machine.read("marks/dirt"), "");
}

#[test]
fn a_mirror_goes_when_it_has_neither_a_run_nor_rescued_work() {
    let (machine, _repo) = Machine::with_builder("write");
    machine.configure("coordinator.retention = '1s'");
    machine.plan("true", [ticket("tax", &[])]);
    machine.run("run plan.json").exits(0);
    let mirrors = || fs::read_dir(machine.dir.join("agb/coordinator/mirrors")).unwrap();
    let _coordinator = machine.start_coordinator();
    wait_until("the run to be forgotten", || machine.status()["runs"] == json!([]));
    fs::remove_dir_all(mirrors().next().unwrap().unwrap().path().join("refs/rescue")).unwrap();
    wait_until("the mirror to go", || mirrors().count() == 0);
}
