//! Expiry, fences and grace. A lease period is 15 s.

use agb_model::{Outcome, Timestamp, ToAgent};

use crate::tests::fixtures::{agent, commit, secs};
use crate::tests::story::{Granted, Story};
use crate::{Effect, LeaseChange};

/// `mini` was building `a`, and has been silent for a lease period.
fn expired() -> (Story, Granted) {
    let (mut story, _) = Story::running(1, &["a"]);
    story.silence("mini");
    story.wait(15);
    let old = story.granted("a");
    (story, old)
}

#[test]
fn heartbeats_alone_keep_a_lease() {
    let (mut story, _) = Story::running(1, &["a"]);
    story.wait(3 * 15);
    assert_eq!(story.standing("a"), "building: attempt 1, round 1 on mini");
}

#[test]
fn a_silent_agents_ticket_goes_to_another_from_its_checkpoint_with_no_strike() {
    let (mut story, _) = Story::running(1, &["a"]);
    story.join("spare", 1);
    story.report(&mut story.granted("a"), |progress| progress.checkpoint = Some(commit("half")));
    story.silence("mini");
    story.wait(14);
    assert_eq!(story.granted("a").agent, agent("mini"));

    story.wait(1);
    let second = story.granted("a");
    assert_eq!((&second.agent, &second.build().start), (&agent("spare"), &Some(commit("half"))));
    assert_eq!(story.ticket("a").strikes(), 0);
    assert_eq!(story.hang_ups, [agent("mini")]);
    let changes: Vec<_> = story.events.iter().map(|event| event.change).collect();
    assert_eq!(changes, [LeaseChange::Granted, LeaseChange::Expired, LeaseChange::Granted]);
}

#[test]
fn a_thawed_agent_hands_in_its_work_and_cost_and_publishes_nothing() {
    let (mut story, mut old) = expired();
    story.join("spare", 1);
    assert!(story.rejoin("mini", &[&old]).is_empty());

    story.report(&mut old, |progress| {
        progress.calls_ended = 1;
        progress.usage.cost = agb_model::Usd(900);
        progress.checkpoint = Some(commit("stale"));
    });
    story.finish(&old, Outcome::Candidate(commit("stale")));
    assert!(story.inbox("mini").contains(&ToAgent::Acknowledge(old.task)));
    assert_eq!(story.standing("a"), "building: attempt 2, round 1 on spare");
    assert_eq!(story.effects(), []);

    let ticket = story.ticket("a");
    assert_eq!((&ticket.start, &ticket.last_work), (&None, &Some(commit("stale"))));
    assert_eq!(ticket.usage.cost, agb_model::Usd(900));
}

#[test]
fn an_agent_that_returns_first_is_adopted_and_only_its_new_fence_counts() {
    let (mut story, mut old) = expired();
    let fence = story.rejoin("mini", &[&old])[&old.task];
    assert!(fence > old.fence);

    story.report(&mut old, |progress| progress.checkpoint = Some(commit("work")));
    story.finish(&old, Outcome::Candidate(commit("work")));
    assert!(!story.inbox("mini").contains(&ToAgent::Acknowledge(old.task)));
    assert_eq!((story.effects(), &story.ticket("a").start), (vec![], &None));

    story.finish(&Granted { fence, ..old }, Outcome::Candidate(commit("work")));
    assert_eq!(story.effects(), [Effect::Compose { candidate: commit("work") }]);
    assert_eq!(story.ticket("a").attempts, 1);
}

#[test]
fn an_agent_cannot_speak_for_anothers_lease() {
    let (mut story, _) = Story::running(1, &["a"]);
    story.join("spare", 1);
    let borrowed = Granted { agent: agent("spare"), ..story.granted("a") };
    story.finish(&borrowed, Outcome::Candidate(commit("work")));
    assert_eq!(story.standing("a"), "building: attempt 1, round 1 on mini");
}

#[test]
fn five_lost_leases_fail_a_ticket_across_restarts() {
    let (mut story, _) = Story::running(1, &["a"]);
    for _ in 0..5 {
        assert_eq!(story.building(), ["a"]);
        story.restart(1);
        story.rejoin("mini", &[]);
    }
    assert_eq!(story.standing("a"), "failed: agent mini came back without the task");
    assert_eq!((story.ticket("a").attempts, story.ticket("a").strikes()), (5, 0));
}

#[test]
fn an_adopted_lease_was_not_lost() {
    let (mut story, old) = expired();
    for _ in 0..6 {
        assert!(story.rejoin("mini", &[&old]).contains_key(&old.task));
        story.silence("mini");
        story.wait(15);
    }
}

#[test]
fn a_restart_a_sleep_or_a_clock_set_back_gives_agents_a_full_period() {
    let gaps: [fn(&mut Story); 3] = [
        |story| story.restart(3600),
        |story| story.driver.now = story.driver.now + secs(3600),
        |story| story.driver.now = Timestamp(story.driver.now.0 - 3_600_000),
    ];
    for gap in gaps {
        let (mut story, _) = Story::running(1, &["a"]);
        story.silence("mini");
        story.wait(14);
        gap(&mut story);
        story.step(|_| {});
        story.wait(14);
        assert_eq!(story.building(), ["a"]);
        story.wait(1);
        assert!(story.building().is_empty());
    }
}
