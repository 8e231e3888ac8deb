//! A standby takes over with a copy that may be behind, or a backup is restored.

use agb_model::{AgentName, Outcome, Term};

use crate::tests::driver::Store;
use crate::tests::fixtures::{self, commit};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, plan, stopped};
use crate::{Core, EffectResult, LeaderClaim};

fn claim(term: u64, holder: &AgentName) -> LeaderClaim {
    LeaderClaim { term: Term(term), holder: holder.clone() }
}

/// A primary with a standby and `mini`, whose project has no ready issue yet.
fn pair() -> (Story, [AgentName; 2]) {
    let mut story = Story::standing_by("", 1, 0);
    let names = story.step(fixtures::pair_up);
    (story, names)
}

fn take_over(story: &mut Story, copy: Store, claim: LeaderClaim) {
    story.driver.install(copy);
    story.driver.begin_term(|core| core.take_over(claim));
    story.restart(0);
}

fn label(story: &mut Story, number: u64) {
    story.tracker.label(number);
    story.scan();
}

#[test]
fn a_standby_bids_only_against_the_primary_that_it_has_copied() {
    let (story, [mac, tower]) = pair();
    let bid = |claim: Option<LeaderClaim>| story.core().term_to_bid(&tower, claim.as_ref());
    assert_eq!([bid(None), bid(Some(claim(1, &mac)))], [Some(Term(2)); 2]);
    assert_eq!(bid(Some(claim(3, &mac))), None);
    assert_eq!(bid(Some(claim(2, &tower))), Some(Term(2)), "it had won, and then crashed");

    let hold = |claim: Option<LeaderClaim>| story.core().term_to_hold(claim.as_ref());
    assert_eq!([hold(None), hold(Some(claim(1, &mac)))], [Some(Term(1)); 2]);
    assert_eq!(hold(Some(claim(2, &tower))), None);
}

#[test]
fn a_standby_that_has_copied_its_own_revocation_bids_for_nothing() {
    let (mut story, [mac, tower]) = pair();
    story.step(|core| core.revoke(&tower)).unwrap();
    assert_eq!(story.core().term_to_bid(&tower, Some(&claim(1, &mac))), None);
}

#[test]
fn a_build_whose_grant_was_missed_is_adopted_under_a_fence_of_the_new_term() {
    let (mut story, [_, tower]) = pair();
    story.step(|core| core.pause(None)).unwrap();
    label(&mut story, 1);
    let copy = story.driver.copy();
    story.step(|core| core.resume(None)).unwrap();
    let mut granted = story.granted("1");

    take_over(&mut story, copy, claim(2, &tower));
    let fence = story.rejoin("mini", &[&granted])[&granted.task];
    story.step(|core| core.resume(None)).unwrap();
    assert_eq!((fence.term(), story.ticket("1").attempts), (Term(2), 1));
    story.finish(&granted, Outcome::Candidate(commit("work")));
    assert_eq!(story.building(), ["1"], "the old fence has no say");
    granted.fence = fence;
    story.finish(&granted, Outcome::Candidate(commit("work")));
    story.wait(5);
    story.land("1");
}

#[test]
fn a_build_of_another_text_is_not_adopted() {
    let (mut story, [_, tower]) = pair();
    story.step(|core| core.pause(None)).unwrap();
    label(&mut story, 1);
    let copy = story.driver.copy();
    story.step(|core| core.resume(None)).unwrap();
    let granted = story.granted("1");
    story.tracker.issue(1).body = "Something else.".to_owned();
    take_over(&mut story, copy, claim(2, &tower));
    assert!(story.rejoin("mini", &[&granted]).is_empty());
}

#[test]
fn a_pull_request_that_the_copy_lacks_is_found_before_anything_is_published() {
    let (mut story, [_, tower]) = pair();
    label(&mut story, 1);
    story.slow_posts = Some(Vec::new());
    story.succeed("1");
    let copy = story.driver.copy();
    story.slow_posts = None;
    story.tracker.issue(1).pull = Some(fixtures::pull(101));

    story.slow_scans = Some(Vec::new());
    take_over(&mut story, copy, claim(2, &tower));
    story.rejoin("mini", &[]);
    story.wait(5);
    assert_eq!(story.effects(), []);
    story.end_slow_scans();
    assert_eq!((story.effects(), story.building()), (vec![], vec![]));
    assert!(story.standing("1").starts_with("in-review"), "{}", story.standing("1"));
}

#[test]
fn a_candidate_that_nobody_has_any_more_is_built_again_with_no_strike() {
    let (mut story, [_, tower]) = pair();
    label(&mut story, 1);
    story.succeed("1");
    let copy = story.driver.copy();
    take_over(&mut story, copy, claim(2, &tower));
    story.rejoin("mini", &[]);
    story.answer(EffectResult::Missing);
    assert_eq!((story.ticket("1").attempts, story.ticket("1").tally.strikes), (2, 0));
}

#[test]
fn a_plan_waits_while_its_checkout_is_away_and_is_resumed_by_hand() {
    let (mut story, [mac, tower]) = pair();
    let run = story.submit(plan(&["a"]));
    let copy = story.driver.copy();
    take_over(&mut story, copy, claim(2, &tower));
    story.rejoin("mini", &[]);
    story.wait(10);
    assert_eq!(
        story.standing("a"),
        "pending: its repository is only on mac-coordinator, and waits for that to lead"
    );
    let copy = story.driver.copy();
    take_over(&mut story, copy, claim(3, &mac));
    assert_eq!(story.state(&run), stopped("another coordinator has led since it began"));
}

#[test]
fn a_restored_backup_outbids_whoever_leads_but_only_once() {
    let (mut story, [_, tower]) = pair();
    story.driver.begin_term(|core: Core| core.restart(Term(3)));
    assert_eq!(story.core().term(), Term(4));
    assert_eq!(story.core().term_to_hold(Some(&claim(7, &tower))), Some(Term(8)));
    story.step(|core| core.confirm_term(Term(8)));
    assert_eq!(story.core().term_to_hold(Some(&claim(9, &tower))), None);
}
