//! What is reported when work is due, and does not get done.

use agb_model::{Cause, Span};

use crate::tests::fixtures::{agent, gb, reading, window};
use crate::tests::inputs::Inputs;
use crate::tests::story::Story;

#[test]
fn tickets_that_cannot_start_are_reported_with_the_cause_and_a_full_fleet_is_not() {
    let causes: [(fn(&mut Story), _, _); 5] = [
        (|story| story.quota_is(5.0, story.in_secs(3600)), "has 5% of its 5-hour quota", false),
        (|story| story.step(|core| core.pause(None)).unwrap(), "the pool is paused", false),
        (
            |story| story.step(|core| core.pause(Some(&agent("mini")))).unwrap(),
            "mini is paused",
            false,
        ),
        (|story| story.step(|core| core.disconnect(&agent("mini"))), "", false),
        (
            |story| story.change("mini", |machine| machine.headroom.disk_free = Some(gb(1.0))),
            "1 GB free on mini",
            true,
        ),
    ];
    for (cause, words, needs_repair) in causes {
        let mut story = Story::standing_by("", 1, 0);
        cause(&mut story);
        assert_eq!(story.core().stoppages(), []);
        (1..=2).for_each(|number| story.tracker.label(number));
        story.scan();
        let [(line, is_broken)] = &story.core().stoppages()[..] else { panic!("{words}") };
        assert!(line.starts_with("2 tickets cannot start: ") && line.contains(words), "{line}");
        assert_eq!(*is_broken, needs_repair, "{line}");
    }
    assert_eq!(Story::standing_by("", 1, 3).core().stoppages(), []);
}

#[test]
fn a_paused_scanner_is_reported_once_a_ticket_waits_for_it() {
    let mut story = Story::standing_by("", 1, 2);
    story.step(|core| core.tell(crate::Input::PauseScanner(true)));
    story.open_pull(1);
    assert!(
        story.core().stoppages()[0].0.starts_with("1 ticket cannot start: the scanner is paused")
    );
}

#[test]
fn a_refused_login_is_reported_until_it_is_given_another_try() {
    let mut story = Story::standing_by("", 1, 1);
    story.miss("1", Cause::ProviderRefused, None);
    assert!(story.core().stoppages().iter().any(|(line, _)| line.contains("has refused mini")));
    story.step(|core| core.resume(None)).unwrap();
    assert_eq!(story.core().stoppages(), []);
}

#[test]
fn the_spent_window_that_comes_back_last_is_the_one_that_is_named() {
    let mut story = Story::standing_by("", 1, 0);
    let [soon, late] = [3600, 4 * 24 * 3600].map(|seconds| story.in_secs(seconds));
    let windows = [window(Span::FiveHour, 0.0, soon), window(Span::Weekly, 4.0, late)];
    story.quota = Some(Ok(reading(&windows)));
    story.tracker.label(1);
    story.scan();
    let pool = story.core().pool_use().remove(0);
    assert_eq!((pool.window.unwrap().span, pool.resets_at), (Span::Weekly, late));
    assert!(pool.reason.unwrap().contains("4% of its weekly quota"));
}

#[test]
fn a_machine_is_last_seen_when_it_last_spoke_even_after_a_restart() {
    let mut story = Story::standing_by("", 1, 0);
    story.wait(3);
    let spoke = story.in_secs(0);
    story.silence("mini");
    story.wait(20);
    story.restart(60);
    assert_eq!(story.core().agents().next().unwrap().last_seen, spoke);
}
