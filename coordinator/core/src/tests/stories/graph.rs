//! The order in which tickets start.

use crate::RunState;
use crate::tests::fixtures;
use crate::tests::story::{Story, plan};

#[test]
fn a_ticket_starts_when_its_last_predecessor_has_merged() {
    let (mut story, run) = Story::running(4, &["d needs b c", "b needs a", "c needs a", "a"]);
    assert_eq!(story.building(), ["a"]);

    story.succeed("a");
    assert!(story.building().is_empty(), "a candidate is not merged yet");
    story.land("a");
    assert_eq!(story.building(), ["b", "c"]);

    story.merge("c");
    assert_eq!(story.standing("d"), "pending: waits for b");
    story.merge("b");
    story.merge("d");
    assert_eq!(story.state(&run), RunState::Finished);
    assert_eq!(story.core().counts(&run).delivered, 4);
    assert!(story.core().is_idle());
}

#[test]
fn a_free_slot_refills_at_once_and_in_the_order_of_the_plan() {
    let (mut story, _) = Story::running(2, &["slow", "z", "y", "x"]);
    assert_eq!(story.building(), ["slow", "z"]);
    story.succeed("z");
    assert_eq!(story.building(), ["slow", "y"]);
    story.succeed("y");
    assert_eq!(story.building(), ["slow", "x"]);
}

#[test]
fn work_goes_to_the_agent_that_is_least_busy_for_its_size() {
    let mut story = Story::new("");
    story.join("big", 4);
    story.join("small", 2);
    story.submit(plan(&["a", "b", "c", "d"]));
    let agents = ["a", "b", "c", "d"].map(|name| story.granted(name).agent.to_string());
    assert_eq!(agents, ["big", "small", "big", "big"]);
}

#[test]
fn runs_take_turns_at_the_slots() {
    let mut story = Story::new("");
    story.submit(fixtures::plan("first.json", &["a", "b", "c"]));
    story.submit(fixtures::plan("second.json", &["x", "y", "z"]));
    story.join("mini", 4);
    assert_eq!(story.building(), ["a", "x", "b", "y"]);
}

#[test]
fn a_run_with_no_tickets_finishes_at_once() {
    let (story, run) = Story::running(1, &[]);
    assert_eq!(story.state(&run), RunState::Finished);
}
