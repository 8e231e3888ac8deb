//! Backing off, parking, and starting afresh.

use agb_model::Cause;

use crate::tests::story::Story;

/// Fails an issue's build, and returns how many minutes pass until the next one.
fn minutes_after(story: &mut Story, cause: Cause) -> u64 {
    story.fail("1", cause);
    let has_started = |story: &mut Story| {
        story.skip(60);
        !story.building().is_empty()
    };
    (1..=300).find(|_| has_started(story)).unwrap()
}

#[test]
fn the_third_strike_parks_an_issue_and_its_label_starts_it_afresh() {
    let mut story = Story::standing_by("", 1, 1);
    assert_eq!([(); 2].map(|()| minutes_after(&mut story, Cause::GateFailed)), [15, 30]);
    story.fail("1", Cause::GateFailed);
    let issue = story.tracker.issue(1).clone();
    assert_eq!((issue.ready, issue.is_parked), (None, true));

    // No scan has yet seen that it is gone.
    story.tracker.label(1);
    story.scan();
    assert_eq!((story.ticket("1").attempts, story.ticket("1").strikes()), (4, 0));
    assert!(!story.tracker.issue(1).is_parked);
    assert_eq!(minutes_after(&mut story, Cause::GateFailed), 15);
}

#[test]
fn failures_and_timeouts_back_off_up_to_four_hours_and_park_at_five() {
    let mut story = Story::standing_by("", 1, 0);
    story.tracker.spec.policy.backoff = Some(std::time::Duration::from_hours(1));
    story.tracker.label(1);
    story.scan();
    let causes = [Cause::CallTimedOut, Cause::GateFailed, Cause::GateTimedOut, Cause::CallTimedOut];
    assert_eq!(causes.map(|cause| minutes_after(&mut story, cause)), [60, 120, 240, 240]);
    story.fail("1", Cause::EmptyDiff);
    assert_eq!(story.standing("1"), "parked: EmptyDiff");
}

#[test]
fn neither_restarts_nor_lost_leases_nor_edits_win_an_issue_more_tries() {
    let mut story = Story::standing_by("", 1, 1);
    for round in 0..20 {
        story.tracker.issue(1).body = format!("edit {round}");
        story.restart(3600);
        story.join("mini", 1);
    }
    assert!(story.standing("1").starts_with("parked"));
    assert_eq!(story.ticket("1").attempts, 5);
}

#[test]
fn an_outage_is_no_strike_and_parks_nothing_however_long() {
    let mut story = Story::standing_by("", 1, 1);
    for cause in [Cause::ProviderUnavailable, Cause::Machine, Cause::ProviderRefused].repeat(5) {
        story.fail("1", cause);
        story.skip(4 * 3600);
    }
    assert_eq!(story.standing("1"), "building: attempt 16, round 1 on mini");
    assert!(story.ticket("1").strikes() == 0 && !story.tracker.issue(1).is_parked);
}

#[test]
fn a_retry_puts_the_label_back_once_and_ends_a_backoff() {
    let mut story = Story::standing_by("", 1, 1);
    assert!(story.retry("1").unwrap_err().contains("it is under way"));
    story.fail("1", Cause::BuilderQuestion);
    story.wait(2);
    story.retry("1").unwrap();
    story.wait(2);
    assert!(story.tracker.issue(1).ready.is_some() && !story.tracker.issue(1).is_parked);

    story.fail("1", Cause::GateFailed);
    story.wait(60);
    assert_eq!((story.ticket("1").strikes(), story.building()), (1, Vec::new()));
    story.retry("1").unwrap();
    story.wait(2);
    assert_eq!((story.ticket("1").attempts, story.ticket("1").strikes()), (3, 0));
}

#[test]
fn a_retry_frees_the_successors_that_nothing_else_blocks() {
    let (mut story, _) = Story::running(3, &["a", "b", "c needs a", "d needs b c", "other"]);
    story.cancel("a").unwrap();
    story.fail("b", Cause::BuilderQuestion);
    assert!(story.retry("c").unwrap_err().contains("it needs a"));
    story.retry("a").unwrap();
    assert_eq!(story.standing("c"), "pending: waits for a");
    assert!(story.standing("d").starts_with("blocked"));

    story.wait(5);
    story.merge("a");
    assert_eq!(story.building(), ["other", "c"]);
    assert!(story.retry("a").unwrap_err().contains("it has merged"));
}
