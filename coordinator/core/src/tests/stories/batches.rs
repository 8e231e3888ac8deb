//! Candidates that are checked together.

use agb_model::{Cause, Work};

use crate::tests::fixtures::{commit, composition, tree};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, plan};
use crate::{Delivery, Effect, EffectResult};

fn names(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("t{number}")).collect()
}

/// Sets up tickets that became candidates while another was landing, and now wait to be composed.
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

/// Lands all that can land, where any tree with `bad` in it fails. Returns the checks, and the
/// moves of the base.
fn land_all(story: &mut Story, bad: &str) -> (u32, u32) {
    let mut checks = 0;
    let mut moves = 0;
    let mut red = Vec::new();
    let landing = |story: &Story| story.core().merge.landings().iter().next().cloned();
    while let Some(landing) = landing(story) {
        let lead = landing.lead.ticket.short();
        match (story.effects().first(), story.granted(&lead).work) {
            (Some(Effect::Compose { .. }), _) => {
                let below =
                    landing.entries().take_while(|entry| entry.ticket.short() != bad).count();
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
        matches!(&story.effects()[..], [Effect::Deliver(target)] if (&target.onto, &target.commit) == (&layers[0].onto, &layers[2].commit))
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
        names(4)
            .iter()
            .all(|name| story.ticket(name).has_merged() && story.ticket(name).attempts == 1)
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
        names(3).iter().map(|name| story.ticket(name).has_merged()).collect::<Vec<_>>(),
        [true, true, false]
    );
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
