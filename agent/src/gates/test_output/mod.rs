//! Reads what test runners print, a line at a time.

mod mocha;
mod shapes;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use agb_model::text::one_line;
use agb_model::{Better, Parser};
use regex::{Captures, Regex, RegexSet};

use self::mocha::Mocha;
use self::shapes::{LineKind, SHAPES, SILENT_ON_SUCCESS};
use super::Tests;

const MAX_NAMES: usize = 50_000;
const MAX_NUMBERS: usize = 50;

const NUMBER: &str =
    r"^agb-metric: +([\w.-]{1,60}) +(-?[\d.]+(?:[eE][-+]?\d+)?) +(higher|lower)\s*$";

/// Matches what pnpm and Turborepo put before each line of a workspace member's test script.
const MEMBER: &str = r"^[\w@./-]+[ :]test(?:[:-][\w-]+)*: ";

/// Returns a line as its runner printed it: without colour, and without the name of a workspace's
/// member.
pub(super) fn undecorated(line: &str) -> Cow<'_, str> {
    let line = if line.contains('\x1b') {
        PATTERNS.colour.replace_all(line, "")
    } else {
        Cow::Borrowed(line)
    };
    match PATTERNS.member.find(&line) {
        Some(prefix) => Cow::Owned(line[prefix.end()..].to_owned()),
        None => line,
    }
}

struct Patterns {
    /// This matches a line that has any of the shapes, or that is a metric.
    any: RegexSet,
    shapes: Vec<Regex>,
    number: Regex,
    count: Regex,
    colour: Regex,
    member: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let compile = |pattern| Regex::new(pattern).expect("a valid pattern");
    let shapes = SHAPES.map(|(.., pattern)| pattern);
    Patterns {
        any: RegexSet::new(shapes.iter().chain(&[NUMBER])).expect("valid patterns"),
        shapes: shapes.map(compile).into(),
        number: compile(NUMBER),
        count: compile(r"(?<n>\d+) (?<word>[a-z]+)|(?<w>[A-Za-z][a-z ]*)(?:[ =]|: +)(?<m>\d+)"),
        member: compile(MEMBER),
        colour: compile(r"\x1b\[[0-9;]*[A-Za-z]"),
    }
});

#[derive(PartialEq)]
pub(super) enum Line {
    /// It says that one test passed.
    Pass,
    Other,
}

pub(super) struct Reader {
    parser: Parser,
    by_runner: BTreeMap<Parser, Reading>,
    mocha: Mocha,
    numbers: BTreeMap<String, (f64, Better)>,
}

impl Reader {
    pub(super) fn new(parser: Parser) -> Self {
        let parser = if parser == Parser::Xcodebuild { Parser::Swift } else { parser };
        Self {
            parser,
            by_runner: BTreeMap::new(),
            mocha: Mocha::default(),
            numbers: BTreeMap::new(),
        }
    }

    pub(super) fn read_line(&mut self, line: &str) -> Line {
        let Patterns { any, shapes, number, .. } = &*PATTERNS;
        let line = undecorated(line);
        let line = line.trim_end();
        let mut kind =
            if self.wants(Parser::Mocha) { self.mocha.read_line(line) } else { Line::Other };
        if !any.is_match(line) {
            return kind;
        }
        if let Some((_, [name, value, better])) = number.captures(line).map(|found| found.extract())
            && let Some(reported) = value
                .parse()
                .ok()
                .filter(|value: &f64| value.is_finite())
                .zip(Better::from_word(better))
            && self.numbers.len() < MAX_NUMBERS
        {
            self.numbers.insert(name.to_owned(), reported);
        }
        for ((runner, line_kind, _), shape) in SHAPES.iter().zip(shapes) {
            for found in shape.captures_iter(line) {
                if matches!(line_kind, LineKind::Summary) {
                    self.mocha.forget_ticks();
                }
                if self.wants(*runner)
                    && self.by_runner.entry(*runner).or_default().read_line(*line_kind, &found)
                        == Line::Pass
                {
                    kind = Line::Pass;
                }
            }
        }
        kind
    }

    fn wants(&self, runner: Parser) -> bool {
        [Parser::Auto, runner].contains(&self.parser)
    }

    /// Returns the tests of all the runners that ran, and the gate's own numbers.
    pub(super) fn finish(self) -> (Option<Tests>, BTreeMap<String, (f64, Better)>) {
        let ran = self.by_runner.into_iter().filter_map(|(runner, reading)| reading.finish(runner));
        let mocha = self.mocha.finish().map(|tests| tests.of(Parser::Mocha));
        let tests = ran.chain(mocha).reduce(|mut all, tests| {
            let Tests { counts, failures_apart, passed, failed, runners } = tests;
            for (status, count) in
                [("passed", counts.passed), ("failed", counts.failed), ("skipped", counts.skipped)]
            {
                all.count(status, count);
            }
            all.count_apart(failures_apart);
            all.passed.extend(passed);
            all.failed.extend(failed);
            all.runners.extend(runners);
            all
        });
        (tests, self.numbers)
    }
}

/// The output as one runner's shapes read it.
#[derive(Default)]
struct Reading {
    tests: Tests,
    /// Whether there is any sign that this runner ran.
    has_run: bool,
    has_full_report: bool,
}

impl Reading {
    fn read_line(&mut self, line_kind: LineKind, found: &Captures) -> Line {
        self.has_run |= matches!(line_kind, LineKind::Summary | LineKind::CountedCase);
        self.has_full_report |= matches!(line_kind, LineKind::FullReport);
        self.tests.read_line(line_kind, found)
    }

    fn finish(mut self, runner: Parser) -> Option<Tests> {
        if SILENT_ON_SUCCESS.contains(&runner) && !self.has_full_report {
            let partial = std::mem::take(&mut self.tests.counts);
            self.tests.count_apart(partial.failed);
        }
        self.has_run.then(|| self.tests.of(runner))
    }
}

impl Tests {
    fn of(self, runner: Parser) -> Self {
        Self { runners: [runner].into(), ..self }
    }

    fn read_line(&mut self, line_kind: LineKind, found: &Captures) -> Line {
        let part = |name| found.name(name).map(|part| part.as_str());
        if let Some(name) = part("name") {
            let status = part("status").unwrap_or("failed").to_lowercase();
            self.count(&status, u32::from(matches!(line_kind, LineKind::CountedCase)));
            return self.name(&status, name);
        }
        let number_in = |name| part(name).and_then(|number| number.parse().ok()).unwrap_or(0);
        self.count("passed", number_in("total"));
        self.count_apart(number_in("outside"));
        let takes_from_passed = matches!(line_kind, LineKind::Shortfall) || part("total").is_some();
        for count in PATTERNS.count.captures_iter(part("counts").unwrap_or_default()) {
            let either = |names: [&str; 2]| {
                names.iter().find_map(|name| count.name(name)).map_or("", |part| part.as_str())
            };
            let number = either(["n", "m"]).parse().unwrap_or(0);
            self.count(&either(["word", "w"]).to_lowercase(), number);
            if takes_from_passed {
                self.counts.passed = self.counts.passed.saturating_sub(number);
            }
        }
        Line::Other
    }

    pub(super) fn count(&mut self, status: &str, number: u32) {
        let count = match status {
            "pass" | "passed" | "ran" | "succeeded" | "xpassed" => &mut self.counts.passed,
            "cancelled" | "error" | "errors" | "fail" | "failed" | "failure" | "failures" => {
                &mut self.counts.failed
            }
            "deselected" | "expected failures" | "ignored" | "pending" | "skip" | "skipped"
            | "todo" | "xfailed" => &mut self.counts.skipped,
            _ => return,
        };
        *count = count.saturating_add(number);
    }

    fn count_apart(&mut self, failures: u32) {
        self.failures_apart = self.failures_apart.saturating_add(failures);
    }

    pub(super) fn name(&mut self, status: &str, name: &str) -> Line {
        let is_wanted = self.passed.len() + self.failed.len() < MAX_NAMES
            && !["Console", "Test suite failed to run"].contains(&name);
        let name = is_wanted.then(|| one_line(name, 200));
        match status {
            "ok" | "pass" | "passed" => {
                self.passed.extend(name);
                return Line::Pass;
            }
            "error" | "fail" | "failed" => self.failed.extend(name),
            _ => {}
        }
        Line::Other
    }
}
