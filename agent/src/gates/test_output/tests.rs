//! Tests the reader on recordings of real runners.

use super::*;

/// Returns the counts as `passed/failed/skipped`, then the names that passed, then those that
/// failed. Failures that are counted apart follow the counts, after a `+`.
fn read(parser: Parser, output: &str) -> Option<String> {
    let mut reader = Reader::new(parser);
    output.lines().for_each(|line| _ = reader.read_line(line));
    let Tests { counts, failures_apart, passed, failed, .. } = reader.finish().0?;
    let apart = if failures_apart > 0 { format!("+{failures_apart}") } else { String::new() };
    Some(
        format!(
            "{}/{}/{}{apart} {passed:?} {failed:?}",
            counts.passed, counts.failed, counts.skipped
        )
        .replace(['"', '\\'], ""),
    )
}

fn recording(name: &str) -> String {
    let path = format!("{}/recordings/runners/{name}.txt", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap()
}

#[test]
fn each_recorded_runner_is_read_alike_by_name_unnamed_and_in_colour() {
    use Parser::{
        Cargo, Dotnet, Go, Gradle, Jest, Maven, Mocha, Node, Pytest, Rspec, Unittest, Vitest,
    };
    let dotnet = "3/2/1 [] {Shop.Tax.Rounds(rates: [1, 2]), Shop.Tax.Stores}";
    let gradle =
        "0/0/0+3 [] {RateTest > [rate 2] > each[rate 2], TaxTest > rounds, TaxTest > stores}";
    let maven = "{each[rate 2](shop.RateTest), rounds(shop.TaxTest), stores(shop.TaxTest)}";
    let mocha =
        "{cart > before all hook for empties, opens, tax > in a store > rounds, tax > rounds}";
    let rspec = "2/4/1 [] {Tax is expected to be nil, Tax rounds, Tax stores, Tax takes 2%}";
    let py = "tests/test_tax.py::test";
    for (file, parser, expected) in [
        ("cargo", Cargo, "3/1/1 [tests::overflows, adds] {tests::rounds}"),
        ("cargo-quiet", Cargo, "3/1/1 [] {tests::rounds}"),
        ("dotnet", Dotnet, dotnet),
        ("dotnet-normal", Dotnet, dotnet),
        ("dotnet-terminal", Dotnet, dotnet),
        ("go", Go, "3/1/1 [TestAdds, TestAdds/zero, TestCart] {TestRounds}"),
        ("go-quiet", Go, "0/1/0 [] {TestRounds}"),
        ("gradle", Gradle, gradle),
        ("gradle-events", Gradle, gradle),
        ("gradle-quiet", Gradle, "0/0/0+3 [] {}"),
        ("jest", Jest, "1/1/2 [] {j/cart.test.js, j/tax.test.js, tax › rounds}"),
        ("maven", Maven, &format!("4/3/1 [] {maven}")),
        ("maven-quiet", Maven, &format!("0/0/0+3 [] {maven}")),
        ("mocha-dot", Mocha, &format!("2/3/1+1 [] {mocha}")),
        ("mocha-hook", Mocha, "1/0/0+1 [adds] {tax: > after all hook for adds}"),
        ("mocha-spec", Mocha, &format!("2/3/1+1 [adds, waits] {mocha}")),
        ("node-spec", Node, "1/1/2 [] {rounds, tax}"),
        ("node-tap", Node, "1/1/2 [] {rounds, tax}"),
        (
            "pytest",
            Pytest,
            &format!("2/2/2 [{py}_adds, {py}_each[a - b]] {{{py}_rounds, {py}_stores}}"),
        ),
        ("pytest-quiet", Pytest, &format!("2/2/2 [] {{{py}_rounds, {py}_stores}}")),
        ("rspec-documentation", Rspec, rspec),
        ("rspec-progress", Rspec, rspec),
        ("rspec-unloaded", Rspec, "0/0/0+1 [] {}"),
        ("unittest", Unittest, "1/2/1 [] {unit.Tax.test_rounds, unit.Tax.test_stores}"),
        ("vitest", Vitest, "1/1/2 [] {v/cart.test.mjs, v/tax.test.mjs > tax > rounds}"),
    ] {
        let output = recording(file);
        let coloured = output.replace('\n', "\x1b[0m\r\n\x1b[1;31m");
        for (parser, output) in [(parser, &output), (Parser::Auto, &output), (parser, &coloured)] {
            assert_eq!(read(parser, output).as_deref(), Some(expected), "{file} by {parser}");
        }
        assert_eq!(read(Parser::ExitCode, &output), None);
    }
}

#[test]
fn ava_and_a_passing_gradle_build_have_no_counts() {
    for file in ["ava", "gradle-passing"] {
        assert_eq!(read(Parser::Auto, &recording(file)), None, "{file}");
    }
}

#[test]
fn mocha_takes_no_other_runners_ticks_in_the_same_gate() {
    let mocha = recording("mocha-hook");
    let jest = "  cart\n    ✓ fills (5 ms)\nTests:       1 passed, 1 total\n".to_owned();
    let nested_node = recording("node-spec").replace("  ✔", "    ✔");
    for other in [recording("ava"), jest, nested_node] {
        for output in [format!("{other}{mocha}"), format!("{mocha}{other}")] {
            assert_eq!(read(Parser::Mocha, &output), read(Parser::Mocha, &mocha), "{output}");
            assert!(read(Parser::Auto, &output).unwrap().contains(" [adds] "), "{output}");
        }
    }
}

#[test]
fn a_second_mocha_run_adds_to_the_first() {
    let output = recording("mocha-hook") + &recording("mocha-spec");
    let expected = "3/3/1+2 [adds, adds, waits] {cart > before all hook for empties, opens, \
        tax > in a store > rounds, tax > rounds, tax: > after all hook for adds}";
    assert_eq!(read(Parser::Auto, &output).as_deref(), Some(expected));
}

/// These lines follow public logs of Surefire 3 and 2.12, and are no recording.
#[test]
fn newer_and_older_surefires_count_each_module_once() {
    let newer = "[INFO] Tests run: 2, Failures: 0, Errors: 0, Skipped: 0, Time elapsed: 0.1 s -- in shop.Cart\n\
        [INFO] Results:\n\
        [WARNING] Tests run: 2, Failures: 0, Errors: 0, Skipped: 0, Flakes: 1\n\
        [ERROR] Tests run: 3, Failures: 0, Errors: 1, Skipped: 1, Time elapsed: 0.2 s <<< FAILURE! -- in shop.Tax\n\
        [ERROR] shop.Tax.stores -- Time elapsed: 0.012 s <<< ERROR!\n\
        [INFO] Results:\n\
        [ERROR] Tests run: 3, Failures: 0, Errors: 1, Skipped: 1";
    assert_eq!(read(Parser::Auto, newer).as_deref(), Some("3/1/1 [] {shop.Tax.stores}"));
    let older = "Tests run: 3, Failures: 1, Errors: 0, Skipped: 0, Time elapsed: 0.05 sec <<< FAILURE!\n\
        rounds(shop.Tax)  Time elapsed: 0.004 sec  <<< FAILURE!\n\
        Results :\n\
        Tests run: 3, Failures: 1, Errors: 0, Skipped: 0";
    assert_eq!(read(Parser::Auto, older).as_deref(), Some("2/1/0 [] {rounds(shop.Tax)}"));
}

/// These lines follow public logs of Microsoft.Testing.Platform, and are no recording.
#[test]
fn dotnets_testing_platform_is_counted() {
    let output = "failed Rounds (1s 20ms)\n  15 is not 16\n\n\
        Test run summary: Failed!\n  total: 4\n  failed: 1\n  succeeded: 2\n  skipped: 1";
    assert_eq!(read(Parser::Auto, output).as_deref(), Some("2/1/1 [] {Rounds}"));
}

#[test]
fn two_dotnet_summaries_on_one_line_both_count() {
    let summary =
        "Passed!  - Failed:     0, Passed:     2, Skipped:     0, Total:     2, Duration: 3 ms";
    assert_eq!(read(Parser::Auto, &summary.repeat(2)).as_deref(), Some("4/0/0 [] {}"));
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
    let output = "3 files in 0.2s\nERROR: no (such)\nFAIL a.js\nOK (size=3)\n  2 failing\n  failed: 2\n\
        agb-metric: size 1.5e3 lower\nagb-metric: nan 1e999 lower\n# agb-metric: x 1 higher";
    let mut reader = Reader::new(Parser::Auto);
    output.lines().for_each(|line| _ = reader.read_line(line));
    assert_eq!(reader.finish(), (None, [("size".to_owned(), (1500.0, Better::Lower))].into()));
}
