//! What is built on an open pull request, in which order, and what waits instead.

use agb_model::{Cause, Command, Design, Stage};

use crate::tests::fixtures::{commit, design, failed, review};
use crate::tests::story::Story;
use crate::{Checks, PullSnapshot};

fn footing(story: &Story, name: &str) -> Vec<String> {
    let layers = story.core().layers_under(&story.ticket(name).id);
    layers.iter().map(|layer| layer.pull.ticket.short()).collect()
}

/// The first issue has a pull request that changes `x`, and the daemon has one slot.
fn with_pull_on_x() -> Story {
    let mut story = Story::standing_by("", 1, 1);
    story.touch("1", "x");
    story.open_pull(1);
    story.scan();
    story
}

fn file(story: &mut Story, number: u64, files: &[&str]) {
    story.tracker.label(number);
    story.tracker.issue(number).files = files.iter().map(|file| (*file).to_owned()).collect();
}

#[test]
fn work_that_rests_on_nothing_goes_first_but_takes_no_file_from_an_earlier_ticket() {
    let mut story = with_pull_on_x();
    file(&mut story, 2, &["x", "y"]);
    file(&mut story, 3, &["y"]);
    file(&mut story, 4, &["z"]);
    story.scan();
    assert_eq!(story.building(), ["4"]);
    assert_eq!(story.standing("3"), "pending: y is reserved for #2, which has waited longer");
    story.open_pull(4);
    story.scan();
    assert_eq!((story.building(), footing(&story, "2")), (vec!["2".into()], vec!["1".into()]));
}

#[test]
fn a_pull_request_in_trouble_is_waited_for_until_that_ends() {
    let troubles: [(fn(&mut PullSnapshot), _); 4] = [
        (
            |seen| seen.reviews = vec![review(1, &seen.head, false)],
            "has changes requested, and no approval since",
        ),
        (
            |seen| seen.checks = Checks::Failed { name: "ci".into(), log: "".into() },
            "has a failing check",
        ),
        (|seen| seen.conflicts = vec!["x".into()], "conflicts with its base"),
        (|seen| seen.obstacle = Some("it is a draft".into()), "is not up for merging"),
    ];
    for (trouble, why) in troubles {
        let mut story = with_pull_on_x();
        // The head has had its round, which has changed nothing, so its trouble lasts.
        story.see(1, |seen| seen.is_sealed = false);
        let sound = story.tracker.issue(1).snapshot.clone().unwrap();
        story.see(1, troubles[1].0);
        story.change_nothing("1");
        story.tracker.issue(1).snapshot = Some(sound.clone());
        story.see(1, trouble);
        story.change_nothing("1");
        file(&mut story, 2, &["x"]);
        file(&mut story, 3, &[]);
        story.tracker.issue(3).blockers = vec![1];
        story.scan();
        let held = format!("pending: x is held by the open pull request of #1, which {why}");
        assert_eq!(story.standing("2"), held);
        assert_eq!(story.standing("3"), format!("pending: waits for #1, whose pull request {why}"));

        story.comment(1, Command::Approve);
        story.see(1, |seen| *seen = PullSnapshot { checks: Checks::Pending("ci".into()), ..sound });
        assert_eq!(footing(&story, "2"), ["1"], "{why}");
    }
}

#[test]
fn a_planner_that_names_a_file_in_review_has_its_builder_start_on_that() {
    let mut story = with_pull_on_x();
    story.tracker.spec.check_policy.plans = true;
    file(&mut story, 2, &[]);
    story.scan();
    let mut granted = story.granted("2");
    story.report(&mut granted, |progress| {
        progress.design = Some(Design { files: vec!["x".to_owned()], ..design() });
        progress.stage = Stage::Building;
        (progress.calls_asked, progress.calls_ended) = (2, 1);
    });
    story.finish(&granted, failed(Cause::Revoked, None));
    assert!(!story.granted("2").build().needs_design);
    assert_eq!((footing(&story, "2"), story.ticket("2").strikes()), (vec!["1".into()], 0));
}

#[test]
fn a_pull_request_does_not_keep_its_own_blocker_from_its_files() {
    let mut story = with_pull_on_x();
    file(&mut story, 2, &["x"]);
    story.tracker.issue(1).blockers = vec![2];
    story.scan();
    assert_eq!((story.building(), footing(&story, "2")), (vec!["2".into()], vec![]));

    story.open_pull(2);
    story.comment(1, Command::Approve);
    assert!(story.standing("1").ends_with("rests on #2, which must merge first"));
}

#[test]
fn work_leaves_a_pull_request_that_has_come_to_wait_for_it() {
    let mut story = with_pull_on_x();
    file(&mut story, 2, &["x"]);
    story.scan();
    let mut granted = story.granted("2");
    story.report(&mut granted, |progress| progress.checkpoint = Some(commit("half")));
    story.tracker.issue(1).blockers = vec![2];
    story.scan();
    story.finish(&granted, failed(Cause::LeaseLost, Some(commit("half"))));
    assert_eq!((story.building(), footing(&story, "2")), (vec!["2".into()], vec![]));
}
