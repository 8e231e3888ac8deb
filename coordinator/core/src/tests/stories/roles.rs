//! Planners and reviewers.

use agb_model::{Cause, Stage};

use crate::Submission;
use crate::tests::fixtures::{commit, design, machine};
use crate::tests::story::{Story, plan};

const TIERS: &str = r#"
    providers = { small.command = ["small"], big.command = ["big"], other.command = ["other"] }
    pools = { small.family = "one", big.family = "one", other = { family = "two", cap = 1 } }
    tiers = { mid = ["small"], frontier = ["big", "other"] }
"#;

fn with_roles(entries: &[&str], plans: bool) -> Submission {
    let mut plan = plan(entries);
    plan.spec.check_policy.plans = plans;
    plan.spec.check_policy.reviews = 1;
    plan
}

fn story(programs: &[&str], submission: Submission) -> Story {
    let mut story = Story::new(TIERS);
    story.connect("mini", machine(2, programs), &[]);
    story.submit(submission);
    story
}

/// Reports that a ticket's first call has ended, and asks for the next call in `stage`.
fn go_on_to(story: &mut Story, name: &str, stage: Stage) {
    story.report(&mut story.granted(name), |progress| {
        progress.stage = stage;
        progress.calls_ended = 1;
        progress.calls_asked = 2;
        match stage {
            Stage::Reviewing => progress.checkpoint = Some(commit("built")),
            _ => progress.design = Some(design()),
        }
    });
}

#[test]
fn a_frontier_planner_comes_first_and_its_design_outlasts_a_strike_but_not_an_edit() {
    let mut story = story(&["small", "big"], with_roles(&["a"], true));
    assert_eq!(story.standing("a"), "planning: attempt 1, round 1 on mini");
    go_on_to(&mut story, "a", Stage::Building);
    story.fail("a", Cause::GateFailed);
    assert_eq!(story.permits("mini"), ["a 1 big", "a 2 small", "a 1 small"]);
    assert_eq!(story.granted("a").build().design, Some(design()));

    story.fail("a", Cause::GateFailed);
    let mut edited = with_roles(&["a"], true);
    edited.tickets[0].brief.body = "Something else.".to_owned();
    story.submit(edited);
    assert!(story.granted("a").build().needs_design);
}

#[test]
fn a_vague_ticket_is_parked_and_an_outage_of_its_planner_is_not_taken_for_that() {
    let mut story = story(&["small", "big"], with_roles(&["a"], true));
    story.fail("a", Cause::ProviderUnavailable);
    story.wait(2);
    story.fail("a", Cause::TooVague);
    assert_eq!(
        (story.standing("a").as_str(), story.ticket("a").strikes()),
        ("parked: TooVague", 0)
    );
}

#[test]
fn a_reviewer_is_of_another_family_even_if_that_means_waiting() {
    let mut story = story(&["small", "big", "other"], with_roles(&["a", "b"], false));
    ["a", "b"].into_iter().for_each(|name| go_on_to(&mut story, name, Stage::Reviewing));
    assert_eq!(story.permits("mini")[2..], ["a 2 other"]);
    assert_eq!(
        story.standing("b"),
        "reviewing: attempt 1, round 1 on mini, waiting for room in a pool"
    );

    story.miss("a", Cause::UsageLimit, None);
    assert_eq!(story.permits("mini"), ["b 2 big"], "unless that family has no quota");
}

#[test]
fn a_machine_with_no_frontier_model_reviews_with_its_best() {
    let mut story = story(&["small"], with_roles(&["a"], false));
    go_on_to(&mut story, "a", Stage::Reviewing);
    assert_eq!(story.permits("mini"), ["a 1 small", "a 2 small"]);
}

#[test]
fn work_whose_reviewer_has_no_quota_pauses_and_then_needs_no_builder() {
    let mut story = story(&["small", "other"], with_roles(&["a"], false));
    go_on_to(&mut story, "a", Stage::Reviewing);
    story.miss("a", Cause::UsageLimit, story.in_secs(10));
    story.wait(39);
    assert!(story.standing("a").starts_with("paused: other is at its usage limit"));
    story.wait(1);
    assert!(story.granted("a").build().resumes_checkpoint());
}
