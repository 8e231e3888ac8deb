//! Finding what in a commit needs more than a plain checkout: submodules, attributes and Git LFS.
//!
//! The result for each folder is cached, so a scan costs only as much as has changed.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agb_model::{Commit, Tree};
use anyhow::{Result, ensure};
use git2::{FileMode, ObjectType, Oid, Repository};

use super::history::lossy;
use super::{Mirror, oid, trees};
use crate::LargeFile;

const MAX_CACHED: usize = 100_000;
/// This is deeper than any path that a file system accepts.
const MAX_DEPTH: usize = 512;

/// What is in one tree and below it. Paths are relative to that tree.
#[derive(Default)]
pub(crate) struct Scan {
    /// The commit that each submodule is at.
    pub(crate) gitlinks: Vec<(PathBuf, Oid)>,
    /// Each `.gitattributes` file.
    pub(crate) attributes: Vec<(PathBuf, Oid)>,
    pub(crate) mentions_filter: bool,
    pub(crate) mentions_lfs: bool,
    /// The pointers below attributes that mention Git LFS. The attributes need not apply to each.
    pub(crate) pointers: Vec<Pointer>,
}

#[derive(Clone)]
pub(crate) struct Pointer {
    pub(crate) path: PathBuf,
    pub(crate) blob: Oid,
    pub(crate) file: LargeFile,
}

/// Each scan by its tree, and by whether attributes above that tree mention Git LFS.
type ScanCache = HashMap<(Oid, bool), Arc<Scan>>;

#[derive(Default)]
pub(super) struct Scans(Mutex<ScanCache>);

impl Mirror {
    pub(crate) async fn scan(&self, commit: &Commit) -> Result<Arc<Scan>> {
        let shared = self.0.clone();
        self.with_commit(commit, move |repo, commit| {
            shared.scans.of(repo, commit.tree_id(), false, 0)
        })
        .await
    }

    pub(crate) async fn scan_tree(&self, tree: &Tree) -> Result<Arc<Scan>> {
        let shared = self.0.clone();
        let tree = oid(tree.as_str())?;
        self.with_repo(move |repo| shared.scans.of(repo, tree, false, 0)).await
    }

    /// The Git LFS files that a checkout of `commit` may need, those of its submodules included.
    pub async fn large_files_in(&self, commit: &Commit) -> Result<BTreeSet<LargeFile>> {
        let mut files = BTreeSet::new();
        for commit in self.submodule_commits(commit).await?.iter().chain([commit]) {
            files.extend(self.scan(commit).await?.pointers.iter().map(|found| found.file.clone()));
        }
        Ok(files)
    }

    /// The Git LFS files that `to` adds or changes, compared with `from`.
    pub async fn large_files_between(
        &self,
        from: &Commit,
        to: &Commit,
    ) -> Result<BTreeSet<LargeFile>> {
        let scan = self.scan(to).await?;
        let from = oid(from.as_str())?;
        if scan.pointers.is_empty() {
            return Ok(BTreeSet::new());
        }
        self.with_commit(to, move |repo, to| {
            let changes = trees::compare(repo, repo.find_commit(from)?.tree_id(), to.tree_id())?;
            let blobs: BTreeSet<_> = changes.iter().filter_map(|file| Some(file.new?.id)).collect();
            let new = scan.pointers.iter().filter(|pointer| blobs.contains(&pointer.blob));
            Ok(new.map(|pointer| pointer.file.clone()).collect())
        })
        .await
    }

    /// The Git LFS files that `commit` adds to its parent, if it has one here.
    pub async fn large_files_added(&self, commit: &Commit) -> Result<BTreeSet<LargeFile>> {
        match self.parent_of(commit).await {
            Ok(parent) if self.has(&parent).await? => {
                self.large_files_between(&parent, commit).await
            }
            _ => Ok(BTreeSet::new()),
        }
    }
}

impl Scans {
    fn of(&self, repo: &Repository, tree: Oid, is_in_lfs: bool, depth: usize) -> Result<Arc<Scan>> {
        let key = (tree, is_in_lfs);
        if let Some(scan) = self.cache().get(&key) {
            return Ok(scan.clone());
        }
        ensure!(depth < MAX_DEPTH, "its folders are nested over {MAX_DEPTH} deep");
        let tree = repo.find_tree(tree)?;
        let mut scan = Scan::default();
        let attributes = tree.get_name(".gitattributes");
        if let Some(blob) = attributes.and_then(|entry| repo.find_blob(entry.id()).ok()) {
            let text = lossy(blob.content());
            let rules = || text.lines().filter(|line| !line.trim_start().starts_with('#'));
            scan.mentions_filter = rules().any(|rule| rule.contains("filter"));
            scan.mentions_lfs = rules().any(|rule| rule.contains("filter=lfs"));
            scan.attributes.push((".gitattributes".into(), blob.id()));
        }
        let is_in_lfs = is_in_lfs || scan.mentions_lfs;
        for entry in &tree {
            let name = Path::new(OsStr::from_bytes(entry.name_bytes()));
            let id = entry.id();
            match entry.kind() {
                Some(ObjectType::Tree) => {
                    scan.add(name, &*self.of(repo, id, is_in_lfs, depth + 1)?)
                }
                Some(ObjectType::Commit) => scan.gitlinks.push((name.to_owned(), id)),
                _ if is_in_lfs && entry.filemode() != i32::from(FileMode::Link) => {
                    let pointer = |file| Pointer { path: name.to_owned(), blob: id, file };
                    scan.pointers.extend(LargeFile::named_by(repo, id).map(pointer));
                }
                _ => {}
            }
        }
        let scan = Arc::new(scan);
        let mut cache = self.cache();
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        cache.insert(key, scan.clone());
        Ok(scan)
    }

    fn cache(&self) -> MutexGuard<'_, ScanCache> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Scan {
    fn add(&mut self, folder: &Path, inner: &Self) {
        let moved = |(path, id): &(PathBuf, Oid)| (folder.join(path), *id);
        self.gitlinks.extend(inner.gitlinks.iter().map(moved));
        self.attributes.extend(inner.attributes.iter().map(moved));
        self.mentions_filter |= inner.mentions_filter;
        self.mentions_lfs |= inner.mentions_lfs;
        let moved = |found: &Pointer| Pointer { path: folder.join(&found.path), ..found.clone() };
        self.pointers.extend(inner.pointers.iter().map(moved));
    }
}
