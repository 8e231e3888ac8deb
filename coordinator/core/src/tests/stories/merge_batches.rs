//! Pull requests that are gated side by side, and merged one by one.

use agb_model::{Cause, Commit, Merge, Source, Work};

use crate::tests::fixtures::{self, commit, review, tree};
use crate::tests::story::{Story, merged};
use crate::{Composition, Effect, EffectResult, Record};

/// Three pull requests have just been approved, and these machines have joined `mini`.
fn approved(has_queue: bool, machines: &[&str]) -> Story {
    let (mut story, _) = Story::burning(3, Merge::Approved, &["1", "2", "3"]);
    (1..=3).for_each(|number| story.open_pull(number));
    machines.iter().for_each(|name| story.join(name, 1));
    for number in 1..=3 {
        let snapshot = story.tracker.issue(number).snapshot.as_mut().unwrap();
        snapshot.reviews = vec![review(number, &snapshot.head, true)];
        snapshot.has_queue = has_queue;
    }
    story.scan();
    story
}

/// Three approved pull requests are being checked, each on a machine of its own.
fn checking() -> (Story, Vec<Composition>) {
    let mut story = approved(false, &["studio", "tower"]);
    let layers = story.batch("moved");
    (story, layers)
}

/// The number of the pull request that the forge is being asked to merge.
fn being_merged(story: &Story) -> Option<u64> {
    story.effects().iter().find_map(|effect| match effect {
        Effect::Merge { number, .. } => Some(*number),
        _ => None,
    })
}

/// The commit and the base of a ticket's latest check.
fn check_of(story: &Story, name: &str) -> (Commit, Commit) {
    let Work::Check(check) = story.granted(name).work else { panic!("{name} has no check") };
    (check.commit, check.base)
}

#[test]
fn every_layer_is_checked_at_once_and_only_the_layer_below_can_excuse_it() {
    let (story, layers) = checking();
    assert_eq!(story.core().live_leases().count(), 3);
    for (name, layer) in ["1", "2", "3"].into_iter().zip(layers) {
        assert_eq!(check_of(&story, name), (layer.commit, layer.onto));
    }
}

#[test]
fn each_merges_as_soon_as_it_and_those_below_it_have_passed() {
    let (mut story, _) = checking();
    story.pass_check("3");
    assert_eq!(being_merged(&story), None);
    story.pass_check("1");
    story.merge_pull(|layer| merged(Composition { commit: commit("squashed"), ..layer }));
    assert_eq!(being_merged(&story), None);

    story.pass_check("2");
    assert!(
        matches!(&story.effects()[..], [Effect::Merge { composition, .. }] if composition.onto == commit("squashed"))
    );
    story.merge_pull(merged);
    story.merge_pull(merged);
    assert!(["1", "2", "3"].iter().all(|name| story.ticket(name).has_merged()));
}

#[test]
fn one_machine_checks_them_from_the_bottom_while_they_merge() {
    let mut story = approved(false, &[]);
    let layers = story.batch("moved");
    for (name, layer) in ["1", "2", "3"].into_iter().zip(layers) {
        assert_eq!(check_of(&story, name).0, layer.commit);
        story.pass_check(name);
        story.merge_pull(merged);
    }
    assert!(story.ticket("3").has_merged());
}

#[test]
fn a_layer_that_fails_does_not_merge_although_the_one_above_mends_it() {
    let (mut story, _) = checking();
    story.pass_check("3");
    story.pass_check("1");
    story.fail("2", Cause::GateFailed);
    story.merge_pull(merged);
    assert_eq!(being_merged(&story), None);

    assert_eq!(story.batch("with 1").len(), 1);
    story.fail("2", Cause::GateFailed);
    assert_eq!(story.granted("2").build().attempt, 2);
    let alone = story.compose("with 1");
    assert_eq!((check_of(&story, "3").0, being_merged(&story)), (alone.commit, None));
}

#[test]
fn a_failure_stops_the_checks_above_it_and_makes_no_suspect_of_them() {
    let (mut story, _) = checking();
    story.fail("3", Cause::GateFailed);
    story.fail("1", Cause::GateFailed);
    assert_eq!(story.ticket("3").suspect, None);
    story.fail("2", Cause::Revoked);
    assert_eq!((story.ticket("2").attempts, story.ticket("3").attempts), (1, 1));
}

#[test]
fn a_riders_lost_check_is_made_again_while_the_lead_merges() {
    let (mut story, _) = checking();
    story.pass_check("1");
    let lost = story.granted("2").task;
    story.fail("2", Cause::Machine);
    assert!(story.granted("2").task != lost && being_merged(&story) == Some(101));
}

#[test]
fn a_run_that_stops_between_two_merges_merges_no_more_and_owes_no_check() {
    let (mut story, _) = checking();
    story.pass_check("1");
    story.pass_check("2");
    let run = story.core().runs().next().unwrap().id.clone();
    story.stop(&run);
    story.merge_pull(merged);
    assert!(story.ticket("1").has_merged() && story.state(&run).has_ended());
    assert!(story.state(&run).stop_reason().is_some(), "it has not finished");
    assert!(story.effects().is_empty() && story.core().merge.unproven().is_empty());
}

#[test]
fn a_forge_that_would_stop_a_batch_after_its_lead_is_given_none() {
    assert_eq!(approved(true, &[]).batch("moved").len(), 1);
    let (mut story, _) = checking();
    ["1", "2", "3"].iter().for_each(|name| story.pass_check(name));
    story.answer(EffectResult::Behind);
    assert_eq!(story.batch("moved").len(), 1);
}

#[test]
fn a_merge_whose_reply_is_lost_leaves_its_batch_going_on() {
    let (mut story, _) = checking();
    ["1", "2", "3"].iter().for_each(|name| story.pass_check(name));
    story.merge_pull(|_| EffectResult::Failed { reason: "502".to_owned(), retry_after: None });
    story.scan();
    story.wait(30);
    story.merge_pull(merged);
    assert_eq!(being_merged(&story), Some(102));
}

#[test]
fn a_merge_that_goes_astray_ends_its_batch_and_is_owed_a_check_until_the_verdict() {
    let (mut story, _) = checking();
    ["1", "2", "3"].iter().for_each(|name| story.pass_check(name));
    story
        .merge_pull(|layer| EffectResult::MergedAstray(Composition { tree: tree("odd"), ..layer }));
    assert_eq!(being_merged(&story), None);

    let run = story.core().runs().next().unwrap().id.clone();
    story.stop(&run);
    story.fail("1", Cause::Revoked);
    story.submit(fixtures::issues(Source::Burn, &["4"]));
    story.fail("1", Cause::GateFailed);
    assert!(story.alarms[0].contains("has not passed its check"), "{:?}", story.alarms);
}

#[test]
fn a_stored_merge_of_a_batch_that_passed_only_at_its_top_is_owed_a_check() {
    let (mut story, _) = checking();
    ["1", "2", "3"].iter().for_each(|name| story.pass_check(name));
    let mut store = story.driver.copy();
    store.retain(|_, record| !matches!(record, Record::Pass(_)));
    let landing = store.values_mut().find(|record| matches!(record, Record::Landing(_))).unwrap();
    let mut stored = serde_json::to_value(&landing).unwrap();
    let batch = &mut stored["landing"]["batch"];
    *batch = serde_json::json!({
        "riders": batch["riders"], "layers": batch["layers"], "passed": 3, "failed": null
    });
    *landing = serde_json::from_value(stored).unwrap();
    story.driver.install(store);
    story.restart(1);

    story.merge_pull(merged);
    assert!(story.ticket("1").has_merged());
    story.join("mini", 1);
    story.fail("1", Cause::GateFailed);
    assert!(story.alarms[0].contains("has not passed its check"), "{:?}", story.alarms);
}
