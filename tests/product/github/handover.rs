//! Handing work to agb in one line, taking a ticket over, and handing it back.

use super::Shop;
use crate::support::github::{OWNER, READY};
use crate::support::{ONE_CHANCE, Repo, assert_has};

#[test]
fn add_files_one_labelled_issue_and_follows_it_to_its_pull_request() {
    let Shop { github, machine, .. } = &Shop::new("write $AGB_ATTEMPT", "");
    machine.run("add ' '").refuses("the text is empty");
    for _ in 0..2 {
        let report = machine.run("add 'Add $(tax)\n\nEight percent.'").json(0);
        assert_has(report["opened"]["1"].as_str().unwrap(), "/pull/2");
    }
    let hub = github.hub();
    assert_eq!((&*hub.issue(1).title, hub.has(1, READY)), ("Add $(tax)", true));
    assert_has(machine.await_mark("prompt-1"), "Eight percent.");
    drop(hub);

    github.hub().comment(OWNER, 2, "/agb fix Nine.");
    machine.run("burn").exits(0);
    assert_eq!(github.repo.git("show agb/issue-1:1.txt"), "2");
}

#[test]
fn a_parked_ticket_is_taken_over_and_handed_back() {
    let settings = format!("{ONE_CHANCE}projects.shop.gate.test = '[ ! -e 1.txt ] || sh 1.txt'");
    let mut shop = Shop::new("write 'echo no such rate; false'", &settings);
    shop.github.hub().ready("Work", "");
    shop.start();
    let Shop { github, machine, checkout, .. } = &shop;
    github.await_state("parking", |hub| hub.has(1, "ready-for-human"));

    let other = Repo::create(machine, "other");
    other.git("commit --amend --message Other");
    machine.run_in(&other, "checkout 1").refuses("none of the recent history");
    checkout.write("README.md", "Unsaved.");
    let state = || checkout.git("status --porcelain --branch") + &checkout.git("rev-parse main");
    let before = state();
    let said = machine.run_in(checkout, "checkout 1").exits(0).stdout.clone();
    assert_eq!(state(), before);
    for part in ["Do it.", "no such rate"] {
        assert_has(&said, part);
        assert_has(checkout.git("log -1 agb-1"), part);
    }
    machine.run_in(checkout, "checkout 1").refuses("exists already");
    machine.run_in(checkout, "retry 1 --from main").refuses("changes nothing");

    checkout.git("restore README.md");
    checkout.git("switch agb-1");
    for (text, attempts) in [("true", 2), ("true # Again.", 3)] {
        checkout.commit("1.txt", text);
        machine.run_in(checkout, "retry 1 --from agb-1").exits(0);
        github.await_state("the push", |hub| {
            hub.pull_for(1).is_some() && github.repo.git("show agb/issue-1:1.txt") == text
        });
        machine.await_reason("1", "waits for approval");
        assert_eq!(machine.why("1")["attempts"], attempts);
    }
    assert_eq!(machine.why("1")["calls"].to_string().matches(r#""role":"build""#).count(), 1);
    assert_has(&github.hub().issue(2).body, "by hand");
}

#[test]
fn handing_back_keeps_what_a_colleague_has_pushed_since_and_credits_both() {
    let mut shop = Shop::new("write", "");
    let pull = shop.propose();
    let Shop { github, machine, checkout, .. } = &shop;
    let commit_as = |name: &str, file: &str| {
        checkout.write(file, name);
        checkout.git("add --all");
        checkout.git(&format!(
            "commit --author '{name} <{name}@example.invalid>' --message 'Edit {file}'"
        ));
    };
    for (branch, file) in [("clash", "b.txt"), ("mine", "a.txt")] {
        machine.run_in(checkout, &format!("checkout 1 --branch {branch}")).exits(0);
        checkout.git(&format!("switch {branch}"));
        commit_as("ann", file);
    }
    checkout.git("switch main");
    checkout.git("pull copy agb/issue-1");
    commit_as("bob", "b.txt");
    checkout.git("push copy HEAD:agb/issue-1");
    let head = github.hub().head_of(pull);
    shop.await_scan();

    machine.run_in(checkout, "retry 1 --from clash").refuses("the two do not merge");
    machine.run_in(checkout, "retry 1 --from mine").exits(0);
    shop.await_push(pull, &head);
    assert_eq!(github.repo.git("show agb/issue-1:a.txt agb/issue-1:b.txt"), "annbob");
    assert_has(&github.hub().issue(pull).body, "- Edit a.txt");
    machine.run("approve 1").exits(0);
    machine.await_reason("1", "merged as");
    let merge =
        serde_json::json!(github.hub().writes().find(|write| write.url.ends_with("/merge")));
    let credits =
        "Co-authored-by: ann <ann@example.invalid>\nCo-authored-by: bob <bob@example.invalid>\n";
    assert!(merge["request"]["commit_message"].as_str().unwrap().ends_with(credits), "{merge}");
}
