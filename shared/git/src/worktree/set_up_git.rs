//! What set-up does to the jobs' `.git`, such as installing hooks. It is output like any other, and
//! lasts for as long as its step need not run again. agb only copies it, and obeys none of it.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Worktree;
use crate::disk;

/// The folder that holds, for each step of set-up, the state of `.git` after that step.
pub(super) const SET_UP_GIT: &str = "agb-set-up-git";
const FOLDERS: [&str; 2] = ["hooks", "info"];
const MAX_FILES: usize = 100;

impl Worktree {
    /// Drops what the steps of set-up did to git, from number `first` on.
    pub async fn forget_git_state(&self, first: usize) -> Result<()> {
        let stale: Vec<_> = (first..)
            .map(|step| self.state_after(step))
            .take_while(|folder| folder.exists())
            .collect();
        stale.iter().rev().try_for_each(|folder| disk::remove(folder))?;
        if stale.is_empty() { Ok(()) } else { self.renew_job_git().await }
    }

    pub(super) fn keep_git_state(&self, step: usize) -> Result<()> {
        let kept = self.state_after(step);
        disk::remove(&kept)?;
        fs::create_dir_all(&kept)?;
        if !disk::is_folder(&self.job_git_dir) {
            return Ok(());
        }
        let config = disk::read_small(&self.job_git_dir.join("config")).unwrap_or_default();
        let added = added_settings(&self.state().job_config, &String::from_utf8_lossy(&config));
        fs::write(kept.join("config"), added)?;
        copy_folders(&self.job_git_dir, &kept)
    }

    /// Copies what set-up did into a `.git` that has just been written.
    pub(super) fn restore_set_up_git(&self) -> Result<()> {
        let steps = (0..).map(|step| self.state_after(step));
        let Some(kept) = steps.take_while(|folder| folder.exists()).last() else { return Ok(()) };
        let mut config = fs::File::options().append(true).open(self.job_git_dir.join("config"))?;
        config.write_all(&fs::read(kept.join("config")).unwrap_or_default())?;
        copy_folders(&kept, &self.job_git_dir)
    }

    fn state_after(&self, step: usize) -> PathBuf {
        self.own_dir.join(SET_UP_GIT).join(step.to_string())
    }
}

/// Copies the small files and the links that are directly in `FOLDERS`. It follows no link.
fn copy_folders(from: &Path, to: &Path) -> Result<()> {
    for folder in FOLDERS.into_iter().filter(|folder| disk::is_folder(&from.join(folder))) {
        fs::create_dir_all(to.join(folder))?;
        for entry in fs::read_dir(from.join(folder)).into_iter().flatten().take(MAX_FILES) {
            let entry = entry?;
            let copy = to.join(folder).join(entry.file_name());
            if let Ok(target) = fs::read_link(entry.path()) {
                symlink(target, copy)?;
            } else if let Some(content) = disk::read_small(&entry.path()) {
                fs::write(&copy, content)?;
                fs::set_permissions(copy, entry.metadata()?.permissions())?;
            }
        }
    }
    Ok(())
}

/// The lines of the config file `after` that `before` lacks, each under its section's header.
fn added_settings(before: &str, after: &str) -> String {
    fn in_sections(config: &str) -> impl Iterator<Item = (&str, &str)> {
        let mut header = "";
        config.lines().filter_map(move |line| {
            let is_header = line.trim_start().starts_with('[');
            header = if is_header { line } else { header };
            (!is_header).then_some((header, line))
        })
    }
    let known: HashSet<_> = in_sections(before).collect();
    let mut added = String::new();
    let mut last_header = "";
    for (header, line) in in_sections(after).filter(|setting| !known.contains(setting)) {
        if std::mem::replace(&mut last_header, header) != header {
            added.extend([header, "\n"]);
        }
        added.extend([line, "\n"]);
    }
    added
}
