//! Whose fault a failure is, and what it costs the ticket.

use agb_model::{Cause, Source, Tier, ToAgent};

use crate::RunState;
use crate::tests::fixtures::{self, commit};
use crate::tests::story::{Story, stopped};

#[test]
fn a_strike_starts_over_from_the_base_with_the_evidence() {
    let (mut story, _) = Story::running(1, &["a"]);
    story.report(&mut story.granted("a"), |progress| progress.checkpoint = Some(commit("round 1")));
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
fn a_tracker_ticket_goes_one_tier_up_with_each_strike() {
    let mut story = Story::new("");
    story.join("mini", 1);
    let mut issues = fixtures::issues(Source::Burn, &["7"]);
    issues.tickets[0].route.tier = Tier::Cheap;
    issues.tickets[0].climbs = true;
    issues.spec.policy.strikes = 4;
    story.submit(issues);
    let causes = [Cause::CallTimedOut, Cause::GateFailed, Cause::GateFailed, Cause::GateFailed];
    causes.into_iter().for_each(|cause| story.fail("7", cause));

    let models = story.inbox("mini").into_iter().filter_map(|message| match message {
        ToAgent::Permit { permit, .. } => Some(permit.callee.model),
        _ => None,
    });
    assert_eq!(models.collect::<Vec<_>>(), ["haiku", "haiku", "sonnet", "opus", "opus"]);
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
