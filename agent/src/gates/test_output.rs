//! Reads what test runners print, a line at a time.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use agb_model::text::one_line;
use agb_model::{Better, Parser};
use regex::{Captures, Regex, RegexSet};

use super::Tests;

const MAX_NAMES: usize = 50_000;
const MAX_NUMBERS: usize = 50;

/// What a line of a test runner's output says.
#[derive(Clone, Copy)]
enum LineKind {
    /// The line has a test's `name`, and its `status` unless it failed. A later summary counts the
    /// test.
    Case,
    /// The line is like a `Case`, but is counted at once, since its runner prints no summary.
    CountedCase,
    /// The line has `counts`, such as "3 passed, 1 failed".
    Summary,
    /// The line says how many tests of the last summary did not pass after all, such as "errors=1".
    Shortfall,
}

#[rustfmt::skip]
const SHAPES: [(Parser, LineKind, &str); 22] = {
    use Parser::{Cargo, Go, Jest, Node, Pytest, Swift, Unittest, Vitest};
    use LineKind::{Case, CountedCase, Shortfall, Summary};
    [
        // A doc test is named for its item and its line, so it is only counted.
        (Cargo, Case, r"^test (?<name>\S+)(?: - should panic)? \.\.\. (?<status>ok|FAILED)"),
        (Cargo, Case, r"^---- (?<name>.+?)(?: \(line \d+\))? stdout ----$"),
        (Cargo, Summary, r"^test result: \w+\. (?<counts>.*)"),
        (Go, CountedCase, r"^\s*--- (?<status>PASS|FAIL|SKIP): (?<name>\S+)"),
        (Go, CountedCase, r"^FAIL\t(?<name>\S+ \[(?:build|setup) failed\])$"),
        (Go, Summary, r"^(?:ok  |FAIL)\t\S+\t(?:[\d.]+s|\(cached\))"),
        (Jest, Case, r"^ ?FAIL +(?<name>\S+\.[cm]?[jt]sx?)"),
        (Jest, Case, r"^  ● (?<name>.+)"),
        (Jest, Summary, r"^Tests: +(?<counts>.*\d total)$"),
        (Node, Case, r"^\s*not ok \d+ - (?<name>[^#]+)$"),
        (Node, Case, r"^\s*✖ (?<name>.+) \([\d.]+ms\)$"),
        (Node, Summary, r"^[#ℹ] (?<counts>(?:pass|fail|cancelled|skipped|todo) \d+)$"),
        (Pytest, Case, r"^(?<status>PASSED|FAILED|ERROR) (?<name>\S+\.\w+(?:::[^\s\[]+(?:\[.*?\])?)?)(?: - |$)"),
        (Pytest, Summary, r"^=* ?(?<counts>(?:\d+ [a-z ]+, )*\d+ (?:passed|failed|skipped|x\w+|deselected|errors?|warnings?|subtests \w+|rerun)(?:, \d+ \w+)*|no tests ran) in [\d.]+s"),
        (Swift, CountedCase, r"^Test [Cc]ase '(?<name>.+?)' (?<status>passed|failed|skipped)"),
        (Swift, CountedCase, r#"^\W+Test (?<name>\S+\(\S*\)|".*")(?: with \d+ test cases?)? (?<status>passed|failed|skipped)"#),
        (Swift, Summary, r"^\s*Executed \d+ tests?, with "),
        (Unittest, Case, r"^(?:FAIL|ERROR): \S+ \((?<name>\S+)\)"),
        (Unittest, Summary, r"^(?<counts>Ran \d+) tests? in [\d.]+s$"),
        (Unittest, Shortfall, r"^(?:OK|FAILED) \((?<counts>[a-z ]+=\d+.*)\)$"),
        (Vitest, Case, r"^ FAIL +(?<name>.+?)(?: \[ .* \])?$"),
        (Vitest, Summary, r"^ +Tests +(?<counts>\d+ \w+.* \(\d+\)|no tests)$"),
    ]
};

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
        count: compile(r"(?<n>\d+) (?<word>[a-z]+)|(?<w>[A-Za-z][a-z ]*)[ =](?<m>\d+)"),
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
    /// The tests as each runner's shapes would read them, and whether there is any sign that this
    /// runner ran.
    by_runner: BTreeMap<Parser, (Tests, bool)>,
    numbers: BTreeMap<String, (f64, Better)>,
}

impl Reader {
    pub(super) fn new(parser: Parser) -> Self {
        let parser = if parser == Parser::Xcodebuild { Parser::Swift } else { parser };
        Self { parser, by_runner: BTreeMap::new(), numbers: BTreeMap::new() }
    }

    pub(super) fn read_line(&mut self, line: &str) -> Line {
        let Patterns { any, shapes, number, .. } = &*PATTERNS;
        let line = undecorated(line);
        let line = line.trim_end();
        let mut kind = Line::Other;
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
            let is_wanted = [Parser::Auto, *runner].contains(&self.parser);
            let Some(found) = shape.captures(line).filter(|_| is_wanted) else { continue };
            let (tests, has_run) = self.by_runner.entry(*runner).or_default();
            *has_run |= matches!(line_kind, LineKind::Summary | LineKind::CountedCase);
            if tests.read_line(*line_kind, &found) == Line::Pass {
                kind = Line::Pass;
            }
        }
        kind
    }

    /// Returns the tests of all the runners that ran, and the gate's own numbers.
    pub(super) fn finish(self) -> (Option<Tests>, BTreeMap<String, (f64, Better)>) {
        let ran =
            self.by_runner.into_values().filter(|(_, has_run)| *has_run).map(|(tests, _)| tests);
        let tests = ran.reduce(|mut all, Tests { counts, passed, failed }| {
            for (status, count) in
                [("passed", counts.passed), ("failed", counts.failed), ("skipped", counts.skipped)]
            {
                all.count(status, count);
            }
            all.passed.extend(passed);
            all.failed.extend(failed);
            all
        });
        (tests, self.numbers)
    }
}

impl Tests {
    fn read_line(&mut self, line_kind: LineKind, found: &Captures) -> Line {
        let part = |name| found.name(name).map(|part| part.as_str());
        if let Some(name) = part("name") {
            let status = part("status").unwrap_or("failed").to_lowercase();
            self.count(&status, u32::from(matches!(line_kind, LineKind::CountedCase)));
            return self.name(&status, name);
        }
        for count in PATTERNS.count.captures_iter(part("counts").unwrap_or_default()) {
            let either = |names: [&str; 2]| {
                names.iter().find_map(|name| count.name(name)).map_or("", |part| part.as_str())
            };
            let number = either(["n", "m"]).parse().unwrap_or(0);
            self.count(&either(["word", "w"]).to_lowercase(), number);
            if matches!(line_kind, LineKind::Shortfall) {
                self.counts.passed = self.counts.passed.saturating_sub(number);
            }
        }
        Line::Other
    }

    pub(super) fn count(&mut self, status: &str, number: u32) {
        let count = match status {
            "pass" | "passed" | "ran" | "xpassed" => &mut self.counts.passed,
            "cancelled" | "error" | "errors" | "fail" | "failed" | "failures" => {
                &mut self.counts.failed
            }
            "deselected" | "expected failures" | "ignored" | "skip" | "skipped" | "todo"
            | "xfailed" => &mut self.counts.skipped,
            _ => return,
        };
        *count = count.saturating_add(number);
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the counts as `passed/failed/skipped`, then the names that passed, then those that
    /// failed.
    fn read(parser: Parser, output: &str) -> Option<String> {
        let mut reader = Reader::new(parser);
        output.lines().for_each(|line| _ = reader.read_line(line));
        let Tests { counts, passed, failed } = reader.finish().0?;
        Some(
            format!("{}/{}/{} {passed:?} {failed:?}", counts.passed, counts.failed, counts.skipped)
                .replace('"', ""),
        )
    }

    #[test]
    fn each_recorded_runner_is_read_alike_by_name_unnamed_and_in_colour() {
        use Parser::{Cargo, Go, Jest, Node, Pytest, Unittest, Vitest};
        let py = "tests/test_tax.py::test";
        for (file, parser, expected) in [
            ("cargo", Cargo, "3/1/1 [tests::overflows, adds] {tests::rounds}"),
            ("cargo-quiet", Cargo, "3/1/1 [] {tests::rounds}"),
            ("go", Go, "3/1/1 [TestAdds, TestAdds/zero, TestCart] {TestRounds}"),
            ("go-quiet", Go, "0/1/0 [] {TestRounds}"),
            ("jest", Jest, "1/1/2 [] {j/cart.test.js, j/tax.test.js, tax › rounds}"),
            ("node-spec", Node, "1/1/2 [] {rounds, tax}"),
            ("node-tap", Node, "1/1/2 [] {rounds, tax}"),
            (
                "pytest",
                Pytest,
                &format!("2/2/2 [{py}_adds, {py}_each[a - b]] {{{py}_rounds, {py}_stores}}"),
            ),
            ("pytest-quiet", Pytest, &format!("2/2/2 [] {{{py}_rounds, {py}_stores}}")),
            ("unittest", Unittest, "1/2/1 [] {unit.Tax.test_rounds, unit.Tax.test_stores}"),
            ("vitest", Vitest, "1/1/2 [] {v/cart.test.mjs, v/tax.test.mjs > tax > rounds}"),
        ] {
            let path = format!("{}/recordings/runners/{file}.txt", env!("CARGO_MANIFEST_DIR"));
            let output = std::fs::read_to_string(path).unwrap();
            let coloured = output.replace('\n', "\x1b[0m\r\n\x1b[1;31m");
            for (parser, output) in
                [(parser, &output), (Parser::Auto, &output), (parser, &coloured)]
            {
                assert_eq!(read(parser, output).as_deref(), Some(expected), "{file} by {parser}");
            }
            assert_eq!(read(Parser::ExitCode, &output), None);
        }
    }

    /// These lines follow public reports of Apple's tools, and are no recording.
    #[test]
    fn xctest_and_swift_testing_add_up() {
        let output = "Test Case '-[ShopTests.Tax testAdds]' started.\n\
            Test Case '-[ShopTests.Tax testAdds]' passed (0.001 seconds).\n\
            Test case 'Tax.testRefunds()' skipped on 'My Mac - xctest (7)' (0.001 seconds)\n\
            \t Executed 2 tests, with 1 test skipped and 0 failures (0 unexpected) in 0.1 (0.1) seconds\n\
            ✘ Test rounds() recorded an issue at Tax.swift:9:5: Expectation failed\n\
            ✘ Test rounds() failed after 0.001 seconds with 1 issue.\n\
            ✔ Test each(rate:) with 3 test cases passed after 0.001 seconds.\n\
            ✘ Test run with 2 tests in 1 suite failed after 0.002 seconds with 1 issue.";
        let expected = "2/1/1 [-[ShopTests.Tax testAdds], each(rate:)] {rounds()}";
        assert_eq!(read(Parser::Xcodebuild, output).as_deref(), Some(expected));
    }

    #[test]
    fn other_output_is_no_summary_and_only_a_whole_line_is_a_number() {
        let output = "3 files in 0.2s\nERROR: no (such)\nFAIL a.js\nOK (size=3)\n\
            agb-metric: size 1.5e3 lower\nagb-metric: nan 1e999 lower\n# agb-metric: x 1 higher";
        let mut reader = Reader::new(Parser::Auto);
        output.lines().for_each(|line| _ = reader.read_line(line));
        assert_eq!(reader.finish(), (None, [("size".to_owned(), (1500.0, Better::Lower))].into()));
    }
}
