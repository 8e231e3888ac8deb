//! Stacked pull requests on a real Gitea, whose base needs an approval.

use serde_json::{Value, json};

use crate::gitea::Gitea;
use crate::support::{Machine, Repo, assert_has, backlog, wait_until};

const READY: &str = "ready-for-agent";

fn serve(machine: &mut Machine, repo: &Repo, gate: &str) -> Gitea {
    let gitea = Gitea::start();
    gitea.serve(machine, repo, &format!("projects.shop.gate.test = '{gate}'"));
    gitea.add_user("shop", "maintainer", "write");
    let protection = json!({ "rule_name": "main", "required_approvals": 1 });
    gitea.act("bot", "POST shop/branch_protections", protection);
    gitea
}

/// Burns the queue, for as long as the burn keeps saying something.
fn burn(machine: &Machine, status: i32) -> Value {
    let mut burn = machine.start("burn --json");
    while !burn.has_ended() {
        let said = burn.stderr().len();
        wait_until("the burn to go on", || burn.has_ended() || burn.stderr().len() > said);
    }
    burn.finish().json(status)
}

fn open_pull(gitea: &Gitea, issue: u64) -> Value {
    let is_its = |pull: &Value| {
        pull["state"] == "open" && pull["head"]["ref"] == format!("agb/issue-{issue}")
    };
    gitea.pulls("shop").into_iter().find(is_its).expect("an open pull request")
}

fn approve(gitea: &Gitea, pull: &Value) {
    // Gitea updates the head that it would assume some time after a push.
    let review = json!({ "event": "APPROVED", "commit_id": pull["head"]["sha"] });
    gitea.act("maintainer", &format!("POST shop/pulls/{}/reviews", pull["number"]), review);
}

fn branches(gitea: &Gitea) -> Vec<Value> {
    let listed = gitea.act("bot", "GET shop/branches", Value::Null);
    listed.as_array().unwrap().iter().map(|branch| branch["name"].clone()).collect()
}

/// Each of forty changes is a patch against the one before. It raises a number in one of five
/// modules, or in two, and records that in a test of its own, which the gate holds it to.
#[test]
fn a_backlog_of_40_is_built_with_no_merge_and_then_merges_in_one_sitting() {
    let gate = r#"for test in tests/*; do sh "$test" || exit 1; done"#;
    let (mut machine, repo) = Machine::with_builder(backlog::BUILDER);
    let mut modules = [[0; 30]; 5];
    let text = |module: &[u32; 30]| -> String {
        (0..).zip(module).map(|(line, value)| format!("v{line}={value}\n")).collect()
    };
    (0..5).for_each(|module| repo.write(&format!("src/m{module}"), &text(&modules[0])));
    repo.commit("tests/0", "true\n");
    let gitea = serve(&mut machine, &repo, gate);

    let mut dice = fastrand::Rng::with_seed(1);
    repo.git("switch --create upstream");
    for issue in 1..=40 {
        for _ in 0..dice.usize(1..=2) {
            let (module, line) = (dice.usize(..5), dice.usize(..30));
            modules[module][line] += 1;
            repo.write(&format!("src/m{module}"), &text(&modules[module]));
            let test = format!(". src/m{module}; [ $v{line} -ge {} ]\n", modules[module][line]);
            repo.write(&format!("tests/{issue}"), &test);
        }
        repo.git("add --all");
        repo.git("commit --message Upstream");
        machine.write(&format!("marks/patch-{issue}"), repo.git("diff HEAD^ HEAD") + "\n");
        let job = format!(r#"git apply "$MARKS/patch-{issue}""#);
        machine.assign(issue, &repo.git("diff --name-only HEAD^ HEAD"), &job);
        gitea.create_issue("shop", "Raise it", "", &[READY]);
    }

    let report = burn(&machine, 0);
    assert_eq!(report["opened"].as_object().unwrap().len(), 40, "{report}");
    assert_eq!(machine.builder_calls().split(' ').count(), 40);
    assert!((1..=40).all(|issue| gitea.issue("shop", issue)["state"] == "open"));

    gitea.pulls("shop").iter().for_each(|pull| approve(&gitea, pull));
    let report = burn(&machine, 0);
    assert_eq!(report["merged"].as_array().unwrap().len(), 40, "{report}");
    assert_eq!(machine.builder_calls().split(' ').count(), 40);
    assert!((1..=40).all(|issue| gitea.issue("shop", issue)["state"] == "closed"));
    assert_eq!(branches(&gitea), ["main"]);

    repo.git("switch main");
    gitea.pull_into(&repo, "shop");
    assert_eq!(repo.git("diff upstream"), "");
    for merge in repo.git("rev-list -40 main").lines() {
        repo.git(&format!("switch --detach {merge}"));
        let gate = machine.command("sh").args(["-c", gate]).current_dir(&repo.path).status();
        assert!(gate.unwrap().success(), "the base is red at {merge}");
    }
}

#[test]
fn a_rejected_parents_work_stays_out_although_gitea_retargets_its_children() {
    let (mut machine, repo) = Machine::with_builder(backlog::BUILDER);
    let gitea = serve(&mut machine, &repo, "gate");
    let strict = json!({ "dismiss_stale_approvals": true });
    gitea.act("bot", "PATCH shop/branch_protections/main", strict);
    machine.script("gate", "marked lenient || [ ! -e 2.txt ] || [ -e 1.txt ]");
    for (issue, body) in (1..).zip(["Files: 1.txt", "", "Blocked by #1"]) {
        gitea.create_issue("shop", "Work", body, &[READY]);
        machine.assign(issue, if issue < 3 { "1.txt" } else { "3.txt" }, "write");
    }
    burn(&machine, 0);
    let [parent, sharing, blocked] = [1, 2, 3].map(|issue| open_pull(&gitea, issue));
    for child in [&sharing, &blocked] {
        assert_eq!(child["base"]["ref"], "agb/issue-1");
        approve(&gitea, child);
        gitea.await_refusal("shop", child["number"].as_u64().unwrap(), "progress");
    }

    machine.mark("lenient");
    gitea.act(
        "bot",
        &format!("PATCH shop/pulls/{}", parent["number"]),
        json!({ "state": "closed" }),
    );
    gitea.act("bot", "DELETE shop/branches/agb/issue-1", Value::Null);
    wait_until("Gitea to retarget it", || open_pull(&gitea, 3)["base"]["ref"] == "main");
    let report = burn(&machine, 2);
    assert_eq!((&report["merged"], &report["parked"]), (&json!(["2"]), &json!(["1"])), "{report}");
    assert_has(
        report["unmerged"]["3"].as_str().unwrap(),
        "rests on #1, whose pull request was closed",
    );
    assert_eq!(open_pull(&gitea, 3)["draft"], true);
    gitea.pull_into(&repo, "shop");
    assert_eq!(repo.git("ls-files"), "2.txt\nREADME.md");
}

#[test]
fn work_that_a_person_merges_into_its_parent_closes_its_issue_only_on_the_base() {
    let (mut machine, repo) = Machine::with_builder(backlog::BUILDER);
    let gitea = serve(&mut machine, &repo, "true");
    for (issue, body) in (1..).zip(["", "Blocked by #1"]) {
        gitea.create_issue("shop", "Work", body, &[READY]);
        machine.assign(issue, "", "write");
    }
    burn(&machine, 0);
    gitea.act("bot", "PATCH shop/pulls/4", json!({ "title": "Work" }));
    gitea.merge("shop", 4);
    assert_has(burn(&machine, 0)["unmerged"]["2"].as_str().unwrap(), "reaches the base with #1");
    assert_eq!(gitea.issue("shop", 2)["state"], "open");

    approve(&gitea, &open_pull(&gitea, 1));
    let report = burn(&machine, 0);
    assert_eq!(report["merged"], json!(["1", "2"]), "{report}");
    assert_eq!(gitea.file("shop", "main", "2.txt").unwrap(), "2\n");
    assert_eq!(gitea.issue("shop", 2)["state"], "closed");
    assert_eq!(branches(&gitea), ["main"]);
}
