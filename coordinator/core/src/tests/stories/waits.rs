//! The reason that `why` gives for each wait.

use agb_model::Cause;

use crate::tests::fixtures::{self, agent, drain, machine};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, plan};

#[test]
fn each_agent_says_what_stands_in_the_way_on_it() {
    let mut story = Story::new("");
    story.submit(plan(&["a", "b"]));
    assert_eq!(story.standing("b"), "pending: no agent is online; start `agb-agent`");

    story.join("mini", 1);
    story.connect("bare", machine(1, &[]), &[]);
    let reasons = "pending: bare does not have agy or claude or codex or gemini; no slot is free on mini, of 1";
    assert_eq!(story.standing("b"), reasons);

    story.step(|core| core.pause(Some(&agent("bare")))).unwrap();
    story.step(|core| core.drain(&drain(Some("mini"), None, false))).unwrap();
    let reasons =
        "pending: bare is paused until `agbctl pool resume --agent bare`; mini is draining";
    assert_eq!(story.standing("b"), reasons);

    story.step(|core| core.drain(&drain(None, None, false))).unwrap();
    assert_eq!(story.standing("b"), "pending: the pool is draining");
}

#[test]
fn a_limit_is_named_with_its_number() {
    let mut story = Story::new("coordinator.max_total = 2");
    story.join("mini", 4);
    let mut narrow = plan(&["a", "b"]);
    narrow.spec.max_parallel = Some(1);
    story.submit(narrow);
    assert_eq!(story.standing("b"), "pending: its run is at its limit of 1 at once");
    story.submit(fixtures::plan("other.json", &["x", "y"]));
    assert_eq!(story.standing("y"), "pending: the fleet is at its max_total of 2");
}

#[test]
fn a_fault_explains_both_the_ticket_and_the_machine() {
    let (mut story, _) = Story::running(1, &["a", "b"]);
    story.fail("a", Cause::Machine);
    let retry = "pending: tries again at 2027-01-15T08:00:02Z, after an outage";
    assert_eq!(story.standing("a"), retry);
    assert_eq!(story.standing("b"), "pending: mini rests after a fault: Machine");
}

#[test]
fn a_lost_connection_shows_on_builds_and_landings() {
    let (mut story, _) = Story::running(3, &["a", "b", "c"]);
    story.succeed("a");
    story.succeed("b");
    story.step(|core| core.disconnect(&agent("mini")));
    story.compose("base");
    let standings = [
        "merging: cannot land yet: no agent is online; start `agb-agent`",
        "merging: lands after a",
        "building: attempt 1, round 1 on mini, which is not connected",
    ];
    assert_eq!(["a", "b", "c"].map(|name| story.standing(name)), standings);
}

#[test]
fn a_stopped_run_gives_its_reason_after_a_restart() {
    let (mut story, run) = Story::running(1, &["a", "b"]);
    story.succeed("a");
    story.stop(&run);
    story.restart(1);
    assert_eq!(story.standing("a"), "merging: its run has stopped: interrupted");
    assert_eq!(story.standing("b"), "pending: its run has stopped: interrupted");
}
