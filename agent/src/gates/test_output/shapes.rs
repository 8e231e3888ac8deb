//! The lines that each test runner prints. Under `auto` all of them are tried on any output, so
//! those that show that a runner ran must be lines that no other runner prints.

use agb_model::Parser;

/// What a line of a test runner's output says.
#[derive(Clone, Copy)]
pub(super) enum LineKind {
    /// The line has a test's `name`, and its `status` unless it failed. A later summary counts the
    /// test.
    Case,
    /// The line is like a `Case`, but is counted at once, since its runner prints no summary.
    CountedCase,
    /// The line has `counts`, such as "3 passed, 1 failed". If it has a `total`, the tests that the
    /// counts leave over passed. It may also count failures `outside` any test.
    Summary,
    /// The line has further `counts` of a summary, but is too plain to show that its runner ran.
    Tally,
    /// The line says how many tests of the last summary did not pass after all, such as "errors=1".
    Shortfall,
    /// The line shows that its runner also counts the parts of a build in which no test failed.
    FullReport,
}

/// Gradle prints counts only for a task in which a test failed, and `mvn -q` only for such a module.
/// Unless these runners print a `FullReport` line, their counts fall when a test is repaired.
pub(super) const SILENT_ON_SUCCESS: [Parser; 2] = [Parser::Gradle, Parser::Maven];

#[rustfmt::skip]
pub(super) const SHAPES: [(Parser, LineKind, &str); 38] = {
    use Parser::{Cargo, Dotnet, Go, Gradle, Jest, Maven, Node, Pytest, Rspec, Swift, Unittest, Vitest};
    use LineKind::{Case, CountedCase, FullReport, Shortfall, Summary, Tally};
    [
        // A doc test is named for its item and its line, so it is only counted.
        (Cargo, Case, r"^test (?<name>\S+)(?: - should panic)? \.\.\. (?<status>ok|FAILED)"),
        (Cargo, Case, r"^---- (?<name>.+?)(?: \(line \d+\))? stdout ----$"),
        (Cargo, Summary, r"^test result: \w+\. (?<counts>.*)"),
        // These are the forms of VSTest's console logger. Passing tests are not named, since a name
        // has the test's arguments in it, and those may be random.
        (Dotnet, Case, r"^  Failed (?<name>.+) \[[<\d][ \dhms]*\]$"),
        // Projects run at once, so one's summary may begin in the middle of another's line.
        (Dotnet, Summary, r"(?:^|[ms)])(?:Passed|Failed|Skipped)! +- (?<counts>Failed: +\d+, Passed: +\d+, Skipped: +\d+), Total: "),
        (Dotnet, Summary, r"^Test Run (?:Successful|Failed)\.$"),
        (Dotnet, Tally, r"^(?<counts>     Passed: \d+|     Failed: \d+|    Skipped: \d+)$"),
        // These are the forms of MSBuild's terminal logger.
        (Dotnet, Case, r"^ {6}(?<name>\S.*?) \([<\d][ \dhms]*\): Error Message:"),
        (Dotnet, Summary, r"^Test summary: total: \d+, (?<counts>failed: \d+, succeeded: \d+, skipped: \d+)"),
        // These are the forms of Microsoft.Testing.Platform.
        (Dotnet, Case, r"^failed (?<name>.+) \((?:\d+[hms] )*\d+ms\)$"),
        (Dotnet, Summary, r"^Test run summary: (?:Passed!|Failed!|Zero tests ran)"),
        (Dotnet, Tally, r"^  (?<counts>(?:failed|succeeded|skipped): \d+)$"),
        (Go, CountedCase, r"^\s*--- (?<status>PASS|FAIL|SKIP): (?<name>\S+)"),
        (Go, CountedCase, r"^FAIL\t(?<name>\S+ \[(?:build|setup) failed\])$"),
        (Go, Summary, r"^(?:ok  |FAIL)\t\S+\t(?:[\d.]+s|\(cached\))"),
        // Passing tests are not named, since a task that is up to date prints none of its tests.
        (Gradle, Case, r"^(?<name>[^>\s].* > .+) FAILED$"),
        (Gradle, Summary, r"^\d+ tests? completed, (?<counts>\d+ failed)(?:, \d+ skipped)?$"),
        (Jest, Case, r"^ ?FAIL +(?<name>\S+\.[cm]?[jt]sx?)"),
        (Jest, Case, r"^  ● (?<name>.+)"),
        (Jest, Summary, r"^Tests: +(?<counts>.*\d total)$"),
        (Maven, Case, r"^(?:\[ERROR\] )?(?<name>\S.*?)(?:  | -- )Time elapsed: [\d.,]+ s(?:ec)? +<<< (?:FAILURE|ERROR)!$"),
        // This is a module's total. The line of one class goes on to give its time.
        (Maven, Summary, r"^(?:\[(?:INFO|WARNING|WARN|ERROR)\] )?Tests run: (?<total>\d+), (?<counts>Failures: \d+, Errors: \d+, Skipped: \d+)(?:, Flakes: \d+)?$"),
        (Maven, FullReport, r"^(?:\[INFO\] Results:|Results :)$"),
        (Node, Case, r"^\s*not ok \d+ - (?<name>[^#]+)$"),
        (Node, Case, r"^\s*✖ (?<name>.+) \([\d.]+ms\)$"),
        (Node, Summary, r"^[#ℹ] (?<counts>(?:pass|fail|cancelled|skipped|todo) \d+)$"),
        (Pytest, Case, r"^(?<status>PASSED|FAILED|ERROR) (?<name>\S+\.\w+(?:::[^\s\[]+(?:\[.*?\])?)?)(?: - |$)"),
        (Pytest, Summary, r"^=* ?(?<counts>(?:\d+ [a-z ]+, )*\d+ (?:passed|failed|skipped|x\w+|deselected|errors?|warnings?|subtests \w+|rerun)(?:, \d+ \w+)*|no tests ran) in [\d.]+s"),
        (Rspec, Case, r"^rspec \S.*?(?::\d+|\]'?) # (?<name>.+)"),
        (Rspec, Summary, r"^(?<total>\d+) examples?, (?<counts>\d+ failures?(?:, \d+ pending)?)(?:, (?<outside>\d+) errors? occurred outside of examples)?$"),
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
