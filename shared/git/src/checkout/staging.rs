//! Writing a landing's files whole in a folder of agb's own, and then renaming each into place.
//!
//! Git writes a file in place, so a full disk or a kill can leave part of one, which looks just
//! like an edit. With staging, each file in the checkout is the old one, the new one or the
//! owner's, whenever the work stops.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Checkout;
use super::intent::{Intent, Move};
use super::touched::{Change, Touched};
use crate::disk;

const STAGE: &str = "agb-stage";
/// A file that is being copied beside its place, from a git folder on another file system.
const INCOMING: &str = ".agb-incoming";

impl Checkout {
    /// Writes the new files and the new index, and changes nothing that the owner can see.
    pub(super) async fn stage(&self, intent: &Intent, step: &Move) -> Result<()> {
        self.clear_stage()?;
        fs::create_dir_all(self.staged_files())?;
        disk::copy_index(&self.index_copy(), &self.staged_index())?;
        // In an empty work tree git writes just the files that change, converted as usual.
        let write = self.read_tree(intent, step)?.env("GIT_INDEX_FILE", self.staged_index());
        let write = write.env("GIT_DIR", &self.git_dir).env("GIT_WORK_TREE", self.staged_files());
        write.run().await.context("could not write the landing's files; is the disk full?")?;
        for entry in walkdir::WalkDir::new(self.git_dir.join(STAGE)) {
            let entry = entry?;
            if entry.file_type().is_file() {
                File::open(entry.path())?.sync_all()?;
            }
        }
        Ok(())
    }

    /// Replaces the old files and the index with the staged ones. A file that has changed meanwhile
    /// stays: either an earlier try installed it, or it is the owner's edit.
    pub(super) async fn install_stage(&self, intent: &Intent, touched: &[Touched]) -> Result<()> {
        let unedited = self.unedited_files(intent).await?;
        let (gone, coming): (Vec<_>, Vec<_>) =
            touched.iter().partition(|touched| touched.change == Change::Deleted);
        let needed: HashSet<_> = coming.iter().flat_map(|new| new.path.ancestors()).collect();
        let is_ours = |path: &PathBuf| {
            self.occupants(path).iter().all(|found| found == path && unedited.contains(path))
        };
        for Touched { path, .. } in gone.into_iter().filter(|old| is_ours(&old.path)) {
            disk::remove(&self.root.join(path))?;
            for folder in path.ancestors().skip(1).filter(|folder| *folder != Path::new("")) {
                // A folder with anything in it stays, and so does one that is about to be filled.
                if !needed.contains(folder) || !disk::is_folder(&self.staged_files().join(folder)) {
                    _ = fs::remove_dir(self.root.join(folder));
                }
            }
        }
        for Touched { path, .. } in coming {
            let staged = self.staged_files().join(path);
            // A sparse checkout leaves some out.
            if staged.symlink_metadata().is_ok() && is_ours(path) {
                move_file(&staged, &self.root.join(path))
                    .with_context(|| format!("could not write {}", path.display()))?;
            }
        }
        // This only saves the owner's next git command some reading, so a full disk may prevent it.
        let refresh = self.refresh(intent)?.env("GIT_INDEX_FILE", self.staged_index());
        _ = refresh.run().await;
        File::open(self.staged_index())?.sync_all()?;
        Ok(fs::rename(self.staged_index(), self.git_dir.join("index"))?)
    }

    pub(super) fn clear_stage(&self) -> io::Result<()> {
        disk::remove(&self.git_dir.join(STAGE))
    }

    fn staged_files(&self) -> PathBuf {
        self.git_dir.join(STAGE).join("files")
    }

    fn staged_index(&self) -> PathBuf {
        self.git_dir.join(STAGE).join("index")
    }
}

fn move_file(staged: &Path, place: &Path) -> io::Result<()> {
    fs::create_dir_all(place.with_file_name(""))?;
    match fs::rename(staged, place) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            let draft = place.with_file_name(INCOMING);
            disk::remove(&draft)?;
            let moved = copy_file(staged, &draft).and_then(|()| fs::rename(&draft, place));
            moved.inspect_err(|_| _ = disk::remove(&draft))
        }
        moved => moved,
    }
}

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_symlink() {
        return std::os::unix::fs::symlink(fs::read_link(from)?, to);
    }
    fs::copy(from, to)?;
    File::open(to)?.sync_all()
}
