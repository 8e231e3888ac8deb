//! Spreading quota over time. Each story begins on a Friday at 08:00 UTC.

use agb_model::{Span, UtcOffset};

use crate::tests::fixtures::{reading, window};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, plan};

const HOUR: u64 = 3600;

/// A ticket has been submitted with this much of a window left, which resets in `hours`.
fn story(quota: &str, span: Span, percent: f64, hours: u64) -> Story {
    let mut story = Story::new(&format!("[quota]\ninterval = '30d'\n{quota}"));
    story.step(|core| core.set_utc_offset(UtcOffset(2 * 3600)));
    story.quota = Some(Ok(reading(&[window(span, percent, story.in_secs(hours * HOUR))])));
    story.join("mini", 1);
    story.submit(plan(&["a"]));
    story
}

#[test]
fn each_day_of_the_week_unlocks_a_seventh_of_what_is_not_reserved() {
    for (percent, hours, cap) in [
        (87.2, 168, 4),
        (87.1, 168, 0),
        (87.1, 145, 0),
        (74.3, 144, 4),
        (10.0, 24, 1),
        (10.0, 25, 0),
    ] {
        assert_eq!(
            story("pace = true", Span::Weekly, percent, hours).caps(),
            [cap],
            "{percent} {hours}"
        );
    }
    assert_eq!(story("pace = true", Span::FiveHour, 60.0, 4).caps(), [4]);
}

#[test]
fn a_paced_ticket_resumes_with_the_next_day_and_not_with_the_reset() {
    let mut story = story("pace = true", Span::Weekly, 80.0, 146);
    assert!(
        story.standing("a").ends_with(
            "resets at 2027-01-21T10:00:00Z, but has room again at 2027-01-15T10:00:00Z"
        )
    );
    story.skip(2 * HOUR);
    assert_eq!(story.building(), ["a"]);
}

#[test]
fn what_would_expire_is_spent_in_the_last_tenth_of_its_window() {
    let caps = |percent, hours| story("spend_expiring = true", Span::Weekly, percent, hours).caps();
    assert_eq!([caps(5.0, 17), caps(5.0, 16), caps(0.0, 16)], [[0], [4], [0]]);
}

#[test]
fn working_hours_keep_a_larger_reserve_even_of_what_would_expire() {
    let working = "spend_expiring = true\nworking = { hours = '09:00-13:00', reserve_pct = 40 }";
    let mut story = story(working, Span::Weekly, 30.0, 16);
    assert!(story.standing("a").contains("(40% is reserved)"), "{}", story.standing("a"));
    assert!(story.standing("a").ends_with("but has room again at 2027-01-15T11:00:00Z"));
    story.skip(3 * HOUR);
    assert_eq!(story.building(), ["a"]);
}
