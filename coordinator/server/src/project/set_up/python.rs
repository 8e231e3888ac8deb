//! Whether a project's worktrees need a Python environment, and the set-up step that makes one.

use agb_model::{Gates, SetUpStep};
use anyhow::Result;

const MANIFESTS: [&str; 4] = ["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"];

/// A gate that starts with one of these gives no reason to install anything for Python.
const OTHER_TOOLCHAINS: [&str; 11] =
    ["bun", "bundle", "cargo", "go", "gradle", "mvn", "npm", "pnpm", "swift", "xcodebuild", "yarn"];

/// A set-up command with one of these words makes an environment by itself.
const MANAGERS: [&str; 7] = ["hatch", "pdm", "pipenv", "poetry", "uv", "venv", "virtualenv"];

pub(super) fn runs_uv(command: &str) -> bool {
    let mut words =
        command.split(|letter: char| letter.is_whitespace() || ";&|('\"".contains(letter));
    words.any(|word| word == "uv" || word.ends_with("/uv"))
}

/// Returns the step that goes before `steps`, if the base's `files` and the gates call for one. The
/// step installs what the project declares only if `may_install` is set.
pub(super) fn environment_step(
    files: &[String],
    gates: &Gates,
    steps: &[SetUpStep],
    may_install: bool,
) -> Result<Option<SetUpStep>> {
    let has_word = |command: &str, words: &[&str]| {
        command.split(|letter: char| !letter.is_alphanumeric()).any(|word| words.contains(&word))
    };
    let is_other = |command: &str| {
        let first = command.split_whitespace().next().unwrap_or_default();
        OTHER_TOOLCHAINS.contains(&first) && !has_word(command, &["pytest"])
    };
    let gates: Vec<_> = gates.0.iter().filter(|gate| !is_other(&gate.command)).collect();
    let has_manifest = |folder: &str| {
        let mut names = files.iter().filter_map(|file| file.strip_prefix(folder));
        names.any(|name| MANIFESTS.contains(&name.trim_start_matches('/')))
    };
    let runs = |words: &[&str]| gates.iter().any(|gate| has_word(&gate.command, words));
    let is_python = gates.iter().any(|gate| has_manifest("") || has_manifest(&gate.dir))
        || runs(&["pytest", "python", "python3"]) && files.iter().any(|file| file.ends_with(".py"));
    // A script may run Python under any name, and must not find the owner's copy of the code.
    let has_package = files
        .iter()
        .any(|file| MANIFESTS[..2].contains(&file.rsplit('/').next().unwrap_or_default()));
    let may_install = may_install && is_python;
    if !(is_python || has_package) || steps.iter().any(|step| has_word(&step.command, &MANAGERS)) {
        return Ok(None);
    }

    let options = [
        ("--install", may_install),
        ("--pytest", may_install && runs(&["pytest"])),
        ("--uv", may_install && gates.iter().any(|gate| runs_uv(&gate.command))),
    ];
    let options = options.into_iter().filter_map(|(option, is_set)| is_set.then_some(option));
    let folders = gates.iter().map(|gate| gate.dir.as_str()).filter(|dir| !dir.is_empty());
    Ok(Some(SetUpStep::python_environment(&shlex::try_join(options.chain(folders))?)))
}

#[cfg(test)]
mod tests {
    use agb_model::settings::Pipeline;

    use super::*;

    #[test]
    fn only_a_project_whose_gates_may_run_python_and_that_makes_no_environment_gets_one() {
        for (files, gate, set_up, expected) in [
            ("pyproject.toml", "pytest", None, Some("--install --pytest")),
            ("requirements.txt", "cd . && uv run a.py", None, Some("--install --uv")),
            ("setup.py", "make test", None, Some("--install")),
            ("libs/tax/tax.py", "python -m unittest", None, Some("--install")),
            ("pyproject.toml", "pytest", Some("pip install -e ."), Some("")),
            ("pyproject.toml", "pytest", Some("python3 -m venv .venv"), None),
            ("pyproject.toml", "uv run pytest", Some("uv sync --locked"), None),
            ("backend/setup.py", "make test", None, Some("")),
            ("pyproject.toml", "npm test", None, Some("")),
            ("requirements.txt", "cargo test", None, None),
            ("docs/requirements.txt docs/conf.py", "make test", None, None),
        ] {
            let files: Vec<_> = files.split(' ').map(str::to_owned).collect();
            let step =
                |command: &str| SetUpStep { command: command.into(), ..SetUpStep::default() };
            let gates = Pipeline::default().test_gate(gate);
            let steps = Vec::from_iter(set_up.map(step));
            let found = environment_step(&files, &gates, &steps, set_up.is_none()).unwrap();
            assert_eq!(found.as_ref().and_then(SetUpStep::python_arguments), expected, "{gate}");
        }
    }
}
