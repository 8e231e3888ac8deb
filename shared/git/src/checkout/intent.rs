//! The intent file that agb keeps in a checkout while it moves the base, and the locks that go with
//! it.
//!
//! The file survives a crash, and says what to finish. This process and the git processes that it
//! starts also lock it, so whoever gets that lock knows that none of them is left. Git's own
//! `index.lock` is taken with the same text in it. That keeps the owner's git out, and tells a lock
//! that agb left from one that the owner's git holds.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agb_model::{Branch, Commit};
use anyhow::{Result, bail};
use backon::{ConstantBuilder, Retryable};

use crate::disk;

const INTENT_FILE: &str = "agb-landing";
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

/// The locked intent file. Dropping it releases the locks and leaves the file, while `finish`
/// removes that too.
pub(super) struct Intent {
    git_dir: PathBuf,
    file: File,
}

impl Intent {
    pub(super) fn is_left_in(git_dir: &Path) -> bool {
        git_dir.join(INTENT_FILE).exists()
    }

    /// Locks the intent file, blank or not, waiting for the git processes of a killed agb to end.
    pub(super) async fn acquire(git_dir: &Path) -> Result<Self> {
        let path = git_dir.join(INTENT_FILE);
        let backoff =
            ConstantBuilder::new().with_delay(Duration::from_millis(25)).with_max_times(1200);
        let is_held = |error: &TryLockError| matches!(error, TryLockError::WouldBlock);
        let file = match (|| async { try_lock(&path) }).retry(backoff).when(is_held).await {
            Ok(file) => file,
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Err(TryLockError::WouldBlock) => bail!(
                "another agb process is landing in this checkout, and holds {}",
                path.display()
            ),
        };
        disk::remove(&git_dir.join(INDEX_LOCK_DRAFT))?;
        Ok(Self { git_dir: git_dir.to_owned(), file })
    }

    /// The move that the file records.
    pub(super) fn read(&self) -> Result<Option<Move>> {
        Ok(Move::parse(&fs::read_to_string(self.git_dir.join(INTENT_FILE))?))
    }

    /// Blanks the file, once its move is finished.
    pub(super) fn clear(&mut self) -> Result<()> {
        self.unlock_index()?;
        Ok(self.file.set_len(0)?)
    }

    pub(super) fn write(&mut self, step: &Move) -> Result<()> {
        self.file.write_all(step.text().as_bytes())?;
        Ok(self.file.sync_all()?)
    }

    /// A handle that keeps the file locked for as long as a child has it open.
    pub(super) fn share(&self) -> Result<File> {
        Ok(self.file.try_clone()?)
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
        fs::read(self.git_dir.join(INDEX_LOCK))
            .is_ok_and(|text| text.starts_with(SIGNATURE.as_bytes()))
    }

    pub(super) fn finish(self) -> Result<()> {
        self.unlock_index()?;
        Ok(disk::remove(&self.git_dir.join(INTENT_FILE))?)
    }

    fn unlock_index(&self) -> std::io::Result<()> {
        if self.holds_index() { fs::remove_file(self.git_dir.join(INDEX_LOCK)) } else { Ok(()) }
    }
}

fn try_lock(path: &Path) -> Result<File, TryLockError> {
    let opened = File::options().append(true).read(true).create(true).open(path);
    let file = opened.map_err(TryLockError::Error)?;
    let inode = file.metadata().map_err(TryLockError::Error)?.ino();
    file.try_lock()?;
    // Its last holder may have just finished and removed it, which makes this lock worthless.
    let is_current = path.metadata().is_ok_and(|status| status.ino() == inode);
    if is_current { Ok(file) } else { Err(TryLockError::WouldBlock) }
}

impl Drop for Intent {
    fn drop(&mut self) {
        if let Err(error) = self.unlock_index() {
            tracing::warn!("could not remove {INDEX_LOCK} in {}: {error}", self.git_dir.display());
        }
    }
}
