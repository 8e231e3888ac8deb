//! Candidates that are checked together.

use agb_model::{Cause, Merge, Source, Work};

use crate::tests::fixtures::{commit, composition, tree};
use crate::tests::story::{Story, merged, plan};
use crate::{Delivery, Effect, EffectResult};

fn names(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("t{number}")).collect()
}

/// These have become candidates while another was landing, and now wait to be composed.
fn waiting(names: &[String], max_batch: u32) -> Story {
    let all: Vec<_> = ["first"].into_iter().chain(names.iter().map(String::as_str)).collect();
    let mut story = Story::new(
        "guards = { max_agent_processes = 99, job_memory_gb = 0.01 }\npools.claude.cap = 99",
    );
    story.join("mini", 99);
    let mut plan = plan(&all);
    plan.spec.policy.max_batch = max_batch;
    story.submit(plan);
    all.iter().for_each(|name| _ = story.succeed(name));
    story.land("first");
    story
}

/// Lands all that can land, where any tree with `bad` in it fails. Returns the checks, and the moves
/// of the base.
fn land_all(story: &mut Story, bad: &str) -> (u32, u32) {
    let (mut checks, mut moves, mut red) = (0, 0, Vec::new());
    let landing = |story: &Story| story.core().landings.iter().next().cloned();
    while let Some(landing) = landing(story) {
        let lead = landing.lead.ticket.short();
        match (story.effects().first(), story.granted(&lead).work) {
            (Some(Effect::Compose { .. }), _) => {
                let below = landing.entrants().take_while(|it| it.ticket.short() != bad).count();
                red = story.batch(&format!("base {moves}")).split_off(below);
            }
            (Some(Effect::Quarantine { .. }), _) => story.answer(EffectResult::Quarantined),
            (Some(_), _) => {
                story.deliver();
                moves += 1;
            }
            (None, Work::Check(check)) => {
                checks += 1;
                match red.iter().any(|layer| layer.commit == check.commit) {
                    true => story.fail(&lead, Cause::GateFailed),
                    false => story.pass_check(&lead),
                }
            }
            (None, work) => panic!("{work:?}"),
        }
    }
    (checks, moves)
}

#[test]
fn one_check_and_one_move_land_a_batch_as_a_commit_for_each_ticket() {
    let mut story = waiting(&names(3), 32);
    let layers = story.batch("base");
    assert_eq!(
        story.standing("t2"),
        "merging: being tested on top of the base in a batch of 3, on mini"
    );
    assert!(
        matches!(story.granted("t0").work, Work::Check(it) if it.batch == names(3) && (&it.base, &it.commit) == (&layers[0].onto, &layers[2].commit))
    );
    story.pass_check("t0");
    story.restart(1);
    assert!(
        matches!(&story.effects()[..], [Effect::Deliver(it)] if (&it.onto, &it.commit) == (&layers[0].onto, &layers[2].commit))
    );
    story.deliver();
    for (name, layer) in names(3).iter().zip(layers) {
        assert_eq!(story.ticket(name).delivery(), Some(&Delivery::Merged { commit: layer.commit }));
    }
}

#[test]
fn a_batch_is_no_larger_than_its_setting() {
    for (max_batch, batches) in [(1, 5), (2, 3), (5, 1)] {
        assert_eq!(land_all(&mut waiting(&names(5), max_batch), ""), (batches, batches));
    }
}

#[test]
fn wherever_a_bad_candidate_is_the_others_land_at_no_cost_to_them() {
    let names = names(16);
    for bad in &names {
        let mut story = waiting(&names, 32);
        let (checks, moves) = land_all(&mut story, bad);
        assert!(checks <= 7 && moves <= 2, "{bad} took {checks} checks and {moves} moves");
        for name in names.iter().filter(|name| *name != bad) {
            assert!(story.ticket(name).has_merged() && story.ticket(name).attempts == 1, "{name}");
        }
        assert_eq!(
            story.granted(bad).build().feedback.as_ref().unwrap().cause,
            Cause::IntegrationFailed
        );
    }
}

#[test]
fn a_flake_in_a_batch_blames_nobody() {
    let mut story = waiting(&names(4), 32);
    story.batch("base");
    story.fail("t0", Cause::GateFailed);
    land_all(&mut story, "");
    assert!(
        names(4).iter().all(|it| story.ticket(it).has_merged() && story.ticket(it).attempts == 1)
    );
}

#[test]
fn a_rider_that_does_not_fit_waits_and_one_that_is_cancelled_is_left_out() {
    let mut story = waiting(&names(3), 32);
    let bottom = composition(&commit(("t0", 1u32)), &commit("base"), &tree("base"));
    let top = composition(&commit(("t2", 1u32)), &bottom.commit, &bottom.tree);
    story.answer(EffectResult::Composed(bottom, vec![None, Some(top)]));
    assert_eq!(story.standing("t1"), "merging: lands after t0");

    story.cancel("t2").unwrap();
    story.fail("t0", Cause::Revoked);
    assert_eq!(land_all(&mut story, ""), (1, 1));
    assert_eq!(
        names(3).iter().map(|it| story.ticket(it).has_merged()).collect::<Vec<_>>(),
        [true, true, false]
    );
}

/// Three pull requests have just been approved.
fn approved(has_queue: bool) -> Story {
    let (mut story, _) = Story::burning(3, Merge::Approved, &["1", "2", "3"]);
    (1..=3).for_each(|number| story.open_pull(number));
    for number in 1..=3 {
        let sight = story.tracker.issue(number).sight.as_mut().unwrap();
        sight.reviews = vec![crate::tests::fixtures::review(number, &sight.head, true)];
        sight.has_queue = has_queue;
    }
    story.scan();
    story
}

/// They have passed their check together.
fn checked() -> Story {
    let mut story = approved(false);
    assert_eq!(story.batch("moved").len(), 3);
    story.pass_check("1");
    story
}

/// And the first has merged.
fn merging() -> Story {
    let mut story = checked();
    story.merge_pull(|it| merged(crate::Composition { commit: commit("squashed"), ..it }));
    story
}

#[test]
fn a_forge_that_would_stop_a_batch_after_its_lead_is_given_none() {
    assert_eq!(approved(true).batch("moved").len(), 1);
    let mut story = checked();
    story.answer(EffectResult::Behind);
    assert_eq!(story.batch("moved").len(), 1);
}

#[test]
fn an_audit_excuses_only_what_failed_before_the_batch_and_is_owed_until_its_verdict() {
    let mut story = merging();
    story.merge_pull(merged);
    story.answer(EffectResult::Refused("405".to_owned()));
    assert!(matches!(story.granted("2").work, Work::Check(it) if it.base == commit("moved")));

    let run = story.core().runs().next().unwrap().id.clone();
    story.stop(&run);
    story.fail("2", Cause::Revoked);
    story.submit(crate::tests::fixtures::issues(Source::Burn, &["4"]));
    story.fail("2", Cause::GateFailed);
    assert!(story.alarms[0].contains("has not passed its check"), "{:?}", story.alarms);
}

#[test]
fn a_tip_that_owes_an_audit_is_no_excuse_for_the_next_merge() {
    let mut story = merging();
    story.answer(EffectResult::BaseMoved);
    story.batch("elsewhere");
    assert!(matches!(story.granted("2").work, Work::Check(it) if it.base == commit("moved")));
}

#[test]
fn a_merge_whose_reply_is_lost_leaves_its_batch_going_on() {
    let mut story = checked();
    story.merge_pull(|_| EffectResult::Failed { reason: "502".to_owned(), retry_after: None });
    story.scan();
    story.wait(30);
    story.merge_pull(merged);
    assert!(matches!(&story.effects()[..], [Effect::Merge { number: 102, .. }]));
}

#[test]
fn a_merge_whose_reply_is_lost_as_its_run_stops_is_audited_by_the_next() {
    let mut story = checked();
    let [Effect::Merge { composition, .. }] = &story.effects()[..] else { panic!("no merge") };
    let run = story.core().runs().next().unwrap().id.clone();
    story.stop(&run);
    story.merge_pull(|_| EffectResult::Failed { reason: "502".to_owned(), retry_after: None });
    story.restart(1);
    story.rejoin("mini", &[]);
    story.submit(crate::tests::fixtures::issues(Source::Burn, &["4"]));
    story.scan();
    assert!(matches!(story.granted("1").work, Work::Check(it) if it.commit == composition.commit));
}

#[test]
fn a_rider_is_not_stalled_while_its_batch_is_heard_of() {
    let mut story = waiting(&names(2), 32);
    story.batch("base");
    let task = story.granted("t0").task;
    for _ in 0..4 {
        story.wait(600);
        story.step(|core| core.hear_of(&crate::tests::fixtures::agent("mini"), task));
    }
    assert!(!story.core().is_stalled(story.ticket("t1")));
}

#[test]
fn pull_requests_that_passed_together_merge_in_turn_with_no_further_check() {
    let mut story = merging();
    assert!(
        matches!(&story.effects()[..], [Effect::Merge { composition, .. }] if composition.onto == commit("squashed"))
    );
    story.merge_pull(merged);
    story.merge_pull(merged);
    assert!(["1", "2", "3"].iter().all(|it| story.ticket(it).has_merged()));
    assert_eq!(story.core().live_leases().count(), 0);
}

#[test]
fn a_base_that_is_left_inside_a_batch_is_checked_before_anything_else_lands() {
    let mut story = merging();
    story.answer(EffectResult::Refused("405".to_owned()));
    assert!(matches!(story.granted("1").work, Work::Check(it) if it.commit == commit("squashed")));
    story.fail("1", Cause::GateFailed);
    assert!(story.alarms[0].contains("has not passed its check"), "{:?}", story.alarms);
}
