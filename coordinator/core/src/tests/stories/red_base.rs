//! Gates that fail without the ticket too.

use agb_model::{Cause, Stage};

use crate::tests::fixtures::{commit, failed};
use crate::tests::story::{Story, plan, stopped};

fn meet_red_base(story: &mut Story, name: &str) {
    let mut granted = story.granted(name);
    story.report(&mut granted, |progress| progress.stage = Stage::Gating);
    story.finish(&granted, failed(Cause::BaseRed, Some(commit("good work"))));
}

#[test]
fn good_work_waits_with_no_strike_and_is_judged_again_when_the_base_moves() {
    let (mut story, _) = Story::running(3, &["early", "late", "mend"]);
    meet_red_base(&mut story, "early");
    assert_eq!(story.standing("early"), "pending: waits for the base to move: BaseRed");
    story.merge("mend");
    meet_red_base(&mut story, "late");
    for name in ["early", "late"] {
        let build = story.granted(name).build().clone();
        assert_eq!(
            (build.attempt, build.resumes_checkpoint(), story.ticket(name).strikes()),
            (2, true, 0)
        );
    }
}

#[test]
fn a_run_with_nothing_left_that_could_mend_the_base_stops_and_can_be_resumed() {
    let (mut story, run) = Story::running(1, &["a", "b needs a"]);
    let candidate = story.succeed("a");
    story.compose("red base");
    story.fail("a", Cause::BaseRed);
    assert_eq!((story.state(&run), story.effects()), (stopped("BaseRed; mend the base"), vec![]));
    story.submit(plan(&["a", "b needs a"]));
    assert_eq!(story.granted("a").build().start, Some(candidate));
}
