//! What a project's set-up leaves in a worktree. It stays from ticket to ticket and out of commits,
//! whatever it is called and whether or not the project ignores it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use anyhow::Result;

use super::{Worktree, strays};
use crate::command::records;
use crate::disk;

/// The paths that have been claimed, each ended by a zero byte.
pub(super) const OUTPUT_LIST: &str = "agb-output";
pub(super) const SET_UP_NOTE: &str = "agb-set-up";

/// The untracked files and folders of a worktree at one moment.
pub struct Untracked(BTreeSet<Vec<u8>>);

impl Worktree {
    pub async fn before_set_up(&self) -> Result<Untracked> {
        let options = ["-z", "--others", "--exclude-standard", "--directory"];
        let list = self.git("ls-files").args(options).args(strays::reveal_secrets());
        let list = list.args(self.ignore_output()).bytes().await?;
        Ok(Untracked(records(&list).map(<[u8]>::to_vec).collect()))
    }

    /// Records everything that has appeared since `before` as the output of step number `step`.
    pub async fn claim_output(&self, step: usize, before: &Untracked) -> Result<()> {
        self.keep_git_state(step)?;
        let now = self.before_set_up().await?;
        let mut list = self.output_list();
        for path in now.0.difference(&before.0) {
            list.extend(path.strip_suffix(b"/").unwrap_or(path).iter().chain(b"\0"));
        }
        Ok(disk::put(&self.own_dir.join(OUTPUT_LIST), &list)?)
    }

    /// Forgets the set-up output, so that the next `reset` or `stage` removes it.
    pub fn forget_output(&self) -> Result<()> {
        Ok(disk::remove(&self.own_dir.join(OUTPUT_LIST))?)
    }

    /// A file for the caller's record of set-up. It lasts as long as the worktree.
    pub fn set_up_note(&self) -> PathBuf {
        self.own_dir.join(SET_UP_NOTE)
    }

    /// The names and hashes of the tracked files that match `globs`, as last staged or stored.
    pub async fn fingerprint(&self, globs: &[&str]) -> Result<String> {
        let pathspecs = globs.iter().map(|glob| format!(":(glob){glob}"));
        self.git("ls-files").args(["--stage", "--"]).args(pathspecs).text().await
    }

    /// Options that make git ignore set-up output.
    pub(super) fn ignore_output(&self) -> Vec<OsString> {
        let rule = |path: &[u8]| {
            let escaped = path.iter().flat_map(|byte| {
                b"\\*?[ ".contains(byte).then_some(&b'\\').into_iter().chain([byte])
            });
            OsString::from_vec(b"--exclude=/".iter().chain(escaped).copied().collect())
        };
        let mut claimed = self.output_list();
        // A project whose owner builds elsewhere may not ignore cargo's `target`.
        if self.path.join("target/CACHEDIR.TAG").exists() {
            claimed.extend(b"target\0");
        }
        strays::ignore_set_up_output().map(Into::into).chain(records(&claimed).map(rule)).collect()
    }

    fn output_list(&self) -> Vec<u8> {
        fs::read(self.own_dir.join(OUTPUT_LIST)).unwrap_or_default()
    }
}
