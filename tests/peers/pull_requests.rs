//! From a labelled issue to a pull request, on a real Gitea.

use serde_json::json;

use crate::gitea::Gitea;
use crate::support::{Machine, Running, assert_has, wait_until};

const READY: &str = "ready-for-agent";

fn project_on(gitea: &Gitea, builder: &str) -> Machine {
    let (mut machine, repo) = Machine::with_builder(builder);
    gitea.serve(&mut machine, &repo, "projects.shop.gate.test = 'cat *.txt'");
    machine
}

#[test]
fn a_labelled_issue_becomes_a_pull_request_whose_merge_closes_it() {
    let gitea = Gitea::start();
    let machine = project_on(&gitea, r#"mark prompt "$(cat)"; write "[${SHOP_TOKEN-}]""#);
    let ready = gitea.create_issue("shop", "Add tax", "Eight percent.", &[READY]);
    let unlabelled = gitea.create_issue("shop", "An idea", "", &[]);
    let held = gitea.create_issue("shop", "Later", "", &[READY, "hold"]);

    let report = machine.run("burn").json(0);
    let [pull] = &gitea.pulls("shop")[..] else { panic!("{report}") };
    assert_eq!(report["opened"], json!({ ready.to_string(): pull["html_url"] }));
    assert_eq!(report["waiting"], json!({ held.to_string(): "it is labelled hold" }));
    assert_has(pull["body"].as_str().unwrap(), &format!("Closes #{ready}"));
    assert_has(machine.await_mark("prompt"), "Eight percent.");
    assert_eq!(machine.why(&format!("bot/shop#{ready}"))["phase"], "in-review");

    let again = machine.run("burn --repo bot/shop").json(0);
    assert_eq!((&again["opened"], &again["requests"]), (&report["opened"], &json!({})));

    gitea.merge("shop", pull["number"].as_u64().unwrap());
    wait_until("the issue to close", || gitea.issue("shop", ready)["state"] == "closed");
    assert_eq!(gitea.file("shop", "main", &format!("{ready}.txt")).unwrap(), "[]\n");

    machine.run(&format!("build shop#{unlabelled}")).exits(0);
    assert_eq!(gitea.pulls("shop").len(), 2);
    machine.run(&format!("build {ready}")).refuses("is closed");
    machine.run("build 999").refuses("999");
}

#[test]
fn an_issue_starts_at_its_labels_tier_and_climbs_with_each_strike() {
    let gitea = Gitea::start();
    let machine = project_on(&gitea, "[ $AGB_ATTEMPT = 2 ] && write");
    for (labels, tiers) in
        [(&[][..], ["frontier", "cheap", "mid"]), (&["tier:mid"], ["frontier", "mid", "frontier"])]
    {
        let issue = gitea.create_issue("shop", "Add tax", "", labels);
        machine.run(&format!("build {issue}")).exits(0);
        let calls = &machine.why(&issue.to_string())["calls"];
        assert_eq!([&calls[0]["model"], &calls[1]["model"], &calls[2]["model"]], tiers);
    }
}

#[test]
fn a_failing_issue_or_a_wrong_token_publishes_nothing() {
    let gitea = Gitea::start();
    let machine = project_on(&gitea, "echo 'TICKET-BLOCKED: too vague'");
    let issue = gitea.create_issue("shop", "Improve it", "", &[READY]);
    assert_eq!(
        machine.run("burn").json(2)["failed"],
        json!({ issue.to_string(): "agent blocked: too vague" })
    );

    let refused = Running::start(machine.agbctl("burn").env("SHOP_TOKEN", "wrong-secret")).finish();
    refused.refuses("token");
    assert!(!refused.stderr.contains("wrong-secret"));
    assert!(gitea.pulls("shop").is_empty());
}
