//! The inbox in a terminal, and the decisions that it calls for. The peer tests have it in a browser.

use serde_json::{Value, json};

use super::Shop;
use crate::support::github::OWNER;
use crate::support::{assert_has, wait_until};

fn inbox(shop: &Shop) -> Value {
    let inbox = shop.machine.run("inbox --json").json(0);
    let items = inbox["items"].as_array().unwrap().iter();
    items.map(|item| json!([item["id"], item["needs"], item["frees"]])).collect()
}

#[test]
fn it_lists_a_stack_together_and_empties_as_the_owner_decides_here_or_on_the_forge() {
    let mut shop = Shop::with_backlog("");
    shop.file("", "", "echo 'TICKET-DONE: tax.sh has it'");
    shop.file("", "", "echo 'TICKET-BLOCKED: no schema'");
    shop.file("", "3.txt", r"write; printf 'Adds it.\n## Doubts\nEuros?\n'");
    shop.file("Blocked by #3", "4.txt", "[ -e 3.txt ] && write");
    shop.machine.run("burn --slots 1").exits(2);
    let expected = json!([
        ["3", "approval", 1],
        ["4", "approval", 0],
        ["2", "retry", 0],
        ["1", "confirmation", 0]
    ]);
    assert_eq!(inbox(&shop), expected);
    let text = shop.machine.run("inbox").stdout;
    assert_has(&text, "shop#3  Work  (frees 1 ticket)\n");
    assert_has(&text, "  Risk: low\n  Doubt: Euros?\n  agbctl approve 'shop#3'\n");

    shop.machine.run("approve 3").exits(0);
    assert_has(
        shop.machine.run("status").stdout,
        "the next `agbctl burn` or scan goes on with 1 ticket",
    );
    shop.machine.run("unapprove 3").exits(0);
    shop.machine.run("unapprove 3").refuses("has no approval");
    assert_eq!(inbox(&shop), expected);

    let [lower, upper] = [3, 4].map(|issue| shop.open_pull(issue).0);
    assert_has(&shop.machine.run("close 1 4").exits(0).stdout, "the issue #4 stays open");
    let hub = shop.github.hub();
    assert_eq!([1, 4, upper].map(|number| hub.issue(number).is_closed), [true, false, true]);
    assert!(hub.issue(1).labels.is_empty() && hub.issue(4).labels.is_empty());
    assert!(!hub.status_of(1).contains("close this"));
    drop(hub);

    // With dispatch off and no burn, a daemon's scans still see what has ended.
    shop.github.hub().close(2);
    shop.github.hub().merge(lower);
    shop.daemons.push(shop.machine.start_coordinator());
    wait_until("an empty inbox", || inbox(&shop) == json!([]));
    assert_eq!(shop.machine.why("3")["pastPull"]["number"], lower);
}

#[test]
fn a_long_question_is_whole_and_a_tick_in_agbs_own_comment_answers_it() {
    let question = format!("{}Which rate?", "The shop sells abroad. ".repeat(26));
    let asks =
        format!(r"printf 'TICKET-QUESTION: {question}\n- Fixed for the day\n- Live, @ann says\n'");
    let mut shop = Shop::new(&format!("[ $AGB_ATTEMPT = 1 ] && {asks} || write"), "");
    let issue = shop.github.hub().ready("Take euros", "");
    shop.start();
    shop.github.await_state("the question", |hub| hub.status_of(issue).contains("Tick one"));
    let why = shop.machine.why("1");
    assert_eq!(why["questionText"], question);
    assert_eq!(why["options"], json!(["Fixed for the day", "Live, @ann says"]));
    let comment = shop.github.hub().status_of(issue).to_owned();
    assert_has(&comment, &question);
    assert_has(&comment, "- [ ] Live, `@ann` says\n");

    shop.github.hub().comment("outsider", issue, &comment);
    shop.github.hub().tick(issue, "Fixed for the day");
    shop.await_scan();
    assert_eq!(shop.machine.why("1")["needs"], "answer");

    shop.github.hub().tick(issue, "Fixed for the day");
    shop.github.await_pull(issue);
    assert_has(shop.machine.await_mark("prompt-1"), "<answer>\nFixed for the day\n</answer>");
    assert_eq!(shop.machine.why("1")["failureDetail"], json!(null));

    shop.github.hub().comment(OWNER, issue, "Mind the fees.");
    shop.github.hub().edit(OWNER, issue, "And yen.");
    wait_until("the edit", || shop.machine.why("1")["pull"]["isIssueEdited"] == true);
    assert_has(shop.machine.why("1")["remarks"].to_string(), "Mind the fees.");

    shop.github.hub().close(issue);
    shop.machine.await_reason("1", "the issue was closed");
    let approved = shop.machine.run("approve 1").stdout;
    assert_eq!(approved, "approved 1, but it cannot merge yet: #1: the issue was closed\n");
}

#[test]
fn closing_a_blocker_says_what_it_holds_up_and_how_to_go_on() {
    let shop = Shop::with_backlog("");
    super::stacking::file_chain(&shop, 2);
    shop.file("", "", r"printf 'TICKET-QUESTION: Which?\n- Euros\n- Yen\n'");
    shop.machine.run("burn --slots 1").exits(2);
    assert_has(shop.machine.run("close 1").stdout, "and it holds up 1 other ticket");
    shop.burn();
    assert_has(shop.machine.run("approve 2").stdout, "was closed; run `agbctl retry 1`");
    shop.machine.run("answer 3 2").exits(0);
    let history = shop.machine.why("3")["history"].to_string();
    assert_has(&history, "answers: 2. Yen");
    assert!(!history.contains("afresh"), "{history}");
}
