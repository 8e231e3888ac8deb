//! Who waits for whose files.

use agb_model::{Cause, Command, Design, Merge, Source, Stage};

use crate::RunState;
use crate::tests::fixtures::{self, design};
use crate::tests::story::{Story, plan, stopped};

#[test]
fn tickets_that_share_a_file_go_in_turn_and_others_beside_them() {
    let (mut story, _) = Story::running(4, &["a in x y", "b in y", "c in y", "d in z", "e"]);
    assert_eq!(story.building(), ["a", "d", "e"]);
    assert_eq!(story.standing("b"), "pending: y is held by a");
    story.succeed("a");
    story.restart(1);
    story.rejoin("mini", &[]);
    assert_eq!(story.standing("c"), "pending: y is held by a", "until it has landed");
    story.land("a");
    story.change("mini", |machine| machine.slots = Some(4));
    assert_eq!(story.standing("c"), "pending: y is held by b");
}

#[test]
fn no_way_out_of_a_build_leaves_a_hold() {
    let exits: [fn(&mut Story); 4] = [
        |story| story.cancel("a").unwrap(),
        |story| (0..2).for_each(|_| story.fail("a", Cause::GateFailed)),
        |story| story.miss("a", Cause::UsageLimit, None),
        |story| story.fail("a", Cause::TooVague),
    ];
    for exit in exits {
        let (mut story, _) = Story::running(2, &["a in x", "b in x"]);
        exit(&mut story);
        assert!(!story.standing("b").contains("held"), "{}", story.standing("b"));
    }
}

#[test]
fn a_waiter_that_is_passed_over_three_times_reserves_its_files_against_running_holders_only() {
    let entries = ["1 in x", "2 in x y", "3", "4", "5", "6 in y"];
    let (story, _) = Story::running(9, &[entries[0], entries[1], "3", "4", "6 in y"]);
    assert_eq!(story.building(), ["1", "3", "4", "6"]);
    let (mut story, _) = Story::running(9, &entries);
    assert_eq!(story.standing("6"), "pending: y is reserved for 2, which has waited longer");
    story.touch("1", "x");
    story.fail("1", Cause::BuilderQuestion);
    assert_eq!(story.standing("2"), "pending: x is held by 1, which is parked");
    assert_eq!(story.building(), ["3", "4", "5", "6"]);
}

#[test]
fn a_hold_grows_with_the_diff_and_a_miss_is_a_fault_in_the_closure() {
    let (mut story, _) = Story::running(2, &["a in x", "b in y", "c in z"]);
    story.touch("a", "Cargo.lock x y z");
    assert_eq!(story.building(), ["a", "b"], "growth waits for nothing");
    let faults: Vec<_> = story.ticket("a").closure_faults().collect();
    assert_eq!(faults, ["a changes y, which its closure lacks and b holds"]);
    story.touch("b", "Cargo.lock y");
    story.merge("b");
    assert_eq!(story.standing("c"), "pending: z is held by a");
    assert_eq!(story.ticket("b").closure_faults().count(), 0);
}

#[test]
fn a_retry_and_a_red_base_wait_for_no_hold() {
    let mut story = Story::new("");
    story.join("mini", 3);
    let mut submission = plan(&["a in x", "b in y", "red in x"]);
    submission.tickets[2].is_urgent = true;
    story.submit(submission);
    story.touch("a", "x y");
    story.fail("b", Cause::GateFailed);
    assert_eq!(story.building(), ["a", "red", "b"]);
}

#[test]
fn a_clump_whose_planner_names_held_files_gives_up_its_slot_and_keeps_its_plan() {
    let mut story = Story::new("");
    story.join("mini", 2);
    let mut submission = plan(&["a", "b", "c"]);
    submission.spec.check_policy.plans = true;
    story.submit(submission);
    let design = Design { files: vec!["x".to_owned()], ..design() };
    for name in ["a", "b"] {
        story.report(&mut story.granted(name), |progress| {
            progress.stage = Stage::Building;
            progress.calls_ended = 1;
            progress.calls_asked = 2;
            progress.design = Some(design.clone());
        });
    }
    story.fail("b", Cause::Revoked);
    assert_eq!(story.permits("mini"), ["a 1 claude", "b 1 claude", "a 2 claude", "c 1 claude"]);
    assert_eq!(story.standing("b"), "pending: x is held by a");

    story.merge("a");
    let again = story.granted("b").build().clone();
    assert_eq!(
        (again.needs_design, again.design, story.ticket("b").strikes()),
        (false, Some(design), 0)
    );
}

#[test]
fn without_stacks_an_open_pull_request_holds_exactly_its_diff_for_72_hours() {
    let mut story = Story::standing_by("", 1, 0);
    story.tracker.spec.policy.max_stack_depth = 0;
    for (number, file) in [(1, "x"), (2, "x"), (3, "y")] {
        story.tracker.label(number);
        story.tracker.issue(number).files = vec![file.to_owned()];
    }
    story.scan();
    story.touch("1", "y");
    story.open_pull(1);
    story.fail("2", Cause::TooVague);
    story.skip(71 * 3600);
    assert_eq!(story.standing("3"), "pending: y is held by the open pull request of #1");
    story.skip(3600);
    story.wait(1);
    assert_eq!(story.building(), ["3"]);
}

#[test]
fn a_run_that_only_a_person_can_unblock_ends_and_says_so() {
    let (mut story, run) = Story::running(2, &["a in x", "b in x", "c needs b"]);
    story.touch("a", "x");
    story.fail("a", Cause::BuilderQuestion);
    assert_eq!(
        story.state(&run),
        stopped("b cannot start: x is held by a, which is parked; `agbctl cancel a` frees it")
    );
    story.cancel("a").unwrap();
    story.submit(plan(&["b in x"]));
    assert_eq!(story.building(), ["b"]);

    let (mut story, run) = Story::burning_unstacked(2, Merge::Approved, &["1 in x y", "2 in x"]);
    story.touch("1", "x");
    story.open_pull(1);
    story.wait(2);
    assert_eq!((story.state(&run), story.building()), (RunState::Finished, vec![]));
}

#[test]
fn an_answered_ticket_keeps_its_files_until_it_has_started_again() {
    let (mut story, _) = Story::burning(2, Merge::Auto, &["1 in x y", "2 in x", "3"]);
    story.touch("1", "x");
    story.fail("1", Cause::BuilderQuestion);
    story.comment(1, Command::Answer("Eight.".to_owned()));
    story.wait(2);
    assert_eq!(story.building(), ["3", "1"]);
}

#[test]
fn with_holds_off_nothing_waits() {
    let mut story = Story::new("");
    story.join("mini", 2);
    let mut burn = fixtures::issues(Source::Burn, &["1 in x", "2 in x"]);
    burn.spec.policy.holds = false;
    story.submit(burn);
    assert_eq!(story.building(), ["1", "2"]);
}
