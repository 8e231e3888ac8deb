//! What follows when a merged ticket is reverted, and what the report says of a day's work.

use super::{AUTO, Shop};
use crate::support::assert_has;

/// Has `auto` merge a change to a document, and returns the pull request and its merge.
fn merge_one(shop: &Shop) -> (u64, String) {
    let issue = shop.file("", "", "echo $AGB_TICKET >>notes.md");
    shop.burn();
    shop.checkout.git("pull --ff-only copy trunk");
    assert_eq!(shop.machine.why(&issue.to_string())["phase"], "merged");
    (issue + 1, shop.checkout.git("rev-parse HEAD"))
}

#[test]
fn a_revert_is_seen_however_it_is_worded_and_stops_auto_until_that_is_resumed() {
    let shop = Shop::with_backlog(AUTO);
    let Shop { machine, checkout, .. } = &shop;
    shop.push("notes.md", "a\nb\nc\n");
    for way in ["git", "button", "hand"] {
        let (pull, merge) = merge_one(&shop);
        shop.push("notes.md", &format!("{way}\n{}", checkout.read("notes.md")));
        checkout.git(&format!("revert --no-commit {merge}"));
        let message = match way {
            "git" => format!("Revert\n\nThis reverts commit {merge}."),
            "button" => format!("Revert\n\nReverts acme/shop#{pull}"),
            _ => "Oops".to_owned(),
        };
        if way != "hand" {
            checkout.write("notes.md", "a\nb\nc\n");
        }
        checkout.git(&format!("commit --all --message '{message}'"));
        checkout.git("push copy main:trunk");

        let next = shop.file("", "", "write");
        shop.burn();
        machine
            .await_reason(&next.to_string(), &format!("the fix ticket #{} was reverted", pull - 1));
        assert_eq!(machine.run("auto status --json").json(0)["stops"][0]["kind"], "fix");
        assert_has(machine.run("auto resume docs").stdout, "nothing to resume");
        machine.run("auto resume --repo acme/shpo").refuses("is not in agb.toml");
        machine.run("auto resume fix").exits(0);
        shop.burn();
        assert_eq!(machine.why(&next.to_string())["phase"], "merged");
    }
    machine.run("auto resume bugs").refuses("is no kind of ticket");
    assert_eq!(machine.run("report --json").json(0)["reverted"].as_array().unwrap().len(), 3);
}

#[test]
fn the_report_counts_what_people_merged_and_closed_between_burns() {
    let shop = Shop::with_backlog("projects.shop.merge = 'shadow'");
    let Shop { github, machine, .. } = &shop;
    let issues = [(); 3].map(|()| shop.file("", "", "write"));
    shop.burn();
    let [first, second, third] = issues.map(|issue| shop.open_pull(issue).0);
    github.hub().merge(first);
    github.hub().merge(second);
    github.hub().close(third);
    machine.run("burn").exits(2);
    let report = machine.run("report").stdout;
    for line in [
        "2 tickets landed",
        "Models had 6 calls, or 3.0 for each that landed.",
        "The gates had 3 runs of all the tests, or 1.5 for each that landed",
        "Of 3 pull requests that ended, 67% merged, with 0 reverts.",
        "Those that landed waited for you for",
        "`shadow` agreed with 67% of your 3 decisions. It would have merged 1 that you closed",
    ] {
        assert_has(&report, line);
    }
}

#[test]
fn a_pull_request_opens_on_the_base_that_it_was_tested_on_and_is_gated_again_only_to_merge() {
    let shop = Shop::with_backlog(r#"projects.shop.gate.test = 'echo *.txt >>"$MARKS/gated"'"#);
    let Shop { github, machine, .. } = &shop;
    let base = github.repo.git("rev-parse trunk");
    let issue = shop.file("", "", "mark started; await pushed; write");
    let burn = machine.start("burn");
    machine.await_mark("started");
    shop.push("other.txt", "");
    machine.mark("pushed");
    burn.finish().exits(0);
    assert_eq!(github.repo.git("rev-parse agb/issue-1^"), base);
    machine.run(&format!("approve {issue}")).exits(0);
    shop.burn();
    let gated = machine.await_mark("gated").replace("*.txt\n", "");
    assert_eq!((gated.as_str(), shop.merges()), ("1.txt\n1.txt other.txt", 1));
}
