//! Submitting a run again.

use agb_model::{Cause, Outcome};

use crate::tests::fixtures::{commit, failed};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, plan};
use crate::{Delivery, Effect, Refusal, RunState, Submission};

/// A plan whose first ticket is in the base.
fn plan_after_first(entries: &[&str]) -> Submission {
    let mut plan = plan(entries);
    let merged = Delivery::Merged { commit: commit("merged") };
    plan.delivered.insert(plan.tickets[0].id.clone(), merged);
    plan
}

fn edited(mut plan: Submission) -> Submission {
    plan.tickets[0].brief.body = "Now with details.".to_owned();
    plan
}

#[test]
fn merged_tickets_are_skipped_and_failed_ones_get_fresh_strikes() {
    let entries = ["a", "b needs a", "c needs b"];
    let (mut story, run) = Story::running(2, &entries);
    story.merge("a");
    story.fail("b", Cause::GateFailed);
    story.fail("b", Cause::GateFailed);

    assert_eq!(story.submit(plan_after_first(&entries)), run);
    assert_eq!(story.building(), ["b"]);
    assert_eq!(story.standing("c"), "pending: waits for b");
    story.fail("b", Cause::GateFailed);
    story.merge("b");
    story.merge("c");
    assert_eq!((story.state(&run), story.ticket("a").attempts), (RunState::Finished, 1));
}

#[test]
fn the_base_decides_what_is_merged_and_not_the_store() {
    let mut story = Story::new("");
    story.join("mini", 2);
    story.submit(plan_after_first(&["a", "b needs a"]));
    assert_eq!(story.building(), ["b"]);
    story.merge("b");

    let again = story.step(|core| core.submit(plan_after_first(&["a", "b needs a"]))).unwrap();
    let remark = "built before, but that work is no longer there, so building again: b";
    assert_eq!(again.remarks, [remark]);
    assert_eq!(story.building(), ["b"]);
}

#[test]
fn a_stopped_ticket_keeps_its_strikes_and_its_checkpoint() {
    let (mut story, run) = Story::running(1, &["a"]);
    story.fail("a", Cause::GateFailed);
    story.report(&mut story.granted("a"), |progress| progress.checkpoint = Some(commit("half")));
    story.stop(&run);

    story.submit(plan(&["a"]));
    assert_eq!(story.granted("a").build().start, Some(commit("half")));
    assert_eq!(story.ticket("a").strikes(), 1);
}

#[test]
fn fewer_strikes_in_the_new_policy_fail_nothing_without_a_new_strike() {
    let (mut story, run) = Story::running(1, &["a"]);
    story.fail("a", Cause::GateFailed);
    story.stop(&run);

    let mut stricter = plan(&["a"]);
    stricter.spec.policy.strikes = 1;
    story.submit(stricter);
    story.stop(&run);
    assert_eq!(story.standing("a"), "pending: its run has stopped: interrupted");
}

#[test]
fn a_candidate_lands_after_a_resume_with_no_new_build() {
    let (mut story, run) = Story::running(1, &["a"]);
    let candidate = story.succeed("a");
    story.stop(&run);
    story.submit(plan(&["a"]));
    assert_eq!(story.effects(), [Effect::Compose { candidate }]);
}

#[test]
fn a_candidate_waits_for_a_predecessor_that_it_has_gained() {
    let (mut story, run) = Story::running(1, &["a"]);
    let candidate = story.succeed("a");
    story.stop(&run);
    story.submit(plan(&["a needs new", "new"]));
    assert_eq!(story.standing("a"), "pending: waits for new");
    story.merge("new");
    assert_eq!(story.granted("a").build().start, Some(candidate));
}

#[test]
fn an_edited_ticket_starts_afresh() {
    let (mut story, run) = Story::running(1, &["a"]);
    story.fail("a", Cause::GateFailed);
    story.succeed("a");
    story.stop(&run);

    story.submit(edited(plan(&["a"])));
    let build = story.granted("a").build().clone();
    assert_eq!(build.clump[0].body, "Now with details.");
    assert_eq!((build.start, build.feedback, story.ticket("a").strikes()), (None, None, 0));
}

#[test]
fn an_edit_to_a_merged_ticket_is_pointed_out_and_not_built() {
    let (mut story, run) = Story::running(1, &["a"]);
    story.merge("a");
    let again = story.step(|core| core.submit(edited(plan_after_first(&["a"])))).unwrap();
    assert_eq!(again.remarks, ["edited since being built, and skipped all the same: a"]);
    assert_eq!((story.state(&run), story.ticket("a").attempts), (RunState::Finished, 1));
}

#[test]
fn a_build_of_the_old_text_is_not_adopted_for_an_edited_ticket() {
    let (mut story, _) = Story::running(1, &["a"]);
    for _ in 0..4 {
        story.fail("a", Cause::CallTimedOut);
    }
    let old = story.granted("a");
    story.silence("mini");
    story.wait(15);
    assert_eq!(story.standing("a"), "failed: agent mini fell silent");

    story.submit(edited(plan(&["a"])));
    assert!(story.rejoin("mini", &[&old]).is_empty());
    assert_eq!(story.granted("a").build().clump[0].body, "Now with details.");
}

#[test]
fn a_dropped_ticket_is_forgotten_while_its_lease_lingers() {
    let (mut story, run) = Story::running(2, &["gone", "lost", "kept"]);
    let mut gone = story.granted("gone");
    let id = story.ticket("gone").id.clone();
    story.stop(&run);
    story.submit(plan(&["kept"]));
    story.restart(1);
    story.rejoin("mini", &[&gone, &story.granted("kept")]);

    story.report(&mut gone, |progress| {
        progress.calls_asked = 2;
        progress.calls_ended = 1;
    });
    story.finish(&gone, failed(Cause::Revoked, Some(commit("rescued"))));
    story.finish(&gone, Outcome::Candidate(commit("late")));
    assert_eq!(story.core().tickets().count(), 1);
    assert_eq!(story.core().fleet.leases().iter().len(), 1);

    let refusal = story.step(|core| core.cancel_ticket(&id)).unwrap_err();
    assert_eq!(refusal.to_string(), "ticket gone cannot be cancelled: it is no longer in any run");
    assert_eq!(story.core().standing(&id).reason, "no longer in any run");
}

#[test]
fn a_running_run_is_followed_and_a_stopping_one_is_refused() {
    let (mut story, run) = Story::running(2, &["a"]);
    assert_eq!(story.submit(plan(&["a", "b"])), run);
    assert_eq!(story.building(), ["a"]);

    story.step(|core| core.stop_run(&run, "interrupted"));
    assert_eq!(story.step(|core| core.submit(plan(&["a"]))), Err(Refusal::Busy));
}
