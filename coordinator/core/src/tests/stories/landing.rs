//! From a candidate to the base.

use agb_model::{Cause, Check, Commit, Machine, Outcome, RunId, Work};

use crate::tests::fixtures::{agent, commit, composition, gates, machine, secs, tree};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, plan, stopped};
use crate::{Effect, EffectResult, RunState};

/// The one ticket, `a`, has a candidate that waits to be composed.
fn built() -> (Story, RunId, Commit) {
    let (mut story, run) = Story::running(1, &["a"]);
    let candidate = story.succeed("a");
    (story, run, candidate)
}

/// The one ticket has passed its check, and its delivery has been handed out.
fn checked() -> (Story, RunId, Commit) {
    let (mut story, run, candidate) = built();
    story.compose("base");
    story.pass_check("a");
    (story, run, candidate)
}

fn conflict() -> EffectResult {
    EffectResult::Conflict(vec!["src/lib.rs".to_owned()])
}

fn dirty() -> EffectResult {
    EffectResult::Obstructed("notes.txt has uncommitted changes".to_owned())
}

#[test]
fn the_commit_that_was_checked_is_delivered_and_one_lands_at_a_time() {
    let (mut story, _) = Story::running(2, &["a", "b"]);
    story.succeed("a");
    let second = story.succeed("b");
    let composition = story.compose("base");
    let check = Check {
        commit: composition.commit.clone(),
        base: composition.onto.clone(),
        batch: Vec::new(),
    };
    assert_eq!((story.granted("a").work, story.effects()), (Work::Check(check), vec![]));

    story.pass_check("a");
    assert_eq!(story.effects(), [Effect::Deliver(composition)]);
    story.deliver();
    assert_eq!(story.effects(), [Effect::Compose { candidate: second }]);
}

#[test]
fn a_moved_base_is_integrated_and_checked_again() {
    let (mut story, run, _) = checked();
    story.answer(EffectResult::BaseMoved);
    let moved = story.compose("moved");
    assert_eq!(story.effects(), []);
    story.pass_check("a");
    assert_eq!(story.effects(), [Effect::Deliver(moved)]);
    story.deliver();
    assert_eq!((story.state(&run), story.ticket("a").attempts), (RunState::Finished, 1));
}

#[test]
fn a_base_that_never_holds_still_stops_the_run() {
    let (mut story, run, _) = checked();
    for turn in 0..10 {
        story.answer(EffectResult::BaseMoved);
        story.compose(&format!("base {turn}"));
        story.pass_check("a");
    }
    story.answer(EffectResult::BaseMoved);
    let reason = "could not land a in 10 tries: main moved during its integration";
    assert_eq!(story.state(&run), stopped(reason));
}

#[test]
fn a_tree_that_has_passed_is_not_checked_again_even_after_a_restart() {
    let (mut story, _, _) = checked();
    story.answer(EffectResult::BaseMoved);
    story.restart(1);
    let again = story.compose("base");
    story.rejoin("mini", &[]);
    assert_eq!(story.effects(), [Effect::Deliver(again)]);
}

#[test]
fn a_pass_does_not_count_on_another_base_whose_failures_may_be_fewer() {
    let (mut story, _, candidate) = checked();
    story.answer(EffectResult::BaseMoved);
    let same_tree = composition(&candidate, &commit("mended"), &tree("base"));
    story.answer(EffectResult::Composed(same_tree, Vec::new()));
    assert_eq!(story.standing("a"), "merging: being tested on top of the base, on mini");
}

#[test]
fn a_pass_counts_only_on_its_kind_of_machine() {
    for (kind, counts) in
        [(["linux", "x86_64"], true), (["linux", "aarch64"], false), (["macos", "x86_64"], false)]
    {
        let (mut story, _, _) = checked();
        story.answer(EffectResult::BaseMoved);
        story.restart(1);
        let tags = kind.map(|tag| tag.parse().unwrap()).into();
        story.connect("other", Machine { tags, ..machine(1, &["claude"]) }, &[]);
        story.compose("base");
        assert_eq!(story.effects().len(), usize::from(counts), "{kind:?}");
        assert_eq!(story.granted("a").agent == agent("other"), !counts, "{kind:?}");
    }
}

#[test]
fn a_pass_does_not_count_for_other_gates() {
    let (mut story, run, _) = checked();
    story.answer(dirty());
    story.stop(&run);
    let mut stricter = plan(&["a"]);
    stricter.spec.gates = gates("make test lint");
    story.submit(stricter);
    story.compose("base");
    assert_eq!(story.standing("a"), "merging: being tested on top of the base, on mini");
}

#[test]
fn a_conflict_or_a_failed_integration_goes_to_quarantine_and_back_to_the_builder() {
    for cause in [Cause::Conflict, Cause::IntegrationFailed] {
        let (mut story, _, candidate) = built();
        if cause == Cause::Conflict {
            story.answer(conflict());
        } else {
            story.compose("base");
            story.fail("a", Cause::GateFailed);
        }
        assert_eq!(story.effects(), [Effect::Quarantine { candidate: candidate.clone() }]);
        let fix = story.granted("a").build().clone();
        assert_eq!((fix.start, fix.feedback.unwrap().cause), (Some(candidate), cause));
        assert_eq!(story.ticket("a").strikes(), 0);

        story.answer(EffectResult::Quarantined);
        story.merge("a");
    }
}

#[test]
fn a_candidate_that_keeps_coming_back_is_struck_out() {
    let (mut story, run) = Story::running(1, &["a"]);
    for strikes in [0, 0, 0, 1, 1, 1, 1, 2] {
        story.succeed("a");
        story.answer(conflict());
        assert_eq!((story.ticket("a").strikes(), story.state(&run)), (strikes, RunState::Running));
        story.answer(EffectResult::Quarantined);
    }
    assert_eq!(story.standing("a"), "failed: conflicts with main in src/lib.rs");
    assert_eq!(story.state(&run), RunState::Finished);
}

#[test]
fn a_check_with_no_verdict_is_neither_a_pass_nor_the_tickets_fault() {
    let (mut story, _, _) = built();
    story.compose("base");
    story.fail("a", Cause::Machine);
    assert_eq!(story.effects(), []);
    story.wait(1);
    story.pass_check("a");
    story.deliver();
    assert_eq!(story.ticket("a").attempts, 1);
}

#[test]
fn an_expired_check_is_adopted() {
    let (mut story, _, _) = built();
    story.compose("base");
    let check = story.granted("a");
    story.silence("mini");
    story.wait(15);
    assert!(story.rejoin("mini", &[&check])[&check.task] > check.fence);
}

#[test]
fn a_check_from_before_the_gates_changed_is_not_adopted() {
    let (mut story, _, candidate) = built();
    story.compose("base");
    let old = story.granted("a");
    story.silence("mini");
    story.wait(15);
    story.join("spare", 1);
    story.pass_check("a");
    story.deliver();

    // The owner throws the work away, and the same commit comes up for other gates.
    let mut stricter = plan(&["a"]);
    stricter.spec.gates = gates("make test lint");
    story.submit(stricter);
    story.finish(&story.granted("a"), Outcome::Candidate(candidate));
    story.step(|core| core.disconnect(&agent("spare")));
    story.compose("base");
    assert!(story.rejoin("mini", &[&old]).is_empty());
}

#[test]
fn an_obstructed_landing_goes_on_when_the_checkout_is_clean() {
    let (mut story, run, _) = checked();
    story.answer(dirty());
    assert_eq!(story.standing("a"), "merging: cannot land yet: notes.txt has uncommitted changes");
    story.wait(1);
    story.deliver();
    assert_eq!(story.state(&run), RunState::Finished);
}

#[test]
fn an_obstruction_stops_the_run_after_the_landing_timeout_and_keeps_the_candidate() {
    let mut story = Story::new("");
    story.join("mini", 1);
    let mut impatient = plan(&["a"]);
    impatient.spec.policy.landing_timeout = secs(30);
    let run = story.submit(impatient);
    let candidate = story.succeed("a");
    story.compose("base");
    story.pass_check("a");
    for _ in 0..30 {
        story.answer(dirty());
        story.wait(1);
    }
    assert_eq!(story.state(&run), RunState::Running);
    story.answer(dirty());
    assert_eq!(story.state(&run), stopped("could not land a: notes.txt has uncommitted changes"));

    story.submit(plan(&["a"]));
    assert_eq!(story.effects(), [Effect::Compose { candidate }]);
}

#[test]
fn a_failed_effect_waits_as_long_as_the_forge_asks() {
    let (mut story, _, _) = checked();
    let reason = "rate limited".to_owned();
    story.answer(EffectResult::Failed { reason, retry_after: Some(secs(20)) });
    story.wait(19);
    assert_eq!(story.effects(), []);
    story.wait(1);
    story.deliver();
}

#[test]
fn a_refused_delivery_fails_the_ticket() {
    let (mut story, _, _) = checked();
    story.answer(EffectResult::Refused("the branch is protected".to_owned()));
    assert_eq!(story.standing("a"), "failed: the branch is protected");
}

#[test]
fn a_crash_repeats_the_same_delivery() {
    let (mut story, run, _) = checked();
    let intent = story.effects();
    story.restart(1);
    assert_eq!(story.effects(), intent);
    story.deliver();
    story.restart(1);
    assert_eq!((story.effects(), story.state(&run)), (vec![], RunState::Finished));
}

#[test]
fn an_effect_that_ends_with_no_result_starts_its_landing_over() {
    let (mut story, _, candidate) = built();
    story.answer(None);
    assert_eq!(story.effects(), [Effect::Compose { candidate }]);
}
