//! Undoing what a killed or careless job did to a worktree, where git would not.
//!
//! The files that link a worktree with its mirror are those of gitrepository-layout(5). Writing
//! them here makes a new worktree and a damaged one the same case, and `git worktree add` would
//! show a concurrent fetch a HEAD that names no commit.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agb_model::Commit;
use anyhow::{Result, ensure};

use super::output::{OUTPUT_LIST, SET_UP_NOTE};
use super::{OWN_INDEX, Worktree};
use crate::disk;

impl Worktree {
    /// Detaches HEAD at `head`, and forgets any rebase, bisection, lock or setting of a job.
    pub(super) async fn start_over(&self, head: &Commit) -> Result<()> {
        ensure!(self.mirror.has(head).await?, "the mirror has no commit {head}");
        let is_new = !self.git_dir.join("gitdir").exists();
        let _turn = if is_new { Some(self.mirror.registration_turn().await) } else { None };
        for folder in [&self.path, &self.git_dir] {
            if !disk::is_folder(folder) {
                disk::remove(folder)?;
                fs::create_dir_all(folder)?;
            }
        }
        for entry in fs::read_dir(&self.git_dir)? {
            let entry = entry?;
            let kept =
                ["HEAD", "commondir", "gitdir", "index", OWN_INDEX, OUTPUT_LIST, SET_UP_NOTE];
            if !kept.iter().any(|name| entry.file_name() == *name) {
                disk::remove(&entry.path())?;
            }
        }
        disk::put(&self.git_dir.join("HEAD"), format!("{head}\n").as_bytes())?;
        self.relink()
    }

    /// Points the tree and its folder in the mirror at each other.
    pub(super) fn relink(&self) -> Result<()> {
        ensure!(disk::is_folder(&self.path), "the worktree {} is gone", self.path.display());
        disk::open_up(&self.path, &self.path.metadata()?)?;
        let pointer = self.path.join(".git");
        let line = |start: &[u8], path: &Path| [start, path.as_os_str().as_bytes(), b"\n"].concat();
        disk::put(&pointer, &line(b"gitdir: ", &self.git_dir))?;
        disk::put(&self.git_dir.join("commondir"), b"../..\n")?;
        // Last, because this is what makes git take the folder for a worktree.
        disk::put(&self.git_dir.join("gitdir"), &line(b"", &pointer))?;
        Ok(disk::remove(&self.own_index().with_extension("lock"))?)
    }
}
