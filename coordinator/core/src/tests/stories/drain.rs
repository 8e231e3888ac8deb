//! Draining, pausing, stopping and cancelling.

use agb_model::{Cause, ToAgent};

use crate::tests::fixtures::{self, agent, commit, drain, failed, secs};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, plan, stopped};
use crate::{Mode, Refusal, RunState};

const DRAINED: &str = "the pool was drained";

#[test]
fn a_drain_rescues_work_with_no_strike_and_leaves_the_pool_active() {
    let (mut story, run) = Story::running(1, &["a", "b"]);
    let a = story.granted("a");
    assert_eq!(story.step(|core| core.drain(&drain(None, Some(secs(5)), false))), Ok(1));
    assert!(story.inbox("mini").contains(&ToAgent::Revoke(a.task)));
    let other = fixtures::plan("other.json", &["x"]);
    assert_eq!(story.step(|core| core.submit(other)), Err(Refusal::Busy));

    story.finish(&a, failed(Cause::Revoked, Some(commit("rescued"))));
    assert_eq!(story.core().mode(None), Some(Mode::Active));
    assert_eq!(story.state(&run), stopped(DRAINED));
    let ticket = story.ticket("a");
    assert_eq!((ticket.strikes(), &ticket.last_work), (0, &Some(commit("rescued"))));
    story.submit(plan(&["a", "b"]));
    assert_eq!(story.building(), ["a"]);
}

#[test]
fn a_drain_waits_no_longer_than_its_grace_and_survives_a_restart() {
    let (mut story, run) = Story::running(1, &["a"]);
    let a = story.granted("a");
    story.step(|core| core.drain(&drain(None, Some(secs(5)), false))).unwrap();
    story.restart(0);
    story.wait(4);
    assert_eq!(story.core().mode(None), Some(Mode::Draining { hold: false }));
    story.wait(1);
    assert_eq!(
        (story.core().mode(None), story.state(&run)),
        (Some(Mode::Active), stopped(DRAINED))
    );

    story.submit(plan(&["a"]));
    assert!(story.rejoin("mini", &[&a]).is_empty(), "a drained task is not adopted");
}

#[test]
fn a_drain_that_waits_lets_running_work_land_and_starts_no_more() {
    let (mut story, run) = Story::running(1, &["a", "b"]);
    story.step(|core| core.drain(&drain(None, None, false))).unwrap();
    story.wait(60);
    story.merge("a");
    assert_eq!((story.state(&run), story.ticket("b").attempts), (stopped(DRAINED), 0));
    assert_eq!(story.core().mode(None), Some(Mode::Active));
}

#[test]
fn a_drain_that_holds_stays_paused_until_it_is_resumed() {
    let mut story = Story::new("");
    story.join("mini", 1);
    story.step(|core| core.drain(&drain(None, Some(secs(5)), true))).unwrap();
    story.submit(plan(&["a"]));
    assert_eq!(story.standing("a"), "pending: the pool is paused until `agbctl pool resume`");
    story.step(|core| core.resume(None)).unwrap();
    assert_eq!(story.building(), ["a"]);
}

#[test]
fn draining_one_agent_moves_its_work_and_stops_no_run() {
    let (mut story, run) = Story::running(1, &["a"]);
    story.join("spare", 1);
    story.step(|core| core.drain(&drain(Some("mini"), Some(secs(5)), false))).unwrap();
    story.fail("a", Cause::Revoked);
    assert_eq!(story.standing("a"), "building: attempt 2, round 1 on spare");
    assert_eq!(story.core().mode(Some(&agent("mini"))), Some(Mode::Active));
    assert_eq!(story.state(&run), RunState::Running);

    let unknown = story.step(|core| core.drain(&drain(Some("nobody"), None, false)));
    assert_eq!(unknown, Err(Refusal::UnknownAgent(agent("nobody"))));
}

#[test]
fn a_paused_pool_lands_what_is_under_way() {
    let (mut story, run) = Story::running(1, &["a", "b"]);
    story.step(|core| core.pause(None)).unwrap();
    story.merge("a");
    assert_eq!((story.state(&run), story.ticket("b").attempts), (RunState::Running, 0));
    story.step(|core| core.resume(None)).unwrap();
    assert_eq!(story.building(), ["b"]);
}

#[test]
fn cancelling_blocks_successors_and_frees_the_slot_when_the_build_has_stopped() {
    let (mut story, _) = Story::running(1, &["a", "b needs a", "other"]);
    story.cancel("a").unwrap();
    assert_eq!(story.standing("b"), "blocked: blocked by failed predecessor");
    assert_eq!(story.building(), ["a"]);

    story.succeed("a");
    assert_eq!((story.building(), story.effects()), (vec!["other".to_owned()], vec![]));
    let refusal = "ticket a cannot be cancelled: it is already cancelled";
    assert_eq!(story.cancel("a").unwrap_err(), refusal);
}

#[test]
fn a_ticket_that_is_cancelled_during_its_check_does_not_land() {
    let (mut story, run) = Story::running(1, &["a"]);
    story.succeed("a");
    story.compose("base");
    story.cancel("a").unwrap();
    story.pass_check("a");
    assert_eq!((story.effects(), story.state(&run)), (vec![], RunState::Finished));
}

#[test]
fn a_delivery_under_way_is_neither_cancelled_nor_cut_short() {
    let (mut story, run) = Story::running(1, &["a", "b needs a"]);
    story.succeed("a");
    story.compose("base");
    story.pass_check("a");
    let refusal = "ticket a cannot be cancelled: it is landing at this moment";
    assert_eq!(story.cancel("a").unwrap_err(), refusal);

    story.stop(&run);
    assert!(!story.state(&run).has_ended());
    story.deliver();
    assert_eq!(
        (story.state(&run), story.core().counts(&run).delivered),
        (stopped("interrupted"), 1)
    );
}

#[test]
fn what_was_paused_is_still_paused_after_a_drain() {
    for name in [None, Some("mini")] {
        let (mut story, _) = Story::running(1, &["a"]);
        let a = story.granted("a");
        let whom = name.map(agent);
        story.step(|core| core.pause(whom.as_ref())).unwrap();
        story.step(|core| core.drain(&drain(name, Some(secs(5)), false))).unwrap();
        story.finish(&a, failed(Cause::Revoked, None));
        assert_eq!(story.core().mode(whom.as_ref()), Some(Mode::Paused));
    }
}
