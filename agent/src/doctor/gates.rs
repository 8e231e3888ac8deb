//! The check of `doctor --gates`: that a project's gates pass on its base, and that they fail once
//! the worktree's code is broken.

use std::fs;

use agb_model::paths::has_ending;
use agb_model::{Commit, Diagnosis, Gate, Task};

use crate::checks::{BROKEN, FileKinds, gate_scripts};
use crate::disk::workspace::Workspace;
use crate::fault::{Fault, Result};
use crate::gates::{Concurrency, GateRun, GateRunner};

/// How much of a failed command's output is shown.
const MAX_OUTPUT_LINES: usize = 3;

/// Source files that configure a build or a runner. A gate fails without them, whatever it tests.
const SETTINGS: [&str; 7] = [
    "Package.swift",
    "build.rs",
    "hatch_build.py",
    "manage.py",
    "noxfile.py",
    "setup.py",
    "tasks.py",
];

pub(crate) async fn check_gates(
    runner: &mut GateRunner<'_>,
    workspace: &Workspace,
) -> Result<Vec<Diagnosis>> {
    let base = runner.base.clone();
    let gates = &runner.task.gates.0;
    let runs = runner.run_gates(&base, Concurrency::Alone, |_, _| true).await?;
    let mut diagnoses: Vec<_> = runs.iter().zip(gates).map(diagnose).collect();
    if runs.iter().all(|run| run.failure.is_none()) {
        diagnoses.push(try_broken_code(runner, workspace).await?);
    }
    Ok(diagnoses)
}

pub(crate) fn failed(subject: &str, Fault(failure): Fault) -> Diagnosis {
    let lines: Vec<_> = failure.evidence.lines().filter(|line| !line.trim().is_empty()).collect();
    let end = lines[lines.len().saturating_sub(MAX_OUTPUT_LINES)..].join(" | ");
    let detail = if end.is_empty() { failure.summary } else { format!("{failure}: {end}") };
    let fix =
        "if it passes by hand there, it may need agent.pass_env, agent.readable or agent.writable";
    Diagnosis::fail(subject, detail, fix)
}

fn diagnose((run, gate): (&GateRun, &Gate)) -> Diagnosis {
    let subject = format!("{} gate", gate.name);
    let result = run.result(gate);
    if let Some(failure) = &run.failure {
        return failed(&subject, Fault(failure.clone()));
    }
    let tests = result.tests.map(|tests| format!(", {} tests", tests.passed)).unwrap_or_default();
    Diagnosis::pass(subject, format!("passed in {:.1} s{tests}", result.time.as_secs_f64()))
}

async fn try_broken_code(runner: &mut GateRunner<'_>, workspace: &Workspace) -> Result<Diagnosis> {
    const SUBJECT: &str = "broken code";
    let Some(broken) = break_code(runner, workspace).await? else {
        let fix = "name the project's code in `code_paths`";
        return Ok(Diagnosis::warn(SUBJECT, "found no source file to break", fix));
    };
    let runs = runner.run_gates(&broken, Concurrency::Any, |_, _| true).await?;
    let all = || runs.iter().zip(&runner.task.gates.0);
    // A linter that fails says nothing of what the tests import.
    let blind = all().find(|(run, _)| run.failure.is_none() && run.tests.is_some());
    let failing = all().find(|(run, _)| run.failure.is_some());
    let fix = "have it test the code in its own folder, and not a copy that is installed elsewhere";
    Ok(match (blind, failing) {
        (None, Some((_, gate))) => {
            Diagnosis::pass(SUBJECT, format!("the {} gate fails on it, as it should", gate.name))
        }
        (Some((_, gate)), _) => {
            let detail = format!("the {} gate passes with every source file broken", gate.name);
            Diagnosis::fail(SUBJECT, detail, fix)
        }
        (None, None) => {
            Diagnosis::fail(SUBJECT, "the gates pass with every source file broken", fix)
        }
    })
}

/// Makes a commit on the base in which all the code is broken, and no test, script or setting is.
async fn break_code(runner: &mut GateRunner<'_>, workspace: &Workspace) -> Result<Option<Commit>> {
    let Task { check_policy, gates, slug, .. } = runner.task;
    let base = runner.base.clone();
    let kinds = FileKinds::new(check_policy)?;
    let mirror = runner.mirror();
    let scripts = gate_scripts(mirror, &base, gates).await?;
    let is_setting = |path: &str| {
        let name = path.rsplit('/').next().unwrap_or(path);
        SETTINGS.contains(&name)
            || name.starts_with('.')
            || name.contains(".config.") && has_ending(name, "cjs js mjs mts ts")
    };
    let worktree = runner.check_out(&base).await?.worktree;
    for path in mirror.files(&base).await? {
        let file = worktree.path().join(&path);
        let is_plain = file.symlink_metadata().is_ok_and(|status| status.is_file());
        if is_plain && kinds.is_code(&path) && !is_setting(&path) && !scripts.contains(&path) {
            fs::write(file, BROKEN)?;
        }
    }
    let tree = worktree.snapshot(&base, |_| false).await?.tree;
    Ok(workspace.commit(&tree, &base, slug).await?)
}
