//! What becomes of a ticket as its issue changes.

use agb_model::{Cause, Command, Remark, Source};

use crate::tests::fixtures::{self, commit};
use crate::tests::inputs::Inputs;
use crate::tests::story::Story;

#[test]
fn the_order_follows_the_tracker_and_a_blocked_issue_holds_up_none_below_it() {
    let mut story = Story::standing_by("", 1, 4);
    story.tracker.issue(2).is_blocked = true;
    story.tracker.issue(3).urgency = 9;
    story.scan();
    story.open_pull(1);
    assert_eq!(story.building(), ["4"]);
    story.tracker.issue(2).is_blocked = false;
    story.scan();
    story.open_pull(4);
    assert_eq!(story.building(), ["2"]);
}

#[test]
fn taking_the_label_off_cancels_the_build_and_putting_it_back_starts_again() {
    let mut story = Story::standing_by("", 1, 2);
    story.tracker.issues.values_mut().for_each(|issue| issue.ready = None);
    story.scan();
    assert_eq!(story.standing("1"), "cancelled: unlabelled");
    assert_eq!(story.core().tickets().count(), 1);

    story.tracker.label(1);
    story.scan();
    assert_eq!(story.standing("1"), "pending: an earlier attempt is still stopping");
    story.succeed("1");
    assert_eq!((story.granted("1").build().attempt, story.effects()), (2, Vec::new()));
}

#[test]
fn a_hold_stops_a_build_and_a_new_blocker_only_its_landing() {
    let mut story = Story::standing_by("", 2, 2);
    story.tracker.issue(1).is_held = true;
    story.tracker.issue(2).is_blocked = true;
    story.scan();
    story.wait(5);
    assert_eq!((story.standing("1"), story.ticket("1").strikes()), ("pending: left out".into(), 0));
    story.succeed("2");
    assert_eq!((story.standing("2"), story.effects()), ("pending: blocked".into(), Vec::new()));

    story.tracker.issue(2).is_blocked = false;
    story.scan();
    story.land("2");
    assert_eq!(story.ticket("2").attempts, 1);
}

#[test]
fn an_edit_sets_waiting_work_aside_and_a_comment_does_not() {
    let mut story = Story::standing_by("", 3, 3);
    ["1", "2", "3"].iter().for_each(|name| _ = story.succeed(name));
    story.tracker.issue(2).body = "Something else.".to_owned();
    story.slow_scans = Some(Vec::new());
    story.scan();
    let scan_result = story.slow_scans.as_mut().unwrap()[0].2.as_mut().unwrap();
    let remark = Remark::new("owner", "Thanks.", Default::default());
    scan_result.issues[2].ticket.brief.comments.push(remark);
    story.end_slow_scans();

    let build = story.granted("2").build().clone();
    assert_eq!((build.attempt, build.start, &*build.clump[0].body), (2, None, "Something else."));
    assert_eq!(story.standing("3"), "merging: lands after 1");
}

#[test]
fn a_scan_that_read_too_early_undoes_nothing() {
    let mut story = Story::standing_by("projects.shop.max_open_prs = 1", 1, 2);
    story.slow_scans = Some(Vec::new());
    story.scan();
    story.open_pull(1);
    story.end_slow_scans();
    assert!(story.standing("1").starts_with("in-review") && story.building().is_empty());
}

#[test]
fn a_pull_request_from_before_the_store_was_lost_is_not_made_again() {
    let mut story = Story::standing_by("", 1, 0);
    story.tracker.label(1);
    story.tracker.issue(1).pull = Some(fixtures::pull(9));
    story.scan();
    assert_eq!(story.standing("1"), "in-review: http://127.0.0.1/pulls/9: waits for the next scan");
    assert_eq!(story.tracker.posts, 0);
}

#[test]
fn a_pull_request_that_is_closed_or_merged_is_not_made_again() {
    let mut story = Story::standing_by("", 2, 2);
    (1..=2).for_each(|number| story.open_pull(number));
    story.tracker.issues.values_mut().for_each(|issue| issue.pull = None);
    story.tracker.issue(2).merged_as = Some(crate::tests::fixtures::commit(2u64));
    story.wait(120);
    assert_eq!(
        story.standing("1"),
        "parked: its pull request #101 was closed without being merged"
    );
    assert!(story.tracker.issue(1).is_parked && story.standing("2").starts_with("merged"));
    assert!(story.building().is_empty());
}

#[test]
fn a_cancelled_issue_stays_so_until_it_is_retried() {
    let mut story = Story::standing_by("", 1, 1);
    story.tracker.commands = vec![(1, Command::Cancel), (9, Command::Retry)];
    story.wait(120);
    assert_eq!((story.standing("1"), story.building()), ("cancelled: cancelled".into(), vec![]));
    story.tracker.commands = vec![(1, Command::Retry)];
    story.scan();
    story.wait(2);
    assert_eq!(story.standing("1"), "building: attempt 2, round 1 on mini");
}

#[test]
fn a_red_base_holds_a_ticket_until_a_scan_sees_it_move() {
    let mut story = Story::standing_by("", 1, 1);
    story.wait(1);
    story.finish(&story.granted("1"), fixtures::failed(Cause::BaseRed, Some(commit("work"))));
    story.wait(120);
    assert!(story.standing("1").starts_with("pending: waits for the base to move"));
    story.tracker.base = "mended";
    story.scan();
    assert_eq!(story.granted("1").build().start, Some(commit("work")));
}

#[test]
fn an_issue_that_scans_leave_out_is_built_when_it_is_named() {
    let mut story = Story::standing_by("", 1, 0);
    story.tracker.label(1);
    story.tracker.issue(1).is_held = true;
    story.scan();
    let run = story.submit(fixtures::issues(Source::Issue(1), &["1"]));
    story.wait(60);
    story.open_pull(1);
    assert!(story.state(&run).has_ended() && story.ticket("1").attempts == 1);
}

#[test]
fn an_issue_that_is_long_gone_is_forgotten_though_its_run_goes_on() {
    let mut story = Story::standing_by("", 3, 3);
    story.open_pull(2);
    story.fail("3", Cause::TooVague);
    story.tracker.issue(1).ready = None;
    story.wait(40);
    story.skip(31 * 24 * 3600);
    story.step(|core| core.forget_old());
    assert_eq!(
        story.core().tickets().map(|ticket| ticket.id.short()).collect::<Vec<_>>(),
        ["2", "3"]
    );
}
