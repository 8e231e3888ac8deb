//! What a pull request says, and how a review of it goes.

use super::Shop;
use crate::support::assert_has;
use crate::support::github::{GitHub, OWNER};
use crate::support::review::{self, Reviewer};

const PULL: u64 = 2;

impl Reviewer for GitHub {
    fn comment(&self, text: &str) {
        self.hub().comment(OWNER, PULL, text);
    }

    fn comment_on_line(&self, line: usize, text: &str) {
        self.hub().comment_on_line(OWNER, PULL, ("tax.txt", line), text);
    }

    fn leave_comment_review(&self, text: &str) {
        self.hub().review(OWNER, PULL, "COMMENTED", text);
    }

    fn edit(&self, title: &str, body: &str) {
        let mut hub = self.hub();
        hub.retitle(PULL, title);
        hub.edit(OWNER, PULL, &body.replace('\n', "\r\n"));
    }

    fn title_and_body(&self) -> (String, String) {
        let hub = self.hub();
        (hub.issue(PULL).title.clone(), hub.issue(PULL).body.clone())
    }

    fn replies(&self) -> Vec<String> {
        self.hub().replies_on(PULL).into_iter().map(Into::into).collect()
    }

    fn replies_on_line(&self, line: usize) -> Vec<String> {
        self.hub().replies_on_line(line).into_iter().map(Into::into).collect()
    }
}

#[test]
fn a_whole_review_is_heard_and_answered() {
    let mut shop = Shop::new("", "");
    shop.machine.script("builder", review::BUILDER);
    shop.machine
        .script("reviewer", r#"mark review-$AGB_ATTEMPT "$(cat)"; echo '{"findings": []}'"#);
    shop.push(".github/PULL_REQUEST_TEMPLATE.md", review::TEMPLATE);
    shop.propose();
    review::review(&shop.github, &shop.machine, &shop.checkout, "trunk");
}

#[test]
fn the_reviewing_model_gets_the_builders_doubts() {
    let shop = Shop::new(
        "echo : >tax.sh; echo : >test_tax.sh; echo 'I could not regenerate the README.'",
        "",
    );
    shop.machine.script("reviewer", r#"mark review "$(cat)"; echo '{"findings": []}'"#);
    shop.github.hub().ready("Work", "");
    shop.burn();
    assert_has(shop.machine.await_mark("review"), "<account>\nI could not regenerate the README.");
    assert_has(shop.machine.run("why 1").stdout, "I could not regenerate the README.");
}

#[test]
fn a_title_follows_the_repositorys_convention_and_a_round_may_change_only_that() {
    let builder = "write; [ $AGB_ATTEMPT = 1 ] || echo '<commit>fix(tax): work</commit>'";
    let mut shop = Shop::new(builder, "");
    shop.push(
        "commitlint.config.js",
        "export default { extends: ['@commitlint/config-conventional'] };",
    );
    let pull = shop.propose();
    let Shop { github, machine, .. } = &shop;
    let commit = || github.repo.git("log -1 --format=%s%n%T agb/issue-1");
    let (before, head) = (commit(), github.hub().head_of(pull));
    assert_eq!(github.hub().issue(pull).title, "fix: work");
    assert_has(machine.await_mark("prompt-1"), "commitlint.config.js");

    github.hub().check(&head, "commitlint", Some("failure"));
    shop.await_push(pull, &head);
    assert_eq!(commit(), before.replace("fix: work", "fix(tax): work"));
    assert_eq!(github.hub().issue(pull).title, "fix(tax): work");
}

#[test]
fn a_push_during_a_round_is_kept_and_one_that_conflicts_starts_it_over() {
    let builder = "mark at-$AGB_ATTEMPT; await go-$AGB_ATTEMPT; echo $AGB_ATTEMPT >>1.txt";
    let mut shop = Shop::new(builder, "");
    ["go-1", "go-4"].iter().for_each(|mark| shop.machine.mark(mark));
    let pull = shop.propose();
    let Shop { github, machine, checkout, .. } = &shop;
    for (attempt, file) in [(2, "NOTES.md"), (3, "1.txt")] {
        github.hub().comment(OWNER, pull, "/agb fix More.");
        machine.await_mark(&format!("at-{attempt}"));
        checkout.git("pull --ff-only copy agb/issue-1");
        checkout.commit(file, "By hand.\n");
        checkout.git("push copy HEAD:agb/issue-1");
        machine.mark(&format!("go-{attempt}"));
        github.await_state("the reply", |hub| hub.replies_on(pull).len() == attempt - 1);
        assert_eq!(github.repo.git("rev-parse agb/issue-1^"), checkout.git("rev-parse HEAD"));
        assert_eq!(github.hub().issue(pull).body.contains("pushed meanwhile"), attempt == 2);
    }
    assert_eq!(
        github.repo.git("show agb/issue-1:1.txt agb/issue-1:NOTES.md"),
        "By hand.\n4\nBy hand."
    );
}

#[test]
fn a_commit_that_a_person_has_only_reworded_is_theirs() {
    let builder = "[ $AGB_ATTEMPT = 3 ] && echo '<commit>Another</commit>' || write $AGB_ATTEMPT";
    let mut shop = Shop::new(builder, "");
    let pull = shop.propose();
    let Shop { github, checkout, .. } = &shop;
    checkout.git("pull copy agb/issue-1");
    checkout
        .write(".git/message", &checkout.git("log -1 --format=%B").replace("Work", "fix!: mine"));
    checkout.git("commit --amend --file .git/message");
    checkout.git("push --force copy HEAD:agb/issue-1");
    let reworded = github.hub().head_of(pull);
    github.hub().comment(OWNER, pull, "/agb fix More.");
    shop.await_push(pull, &reworded);
    let top = github.repo.git("log -1 '--format=%P %s' agb/issue-1");
    assert_eq!(top, format!("{reworded} fix: revise after feedback"));

    github.hub().check("agb/issue-1", "commitlint", Some("failure"));
    github.await_state("the reason", |hub| {
        hub.replies_on(pull).concat().contains("Reword them yourself")
    });
}
