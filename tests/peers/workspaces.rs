//! Workspaces of the real npm, pnpm, uv and cargo, with no gate and no set-up in the settings.
//!
//! In each, a builder gives one member a dependency from a registry, and a test that needs it.

use std::fs;

use serde_json::{Value, json};

use crate::gitea::Gitea;
use crate::projects::shop;
use crate::provided;
use crate::registry::Registry;
use crate::support::{Machine, ONE_CHANCE, Repo, Running, assert_has};

/// Runs a line of shell as the owner does, in their checkout.
pub(crate) fn by_hand(machine: &Machine, repo: &Repo, line: &str) {
    let mut shell = machine.command("/bin/sh");
    Running::start(shell.current_dir(&repo.path).args(["-ec", line])).finish().exits(0);
}

/// Commits the checkout, has one issue built, and returns the command and the count of its gate.
fn burn(machine: &mut Machine, repo: &Repo, set_up: &str) -> (String, Value) {
    repo.commit(".gitignore", "node_modules\ndist\n.venv\n__pycache__\ntarget\n");
    let gitea = Gitea::start();
    gitea.serve(machine, repo, &format!("{ONE_CHANCE}pipeline.holds = false"));
    gitea.create_issue("shop", "Round the tax", "", &["ready-for-agent"]);
    let burn = machine.run("burn");
    let log = machine.run("logs 1").stdout;
    assert_eq!(burn.code, Some(0), "{}{}{log}", burn.stdout, burn.stderr);
    assert_has(&burn.stderr, set_up);
    let why = machine.why("1");
    let gate = &why["evidence"]["gates"][0];
    assert!(gate["tests"].is_object(), "{why}");
    (gate["command"].as_str().unwrap().to_owned(), gate["tests"]["passed"].clone())
}

fn node_test(name: &str, claim: &str) -> String {
    format!("require('node:test')('{name}', () => require('node:assert').ok({claim}));\n")
}

/// `tax` and `cart` have tests. `cart` imports what `tax` builds, `docs` has no test script, and
/// `draft` has the one that `npm init` writes.
fn node_workspace(add: &str, sibling: &str) -> (Machine, Repo, Registry) {
    let test = node_test("rounds", "require(`./cart`).rounded(8.6) === 9").replace('\'', "\"");
    let (machine, repo) = shop(&format!(
        "set -e; {add} >&2; cd packages/cart\n\
         echo 'exports.rounded = require(\"round\");' >>cart.js; echo '{test}' >round.test.js"
    ));
    let registry = Registry::start();
    registry.publish_npm(json!({ "name": "rates" }), &[("index.js", "exports.RATE = 8;")]);
    registry
        .publish_npm(json!({ "name": "round" }), &[("index.js", "module.exports = Math.round;")]);
    let settings =
        format!("registry={}\naudit=false\nupdate-notifier=false\n", registry.url("npm"));
    machine.write("user/.npmrc", settings);

    let tax = json!({
        "main": "dist/tax.js",
        "dependencies": { "rates": "1" },
        "scripts": { "test": "node --test", "build": "mkdir -p dist && cat tax.js >dist/tax.js" },
    });
    let cart = json!({ "dependencies": { "tax": sibling }, "scripts": { "test": "node --test" } });
    let draft = json!({ "scripts": { "test": "echo \"Error: no test specified\" && exit 1" } });
    for (name, mut manifest) in
        [("tax", tax), ("cart", cart), ("docs", json!({})), ("draft", draft)]
    {
        manifest["name"] = json!(name);
        manifest["version"] = json!("1.0.0");
        repo.write(&format!("packages/{name}/package.json"), &manifest.to_string());
    }
    repo.write(
        "packages/tax/tax.js",
        "exports.tax = (cents) => cents * require('rates').RATE / 100;\n",
    );
    repo.write("packages/tax/tax.test.js", &node_test("taxes", "require('./tax').tax(100) === 8"));
    repo.write(
        "packages/cart/cart.js",
        "exports.total = (cents) => cents + require('tax').tax(cents);\n",
    );
    repo.write(
        "packages/cart/cart.test.js",
        &node_test("adds", "require('./cart').total(100) === 108"),
    );
    (machine, repo, registry)
}

#[test]
fn an_npm_workspace_whose_root_has_no_test_script() {
    let (mut machine, repo, _registry) = node_workspace("npm install round --workspace cart", "1");
    machine.add_npm();
    repo.write("package.json", r#"{"private": true, "workspaces": ["packages/*"]}"#);
    by_hand(&machine, &repo, "npm install --package-lock-only");
    let (command, passed) = burn(&mut machine, &repo, "set-up is `npm ci`");
    assert_eq!(passed, 3, "{command}");
}

#[test]
fn a_pnpm_workspace_whose_root_has_tests_of_its_own() {
    for is_native in [false, true] {
        let add = "pnpm add round --filter cart";
        let (mut machine, repo, registry) = node_workspace(add, "workspace:*");
        machine.add_pnpm();
        if is_native {
            fs::remove_file(machine.dir.join("bin/pnpm")).unwrap();
            machine.install("pnpm", &provided("AGB_TEST_NATIVE_PNPM"));
        }
        repo.write("pnpm-workspace.yaml", "packages:\n  - packages/*\n");
        repo.write("package.json", r#"{"scripts": {"test": "node --test root.test.js"}}"#);
        repo.write("root.test.js", &node_test("reads", "require('./package.json').scripts"));
        by_hand(&machine, &repo, "pnpm install --lockfile-only");
        let before = registry.downloads("rates-1.0.0.tgz");
        let (command, passed) =
            burn(&mut machine, &repo, "set-up is `pnpm install --frozen-lockfile`");
        assert_eq!(passed, 4, "{command}");
        // There is one download each for the builders, the reviewers and the gates, although the
        // gates installed it for several commits.
        assert!(registry.downloads("rates-1.0.0.tgz") - before <= 3, "native: {is_native}");
    }
}

#[test]
fn the_tests_that_a_root_script_starts_in_its_members_are_counted() {
    let (mut machine, repo, _registry) =
        node_workspace("pnpm add round --filter cart", "workspace:*");
    machine.add_pnpm();
    fs::remove_dir_all(repo.path.join("packages/draft")).unwrap();
    repo.write("pnpm-workspace.yaml", "packages:\n  - packages/*\n");
    repo.write("package.json", r#"{"scripts": {"test": "pnpm -r build && pnpm -r test"}}"#);
    let gate = burn(&mut machine, &repo, "set-up is `pnpm install --no-frozen-lockfile`");
    assert_eq!(gate, ("pnpm test".to_owned(), json!(3)));
}

/// No member depends on `tax`, pytest is in a group that uv leaves out, and both members have a
/// test module of one name.
#[test]
fn a_uv_workspace_whose_root_depends_on_no_member() {
    let (mut machine, repo) = shop(
        r#"set -e; uv add --package cart halves >&2; cd packages/cart
        echo 'from halves import up' >>src/cart/__init__.py
        printf 'import cart\n\ndef test_rounds():\n    assert cart.up(8.6) == 9\n' >tests/test_round.py"#,
    );
    machine.add_python();
    machine.install("uv", &provided("AGB_TEST_UV"));
    let registry = Registry::start();
    registry.publish_pytest();
    registry.publish_python("rates", "RATE = 8");
    registry.publish_python("halves", "up = round");
    let index = format!("[[index]]\nurl = '{}'\ndefault = true\n", registry.url("simple"));
    machine.write("user/.config/uv/uv.toml", index);

    let project = |name: &str, needs: &str| {
        format!(
            "[project]\nname = '{name}'\nversion = '1'\nrequires-python = '>=3.11'\ndependencies = [{needs}]\n"
        )
    };
    let root = "[dependency-groups]\ntest = [\"pytest; sys_platform != 'win32'\"]\n\
        [tool.uv]\nenvironments = [\"sys_platform == 'linux'\"]\nworkspace.members = ['packages/*']\n";
    repo.write("pyproject.toml", &(project("shop", "") + root));
    for (name, needs, code) in
        [("tax", "'rates'", "from rates import RATE"), ("cart", "", "RATE = 8")]
    {
        let build = "[build-system]\nrequires = ['uv_build']\nbuild-backend = 'uv_build'\n";
        repo.write(&format!("packages/{name}/pyproject.toml"), &(project(name, needs) + build));
        repo.write(&format!("packages/{name}/src/{name}/__init__.py"), &format!("{code}\n"));
        let test = format!("import {name}\n\ndef test_rate():\n    assert {name}.RATE == 8\n");
        repo.write(&format!("packages/{name}/tests/test_rate.py"), &test);
    }
    by_hand(&machine, &repo, "uv lock --no-cache");
    let wheel = "rates-1.0.0-py3-none-any.whl";
    let set_up = "`uv sync --locked --all-packages --group test`";
    let before = registry.downloads(wheel);
    let (command, passed) = burn(&mut machine, &repo, set_up);
    assert_eq!(passed, 3, "{command}");
    assert!(registry.downloads(wheel) - before <= 3);
}

#[test]
fn a_cargo_workspace_with_a_root_package_and_default_members() {
    let (mut machine, repo) = shop(
        r#"set -e; cargo add rates --package tax >&2; cd crates/tax
        echo 'pub use rates::RATE;' >>src/lib.rs
        mkdir tests; printf '#[test]\nfn rate() {\n    assert_eq!(tax::RATE, 8);\n}\n' >tests/rate.rs"#,
    );
    machine.add_rust();
    let index = Registry::start();
    let downloads = Registry::start();
    index.publish_crate("rates", "pub const RATE: u32 = 8;", &downloads);
    let mirror = format!("[registries.mirror]\nindex = 'sparse+{}'\n", index.url("cargo"));
    machine.write(
        "user/.cargo/config.toml",
        format!("source.crates-io.replace-with = 'mirror'\n{mirror}"),
    );

    let package = |name: &str| {
        format!("[package]\nname = '{name}'\nedition = '2024'\n[lib]\ndoctest = false\n")
    };
    let members = "[workspace]\nmembers = ['crates/*']\ndefault-members = ['.']\n";
    repo.write("Cargo.toml", &(package("shop") + members));
    repo.write("crates/tax/Cargo.toml", &package("tax"));
    for dir in [".", "crates/tax"] {
        repo.write(
            &format!("{dir}/src/lib.rs"),
            "#[test]\nfn adds() {\n    assert_eq!(1 + 1, 2);\n}\n",
        );
    }
    by_hand(&machine, &repo, "cargo generate-lockfile");
    let (command, passed) =
        burn(&mut machine, &repo, "the gate is `cargo test --workspace --no-fail-fast`");
    assert_eq!(passed, 3, "{command}");
}
