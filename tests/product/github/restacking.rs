//! Keeping a stack true while people change, merge and close its pull requests.

use serde_json::json;

use super::Shop;
use super::stacking::file_chain;
use crate::support::assert_has;
use crate::support::github::OWNER;

/// Files two issues that share a file. The second makes use of the first's work if it finds that.
fn file_neighbours(shop: &Shop) {
    shop.file("", "1.txt", "write");
    shop.file("", "1.txt", "write; [ ! -e 1.txt ] || echo >needs-1");
}

fn files_on_trunk(shop: &Shop) -> String {
    shop.github.repo.git("ls-tree --name-only trunk").replace('\n', " ")
}

#[test]
fn a_fix_below_is_carried_up_with_no_model_and_the_approval_above_holds() {
    let shop = Shop::with_backlog("");
    let Shop { github, machine, .. } = &shop;
    file_chain(&shop, 3);
    shop.burn();
    github.hub().review(OWNER, 6, "APPROVED", "");
    machine.assign(1, "1.txt", "write better");
    github.hub().review(OWNER, 4, "CHANGES_REQUESTED", "Better.");
    let report = shop.burn();
    assert_eq!(github.repo.git("show agb/issue-3:1.txt"), "better");
    assert_eq!(shop.open_pull(3), (6, "agb/issue-2".into(), "3.txt".into()));
    assert_eq!(report["unmerged"]["3"], "rests on #2, which must merge first");
    assert_eq!(machine.builder_calls(), "1 2 3 1");
}

#[test]
fn what_was_blocked_by_a_rejected_pull_request_waits_and_says_why() {
    let shop = Shop::with_backlog("");
    let Shop { github, machine, .. } = &shop;
    file_chain(&shop, 2);
    shop.burn();
    machine.run("approve 2").exits(0);
    github.hub().close(3);
    let report = machine.run("burn --json").json(2);
    assert_eq!(report["parked"], json!(["1"]));
    assert_eq!(
        report["unmerged"]["2"],
        "rests on #1, whose pull request was closed; #2: waits for #1"
    );
    assert_eq!(files_on_trunk(&shop), "README.md");

    machine.assign(1, "1.txt", "write again");
    machine.run("retry 1").exits(0);
    shop.burn();
    assert_eq!(github.repo.git("show agb/issue-2:1.txt"), "again");
    machine.run("approve 1").exits(0);
    assert_eq!(shop.burn()["merged"], json!(["1", "2"]));
    assert_eq!(machine.builder_calls(), "1 2 1");
}

#[test]
fn what_only_shared_a_file_with_a_rejected_pull_request_is_rebased_without_it() {
    let shop = Shop::with_backlog("projects.shop.gate.test = 'gate'");
    let Shop { github, machine, .. } = &shop;
    machine.script("gate", "marked lenient || [ ! -e needs-1 ] || [ -e 1.txt ]");
    file_neighbours(&shop);
    shop.file("Blocked by #1, #2", "3.txt", "write");
    shop.burn();
    assert_eq!(github.hub().stack_with(4), Some(vec![4, 5, 6]));
    github.hub().edit(OWNER, 3, "Blocked by #2");
    machine.mark("lenient");
    github.hub().review(OWNER, 5, "APPROVED", "");
    github.hub().close(4);

    assert_eq!(machine.run("burn --json").json(2)["merged"], json!(["2"]));
    assert_eq!(files_on_trunk(&shop), "2.txt README.md needs-1");
    assert_eq!(shop.open_pull(3), (6, "trunk".into(), "3.txt".into()));
    assert_eq!(machine.builder_calls(), "1 2 3");
}

#[test]
fn a_conflict_brings_no_line_of_a_rejected_pull_request_back() {
    let shop = Shop::with_backlog("");
    let Shop { github, machine, .. } = &shop;
    shop.push("old", "first\n");
    shop.file("", "old new", "echo rejected >new; echo rejected >>old");
    shop.file("", "old new", "echo wanted >>new; echo wanted >>old; write");
    shop.burn();
    github.hub().close(3);
    // The builder takes its line from the commit that its prompt names.
    let shown = r#"$(sed -nE 's/.*(git show [0-9a-f]+).*/\1/p' "$MARKS/prompt-2") -- old | sed -n 's/^+wanted/wanted/p'"#;
    machine.assign(2, "", &format!("{shown} >new; cat new >>old"));

    let burn = machine.run("burn");
    assert_has(
        &burn.exits(2).stderr,
        "2: without the work of #1, whose pull request was closed: conflicts",
    );
    assert_eq!(shop.open_pull(2), (4, "trunk".into(), "2.txt new old".into()));
    assert_eq!(github.repo.git("show agb/issue-2:old agb/issue-2:new"), "first\nwanted\nwanted");
}

#[test]
fn a_stack_outlives_the_store_and_keeps_its_evidence() {
    let shop = Shop::with_backlog("");
    let Shop { github, machine, .. } = &shop;
    github.hub().stacks.are_absent = true;
    file_chain(&shop, 2);
    shop.burn();
    std::fs::remove_dir_all(machine.dir.join("agb/coordinator")).unwrap();
    github.hub().review(OWNER, 3, "APPROVED", "");
    let report = shop.burn();
    assert_eq!(report["merged"], json!(["1"]));
    let body = github.hub().issue(4).body.clone();
    assert!(body.starts_with("Closes #2\n") && !body.contains("rests"), "{report}\n{body}");
    assert_eq!((body.matches("## Evidence\n").count(), machine.builder_calls()), (1, "1 2".into()));
}

#[test]
fn one_whose_work_a_person_has_merged_inside_another_is_closed() {
    let shop = Shop::with_backlog("");
    let Shop { github, machine, .. } = &shop;
    github.hub().stacks.are_absent = true;
    file_chain(&shop, 3);
    shop.burn();
    github.hub().retarget(6, "trunk");
    github.hub().set_draft(6, false);
    github.hub().merge(6);
    machine.run("approve 1").exits(0);
    shop.burn();
    assert!((1..=6).all(|number| github.hub().issue(number).is_closed));
    assert_eq!((shop.branches(), machine.builder_calls()), ("trunk".into(), "1 2 3".into()));
}

#[test]
fn work_that_is_merged_into_the_branch_below_arrives_with_it() {
    let shop = Shop::with_backlog("");
    let Shop { github, machine, .. } = &shop;
    github.hub().stacks.are_absent = true;
    file_chain(&shop, 2);
    shop.burn();
    machine.run("approve 1").exits(0);
    github.hub().set_draft(4, false);
    github.hub().merge(4);

    let report = shop.burn();
    assert_has(report["unmerged"]["1"].as_str().unwrap(), "has changed since it was approved");
    assert_has(report["unmerged"]["2"].as_str().unwrap(), "reaches the base with #1");
    assert!(!github.hub().issue(2).is_closed);
    machine.run("approve 1").exits(0);
    assert_eq!(shop.burn()["merged"], json!(["1", "2"]));
    assert!(github.hub().issue(2).is_closed);
    assert_eq!(
        (files_on_trunk(&shop), shop.branches()),
        ("1.txt 2.txt README.md".into(), "trunk".into())
    );
}

#[test]
fn work_that_is_merged_into_a_dead_branch_gets_another_pull_request() {
    let shop = Shop::with_backlog("");
    let Shop { github, machine, .. } = &shop;
    github.hub().stacks.are_absent = true;
    file_chain(&shop, 2);
    shop.burn();
    github.hub().merge(3);
    github.hub().set_draft(4, false);
    github.hub().merge(4);

    shop.burn();
    assert_eq!(shop.open_pull(2), (5, "trunk".into(), "2.txt".into()));
    assert!(!github.hub().issue(2).is_closed);
    machine.run("approve 2").exits(0);
    assert_eq!(shop.burn()["merged"], json!(["2"]));
    assert_eq!(machine.builder_calls(), "1 2");
}

#[test]
fn a_native_stack_that_a_person_merges_from_the_top_closes_all_its_issues() {
    let shop = Shop::with_backlog("");
    file_chain(&shop, 3);
    shop.burn();
    shop.github.hub().merge(6);
    assert_eq!(shop.burn()["merged"], json!(["2", "3"]));
    assert!((1..=3).all(|issue| shop.github.hub().issue(issue).is_closed));
    assert_eq!((shop.branches(), shop.machine.builder_calls()), ("trunk".into(), "1 2 3".into()));
}

#[test]
fn pull_requests_that_a_person_has_stacked_are_merged_or_queued() {
    for has_queue in [false, true] {
        let shop = Shop::with_backlog("");
        let Shop { github, machine, .. } = &shop;
        shop.file("", "1.txt", "write");
        shop.file("", "2.txt", "write");
        shop.burn();
        let mut hub = github.hub();
        hub.retarget(4, "agb/issue-1");
        hub.stack(&[3, 4]);
        hub.gate.queue = has_queue.then(Vec::new);
        drop(hub);
        machine.run("approve 1 2").exits(0);
        if has_queue {
            let _burn = machine.start("burn");
            github.await_state("the queue", |hub| hub.gate.queue == Some(vec![3]));
        } else {
            assert_eq!(shop.burn()["merged"], json!(["1", "2"]));
        }
    }
}

#[test]
fn a_persons_commit_in_a_stack_is_kept_and_brings_no_rejected_work_along() {
    for is_rejected in [false, true] {
        let shop =
            Shop::with_backlog("projects.shop.gate.test = '[ ! -e needs-1 ] || [ -e 1.txt ]'");
        let Shop { github, machine, checkout, .. } = &shop;
        github.hub().stacks.are_absent = true;
        file_neighbours(&shop);
        shop.burn();
        checkout.git("pull --ff-only copy agb/issue-2");
        checkout.commit("more.txt", "By hand.");
        checkout.git("push copy HEAD:agb/issue-2");
        github.hub().review(OWNER, 4, "APPROVED", "");

        if is_rejected {
            github.hub().close(3);
            let report = machine.run("burn --json").json(2);
            assert_has(report["unmerged"]["2"].as_str().unwrap(), "so rebase it by hand");
            assert_eq!(files_on_trunk(&shop), "README.md");
        } else {
            machine.run("approve 1").exits(0);
            let report = shop.burn();
            assert_eq!(report["merged"], json!(["1", "2"]), "{report}");
            let theirs = checkout.git("rev-parse HEAD");
            github.repo.git(&format!("merge-base --is-ancestor {theirs} refs/pull/4/head"));
            assert_eq!(files_on_trunk(&shop), "1.txt 2.txt README.md more.txt needs-1");
        }
    }
}

#[test]
fn where_branches_must_be_up_to_date_each_is_rebased_once() {
    let mut shop = Shop::new("write", "");
    let mut hub = shop.github.hub();
    (hub.gate.required, hub.gate.needs_current_head) = (Some("ci"), true);
    let issues = [(); 4].map(|()| hub.ready("Work", ""));
    drop(hub);
    shop.start();
    let Shop { github, machine, .. } = &shop;
    issues.iter().for_each(|issue| _ = github.await_pull(*issue));
    machine.run("approve 1 2 3 4").exits(0);

    let mut heads = std::collections::BTreeSet::new();
    crate::support::wait_until("every merge", || {
        let mut hub = github.hub();
        for pull in hub.open_pulls() {
            let head = hub.head_of(pull);
            if heads.insert(head.clone()) {
                hub.check(&head, "ci", Some("success"));
            }
        }
        hub.open_pulls().is_empty()
    });
    assert_eq!(heads.len(), 4 + 3);
}
