//! Fix rounds on an open pull request.

use serde_json::json;

use super::Shop;
use crate::support::github::OWNER;
use crate::support::{assert_has, wait_until};

#[test]
fn a_failed_check_a_review_and_a_comment_each_get_one_round_on_the_same_pull_request() {
    let mut shop = Shop::new("echo $AGB_ATTEMPT >>1.txt", "");
    let pull = shop.propose();
    type Trouble<'a> = &'a dyn Fn(&Shop);
    let troubles: [(Trouble, &[&str]); 3] = [
        (
            &|shop| shop.github.hub().check("agb/issue-1", "lint", Some("failure")),
            &["check lint fails", "error: line 7"],
        ),
        (
            &|shop| {
                let text = "Round up.<!-- HIDDEN -->";
                shop.github.hub().review("triager", pull, "CHANGES_REQUESTED", text);
            },
            &["triager commented:\n\n> Round up."],
        ),
        (
            &|shop| shop.github.hub().comment(OWNER, pull, "/agb fix Say why."),
            &["owner commented:\n\n> /agb fix Say why."],
        ),
    ];
    shop.github.hub().review("outsider", pull, "CHANGES_REQUESTED", "HIDDEN");
    for (trouble, told) in troubles {
        let head = shop.github.hub().head_of(pull);
        trouble(&shop);
        shop.github.await_state("the round", |hub| hub.has(1, "claimed:mini"));
        shop.restart_coordinator();
        shop.await_push(pull, &head);
        shop.github.await_pull(1);
        let prompt = shop.machine.await_mark("prompt-1");
        told.iter().for_each(|part| assert_has(&prompt, part));
        assert!(!prompt.contains("HIDDEN") && prompt.len() < 20_000);
    }
    shop.await_scan();
    assert_eq!(shop.github.repo.git("show agb/issue-1:1.txt"), "1\n2\n3\n4");
    assert_eq!(shop.machine.why("1")["attempts"], 4);
}

#[test]
fn a_check_that_fails_on_the_base_too_is_run_again_when_that_is_mended() {
    let mut shop = Shop::new("write", "");
    shop.github.hub().check("trunk", "ci", Some("failure"));
    let pull = shop.propose();
    let (Shop { github, machine, .. }, head) = (&shop, shop.github.hub().head_of(pull));
    github.hub().check("agb/issue-1", "ci", Some("failure"));
    machine.await_reason("1", "the check ci fails, and does so on its base too");

    shop.push("README.md", "Mended.");
    github.hub().check("trunk", "ci", Some("success"));
    shop.await_push(pull, &head);
    assert_eq!(github.repo.git("show agb/issue-1:README.md"), "Mended.");
    assert_eq!(machine.why("1")["attempts"], 1);
}

#[test]
fn a_conflict_is_repaired_by_the_generator_and_only_then_by_a_builder() {
    let mut shop = Shop::new("mark built-$AGB_ATTEMPT; echo one >1.part; cat *.part >all", "");
    shop.push("AGENTS.md", "## Include closure\n\nNone\n\n- **Generator**: `cat *.part >all`");
    let pull = shop.propose();
    let Shop { github, machine, checkout, .. } = &shop;
    let built = || [2, 3].map(|attempt| machine.marked(&format!("built-{attempt}")).is_some());

    let head = github.hub().head_of(pull);
    checkout.write("2.part", "two\n");
    shop.push("all", "two\n");
    shop.await_push(pull, &head);
    assert_eq!((github.repo.git("show agb/issue-1:all"), built()), ("one\ntwo".into(), [false; 2]));

    let head = github.hub().head_of(pull);
    shop.push("1.part", "uno\n");
    shop.await_push(pull, &head);
    assert_has(machine.await_mark("prompt-1"), "Resolve the conflicts in these files");
    assert_eq!((built(), &machine.why("1")["strikes"]), ([false, true], &json!(0)));
}

#[test]
fn a_pull_request_that_outlasts_its_work_in_the_mirror_is_fetched_again_and_merged() {
    let mut shop = Shop::new("write", "");
    let pull = shop.propose();
    let Shop { github, machine, checkout, .. } = &shop;
    shop.await_scan();

    let mut mirrors = std::fs::read_dir(machine.dir.join("agb/coordinator/mirrors")).unwrap();
    let mirror = mirrors.next().unwrap().unwrap().path();
    let git = |line: &str| checkout.git(&format!("-C '{}' {line}", mirror.display()));
    let kept = || git("for-each-ref '--format=%(refname)' refs/rescue");
    kept().lines().for_each(|name| _ = git(&format!("update-ref -d {name}")));
    git("gc --quiet --prune=now");

    wait_until("its branch to be fetched, to lapse like any work", || !kept().is_empty());
    github.hub().review(OWNER, pull, "APPROVED", "");
    machine.await_reason("1", "merged as");
}

#[test]
fn the_dollar_limit_covers_every_fix_round_until_a_person_retries() {
    let builder = r#"echo '{"cost_usd": 3}' >"$AGB_REPORT"; write $AGB_ATTEMPT"#;
    let mut shop = Shop::new(builder, "pipeline.max_ticket_usd = 5");
    let pull = shop.propose();
    let Shop { github, machine, .. } = &shop;
    let fail_check = || {
        let head = github.hub().head_of(pull);
        github.hub().check(&head, "ci", Some("failure"));
        head
    };
    shop.await_push(pull, &fail_check());
    let head = fail_check();
    machine.await_reason("1", "it has cost $6.00, and max_ticket_usd is $5.00");
    machine.run("retry 1").exits(0);
    shop.await_push(pull, &head);
    assert_eq!(machine.why("1")["costUsd"], 9.0);
}

#[test]
fn a_pull_request_names_the_files_that_are_left_out_even_by_an_earlier_round() {
    let mut shop = Shop::new("echo $AGB_ATTEMPT >>1.txt; echo x >.env.$AGB_ATTEMPT", "");
    let pull = shop.propose();
    assert_has(&shop.github.hub().issue(pull).body, "- `.env.1`");
    shop.github.hub().comment(OWNER, pull, "/agb fix Say why.");
    shop.github
        .await_state("both names", |hub| hub.issue(pull).body.contains("- `.env.1`\n- `.env.2`"));
}
