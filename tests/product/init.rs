//! Writing a first agb.toml, adding to it, and converting MARVIN's. No forge is reached: there is no token.

use serde_json::json;

use crate::support::{Machine, Repo, assert_has};

#[test]
fn init_writes_what_it_finds_and_never_overwrites_silently() {
    let machine = Machine::new();
    let repo = Repo::create(&machine, "shop");
    repo.commit("Cargo.toml", "");
    repo.git("remote add origin https://me:hunter2@github.com/acme/shop.js.git");
    let said = machine.run_in(&repo, "init");
    for part in [
        "default branch main",
        "WARN  providers",
        "WARN  token",
        "Next: label an issue ready-for-agent",
    ] {
        assert_has(&said.exits(0).stdout, part);
    }
    let first = machine.read("agb/agb.toml");
    assert_has(
        &first,
        "[projects.\"shop.js\"]\nrepo = \"acme/shop.js\"\ngate.test = \"cargo test --no-fail-fast\"\n",
    );
    assert!(!(first.clone() + &said.stdout).contains("hunter2"));

    machine.run_in(&repo, "init").refuses("--force replaces it");
    assert_has(
        &machine.run("init --force").exits(0).stdout,
        "no project, since this is no checkout",
    );
    machine.run("init --force").exits(0);
    assert_eq!(machine.read("agb/agb.toml.1.bak"), first);
    machine.run("config check").exits(0);
}

#[test]
fn project_add_keeps_what_the_file_has() {
    let machine = Machine::new();
    let mine = "# Mine.\nprojects.shop.repo = 'acme/shop' # The first.\n";
    machine.write("agb/agb.toml", format!("\u{feff}{}", mine.trim_end().replace('\n', "\r\n")));
    for (named, keys) in [
        ("other/shop", "[projects.other-shop]\nrepo = \"other/shop\"\n# gate"),
        ("git@github-work:acme/api.git", "repo = \"acme/api\"\n# gate"),
        (
            "http://127.0.0.1:9/acme/web",
            "forge = \"gitea\"\napi_url = \"http://127.0.0.1:9/api/v1\"\ntoken_env = \"GITEA_TOKEN\"",
        ),
        (
            "http://127.0.0.1:9/acme/app --forge github --gate 'a \"b\"'",
            "api/v3\"\ngate.test = 'a \"b\"'",
        ),
    ] {
        machine.run(&format!("project add {named}")).exits(0);
        assert_has(machine.read("agb/agb.toml"), keys);
    }
    let text = machine.read("agb/agb.toml");
    assert!(text.starts_with(mine), "{text}");
    for (named, why) in [
        ("Acme/Shop", "already, as [projects.shop]"),
        ("git@gitlab.com:acme/x", "neither GitHub nor Gitea"),
        ("acme/x --forge gitea", "Gitea needs `api_url`"),
        ("nonsense", "no checkout"),
    ] {
        machine.run(&format!("project add {named}")).refuses(why);
    }
    assert_eq!(machine.read("agb/agb.toml"), text);
}

#[test]
fn marvins_settings_are_carried_over_or_listed() {
    let machine = Machine::new();
    machine.run("init --from config").refuses("no dispatch.json");
    let dispatch = json!({
        "parallel": true, "max_total": 5, "max_per_project": 2, "machine_slots": { "tower": 3, "mini": 9 },
        "credit_slots": { "tower": 1 }, "guards": { "min_disk_gb": 12.5, "min_github_budget_pct": 400 },
    });
    let unit = json!({ "id": "unit tests", "command": ["npx", "vitest", "-t", "a b"], "parser": "vitest", "requires": ["node"], "required": true, "cwd": "web", "timeout_s": 90 });
    let profile = json!({
        "repo": "acme/shop", "base_branch": "develop", "dispatch": "on", "machines": ["tower"],
        "setup": [{ "id": "deps", "command": ["npm", "ci"], "creates": "node_modules" }],
        "verify": [unit, { "id": "lint", "command": ["lint"], "required": false }, { "id": "unit tests", "command": ["e2e"], "parser": "tap", "retries": 2 }],
        "executor": { "notes": "Cents." }, "generated": [{ "path": "api.ts", "regenerate": ["npm", "run", "gen"] }], "test_paths": ["../test"],
    });
    machine.write("config/dispatch.json", format!("\u{feff}{dispatch:#}").replace('\n', "\r\n"));
    machine.write("config/projects/shop.json", profile.to_string());
    machine.write("config/projects/stub.json", "{}");

    let done = machine.run("init --from config");
    let text = machine.read("agb/agb.toml");
    for part in [
        "max_total = 5",
        "[machines.tower]\nslots = 3\n",
        "[guards]\nmin_disk_gb = 12.5\n\n",
        "dispatch = true\nmax_parallel = 2\nbase = \"develop\"\nmachines = [\"tower\"]\n",
        "setup = [{ command = \"npm ci\", creates = \"node_modules\" }]",
        "generator = \"npm run gen\"",
        "[projects.shop.gate.unit-tests]\ncommand = \"npx vitest -t 'a b'\"\nparser = \"vitest\"\ntimeout = \"90s\"\ndir = \"web\"\ntools = [\"node\"]",
        "[projects.shop.gate.check-3]\ncommand = \"e2e\"",
    ] {
        assert_has(&text, part);
    }
    for warning in [
        "machine_slots.mini: 9 is not a whole number from 1 to 8",
        "min_github_budget_pct",
        "\"tap\"",
        "test_paths",
    ] {
        assert_has(&done.exits(0).stderr, warning);
    }
    for left in [
        "credit_slots: set",
        "executor",
        "verify[1]: it is not required",
        "verify[2].retries",
        "stub.json",
        "the order of verify",
    ] {
        assert_has(&done.stdout, left);
    }

    for (dispatch, total) in [
        (r#"{"parallel": false, "max_total": 5}"#, true),
        (r#"{"parallel": true, "max_total": 1.5}"#, false),
    ] {
        machine.write("config/dispatch.json", dispatch);
        machine.run("init --from config --force").exits(0);
        assert_eq!(machine.read("agb/agb.toml").contains("max_total = 1\n"), total);
    }
    machine.write("config/dispatch.json", "{\n\"parallel\": true,\n}");
    machine.run("init --from config --force").refuses("line 3");
}
