//! Runs a project's gates, counts their tests, and decides whose fault a failure is.

mod baseline;
mod blame;
mod concurrency;
mod errors;
#[cfg(test)]
mod fuzzing;
mod junit;
mod runner;
mod selection;
mod test_output;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use agb_model::text::listing;
use agb_model::{Better, Cause, Failure, Gate, GateResult, Parser, Secrets, TestCounts};
use agb_process::Ending;
use serde::{Deserialize, Serialize};

pub(crate) use self::baseline::{BaselineScope, KeyedLocks, LastRehearsed};
pub(crate) use self::blame::GateOutcome;
pub(crate) use self::concurrency::{Concurrency, GateLock};
use self::errors::Errors;
pub(crate) use self::runner::GateRunner;
pub(crate) use self::selection::Selection;
use self::test_output::Reader;
use crate::confinement::JobKind;
use crate::fault::Result;
use crate::job::artifacts::Harvest;
use crate::job::lines::Lines;
use crate::job::shell::{Script, ScriptResult, Shell};
use crate::job::transcript::Tail;
use crate::registries;
use crate::set_up::with_own_environment;

const ENV: [(&str, &str); 2] = [
    // Python would take the bytecode of one commit for that of another of the same size and second.
    ("PYTHONDONTWRITEBYTECODE", "1"),
    // This makes pytest name the tests that pass.
    ("PYTEST_ADDOPTS", "-rpfE"),
];

/// One run of one gate.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct GateRun {
    pub(crate) failure: Option<Failure>,
    has_timed_out: bool,
    /// The exit status. It is `None` unless the gate exited by itself.
    status: Option<i32>,
    /// Whether other gates ran on this machine meanwhile.
    #[serde(rename = "was_crowded")]
    ran_concurrently: bool,
    /// Whether an earlier run on the same tree failed where this one did not.
    was_flaky: bool,
    errors: Errors,
    time: Duration,
    pub(crate) tests: Option<Tests>,
    /// The metrics that the gate printed, by name.
    pub(crate) numbers: BTreeMap<String, (f64, Better)>,
    /// A variable that it seems to have failed for, and that it was not given.
    #[serde(default)]
    withheld_variable: Option<String>,
    #[serde(skip)]
    pub(crate) artifacts: Harvest,
}

/// The tests of one run. The lists of names are empty if the test runner gives no names.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tests {
    pub(crate) counts: TestCounts,
    /// The failures that `counts` leaves out, because the runner counts no pass in their place once
    /// they are repaired. If they were in `counts`, a repair would look like a lost test.
    #[serde(default)]
    failures_apart: u32,
    pub(crate) passed: Vec<String>,
    pub(crate) failed: BTreeSet<String>,
    /// The test runners whose output this was read from.
    #[serde(default)]
    pub(crate) runners: BTreeSet<Parser>,
}

impl Tests {
    fn failures(&self) -> u32 {
        self.counts.failed.saturating_add(self.failures_apart)
    }

    /// A test's name may have its parameters in it, and those may be secrets.
    fn masked(self, secrets: &Secrets) -> Self {
        let passed = self.passed.iter().map(|name| secrets.mask(name)).collect();
        Self { passed, failed: self.failed.iter().map(|name| secrets.mask(name)).collect(), ..self }
    }
}

impl GateRun {
    fn failed(failure: Failure) -> Self {
        Self { failure: Some(failure), ..Self::default() }
    }

    pub(crate) fn failed_tests(&self) -> impl Iterator<Item = &String> {
        self.tests.iter().flat_map(|tests| &tests.failed)
    }

    pub(crate) fn was_run_by(&self, runner: Parser) -> bool {
        self.tests.as_ref().is_some_and(|tests| tests.runners.contains(&runner))
    }

    /// Returns whether its output says what failed: a test, or a compiler or a linter.
    fn names_fault(&self) -> bool {
        self.failed_tests().next().is_some() || !self.errors.beyond(&Errors::default()).is_empty()
    }

    /// Returns whether it names the tests that failed, and `other` has each of its failures and
    /// errors too.
    pub(crate) fn fails_only_like(&self, other: &Self) -> bool {
        let has_same_tests = |(own, other): (&Tests, &Tests)| {
            !own.failed.is_empty()
                && own.failed.is_subset(&other.failed)
                && own.failures() <= other.failures()
        };
        self.tests.as_ref().zip(other.tests.as_ref()).is_some_and(has_same_tests)
            && self.status == other.status
            && self.errors.beyond(&other.errors).is_empty()
    }

    pub(crate) fn result(&self, gate: &Gate) -> GateResult {
        GateResult {
            name: gate.name.clone(),
            command: gate.command.clone(),
            has_passed: self.failure.is_none(),
            time: self.time,
            tests: self
                .tests
                .as_ref()
                .map(|tests| TestCounts { failed: tests.failures(), ..tests.counts }),
            was_flaky: self.was_flaky,
            inherited_failures: Vec::new(),
            withheld_variable: self.withheld_variable.clone(),
        }
    }
}

/// Says in a line what went wrong in the `output` of a failed command: the tests that failed with the
/// first one's message, or else its first error, or else its last line.
pub(crate) fn fault_in(output: &str) -> Option<String> {
    let mut reader = Reader::new(Parser::Auto);
    output.lines().for_each(|line| _ = reader.read_line(line));
    let failed: Vec<_> = reader.finish().0.into_iter().flat_map(|tests| tests.failed).collect();
    let lines: Vec<_> = output.lines().map(test_output::undecorated).collect();
    if !failed.is_empty() {
        let message = lines.iter().find_map(|line| errors::message_of_test(line));
        return Some(
            listing(&failed) + &message.map(|text| format!(" ({text})")).unwrap_or_default(),
        );
    }
    let error = lines.iter().find(|line| errors::is_error(line));
    error.or(lines.iter().rfind(|line| !line.trim().is_empty())).map(|line| line.to_string())
}

/// Runs one gate. It passes only if it exits with 0, reports no failed test, and leaves the report
/// or summary that its parser needs.
async fn run(shell: &Shell<'_>, gate: &Gate) -> Result<GateRun> {
    let Gate { name, command, dir, timeout, has_network, .. } = gate;
    let failure = |why: &str| {
        Failure::new(Cause::GateFailed, format!("the {name} gate failed: `{command}` {why}"))
    };
    if !shell.worktree.path().join(dir).is_dir() {
        return Ok(GateRun::failed(failure(&format!("has no folder {dir} to run in"))));
    }
    let reports = junit::Reports::cleared(shell.worktree.path(), gate)?;

    let mut reader = Reader::new(gate.parser);
    let mut lines = [Lines::default(), Lines::default()];
    // The lines of tests that passed are left out, since they would crowd out the failures.
    let mut tail = Tail::new(Failure::MAX_EVIDENCE_BYTES);
    let mut errors = Errors::default();
    let mut read_line = |line: String| {
        if reader.read_line(&line) != test_output::Line::Pass {
            errors.read_line(&test_output::undecorated(&line));
            tail.push((line + "\n").as_bytes());
        }
    };
    let line = with_own_environment(command, shell.worktree.path());
    let kind = JobKind::Command { has_network: *has_network };
    let script = Script { dir, kind, env: &ENV, ..Script::new(&line, *timeout) };
    let start = Instant::now();
    let what = format!("the {name} gate");
    let ran = shell.run(&what, script, |stream, bytes| {
        lines[stream as usize].push(bytes).into_iter().for_each(&mut read_line);
    });
    let ScriptResult { ending, failure: bad_exit, artifacts, withheld_variable } = ran.await?;
    let time = start.elapsed();
    lines.iter_mut().filter_map(Lines::rest).for_each(read_line);

    let (counted, numbers) = reader.finish();
    // Gradle prints no summary when every test passes.
    let needs_summary = !matches!(gate.parser, Parser::Auto | Parser::ExitCode | Parser::Gradle);
    let (tests, mut problem) = match reports.map(|reports| reports.read()) {
        Some(Ok(tests)) => (Some(tests), None),
        Some(Err(error)) => (None, Some(format!("left no report that can be read: {error:#}"))),
        None if counted.is_some() || !needs_summary => (counted, None),
        None => (None, Some(format!("printed no summary of {}'s", gate.parser))),
    };
    if tests.as_ref().is_some_and(|tests| tests.failures() > 0) {
        problem = Some("reported failed tests, and exited with status 0".to_owned());
    }
    // What a runner counted before it was ended says nothing of the rest.
    let status = if let Ending::Exited(status @ ..128) = ending { Some(status) } else { None };
    let tests =
        tests.filter(|_| status.is_some()).map(|tests| tests.masked(&shell.assignment.secrets));
    let failure = bad_exit.or(problem.as_deref().map(failure));
    let failure =
        failure.map(|failure| shell.assignment.masked(failure.with_evidence(&tail.text())));
    let failure = failure.map(|failure| registries::explain_gate(shell, failure));
    let failed: Vec<_> = tests.iter().flat_map(|tests| &tests.failed).collect();
    let errors = errors.finish(&failed, &shell.assignment.secrets);
    let has_timed_out = ending == Ending::TimedOut;
    Ok(GateRun {
        failure,
        has_timed_out,
        status,
        errors,
        time,
        tests,
        numbers,
        withheld_variable,
        artifacts,
        ..GateRun::default()
    })
}
