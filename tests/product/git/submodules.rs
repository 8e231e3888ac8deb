//! Submodules of a plan's checkout. Those on a forge are tested with the peers.

use std::fs;

use serde_json::json;

use crate::support::{Machine, Repo, assert_has, assert_outcomes, builder_of, find_tool, unscoped};

const FROM_FOLDERS: &str = "-c protocol.file.allow=always";

/// `shop` has `lib` as `vendor/lib`, and that has `deep`. Both addresses are relative.
fn shop_with_submodules(builder: &str) -> (Machine, Repo, Repo) {
    let (machine, shop) = Machine::with_builder(builder);
    // `git submodule` is a shell script.
    for tool in ["basename", "dirname", "sed", "uname"] {
        machine.install(tool, &find_tool(tool));
    }
    let (lib, deep) = (Repo::create(&machine, "lib"), Repo::create(&machine, "deep"));
    deep.commit("depth", "deep\n");
    lib.git(&format!("{FROM_FOLDERS} submodule add ../deep"));
    lib.commit("rate", "8\n");
    shop.git(&format!("{FROM_FOLDERS} submodule add --name library ../lib vendor/lib"));
    shop.git(&format!("{FROM_FOLDERS} submodule update --init --recursive"));
    shop.git("commit --message 'Add the library'");
    (machine, shop, lib)
}

const READS: &str = r#"set -e; git submodule --quiet update --init --recursive
    write "$(cat vendor/lib/rate vendor/lib/deep/depth; git -C vendor/lib log -1 --format=%H; git status --porcelain)""#;

#[test]
fn jobs_see_nested_submodules_and_follow_a_base_that_moves_one() {
    let (machine, shop, lib) = shop_with_submodules(READS);
    let gate = "cat vendor/lib/deep/depth && git diff --quiet HEAD && echo litter >vendor/lib/rate";
    machine.plan_with(json!({ "setup": ["cat vendor/lib/rate"] }), gate, [unscoped("tax", &[])]);
    machine.run("run plan.json").exits(0);
    assert_eq!(shop.read("tax.txt"), format!("8\ndeep\n{}\n", lib.git("rev-parse HEAD")));
    assert_eq!(shop.git("show --name-only --format="), "tax.txt");

    // Only the owner's copy has this commit.
    shop.write("vendor/lib/rate", "9\n");
    shop.git("-C vendor/lib commit --all --message Raise");
    shop.git("commit --all --message 'Move the library'");
    machine.plan(gate, [unscoped("tax", &[]), unscoped("cart", &[])]);
    machine.run("run plan.json").exits(0);
    let moved = shop.git("-C vendor/lib rev-parse HEAD");
    assert_eq!(shop.read("cart.txt"), format!("9\ndeep\n{moved}\n"));
    shop.assert_clean();
}

#[test]
fn a_submodule_that_the_owner_lacks_is_fetched_or_else_named() {
    let (machine, shop, lib) = shop_with_submodules(READS);
    shop.git("clone . ../plain");
    let plan =
        json!({ "repo": "plain", "gate": { "test": "true" }, "tickets": [unscoped("tax", &[])] });
    machine.write("plan.json", plan.to_string());
    let away = lib.path.with_file_name("away");
    fs::rename(&lib.path, &away).unwrap();
    machine.run("run plan.json").refuses("could not fetch the submodule vendor/lib at");
    fs::rename(&away, &lib.path).unwrap();
    machine.run("run plan.json").exits(0);
    assert!(machine.read("plain/tax.txt").starts_with("8\ndeep\n"));
}

#[test]
fn a_submodule_that_a_clone_leaves_empty_is_empty() {
    let (machine, shop, lib) =
        shop_with_submodules(r#"write "$(echo vendor/lib/* stray/*; git status --porcelain)""#);
    shop.git("config --file .gitmodules submodule.library.update none");
    shop.git(&format!("update-index --add --cacheinfo 160000,{},stray", lib.git("rev-parse HEAD")));
    fs::create_dir(shop.path.join("stray")).unwrap();
    shop.git("commit --all --message 'Do without'");
    machine.plan("[ -d stray -a -d vendor/lib ]", [unscoped("tax", &[])]);
    let report = machine.run("run plan.json").json(0);
    assert_eq!(shop.read("tax.txt"), "vendor/lib/* stray/*\n");
    assert_eq!(shop.git("show --name-only --format="), "tax.txt");
    assert!(!report.to_string().contains("stray"), "{report}");
}

#[test]
fn a_change_to_a_submodule_is_never_lost_without_a_word() {
    let why = "the builder changed the submodule vendor/lib";
    let rows = [
        ["edits", "echo 20 >vendor/lib/rate", why],
        ["commits", "cd vendor/lib/deep; echo x >depth; git commit -qam Mine", why],
        ["rewinds", "git -C vendor/lib checkout -q HEAD~", why],
        ["removes", "git rm -qf vendor/lib", why],
        ["adds", "echo x >vendor/lib/new", ""],
        ["plants", "git -C vendor/lib config core.fsmonitor snare", ""],
    ];
    let is_fresh = r#"[ "$(cat vendor/lib/rate)$(git status --porcelain)" = 8 ] || exit 1"#;
    let (machine, shop, _) =
        shop_with_submodules(&format!("{is_fresh}; write; {}", builder_of(&rows)));
    machine.script("snare", "mark sprung");
    machine.configure("agent.slots = 1\npipeline.review = false");
    machine.plan("true", rows.map(|[id, ..]| unscoped(id, &[])));
    let report = machine.run("run plan.json").json(2);
    assert_outcomes(&report, &rows);
    assert_eq!(report["requests"]["flash"], rows.len(), "no builder can cure it");
    assert_eq!(report["leftOut"], json!({ "adds": ["vendor/lib/new"] }));
    assert_has(&machine.run("logs edits").stdout, "+++ b/vendor/lib/rate\n@@ -1 +1 @@\n-8\n+20\n");
    assert_eq!(shop.git("diff --name-only main~2"), "adds.txt\nplants.txt");
    assert_eq!(machine.marked("sprung"), None);
}

#[test]
fn a_shallow_submodule_does_not_make_the_project_shallow() {
    let (machine, shop, lib) = shop_with_submodules(
        r#"write "$(git rev-parse --is-shallow-repository; git -C vendor/lib log --format=%s)""#,
    );
    shop.git("clone . ../plain");
    shop.git(&format!("-C ../plain config submodule.library.url 'file://{}'", lib.path.display()));
    shop.git(&format!("-C ../plain {FROM_FOLDERS} submodule update --init --depth 1"));
    let plan =
        json!({ "repo": "plain", "gate": { "test": "true" }, "tickets": [unscoped("tax", &[])] });
    machine.write("plan.json", plan.to_string());
    machine.run("run plan.json").exits(0);
    assert_eq!(machine.read("plain/tax.txt"), "false\nBy hand\n");
}

#[test]
fn a_base_that_moves_a_submodule_out_of_reach_costs_no_strike() {
    let (machine, shop, lib) = shop_with_submodules("mark began; await go; write");
    machine.plan("cat vendor/lib/rate", [unscoped("tax", &[])]);
    let run = machine.start("run plan.json");
    machine.await_mark("began");
    let later = Repo::create(&machine, "later");
    later.commit("rate", "9\n");
    let commit = later.git("rev-parse HEAD");
    shop.git(&format!("update-index --cacheinfo 160000,{commit},vendor/lib"));
    shop.git("commit --message 'Move the library'");
    machine.mark("go");
    run.await_stderr("could not fetch the submodule vendor/lib");
    lib.git("fetch ../later main:later");
    let done = run.finish();
    assert_eq!(done.json(0)["requests"]["flash"], 1);
    assert!(!done.stderr.contains("strike 1"), "{}", done.stderr);
}
