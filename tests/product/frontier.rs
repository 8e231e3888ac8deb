//! `agbctl frontier` on a saved list of issues.

use serde_json::{Value, json};

use crate::support::{Machine, assert_has};

/// The issues are written as `gh issue list --json` writes them.
fn issue(number: u64, labels: &[&str], body: &str) -> Value {
    let labels: Vec<_> = labels.iter().map(|name| json!({ "name": name })).collect();
    json!({ "number": number, "title": "Work", "state": "OPEN", "labels": labels, "body": body })
}

#[test]
fn a_saved_list_gives_the_same_frontier_however_it_was_saved() {
    let machine = Machine::new();
    machine.configure("labels.ready = 'Go'");
    let mut dropped = issue(9, &[], "");
    (dropped["state"], dropped["stateReason"]) = (json!("CLOSED"), json!("NOT_PLANNED"));
    let issues = json!([
        issue(1, &["go"], "Files: `src/a.rs`"),
        issue(2, &["GO", "bug"], ""),
        issue(3, &["go"], "## Blocked by\r\n- #1"),
        issue(4, &["go"], "Blocked by: #1, acme/api#77"),
        issue(5, &["go"], "Blocked by #9"),
        issue(6, &["go", "Hold"], ""),
        issue(7, &["go", "spec"], ""),
        issue(8, &[], ""),
        dropped,
    ]);
    let text = issues.to_string();
    let utf16: Vec<_> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.clone().into_bytes(), format!("\u{feff}{issues:#}\r\n").into_bytes(), utf16]
    {
        machine.write("issues.json", bytes);
        let frontier = machine.run("frontier --issues issues.json --json").json(0);
        let rows = frontier["tickets"].as_array().unwrap().iter();
        let rows =
            rows.map(|row| json!([row["number"], row["bucket"], row["blockers"], row["files"]]));
        let wanted = json!([
            [2, "ready", [], null],
            [1, "ready", [], ["src/a.rs"]],
            [3, "blocked", ["#1"], null],
            [4, "unresolved", ["#1", "acme/api#77"], null],
            [5, "unresolved", ["#9"], null],
            [7, "spec", [], null],
            [6, "excluded", [], null],
        ]);
        assert_eq!(rows.collect::<Value>(), wanted);
    }
    let words = machine.run("frontier --issues issues.json");
    assert_has(&words.exits(0).stdout, "its blocker acme/api#77 is not in the file");
    assert_has(&words.stdout, "its blocker #9 was closed as not planned");
}

#[test]
fn a_red_base_goes_first_then_priority_bugs_and_the_nearest_milestone() {
    let machine = Machine::new();
    let labels = ["priority:p3", "", "", "", "bug", "priority:p0", "main-red"];
    let mut issues: Vec<_> =
        (1..).zip(labels).map(|(n, label)| issue(n, &["ready-for-agent", label], "")).collect();
    issues[2]["milestone"] = json!({ "dueOn": "2027-03-01T00:00:00Z" });
    issues[3]["milestone"] = json!({ "dueOn": "2027-02-01T00:00:00Z" });
    machine.write("issues.json", json!(issues).to_string());
    let frontier = machine.run("frontier --issues issues.json --json").json(0);
    let order: Vec<_> =
        frontier["tickets"].as_array().unwrap().iter().map(|ticket| &ticket["number"]).collect();
    assert_eq!(json!(order), json!([7, 6, 5, 4, 3, 2, 1]));
}

#[test]
fn a_list_that_cannot_tell_the_frontier_is_refused() {
    let machine = Machine::new();
    for (text, why) in [
        (r#"[{"number": 1, "labels": []}]"#, "missing field `body`"),
        (r#"{"message": "Not Found"}"#, "it is not a list of issues"),
        ("", "gh issue list"),
    ] {
        machine.write("issues.json", text);
        machine.run("frontier --issues issues.json").refuses(why);
    }
    machine.run("frontier --issues absent.json").refuses("could not read absent.json");
    machine.run("scan").refuses("agb.toml has no project to scan");
}
