//! What an agent and the coordinator agree on when the agent connects.

use agb_model::{Cause, Outcome, ToAgent};

use crate::tests::fixtures::{agent, commit, failed, hello, secs};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, plan};

#[test]
fn a_restart_loses_no_running_build() {
    let (mut story, _) = Story::running(1, &["a"]);
    let a = story.granted("a");
    story.restart(60);
    assert_eq!(story.rejoin("mini", &[&a]), [(a.task, a.fence)].into());
    story.merge("a");
    assert_eq!(story.ticket("a").attempts, 1);
}

#[test]
fn a_lease_that_the_agent_knows_nothing_of_ends_at_once() {
    let (mut story, _) = Story::running(1, &["a"]);
    assert!(story.rejoin("mini", &[]).is_empty());
    assert_eq!(story.standing("a"), "building: attempt 2, round 1 on mini");
    assert_eq!(story.core().fleet.leases().iter().len(), 1);
}

#[test]
fn a_task_that_was_cancelled_meanwhile_is_stopped() {
    for seconds_away in [0, 5, 15] {
        let (mut story, _) = Story::running(1, &["a"]);
        let a = story.granted("a");
        story.silence("mini");
        story.wait(seconds_away);
        story.cancel("a").unwrap();
        story.wait(seconds_away);

        let is_kept = story.rejoin("mini", &[&a]).contains_key(&a.task);
        assert!(!is_kept || story.inbox("mini").contains(&ToAgent::Revoke(a.task)));
        story.succeed("a");
        assert_eq!(story.standing("a"), "cancelled: cancelled");
        assert_eq!(story.core().fleet.leases().iter().len(), 0);
    }
}

#[test]
fn a_permit_that_may_have_been_lost_is_sent_again() {
    let (mut story, _) = Story::running(1, &["a"]);
    let permit = story.inbox("mini").pop().unwrap();
    assert!(matches!(permit, ToAgent::Permit { .. }));
    story.rejoin("mini", &[&story.granted("a")]);
    assert!(story.inbox("mini").contains(&permit));
}

#[test]
fn a_result_whose_acknowledgement_was_lost_counts_once() {
    let (mut story, _) = Story::running(1, &["a"]);
    let first = story.granted("a");
    story.fail("a", Cause::GateFailed);
    story.rejoin("mini", &[&first, &story.granted("a")]);
    story.finish(&first, failed(Cause::GateFailed, None));
    assert!(story.inbox("mini").contains(&ToAgent::Acknowledge(first.task)));
    assert_eq!(story.ticket("a").strikes(), 1);
}

#[test]
fn a_new_connection_gets_nothing_that_was_meant_for_the_last() {
    let (mut story, run) = Story::running(1, &["a"]);
    let a = story.granted("a");
    story.inbox("mini");
    story.step(|core| {
        core.stop_run(&run, "interrupted");
        core.connect(hello(&a.agent, [a.task]));
    });
    assert!(matches!(story.inbox("mini")[0], ToAgent::Welcome { .. }));
}

#[test]
fn an_agent_that_connects_in_the_step_of_its_expiry_is_not_hung_up_on() {
    let (mut story, _) = Story::running(1, &["a"]);
    let a = story.granted("a");
    story.silence("mini");
    story.wait(14);
    story.driver.now = story.driver.now + secs(1);
    story.step(|core| core.connect(hello(&agent("mini"), [a.task])));
    assert_eq!(story.building(), ["a"]);
    assert_eq!(story.hang_ups, []);
}

#[test]
fn a_result_from_before_the_store_was_lost_is_not_taken_for_a_new_tasks() {
    let old = Story::running(1, &["old"]).0.granted("old");
    let mut story = Story::new("");
    story.submit(plan(&["new"]));
    assert!(story.rejoin("mini", &[&old]).is_empty());
    story.finish(&old, Outcome::Candidate(commit("old work")));
    assert_eq!(story.standing("new"), "building: attempt 1, round 1 on mini");
}
