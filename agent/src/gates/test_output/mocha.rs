//! Reads Mocha, whose lines cannot be read one by one. It spreads a failed test's name over several
//! lines, and it marks a passing test with the same tick as Jest, AVA and `node:test`.

use std::sync::LazyLock;

use regex::Regex;

use super::{Line, MAX_NAMES, Tests};
use crate::patterns::pattern;

/// Matches a passing test in a suite. One outside any suite is only counted, since AVA and many
/// build tools print the very same line. Mocha adds the time only if the test was slow.
static TICK: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ {4,}[✔✓] (.+?)(?: \(\d+ms\))?$"));
static PASSING: LazyLock<Regex> = LazyLock::new(|| pattern(r"^  (\d+) passing \(\d+[a-z]+\)$"));
static OTHERS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^  (\d+) (pending|failing)$"));
static FAILURE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^  (\d+)\) (.+)"));
static HOOK: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^"(before|after) (all|each)" hook"#));

#[derive(Default)]
pub(super) struct Mocha {
    /// This is `None` until Mocha has printed a summary.
    tests: Option<Tests>,
    /// The names that were ticked since the last summary of any runner.
    ticked: Vec<String>,
    /// The numbers of the failures that the last summary has yet to describe.
    awaited: std::ops::Range<u32>,
    /// The titles so far of the failure that is being read, from its outermost suite inwards.
    titles: Vec<String>,
}

impl Mocha {
    pub(super) fn read_line(&mut self, line: &str) -> Line {
        if !self.titles.is_empty() {
            let title = line.trim_start_matches(' ');
            if line.len() - title.len() == 5 + 2 * self.titles.len() {
                self.titles.push(title.to_owned());
                return Line::Other;
            }
            self.end_failure();
        }
        if let Some(found) = TICK.captures(line) {
            if self.ticked.len() < MAX_NAMES {
                self.ticked.push(found[1].to_owned());
            }
            return Line::Pass;
        }
        if let Some(found) = PASSING.captures(line) {
            let tests = self.tests.get_or_insert_default();
            tests.count("passed", found[1].parse().unwrap_or(0));
            self.ticked.drain(..).for_each(|name| _ = tests.name("passed", &name));
            self.awaited = 0..0;
        } else if let Some(tests) = &mut self.tests
            && let Some(found) = OTHERS.captures(line)
        {
            let number = found[1].parse().unwrap_or(0);
            if &found[2] == "pending" {
                tests.count("skipped", number);
            } else {
                tests.count("failed", number);
                self.awaited = 1..number.saturating_add(1);
            }
        } else if !self.awaited.is_empty()
            && let Some(found) = FAILURE.captures(line)
            // An error's message may have a numbered list of its own.
            && found[1].parse() == Ok(self.awaited.start)
        {
            self.awaited.start += 1;
            self.titles.push(found[2].to_owned());
        }
        Line::Other
    }

    /// Drops the ticks so far, since another runner has just summed them up.
    pub(super) fn forget_ticks(&mut self) {
        self.ticked.clear();
    }

    pub(super) fn finish(mut self) -> Option<Tests> {
        self.end_failure();
        self.tests
    }

    fn end_failure(&mut self) {
        let titles = std::mem::take(&mut self.titles);
        let (Some(tests), Some(own_title)) = (&mut self.tests, titles.last()) else { return };
        // Mocha counts a hook that fails as a test, but not one that passes.
        if HOOK.is_match(own_title) {
            tests.counts.failed = tests.counts.failed.saturating_sub(1);
            tests.count_apart(1);
        }
        let name = titles.join(" > ");
        tests.name("failed", name.strip_suffix(':').unwrap_or(&name));
    }
}
