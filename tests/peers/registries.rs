//! The real package managers in a builder's call and in set-up, with registries on loopback.

use serde_json::json;

use crate::projects::shop;
use crate::provided;
use crate::registry::Registry;
use crate::support::{Machine, ONE_CHANCE, assert_has, find_tool, unscoped};

const TOKEN: &str = "a-dummy-token-for-the-registry";

#[track_caller]
fn lands(machine: &Machine, id: &str) {
    let run = machine.run("run plan.json");
    assert_eq!(run.code, Some(0), "{}{}", run.stderr, machine.run(&format!("logs {id}")).stdout);
}

/// Only a probe can tell that the index sends its downloads to another host.
#[test]
fn a_builder_adds_the_first_dependency_of_a_cargo_project() {
    let (machine, repo) =
        shop("set -e; cargo add rates; echo 'pub use rates::RATE;' >src/lib.rs; cargo check");
    machine.add_rust();
    let index = Registry::start();
    let downloads = Registry::start();
    ["itoa", "rates"]
        .iter()
        .for_each(|name| index.publish_crate(name, "pub const RATE: u32 = 8;", &downloads));
    let mirror = format!("source.mirror.registry = 'sparse+{}'\n", index.url("cargo"));
    machine.write(
        "user/.cargo/config.toml",
        format!("source.crates-io.replace-with = 'mirror'\n{mirror}"),
    );
    repo.write("src/lib.rs", "");
    repo.commit("Cargo.toml", "[package]\nname = 'shop'\nedition = '2024'\n");
    machine.configure(ONE_CHANCE);
    machine.plan("cargo check --locked", [unscoped("tax", &[])]);
    lands(&machine, "tax");
    assert_eq!(repo.git("show --name-only --format="), "Cargo.lock\nCargo.toml\nsrc/lib.rs");
}

#[test]
fn a_builder_gets_a_go_module_and_a_python_package_from_the_owners_mirrors() {
    let (mut machine, repo) =
        shop("set -e; go get example.invalid/rates; pip install rates; python -c 'import rates'");
    machine.install("go", &provided("AGB_TEST_GO"));
    machine.add_python();
    let modules = Registry::start();
    let index = Registry::start();
    modules.publish_go("example.invalid/rates", "package rates\n");
    index.publish_python("rates", "RATE = 8");
    machine.write("user/.config/go/env", format!("GOPROXY={}\nGOSUMDB=off\n", modules.url("go")));
    machine.env.insert("PIP_INDEX_URL", index.url("simple").into());
    repo.write("requirements.txt", "");
    repo.commit("go.mod", "module shop\n\ngo 1.22\n");
    machine.configure(ONE_CHANCE);
    machine.plan("true", [unscoped("tax", &[])]);
    lands(&machine, "tax");
    assert_has(repo.read("go.sum"), "example.invalid/rates v1.0.0");
}

#[test]
fn a_private_npm_registry_serves_set_up_once_the_project_names_its_credential() {
    for (manager, secret) in [("npm", "~/.npmrc"), ("pnpm", "NPM_TOKEN")] {
        let hunt = format!(
            "! grep -rs {TOKEN} ~/ ~/.npm/ ~/.cache/ ~/.local/share/pnpm/ . && ! export -p | grep {TOKEN}"
        );
        let (mut machine, repo) = shop(&format!("{hunt} && write"));
        machine.add_npm();
        machine.add_pnpm();
        machine.install("grep", &find_tool("grep"));
        let registry = Registry::start();
        registry
            .publish_npm(json!({ "name": "@acme/rates" }), &[("index.js", "exports.RATE = 8;")]);
        registry.demand(TOKEN);
        let settings = |token: &str| {
            format!(
                "@acme:registry={}\n//{}/npm/:_authToken={token}\naudit=false\nupdate-notifier=false\n",
                registry.url("npm"),
                registry.host()
            )
        };
        if manager == "npm" {
            machine.write("user/.npmrc", settings(TOKEN));
        } else {
            machine.write("user/.npmrc", settings(TOKEN));
            repo.write(".npmrc", &settings("${NPM_TOKEN}"));
            machine.env.insert("NPM_TOKEN", TOKEN.into());
        }
        let test = r#"node -e "require('@acme/rates')""#;
        let package =
            json!({ "dependencies": { "@acme/rates": "1" }, "scripts": { "test": test } });
        repo.commit("package.json", &package.to_string());
        let set_up =
            json!([{ "command": format!("{manager} install"), "creates": "node_modules" }]);
        let gate = format!("{manager} test && {hunt}");

        machine.plan_with(json!({ "setup": set_up }), &gate, [unscoped("tax", &[])]);
        let run = machine.start("run plan.json");
        run.await_stderr(&format!("add `secrets = [{secret:?}]`"));
        run.stop(rustix::process::Signal::INT);
        machine.plan_with(
            json!({ "setup": set_up, "secrets": [secret] }),
            &gate,
            [unscoped("cart", &[])],
        );
        lands(&machine, "cart");
    }
}

const NEEDS_RATES: &str = "[project]\nname = 'shop'\nversion = '1'\nrequires-python = '>=3.11'\ndependencies = ['rates']\n";

/// Makes an index with the package `rates`, which wants [`TOKEN`].
fn private_index() -> Registry {
    let index = Registry::start();
    index.publish_python("rates", "RATE = 8");
    index.demand(TOKEN);
    index
}

/// Makes an index with a namesake of that package, and has pip ask it by default.
fn public_index(machine: &mut Machine) -> Registry {
    let index = Registry::start();
    index.publish_python("rates", "RATE = 0");
    machine.env.insert("PIP_INDEX_URL", index.url("simple").into());
    index
}

fn asks_for_secret_and_then_lands(machine: &Machine, gate: &str, secret: &str) {
    machine.plan(gate, [unscoped("tax", &[])]);
    let run = machine.start("run plan.json");
    run.await_stderr(&format!("only if you add `secrets = [{secret:?}]`"));
    run.stop(rustix::process::Signal::INT);
    machine.plan_with(json!({ "secrets": [secret] }), gate, [unscoped("cart", &[])]);
    lands(machine, "cart");
}

#[test]
fn python_index_of_uvs_is_the_only_one_asked_with_no_lockfile() {
    for (folder, runner) in [("", "uv run "), ("service/", "")] {
        let (mut machine, repo) = shop("write");
        machine.add_python();
        machine.install("uv", &provided("AGB_TEST_UV"));
        let private = private_index();
        let public = public_index(&mut machine);
        machine.write("user/.netrc", "machine other.example login owner password unrelated\n");
        machine.env.insert("UV_INDEX_ACME_USERNAME", "owner".into());
        machine.env.insert("UV_INDEX_ACME_PASSWORD", TOKEN.into());
        let build = "[build-system]\nrequires = ['uv_build']\nbuild-backend = 'uv_build'\n";
        let index = format!(
            "[[tool.uv.index]]\nname = 'acme'\nurl = '{}'\ndefault = true\n",
            private.url("simple")
        );
        repo.write(&format!("{folder}src/shop/__init__.py"), "");
        repo.commit(&format!("{folder}pyproject.toml"), &format!("{NEEDS_RATES}{build}{index}"));
        let gate = format!("{runner}python -c 'import rates; assert rates.RATE == 8'");
        asks_for_secret_and_then_lands(&machine, &gate, "UV_INDEX_ACME_PASSWORD");
        assert_eq!(public.downloads("/simple/rates"), 0);
        assert!(!repo.git("ls-tree -r --name-only HEAD").contains("uv.lock"));
    }
}

#[test]
fn python_index_of_poetrys_or_pdms_is_never_left_to_pip() {
    for manager in ["poetry", "pdm"] {
        let (mut machine, repo) = shop("write");
        machine.add_python();
        let public = public_index(&mut machine);
        let source =
            format!("[[tool.{manager}.source]]\nname = 'acme'\nurl = 'http://127.0.0.1:1/'\n");
        repo.commit("pyproject.toml", &format!("{NEEDS_RATES}{source}"));
        machine.script(manager, r#"[ "$1" = install ] && : >"$VIRTUAL_ENV/installed""#);
        machine.configure(ONE_CHANCE);
        machine.plan("test -e .venv/installed", [unscoped("tax", &[])]);
        lands(&machine, "tax");
        assert_eq!(public.downloads("/simple/rates"), 0);
    }
}

#[test]
fn python_index_that_refuses_pip_gives_the_line() {
    let (mut machine, repo) = shop("write");
    machine.add_python();
    let address = format!("http://owner:{TOKEN}@{}/simple", private_index().host());
    machine.env.insert("PIP_INDEX_URL", address.into());
    repo.commit("requirements.txt", "rates\n");
    asks_for_secret_and_then_lands(&machine, "python -c 'import rates'", "PIP_INDEX_URL");
}

#[test]
fn npm_and_pnpm_have_the_global_npmrcs_settings_and_do_not_open_it() {
    let (mut machine, _repo) = shop("write");
    machine.add_npm();
    machine.add_pnpm();
    let global = machine.write("user/node/etc/npmrc", "fetch-retries=7\n");
    machine.env.insert("NPM_CONFIG_GLOBALCONFIG", global.into());
    let gate = r#"[ "$(npm config get globalconfig)" = ~/.no-global-npmrc ] &&
        [ "$(PREFIX=~/prefix; export PREFIX; mkdir -p ~/prefix/etc; echo fund=false >~/prefix/etc/npmrc; pnpm config get fund)" != false ] &&
        [ "$(pnpm config get fetch-retries 2>&1)" = 7 ] &&
        [ "$(pnpm config get package-import-method)" = clone-or-copy ]"#;
    machine.configure(ONE_CHANCE);
    machine.plan(gate, [unscoped("tax", &[])]);
    lands(&machine, "tax");
}

#[test]
fn uv_and_cargo_find_their_credentials_in_set_up_and_the_gate_needs_none() {
    let (machine, repo) = shop("write");
    machine.add_python();
    machine.add_rust();
    machine.install("uv", &provided("AGB_TEST_UV"));
    let registry = Registry::start();
    registry.publish_python("rates", "RATE = 8");
    registry.publish_crate("rates", "pub const RATE: u32 = 8;", &registry);
    registry.demand(TOKEN);
    machine.write("user/.netrc", format!("machine 127.0.0.1 login owner password {TOKEN}\n"));
    machine.write("user/.cargo/credentials.toml", format!("registries.acme.token = '{TOKEN}'\n"));
    let acme = format!(
        "[registries.acme]\nindex = 'sparse+{}'\ncredential-provider = 'cargo:token'\n",
        registry.url("cargo")
    );
    machine.write("user/.cargo/config.toml", acme);

    let index = format!("[[tool.uv.index]]\nurl = '{}'\ndefault = true\n", registry.url("simple"));
    repo.write("pyproject.toml", &format!("{NEEDS_RATES}{index}"));
    repo.write("src/lib.rs", "pub use rates::RATE;\n");
    repo.write("Cargo.toml", "[package]\nname = 'shop'\nedition = '2024'\n[dependencies]\nrates = { version = '1', registry = 'acme' }\n");
    crate::workspaces::by_hand(&machine, &repo, "uv lock; cargo generate-lockfile");
    repo.commit(".gitignore", "target\n.venv\n");
    machine.configure(ONE_CHANCE);
    let secrets = json!({ "secrets": ["~/.netrc", "~/.cargo/credentials.toml"] });
    machine.plan_with(
        secrets,
        "cargo check && uv run python -c 'import rates'",
        [unscoped("tax", &[])],
    );
    lands(&machine, "tax");
}
