//! Git LFS: the pointers that commits hold, and the folder in which a repository keeps their content.
//! Both are as the specification has them, at <https://github.com/git-lfs/git-lfs/blob/main/docs/spec.md>.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use git2::{Oid, Repository};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use walkdir::WalkDir;

use crate::command::Git;
use crate::disk;

const MAX_POINTER_BYTES: usize = 1024;
const VERSIONS: [&str; 2] =
    ["https://git-lfs.github.com/spec/v1", "https://hawser.github.com/spec/v1"];

/// The file that a pointer names. As text, it is its hash, a colon and its size.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LargeFile {
    sha256: String,
    size: u64,
}

/// One repository's store of large files.
#[derive(Clone)]
pub struct LargeFiles {
    storage: PathBuf,
}

impl LargeFile {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn sha256(&self) -> &str {
        &self.sha256
    }

    /// The file that a blob names, if it is a pointer.
    pub(crate) fn named_by(repo: &Repository, blob: Oid) -> Option<Self> {
        let (size, _) = repo.odb().ok()?.read_header(blob).ok()?;
        (size < MAX_POINTER_BYTES).then(|| Self::parse(repo.find_blob(blob).ok()?.content()))?
    }

    pub(crate) fn parse(blob: &[u8]) -> Option<Self> {
        let text = (blob.len() < MAX_POINTER_BYTES).then(|| str::from_utf8(blob).ok())??;
        let mut lines = text.trim().lines();
        lines.next()?.strip_prefix("version ").filter(|version| VERSIONS.contains(version))?;
        let sha256 = lines.find_map(|line| line.strip_prefix("oid sha256:"))?;
        let file = Self::new(sha256, lines.next()?.strip_prefix("size ")?)?;
        // An empty file has no object.
        (file.size > 0).then_some(file)
    }

    fn new(sha256: &str, size: &str) -> Option<Self> {
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let is_hash = sha256.len() == 64 && sha256.bytes().all(is_digit);
        is_hash.then_some(Self { sha256: sha256.to_owned(), size: size.parse().ok()? })
    }
}

impl fmt::Display for LargeFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.sha256, self.size)
    }
}

impl FromStr for LargeFile {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let file = text.split_once(':').and_then(|(sha256, size)| Self::new(sha256, size));
        file.context("that is not the name of a Git LFS file")
    }
}

impl LargeFiles {
    pub(crate) fn in_git_dir(git_dir: &Path) -> Self {
        Self { storage: git_dir.join("lfs") }
    }

    /// The store of one of the owner's repositories, whose settings may have moved it.
    pub(crate) async fn of_repository(git_dir: &Path) -> Result<Self> {
        let git = |subcommand| Git::new(git_dir, subcommand).env("GIT_DIR", git_dir);
        let common = git_dir.join(git("rev-parse").arg("--git-common-dir").text().await?);
        let moved = git("config").args(["--get", "lfs.storage"]).optional().await?;
        Ok(Self { storage: common.join(moved.as_deref().unwrap_or("lfs")) })
    }

    pub(crate) fn storage(&self) -> &Path {
        &self.storage
    }

    pub(crate) fn objects(&self) -> PathBuf {
        self.storage.join("objects")
    }

    pub(crate) fn path_of(&self, LargeFile { sha256, .. }: &LargeFile) -> PathBuf {
        self.objects().join(&sha256[..2]).join(&sha256[2..4]).join(sha256)
    }

    pub fn has(&self, file: &LargeFile) -> bool {
        self.path_of(file).metadata().is_ok_and(|status| status.len() == file.size)
    }

    pub fn open(&self, file: &LargeFile) -> io::Result<File> {
        File::open(self.path_of(file))
    }

    /// Stores `content` durably if it is that of `file`, and otherwise changes nothing.
    pub async fn add(&self, file: &LargeFile, content: File) -> Result<()> {
        let store = self.clone();
        let file = file.clone();
        tokio::task::spawn_blocking(move || store.write(&file, content)).await?
    }

    /// Copies from `other` those of `files` that are there and are missing here.
    pub(crate) async fn copy_from(
        &self,
        other: &Self,
        files: impl IntoIterator<Item = LargeFile>,
    ) -> Result<()> {
        for file in files {
            if !self.has(&file) && other.has(&file) {
                self.add(&file, other.open(&file)?).await?;
            }
        }
        Ok(())
    }

    fn write(&self, file: &LargeFile, mut content: File) -> Result<()> {
        let place = self.path_of(file);
        let drafts = self.storage.join("tmp");
        let folder = place.with_file_name("");
        fs::create_dir_all(&drafts)?;
        fs::create_dir_all(&folder)?;
        let mut draft = NamedTempFile::new_in(drafts)?;
        let mut hash = Sha256::new();
        content.rewind()?;
        let size = io::copy(&mut content.take(file.size.saturating_add(1)), draft.as_file_mut())?;
        io::copy(&mut draft.reopen()?, &mut hash)?;
        let is_whole = size == file.size && format!("{:x}", hash.finalize()) == file.sha256;
        ensure!(is_whole, "the Git LFS file {} is damaged", file.sha256);
        draft.as_file().sync_all()?;
        draft.persist(place)?;
        Ok(File::open(folder)?.sync_all()?)
    }

    pub(crate) fn is_empty(&self) -> bool {
        fs::read_dir(self.objects()).into_iter().flatten().next().is_none()
    }

    /// Removes the files that are not `needed` and are older than `grace`.
    pub(crate) fn prune(&self, needed: &BTreeSet<LargeFile>, grace: Duration) -> io::Result<()> {
        let needed: BTreeSet<_> = needed.iter().map(|file| self.path_of(file)).collect();
        for entry in WalkDir::new(self.objects()).min_depth(3).into_iter().flatten() {
            let age = entry.metadata()?.modified()?.elapsed().unwrap_or_default();
            if age > grace && !needed.contains(entry.path()) {
                disk::remove(entry.path())?;
            }
        }
        disk::remove(&self.storage.join("logs"))
    }

    /// Removes the half-written files of a process that was killed.
    pub(crate) fn clear_leftovers(&self) -> io::Result<()> {
        ["tmp", "incomplete"].iter().try_for_each(|name| disk::remove(&self.storage.join(name)))
    }
}

/// Whether this machine has git-lfs. Only a positive answer is cached.
pub(crate) async fn is_installed() -> bool {
    static IS_FOUND: AtomicBool = AtomicBool::new(false);
    if !IS_FOUND.load(Ordering::Relaxed) {
        let ask = Git::isolated(Path::new("/"), "lfs").arg("version");
        IS_FOUND.store(ask.run().await.is_ok(), Ordering::Relaxed);
    }
    IS_FOUND.load(Ordering::Relaxed)
}

/// Fails unless this machine has git-lfs. `whose` says which machine that is.
pub(crate) async fn require(whose: &str) -> Result<()> {
    ensure!(
        is_installed().await,
        "the repository uses Git LFS, and git-lfs is not on the {whose} PATH; install it there"
    );
    Ok(())
}
