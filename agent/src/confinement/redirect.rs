//! Points a job at its own worktree, where the owner's environment points at a folder that all
//! worktrees would share, or at the owner's checkout.

use std::env::{join_paths, split_paths};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use agb_git::Worktree;
use agb_process::Job;

use super::places::locate;
use crate::set_up::PYTHON_ENV;

/// The variables that move cargo's output, each with the key under `[build]` that does the same.
const CARGO_OUTPUT: [(&str, &str); 3] = [
    ("CARGO_TARGET_DIR", "target-dir"),
    ("CARGO_BUILD_TARGET_DIR", "target-dir"),
    ("CARGO_BUILD_BUILD_DIR", "build-dir"),
];

/// The variables that have a Python installer write outside the project.
const SHARED_PYTHON: [&str; 7] = [
    "PIP_PREFIX",
    "PIP_TARGET",
    "PIP_USER",
    "UV_NO_SYNC",
    "UV_PROJECT_ENVIRONMENT",
    "UV_SYSTEM_PYTHON",
    "VIRTUAL_ENV",
];

/// Redirects a job's variables. The project's programs come first on the `PATH`. For a job that
/// `is_judge` they come last, so that a candidate cannot put its own in the place of the
/// reviewer's.
pub(super) fn into_worktree(job: &mut Job, worktree: &Worktree, is_judge: bool) {
    let root = worktree.path();
    let shared_keys = shared_cargo_keys(root);
    for (variable, key) in CARGO_OUTPUT {
        if job.env.contains_key(OsStr::new(variable)) || shared_keys.contains(&key) {
            job.env.insert(variable.into(), root.join("target").into());
        }
    }
    for variable in ["PYTHONPATH", "NODE_PATH"] {
        edit_paths(job, variable, |paths| {
            paths.into_iter().map(|path| counterpart(&path, worktree).unwrap_or(path)).collect()
        });
    }

    SHARED_PYTHON.iter().for_each(|variable| _ = job.env.remove(OsStr::new(variable)));
    if root.join("poetry.lock").exists() {
        // Poetry would take an active conda environment for the project's.
        job.env.remove(OsStr::new("CONDA_PREFIX"));
        job.env.insert("POETRY_VIRTUALENVS_IN_PROJECT".into(), "true".into());
    }
    // The program is looked up first, or something in the worktree could stand in for the provider.
    if let Ok(program) = which::which(&job.program) {
        job.program = program.into();
    }
    let environment = Some(root.join(PYTHON_ENV)).filter(|path| path.join("pyvenv.cfg").exists());
    edit_paths(job, "PATH", |paths| {
        // What set-up did not make, such as a linter, is still found in the owner's checkout.
        let own = paths.iter().filter_map(|path| counterpart(path, worktree));
        let own = environment.iter().map(|path| path.join("bin")).chain(own).collect();
        let in_order = if is_judge { [paths, own] } else { [own, paths] };
        in_order.concat()
    });
    job.env.extend(environment.map(|path| ("VIRTUAL_ENV".into(), path.into())));
}

/// If `path` is in another checkout of the project, returns the same place in the worktree.
fn counterpart(path: &Path, worktree: &Worktree) -> Option<PathBuf> {
    let checkout = path.is_absolute().then(|| worktree.mirror().checkout_around(path))??;
    Some(worktree.path().join(path.strip_prefix(checkout).ok()?))
}

fn edit_paths(job: &mut Job, variable: &str, edit: impl FnOnce(Vec<PathBuf>) -> Vec<PathBuf>) {
    if let Some(value) = job.env.get_mut(OsStr::new(variable))
        && let Ok(edited) = join_paths(edit(split_paths(value).collect()))
    {
        *value = edited;
    }
}

/// Returns the keys by which cargo's settings outside the worktree move its output.
fn shared_cargo_keys(worktree: &Path) -> Vec<&'static str> {
    let above = worktree.ancestors().skip(1).map(|folder| folder.join(".cargo"));
    let folders = above.chain(locate("${CARGO_HOME:-~/.cargo}"));
    let files = folders.flat_map(|folder| ["config.toml", "config"].map(|name| folder.join(name)));
    let settings = files.filter_map(|file| fs::read_to_string(file).ok()?.parse().ok());
    let tables: Vec<_> = settings.filter_map(|mut all: toml::Table| all.remove("build")).collect();
    let keys = CARGO_OUTPUT.into_iter().map(|(_, key)| key);
    keys.filter(|key| tables.iter().any(|build| build.get(key).is_some())).collect()
}
