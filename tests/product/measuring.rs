//! `agbctl probe`.

use serde_json::json;

use crate::support::{Machine, assert_has};

#[test]
fn it_finds_the_width_at_which_a_provider_turns_calls_away() {
    // The builder plays a service with three seats. Each call stays until all of its burst have
    // come.
    let (machine, _repo) = Machine::with_builder(
        r#"mark asked "$AGB_ROLE $AGB_MODEL"
        for turn in 1 2 3 4 5 6; do mkdir "$MARKS/$turn" 2>/dev/null && break; done
        if [ $turn -le 2 ]; then await 2; else await 6; fi
        [ $turn -le 5 ] || exit 75"#,
    );
    machine.configure("pools.flash.cap = 1");
    let report = machine.run("probe 4,2 big --json").json(0);
    let widths = report["widths"].as_array().unwrap().iter();
    let results: Vec<_> =
        widths.map(|row| [&row["width"], &row["successes"], &row["failures"]]).collect();
    assert_eq!(json!(results), json!([[2, 2, []], [4, 3, ["the model is unavailable"]]]));
    assert_eq!(report["suggestedCap"], 2);
    assert_eq!(machine.await_mark("asked"), "probe big");
}

#[test]
fn it_tries_2_4_and_8_unless_told_and_refuses_other_than_widths() {
    let (machine, _repo) = Machine::with_builder("exit 1");
    let words = machine.run("probe").exits(2).stdout.clone();
    ["0/2", "0/4", "0/8", "no cap to suggest"].iter().for_each(|part| assert_has(&words, part));
    for widths in ["0", "2,,4", "many", "100000"] {
        machine.run(&format!("probe {widths}")).refuses("such as 2,4,8");
    }
}
