//! One issue in two runs at once.

use agb_model::{Cause, RunId, Source};

use crate::tests::fixtures::issues;
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, stopped};
use crate::{Refusal, RunState};

/// A burn has started on issue 1, and `agbctl build 1` has joined it.
fn shared() -> (Story, RunId, RunId) {
    let mut story = Story::new("");
    story.join("mini", 2);
    story.join("spare", 2);
    let burn = story.submit(issues(Source::Burn, &["1"]));
    let single = story.submit(issues(Source::Issue(1), &["1"]));
    (story, burn, single)
}

#[test]
fn it_is_built_once_and_finishes_both() {
    let (mut story, burn, single) = shared();
    assert_eq!(story.building(), ["1"]);
    story.open_pull(1);
    story.wait(1);
    assert!(story.standing("1").starts_with("in-review: http://127.0.0.1/pulls/101"));
    assert_eq!(
        [story.state(&burn), story.state(&single)],
        [RunState::Finished, RunState::Finished]
    );
}

#[test]
fn when_one_run_stops_the_other_takes_it_over() {
    let (mut story, burn, single) = shared();
    story.stop(&burn);
    assert_eq!(story.state(&burn), stopped("interrupted"));
    assert_eq!(story.core().live_leases().map(|lease| &lease.run).collect::<Vec<_>>(), [&single]);
}

#[test]
fn the_other_run_lands_it_only_when_the_stopped_check_has_ended() {
    let (mut story, burn, _) = shared();
    story.succeed("1");
    story.compose("base");
    story.step(|core| core.stop_run(&burn, "interrupted"));
    assert_eq!(story.standing("1"), "merging: waits for its last check to stop");
    story.fail("1", Cause::Revoked);
    story.land("1");
}

#[test]
fn it_is_not_started_again_while_its_cancelled_build_still_runs() {
    let mut story = Story::new("");
    story.join("mini", 2);
    story.submit(issues(Source::Burn, &["1"]));
    story.cancel("1").unwrap();
    let single = || issues(Source::Issue(1), &["1"]);
    assert_eq!(story.step(|core| core.submit(single())), Err(Refusal::Busy));

    story.fail("1", Cause::Revoked);
    story.submit(single());
    assert_eq!(story.building(), ["1"]);
}

#[test]
fn it_does_not_wait_for_a_predecessor_that_no_run_wants_any_more() {
    let mut story = Story::new("");
    let burn = story.submit(issues(Source::Burn, &["1", "2 needs 1"]));
    story.submit(issues(Source::Issue(2), &["2"]));
    story.stop(&burn);
    story.submit(issues(Source::Burn, &["3"]));
    story.join("mini", 2);
    assert_eq!(story.building(), ["3", "2"]);
}
