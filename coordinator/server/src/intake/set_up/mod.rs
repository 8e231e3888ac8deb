//! A project's set-up, for one that names none, from the lockfiles at the top of its base.

mod python;

use agb_git::Mirror;
use agb_model::{Commit, RunSpec, SetUpStep};
use anyhow::Result;

/// A lockfile, its command, and what that creates. The first match for each output wins.
const SIGNS: [(&str, &str, Option<&str>); 9] = [
    ("pnpm-lock.yaml", "pnpm install --frozen-lockfile", Some("node_modules")),
    ("yarn.lock", "yarn install --frozen-lockfile", Some("node_modules")),
    ("bun.lock", "bun install --frozen-lockfile", Some("node_modules")),
    ("bun.lockb", "bun install --frozen-lockfile", Some("node_modules")),
    ("package-lock.json", "npm ci", Some("node_modules")),
    ("uv.lock", "uv sync --locked", Some(".venv")),
    ("composer.lock", "composer install --no-interaction", Some("vendor")),
    ("poetry.lock", "poetry install --no-interaction", Some(".venv")),
    ("Gemfile.lock", "bundle install", None),
];

/// Gives `spec` its set-up and the tools that its commands need. Returns what was inferred, in words.
pub(super) async fn complete(
    spec: &mut RunSpec,
    named: Option<&[SetUpStep]>,
    mirror: &Mirror,
    tip: &Commit,
) -> Result<Vec<String>> {
    let (mut steps, mut notices) = (named.unwrap_or_default().to_vec(), Vec::new());
    let files = mirror.files(tip).await?;
    for (file, command, creates) in SIGNS.into_iter().filter(|_| named.is_none()) {
        let is_made = creates.is_some() && steps.iter().any(|it| it.creates.as_deref() == creates);
        if !is_made && files.iter().any(|path| path == file) {
            notices.push(format!("no `setup` is given, so set-up is `{command}`, going by {file}"));
            let creates = creates.map(str::to_owned);
            steps.push(SetUpStep { command: command.to_owned(), creates, inputs: Vec::new() });
        }
    }
    // Libraries often commit no lockfile.
    if named.is_none()
        && !steps.iter().any(|step| step.creates.as_deref() == Some("node_modules"))
        && spec.gates.0.iter().any(|gate| gate.command.starts_with("np") && gate.dir.is_empty())
        && mirror
            .read_file(tip, "package.json")
            .await?
            .is_some_and(|text| text.contains("ependencies\""))
    {
        let (command, creates) =
            ("npm install --no-package-lock".to_owned(), Some("node_modules".to_owned()));
        notices
            .push(format!("no `setup` is given, so set-up is `{command}`, going by package.json"));
        steps.push(SetUpStep { command, creates, inputs: Vec::new() });
    }
    if let Some(step) = python::environment_step(&files, &spec.gates, &steps, named.is_none())? {
        notices.push("it is a Python project, so each worktree gets its own .venv".to_owned());
        steps.insert(0, step);
    }
    spec.needs.add_tools_of(&steps, &spec.gates);
    spec.set_up = steps;
    Ok(notices)
}
