//! Finds the tests that a change to some test files concerns, so that the proofs can run only those.
//!
//! A narrowed run must give the verdict that a whole one would. So the changed files must be unable to
//! affect the other tests, which each language's module decides. And they must not depend on the other
//! tests, which one run of them by themselves shows. In any doubt, all the tests are run.

mod cargo;
mod go;
mod modules;
mod side_effects;

use agb_model::paths::is_manifest;
use agb_model::{Gate, Parser};

use super::Change;
use super::change::File;
use super::outline::{Item, Role};
use super::syntax::Language;
use crate::fault::Result;
use crate::gates::{GateRun, GateRunner, Selection};

/// Linux passes no argument of twice this length to a program.
const MAX_COMMAND_BYTES: usize = 64 << 10;

/// The narrowing of the proofs for some of a change's files. It is worked out when it is first needed.
pub(super) struct Narrowing<'a> {
    change: &'a Change,
    files: Vec<&'a File>,
    /// The change's own runs of the gates, with all the tests.
    runs: &'a [GateRun],
    is_settled: bool,
    concerned: Option<Concerned>,
}

/// The tests that a change concerns.
pub(super) struct Concerned {
    /// As the base has them.
    pub(super) old: Selection,
    /// As the change has them.
    pub(super) new: Selection,
}

/// What a language's module goes by.
struct Project<'a> {
    /// The changed test files.
    files: &'a [&'a File],
    /// The paths of all the files of the change.
    paths: &'a [String],
    gates: &'a [Gate],
    runs: &'a [GateRun],
}

/// One side of a change. It indexes a file's texts and outlines.
#[derive(Clone, Copy)]
enum Side {
    Old,
    New,
}

impl<'a> Narrowing<'a> {
    /// `changes_gates` says that the change touches a gate's script or a test runner's settings.
    pub(super) fn new(
        change: &'a Change,
        files: impl Iterator<Item = &'a File>,
        runs: &'a [GateRun],
        changes_gates: bool,
    ) -> Self {
        // With any of these, the base and the change may not find their tests in the same way.
        let is_settled = changes_gates
            || change
                .files
                .iter()
                .any(|file| is_manifest(&file.path) || file.is_test && file.is_moved);
        Self { change, files: files.collect(), runs, is_settled, concerned: None }
    }

    /// Returns `None` if all the tests have to be run.
    pub(super) async fn concerned(
        &mut self,
        runner: &mut GateRunner<'_>,
    ) -> Result<Option<&Concerned>> {
        if !std::mem::replace(&mut self.is_settled, true)
            && let Some(concerned) = self.find(runner).await?
        {
            runner.assignment.log_note("running the changed tests by themselves");
            if runner.stands_alone(&self.change.commit, &concerned.new, self.runs).await? {
                self.concerned = Some(concerned);
            } else {
                runner
                    .assignment
                    .log_note("they do not stand alone, so the proofs run all the tests");
            }
        }
        Ok(self.concerned.as_ref())
    }

    async fn find(&self, runner: &GateRunner<'_>) -> Result<Option<Concerned>> {
        let has_named_runner =
            |run: &GateRun| run.tests.iter().any(|tests| !tests.runners.is_empty());
        if !self.runs.iter().any(has_named_runner)
            || self.files.iter().all(|file| file.versions.new.is_none())
        {
            return Ok(None);
        }
        let mirror = runner.mirror();
        let commit = &self.change.commit;
        let paths = mirror.files(commit).await?;
        let project = Project {
            files: &self.files,
            paths: &paths,
            gates: &runner.task.gates.0,
            runs: self.runs,
        };
        let snapshot = agb_git::Snapshot::of(mirror, commit);
        let concerned = match Language::of(self.files[0].path.trim_end_matches(".snap")) {
            Some(Language::Go) => go::select(&project),
            Some(Language::Rust) => cargo::select(&project, &snapshot).await?,
            Some(Language::Python) => modules::select_python(&project, &snapshot).await?,
            Some(Language::JavaScript | Language::TypeScript | Language::Tsx) => {
                modules::select_script(&project, &snapshot).await?
            }
            Some(Language::Java | Language::Ruby) | None => None,
        };
        Ok(concerned.filter(|Concerned { old, new }| {
            let mut commands = old.commands.values().chain(new.commands.values());
            *new != Selection::default() && commands.all(|line| line.len() <= MAX_COMMAND_BYTES)
        }))
    }
}

impl Project<'_> {
    fn gates_run_by(&self, runner: Parser) -> impl Iterator<Item = &Gate> {
        let gates = self.gates.iter().zip(self.runs);
        gates.filter(move |(_, run)| run.was_run_by(runner)).map(|(gate, _)| gate)
    }

    fn uses(&self, runner: Parser) -> bool {
        self.gates_run_by(runner).next().is_some()
    }

    /// The changed files that are there on one side. The base's version of a file that the ticket
    /// names is never run.
    fn files_on(&self, side: Side) -> impl Iterator<Item = &File> {
        self.files.iter().copied().filter(move |file| match side {
            Side::Old => file.versions.old.is_some() && !file.is_named,
            Side::New => file.versions.new.is_some(),
        })
    }

    fn tests_on(&self, side: Side) -> impl Iterator<Item = &Item> {
        self.files_on(side).flat_map(move |file| file.outlines[side as usize].with_role(Role::Test))
    }
}

impl Concerned {
    fn of(select: impl Fn(Side) -> Option<Selection>) -> Option<Self> {
        Some(Self { old: select(Side::Old)?, new: select(Side::New)? })
    }
}

/// Returns whether a file changes only its tests and its imports, and gains helpers. Nothing that the
/// tests of other files could use has changed then.
fn changes_only_tests(file: &File) -> bool {
    let [old, new] = file.outlines.each_ref().map(|outline| &outline.items);
    let is_own = |item: &Item| matches!(item.role, Role::Test | Role::Import);
    old.iter().all(|item| is_own(item) || new.contains(item))
        && new.iter().all(|item| is_own(item) || item.role == Role::Helper || old.contains(item))
}

/// Splits a path into its folder, which is empty or ends with a slash, and its name.
fn split_path(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}
