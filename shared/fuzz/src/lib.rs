//! Feeds a parser mutations of real input. A test tries the same few each time; with
//! `AGB_FUZZ_SECONDS` it tries new ones for that long.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use fastrand::Rng;

const QUICK_CASES: usize = 1000;

/// What trips up parsers of any kind.
const SNAGS: [&str; 14] = [
    "\n", "\r\n", "\r", "\t", " ", "\0", "é", "İ", "\u{a0}", "\u{200b}", "💥", "\"", "\\",
    "\x1b[31m",
];

const NUMBERS: [&str; 8] =
    ["0", "-1", "1e308", "4294967295", "9223372036854775807", "18446744073709551615", "٣", "null"];

/// Calls `check` with mutations of `samples`, into which it also works the format's own `words`.
pub fn fuzz(samples: &[String], words: &[&str], check: impl Fn(&str)) {
    let seconds = std::env::var("AGB_FUZZ_SECONDS").ok().map(|it| it.parse().expect("a number"));
    let deadline = seconds.map(|it| Instant::now() + Duration::from_secs(it));
    let mut dice = if deadline.is_some() { Rng::new() } else { Rng::with_seed(1) };
    let mut cases = 0;
    while deadline.map_or(cases < QUICK_CASES, |it| Instant::now() < it) {
        let mut text = pick(&mut dice, samples).clone();
        (0..dice.usize(1..8)).for_each(|_| mutate(&mut dice, &mut text, samples, words));
        assert!(catch_unwind(AssertUnwindSafe(|| check(&text))).is_ok(), "it failed on {text:?}");
        cases += 1;
    }
    println!("{cases} cases");
}

fn mutate(dice: &mut Rng, text: &mut String, samples: &[String], words: &[&str]) {
    let place = span(dice, text);
    match dice.u8(..8) {
        0 => text.replace_range(place, ""),
        1 => text.insert_str(place.start, &text[place].repeat(dice.usize(1..4))),
        2 => {
            let other = pick(dice, samples);
            text.replace_range(place, &other[span(dice, other)]);
        }
        3 => text.insert_str(place.start, pick::<&str>(dice, &SNAGS)),
        4 | 5 => text.insert_str(place.start, pick::<&str>(dice, words)),
        _ => {
            let is_digit = |it: char| it.is_ascii_digit();
            let Some(start) = text[place.start..].find(is_digit) else { return };
            let start = place.start + start;
            let end = text[start..].find(|it| !is_digit(it)).map_or(text.len(), |it| start + it);
            text.replace_range(start..end, pick::<&str>(dice, &NUMBERS));
        }
    }
}

/// Mostly a short one.
fn span(dice: &mut Rng, text: &str) -> Range<usize> {
    let (start, most) = (dice.usize(..=text.len()), 1 << dice.u8(..10));
    text.floor_char_boundary(start)..text.floor_char_boundary(start + dice.usize(..most))
}

fn pick<'a, T>(dice: &mut Rng, items: &'a [T]) -> &'a T {
    &items[dice.usize(..items.len())]
}
