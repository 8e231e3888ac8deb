//! Whose fault a failure is, and what it costs the ticket.

use agb_model::Cause;

use crate::RunState;
use crate::tests::fixtures::commit;
use crate::tests::story::{Story, stopped};

#[test]
fn a_strike_starts_over_from_the_base_with_the_evidence() {
    let (mut story, _) = Story::running(1, &["a"]);
    story.report(&mut story.granted("a"), |it| it.checkpoint = Some(commit("round 1")));
    story.fail("a", Cause::BuilderBlocked);

    let retry = story.granted("a").build().clone();
    assert_eq!((retry.attempt, retry.start), (2, None));
    assert_eq!(retry.feedback.unwrap().cause, Cause::BuilderBlocked);
    assert_eq!(story.ticket("a").strikes(), 1);
}

#[test]
fn the_second_strike_blocks_everything_downstream_and_nothing_else() {
    let (mut story, run) = Story::running(1, &["a", "b needs a", "c needs b", "other"]);
    story.fail("a", Cause::GateFailed);
    story.restart(1);
    story.rejoin("mini", &[&story.granted("a")]);
    story.fail("a", Cause::OutOfScope);

    assert_eq!(story.standing("a"), "failed: OutOfScope");
    for name in ["b", "c"] {
        assert_eq!(story.standing(name), "blocked: blocked by failed predecessor");
        assert_eq!(story.ticket(name).attempts, 0);
    }
    story.merge("other");
    assert_eq!(story.state(&run), RunState::Finished);
    assert_eq!(story.core().counts(&run).abandoned, 3);
}

#[test]
fn a_question_parks_the_ticket_with_no_strike() {
    let (mut story, run) = Story::running(1, &["a", "b needs a"]);
    story.fail("a", Cause::BuilderQuestion);
    assert_eq!(story.standing("a"), "parked: BuilderQuestion");
    assert_eq!(story.standing("b"), "blocked: blocked by failed predecessor");
    assert_eq!((story.ticket("a").strikes(), story.state(&run)), (0, RunState::Finished));
}

#[test]
fn an_outage_backs_off_and_in_the_end_stops_the_run_with_no_strike() {
    let (mut story, run) = Story::running(1, &["a"]);
    for seconds in [2, 4, 8, 16] {
        story.fail("a", Cause::ProviderUnavailable);
        story.wait(seconds - 1);
        assert!(story.building().is_empty());
        story.wait(1);
        assert_eq!(story.building(), ["a"]);
    }
    story.fail("a", Cause::ProviderUnavailable);
    assert_eq!(story.state(&run), stopped("ProviderUnavailable"));
    assert_eq!(story.ticket("a").strikes(), 0);
}

#[test]
fn a_usage_limit_starts_no_other_ticket() {
    let (mut story, run) = Story::running(2, &["a", "b", "c"]);
    story.fail("a", Cause::UsageLimit);
    story.fail("b", Cause::Revoked);
    assert_eq!(story.state(&run), stopped("UsageLimit"));
    assert_eq!(story.ticket("c").attempts, 0);
    assert!(story.core().tickets().all(|ticket| ticket.strikes() == 0));
}

#[test]
fn timeouts_are_no_strikes_but_cannot_go_on_for_ever() {
    let (mut story, _) = Story::running(1, &["a"]);
    for _ in 0..5 {
        story.fail("a", Cause::CallTimedOut);
    }
    assert_eq!(story.standing("a"), "failed: CallTimedOut");
    assert_eq!((story.ticket("a").attempts, story.ticket("a").strikes()), (5, 0));
}

#[test]
fn after_a_machine_fault_the_ticket_goes_to_a_healthy_machine() {
    let (mut story, _) = Story::running(1, &["a"]);
    story.join("spare", 1);
    story.fail("a", Cause::Machine);
    story.wait(2);
    assert_eq!(story.standing("a"), "building: attempt 2, round 1 on spare");
}
