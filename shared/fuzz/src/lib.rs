//! Feeds a parser mutations of real input. A test tries the same mutations each time. With
//! `AGB_FUZZ_SECONDS`, it tries new ones for that long.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use fastrand::Rng;

const QUICK_CASES: usize = 1000;

/// Fragments that trip up parsers of any kind.
const TRICKY_FRAGMENTS: [&str; 14] = [
    "\n", "\r\n", "\r", "\t", " ", "\0", "é", "İ", "\u{a0}", "\u{200b}", "💥", "\"", "\\",
    "\x1b[31m",
];

const NUMBERS: [&str; 8] =
    ["0", "-1", "1e308", "4294967295", "9223372036854775807", "18446744073709551615", "٣", "null"];

/// Calls `check` with mutations of `samples`. Some mutations insert the format's own `words`.
pub fn fuzz(samples: &[String], words: &[&str], check: impl Fn(&str)) {
    let seconds =
        std::env::var("AGB_FUZZ_SECONDS").ok().map(|text| text.parse().expect("a number"));
    let deadline = seconds.map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let mut rng = if deadline.is_some() { Rng::new() } else { Rng::with_seed(1) };
    let mut cases = 0;
    while deadline.map_or(cases < QUICK_CASES, |deadline| Instant::now() < deadline) {
        let mut text = pick(&mut rng, samples).clone();
        for _ in 0..rng.usize(1..8) {
            mutate(&mut rng, &mut text, samples, words);
        }
        assert!(catch_unwind(AssertUnwindSafe(|| check(&text))).is_ok(), "it failed on {text:?}");
        cases += 1;
    }
    println!("{cases} cases");
}

fn mutate(rng: &mut Rng, text: &mut String, samples: &[String], words: &[&str]) {
    let place = span(rng, text);
    match rng.u8(..8) {
        0 => text.replace_range(place, ""),
        1 => text.insert_str(place.start, &text[place].repeat(rng.usize(1..4))),
        2 => {
            let other = pick(rng, samples);
            text.replace_range(place, &other[span(rng, other)]);
        }
        3 => text.insert_str(place.start, pick::<&str>(rng, &TRICKY_FRAGMENTS)),
        4 | 5 => text.insert_str(place.start, pick::<&str>(rng, words)),
        _ => {
            let is_digit = |character: char| character.is_ascii_digit();
            let Some(start) = text[place.start..].find(is_digit) else { return };
            let start = place.start + start;
            let end = text[start..]
                .find(|character| !is_digit(character))
                .map_or(text.len(), |character| start + character);
            text.replace_range(start..end, pick::<&str>(rng, &NUMBERS));
        }
    }
}

/// Picks a random range of `text`, which is usually short.
fn span(rng: &mut Rng, text: &str) -> Range<usize> {
    let start = rng.usize(..=text.len());
    let most = 1 << rng.u8(..10);
    text.floor_char_boundary(start)..text.floor_char_boundary(start + rng.usize(..most))
}

fn pick<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[rng.usize(..items.len())]
}
