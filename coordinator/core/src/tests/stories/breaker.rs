//! The failure breaker.

use agb_model::{Cause, Failure, Outcome};

use crate::Breaker;
use crate::tests::fixtures::agent;
use crate::tests::inputs::Inputs;
use crate::tests::story::Story;

fn breaker(story: &Story) -> &Breaker {
    story.core().breaker_of(&story.tracker.spec.destination.repo_id()).unwrap()
}

fn signature(story: &Story) -> Option<&str> {
    breaker(story).trip.as_ref().map(|trip| trip.signature.as_str())
}

/// Ten issues, of which the first three have failed alike.
fn tripped() -> Story {
    let mut story = Story::standing_by("", 1, 10);
    for name in ["1", "2", "3"] {
        let summary = format!("`/tmp/w{name}/test` did not finish in {name}0s");
        let failure = Failure::new(Cause::GateFailed, summary);
        story.finish(&story.granted(name), Outcome::Failed { failure, rescued: None });
    }
    story
}

#[test]
fn one_signature_on_three_tickets_pauses_the_project_until_it_is_cleared() {
    let mut story = tripped();
    assert_eq!((signature(&story), story.alarms.len()), (Some("verify-timeout"), 1));
    story.restart(1);
    story.join("mini", 1);
    let reason = story.standing("4");
    assert!(reason.contains("breaker has tripped: verify-timeout on #1, #2, #3"), "{reason}");

    let repo = story.tracker.spec.destination.repo_id();
    assert!(story.step(|core| core.clear_breaker(&repo)));
    story.fail("4", Cause::GateTimedOut);
    assert_eq!(story.building(), ["5"]);
}

#[test]
fn after_each_cool_down_one_ticket_may_go_and_its_success_clears_it() {
    let mut story = tripped();
    story.change("mini", |machine| machine.slots = Some(3));
    story.skip(1798);
    assert!(story.building().is_empty());
    story.wait(1);
    story.skip(3600);
    assert_eq!(story.building(), ["1"]);

    story.fail("1", Cause::EmptyDiff);
    story.skip(1799);
    assert!(story.building().is_empty());
    story.wait(1);
    story.open_pull(1);
    assert_eq!((signature(&story), story.building().len()), (None, 3));
}

#[test]
fn neither_one_ticket_nor_mixed_nor_old_failures_nor_merge_refusals_trip_it() {
    let mut story = Story::standing_by("", 1, 1);
    for _ in 0..8 {
        story.fail("1", Cause::ProviderUnavailable);
        story.skip(300);
    }
    assert_eq!(signature(&story), None);

    let mut story = Story::standing_by("", 1, 9);
    for (name, cause) in [("1", Cause::TooVague), ("2", Cause::TooVague), ("3", Cause::NoAnswer)] {
        story.fail(name, cause);
    }
    story.skip(2 * 3600 + 1);
    story.fail("4", Cause::TooVague);
    story.fail("5", Cause::TooVague);
    story.open_pull(6);
    story.fail("7", Cause::TooVague);
    assert_eq!(signature(&story), None);

    let mut story = Story::standing_by("", 3, 3);
    ["1", "2", "3"].iter().for_each(|name| story.fail(name, Cause::Conflict));
    assert_eq!(story.building().len(), 3);
}

#[test]
fn timeouts_and_outages_count_though_they_are_no_strikes() {
    for (cause, wanted) in [
        (Cause::CallTimedOut, "model-timeout"),
        (Cause::ProviderUnavailable, "model-unavailable"),
        (Cause::NotImproved, "verdict:unchanged"),
    ] {
        let mut story = Story::standing_by("", 3, 3);
        ["1", "2", "3"].iter().for_each(|name| story.fail(name, cause));
        assert_eq!(signature(&story), Some(wanted));
    }
}

#[test]
fn a_machine_that_fails_while_another_succeeds_is_benched() {
    let mut story = Story::standing_by("", 1, 10);
    story.join("sound", 1);
    story.fail("1", Cause::GateFailed);
    story.open_pull(2);
    story.fail("3", Cause::GateFailed);
    story.fail("5", Cause::GateFailed);
    assert_eq!(signature(&story), None);
    assert!(breaker(&story).benched.contains_key(&agent("mini")));
    assert!(story.standing("6").contains("mini is benched: verify-failed on #1, #3, #5"));

    story.open_pull(4);
    assert_eq!(story.granted("6").agent, agent("sound"));
    story.skip(1800);
    assert_eq!(story.granted("1").agent, agent("mini"));
    story.open_pull(1);
    assert!(breaker(&story).benched.is_empty());
}
