//! A project's set-up, for one that names none, from the lockfiles at the top of its base.

mod python;

use agb_git::{Mirror, Snapshot};
use agb_model::{CheckPolicy, Commit, Gates, RunSpec, SetUpStep};
use anyhow::Result;

use super::packages::{Manifests, Suggestion, node, uv};

/// Gives `spec` its set-up and the tools that its commands need. Returns what was inferred, in words.
pub(crate) async fn complete(
    spec: &mut RunSpec,
    named: Option<&[SetUpStep]>,
    mirror: &Mirror,
    tip: &Commit,
) -> Result<Vec<String>> {
    let (steps, notices) = steps(&spec.gates, &spec.check_policy, named, mirror, tip).await?;
    spec.needs.add_tools_of(&steps, &spec.gates);
    spec.set_up = steps;
    Ok(notices)
}

/// Returns the set-up for these gates, and a notice for each thing that was inferred.
pub(super) async fn steps(
    gates: &Gates,
    check_policy: &CheckPolicy,
    named: Option<&[SetUpStep]>,
    mirror: &Mirror,
    tip: &Commit,
) -> Result<(Vec<SetUpStep>, Vec<String>)> {
    let mut steps = named.unwrap_or_default().to_vec();
    let mut notices = Vec::new();
    let base = Manifests::read(&Snapshot::of(mirror, tip)).await?;
    for ((command, file), creates) in
        suggest(&base, gates, check_policy).filter(|_| named.is_none())
    {
        notices.push(format!("no `setup` is given, so set-up is `{command}`, going by {file}"));
        steps.push(SetUpStep { command, creates: creates.map(str::to_owned), inputs: Vec::new() });
    }
    if let Some(step) = python::environment_step(base.files(), gates, &steps, named.is_none())? {
        notices.push("it is a Python project, so each worktree gets its own .venv".to_owned());
        steps.insert(0, step);
    }
    Ok((steps, notices))
}

/// Suggests one install command for each language, with the folder that it creates.
fn suggest(
    base: &Manifests,
    gates: &Gates,
    check_policy: &CheckPolicy,
) -> impl Iterator<Item = (Suggestion, Option<&'static str>)> + use<> {
    let by = |file: &'static str, command: &str| base.has(file).then(|| (command.to_owned(), file));
    let is_run = |managers: &[&str]| {
        let at_top = gates.0.iter().filter(|gate| gate.dir.is_empty());
        at_top
            .filter_map(|gate| gate.command.split(' ').next())
            .any(|first| managers.contains(&first))
    };
    // Without a lockfile, only a gate shows that a manifest is more than some tool's settings.
    let unlocked =
        || node::install_unlocked(base).filter(|_| is_run(&["bun", "npm", "npx", "pnpm", "yarn"]));
    let runs_uv = gates.0.iter().any(|gate| gate.dir.is_empty() && python::runs_uv(&gate.command));
    let uv = uv::install(base, runs_uv && !base.has("poetry.lock"));
    // Cargo and Go fetch as they build, and a gate has no credentials.
    let has_secrets = !check_policy.secrets.is_empty();
    let suggestions = [
        (node::install_locked(base).or_else(unlocked), Some("node_modules")),
        (uv.or_else(|| by("poetry.lock", "poetry install --no-interaction")), Some(".venv")),
        (by("composer.lock", "composer install --no-interaction"), Some("vendor")),
        (by("Gemfile.lock", "bundle install"), None),
        (by("Cargo.toml", "cargo fetch").filter(|_| has_secrets), None),
        (by("go.mod", "go mod download").filter(|_| has_secrets), None),
    ];
    suggestions.into_iter().filter_map(|(suggestion, creates)| Some((suggestion?, creates)))
}
