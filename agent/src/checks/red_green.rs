//! Red, then green: a change's own tests must fail on the base's code.

use std::collections::BTreeSet;

use agb_model::{Commit, Gate, RedThenGreen};

use super::Change;
use super::change::File;
use super::narrowing::Narrowing;
use crate::fault::Result;
use crate::gates::{Concurrency, GateRun, GateRunner};

const MAX_LISTED: usize = 20;
/// How the module of tests at the end of a Rust file begins.
const INLINE_TESTS: &str = "\n#[cfg(test)]\nmod ";

/// Runs the candidate's test files on the base's code, if it changes both.
pub(super) async fn of_test_files(
    runner: &mut GateRunner<'_>,
    change: &Change,
    narrowing: &mut Narrowing<'_>,
    runs: &[GateRun],
    baseline: &[GateRun],
) -> Result<Option<RedThenGreen>> {
    let tests = test_paths(change);
    let files =
        change.test_files().filter(|file| file.versions.new.is_some() && !is_in_crate(file));
    let files: Vec<_> = files.map(|file| file.path.clone()).take(MAX_LISTED).collect();
    if files.is_empty() || tests.len() == change.files.len() {
        return Ok(None);
    }
    let commit = runner.mirror().with_only(&change.commit, tests).await?;
    try_on(runner, &commit, files, narrowing, runs, baseline).await
}

/// Does the same for the tests that are inside a Rust crate, as far as the base has their modules.
pub(super) async fn of_inline_tests(
    runner: &mut GateRunner<'_>,
    change: &Change,
    narrowing: &mut Narrowing<'_>,
    runs: &[GateRun],
    baseline: &[GateRun],
) -> Result<Option<RedThenGreen>> {
    let mut files = Vec::new();
    let mut spliced = Vec::new();
    for file in change.files_with_changed_tests().filter(|file| is_in_crate(file)) {
        if file.is_test {
            files.push(file.path.clone());
        } else if let Some(text) = old_code_with_new_tests(&file.texts) {
            files.push(file.path.clone());
            spliced.push((file.path.clone(), text));
        }
    }
    if files.is_empty() {
        return Ok(None);
    }
    let mut kept = test_paths(change);
    kept.extend(files.iter().cloned());
    let commit = runner.mirror().with_only(&change.commit, kept).await?;
    let commit = runner.mirror().with_texts(&commit, spliced).await?;
    files.truncate(MAX_LISTED);
    try_on(runner, &commit, files, narrowing, runs, baseline).await
}

fn test_paths(change: &Change) -> BTreeSet<String> {
    change.files.iter().filter(|file| file.is_test).map(|file| file.path.clone()).collect()
}

/// Such a file is compiled only if the crate's code declares it.
fn is_in_crate(file: &File) -> bool {
    file.path.ends_with(".rs") && file.path.split('/').any(|part| part == "src")
}

fn old_code_with_new_tests([old, new]: &[String; 2]) -> Option<String> {
    Some(format!("{}{}", &old[..old.rfind(INLINE_TESTS)?], &new[new.rfind(INLINE_TESTS)?..]))
}

/// Runs the gates on `commit`, which has the base's code and the new tests of `files`.
async fn try_on(
    runner: &mut GateRunner<'_>,
    commit: &Commit,
    files: Vec<String>,
    narrowing: &mut Narrowing<'_>,
    runs: &[GateRun],
    baseline: &[GateRun],
) -> Result<Option<RedThenGreen>> {
    let selection = narrowing.concerned(runner).await?.map(|concerned| &concerned.new);
    runner.assignment.log_note("running the new tests on the base's code");
    let failed_on_base =
        match runner.new_failure(commit, selection, Concurrency::Any, baseline).await? {
            None => Vec::new(),
            Some((index, run)) => {
                let gate = &runner.task.gates.0[index];
                let base = baseline.get(index);
                let is_new = |name: &&String| {
                    base.is_none_or(|base| base.failed_tests().all(|known| known != *name))
                };
                let names: Vec<_> =
                    run.failed_tests().filter(is_new).take(MAX_LISTED).cloned().collect();
                let is_linter = gate.name != Gate::BUILD
                    && runs[index].tests.is_none()
                    && runs.iter().any(|run| run.tests.is_some());
                match base.and_then(|base| base.failure.as_ref()) {
                    _ if !names.is_empty() => names,
                    // The gate fails on the base too and names no test, so the new tests may not have
                    // run.
                    Some(_) => return Ok(None),
                    None if is_linter => return Ok(None),
                    None => vec![format!("the {} gate", gate.name)],
                }
            }
        };
    Ok(Some(RedThenGreen { files, failed_on_base }))
}
