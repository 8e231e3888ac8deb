//! Sorting open issues.

use serde_json::{Value, json};

use super::Shop;
use crate::support::assert_has;
use crate::support::github::{OWNER, READY};

/// It counts its calls in the mark `read`, and goes by a word in the issue.
const PLANNER: &str = r#"[ "${AGB_TOPIC-}" = triage ] || { echo '{"design": "Do it."}'; exit; }
    echo $AGB_TICKET >>"$MARKS/read"
    marked slow && { mark reading; await go; }
    case $(cat) in *Eight*) verdict=ready ;; *Buy*) verdict=human ;; *Garbled*) verdict=maybe ;; *) verdict=info ;; esac
    echo "{\"verdict\": \"$verdict\", \"reason\": \"Ask @all; closes #1\"}""#;

fn shop(settings: &str) -> Shop {
    let shop = Shop::new("write", settings);
    shop.machine.script("planner", PLANNER);
    shop
}

fn column(report: &Value, key: &str) -> Value {
    report["issues"].as_array().unwrap().iter().map(|issue| issue[key].clone()).collect()
}

#[test]
fn it_proposes_and_applies_and_leaves_what_a_person_has_set() {
    let Shop { github, machine, .. } = &shop("");
    for (author, body) in [
        (OWNER, "Eight."),
        (OWNER, "Buy one."),
        (OWNER, "Hm."),
        ("stranger", "Eight."),
        (OWNER, "Eight."),
        (OWNER, "Eight."),
    ] {
        github.hub().open(author, "Work", body);
    }
    github.hub().label(OWNER, 5, "needs-info");
    github.hub().label(OWNER, 6, READY);
    github.hub().unlabel(OWNER, 6, READY);
    let verdicts = json!(["ready", "human", "info", "ready", "skipped", "skipped"]);
    assert_eq!(column(&machine.run("triage --json").json(0), "verdict"), verdicts);
    assert_eq!(github.hub().writes().count(), 0);

    let applied = column(&machine.run("triage --apply --json").json(0), "applied");
    assert_eq!(applied, json!([true, true, true, false, false, false]));
    let labels = |number| github.hub().issue(number).labels.join(",");
    assert_eq!(
        [1, 2, 3, 4, 5, 6].map(labels),
        [READY, "ready-for-human", "needs-info", "", "needs-info", ""]
    );
    let comment = github.hub().status_of(3).to_owned();
    assert!(comment.contains("`Ask @all;") && !comment.contains("closes #1"), "{comment}");

    github.hub().unlabel(OWNER, 2, "ready-for-human");
    let again = column(&machine.run("triage 2 '#3' --apply --json").json(0), "reason");
    assert_eq!(
        again,
        json!(["a person has set its labels", "nothing was added since it was triaged"])
    );
    github.hub().comment(OWNER, 3, "Eight.");
    assert_has(&machine.run("triage 3 --apply").exits(0).stdout, "Labelled 1 issue.");
    assert_eq!(labels(3), READY);
    machine.run("triage 99").refuses("no open issue #99");
}

#[test]
fn a_label_that_a_person_sets_meanwhile_stands_and_a_garbled_verdict_is_none() {
    let Shop { github, machine, .. } = &shop("");
    ["Eight.", "Garbled."].iter().for_each(|body| _ = github.hub().open(OWNER, "Work", body));
    machine.mark("slow");
    let triage = machine.start("triage --apply --json");
    machine.await_mark("reading");
    github.hub().label(OWNER, 1, "ready-for-human");
    machine.mark("go");
    assert_eq!(column(&triage.finish().json(1), "verdict"), json!(["ready", "failed"]));
    assert_eq!(github.hub().writes().count(), 0);
}

#[test]
fn scans_triage_each_maintainers_issue_once_and_build_what_is_ready() {
    let mut shop = shop("projects.shop.triage = true");
    for (author, body) in [(OWNER, "Eight."), (OWNER, "Hm."), ("stranger", "Eight.")] {
        shop.github.hub().open(author, "Work", body);
    }
    shop.daemons.push(shop.machine.start_coordinator());
    shop.await_scan();
    assert_eq!(shop.machine.status()["problems"].to_string().matches("triage").count(), 0);
    shop.daemons.push(shop.machine.start_agent());
    shop.github.await_pull(1);
    shop.github.await_state("a label", |hub| hub.has(2, "needs-info"));
    (0..2).for_each(|_| shop.await_scan());
    let mut read: Vec<_> = shop.machine.await_mark("read").lines().map(str::to_owned).collect();
    read.sort();
    assert_eq!(read, ["1", "2"]);
}
