//! The note that agb leaves in a checkout while it moves the base, and the locks that go with it.
//!
//! The note outlives a crash, and says what to finish. It is also locked by this process and by
//! the git processes that it starts, so whoever gets that lock knows that none of them is left.
//! Git's own `index.lock` is taken with the same text in it. That keeps the owner's git out, and
//! tells a lock that agb left from one that the owner's git holds.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agb_model::{Branch, Commit};
use anyhow::{Result, bail};

use crate::disk;

const NOTE: &str = "agb-landing";
const INDEX_LOCK: &str = "index.lock";
const INDEX_LOCK_DRAFT: &str = "agb-lock";
const SIGNATURE: &str = "agb is landing";

/// A move of the base.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Move {
    pub(super) base: Branch,
    pub(super) from: Commit,
    pub(super) to: Commit,
}

impl Move {
    fn text(&self) -> String {
        format!("{SIGNATURE} {} {} {}\n", self.base, self.from, self.to)
    }

    fn parse(text: &str) -> Option<Self> {
        let mut words = text.strip_prefix(SIGNATURE)?.split_whitespace();
        let base = words.next()?.parse().ok()?;
        Some(Self { base, from: words.next()?.parse().ok()?, to: words.next()?.parse().ok()? })
    }
}

/// The locked note. Dropping it gives up the locks and leaves the note; `finish` removes that too.
pub(super) struct Intent {
    git_dir: PathBuf,
    note: File,
}

impl Intent {
    pub(super) fn is_left_in(git_dir: &Path) -> bool {
        git_dir.join(NOTE).exists()
    }

    /// Takes the note, blank or not, waiting for the git processes of a killed agb to end.
    pub(super) async fn acquire(git_dir: &Path) -> Result<Self> {
        let path = git_dir.join(NOTE);
        for _ in 0..1200 {
            let note = File::options().append(true).read(true).create(true).open(&path)?;
            let inode = note.metadata()?.ino();
            match note.try_lock() {
                Ok(()) if path.metadata().is_ok_and(|it| it.ino() == inode) => {
                    disk::remove(&git_dir.join(INDEX_LOCK_DRAFT))?;
                    return Ok(Self { git_dir: git_dir.to_owned(), note });
                }
                // Its last holder has just finished, and removed it.
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => {
                    tokio::time::sleep(Duration::from_millis(25)).await
                }
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        bail!("another agb process is landing in this checkout, and holds {}", path.display())
    }

    /// The move that the note was left for.
    pub(super) fn read(&self) -> Result<Option<Move>> {
        Ok(Move::parse(&fs::read_to_string(self.git_dir.join(NOTE))?))
    }

    /// Blanks the note, once its move is settled.
    pub(super) fn clear(&mut self) -> Result<()> {
        self.unlock_index()?;
        Ok(self.note.set_len(0)?)
    }

    pub(super) fn write(&mut self, step: &Move) -> Result<()> {
        self.note.write_all(step.text().as_bytes())?;
        Ok(self.note.sync_all()?)
    }

    /// A handle that keeps the note locked for as long as a child has it open.
    pub(super) fn share(&self) -> Result<File> {
        Ok(self.note.try_clone()?)
    }

    /// Takes git's index lock, and says whether it was free.
    pub(super) fn lock_index(&self, step: &Move) -> Result<bool> {
        if self.holds_index() {
            return Ok(true);
        }
        let mut draft = tempfile::Builder::new();
        let mut lock = draft.prefix(INDEX_LOCK_DRAFT).rand_bytes(0).tempfile_in(&self.git_dir)?;
        lock.write_all(step.text().as_bytes())?;
        lock.as_file().sync_all()?;
        match lock.persist_noclobber(self.git_dir.join(INDEX_LOCK)) {
            Ok(_) => Ok(true),
            Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(failed) => Err(failed.error.into()),
        }
    }

    pub(super) fn holds_index(&self) -> bool {
        fs::read(self.git_dir.join(INDEX_LOCK)).is_ok_and(|it| it.starts_with(SIGNATURE.as_bytes()))
    }

    pub(super) fn finish(self) -> Result<()> {
        self.unlock_index()?;
        Ok(disk::remove(&self.git_dir.join(NOTE))?)
    }

    fn unlock_index(&self) -> std::io::Result<()> {
        if self.holds_index() { fs::remove_file(self.git_dir.join(INDEX_LOCK)) } else { Ok(()) }
    }
}

impl Drop for Intent {
    fn drop(&mut self) {
        if let Err(error) = self.unlock_index() {
            tracing::warn!("could not remove {INDEX_LOCK} in {}: {error}", self.git_dir.display());
        }
    }
}
