//! The merge gate.

use agb_model::{Cause, Command, Merge, Source, TestChange};

use crate::tests::fixtures::{commit, evidence, issues, pull, review, tree};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, merged};
use crate::tests::tracker::ticket;
use crate::{Checks, Composition, Delivery, Effect, EffectResult, PullSnapshot};

/// Issue 1 has a pull request that a scan has seen.
pub(super) fn proposed(merge: Merge) -> Story {
    let mut story = Story::standing_by("", 2, 1);
    story.tracker.spec.merge = merge;
    story.open_pull(1);
    story.tracker.issue(1).snapshot.as_mut().unwrap().checks = Checks::Pending("ci".to_owned());
    story.scan();
    story
}

pub(super) fn reason(story: &Story) -> String {
    story.standing("1").replace("in-review: http://127.0.0.1/pulls/101: ", "")
}

/// Returns `reason` as it is worded while agb has not checked the pull request's head.
pub(super) fn unchecked(reason: &str, story: &Story) -> String {
    let head = story.core().pull_of(story.ticket("1")).unwrap().head.unwrap();
    format!("{reason}; agb has not checked its head, {}", head.short())
}

pub(super) fn approve(snapshot: &mut PullSnapshot) {
    snapshot.checks = Checks::Passed;
    snapshot.reviews = vec![review(1, &snapshot.head, true)];
}

#[test]
fn it_takes_an_approval_the_forges_checks_and_the_gates_on_the_current_base() {
    let ways: [fn(&mut Story); 3] = [
        |story| story.see(1, |snapshot| snapshot.reviews = vec![review(1, &snapshot.head, true)]),
        |story| story.comment(1, Command::Approve),
        |story| story.step(|core| core.approve(&ticket(1).id)).unwrap(),
    ];
    for approve in ways {
        let mut story = proposed(Merge::Approved);
        story.see(1, |snapshot| snapshot.checks = Checks::Passed);
        assert_eq!(reason(&story), "waits for approval");
        story.see(1, |snapshot| snapshot.checks = Checks::Missing(Some("ci".to_owned())));
        approve(&mut story);
        assert_eq!(reason(&story), "the check ci has not run on its head");

        story.see(1, |snapshot| snapshot.checks = Checks::Passed);
        story.compose("later");
        assert_eq!(story.standing("1"), "merging: being tested on top of the base, on mini");
        story.pass_check("1");
        story.merge_pull(merged);
        assert!(story.ticket("1").has_merged() && story.tracker.posts == 2);
    }
}

#[test]
fn an_approval_holds_through_a_clean_rebase_and_no_further() {
    let mut story = proposed(Merge::Approved);
    story.see(1, approve);
    story.compose("later");
    story.pass_check("1");
    story.answer(EffectResult::Behind);
    let [Effect::Deliver(rebased)] = &story.effects()[..] else { panic!() };
    story.tracker.issue(1).snapshot.as_mut().unwrap().head = rebased.commit.clone();
    let delivery = story.ticket("1").delivery().unwrap().clone();
    story.answer(EffectResult::Delivered(delivery));
    story.scan();
    assert!(matches!(story.effects()[..], [Effect::Compose { .. }]));

    story.see(1, |snapshot| {
        snapshot.head = commit("other");
        snapshot.same_as = [commit("other")].into();
    });
    assert_eq!(
        (reason(&story).as_str(), story.effects()),
        (unchecked("has changed since it was approved", &story).as_str(), vec![])
    );
}

#[test]
fn a_comment_does_not_approve_a_head_that_its_writer_may_not_have_seen() {
    let mut story = proposed(Merge::Approved);
    story.tracker.commands.push((1, Command::Approve));
    story.see(1, |snapshot| {
        snapshot.head = commit("new");
        snapshot.same_as = [commit("new")].into();
        snapshot.checks = Checks::Passed;
    });
    assert_eq!(reason(&story), unchecked("has changed since it was approved", &story));
}

#[test]
fn a_change_of_mind_during_the_gates_stops_the_merge() {
    let changes: [fn(&mut Story); 3] = [
        |story| story.see(1, |snapshot| snapshot.reviews.clear()),
        |story| story.see(1, |snapshot| snapshot.obstacle = Some("it is a draft".to_owned())),
        |story| {
            story.tracker.issue(1).is_held = true;
            story.scan();
        },
    ];
    for change in changes {
        let mut story = proposed(Merge::Approved);
        story.see(1, approve);
        story.compose("later");
        change(&mut story);
        story.pass_check("1");
        assert_eq!(story.effects(), []);
    }
}

#[test]
fn auto_merges_only_what_agb_checked_and_is_of_low_risk() {
    type Change = fn(&mut PullSnapshot);
    let rows: [(Change, &str); 4] = [
        (|_| {}, "merging: landing"),
        (
            |snapshot| snapshot.risk = Some("it is large".to_owned()),
            "waits for approval, since it is large",
        ),
        (
            |snapshot| snapshot.same_as.clear(),
            "waits for approval, since it is not the change that agb checked",
        ),
        (
            |snapshot| snapshot.is_sealed = false,
            "waits for approval, since it is not the change that agb checked",
        ),
    ];
    for (change, expected) in rows {
        let mut story = proposed(Merge::Auto);
        story.see(1, change);
        story.see(1, |snapshot| snapshot.checks = Checks::Passed);
        assert_eq!(reason(&story).split("; ").next(), Some(expected));
    }

    let (mut story, _) = Story::burning(1, Merge::Auto, &["1"]);
    let mut judged = evidence(commit("work"));
    judged.test_changes.push(TestChange { what: "less".to_owned(), is_declared: false });
    story.report(&mut story.granted("1"), |progress| progress.evidence = Some(judged.into()));
    story.open_pull(1);
    story.wait(1);
    assert!(story.effects().is_empty() && story.core().is_idle());
}

#[test]
fn shadow_only_records_what_auto_would_do_and_never_leaves_it_to_a_person() {
    let mut story = proposed(Merge::Shadow);
    story.see(1, |snapshot| snapshot.checks = Checks::Passed);
    story.wait(60);
    let notes = story
        .ticket("1")
        .history
        .iter()
        .filter(|note| note.text == "shadow: `auto` would merge it");
    assert_eq!((notes.count(), story.effects()), (1, vec![]));

    let mut story = proposed(Merge::Never);
    story.see(1, approve);
    assert_eq!(reason(&story), "waits for a person to merge it");
}

#[test]
fn a_refusal_has_its_reason_is_no_strike_and_is_tried_again_later() {
    let mut story = proposed(Merge::Approved);
    story.see(1, approve);
    for minutes in [1, 2] {
        story.gate_pull("1");
        story.answer(EffectResult::Refused("it needs two approvals".to_owned()));
        story.wait(minutes * 60 - 1);
        assert_eq!(reason(&story), "not merged: it needs two approvals");
        story.wait(1);
    }
    assert_eq!((story.effects().len(), story.ticket("1").strikes()), (1, 0));
}

#[test]
fn a_red_base_is_not_held_against_it() {
    let mut story = proposed(Merge::Approved);
    story.see(1, approve);
    story.compose("red");
    story.fail("1", Cause::BaseRed);
    assert_eq!(reason(&story), "not merged: BaseRed");
    story.tracker.base = "mended";
    story.scan();
    assert_eq!(story.standing("1"), "merging: landing");
}

#[test]
fn a_merge_that_is_not_the_tested_tree_is_checked_at_once() {
    let mut story = proposed(Merge::Approved);
    story.see(1, approve);
    story.gate_pull("1");
    story.merge_pull(|composition| {
        EffectResult::MergedAstray(Composition { tree: tree("odd"), ..composition })
    });
    story.fail("1", Cause::GateFailed);
    assert!(story.ticket("1").has_merged());
    assert!(story.core().base_alarms().next().unwrap().contains("has not passed its check"));
}

#[test]
fn a_merge_that_only_the_burn_still_allows_is_made_in_the_burns_name() {
    let mut story = proposed(Merge::Auto);
    story.see(1, |snapshot| snapshot.checks = Checks::Passed);
    let mut burn = issues(Source::Burn, &["1"]);
    burn.spec.merge = Merge::Auto;
    burn.delivered.insert(ticket(1).id, Delivery::PullRequest(pull(101)));
    let burn = story.submit(burn);
    let run_of_landing =
        |story: &Story| story.core().merge.landings().iter().next().unwrap().run.clone();
    assert_ne!(run_of_landing(&story), burn);

    story.tracker.spec.merge = Merge::Approved;
    story.scan();
    assert_eq!(run_of_landing(&story), burn);
}
