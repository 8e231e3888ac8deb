//! Stages, stalls, what a ticket needs of its owner, and what the history keeps.

use agb_model::{Cause, Merge, Stage};

use super::merging::proposed;
use crate::tests::fixtures::{agent, commit};
use crate::tests::inputs::Inputs;
use crate::tests::story::Story;
use crate::tests::tracker::ticket;
use crate::{Attention, Checks, Fact, Refusal, TimedStage};

fn is_stalled(story: &Story, name: &str) -> bool {
    story.core().is_stalled(story.ticket(name))
}

fn attention(story: &Story, name: &str) -> Option<Attention> {
    story.core().attention_for(story.ticket(name))
}

#[test]
fn a_landing_is_recorded_with_the_time_of_each_stage_and_whether_it_was_a_first_try() {
    let (mut story, _) = Story::running(1, &["tax", "cart"]);
    story.wait(7);
    story.report(&mut story.granted("tax"), |progress| progress.stage = Stage::Gating);
    story.restart(2);
    story.rejoin("mini", &[&story.granted("tax")]);
    story.merge("tax");
    story.fail("cart", Cause::EmptyDiff);
    story.merge("cart");

    let [tax, failure, cart] = &story.history[..] else { panic!("{:?}", story.history) };
    let Fact::Landed { is_first_try: true, spent, .. } = tax else { panic!("{tax:?}") };
    assert_eq!((spent[&TimedStage::Build], spent[&TimedStage::Gate]), (7000, 2000));
    assert!(matches!(failure, Fact::Failed { signature, .. } if signature == "empty-diff"));
    assert!(
        matches!(cart, Fact::Landed { is_first_try: false, spent, .. } if spent[&TimedStage::Queue] == 9000)
    );
}

#[test]
fn an_attempt_that_is_cut_off_leaves_it_a_first_try() {
    for cause in [Cause::Revoked, Cause::LeaseLost, Cause::Machine] {
        let (mut story, _) = Story::running(1, &["tax"]);
        story.fail("tax", cause);
        story.wait(5);
        story.merge("tax");
        assert_eq!(story.ticket("tax").attempts, 2);
        let landed = story.history.last().unwrap();
        assert!(matches!(landed, Fact::Landed { is_first_try: true, .. }), "{cause:?}: {landed:?}");
    }
}

#[test]
fn a_build_stalls_after_ten_quiet_minutes_and_a_merge_after_35() {
    let (mut story, _) = Story::running(1, &["tax", "cart"]);
    story.wait(500);
    let task = story.granted("tax").task;
    story.step(|core| core.hear_of(&agent("mini"), task));
    story.wait(599);
    assert!(!is_stalled(&story, "tax"));
    story.wait(1);
    assert!(is_stalled(&story, "tax") && !is_stalled(&story, "cart"));

    story.succeed("tax");
    story.wait(35 * 60 - 1);
    assert!(!is_stalled(&story, "tax"));
    story.wait(1);
    assert!(is_stalled(&story, "tax"));
    story.skip(3600);
    assert!(!is_stalled(&story, "tax"), "a coordinator that slept has heard nothing");
}

#[test]
fn a_pull_request_needs_approval_once_its_checks_are_in_and_only_of_the_head_that_was_seen() {
    let mut story = proposed(Merge::Approved);
    assert_eq!(attention(&story, "1"), None);
    story.see(1, |snapshot| snapshot.checks = Checks::Passed);
    assert_eq!(attention(&story, "1"), Some(Attention::Approval));

    let id = ticket(1).id;
    let refusal = story.step(|core| core.approve_at(&id, &commit("older"), None));
    assert_eq!(refusal, Err(Refusal::Changed("1".to_owned())));
    story.see(1, |snapshot| snapshot.obstacle = Some("it is a draft".to_owned()));
    let head = story.core().pull_of(story.ticket("1")).unwrap().head.unwrap().clone();
    let refusal = story.step(|core| core.approve_at(&id, &head, Some(&commit("older"))));
    assert_eq!(refusal, Err(Refusal::Changed("1".to_owned())));
    story.step(|core| core.approve_at(&id, &head, Some(&commit("base")))).unwrap();
    assert_eq!(attention(&story, "1"), Some(Attention::Look));
    story.see(1, |snapshot| snapshot.obstacle = None);
    assert_eq!(
        (attention(&story, "1"), story.ticket("1").stage_times.stage),
        (None, TimedStage::Merge)
    );
}

#[test]
fn a_question_needs_one_answer_and_a_failure_a_retry_while_that_is_possible() {
    let (mut story, _) = Story::running(3, &["asks", "fails", "slow"]);
    story.fail("asks", Cause::BuilderQuestion);
    (0..2).for_each(|_| story.fail("fails", Cause::BuilderBlocked));
    assert_eq!(attention(&story, "fails"), Some(Attention::Retry));
    story.merge("slow");
    assert_eq!(
        (attention(&story, "fails"), story.ticket("fails").stage_times.stage),
        (None, TimedStage::Build)
    );

    assert!(matches!(attention(&story, "asks"), Some(Attention::Answer(_))));
    let id = story.ticket("asks").id.clone();
    story.step(|core| core.answer(&id, "owner", "Yes.")).unwrap();
    assert_eq!(attention(&story, "asks"), None);
}

#[test]
fn with_parallel_dispatch_off_the_fleet_builds_one_at_a_time() {
    let (mut story, _) = Story::running(2, &["a", "b", "c", "d"]);
    story.step(|core| core.set_parallel(false));
    story.merge("a");
    assert!(story.standing("c").contains("parallel dispatch is off"));
    story.merge("b");
    assert_eq!(story.building(), ["c"]);
    story.step(|core| core.set_parallel(true));
    assert_eq!(story.building(), ["c", "d"]);
}
