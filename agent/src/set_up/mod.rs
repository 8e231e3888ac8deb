//! Runs a project's set-up commands in a worktree, as far as their output is not current.
//!
//! Where gates run, set-up's output is listed file by file. All else that is untracked is removed
//! before each run, and output that a gate has altered is made again.

mod cargo;
mod installed;
mod inventory;
mod python;

use std::fs;
use std::path::Path;

use agb_model::text::digest;
use agb_model::{Cause, Commit, Failure, SetUpStep, Task};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use self::inventory::{Inventory, UntrackedFiles};
pub(crate) use self::python::{ENV as PYTHON_ENV, with_own_environment};
use crate::confinement::JobKind;
use crate::disk::artifacts::is_dependency;
use crate::fault::{Fault, Result};
use crate::job::shell::{Script, Shell};
use crate::registries;

/// The inputs of a step that names none.
const MANIFESTS: [&str; 22] = [
    "**/*.lock",
    "**/*.lockb",
    "**/*-lock.*",
    "**/*requirements*.txt",
    "**/.npmrc",
    "**/.pnpmfile.*",
    "**/.python-version",
    "**/.yarnrc.yml",
    "**/Cargo.toml",
    "**/Gemfile",
    "**/composer.json",
    "**/go.mod",
    "**/npm-shrinkwrap.json",
    "**/package.json",
    "**/patches/*.patch",
    "**/pnpm-workspace.yaml",
    "**/pyproject.toml",
    "**/requirements/*.txt",
    "**/setup.cfg",
    "**/setup.py",
    "**/tox.ini",
    "**/uv.toml",
];

/// Python must write no bytecode, which would look like something that set-up has built from the
/// sources.
const ENV: [(&str, &str); 1] = [("PYTHONDONTWRITEBYTECODE", "1")];

/// What has been done in a worktree.
#[derive(Default, Serialize, Deserialize)]
struct SetUpState {
    steps: Vec<SetUpStep>,
    /// For each step that has passed, a digest of what it ran on.
    done: Vec<String>,
    /// A digest of the manifests from which the dependencies were installed.
    manifests: String,
    /// The files that set-up made. The list is empty in a builder's worktree.
    output: Inventory,
    /// In a builder's worktree, a digest of the dependencies as set-up left them.
    #[serde(default)]
    installed: String,
}

/// How set-up went. The caller decides whose fault a failure is.
#[must_use]
pub(crate) struct SetUp {
    pub(crate) failure: Option<Failure>,
}

impl SetUp {
    /// Turns a failure into the machine's fault. Use this for a commit that no ticket has changed.
    pub(crate) fn blame_machine(self) -> Result<()> {
        self.failure
            .map_or(Ok(()), |failure| Err(Fault(Failure { cause: Cause::Machine, ..failure })))
    }
}

/// Sets up a builder's worktree, which holds `files` on top of `base`. Its ignored files stay.
pub(crate) async fn for_builder(
    shell: &Shell<'_>,
    task: &Task,
    base: &Commit,
    files: &Commit,
) -> Result<SetUp> {
    registries::read_declared(shell, base).await?;
    Steps { shell, task, base, files, untracked: None, is_on_base: base == files }.run().await
}

/// Makes a worktree that holds `commit` what a fresh clone would be after set-up, apart from the
/// build caches and what the project keeps.
pub(crate) async fn for_gates(
    shell: &Shell<'_>,
    task: &Task,
    base: &Commit,
    commit: &Commit,
) -> Result<SetUp> {
    registries::read_declared(shell, base).await?;
    let untracked = Some(UntrackedFiles::of(shell.worktree, &task.check_policy.keep)?);
    Steps { shell, task, base: commit, files: commit, untracked, is_on_base: base == commit }
        .run()
        .await
}

struct Steps<'a> {
    shell: &'a Shell<'a>,
    task: &'a Task,
    base: &'a Commit,
    files: &'a Commit,
    /// Whether `files` hold no ticket's work.
    is_on_base: bool,
    /// This is `None` in a builder's worktree.
    untracked: Option<UntrackedFiles<'a>>,
}

impl Steps<'_> {
    /// Runs the steps that are not current, and leaves the tracked files as they were.
    async fn run(&self) -> Result<SetUp> {
        let worktree = self.shell.worktree;
        let steps = &self.task.set_up;
        // Without a readable note, everything is done again.
        let state = fs::read(worktree.set_up_note()).ok();
        let mut state: SetUpState =
            state.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        if state.steps != *steps {
            worktree.forget_output()?;
            worktree.stage(self.base, self.files).await?;
            state = SetUpState { steps: steps.clone(), ..SetUpState::default() };
            self.save(&state)?;
        }
        let listing = match steps.is_empty() {
            true => String::new(),
            false => worktree.fingerprint(&MANIFESTS).await?,
        };
        let manifests = digest(&[&listing]);
        let installed = || match self.untracked {
            Some(_) => String::new(),
            None => block_in_place(|| installed::stamp(worktree.path(), paths(&listing))),
        };
        if state.installed != installed() {
            state.done.clear();
        }
        self.drop_what_is_stale(&mut state, &manifests).await?;
        worktree.forget_git_state(state.done.len()).await?;

        for (index, step) in steps.iter().enumerate().skip(state.done.len()) {
            self.save(&state)?;
            let before = worktree.before_set_up().await?;
            if let Some(failure) = self.run_step(index, step).await? {
                return Ok(SetUp { failure: Some(registries::explain(self.shell, failure)) });
            }
            worktree.claim_output(index, &before).await?;
            worktree.stage(self.base, self.files).await?;
            if let Some(untracked) = &self.untracked {
                block_in_place(|| state.output.record(index, untracked))?;
            }
            state.done.push(self.stamp(index, &state.output, &manifests).await?);
            state.manifests.clone_from(&manifests);
            state.installed = installed();
            self.save(&state)?;
        }
        self.learn_registries(&state).await?;
        Ok(SetUp { failure: None })
    }

    /// Finds the project's registries. A worktree for gates needs them only if set-up has secrets,
    /// since a candidate's set-up may then reach no other host.
    async fn learn_registries(&self, state: &SetUpState) -> Result<()> {
        let are_needed = self.untracked.is_none() || !self.task.check_policy.secrets.is_empty();
        if self.is_on_base && are_needed && registries::probe(self.shell).await? {
            // A probe may have written a lockfile.
            self.shell.worktree.stage(self.base, self.files).await?;
            if let Some(untracked) = &self.untracked {
                block_in_place(|| untracked.remove_all_but(&state.output))?;
            }
        }
        Ok(())
    }

    /// Leaves in `state` the steps that need not run again, and in the worktree only their output.
    async fn drop_what_is_stale(&self, state: &mut SetUpState, manifests: &str) -> Result<()> {
        let mut current = 0;
        for (step, done) in self.task.set_up.iter().zip(&state.done) {
            let is_there = |made: &String| self.shell.worktree.path().join(made).exists();
            // The later steps may build on this one's output.
            if !step.creates.iter().all(is_there)
                || *done != self.stamp(current, &state.output, manifests).await?
            {
                break;
            }
            current += 1;
        }
        if let Some(untracked) = &self.untracked {
            let altered = block_in_place(|| state.output.altered(self.shell.worktree.path()));
            if let Some((path, _)) = altered.first() {
                self.shell.assignment.log_note(format_args!("{path} is not as set-up left it"));
            }
            current = altered.iter().map(|(_, step)| *step).fold(current, usize::min);
            let repeated = (current..state.done.len()).flat_map(|step| state.output.files_of(step));
            let built = repeated.filter(|path| !is_dependency(path));
            block_in_place(|| python::outdate_packages(self.shell.worktree.path(), built))?;
            // An installer is quick when its dependencies are in place.
            let keeps_dependencies = state.manifests == manifests
                && !altered.iter().any(|(path, _)| is_dependency(Path::new(path)));
            state
                .output
                .retain(|path, step| step < current || keeps_dependencies && is_dependency(path));
            for cache in block_in_place(|| untracked.remove_all_but(&state.output))? {
                cargo::remove_unchecked_output(self.shell.worktree, &cache).await?;
            }
        }
        state.done.truncate(current);
        Ok(())
    }

    async fn run_step(&self, index: usize, step: &SetUpStep) -> Result<Option<Failure>> {
        let kind = JobKind::SetUp { is_on_base: self.is_on_base, is_first_step: index == 0 };
        let script = |line| Script {
            kind,
            env: &ENV,
            ..Script::new(line, self.task.gates.longest_timeout())
        };
        let Some(arguments) = step.python_arguments() else {
            return Ok(self.shell.run("set-up", script(&step.command), |_, _| {}).await?.failure);
        };
        let line = python::command(self.shell, arguments).await?;
        let script = Script { stdin: python::PROGRAM, ..script(&line) };
        Ok(self.shell.run("Python's set-up", script, |_, _| {}).await?.failure)
    }

    /// Returns a digest of all that the output of a step follows from.
    async fn stamp(&self, index: usize, output: &Inventory, manifests: &str) -> Result<String> {
        let step = &self.task.set_up[index];
        let worktree = self.shell.worktree;
        let Some(creates) = &step.creates else {
            return Ok(digest(&[worktree.use_id(), self.files.as_str()]));
        };
        if !step.inputs.is_empty() {
            let named: Vec<_> =
                step.inputs.iter().map(|glob| glob.trim_start_matches("./")).collect();
            return Ok(digest(&[&worktree.fingerprint(&named).await?]));
        }
        // An installer that leaves more than it was asked for has built that from the sources, as npm
        // does with a `prepare` script. A file of settings is not built from anything.
        let creates = Path::new(creates.trim_start_matches("./"));
        let is_built = |path: &Path| {
            let is_settings =
                path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".env"));
            !(is_dependency(path) || path.starts_with(creates) || is_settings)
        };
        // A Python package's metadata may come from any of its files.
        let follows_sources =
            step.python_arguments().is_some() || output.files_of(index).any(is_built);
        Ok(if follows_sources { digest(&[self.files.as_str()]) } else { manifests.to_owned() })
    }

    fn save(&self, state: &SetUpState) -> Result<()> {
        Ok(fs::write(self.shell.worktree.set_up_note(), serde_json::to_vec(state)?)?)
    }
}

/// Returns the paths in what [`agb_git::Worktree::fingerprint`] lists.
fn paths(listing: &str) -> impl Iterator<Item = &str> {
    listing.lines().filter_map(|line| Some(line.split_once('\t')?.1))
}
