//! Formatters and generators that mend a builder's work before the gates see it.

use serde_json::json;

use crate::support::{Machine, ONE_CHANCE, ticket, unscoped};

/// Replaces `untidy` in each file that it is given.
const TIDY: &str =
    r#"for file; do [ "$(cat "$file")" = untidy ] && echo tidy >"$file"; done; exit 1"#;

#[test]
fn they_mend_the_change_and_what_follows_from_it_and_nothing_else() {
    let (machine, repo) = Machine::with_builder("write untidy");
    machine.configure(ONE_CHANCE);
    machine.script("tidy", TIDY);
    repo.write("all.gen", "");
    repo.commit("old.txt", "untidy\n");
    let fix = json!({ "fix": ["tidy *.txt", "cat tax.txt >all.gen"] });
    machine.plan_with(fix, "[ $(cat tax.txt) = tidy ]", [unscoped("tax", &[])]);
    assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({ "flash": 2 }));
    assert_eq!(
        ["tax.txt", "all.gen", "old.txt"].map(|file| repo.read(file)),
        ["tidy\n", "tidy\n", "untidy\n"]
    );
}

#[test]
fn they_are_inferred_from_the_commit_hooks_unless_that_is_turned_off() {
    let pre_commit =
        "repos:\r\n- repo: local\r\n  hooks:\r\n  - {id: tidy, entry: tidy, language: system}\r\n";
    for (file, hooks, plan, expected) in [
        (".pre-commit-config.yaml", pre_commit, json!({}), "tidy\n"),
        (".lintstagedrc.json", r#"{"*.txt": "tidy"}"#, json!({}), "tidy\n"),
        (".pre-commit-config.yaml", pre_commit, json!({ "fix": [] }), "untidy\n"),
    ] {
        let (machine, repo) = Machine::with_builder("write untidy");
        machine.script("tidy", TIDY);
        repo.commit(file, hooks);
        machine.plan_with(plan, "true", [ticket("tax", &[])]);
        machine.run("run plan.json").exits(0);
        assert_eq!(repo.read("tax.txt"), expected, "{file}");
    }
}
