//! A part of a project's tests, to which a run of the gates can be narrowed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use agb_git::Worktree;
use agb_model::{Commit, Gate};
use anyhow::Result;

/// A selection only ever takes tests away from a gate.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Selection {
    /// The test files that are taken out of the worktree for the run. That narrows any command which
    /// finds its tests by itself, however deep in scripts the test runner is started.
    pub(crate) left_out: BTreeSet<String>,
    /// The lines that take the place of some gates' commands, by the names of those gates.
    pub(crate) commands: BTreeMap<String, String>,
}

impl Selection {
    pub(super) fn narrow(&self, gate: &Gate) -> Gate {
        let command = self.commands.get(&gate.name).unwrap_or(&gate.command).clone();
        Gate { command, ..gate.clone() }
    }

    /// Takes the files out of a worktree that holds `commit`. Its next checkout brings them back.
    pub(super) async fn remove_files(&self, worktree: &Worktree, commit: &Commit) -> Result<()> {
        // Only the commit's own paths are sure to lead through no link.
        let tracked = worktree.mirror().files(commit).await?;
        for path in tracked.iter().filter(|path| self.left_out.contains(*path)) {
            fs::remove_file(worktree.path().join(path))?;
        }
        Ok(())
    }
}
