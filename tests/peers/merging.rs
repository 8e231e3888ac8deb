//! Upkeep and the merge gate, under a real Gitea's branch protection.

use rustix::process::Signal;
use serde_json::json;

use crate::gitea::Gitea;
use crate::support::{Machine, assert_has, wait_for};

#[test]
fn a_pull_request_is_fixed_rebased_and_merged_as_the_branchs_protection_asks() {
    let (mut machine, repo) =
        Machine::with_builder(r#"mark prompt "$(cat)"; echo $AGB_ATTEMPT >>1.txt"#);
    let gitea = Gitea::start();
    let settings = "projects.shop.dispatch = true\nprojects.shop.gate.test = 'true'\ncoordinator.scan_interval = '300ms'";
    gitea.serve(&mut machine, &repo, settings);
    gitea.add_user("shop", "maintainer", "write");
    let protection = json!({
        "rule_name": "main", "enable_push": true, "required_approvals": 1,
        "enable_status_check": true, "status_check_contexts": ["ci/*"], "block_on_outdated_branch": true,
    });
    gitea.act("bot", "POST shop/branch_protections", protection);
    gitea.create_issue("shop", "Work", "", &["ready-for-agent"]);
    let coordinator = machine.start_coordinator();
    let _agent = machine.start_agent();

    let next_head = |old: &str| {
        let head = wait_for("a push", || {
            Some(gitea.pull("shop", 2)?["head"]["sha"].as_str()?.to_owned())
                .filter(|head| head != old)
        });
        machine.await_reason("1", "the check ci/* has not run on its head");
        head
    };
    let report = |head: &str, state| {
        let status = json!({ "context": "ci/test", "state": state, "description": "Line 7." });
        gitea.act("bot", &format!("POST shop/statuses/{head}"), status);
    };
    let review = |body| gitea.act("maintainer", "POST shop/pulls/2/reviews", body);

    let head = next_head("");
    report(&head, "pending");
    report(&head, "failure");
    let head = next_head(&head);
    assert_has(machine.await_mark("prompt"), "the log of ci/test:\nLine 7.");
    let remark = json!({ "path": "1.txt", "body": "This line.", "new_position": 1 });
    review(json!({ "event": "REQUEST_CHANGES", "body": "Round up.", "comments": [remark] }));
    let head = next_head(&head);
    for part in ["> Round up.", "on 1.txt, line 1:\n\n> This line."] {
        assert_has(machine.await_mark("prompt"), part);
    }

    report(&head, "success");
    machine.await_reason("1", "waits for approval");
    machine.run("approve 1").exits(0);
    assert_has(machine.await_reason("1", "not merged").to_lowercase(), "approvals");

    // Until Gitea has noticed that the base has moved, it would take the merge as it is.
    coordinator.signal(Signal::STOP);
    gitea.act("bot", "POST shop/contents/other.txt", json!({ "content": "" }));
    review(json!({ "event": "APPROVED" }));
    gitea.await_refusal("shop", 2, "behind");
    coordinator.signal(Signal::CONT);
    report(&next_head(&head), "success");
    machine.await_reason("1", "merged as");
    assert_eq!(gitea.file("shop", "main", "1.txt").unwrap(), "1\n2\n3\n");
    assert_eq!(
        (&gitea.issue("shop", 1)["state"], &machine.why("1")["strikes"]),
        (&json!("closed"), &json!(0))
    );
}
