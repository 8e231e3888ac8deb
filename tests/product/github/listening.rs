//! Whose words reach a builder, when, and with what.

use super::Shop;
use crate::support::github::{Fault, OWNER};
use crate::support::{PNG, assert_has, wait_until};

#[test]
fn a_message_during_a_build_reaches_the_builder_before_anything_is_published() {
    let builder = "mark at-$AGB_ATTEMPT; await go-$AGB_ATTEMPT; echo $AGB_ATTEMPT >>1.txt";
    let shop = Shop::new(builder, "coordinator.scan_interval = '1h'");
    let Shop { github, machine, .. } = &shop;
    github.hub().ready("Work", "");
    let burn = machine.start("burn");
    machine.await_mark("at-1");
    assert_has(&machine.run("tell 1 Use cents.").exits(0).stdout, "before its work is published");
    machine.mark("go-1");

    machine.await_mark("at-2");
    assert_has(machine.await_mark("prompt-1"), "> Use cents.");
    github.hub().comment(OWNER, 1, "And round down.");
    github.hub().comment("outsider", 1, "HIDDEN");
    machine.mark("go-2");

    machine.await_mark("at-3");
    let prompt = machine.await_mark("prompt-1");
    assert_eq!((prompt.matches("And round down.").count(), prompt.contains("HIDDEN")), (1, false));
    assert_eq!(shop.branches(), "trunk");
    machine.mark("go-3");
    burn.finish().exits(0);
    assert_eq!(github.repo.git("show agb/issue-1:1.txt"), "1\n2\n3");
    assert_eq!(machine.why("1")["strikes"], 0);
}

#[test]
fn only_a_listed_bot_starts_rounds_and_only_within_the_bound() {
    let settings = "projects.shop.review_bots = ['Lint[bot]']\npipeline.fix_rounds = 1";
    let mut shop = Shop::new("echo $AGB_ATTEMPT >>1.txt", settings);
    let pull = shop.propose();
    let Shop { github, machine, .. } = &shop;
    let find = |bot, text| github.hub().comment_on_line(bot, pull, ("1.txt", 1), text);
    find("other[bot]", "HIDDEN?");
    github.hub().review(OWNER, pull, "PENDING", "/agb fix HIDDEN");
    shop.await_scan();
    assert_eq!(machine.why("1")["attempts"], 1);

    find("lint[bot]", "Unused.\n/agb approve");
    github.await_state("the reply", |hub| hub.replies_on_line(1).len() == 1);
    let prompt = machine.await_mark("prompt-1");
    assert_has(&prompt, "The review bot lint[bot] commented on 1.txt, line 1");
    assert!(!prompt.contains("HIDDEN"));

    find("lint[bot]", "Still unused.");
    shop.await_scan();
    machine.await_reason("1", "waits for approval");
    assert_has(machine.run("why 1").stdout, "which is left to a person");
    assert_eq!(machine.why("1")["attempts"], 2);
}

#[test]
fn a_long_review_is_answered_once_in_a_bounded_number_of_writes() {
    let mut shop = Shop::new("yes $AGB_ATTEMPT | head -n 20 >1.txt; echo Done.", "");
    let pull = shop.propose();
    let mut hub = shop.github.hub();
    (1..=20).for_each(|line| hub.comment_on_line(OWNER, pull, ("1.txt", line), "No."));
    hub.review(OWNER, pull, "CHANGES_REQUESTED", "");
    hub.faults.push(("POST /replies", Fault::LostReply));
    drop(hub);

    shop.github.await_state("the reply", |hub| hub.replies_on(pull).len() == 1);
    assert_has(shop.machine.await_mark("prompt-1"), "1.txt, line 20");
    let hub = shop.github.hub();
    let threads: Vec<_> = (1..=20).map(|line| hub.replies_on_line(line).len()).collect();
    let in_threads = threads.iter().sum::<usize>();
    assert!(in_threads <= 16 && threads.iter().all(|count| *count <= 1), "{threads:?}");
    assert_eq!(hub.replies_on(pull)[0].matches("`1.txt`, line").count(), 20 - in_threads);
}

#[test]
fn a_command_that_is_not_obeyed_gets_the_reason_unless_it_is_an_outsiders() {
    let mut shop = Shop::new("write", "");
    let pull = shop.propose();
    let stray = shop.github.hub().open(OWNER, "An idea", "");
    shop.github.hub().comment("outsider", pull, "/agb what");
    for (subject, command, count, why) in [
        (pull, "/agb fix", 1, "nothing has been said since the last round"),
        (pull, "/agb allow", 2, "consent"),
        (stray, "/agb retry", 1, "agb has no open work here"),
    ] {
        shop.github.hub().comment(OWNER, subject, command);
        shop.github.await_state("the reply", |hub| hub.replies_on(subject).len() == count);
        assert_has(shop.github.hub().replies_on(subject)[count - 1], why);
    }
}

#[test]
fn images_and_other_issues_arrive_only_from_the_forge_and_only_from_maintainers() {
    let builder = r#"write; while read -r line; do case $line in *image-*) file=${line#*\`}; cat "${file%%\`*}";; esac
        done <"$MARKS/prompt-1" >"$MARKS/images""#;
    let shop = Shop::new(builder, "");
    let elsewhere = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    elsewhere.set_nonblocking(true).unwrap();
    let mut hub = shop.github.hub();
    let [first, second, outsiders] = [b"1", b"2", b"3"].map(|end| hub.attach(&[PNG, end].concat()));
    let (large, text) = (hub.attach(&[PNG, &[0; 5 << 20]].concat()), hub.attach(b"<svg/>"));
    let foreign = format!("http://{}/user-attachments/assets/a", elsewhere.local_addr().unwrap());
    let images = format!("![a]({first}) ![b]({foreign}) ![c]({large}) ![d]({text})");
    hub.ready("Work", &format!("Like #2, #3, #99 and acme/secret#1.\n\n{images}"));
    hub.open(OWNER, "Rounding", "Always down.<!-- HIDDEN -->");
    hub.open("outsider", "HIDDEN", "HIDDEN");
    hub.comment(OWNER, 1, &format!(r#"<img width="9" src="{second}">"#));
    hub.comment("outsider", 1, &format!("![x]({outsiders})"));
    hub.comment("outsider", 2, "HIDDEN");
    drop(hub);

    shop.burn();
    let seen = std::fs::read(shop.machine.dir.join("marks/images")).unwrap();
    assert_eq!(seen, [PNG, b"1", PNG, b"2"].concat());
    let prompt = shop.machine.await_mark("prompt-1");
    for part in [
        "> Rounding\n>\n> Always down.",
        "#3: no maintainer has written it",
        "#99: it does not exist",
        "acme/secret#1: it is in another repository",
        "/a: it was not uploaded to the forge",
        "it is over the limit of 5120 KiB",
        "it is no PNG",
    ] {
        assert_has(&prompt, part);
    }
    assert!(!prompt.contains("HIDDEN") && elsewhere.accept().is_err());
}

#[test]
fn whoever_waits_for_a_round_or_a_merge_is_told_why_it_does_not_come() {
    let builder =
        "case $AGB_ATTEMPT in 1|3) write $AGB_ATTEMPT ;; 2) exit 1 ;; *) echo Because. ;; esac";
    let mut shop = Shop::new(builder, "pipeline.fix_rounds = 1\npipeline.rounds = 1");
    let pull = shop.propose();
    let github = &shop.github;
    let replies_to = |command: &str, part: &str| {
        let count = github.hub().replies_on(pull).len();
        github.hub().comment(OWNER, pull, command);
        github.await_state("the reply", |hub| hub.replies_on(pull).len() > count);
        assert_has(github.hub().replies_on(pull)[count], part);
    };
    replies_to("/agb fix More.", "This round has failed");
    replies_to("/agb approve", "what that pushes needs a new approval");
    replies_to("/agb fix Less.", "Pushed as");
    replies_to("/agb fix Again.", "it has had 1 fix round");
    replies_to("Why?", "has stopped");
}

#[test]
fn what_is_told_through_agbctl_is_answered_there() {
    let mut shop = Shop::new("write; echo Because.", "");
    let pull = shop.propose();
    assert_has(&shop.machine.run("tell 1 Why?").exits(0).stdout, "in a fix round");
    wait_until("the reply", || {
        shop.machine.run("why 1").stdout.contains("its builder replies: Because.")
    });
    shop.await_scan();
    assert_eq!(shop.github.hub().replies_on(pull), [""; 0]);
}
