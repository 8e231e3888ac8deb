//! A project's fixers: the formatters, lint fixes and generators that mend work with no model.

mod lint_staged;
mod pre_commit;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use agb_git::Mirror;
use agb_model::{CheckPolicy, Commit};
use agb_process::Ending;
use regex::Regex;

use crate::confinement::JobKind;
use crate::fault::Result;
use crate::job::shell::{Script, Shell};
use crate::patterns::pattern;
use crate::set_up::with_own_environment;

/// How a command takes the changed files.
const FILES: &str = r#""$@""#;
/// The most files for one run of a command, since the length of a command line is limited.
const FILES_PER_RUN: usize = 200;

/// Matches the hooks that only check. They mend nothing, and some take long.
static ONLY_CHECKS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(py)?test\b|\b(jest|vitest|mocha|mypy|pyright|tsc|vet)\b|\bcargo check\b|--check\b|^git add\b",
    )
});

type FileFilter = Box<dyn Fn(&str) -> bool + Send + Sync>;

pub(crate) struct Fixer {
    /// A line for `sh -c`.
    command: String,
    /// The files that it is for. It runs only if one of those has changed. With `None` it always runs.
    filter: Option<FileFilter>,
}

impl Fixer {
    fn for_all(command: impl Into<String>) -> Self {
        Self { command: command.into(), filter: None }
    }

    /// Makes a fixer of a hook that is run with no shell, unless the hook only checks.
    fn of_hook(words: &[String], takes_files: bool, filter: FileFilter) -> Option<Self> {
        let line = shlex::try_join(words.iter().map(String::as_str)).ok()?;
        let command = if takes_files { format!("{line} {FILES}") } else { line };
        (!ONLY_CHECKS.is_match(&command)).then_some(Self { command, filter: Some(filter) })
    }
}

/// Returns the fixers that the settings name, or else those that the base's commit hooks run.
pub(crate) async fn of(policy: &CheckPolicy, mirror: &Mirror, base: &Commit) -> Result<Vec<Fixer>> {
    if !policy.infers_fix {
        return Ok(policy.fix.iter().map(Fixer::for_all).collect());
    }
    let mut fixers = Vec::new();
    for name in lint_staged::FILES {
        let text = mirror.read_file(base, name).await?;
        if let Some(found) = text.and_then(|text| lint_staged::read(name, &text)) {
            fixers = found;
            break;
        }
    }
    if let Some(text) = mirror.read_file(base, pre_commit::FILE).await? {
        fixers.extend(pre_commit::read(&text));
    }
    Ok(fixers)
}

/// Runs the fixers on those of the `changed` files that the worktree has. Returns whether they all
/// ran to their end. Their exit status does not count, since many fail when they have mended a file.
pub(crate) async fn run(
    shell: &Shell<'_>,
    fixers: &[Fixer],
    changed: &BTreeSet<String>,
) -> Result<bool> {
    let root = shell.worktree.path();
    let is_file =
        |path: &&String| root.join(path).symlink_metadata().is_ok_and(|status| status.is_file());
    let present: Vec<_> = changed.iter().filter(is_file).collect();
    let gates = &shell.task.gates;
    let kind = JobKind::Command { has_network: gates.0.iter().all(|gate| gate.has_network) };
    for fixer in fixers {
        for line in fixer.lines(&present)? {
            let line = with_own_environment(&line, root);
            let script = Script { kind, ..Script::new(&line, gates.longest_timeout()) };
            let result = shell.run("a fixer", script, |_, _| {}).await?;
            match (result.ending, &result.failure) {
                (Ending::Exited(127), _) => {
                    shell.assignment.log_note("that fixer is not installed, so it is passed over")
                }
                (_, Some(failure)) => shell.assignment.log_note(failure),
                (_, None) => {}
            }
            if !matches!(result.ending, Ending::Exited(..128)) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

impl Fixer {
    /// Returns the lines that run it on these changed files.
    fn lines(&self, changed: &[&String]) -> Result<Vec<String>> {
        let wanted =
            changed.iter().filter(|path| self.filter.as_ref().is_none_or(|wants| wants(path)));
        // A name that starts with a dash would be taken for an option.
        let as_operand =
            |path: &&String| format!("{}{path}", if path.starts_with('-') { "./" } else { "" });
        let files: Vec<_> = wanted.map(as_operand).collect();
        let command = format!(r#"PATH="$PWD/node_modules/.bin:$PATH"; {}"#, self.command);
        if !self.command.contains("$@") {
            return Ok(Vec::from_iter(
                (self.filter.is_none() || !files.is_empty()).then_some(command),
            ));
        }
        let line = |files: &[String]| {
            Ok(format!("set -- {}; {command}", shlex::try_join(files.iter().map(String::as_str))?))
        };
        files.chunks(FILES_PER_RUN).map(line).collect()
    }
}

#[cfg(test)]
fn describe(fixers: &[Fixer], changed: &[&str]) -> Vec<String> {
    let changed: Vec<_> = changed.iter().map(|path| (*path).to_owned()).collect();
    let changed: Vec<_> = changed.iter().collect();
    let lines = fixers.iter().flat_map(|fixer| fixer.lines(&changed).ok()).flatten();
    lines.map(|line| line.replace(r#"PATH="$PWD/node_modules/.bin:$PATH"; "#, "")).collect()
}
