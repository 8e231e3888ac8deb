//! What a project asks of the machines that work on it, and how a worktree is made ready for it.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AgentName, Bytes, Gates, Tag};

/// The programs that every agent looks for. A command that starts with one of these needs it; any
/// other first word may be the shell's own, or something that set-up makes.
pub const TOOLCHAINS: [&str; 18] = [
    "bun",
    "bundle",
    "cargo",
    "composer",
    "git",
    "go",
    "gradle",
    "make",
    "mvn",
    "node",
    "npm",
    "npx",
    "pnpm",
    "poetry",
    "swift",
    "uv",
    "xcodebuild",
    "yarn",
];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Needs {
    /// The only agents that may do the project's work. If it is empty, any agent may.
    pub machines: BTreeSet<AgentName>,
    pub tags: BTreeSet<Tag>,
    pub tools: BTreeSet<String>,
    /// The memory budget of each job, in place of the machine's own figure.
    pub job_memory: Option<Bytes>,
}

impl Needs {
    pub fn allows(&self, machine: &AgentName) -> bool {
        self.machines.is_empty() || self.machines.contains(machine)
    }

    /// Adds the toolchains that these commands start with, and a Mac for Xcode.
    pub fn add_tools_of(&mut self, set_up: &[SetUpStep], gates: &Gates) {
        let set_up_commands = set_up.iter().map(|step| &step.command);
        let commands = set_up_commands.chain(gates.0.iter().map(|gate| &gate.command));
        let programs = commands.filter_map(|command| command.split_whitespace().next());
        self.tools
            .extend(programs.filter(|program| TOOLCHAINS.contains(program)).map(str::to_owned));
        if self.tools.contains("xcodebuild") {
            self.tags.extend("macos".parse::<Tag>());
        }
    }
}

/// A command that a worktree needs before a builder or a gate can work in it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetUpStep {
    /// A line for `sh -c`.
    pub command: String,
    /// What it leaves in the worktree. Without this it runs for every commit that is checked out.
    #[serde(default)]
    pub creates: Option<String>,
    /// Globs of the files whose change calls for it again. Default: the usual manifests.
    #[serde(default)]
    pub inputs: Vec<String>,
}

impl SetUpStep {
    /// The command of the one step that is built into agents.
    const PYTHON: &str = "agb-python-environment";

    /// The step that gives a worktree its own Python environment.
    pub fn python_environment(arguments: &str) -> Self {
        let command = format!("{} {arguments}", Self::PYTHON);
        Self { command, creates: Some(".venv".to_owned()), inputs: Vec::new() }
    }

    /// The arguments of the built-in Python step. Any other step gives `None`.
    pub fn python_arguments(&self) -> Option<&str> {
        Some(self.command.strip_prefix(Self::PYTHON)?.trim())
    }
}
