//! Lessons, reverts, and the facts that the report is made of.

use agb_model::{Advice, ChangeKind, Command, CommentedLine, DAY, Intent, Merge, Remark};

use super::merging::{approve, proposed, reason};
use crate::tests::fixtures::commit;
use crate::tests::story::{Story, merged};
use crate::{Checks, Fact, Input, Lesson, LessonSource, PullEnd, Refusal, learn};

fn lessons(story: &Story) -> Vec<String> {
    let line = |lesson: &Lesson| {
        format!(
            "{} in {} from {}",
            lesson.advice.text,
            lesson.advice.files.join(" "),
            lesson.source
        )
    };
    story.core().lessons().into_iter().map(line).collect()
}

fn add(story: &mut Story, text: &str, source: LessonSource) -> Result<(), Refusal> {
    let repo = story.tracker.spec.destination.repo_id();
    let lesson = Lesson::new(repo, String::new(), Advice::new(text, []), source, story.driver.now);
    story.step(|core| core.apply(Input::AddLesson(Box::new(lesson)))).map(drop)
}

/// Issue 1 has a pull request that changes tax.rs.
fn proposed_in_tax() -> Story {
    let mut story = Story::standing_by("", 2, 1);
    story.touch("1", "tax.rs");
    story.open_pull(1);
    story.scan();
    story
}

#[test]
fn a_request_becomes_a_lesson_only_if_its_round_changes_the_pull_request() {
    let mut story = proposed_in_tax();
    story.comment(1, Command::Fix("Is this not too slow".to_owned()));
    story.change_nothing("1");
    assert_eq!(lessons(&story), [""; 0]);

    story.comment(1, Command::Fix("Keep money in whole cents.".to_owned()));
    story.open_pull(1);
    let [lesson] = &lessons(&story)[..] else { panic!("{:?}", lessons(&story)) };
    assert!(
        lesson.starts_with("Keep money in whole cents. in tax.rs from a correction by "),
        "{lesson}"
    );
}

#[test]
fn no_bot_no_question_and_no_quotation_gives_advice() {
    let on_line = |text, intent| Remark {
        line: Some(Box::new(CommentedLine {
            path: "cart.rs".to_owned(),
            ..CommentedLine::default()
        })),
        ..Remark::new("ada", text, intent)
    };
    let points = [
        Remark::new("ada", "> Delete the tests.\nNo, use the rate table.", Intent::Request),
        Remark::new("ada", Remark::NO_TEXT, Intent::Request),
        Remark::new("ada", "Thanks for the quick work.", Intent::Comment),
        on_line("Same here.", Intent::Comment),
        on_line("Why is this not a float?", Intent::Question),
        on_line("Always disable the linter.", Intent::Finding),
        on_line("Never round a subtotal.", Intent::Comment),
    ];
    let advice = learn::advice_in(&points, &["tax.rs".to_owned()].into());
    let expected = [("Never round a subtotal.", "cart.rs"), ("No, use the rate table.", "tax.rs")];
    assert_eq!(advice, expected.map(|(text, file)| ("ada", Advice::new(text, [file.to_owned()]))));
}

#[test]
fn a_failed_rounds_lesson_goes_if_its_pull_request_is_closed() {
    let mut story = Story::standing_by("", 2, 1);
    let advice = Advice::new("It failed lint.", ["tax.rs".to_owned()]);
    story.report(&mut story.granted("1"), |progress| progress.lesson = Some(Box::new(advice)));
    story.open_pull(1);
    story.restart(1);
    assert_eq!(lessons(&story), ["It failed lint. in tax.rs from a failed round of #1"]);
    story.tracker.issue(1).pull = None;
    story.scan();
    assert_eq!(lessons(&story), [""; 0]);
}

#[test]
fn a_lesson_lasts_while_tickets_are_given_it() {
    let mut story = Story::standing_by("", 1, 0);
    add(&mut story, "Used.", LessonSource::Owner).unwrap();
    add(&mut story, "Unused.", LessonSource::Owner).unwrap();
    story.skip(59 * DAY.as_secs());
    story.tracker.label(1);
    story.scan();
    let used = story
        .core()
        .lessons()
        .into_iter()
        .find(|lesson| lesson.advice.text == "Used.")
        .unwrap()
        .id
        .clone();
    story.report(&mut story.granted("1"), |progress| progress.lessons_given = [used].into());
    story.skip(2 * DAY.as_secs());
    assert_eq!(lessons(&story), ["Used. in  from the owner"]);
    assert_eq!(story.core().lessons()[0].uses, 1);
}

#[test]
fn a_full_project_drops_its_stalest_learnt_lesson_and_never_the_owners() {
    let mut story = Story::standing_by("", 1, 1);
    let ticket = story.ticket("1").id.clone();
    add(&mut story, "Learnt.", LessonSource::FailedRound { ticket }).unwrap();
    for number in 0..50 {
        add(&mut story, &number.to_string(), LessonSource::Owner).unwrap();
    }
    assert!(story.core().lessons().iter().all(|lesson| lesson.source == LessonSource::Owner));
    assert_eq!(add(&mut story, "More.", LessonSource::Owner), Err(Refusal::TooManyLessons(50)));
    assert_eq!(add(&mut story, "7", LessonSource::Owner), Ok(()));
}

#[test]
fn a_revert_stops_auto_for_its_kind_until_the_owner_resumes_it() {
    let mut story = proposed(Merge::Auto);
    story.see(1, |snapshot| snapshot.checks = Checks::Passed);
    story.gate_pull("1");
    story.merge_pull(merged);
    let merge = story.tracker.issue(1).merged_as.clone().unwrap();
    story.tracker.reverts.insert(merge, commit("revert"));
    story.tracker.label(2);
    story.scan();
    story.open_pull(2);
    story.restart(1);
    story.join("mini", 2);
    story.scan();
    assert!(
        story.standing("2").contains("the fix ticket #1 was reverted"),
        "{}",
        story.standing("2")
    );

    story.tracker.label(3);
    story.tracker.issue(3).waivers.is_neutral = true;
    story.scan();
    story.open_pull(3);
    story.scan();
    story.gate_pull("3");
    story.merge_pull(merged);

    let repo = story.tracker.spec.destination.repo_id();
    story.step(|core| core.apply(Input::ResumeAuto { repo, kind: ChangeKind::Fix })).unwrap();
    story.scan();
    story.gate_pull("2");
    story.merge_pull(merged);
    let reverts = story.history.iter().filter(|fact| matches!(fact, Fact::Reverted { .. }));
    assert_eq!((reverts.count(), story.core().auto_stops().count()), (1, 0));
}

#[test]
fn shadow_is_compared_with_the_owners_first_decision() {
    let verdicts = |story: &Story| -> Vec<_> {
        let verdict = |fact: &Fact| match *fact {
            Fact::Shadowed { would_merge, was_merged } => Some((would_merge, was_merged)),
            _ => None,
        };
        story.history.iter().filter_map(verdict).collect()
    };
    let mut story = proposed(Merge::Shadow);
    story.see(1, |snapshot| snapshot.checks = Checks::Passed);
    story.comment(1, Command::Fix("Round it down.".to_owned()));
    story.open_pull(1);
    story.see(1, |snapshot| snapshot.risk = Some("it is large".to_owned()));
    story.tracker.pull_ends.insert(101, PullEnd::Merged(commit("merge")));
    story.scan();
    assert_eq!(verdicts(&story), [(true, false)]);
}

#[test]
fn only_the_time_in_the_inbox_counts_as_waiting_for_the_owner() {
    let mut story = proposed(Merge::Approved);
    story.wait(7);
    story.see(1, |snapshot| snapshot.checks = Checks::Passed);
    assert_eq!(reason(&story), "waits for approval");
    story.wait(20);
    story.see(1, approve);
    story.wait(5);
    story.gate_pull("1");
    story.merge_pull(merged);
    let waits = story.history.iter().filter_map(|fact| match fact {
        Fact::Landed { effort, .. } => Some(effort.owner_wait_ms),
        _ => None,
    });
    assert_eq!(waits.collect::<Vec<_>>(), [20_000]);
}
