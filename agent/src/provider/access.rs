//! What a model's tools may do, and how it is told so.

use std::collections::BTreeSet;

use agb_model::{Gates, ProviderKind};
use anyhow::Result;
use minijinja::context;

use super::Order;
use crate::prompt;
use crate::set_up::PYTHON_ENV;

#[derive(Clone, Copy)]
pub(super) enum Access<'a> {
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

/// Only Claude Code keeps these inside the worktree.
const FILE_COMMANDS: [&str; 3] = ["mkdir", "mv", "rm"];

/// The commands that a builder may run with no sandbox. The CLIs judge each part of a compound one
/// by itself.
pub(super) fn listed_commands(kind: ProviderKind, gates: &Gates) -> BTreeSet<&str> {
    let cd = gates.0.iter().any(|gate| !gate.dir.is_empty()).then_some("cd");
    let gates = gates.0.iter().map(|gate| gate.command.as_str());
    let parts = gates.clone().flat_map(|line| line.split(['&', ';', '|', '\n'])).map(str::trim);
    let moving = FILE_COMMANDS.into_iter().filter(|_| kind == ProviderKind::Claude);
    let all = gates.chain(parts).chain(cd).chain(GIT_COMMANDS).chain(moving);
    all.filter(|command| !command.is_empty()).collect()
}

/// The part of a prompt that says what the model can do. It is empty outside a repository.
pub(super) fn describe(order: &Order) -> Result<String> {
    let Some(shell) = order.shell else { return Ok(String::new()) };
    let (commands, is_offline) = match (order.access, order.callee.provider.kind) {
        (Access::Listed(gates), kind @ (ProviderKind::Claude | ProviderKind::Gemini)) => {
            (listed_commands(kind, gates), false)
        }
        (access, kind) => {
            (BTreeSet::new(), matches!((access, kind), (Access::Listed(_), ProviderKind::Codex)))
        }
    };
    let values = context! {
        commands,
        is_offline,
        python_env => Some(PYTHON_ENV).filter(|env| order.dir.join(env).join("pyvenv.cfg").exists()),
        has_shell => matches!(order.access, Access::Whole),
        is_gemini => order.callee.provider.kind == ProviderKind::Gemini,
        is_builder => order.is_builder,
        has_open_network => shell.task.check_policy.has_open_network,
    };
    prompt::render("tools", values)
}
