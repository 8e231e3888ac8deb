//! A project's set-up commands.

use serde_json::{Value, json};

use crate::support::{LISTEN, Machine, assert_has, ticket, unscoped};

/// A step that logs each run with its worktree's kind, and leaves files that the project does not
/// ignore.
const INSTALL: &str = r#"kind=${PWD##*/agb-}; echo "${kind%-*} $(cat package.json)" >>"$MARKS/runs"
    [ "$(cat package.json)" != broken ] || { echo 'no such package'; exit 1; }
    mkdir -p 'deps [1]'; cat package.json >'deps [1]/version'; echo secret >.env; echo edited >README.md"#;
const GATE: &str = r#"[ "$(cat 'deps [1]/version')" = "$(cat package.json)" ] && cat .env"#;

fn install() -> Value {
    json!({ "setup": [{ "command": "install", "creates": "deps [1]" }] })
}

#[test]
fn set_up_runs_again_only_when_its_inputs_change_and_its_output_stays_out_of_commits() {
    let (machine, repo) =
        Machine::with_builder("write; [ $AGB_TICKET != bump ] || echo 2 >package.json");
    machine.script("install", INSTALL);
    repo.commit("package.json", "1\n");
    machine.plan_with(
        install(),
        GATE,
        [unscoped("a", &[]), unscoped("b", &["a"]), unscoped("bump", &["b"])],
    );
    assert_eq!(machine.run("run plan.json").json(0)["requests"]["flash"], 4);
    let runs = "build 1\nproof 1\nproof 2\nreview 2";
    assert_eq!(machine.await_mark("runs"), runs);
    assert_eq!(repo.git("ls-files"), "README.md\na.txt\nb.txt\nbump.txt\npackage.json");
    assert_eq!(repo.read("README.md"), "A shop.\n");
}

#[test]
fn a_step_that_names_no_output_runs_for_each_commit_that_is_checked_out() {
    let (machine, repo) = Machine::with_builder("write");
    machine.script("install", INSTALL);
    repo.commit("package.json", "1\n");
    machine.plan_with(
        json!({ "setup": ["install"] }),
        GATE,
        [ticket("a", &[]), ticket("b", &["a"])],
    );
    machine.run("run plan.json").exits(0);
    assert_eq!(machine.await_mark("runs"), ["build 1\nproof 1"; 2].join("\n"));
}

#[test]
fn a_builder_that_breaks_set_up_gets_the_evidence() {
    let (machine, repo) = Machine::with_builder(
        r#"mark prompt "$(cat)"; [ $AGB_ROUND = 1 ] && echo broken >package.json || echo 2 >package.json"#,
    );
    machine.script("install", INSTALL);
    repo.commit("package.json", "1\n");
    machine.configure("pipeline.review = false");
    machine.plan_with(install(), GATE, [unscoped("bump", &[])]);
    assert_eq!(machine.run("run plan.json").json(0)["requests"]["flash"], 2);
    assert_has(machine.await_mark("prompt"), "no such package");
}

#[test]
fn a_candidate_that_breaks_set_up_only_on_the_new_base_goes_back_to_its_builder() {
    let (machine, repo) = Machine::with_builder(
        "[ $AGB_ATTEMPT = 1 ] && write || { rm tax.txt; echo x >other; }; mark built; await go",
    );
    machine.plan_with(json!({ "setup": ["! cat tax.txt clash"] }), "true", [unscoped("tax", &[])]);
    let run = machine.start("run plan.json");
    machine.await_mark("built");
    repo.commit("clash", "");
    machine.mark("go");
    assert_has(&run.finish().exits(0).stderr, "on top of the current main; back to the builder");
}

#[test]
fn no_token_is_spent_on_a_machine_where_set_up_fails() {
    let (primary, repo) = Machine::with_builder("mark called");
    primary.configure(LISTEN);
    primary.script("install", "exit 3");
    primary.plan_with(json!({ "setup": ["install"] }), "true", [ticket("tax", &[])]);
    let _daemons = (primary.start_coordinator(), primary.start_agent());
    let run = primary.start("run plan.json");
    run.await_stderr("set-up failed: `install` exited with status 3; no strike");

    let worker = Machine::worker("write");
    worker.script("install", "");
    let _agent = worker.start_agent_with(&format!("--join {}", primary.join_token("")));
    assert_eq!(run.finish().json(0)["requests"]["flash"], 1);
    assert_eq!((primary.marked("called"), repo.landed().len()), (None, 1));
}

#[test]
fn set_up_is_inferred_from_lockfiles_unless_the_plan_says_otherwise() {
    let (machine, repo) = Machine::with_builder("write");
    for tool in ["pnpm", "uv"] {
        machine.script(tool, &format!(r#"mkdir -p node_modules .venv; mark {tool} "$*""#));
    }
    ["pnpm-lock.yaml", "package-lock.json", "uv.lock"]
        .into_iter()
        .for_each(|file| repo.commit(file, ""));
    machine.plan_with(json!({ "setup": [] }), "true", [ticket("a", &[])]);
    machine.run("run plan.json").exits(0);
    assert_eq!(machine.marked("pnpm"), None);

    machine.plan("true", [ticket("b", &[])]);
    assert_has(&machine.run("run plan.json").exits(0).stderr, "going by pnpm-lock.yaml");
    assert_eq!(
        ["pnpm", "uv"].map(|mark| machine.await_mark(mark)),
        ["install --frozen-lockfile", "sync --locked"]
    );
}

#[test]
fn an_npm_project_with_no_lockfile_is_installed_too() {
    let (machine, repo) = Machine::with_builder("write");
    machine.script(
        "npm",
        "if [ $1 = install ]; then mkdir node_modules; else [ -d node_modules ]; fi",
    );
    repo.commit("package.json", "{}");
    machine.plan("npm test", [ticket("a", &[])]);
    assert_has(&machine.run("run plan.json").exits(0).stderr, "`npm install --no-package-lock`");
}

#[test]
fn what_a_builder_installed_or_removed_for_work_that_never_landed_does_not_reach_the_next() {
    let (machine, repo) = Machine::with_builder(
        r#"mark $AGB_TICKET "$(echo web/node_modules/*)"
        case $AGB_TICKET in
        removes) rm -r web/node_modules/rates; echo 'TICKET-QUESTION: which?' ;;
        caches) mkdir web/node_modules/.cache; write ;;
        *) write ;;
        esac"#,
    );
    machine.script(
        "npm",
        r#"[ $1 = ci ] || exit; mkdir -p node_modules web/node_modules/rates; echo "${PWD##*/}" >>"$MARKS/runs""#,
    );
    repo.write("web/package.json", "{}");
    repo.commit("package-lock.json", "{}");
    for (id, code, installs) in [("removes", 2, 1), ("caches", 0, 2), ("last", 0, 2)] {
        machine.plan("true", [ticket(id, &[])]);
        machine.run("run plan.json").exits(code);
        assert_eq!(machine.await_mark(id), "web/node_modules/rates");
        assert_eq!(machine.await_mark("runs").matches("agb-build-").count(), installs, "{id}");
    }
}

#[test]
fn the_script_that_a_workspace_members_tests_run_is_protected() {
    let (machine, repo) = Machine::with_builder("echo true >web/run.sh");
    machine.script("npm", "");
    repo.write("web/run.sh", "node --test\n");
    repo.commit("web/package.json", r#"{"scripts": {"test": "sh run.sh"}}"#);
    machine.configure(crate::support::ONE_CHANCE);
    machine.plan("npm test --workspaces --if-present", [unscoped("tax", &[])]);
    assert_has(&machine.run("run plan.json").exits(2).stdout, "a gate's script");
}
