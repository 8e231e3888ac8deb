//! A part of a project's tests, to which a run of the gates can be narrowed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;

use agb_git::Worktree;
use agb_model::{Commit, Gate};
use anyhow::Result;

/// A selection only ever takes tests away from a gate.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Selection {
    /// The test files that are taken out of the worktree for the run. That narrows any command which
    /// finds its tests by itself, however deep in scripts the test runner is started.
    pub(crate) left_out: BTreeSet<String>,
    /// Text that is added to the end of some test files for the run, by their paths.
    pub(crate) endings: BTreeMap<String, &'static str>,
    /// The lines that take the place of some gates' commands, by the names of those gates.
    pub(crate) commands: BTreeMap<String, String>,
}

impl Selection {
    pub(super) fn narrow(&self, gate: &Gate) -> Gate {
        let command = self.commands.get(&gate.name).unwrap_or(&gate.command).clone();
        Gate { command, ..gate.clone() }
    }

    pub(super) fn alters(&self, path: &str) -> bool {
        self.left_out.contains(path) || self.endings.contains_key(path)
    }

    /// Alters the files of a worktree that holds `commit`. Its next checkout undoes that.
    pub(super) async fn alter_files(&self, worktree: &Worktree, commit: &Commit) -> Result<()> {
        // Only the commit's own paths are sure to lead through no link.
        let tracked = worktree.mirror().files(commit).await?;
        for path in tracked.iter().filter(|path| self.alters(path)) {
            let file = worktree.path().join(path);
            match self.endings.get(path) {
                None => fs::remove_file(file)?,
                Some(_) if file.is_symlink() => {}
                Some(ending) => {
                    File::options().append(true).open(file)?.write_all(ending.as_bytes())?
                }
            }
        }
        Ok(())
    }
}
