//! Running a project's set-up commands in a worktree, as far as their output is not current.

use std::fs;

use agb_model::text::digest;
use agb_model::{Cause, Commit, Failure, SetUpStep, Task};
use serde::{Deserialize, Serialize};

use crate::fault::Result;
use crate::shell::{Script, Shell};

/// The inputs of a step that names none.
const MANIFESTS: [&str; 12] = [
    "**/*.lock",
    "**/*.lockb",
    "**/*-lock.*",
    "**/.npmrc",
    "**/Cargo.toml",
    "**/Gemfile",
    "**/composer.json",
    "**/go.mod",
    "**/package.json",
    "**/pnpm-workspace.yaml",
    "**/pyproject.toml",
    "**/requirements*.txt",
];

/// What has been done in a worktree.
#[derive(Default, Serialize, Deserialize)]
struct Note {
    steps: Vec<SetUpStep>,
    /// For each step that has passed, a digest of what it ran on.
    done: Vec<String>,
}

/// Sets up a worktree that holds `files` on top of `base`, and leaves its tracked files as they
/// were. A step that fails is returned as a failed gate; whose fault that is, the caller knows.
pub(crate) async fn ensure(
    shell: &Shell<'_>,
    task: &Task,
    base: &Commit,
    files: &Commit,
) -> Result<Option<Failure>> {
    let (worktree, path) = (shell.worktree, shell.worktree.set_up_note());
    // Without a readable note, everything is done again.
    let note = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let mut note: Note = note.unwrap_or_default();
    let save = |note: &Note| anyhow::Ok(fs::write(&path, serde_json::to_vec(note)?)?);
    if note.steps != task.set_up {
        worktree.forget_output()?;
        if !note.steps.is_empty() {
            worktree.stage(base, files).await?;
        }
        note = Note { steps: task.set_up.clone(), done: Vec::new() };
        save(&note)?;
    }

    for (index, step) in task.set_up.iter().enumerate() {
        let stamp = stamp(shell, step, files).await?;
        let has_output = step.creates.as_ref().is_none_or(|it| worktree.path().join(it).exists());
        if has_output && note.done.get(index) == Some(&stamp) {
            continue;
        }
        // The later steps may build on this one's output.
        note.done.truncate(index);
        save(&note)?;
        let before = worktree.before_set_up().await?;
        let time_limit = task.gates.longest_timeout();
        let failure =
            shell.run("set-up", Script::new(&step.command, time_limit), |_, _| {}).await?.failure;
        if failure.is_some() {
            return Ok(failure);
        }
        worktree.claim_output(&before).await?;
        worktree.stage(base, files).await?;
        note.done.push(stamp);
        save(&note)?;
    }
    Ok(None)
}

/// The same for a commit that no ticket has changed, so that a failure is the machine's.
pub(crate) async fn ensure_for_base(shell: &Shell<'_>, task: &Task, base: &Commit) -> Result<()> {
    match ensure(shell, task, base, base).await? {
        Some(failure) => Err(crate::fault::Fault(Failure { cause: Cause::Machine, ..failure })),
        None => Ok(()),
    }
}

async fn stamp(shell: &Shell<'_>, step: &SetUpStep, files: &Commit) -> Result<String> {
    let named: Vec<_> = step.inputs.iter().map(|it| it.trim_start_matches("./")).collect();
    let inputs =
        shell.worktree.fingerprint(if named.is_empty() { &MANIFESTS } else { &named }).await?;
    Ok(match step.creates {
        Some(_) => digest(&[&inputs]),
        None => digest(&[shell.worktree.occasion(), files.as_str()]),
    })
}
