//! One operation, done to many targets.

use serde_json::{Value, json};

use crate::support::{METERED, Machine, ONE_CHANCE, Repo, assert_has, from_now};

/// A builder that writes its number into its target, unless that is marked `skip-NAME`.
const BUILDER: &str = r#"while IFS= read -r line; do case $line in "Do "*) job=${line#Do } ;; esac; done
    target=${job#* to }
    marked "skip-${target##*/}" || echo "${job%% *}" >>"$target""#;

fn shop(files: &[&str], more: Value) -> (Machine, Repo) {
    let (machine, repo) = Machine::with_builder(BUILDER);
    files.iter().for_each(|file| repo.commit(file, ""));
    let mut sweep = json!({ "repo": "shop", "gate": { "test": "true" }, "operation": "Do {i} to {target}", "targetGlob": "src/**/*.js" });
    sweep.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    machine.write("sweep.json", sweep.to_string());
    (machine, repo)
}

#[test]
fn each_committed_match_gets_a_cheap_ticket_whatever_its_name() {
    let files = ["src/[id] é.js", "src/a/{i}.js", "src/b{.js"];
    let (machine, repo) = shop(&[&files[..], &["lib/c.js", "src/d.ts"]].concat(), json!({}));
    let preview = machine.run("sweep sweep.json --dry-run").json(0);
    assert_eq!(preview["tickets"][1]["body"], "Do 2 to src/a/{i}.js");
    assert_eq!(machine.status()["runs"], json!([]));

    assert_eq!(machine.run("sweep sweep.json").json(0)["merged"], json!(["S1", "S2", "S3"]));
    assert_eq!(files.map(|file| repo.read(file)), ["1\n", "2\n", "3\n"]);
    assert_eq!(machine.why("S2")["calls"][0]["model"], "cheap");
}

#[test]
fn it_resumes_by_target_when_the_matches_have_changed_and_the_store_is_gone() {
    let (machine, repo) = shop(&["src/b.js", "src/c.js"], json!({}));
    machine.configure(ONE_CHANCE);
    machine.mark("skip-c.js");
    assert_eq!(machine.run("sweep sweep.json").json(2)["merged"], json!(["S1"]));

    repo.commit("src/a.js", "");
    std::fs::remove_file(machine.dir.join("marks/skip-c.js")).unwrap();
    std::fs::remove_dir_all(machine.dir.join("agb/coordinator/store")).unwrap();
    machine.run("sweep sweep.json").exits(0);
    assert_eq!(
        ["a", "b", "c"].map(|name| repo.read(&format!("src/{name}.js"))),
        ["2\n", "1\n", "3\n"]
    );

    repo.git("rm -r src");
    repo.commit("README.md", "");
    assert_eq!(machine.run("sweep sweep.json").json(0)["requests"], json!({}));
}

#[test]
fn listed_targets_come_before_the_glob_and_count_once() {
    let more =
        json!({ "targets": ["x", "y", "x"], "scopePerTarget": ["{target}", "test/{target}.js"] });
    let (machine, _repo) = shop(&["src/a.js"], more);
    let tickets = &machine.run("sweep sweep.json --dry-run").json(0)["tickets"];
    assert_eq!(tickets.as_array().unwrap().len(), 2);
    assert_eq!(tickets[1]["scope"], json!(["y", "test/y.js"]));
}

#[test]
fn a_sweep_that_cannot_be_meant_is_refused() {
    let many: Vec<_> = (0..10_001).map(|number| number.to_string()).collect();
    for (more, why) in [
        (json!({}), "\"src/**/*.js\" matches no file"),
        (json!({ "operation": "Do it" }), "operation: must have {target}"),
        (json!({ "targetGlob": null, "targets": [] }), "targets: there are none"),
        (json!({ "targets": ["../out"] }), "leaves the repository"),
        (json!({ "targets": ["a\nAgb-Ticket: b"] }), "must be one line"),
        (json!({ "targets": many }), "the limit is 10000"),
    ] {
        let (machine, _repo) = shop(&[], more);
        machine.run("sweep sweep.json").refuses(why);
        machine.run("sweep sweep.json --dry-run").refuses(why);
    }
}

#[test]
fn it_does_not_start_on_a_reading_that_cannot_be_taken_again() {
    let (machine, repo) = shop(&["src/a.js"], json!({}));
    machine.configure(METERED);
    machine.quota_is(80.0, from_now(3600));
    machine.run("sweep sweep.json").exits(0);
    repo.commit("src/b.js", "");
    machine.quota_does("echo offline >&2; exit 1");
    assert_has(&machine.run("sweep sweep.json").exits(1).stderr, "offline");
    assert_eq!(repo.read("src/b.js"), "");
}
