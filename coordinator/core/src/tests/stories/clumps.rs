//! Tickets that are built together.

use agb_model::{Cause, Command, Merge, Source, Usd};

use crate::tests::fixtures::{commit, failed, issues, pull};
use crate::tests::story::{Story, merged};
use crate::{Delivery, News, RunState};

const ALIKE: [&str; 4] = ["4 in x", "2 in x", "3 in x", "1 in x"];

fn clump(story: &Story, lead: &str) -> Vec<String> {
    story.granted(lead).build().clump.iter().map(|brief| brief.name.clone()).collect()
}

#[test]
fn three_alike_have_one_builder_and_one_pull_request() {
    let (mut story, _) = Story::burning_unstacked(4, Merge::Auto, &ALIKE);
    assert_eq!(
        (story.building(), clump(&story, "2")),
        (vec!["2".into()], ["2", "3", "4"].map(String::from).into())
    );
    assert_eq!(story.standing("4"), "building: with #2: attempt 1, round 1 on mini");
    assert!((2..=4).all(|number| story.tracker.issue(number).claim.is_some()));

    story.touch("2", "x");
    story.open_pull(2);
    story.wait(1);
    assert!(
        (2..=4).all(|number| matches!(story.tracker.issue(number).news, Some(News::Opened { .. })))
    );
    story.gate_pull("2");
    story.merge_pull(merged);
    assert!(["2", "3", "4"].iter().all(|name| story.ticket(name).has_merged()));
    assert_eq!(
        story.standing("1"),
        "pending: waits for the next scan",
        "to have the new base's layout"
    );
    story.wait(1);
    assert_eq!(clump(&story, "1"), ["1"]);
}

#[test]
fn a_clump_that_fails_is_tried_apart_in_turn_with_no_strike() {
    let (mut story, _) = Story::burning(4, Merge::Approved, &ALIKE[1..3]);
    story.fail("2", Cause::GateFailed);
    assert_eq!((clump(&story, "2"), story.ticket("2").strikes()), (vec!["2".into()], 0));
    assert_eq!(
        (story.standing("3").as_str(), story.tracker.issue(3).claim.clone()),
        ("pending: x is held by #2", None)
    );
}

#[test]
fn a_ticket_that_leaves_takes_the_clumps_work_with_it() {
    for leaver in ["2", "3"] {
        let (mut story, _) = Story::burning(4, Merge::Approved, &ALIKE[1..3]);
        let mut granted = story.granted("2");
        story.report(&mut granted, |progress| progress.checkpoint = Some(commit("for both")));
        story.cancel(leaver).unwrap();
        story.finish(&granted, failed(Cause::Revoked, None));
        let other = if leaver == "2" { "3" } else { "2" };
        assert_eq!(
            (clump(&story, other), story.granted(other).build().start.clone()),
            (vec![other.into()], None)
        );
    }
}

#[test]
fn a_question_parks_the_whole_clump_until_any_of_it_is_answered() {
    let (mut story, run) = Story::burning(4, Merge::Approved, &["2 in x", "3 in x", "5"]);
    story.finish(&story.granted("2"), failed(Cause::BuilderQuestion, Some(commit("half"))));
    assert_eq!(story.standing("3"), "parked: with #2: BuilderQuestion");
    story.comment(3, Command::Answer("Eight.".to_owned()));
    story.wait(2);
    let build = story.granted("2").build().clone();
    assert_eq!((build.clump.len(), build.start), (2, Some(commit("half"))));
    assert_eq!(
        (build.feedback.unwrap().evidence.as_str(), story.state(&run)),
        ("Eight.", RunState::Running)
    );
}

#[test]
fn a_follower_that_returns_without_its_lead_keeps_no_burn_waiting() {
    let (mut story, run) = Story::burning(4, Merge::Approved, &ALIKE[1..3]);
    story.open_pull(2);
    story.wait(5);
    story.submit(issues(Source::Burn, &[""; 0]));
    story.wait(5);
    let mut burn = issues(Source::Burn, &["3 in x"]);
    burn.delivered.insert(burn.tickets[0].id.clone(), Delivery::PullRequest(pull(102)));
    story.submit(burn);
    story.wait(5);
    assert!(story.standing("3").ends_with("it goes with #2"), "{}", story.standing("3"));
    assert_eq!(story.core().work.runs()[&run].state, RunState::Finished);
}

#[test]
fn a_forgotten_clump_is_whole_again_for_its_next_fix_round() {
    for kept in [&[][..], &["2 in x"], &["3 in x"]] {
        let (mut story, _) = Story::burning(4, Merge::Approved, &ALIKE[1..3]);
        story.open_pull(2);
        for entries in [kept, &ALIKE[1..3]] {
            story.wait(5);
            let mut burn = issues(Source::Burn, entries);
            let delivered = burn
                .tickets
                .iter()
                .map(|ticket| (ticket.id.clone(), Delivery::PullRequest(pull(102))));
            burn.delivered = delivered.collect();
            burn.spec.stays = entries.len() == 2;
            story.submit(burn);
        }
        story.wait(5);
        story.comment(2, Command::Fix("Shorter.".to_owned()));
        assert_eq!(clump(&story, "2"), ["2", "3"], "with {kept:?} kept");
    }
}

#[test]
fn followers_start_in_the_step_in_which_their_lead_is_parked_for_its_cost() {
    let mut story = Story::new("");
    story.join("mini", 4);
    let mut burn = issues(Source::Burn, &ALIKE[1..3]);
    burn.spec.policy.max_ticket_cost = Some(Usd(100));
    story.submit(burn);
    story.report(&mut story.granted("2"), |progress| {
        progress.usage.cost = Usd(100);
        progress.calls_ended = 1;
        progress.calls_asked = 2;
    });
    assert!(story.standing("2").starts_with("parked"), "{}", story.standing("2"));
    assert_eq!(clump(&story, "3"), ["3"]);
}
