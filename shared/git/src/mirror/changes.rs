//! What a commit changes from its parent.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agb_model::{Commit, Secrets, Tree};
use anyhow::{Context, Result};
use git2::{
    Diff, DiffDelta, DiffFile, DiffFindOptions, DiffOptions, FileMode, Index, IndexEntry, Oid,
    Patch, Repository, Signature,
};

use super::Mirror;
use super::history::lossy;
use super::trees::{self, Difference, Leaf};
use crate::{LargeFile, LargeFiles, disk};

const LOCAL_ATTRIBUTES: &str = "info/attributes";
/// A larger Git LFS file is not read into memory. Its pointer is used instead.
const MAX_READ_BYTES: u64 = 100 << 20;

/// A change to one path. A rename is two of these.
#[derive(Debug, Clone)]
pub struct FileChange {
    pub path: String,
    pub old: Option<Version>,
    pub new: Option<Version>,
}

/// One version of a file. Files with the same content and mode have equal versions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Version {
    blob: Oid,
    is_plain: bool,
    is_submodule: bool,
}

impl Version {
    /// Whether it is an ordinary file, and neither executable nor a link.
    pub fn is_plain(self) -> bool {
        self.is_plain
    }

    /// The hash of its content.
    pub fn hash(self) -> String {
        self.blob.to_string()
    }

    fn of_leaf(Leaf { id, mode }: Leaf) -> Self {
        let is = |kind: FileMode| mode == i32::from(kind);
        Self { blob: id, is_plain: is(FileMode::Blob), is_submodule: is(FileMode::Commit) }
    }

    fn of(file: DiffFile) -> Option<Self> {
        file.exists().then(|| Self::of_leaf(Leaf { id: file.id(), mode: file.mode().into() }))
    }
}

impl Mirror {
    pub async fn changes(&self, commit: &Commit) -> Result<Vec<FileChange>> {
        self.with_commit(commit, |repo, commit| {
            let change = |Difference { path, old, new }| FileChange {
                path: lossy(&path),
                old: old.map(Version::of_leaf),
                new: new.map(Version::of_leaf),
            };
            Ok(differences(repo, commit)?.into_iter().map(change).collect())
        })
        .await
    }

    pub async fn changed_files(&self, commit: &Commit) -> Result<BTreeSet<String>> {
        Ok(self.changes(commit).await?.into_iter().map(|change| change.path).collect())
    }

    /// The files that differ between two commits.
    pub async fn files_between(&self, from: &Commit, to: &Commit) -> Result<BTreeSet<String>> {
        let from = super::oid(from.as_str())?;
        self.with_commit(to, move |repo, to| {
            let found = trees::compare(repo, repo.find_commit(from)?.tree_id(), to.tree_id())?;
            Ok(found.iter().map(|difference| lossy(&difference.path)).collect())
        })
        .await
    }

    /// The files that `commit` makes larger, each with the bytes that it gains. A file that is only
    /// moved or copied from another changed file gains none.
    pub async fn growth(&self, commit: &Commit) -> Result<Vec<(String, u64)>> {
        self.with_commit(commit, |repo, commit| {
            let changes = differences(repo, commit)?;
            let objects = repo.odb()?;
            let known: BTreeSet<_> = changes.iter().filter_map(|file| Some(file.old?.id)).collect();
            let size = |leaf: Option<Leaf>| {
                let Some(Leaf { id, .. }) = leaf else { return anyhow::Ok(0) };
                match LargeFile::named_by(repo, id) {
                    Some(file) => Ok(file.size()),
                    None => Ok(objects.read_header(id)?.0 as u64),
                }
            };
            let mut grown = Vec::new();
            for Difference { path, old, new } in changes {
                let new = new.filter(|leaf| !known.contains(&leaf.id));
                let gain = size(new)?.saturating_sub(size(old)?);
                grown.extend((gain > 0).then(|| (lossy(&path), gain)));
            }
            Ok(grown)
        })
        .await
    }

    /// Gives all its worktrees these attributes, besides those of their commits.
    pub fn set_local_filters(&self, attributes: &str) -> Result<()> {
        let file = self.path().join(LOCAL_ATTRIBUTES);
        if attributes.is_empty() {
            return Ok(disk::remove(&file)?);
        }
        std::fs::create_dir_all(self.path().join("info"))?;
        Ok(disk::put(&file, attributes.as_bytes())?)
    }

    pub(crate) fn has_local_filters(&self) -> bool {
        self.path().join(LOCAL_ATTRIBUTES).exists()
    }

    /// The paths that `tree` adds or edits, but only if a filter could apply to them. That is so if
    /// the mirror's attributes mention a filter, or if those above one of the paths do, in `base`
    /// or in `tree`. This spares most projects the git processes that tell for certain.
    pub(crate) async fn changes_that_may_be_filtered(
        &self,
        base: &Commit,
        tree: &Tree,
    ) -> Result<Vec<Vec<u8>>> {
        let tree = super::oid(tree.as_str())?;
        let has_local_filters = self.has_local_filters();
        self.with_commit(base, move |repo, base| {
            let changes = trees::compare(repo, base.tree_id(), tree)?.into_iter();
            let paths: Vec<_> = changes.filter_map(|file| file.new.and(Some(file.path))).collect();
            let folders = paths
                .iter()
                .flat_map(|path| Path::new(OsStr::from_bytes(path)).ancestors().skip(1));
            let trees = [base.tree()?, repo.find_tree(tree)?];
            let mentions_filter = |folder: &Path| {
                let found =
                    trees.iter().flat_map(|tree| tree.get_path(&folder.join(".gitattributes")));
                let mut texts = found.flat_map(|entry| repo.find_blob(entry.id()));
                texts.any(|text| lossy(text.content()).contains("filter"))
            };
            let is_possible = has_local_filters
                || folders.collect::<BTreeSet<_>>().into_iter().any(mentions_filter);
            Ok(if is_possible { paths } else { Vec::new() })
        })
        .await
    }

    /// How many lines `commit` adds and removes.
    pub async fn changed_lines(&self, commit: &Commit) -> Result<usize> {
        self.with_commit(commit, |repo, commit| {
            let stats = readable_diff(repo, commit)?.stats()?;
            Ok(stats.insertions() + stats.deletions())
        })
        .await
    }

    /// The text before and after a change. It is empty where there was no file.
    pub async fn texts(&self, change: &FileChange) -> Result<[String; 2]> {
        let (old, new) = (change.old, change.new);
        self.with_repo(move |repo| Ok([lossy(&content(repo, old)?), lossy(&content(repo, new)?)]))
            .await
    }

    /// The paths to which `commit` adds the markers of a conflict.
    pub async fn files_with_conflict_markers(&self, commit: &Commit) -> Result<Vec<String>> {
        self.with_commit(commit, |repo, commit| {
            let mut files = BTreeSet::new();
            diff(repo, commit)?.print(git2::DiffFormat::Patch, |delta, _, line| {
                let is_marker = [b"<<<<<<< ", b">>>>>>> "]
                    .iter()
                    .any(|marker| line.content().starts_with(*marker));
                if line.origin() == '+' && is_marker {
                    files.insert(path_of(&delta));
                }
                true
            })?;
            Ok(files.into_iter().collect())
        })
        .await
    }

    /// The paths to which `commit` adds a secret, each with what kind it is.
    pub async fn added_secrets(
        &self,
        commit: &Commit,
        secrets: &Secrets,
    ) -> Result<Vec<(String, &'static str)>> {
        let secrets = secrets.clone();
        self.with_commit(commit, move |repo, commit| {
            let diff = readable_diff(repo, commit)?;
            let mut found = Vec::new();
            for delta in diff.deltas() {
                let [old, new] = [delta.old_file(), delta.new_file()].map(Version::of);
                let kind = secrets.added(&content(repo, old)?, &content(repo, new)?);
                found.extend(kind.map(|kind| (path_of(&delta), kind)));
            }
            Ok(found)
        })
        .await
    }

    /// The patch of each file. Only a binary file that is in Git LFS or `may_be_binary` is
    /// summarised in one line, so that neither a zero byte nor an attribute can hide a change.
    pub async fn patches(
        &self,
        commit: &Commit,
        may_be_binary: fn(&str) -> bool,
    ) -> Result<Vec<(String, String)>> {
        self.with_commit(commit, move |repo, commit| {
            let diff = readable_diff(repo, commit)?;
            let mut patches = Vec::new();
            for (index, delta) in diff.deltas().enumerate() {
                let path = path_of(&delta);
                let [old, new] = [delta.old_file(), delta.new_file()].map(Version::of);
                let mut blobs = old.iter().chain(&new).map(|version| version.blob);
                let is_large = blobs.any(|blob| LargeFile::named_by(repo, blob).is_some());
                let bytes =
                    content(repo, new.or(old).filter(|_| is_large || may_be_binary(&path)))?;
                let patch = if bytes.contains(&0) {
                    let (status, size) = (delta.status(), bytes.len());
                    format!("{status:?}: the binary file {path:?}, of {size} bytes\n")
                } else if is_large {
                    let (before, after) = (content(repo, old)?, content(repo, new)?);
                    let (from, to) = (delta.old_file().path(), delta.new_file().path());
                    lossy(&Patch::from_buffers(&before, from, &after, to, None)?.to_buf()?)
                } else {
                    lossy(&Patch::from_diff(&diff, index)?.context("no patch")?.to_buf()?)
                };
                patches.push((path, patch));
            }
            Ok(patches)
        })
        .await
    }

    /// A commit like `commit`, on the same parent, that has only its changes to these paths.
    pub async fn with_only(&self, commit: &Commit, paths: BTreeSet<String>) -> Result<Commit> {
        self.with_commit(commit, move |repo, commit| {
            let parent = commit.parent(0)?;
            let mut whole = Index::new()?;
            let mut part = Index::new()?;
            whole.read_tree(&commit.tree()?)?;
            part.read_tree(&parent.tree()?)?;
            for delta in
                diff(repo, commit)?.deltas().filter(|delta| paths.contains(&path_of(delta)))
            {
                let path =
                    Path::new(OsStr::from_bytes(delta.new_file().path_bytes().unwrap_or_default()));
                match whole.get_path(path, 0) {
                    Some(entry) => part.add(&entry)?,
                    None => part.remove_path(path)?,
                }
            }
            commit_variant(repo, &mut part, &parent)
        })
        .await
    }

    /// A commit like `commit`, on the same parent, in which these of its files have other texts.
    pub async fn with_texts(
        &self,
        commit: &Commit,
        texts: Vec<(String, String)>,
    ) -> Result<Commit> {
        self.with_commit(commit, move |repo, commit| {
            let mut index = Index::new()?;
            index.read_tree(&commit.tree()?)?;
            for (path, text) in texts {
                let entry = index.get_path(Path::new(&path), 0);
                let entry = entry.with_context(|| format!("there is no {path}"))?;
                index.add(&IndexEntry { id: repo.blob(text.as_bytes())?, ..entry })?;
            }
            commit_variant(repo, &mut index, &commit.parent(0)?)
        })
        .await
    }
}

fn commit_variant(repo: &Repository, files: &mut Index, parent: &git2::Commit) -> Result<Commit> {
    let tree = repo.find_tree(files.write_tree_to(repo)?)?;
    let agb = Signature::now("agb", "agb@localhost")?;
    let variant = repo.commit(None, &agb, &agb, "Part of a change\n", &tree, &[parent])?;
    Ok(variant.to_string().parse()?)
}

fn diff<'r>(repo: &'r Repository, commit: &git2::Commit) -> Result<Diff<'r>> {
    diff_with(repo, commit, DiffOptions::new().include_typechange(true))
}

/// A diff that detects renames. A link that becomes a file counts as two changes, since a single
/// change of type would have no text.
fn readable_diff<'r>(repo: &'r Repository, commit: &git2::Commit) -> Result<Diff<'r>> {
    let mut diff = diff_with(repo, commit, DiffOptions::new().force_text(true))?;
    diff.find_similar(Some(DiffFindOptions::new().renames(true)))?;
    Ok(diff)
}

fn diff_with<'r>(
    repo: &'r Repository,
    commit: &git2::Commit,
    options: &mut DiffOptions,
) -> Result<Diff<'r>> {
    trees::diff(repo, &differences(repo, commit)?, options)
}

pub(super) fn differences(repo: &Repository, commit: &git2::Commit) -> Result<Vec<Difference>> {
    trees::compare(repo, commit.parent(0)?.tree_id(), commit.tree_id())
}

fn path_of(delta: &DiffDelta) -> String {
    lossy(delta.new_file().path_bytes().unwrap_or_default())
}

/// What a file holds once it is checked out, so that Git LFS hides nothing from a check.
fn content(repo: &Repository, version: Option<Version>) -> Result<Vec<u8>> {
    let Some(version) = version.filter(|version| !version.is_submodule) else {
        return Ok(Vec::new());
    };
    let blob = repo.find_blob(version.blob)?;
    let store = LargeFiles::in_git_dir(repo.path());
    match LargeFile::parse(blob.content()) {
        Some(file) if file.size() <= MAX_READ_BYTES && store.has(&file) => {
            Ok(std::fs::read(store.path_of(&file))?)
        }
        _ => Ok(blob.content().to_vec()),
    }
}
