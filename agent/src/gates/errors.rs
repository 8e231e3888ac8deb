//! The errors in a gate's output that are no failed test: what a compiler, a linter or the runner
//! itself complains of. A gate that is red in any case shows new harm only through these.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use agb_model::Secrets;
use agb_model::text::one_line;
use regex::{Regex, RegexSet};
use serde::{Deserialize, Serialize};

use crate::patterns::pattern;

const MAX_KEPT: usize = 2000;

const SHAPES: [&str; 13] = [
    // This is the form of Go, gcc, clang, Swift, flake8 and ruff.
    r"^\S+\.\w+:\d+:\d+: ",
    // This is the form of mypy and javac.
    r"^\S+\.\w+:\d+: error: ",
    // This is the form of tsc and of the C# compiler.
    r"^\S+\.\w+(\(\d+,\d+\):|:\d+:\d+ -) error ",
    // This is the form of ESLint.
    r"^ +\d+:\d+ +error ",
    // This is the form of rustc, and of the targets that cargo names.
    r"^error(\[E\d+\])?: ",
    // A failed Go package counts too, since tests in two packages may have the same name.
    r"^FAIL\t\S+",
    r"^g?make(\[\d+\])?: \*\*\* ",
    // Jest and Vitest report a file that did not load, and an error outside any test, like this.
    r"^  ● Test suite failed to run",
    r"^ +Errors +\d+ errors?$",
    // These are the forms of pytest and pytest-cov.
    r"^(INTERNALERROR>|FAIL Required test coverage)",
    // Gradle and Maven name each step that failed, whether it compiles, lints or tests. A line with
    // a path in it is left out, since the path differs between worktrees.
    r"^Execution failed for task '",
    r"^\[ERROR\] Failed to execute goal [^/]*$",
    // RSpec reports a file that did not load, and a hook that failed outside any test, like this.
    r"^An error occurred (while loading |in an? `)",
];

static ERROR: LazyLock<RegexSet> = LazyLock::new(|| RegexSet::new(SHAPES).expect("valid patterns"));
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^\S+: (warning|note|remark): |^error: (\d+ targets? failed|could not compile)")
});
/// Numbers are dropped from an error, since line numbers move and times vary.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b\d[\d.]*s?\b"));
static GO_TEST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^ *(?:=== (?:RUN|CONT|NAME)|--- FAIL:) +(\S+)"));
static GO_MESSAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ +\S+_test\.go:[0-9]+: "));
static TAKEN_PORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)address (already )?in use|AddrInUse|BindException|port \d+ is (already )?in use")
});

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Errors {
    /// How often each error was printed.
    counts: BTreeMap<String, u32>,
    /// Whether something could not listen on a port.
    pub(super) has_port_clash: bool,
    /// Whether the runner gave up before its first test.
    pub(super) has_run_nothing: bool,
    /// The Go test whose messages are being printed, and how many each test has printed.
    #[serde(skip)]
    go_test: Option<String>,
    #[serde(skip)]
    go_messages: BTreeMap<String, u32>,
}

/// Returns what a failed test says in `line`, as pytest, Go, Rust and JavaScript's runners print that.
pub(super) fn message_of_test(line: &str) -> Option<&str> {
    static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?:E {2,}(\S.*)| +\S+_test\.go:\d+: (\S.*)| *((?:\w*Error: |assertion ).*))")
    });
    Some(MESSAGE.captures(line)?.extract::<1>().1[0])
}

pub(super) fn is_error(line: &str) -> bool {
    ERROR.is_match(line) && !HARMLESS.is_match(line)
}

impl Errors {
    pub(super) fn read_line(&mut self, line: &str) {
        let line = line.trim_end();
        self.has_port_clash |= TAKEN_PORT.is_match(line);
        self.has_run_nothing |= line.starts_with('!') && line.contains(" during collection ");
        if let Some(found) = GO_TEST.captures(line) {
            self.go_test = Some(found[1].to_owned());
        } else if let Some(test) = self.go_test.as_ref().filter(|_| GO_MESSAGE.is_match(line)) {
            *self.go_messages.entry(test.clone()).or_default() += 1;
        }
        if is_error(line) {
            let error = one_line(&NUMBER.replace_all(line, "N"), 1000);
            let has_room = self.counts.len() < MAX_KEPT || self.counts.contains_key(&error);
            let error = if has_room { error } else { "further errors".to_owned() };
            *self.counts.entry(error).or_default() += 1;
        }
    }

    /// Returns the errors that this output has more often than `other` has.
    pub(super) fn beyond(&self, other: &Self) -> Vec<&String> {
        let is_new = |(error, count): &(&String, &u32)| other.counts.get(*error) < Some(*count);
        self.counts.iter().filter(is_new).map(|(error, _)| error).collect()
    }

    /// Adds the failed checks of Go's tests as errors, and masks secrets. A Go test goes on after a
    /// failed check, so one that already fails can come to fail in more ways.
    pub(super) fn finish(mut self, failed: &[&String], secrets: &Secrets) -> Self {
        let messages = std::mem::take(&mut self.go_messages).into_iter();
        let of_failed = messages.filter(|(test, _)| failed.contains(&test));
        self.counts
            .extend(of_failed.map(|(test, count)| (format!("a failed check in {test}"), count)));
        let counts = self.counts.into_iter().map(|(error, count)| (secrets.mask(&error), count));
        Self { counts: counts.collect(), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(output: &str) -> Errors {
        let mut errors = Errors::default();
        output.lines().for_each(|line| errors.read_line(line));
        errors
    }

    #[test]
    fn an_error_is_new_unless_the_base_has_it_as_often_on_whatever_line() {
        let base =
            read("FAIL\tshop/tax\t0.002s\ntax/a.go:3:9: undefined: rate\nerror: 2 targets failed:");
        for (output, is_new) in [
            ("FAIL\tshop/tax\t1.5s\ntax/a.go:41:2: undefined: rate", false),
            ("error: 1 target failed:\na.c:1:2: warning: unused\n    a_test.go:9: got 7", false),
            ("tax/a.go:3:9: undefined: rate\ntax/a.go:4:9: undefined: rate", true),
            ("cmd/shop/main.go:6:14: undefined: tax.Of", true),
            ("FAIL\tshop/cart\t0.002s", true),
            ("src/a.ts(1,7): error TS2322: Type 'string' is not assignable", true),
            ("error: test failed, to rerun pass `--test cart`", true),
            ("  ● Test suite failed to run", true),
            ("     Errors  1 error", true),
        ] {
            assert_eq!(!read(output).beyond(&base).is_empty(), is_new, "{output}");
        }
    }

    #[test]
    fn a_runners_failed_tests_add_no_error_but_the_step_that_ran_them() {
        let surefire = "[ERROR] Failed to execute goal org.apache.maven.plugins:\
            maven-surefire-plugin:N:test (default-test) on project tax: There are test failures.";
        let unloaded = "An error occurred while loading ./spec/cart_spec.rb. - Did you mean?";
        for (file, expected) in [
            ("dotnet", None),
            ("dotnet-normal", None),
            ("dotnet-terminal", None),
            ("gradle", Some("Execution failed for task ':tax:test'.")),
            ("maven", Some(surefire)),
            ("mocha-spec", None),
            ("rspec-documentation", None),
            ("rspec-unloaded", Some(unloaded)),
        ] {
            let path = format!("{}/recordings/runners/{file}.txt", env!("CARGO_MANIFEST_DIR"));
            let output = std::fs::read_to_string(path).unwrap();
            let errors = read(&crate::gates::test_output::undecorated(&output));
            assert_eq!(Vec::from_iter(errors.counts.keys()), expected.as_slice(), "{file}");
        }
    }

    #[test]
    fn a_go_test_that_fails_more_checks_than_on_the_base_has_a_new_error() {
        let run = |checks: usize, logs: usize| {
            let message = "    tax_test.go:9: wrong\n";
            let checks = message.repeat(checks);
            let logs = message.repeat(logs);
            let output =
                format!("=== RUN   TestTax\n{checks}--- FAIL: TestTax\n=== RUN   TestCart\n{logs}");
            read(&output).finish(&[&"TestTax".to_owned()], &Secrets::with_known([]))
        };
        assert_eq!(run(3, 0).beyond(&run(1, 0)), ["a failed check in TestTax"]);
        assert!(run(1, 5).beyond(&run(1, 0)).is_empty());
    }

    #[test]
    fn a_taken_port_is_known_in_each_languages_words() {
        for line in [
            "OSError: [Errno 98] Address already in use",
            "Error: listen EADDRINUSE: address already in use :::8080",
            "listen tcp 127.0.0.1:8080: bind: address already in use",
            "Os { code: 48, kind: AddrInUse }",
        ] {
            assert!(read(line).has_port_clash, "{line}");
        }
        assert!(!read("listening on port 8080").has_port_clash);
    }
}
