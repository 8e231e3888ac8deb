//! The proof that an issue's change needs. The peer tests have real test runners.

use serde_json::json;

use super::Shop;
use crate::support::github::OWNER;
use crate::support::{assert_has, assert_outcomes, builder_of};

#[test]
fn the_diff_speaks_first_then_the_labels_and_then_the_planner() {
    let untested = "changed code and no test";
    let rows = [
        ["1", "echo '# The rate.' >>rate.py; echo 'a {}' >shop.css", ""],
        ["2", "echo '# noqa' >>other.py", untested],
        ["3", "echo 'tax() { echo $((4 + 4)); }' >tax.sh", ""],
        ["4", "echo : >>spare.sh", ""],
        ["5", "echo : >bug.sh", untested],
        ["6", r#"echo : >own.sh; echo '{"kind": "refactor"}'"#, untested],
    ];
    let settings = "projects.shop.dispatch = false\nprojects.shop.gate.test = 'sh check.sh'";
    let shop = Shop::new(&builder_of(&rows), settings);
    let Shop { github, machine, .. } = &shop;
    let kind = r#"case $AGB_TICKET in [345]) kind=refactor ;; *) kind=fix ;; esac"#;
    machine
        .script("planner", &format!(r#"{kind}; echo '{{"design": "Do it.", "kind": "'$kind'"}}'"#));
    machine.script("reviewer", r#"mark review-$AGB_TICKET "$(cat)"; echo '{"findings": []}'"#);
    for file in ["rate.py", "other.py", "spare.sh"] {
        shop.checkout.write(file, "RATE=8\n");
    }
    shop.checkout.write("check.sh", ". ./tax.sh; [ $(tax) = 8 ]\n");
    shop.push("tax.sh", "tax() { echo 8; }\n");
    rows.iter().for_each(|_| _ = github.hub().ready("Work", ""));
    github.hub().label(OWNER, 5, "bug");

    let report = machine.run("burn").json(0);
    assert_outcomes(&report, &rows);
    assert_has(machine.await_mark("review-1"), "it needs no new test");
    assert_has(machine.await_mark("review-3"), "Does the behaviour really stay the same");
    let found = |issue| {
        ["unexercised", "needsPerson"].map(|key| machine.why(issue)["evidence"][key].clone())
    };
    assert_eq!(
        [found("3"), found("4")],
        [[json!([]), json!(false)], [json!(["spare.sh"]), json!(true)]]
    );
    let hub = github.hub();
    assert_has(
        &hub.issue(hub.pull_for(4).unwrap()).body,
        "**No gate exercises the changed code** in `spare.sh`",
    );
    drop(hub);
    assert_has(
        machine.run("burn --merge").json(0)["unmerged"]["4"].to_string(),
        "no gate exercises",
    );
}
