//! With real toolchains and an owner's real habits, agb's verdict is the same as in a fresh clone.

use std::process::Command;

use base64::Engine;
use serde_json::json;

use crate::gitea::Gitea;
use crate::support::{
    Machine, ONE_CHANCE, Repo, Running, assert_has, assert_outcomes, builder_of, find_tool,
    unscoped,
};
use crate::{projects, provided};

fn succeed(command: &mut Command) -> String {
    Running::start(command).finish().exits(0).stdout.clone()
}

#[test]
fn two_worktrees_share_no_target_folder_and_stay_warm() {
    let rows = [
        ["breaks", "sed -i 's,/ 100,/ 50,' src/lib.rs", "the test gate failed"],
        ["sound", "echo '// Rounds down.' >>src/lib.rs", ""],
    ];
    let (mut machine, _repo) = projects::rust(&builder_of(&rows));
    machine.env.insert("CARGO_TARGET_DIR", machine.dir.join("shared").into());
    machine.configure(&format!("{ONE_CHANCE}pipeline.holds = false"));
    machine.plan("cargo test", rows.map(|[id, ..]| unscoped(id, &[])));
    assert_outcomes(&machine.run("run plan.json").json(2), &rows);
    assert!(!machine.dir.join("shared").exists());
    let log = machine.run("logs breaks").stdout;
    assert_eq!(log.matches("Compiling rates").count(), 1, "{log}");
}

#[test]
fn what_cargo_does_not_check_in_its_target_folder_does_not_survive() {
    let rows = [
        ["first", "echo >first.txt", ""],
        ["generated", "mv parts/rate.rs parts/vat.rs", "the test gate failed"],
        ["copied", "mv pages/index pages/home", "the test gate failed"],
    ];
    let (machine, repo) = projects::rust(&builder_of(&rows));
    machine.install("cp", &find_tool("cp"));
    repo.write("parts/rate.rs", "8");
    repo.write("pages/index", "");
    repo.write(
        "tests/rate.rs",
        r#"pub const RATE: u32 = include!(concat!(env!("OUT_DIR"), "/rate.rs"));"#,
    );
    let copies =
        r#"std::process::Command::new("sh").args(["-c", "cp parts/* \"$OUT_DIR\""]).status()"#;
    repo.commit("build.rs", &format!("fn main() {{ {copies}.unwrap(); }}"));
    machine.configure(&format!("{ONE_CHANCE}agent.slots = 1"));
    let gate =
        "cargo test && mkdir -p target/site && cp pages/* target/site && cat target/site/index";
    let needs = |id| if id == "first" { &[][..] } else { &["first"] };
    machine.plan(gate, rows.map(|[id, ..]| unscoped(id, needs(id))));
    assert_outcomes(&machine.run("run plan.json").json(2), &rows);
}

#[test]
fn a_base_on_which_pytest_collects_nothing_excuses_nothing() {
    let (mut machine, repo) =
        projects::python("sed -i s/8/9/ shop.py; echo 'def test_new(): pass' >tests/test_new.py");
    repo.commit("tests/test_old.py", "import gone\n");
    let gitea = Gitea::start();
    gitea.serve(&mut machine, &repo, "");
    gitea.create_issue("shop", "Work", "", &["ready-for-agent"]);
    assert_has(&machine.run("burn").exits(2).stdout, "fails on the base too, in tests/test_old.py");
    assert!(gitea.pulls("shop").is_empty());
}

#[test]
fn a_python_package_further_in_is_tested_under_any_gate_and_imports_only_what_it_declares() {
    let rows = [
        ["breaks", "sed -i 's/8/9/' api/src/shop/tax.py", "the test gate failed"],
        ["sound", "echo '# Rounds down.' >>api/src/shop/tax.py", ""],
    ];
    let (mut machine, repo) = python_with_editable_install(&builder_of(&rows));
    std::fs::create_dir(repo.path.join("api")).unwrap();
    repo.git("mv pyproject.toml src tests api");
    repo.commit("ci.sh", "cd api && pytest\n");
    let install = "-m pip install --quiet --no-index --no-build-isolation shop/api";
    succeed(machine.command(repo.path.join(".venv/bin/python")).args(install.split(' ')));
    machine.configure(&format!("{ONE_CHANCE}agent.slots = 1"));
    machine.plan("sh ci.sh", rows.map(|[id, ..]| unscoped(id, &[])));
    assert_outcomes(&machine.run("run plan.json").json(2), &rows);

    // The owner has `wheel`, and the project does not declare it. pip builds with the owner's
    // setuptools.
    machine.env.insert("PIP_NO_BUILD_ISOLATION", "0".into());
    let rows = [["borrows", "echo 'import wheel' >>api/src/shop/tax.py", "the test gate failed"]];
    machine.script("builder", &builder_of(&rows));
    machine.plan("cd api && pytest", [unscoped("borrows", &[])]);
    assert_outcomes(&machine.run("run plan.json").json(2), &rows);
    assert_has(&machine.run("logs borrows").stdout, "No module named 'wheel'");
}

/// The owner's environment has pytest, and the checkout's `src` on its path.
fn python_with_editable_install(builder: &str) -> (Machine, Repo) {
    let (mut machine, repo) = projects::shop(builder);
    repo.write(".gitignore", ".venv\nbuild\n*.egg-info\n");
    repo.write(
        "pyproject.toml",
        "[project]\nname = 'shop'\nversion = '1'\n[tool.pytest.ini_options]\n",
    );
    repo.write(
        "tests/test_tax.py",
        "from shop.tax import tax\n\ndef test_adds():\n    assert tax(100) == 8\n",
    );
    repo.write("src/shop/__init__.py", "");
    repo.commit("src/shop/tax.py", "def tax(cents):\n    return cents * 8 // 100\n");

    let python = provided("AGB_TEST_PYTEST").with_file_name("python3");
    let own = repo.path.join(".venv");
    succeed(
        machine
            .command(python)
            .args(["-m", "venv", "--without-pip", "--system-site-packages"])
            .arg(&own),
    );
    let install = "-m pip install --quiet --no-index --no-build-isolation --editable shop";
    succeed(machine.command(own.join("bin/python")).args(install.split(' ')));
    let path = std::env::join_paths([own.join("bin"), machine.dir.join("bin")]).unwrap();
    machine.env.extend([("PATH", path), ("VIRTUAL_ENV", own.into())]);
    (machine, repo)
}

#[test]
fn a_python_project_is_imported_from_its_worktree_and_not_from_the_owners_install() {
    let rows = [
        ["breaks", "sed -i 's/8/9/' src/shop/tax.py", "the test gate failed"],
        ["renames", "mv src/shop src/store", "the test gate failed"],
        ["sound", "echo '# Rounds down.' >>src/shop/tax.py; python -m pytest -q", ""],
    ];
    let (machine, repo) = python_with_editable_install(&builder_of(&rows));
    machine.configure(&format!("{ONE_CHANCE}agent.slots = 1"));
    machine.plan("python -m pytest", rows.map(|[id, ..]| unscoped(id, &[])));
    assert_outcomes(&machine.run("run plan.json").json(2), &rows);
    assert_eq!(repo.git("show --name-only --format="), "src/shop/tax.py");
}

#[test]
fn a_folder_that_the_owner_put_on_pythons_path_is_the_worktrees_though_no_job_sees_the_checkout() {
    let rows = [
        ["breaks", "sed -i 's/8/9/' lib/tax.py", "the test gate failed"],
        ["sound", "echo '# Rounds down.' >>lib/tax.py", ""],
    ];
    let (mut machine, repo) = projects::shop(&builder_of(&rows));
    repo.commit("lib/tax.py", "RATE = 8\n");
    let python = provided("AGB_TEST_PYTEST").with_file_name("python3");
    succeed(machine.command(python).args(["-m", "venv", "--without-pip", "user/env"]));
    let own = machine.dir.join("user/env/bin");
    let site = succeed(
        machine
            .command(own.join("python"))
            .args(["-c", "import site; print(*site.getsitepackages())"]),
    );
    machine.write(&format!("{}/shop.pth", site.trim()), repo.path.join("lib").to_str().unwrap());
    machine.env.insert("PATH", std::env::join_paths([own, machine.dir.join("bin")]).unwrap());
    machine.configure(&format!("{ONE_CHANCE}agent.slots = 1"));
    let gate = "python -c 'import tax; assert tax.RATE == 8'";
    machine.plan_with(json!({ "setup": [] }), gate, rows.map(|[id, ..]| unscoped(id, &[])));
    assert_outcomes(&machine.run("run plan.json").json(2), &rows);
}

#[test]
fn doctor_tells_a_gate_that_tests_the_worktree_from_one_that_tests_another_copy() {
    let gitea = Gitea::start();
    let (mut machine, repo) = python_with_editable_install("");
    gitea.serve(&mut machine, &repo, "agent.sandbox = 'off'");
    assert_has(machine.doctor("--gates", 0), "pass broken code on mini: the test gate fails on it");

    let settings = machine.read("agb/agb.toml");
    let set_gate = |gate: String| {
        machine.write("agb/agb.toml", format!("{settings}\nprojects.shop.gate.test = {gate:?}"))
    };
    set_gate(format!("'{}/.venv/bin/python' -m pytest", repo.path.display()));
    assert_has(machine.doctor("--gates", 0), "pass broken code");
    set_gate(format!("PYTHONPATH='{}/src' pytest", repo.path.display()));
    assert_has(machine.doctor("--gates", 1), "the test gate passes with every source file broken");
}

/// Makes a Go project in which `TestLegacy` already fails on the base.
fn red_go_shop(builder: &str) -> (Machine, Repo) {
    let (mut machine, repo) = projects::shop(builder);
    machine.add_go();
    repo.write("go.mod", "module shop\n\ngo 1.22\n");
    repo.write("tax/tax.go", "package tax\n\nfunc Of(cents int) int { return cents * 8 / 100 }\n");
    repo.write(
        "cmd/shop/main.go",
        "package main\n\nimport \"shop/tax\"\n\nfunc main() { println(tax.Of(100)) }\n",
    );
    repo.commit(
        "tax/tax_test.go",
        "package tax\n\nimport \"testing\"\n\n\
         func TestLegacy(t *testing.T) { t.Fail() }\n\n\
         func TestZero(t *testing.T) {}\n",
    );
    (machine, repo)
}

/// Adds the function `NAME` to the package `tax`, and a test of it.
const ADDS: &str = r#"adds() {
    printf 'package tax\n\nfunc %s() int { return 1 }\n' $1 >tax/$1.go
    printf 'package tax\n\nimport "testing"\n\nfunc Test%s(t *testing.T) { %s() }\n' $1 $1 >tax/$1_test.go
}
"#;

#[test]
fn a_red_base_excuses_only_its_own_failures() {
    let panics = "adds Two; sed -i 's/t.Fail()/panic(1)/' tax/tax_test.go";
    let rows = [
        ["1", "adds One; sed -i 's/Of/On/' tax/tax.go", "new: shop/cmd/shop [build failed]"],
        ["2", panics, "needs consent: tests no longer run: TestZero"],
        ["3", "adds Three", ""],
    ];
    let (mut machine, repo) = red_go_shop(&(ADDS.to_owned() + &builder_of(&rows)));
    let gitea = Gitea::start();
    gitea.serve(&mut machine, &repo, &format!("{ONE_CHANCE}pipeline.holds = false"));
    for [id, _, why] in rows {
        gitea.create_issue("shop", id, "", &["ready-for-agent"]);
        machine.run("burn").exits(if id == "1" { 2 } else { 0 });
        assert_has(machine.why(id)["reason"].as_str().unwrap(), why);
    }
    let gate = &machine.why("3")["evidence"]["gates"][0];
    assert_eq!(
        (&gate["inheritedFailures"], gitea.pulls("shop").len()),
        (&json!(["TestLegacy"]), 1)
    );
}

#[test]
fn a_red_base_excuses_no_more_at_the_merge_gate() {
    let builder = format!("{ADDS} adds One; sed -i 's/Of/On/' tax/tax.go cmd/shop/main.go");
    let gitea = Gitea::start();
    let (mut machine, repo) = red_go_shop(&builder);
    let settings = "projects.shop.dispatch = true\ncoordinator.scan_interval = '300ms'\npipeline.fix_rounds = 0";
    gitea.serve(&mut machine, &repo, settings);
    gitea.create_issue("shop", "Rename", "", &["ready-for-agent"]);
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    machine.await_reason("1", "waits for approval");

    let content = base64::prelude::BASE64_STANDARD.encode(repo.read("cmd/shop/main.go"));
    gitea.act("bot", "POST shop/contents/cmd/till/main.go", json!({ "content": content }));
    machine.run("approve 1").exits(0);
    machine.await_reason("1", "shop/cmd/till [build failed]");
    assert_eq!(gitea.file("shop", "main", "tax/One.go"), None);
}
