//! Narrows `cargo test`, where that is a gate's whole command. A file directly in a package's `tests`
//! folder is a program of its own, and the other programs need not even be built. Any other test is
//! picked by its name.

use agb_git::Snapshot;
use agb_model::Parser;
use anyhow::Result;

use super::{Concerned, Project, Side, changes_only_tests, split_path};
use crate::gates::Selection;

/// The beginnings of the options that choose targets. `--test` would add to those.
const TARGET_OPTIONS: [&str; 7] =
    ["--all-targets", "--bench", "--bin", "--doc", "--example", "--lib", "--test"];

pub(super) async fn select(
    project: &Project<'_>,
    snapshot: &Snapshot,
) -> Result<Option<Concerned>> {
    if !project.files.iter().all(|file| file.path.ends_with(".rs")) {
        return Ok(None);
    }
    let declarations = snapshot.lines("mod ", &["**/tests/**/*.rs"]).await?;
    let is_module =
        |name| declarations.values().any(|lines| lines.contains(&format!("mod {name};")));
    let are_programs = (project.files.iter())
        .all(|file| program_name(&file.path, project.paths).is_some_and(|name| !is_module(name)));
    let can_name_tests = project.files.iter().all(|file| changes_only_tests(file));

    let narrowed = |command: &str, side: Side| {
        let mut words = words_of(command)?;
        let end = words.iter().position(|word| word == "--");
        let options = &words[..end.unwrap_or(words.len())];
        let chooses_targets =
            options.iter().any(|word| TARGET_OPTIONS.iter().any(|start| word.starts_with(start)));
        if are_programs && !chooses_targets {
            let names =
                project.files_on(side).filter_map(|file| program_name(&file.path, project.paths));
            let at = options.len();
            words.splice(at..at, names.map(|name| format!("--test={name}")));
        } else if can_name_tests {
            words.extend(end.is_none().then(|| "--".to_owned()));
            words.extend(project.tests_on(side).map(|test| test.name.clone()));
        } else {
            return None;
        }
        shlex::try_join(words.iter().map(String::as_str)).ok()
    };
    Ok(Concerned::of(|side| {
        let gates = project.gates_run_by(Parser::Cargo);
        let commands =
            gates.filter_map(|gate| Some((gate.name.clone(), narrowed(&gate.command, side)?)));
        Some(Selection { commands: commands.collect(), ..Selection::default() })
    }))
}

/// Returns the name of the test target that cargo makes of a file, if it makes one.
fn program_name<'a>(path: &'a str, all: &[String]) -> Option<&'a str> {
    let (folder, name) = split_path(path);
    let manifest = format!("{}Cargo.toml", folder.strip_suffix("tests/")?);
    name.strip_suffix(".rs").filter(|_| all.contains(&manifest))
}

/// Splits a line into its words, if it is one call of `cargo test` and the shell does nothing to it.
fn words_of(command: &str) -> Option<Vec<String>> {
    let is_plain = !command.trim().contains(|letter| "\n#$&()*;<>?[`|~".contains(letter));
    let words = shlex::split(command).filter(|_| is_plain)?;
    let start = words.iter().filter(|word| !word.starts_with('+')).take(2);
    start.eq(["cargo", "test"]).then_some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_call_of_cargo_test_is_rewritten() {
        for (command, is_plain) in [
            ("cargo test --no-fail-fast\n", true),
            ("cargo +nightly test --features 'a b' -- --nocapture", true),
            ("cargo nextest run", false),
            ("make test", false),
            ("cargo test && cargo test --release", false),
            ("cargo test $FLAGS", false),
            ("cargo test # all", false),
        ] {
            assert_eq!(words_of(command).is_some(), is_plain, "{command}");
        }
    }
}
