//! Undoing what a killed or careless job did to a worktree, where git would not.
//!
//! The files that link a worktree with its mirror are those of gitrepository-layout(5). Writing
//! them here makes a new worktree and a damaged one the same case, and `git worktree add` would
//! show a concurrent fetch a HEAD that names no commit.

use std::fs;
use std::os::unix::ffi::OsStrExt;

use agb_model::Commit;
use anyhow::{Result, ensure};

use super::filters::EMPTY_FOLDER;
use super::output::{OUTPUT_LIST, SET_UP_NOTE};
use super::set_up_git::SET_UP_GIT;
use super::{ATTRIBUTES_NOTE, OWN_INDEX, Worktree};
use crate::disk;

const KEPT: [&str; 9] = [
    "HEAD",
    "commondir",
    "gitdir",
    OWN_INDEX,
    ATTRIBUTES_NOTE,
    EMPTY_FOLDER,
    OUTPUT_LIST,
    SET_UP_GIT,
    SET_UP_NOTE,
];

impl Worktree {
    /// Detaches agb's own HEAD at `head`, and forgets any lock or unfinished command.
    pub(super) async fn start_over(&self, head: &Commit) -> Result<()> {
        ensure!(self.mirror.has(head).await?, "the mirror has no commit {head}");
        let is_new = !self.own_dir.join("gitdir").exists();
        let _lock = if is_new { Some(self.mirror.lock_worktree_list().await) } else { None };
        for folder in [&self.path, &self.own_dir] {
            if !disk::is_folder(folder) {
                disk::remove(folder)?;
                fs::create_dir_all(folder)?;
            }
        }
        for entry in fs::read_dir(&self.own_dir)? {
            let entry = entry?;
            if !KEPT.iter().any(|name| entry.file_name() == *name) {
                disk::remove(&entry.path())?;
            }
        }
        disk::put(&self.own_dir.join("HEAD"), format!("{head}\n").as_bytes())?;
        self.relink()
    }

    /// Registers the tree with its mirror.
    pub(super) fn relink(&self) -> Result<()> {
        ensure!(disk::is_folder(&self.path), "the worktree {} is gone", self.path.display());
        disk::make_writable(&self.path, &self.path.metadata()?)?;
        disk::put(&self.own_dir.join("commondir"), b"../..\n")?;
        // This file is written last, because it makes git treat the folder as a worktree. It does
        // not name `.git`, since git would prune the folder once a job had removed that.
        disk::put(
            &self.own_dir.join("gitdir"),
            &[self.path.as_os_str().as_bytes(), b"\n"].concat(),
        )?;
        Ok(disk::remove(&self.own_index().with_extension("lock"))?)
    }
}
