//! Narrows `go test`. Each package's tests are a program of their own, so the other packages are left
//! out. Within a package, tests share their helpers and their memory.

use std::collections::BTreeSet;

use agb_model::Parser;

use super::{Concerned, Project, Side, changes_only_tests, side_effects, split_path};
use crate::gates::Selection;

pub(super) fn select(project: &Project) -> Option<Concerned> {
    if !project.uses(Parser::Go) || !project.files.iter().all(|file| is_test_file(&file.path)) {
        return None;
    }
    let packages: BTreeSet<_> = project.files.iter().map(|file| split_path(&file.path).0).collect();
    let (kept, left_out): (Vec<_>, Vec<_>) = (project.paths.iter())
        .filter(|path| is_test_file(path))
        .partition(|path| packages.contains(split_path(path).0));

    // A suite's tests are methods, which `-run` knows by the function that starts them.
    let mut tests = project.tests_on(Side::Old).chain(project.tests_on(Side::New));
    let can_name_tests = kept.len() > project.files_on(Side::New).count()
        && tests.all(|test| test.scope.is_empty())
        && project
            .files
            .iter()
            .all(|file| changes_only_tests(file) && !side_effects::gains_any(file));
    Concerned::of(|side| {
        let names: Vec<_> = project.tests_on(side).map(|test| test.name.as_str()).collect();
        let flag = shlex::try_quote(&format!("-run=^({})$", names.join("|"))).ok()?.into_owned();
        let gates = project.gates_run_by(Parser::Go).filter(|_| can_name_tests);
        let commands = gates.map(|gate| {
            let line = format!(r#"export GOFLAGS="$(go env GOFLAGS) "{flag}; {}"#, gate.command);
            (gate.name.clone(), line)
        });
        let left_out = left_out.iter().copied().cloned().collect();
        Some(Selection { left_out, commands: commands.collect(), ..Selection::default() })
    })
}

fn is_test_file(path: &str) -> bool {
    path.ends_with("_test.go") && !path.split('/').any(|part| part == "testdata")
}
