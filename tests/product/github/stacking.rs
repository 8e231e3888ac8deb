//! Building on open pull requests, and publishing that work alone or in a stack.

use serde_json::json;

use super::Shop;
use crate::support::assert_has;
use crate::support::github::OWNER;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

/// Files a chain of issues, each blocked by the one before and needing its file.
pub(super) fn file_chain(shop: &Shop, length: u64) {
    shop.file("", "1.txt", "write");
    for below in 1..length {
        let job = format!("[ -e {below}.txt ] && write");
        shop.file(&format!("Blocked by #{below}"), &format!("{}.txt", below + 1), &job);
    }
}

#[test]
fn a_chain_of_blockers_becomes_a_native_stack_and_merges_in_one_sitting() {
    let shop = Shop::with_backlog("");
    let Shop { github, machine, .. } = &shop;
    file_chain(&shop, 3);
    let report = shop.burn();
    assert_eq!(report["restsOn"], json!({ "2": ["1"], "3": ["2"] }));
    assert_eq!(report["unmerged"]["3"], "waits for approval; rests on #2");
    assert_eq!(shop.open_pull(3), (6, "agb/issue-2".into(), "3.txt".into()));
    assert_eq!(github.hub().stack_with(6), Some(vec![4, 5, 6]));
    assert!(!github.hub().pull(6).is_draft);
    let body = github.hub().issue(6).body.clone();
    assert!(body.starts_with("Stacked change for #3\n") && !body.contains("Closes"), "{body}");
    assert_has(body, "- #4, for issue #1\n- #5, for issue #2\n");
    assert_eq!(machine.why("3")["restsOn"], json!(["2"]));
    assert_has(&machine.run("frontier").stdout, "#6 closes it; it rests on #2");

    assert_has(&machine.run("approve 3").stdout, "it goes to the merge gate after #2");
    let report = shop.burn();
    assert_eq!(report["unmerged"]["3"], "rests on #2, which must merge first");
    assert_has(&machine.run("approve 3 --stack").stdout, "approved 1, 2, 3; they go");
    assert_eq!(shop.burn()["merged"], json!(["1", "2", "3"]));
    assert_eq!(github.repo.git("log --format=%s -3 trunk"), "Merge 6\nMerge 5\nMerge 4");
    assert!((1..=3).all(|issue| github.hub().issue(issue).is_closed));
    assert_eq!((shop.branches(), machine.builder_calls()), ("trunk".into(), "1 2 3".into()));
}

#[test]
fn without_native_stacks_the_upper_ones_are_drafts_until_they_are_on_the_base() {
    let shop = Shop::with_backlog("");
    let Shop { github, machine, .. } = &shop;
    github.hub().stacks.are_absent = true;
    file_chain(&shop, 3);
    shop.burn();
    assert_eq!([4, 5, 6].map(|pull| github.hub().pull(pull).is_draft), [false, true, true]);

    github.hub().review(OWNER, 6, "APPROVED", "");
    machine.run("approve 1").exits(0);
    assert_eq!(shop.burn()["merged"], json!(["1"]));
    assert_eq!(shop.open_pull(2), (5, "trunk".into(), "2.txt".into()));
    assert_eq!(shop.open_pull(3), (6, "agb/issue-2".into(), "3.txt".into()));
    assert_eq!([5, 6].map(|pull| github.hub().pull(pull).is_draft), [false, true]);
    assert!(github.hub().issue(5).body.starts_with("Closes #2\n"));
    assert_eq!(shop.branches(), "agb/issue-2 agb/issue-3 trunk");

    assert_has(&machine.run("approve 7 2").exits(1).stderr, "there is no ticket \"7\"");
    assert_eq!(shop.burn()["merged"], json!(["2", "3"]));
    assert_eq!(machine.builder_calls(), "1 2 3");
}

#[test]
fn work_that_only_shares_a_file_rests_on_no_more_than_it_needs() {
    let shop = Shop::with_backlog("projects.shop.gate.test = '[ ! -e uses ] || [ -e used ]'");
    let Shop { machine, .. } = &shop;
    shop.push("a", LINES);
    shop.file("", "a", "sed -i s/^1/one/ a");
    shop.file("", "a", "read -r first <a && [ $first = one ] && sed -i s/^9/nine/ a");
    shop.file("", "a", "sed -i s/nine/NINE/ a");
    shop.file("", "used", "echo >used");
    shop.file("", "used", "echo >uses");
    let report = shop.burn();

    // The fourth rests on nothing, so it has gone before the second and the third.
    assert!(["1 4 2 3 5", "1 4 2 5 3"].contains(&machine.builder_calls().as_str()));
    assert_eq!(report["restsOn"], json!({ "3": ["2"], "5": ["4"] }));
    assert_eq!(shop.open_pull(2).1, "trunk");
    assert_has(&machine.run("why 5").stdout, "fails on the base alone");
    assert_eq!(machine.why("5")["strikes"], 0);
    machine.run("approve 1 2 3 4 5").exits(0);
    assert_eq!(shop.burn()["merged"].as_array().unwrap().len(), 5);
    assert_eq!(shop.github.repo.git("show trunk:a"), "one\n2\n3\n4\n5\n6\n7\n8\nNINE");
}

#[test]
fn work_that_undoes_part_of_a_pull_request_rests_on_it() {
    let shop = Shop::with_backlog("");
    shop.push("a", LINES);
    shop.file("", "a", "sed -i -e s/^1/one/ -e s/^5/five/ a");
    shop.file("", "a", "sed -i -e s/one/1/ -e s/^9/nine/ a");
    assert_eq!(shop.burn()["restsOn"], json!({ "2": ["1"] }));
    shop.machine.run("approve 2 --stack").exits(0);
    assert_eq!(shop.burn()["merged"], json!(["1", "2"]));
    assert_eq!(shop.github.repo.git("show trunk:a"), "1\n2\n3\n4\nfive\n6\n7\n8\nnine");
}

#[test]
fn a_ticket_on_two_separate_pull_requests_gets_a_branch_below_it() {
    let shop = Shop::with_backlog("");
    let Shop { github, machine, .. } = &shop;
    shop.file("", "1.txt", "write");
    shop.file("", "2.txt", "write");
    shop.file("Blocked by #1 and #2", "3.txt", "cat 1.txt 2.txt >3.txt");
    assert_eq!(shop.burn()["restsOn"]["3"], json!(["1", "2"]));
    assert_eq!(shop.open_pull(3), (6, "agb/below-3".into(), "3.txt".into()));
    assert!(github.hub().pull(6).is_draft);

    machine.run("approve 2 3").exits(0);
    assert_eq!(shop.burn()["merged"], json!(["2"]));
    assert_eq!(shop.open_pull(3), (6, "agb/issue-1".into(), "3.txt".into()));
    machine.run("approve 1").exits(0);
    assert_eq!(shop.burn()["merged"], json!(["1", "3"]));
    assert_eq!(github.repo.git("show trunk:3.txt"), "1\n2");
    assert_eq!((shop.branches(), machine.builder_calls()), ("trunk".into(), "1 2 3".into()));
}

#[test]
fn pull_requests_that_conflict_with_each_other_are_not_built_on_together() {
    let shop = Shop::with_backlog("");
    shop.file("", "1.txt", "write; echo 1 >hidden");
    shop.file("", "2.txt", "write; echo 2 >hidden");
    shop.file("Blocked by #1 and #2", "3.txt", "write");
    let report = shop.burn();
    let reason = "waits for #2, whose pull request conflicts with another that this needs";
    assert_eq!(
        (&report["waiting"]["3"], shop.machine.builder_calls()),
        (&json!(reason), "1 2".into())
    );
}

#[test]
fn a_stack_is_no_deeper_than_allowed_and_none_is_built_at_zero() {
    for (depth, calls, reason) in [
        (
            2,
            "1 2",
            "waits for #2, whose pull request tops a stack of 2, which is the max_stack_depth",
        ),
        (0, "1", "waits for #2"),
    ] {
        let shop = Shop::with_backlog(&format!("projects.shop.max_stack_depth = {depth}"));
        file_chain(&shop, 3);
        assert_eq!(shop.burn()["waiting"]["3"], reason);
        assert_eq!(shop.machine.builder_calls(), calls);
        assert_has(&shop.machine.run("why 3").stdout, reason);
    }
}

#[test]
fn nothing_is_built_on_a_pull_request_in_trouble_or_on_somebody_elses() {
    let shop = Shop::with_backlog("projects.shop.fix_rounds = 0");
    let Shop { github, machine, .. } = &shop;
    shop.file("", "1.txt", "write");
    shop.burn();
    let blocked = shop.file("Blocked by #1", "3.txt", "write");
    assert_has(&machine.run("frontier").stdout, "its blockers are in review; it rests on #1");
    let unlabelled = github.hub().open(OWNER, "By hand", "");
    let other = shop.file(&format!("Blocked by #{unlabelled}"), "5.txt", "write");
    github.hub().check("agb/issue-1", "ci", Some("failure"));

    let report = machine.run("burn --json").json(2);
    assert_has(report["waiting"][blocked.to_string()].as_str().unwrap(), "waits for #1");
    assert_eq!(report["waiting"][other.to_string()], "waits for #4");
    assert_eq!(machine.builder_calls(), "1");
}

#[test]
fn entries_in_a_changelog_tie_no_pull_requests_together_and_cost_no_round() {
    let shop = Shop::with_backlog("");
    let Shop { github, machine, .. } = &shop;
    shop.push("a", LINES);
    shop.push("CHANGELOG.md", "# Next\n\n- 0\n\n# 1.0\n");
    let entry = "sed -i \"2a- $AGB_TICKET\" CHANGELOG.md";
    shop.file("", "a CHANGELOG.md", &format!("sed -i s/^1/one/ a; {entry}"));
    shop.file("", "a CHANGELOG.md", &format!("sed -i s/^9/nine/ a; {entry}"));
    shop.file("", "3.txt CHANGELOG.md", &format!("write; {entry}"));
    assert_eq!(shop.burn()["restsOn"], json!({}));
    assert_eq!(github.repo.git("show agb/issue-2:CHANGELOG.md"), "# Next\n\n- 2\n- 0\n\n# 1.0");

    machine.run("approve 1 2 3").exits(0);
    assert_eq!(shop.burn()["merged"], json!(["1", "2", "3"]));
    assert_eq!(github.repo.git("show trunk:CHANGELOG.md"), "# Next\n\n- 1\n- 2\n- 3\n- 0\n\n# 1.0");
    assert_eq!(machine.builder_calls(), "1 3 2");
}
