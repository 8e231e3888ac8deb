//! A ticket whose work is found to be done already, and others that end with nothing wrong.

use agb_model::{Cause, Merge};

use crate::tests::story::{Story, plan};
use crate::{News, RunState};

#[test]
fn an_issue_is_handed_to_its_owner_and_is_built_only_if_they_label_it_again() {
    let mut story = Story::standing_by("", 1, 1);
    story.fail("1", Cause::NothingToDo);
    story.wait(3600);
    assert_eq!(story.standing("1"), "nothing-to-do: NothingToDo");
    assert_eq!((story.ticket("1").attempts, story.ticket("1").strikes()), (1, 0));
    let issue = story.tracker.issue(1);
    assert!(issue.is_parked && matches!(issue.news, Some(News::NothingToDo { .. })));

    story.tracker.label(1);
    story.scan();
    assert_eq!(story.building(), ["1"]);
}

#[test]
fn neither_that_nor_a_question_trips_the_breaker() {
    for cause in [Cause::NothingToDo, Cause::BuilderQuestion, Cause::TooVague] {
        let mut story = Story::standing_by("", 1, 4);
        ["1", "2", "3"].iter().for_each(|name| story.fail(name, cause));
        assert_eq!((story.building(), story.alarms.len()), (vec!["4".to_owned()], 0));
    }
}

#[test]
fn it_stops_no_burn() {
    let (mut story, run) = Story::burning(1, Merge::Approved, &["1", "2", "3"]);
    ["1", "2", "3"].iter().for_each(|name| story.fail(name, Cause::NothingToDo));
    story.wait(5);
    assert_eq!(story.state(&run), RunState::Finished);
}

#[test]
fn a_plan_goes_on_from_it_and_does_not_ask_again() {
    let (mut story, run) = Story::running(1, &["a", "b needs a"]);
    story.fail("a", Cause::NothingToDo);
    assert!(story.retry("a").unwrap_err().contains("being built on it"));
    story.stop(&run);
    story.submit(plan(&["a", "b needs a"]));
    story.wait(60);
    story.merge("b");
    assert_eq!((story.state(&run), story.ticket("a").attempts), (RunState::Finished, 1));
}
