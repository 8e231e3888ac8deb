//! A burn's queue, its order and its end.

use agb_model::{Cause, Finding, Merge, Rank, Severity, Slice, Source};

use crate::tests::fixtures::{self, commit, evidence, failed};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, merged, stopped};
use crate::tests::tracker::ticket;
use crate::{Effect, EffectResult, Listing, Refusal, RunState};

fn admit(story: &mut Story, number: u64, unblocked: u64) -> Result<(), Refusal> {
    let listing = Listing { rank: Rank::nth(number), blocked: None, approval: None };
    let spec = fixtures::issues(Source::Burn, &[format!("{number} in x")]).tickets.remove(0);
    story.step(|core| core.admit_late(spec, listing, &ticket(unblocked).id))
}

#[test]
fn a_late_ticket_waits_for_the_next_burn_unless_it_is_admitted() {
    let (mut story, run) = Story::burning(4, Merge::Approved, &["1 in x"]);
    [2, 3].into_iter().for_each(|number| story.tracker.label(number));
    story.scan();
    story.stop(&run);
    story.submit(fixtures::issues(Source::Burn, &["1 in x", "2", "3"]));
    assert_eq!(story.building(), ["1"]);
    assert_eq!(story.core().run(&run).unwrap().left_out.len(), 2);

    assert_eq!(admit(&mut story, 2, 3), Err(Refusal::NotInBurn("3".to_owned())));
    assert_eq!((admit(&mut story, 2, 1), story.building()), (Ok(()), vec!["1".into(), "2".into()]));
    assert_eq!(admit(&mut story, 2, 1), Err(Refusal::InBurn("2".to_owned())));
}

#[test]
fn a_burn_starts_no_standing_run_in_a_command() {
    let mut story = Story::new(&fixtures::project(true));
    story.join("mini", 2);
    story.submit(fixtures::issues(Source::Burn, &["1"]));
    story.tracker.label(2);
    story.wait(31);
    assert_eq!(story.building(), ["1"]);
}

#[test]
fn a_blocked_ticket_starts_when_its_blocker_has_merged() {
    let mut story = Story::new("");
    story.join("mini", 2);
    story.tracker.issue(2).is_blocked = true;
    story.tracker.issue(3).is_blocked = true;
    let mut burn = fixtures::issues(Source::Burn, &["1", "2", "3"]);
    burn.spec.merge = Merge::Auto;
    let run = story.submit(burn);
    story.open_pull(1);
    story.wait(1);
    story.gate_pull("1");
    story.tracker.issue(2).is_blocked = false;
    story.merge_pull(merged);
    story.wait(1);
    assert_eq!(story.building(), ["2"]);
    story.cancel("2").unwrap();
    story.wait(7);
    assert_eq!(
        (story.state(&run), story.standing("3").as_str()),
        (RunState::Finished, "pending: blocked")
    );
}

#[test]
fn the_widest_of_a_priority_goes_first_and_slices_keep_their_order() {
    let mut story = Story::new("pools.claude.cap = 9");
    story.join("mini", 9);
    (1..=4).for_each(|number| story.tracker.issue(number).urgency = 2);
    let mut burn =
        fixtures::issues(Source::Burn, &["1 in a", "2 in b c", "3 in d", "4 in e f g", "5"]);
    for position in [2, 3] {
        burn.tickets[position as usize].slice = Some(Slice { of: 9, position });
    }
    story.submit(burn);
    assert_eq!(story.building(), ["5", "3", "2", "1", "4"]);
}

#[test]
fn only_a_landing_on_a_hub_has_the_burn_explored_again() {
    for (file, is_explored) in [("hub", true), ("a", false)] {
        let (mut story, _) = Story::burning(1, Merge::Auto, &["1 in a hub", "2 in b hub"]);
        story.touch("1", file);
        story.open_pull(1);
        story.wait(1);
        story.gate_pull("1");
        story.merge_pull(merged);
        assert_eq!(
            story.ticket("1").history.iter().any(|note| note.text.contains("explored again")),
            is_explored
        );
    }
}

#[test]
fn two_parks_with_no_landing_between_them_stop_it() {
    for (merge, is_landing) in [(Merge::Approved, true), (Merge::Auto, false)] {
        let (mut story, run) = Story::burning(4, merge, &["1", "2", "3", "4"]);
        story.fail("1", Cause::TooVague);
        story.open_pull(2);
        story.fail("3", Cause::BuilderQuestion);
        story.wait(5);
        let stop = stopped("two tickets were parked with no landing between them");
        assert_eq!(story.state(&run), if is_landing { RunState::Running } else { stop });
    }
}

#[test]
fn a_question_outlasts_its_burn_with_its_work() {
    let (mut story, run) = Story::burning(4, Merge::Approved, &["1"]);
    story.finish(&story.granted("1"), failed(Cause::BuilderQuestion, Some(commit("half"))));
    story.wait(2);
    story.submit(fixtures::issues(Source::Burn, &[""; 0]));
    story.wait(2);
    assert_eq!(story.state(&run), RunState::Finished);

    story.step(|core| core.answer(&ticket(1).id, "owner", "Eight.")).unwrap();
    story.submit(fixtures::issues(Source::Burn, &["1"]));
    let build = story.granted("1").build().clone();
    assert_eq!(build.start, Some(commit("half")));
    assert!(build.clump[0].comments[0].text.ends_with("Eight."));
}

#[test]
fn it_does_not_end_while_an_answered_issue_is_getting_its_label_back() {
    let (mut story, _) = Story::burning(4, Merge::Approved, &["1"]);
    story.fail("1", Cause::BuilderQuestion);
    story.wait(2);
    story.slow_scans = Some(Vec::new());
    story.submit(fixtures::issues(Source::Burn, &[""; 0]));
    story.wait(2);

    story.slow_posts = Some(Vec::new());
    story.step(|core| core.answer(&ticket(1).id, "owner", "Eight.")).unwrap();
    story.end_slow_scans();
    story.wait(5);
    story.end_slow_posts();
    story.wait(5);
    assert_eq!(story.building(), ["1"]);
}

#[test]
fn it_stays_for_an_approval_only_if_it_is_asked_to() {
    for stays in [false, true] {
        let mut story = Story::new("");
        story.join("mini", 1);
        let mut burn = fixtures::issues(Source::Burn, &["1"]);
        burn.spec.stays = stays;
        let run = story.submit(burn);
        story.open_pull(1);
        story.wait(60);
        assert_eq!(story.state(&run).has_ended(), !stays);
    }
}

#[test]
fn leftover_findings_are_filed_once() {
    let (mut story, run) = Story::burning(1, Merge::Approved, &["1"]);
    let mut judged = evidence(commit("work"));
    judged.findings.push(Finding {
        severity: Severity::Low,
        file: "x".into(),
        claim: "Odd.".into(),
    });
    story.report(&mut story.granted("1"), |progress| progress.evidence = Some(judged.into()));
    story.open_pull(1);
    story.wait(1);
    assert!(
        matches!(&story.effects()[..], [Effect::FileLeftovers { findings, .. }] if findings.len() == 1)
    );
    story.answer(EffectResult::Filed("#7".to_owned()));
    story.wait(1);
    assert_eq!((story.state(&run), story.effects()), (RunState::Finished, vec![]));
}

#[test]
fn a_tracker_that_stays_away_stops_it() {
    let (mut story, run) = Story::burning(1, Merge::Auto, &["1"]);
    story.tracker.is_down = true;
    story.open_pull(1);
    story.wait(605);
    assert!(story.state(&run).has_ended() && !story.ticket("1").has_merged());
}
