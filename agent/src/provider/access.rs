//! What a model's tools may do, and how it is told so.

use std::collections::BTreeSet;

use agb_model::Gates;
use anyhow::Result;
use minijinja::context;

use super::{CallSpec, prompt};
use crate::coding_cli::{self, WithoutSandbox};
use crate::set_up::PYTHON_ENV;

#[derive(Clone, Copy)]
pub(crate) enum Access<'a> {
    /// It may read and search.
    ReadOnly,
    /// It may also change the files of its folder, and run these gates and a few other commands.
    Listed(&'a Gates),
    /// It may do anything, since agb's sandbox is the boundary.
    Whole,
}

/// The git commands that a builder needs to look at history, and to move, remove and restore files.
const GIT_COMMANDS: [&str; 10] = [
    "git blame",
    "git clean",
    "git diff",
    "git log",
    "git ls-files",
    "git mv",
    "git restore",
    "git rm",
    "git show",
    "git status",
];

/// Returns the commands that a builder may run with no sandbox, given the `further` ones that its
/// CLI allows. The CLIs judge each part of a compound command by itself.
pub(crate) fn listed_commands<'a>(gates: &'a Gates, further: &[&'a str]) -> BTreeSet<&'a str> {
    let mut commands = BTreeSet::from(GIT_COMMANDS);
    commands.extend(further);
    for gate in &gates.0 {
        commands.insert(&gate.command);
        commands.extend(gate.command.split(['&', ';', '|', '\n']).map(str::trim));
        if !gate.dir.is_empty() {
            commands.insert("cd");
        }
    }
    commands.remove("");
    commands
}

/// Returns the part of a prompt that says what the model can do. It is empty outside a repository.
pub(crate) fn describe(spec: &CallSpec) -> Result<String> {
    let Some(shell) = spec.shell else { return Ok(String::new()) };
    let tools = coding_cli::of(spec.callee.provider.kind).map(|cli| &cli.tools);
    let (commands, is_offline) = match (spec.access, tools.map(|tools| &tools.without_sandbox)) {
        (Access::Listed(gates), Some(WithoutSandbox::ListedCommands(further))) => {
            (listed_commands(gates, further), false)
        }
        (Access::Listed(_), Some(WithoutSandbox::Offline)) => (BTreeSet::new(), true),
        _ => (BTreeSet::new(), false),
    };
    let values = context! {
        commands,
        is_offline,
        python_env => Some(PYTHON_ENV).filter(|env| spec.dir.join(env).join("pyvenv.cfg").exists()),
        has_shell => matches!(spec.access, Access::Whole),
        cli_notes => tools.map(|tools| tools.sandbox_notes.trim_end()),
        is_builder => spec.is_builder,
        has_open_network => shell.task.check_policy.has_open_network,
    };
    prompt::render("tools", values)
}
