//! Gives jobs a copy of agb's own index, with the status of each file, so that their git need not
//! read every file.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{FileMode, Index};

use crate::disk;
use crate::mirror::trees::{Leaf, index_entry};
use crate::mirror::{Submodule, oid};

/// Writes an index into each of `git_dirs`, which are listed with their paths, the outer ones first.
/// `own` has the files of all of them.
pub(super) fn write(
    own: &Path,
    submodules: &[Submodule],
    git_dirs: &[(PathBuf, PathBuf)],
) -> Result<()> {
    if let ([], [(_, git_dir)]) = (submodules, git_dirs) {
        return Ok(disk::copy_index(own, &git_dir.join("index"))?);
    }
    let mut indexes = Vec::new();
    for (root, git_dir) in git_dirs {
        indexes.push((root, Index::open(&git_dir.join("index"))?));
    }
    for mut entry in Index::open(own)?.iter() {
        let path = PathBuf::from(OsStr::from_bytes(&entry.path));
        let innermost = indexes.iter_mut().rfind(|(root, _)| path.starts_with(root));
        let (root, index) = innermost.context("a file is in no repository")?;
        entry.path = path.strip_prefix(root)?.as_os_str().as_bytes().to_vec();
        // A file that has taken a submodule's place is in no index.
        if !entry.path.is_empty() {
            index.add(&entry)?;
        }
    }
    let written = own.metadata()?.modified()?;
    for ((root, mut index), (_, git_dir)) in indexes.into_iter().zip(git_dirs) {
        for Submodule { path, commit, .. } in
            submodules.iter().filter(|found| found.parent == *root)
        {
            let gitlink = Leaf { id: oid(commit.as_str())?, mode: FileMode::Commit.into() };
            index.add(&index_entry(path.strip_prefix(root)?.as_os_str().as_bytes(), gitlink))?;
        }
        index.write()?;
        // As for a plain copy, a later time would hide edits to the files that are as new as `own`.
        File::options().write(true).open(git_dir.join("index"))?.set_modified(written)?;
    }
    Ok(())
}
