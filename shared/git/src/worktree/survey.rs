//! The one walk over a worktree's tracked folders. It repairs what git would not, and finds the
//! files that git has to look at, which spares git its own walks.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use git2::{IndexEntry, IndexTime};

use super::{Worktree, filters};
use crate::disk;

/// The bits of an entry's flags that mark it as one side of a conflict.
const STAGE: u16 = 0x3000;

#[derive(Default)]
pub(super) struct Survey {
    /// The tracked files that are gone, or whose status is not what the index has.
    pub(super) changed: Vec<OsString>,
    /// The files that are as new as the index, so that a later edit might not show in their status.
    pub(super) racy: Vec<OsString>,
    /// Whether anything is untracked, whether or not it is ignored.
    pub(super) has_strays: bool,
    /// The tracked folders that have been replaced with links.
    pub(super) links: Vec<PathBuf>,
    /// The tracked files whose paths have changed in letter case alone.
    pub(super) recased: Vec<PathBuf>,
    /// Whether any attributes that could apply to a tracked file mention a filter.
    pub(super) may_have_filters: bool,
}

pub(super) struct ReadIndex {
    status: Metadata,
    checksum: [u8; 20],
    entries: Vec<IndexEntry>,
}

impl ReadIndex {
    /// Reads the index at `path`, unless it is still the `known` one.
    fn at(path: &Path, known: Option<Arc<Self>>) -> Result<Arc<Self>> {
        // An index ends with a hash of the rest.
        let status = path.metadata()?;
        let mut checksum = [0; 20];
        File::open(path)?.read_exact_at(&mut checksum, status.len().saturating_sub(20))?;
        let is_same = |known: &Arc<Self>| {
            known.checksum == checksum && modified(&known.status) == modified(&status)
        };
        Ok(match known.filter(is_same) {
            Some(known) => known,
            None => {
                let entries = git2::Index::open(path)?.iter().collect();
                Arc::new(Self { status, checksum, entries })
            }
        })
    }
}

impl Worktree {
    /// Walks the tree. It also makes everything tracked writable, and removes the repositories in
    /// tracked folders, which git never mentions.
    pub(super) async fn survey(&self) -> Result<Survey> {
        let (root, path, known) = (self.path.clone(), self.own_index(), self.state().index.take());
        let walk = tokio::task::spawn_blocking(move || {
            let index = ReadIndex::at(&path, known)?;
            anyhow::Ok((survey(&root, &index)?, index))
        });
        let (survey, index) = walk.await??;
        self.state().index = Some(index);
        Ok(survey)
    }

    /// Everything in the tracked folders that is not tracked, ignored or not, relative to the
    /// worktree's root. An untracked folder stands for its contents. This call blocks.
    pub fn untracked_entries(&self) -> Result<Vec<PathBuf>> {
        let known = self.state().index.take();
        let index = ReadIndex::at(&self.own_index(), known)?;
        self.state().index = Some(index.clone());
        let entries = &index.entries;
        let files: HashSet<_> = entries.iter().map(|entry| &entry.path[..]).collect();
        let submodules = self
            .state()
            .checked_out
            .iter()
            .flat_map(|checked_out| checked_out.submodules.clone())
            .collect::<Vec<_>>();
        let mut folders = folders_of(entries);
        // A submodule with no files is in no index of agb's.
        let around = submodules.iter().flat_map(|submodule| submodule.path.ancestors());
        folders.extend(around.map(|folder| folder.as_os_str().as_bytes()));
        let is_git_dir = |path: &Path| {
            let is_root =
                |folder: &Path| folder == "" || submodules.iter().any(|found| found.path == folder);
            path.ends_with(".git") && path.parent().is_some_and(is_root)
        };
        let mut unvisited = vec![PathBuf::new()];
        let mut strays = Vec::new();
        while let Some(folder) = unvisited.pop() {
            for found in fs::read_dir(self.path.join(&folder))? {
                let found = found?;
                let path = folder.join(found.file_name());
                let bytes = path.as_os_str().as_bytes();
                if folders.contains(bytes) && found.file_type()?.is_dir() {
                    unvisited.push(path);
                } else if !files.contains(bytes) && !is_git_dir(&path) {
                    strays.push(path);
                }
            }
        }
        Ok(strays)
    }
}

fn survey(root: &Path, ReadIndex { status: written, entries, .. }: &ReadIndex) -> Result<Survey> {
    let mut unseen: HashMap<_, _> = entries.iter().map(|entry| (&entry.path[..], entry)).collect();
    let folders = folders_of(entries);

    let mut survey = Survey::default();
    // Each of these paths is empty, or ends with a slash.
    let mut unvisited = vec![Vec::new()];
    let mut stray_names = HashSet::default();
    while let Some(mut path) = unvisited.pop() {
        let folder_end = path.len();
        for found in fs::read_dir(root.join(OsStr::from_bytes(&path)))? {
            let found = found?;
            let name = found.file_name();
            if name == ".git" {
                (folder_end > 0).then(|| disk::remove(&found.path())).transpose()?;
                continue;
            }
            path.truncate(folder_end);
            path.extend(name.as_bytes());
            if name.eq_ignore_ascii_case(".gitattributes") {
                survey.may_have_filters |= filters::may_name_filter(&found.path());
            }
            let entry = unseen.remove(&path[..]);
            if entry.is_none() && !folders.contains(&path[..]) {
                survey.has_strays = true;
                stray_names.insert(caseless(&path[..folder_end], name.as_bytes()));
                continue;
            }
            let status = found.metadata()?;
            if disk::lacks_access(&status) {
                disk::make_writable(&found.path(), &status)?;
            }
            survey.has_strays |= entry.is_some() == status.is_dir();
            match entry {
                Some(entry) if !agrees(entry, &status) => survey.changed.push(name_of(entry)),
                Some(entry) if modified(&status) >= modified(written) => {
                    survey.racy.push(name_of(entry));
                }
                None if status.is_symlink() => survey.links.push(found.path()),
                _ => {}
            }
            if status.is_dir() {
                unvisited.push([&path, &b"/"[..]].concat());
            }
        }
    }
    let recased = unseen.values().filter(|entry| is_recased(&entry.path, &stray_names));
    survey.recased = recased.map(|entry| name_of(entry).into()).collect();
    survey.changed.extend(unseen.into_values().map(name_of));
    Ok(survey)
}

/// A folder, which is empty or ends with a slash, and a name in it in lower case.
fn caseless(folder: &[u8], name: &[u8]) -> (Vec<u8>, String) {
    (folder.to_vec(), String::from_utf8_lossy(name).to_lowercase())
}

/// Whether a part of `path` is among the untracked names, in another letter case.
fn is_recased(path: &[u8], stray_names: &HashSet<(Vec<u8>, String)>) -> bool {
    let mut start = 0;
    path.split(|byte| *byte == b'/').any(|name| {
        let folder = &path[..start];
        start += name.len() + 1;
        stray_names.contains(&caseless(folder, name))
    })
}

fn folders_of(entries: &[IndexEntry]) -> HashSet<&[u8]> {
    let mut folders = HashSet::default();
    for entry in entries {
        let mut path = &entry.path[..];
        while let Some(end) = path.iter().rposition(|byte| *byte == b'/')
            && folders.insert(&path[..end])
        {
            path = &path[..end];
        }
    }
    folders
}

/// Whether a file's status matches its index entry. This is at least as strict as git. The index
/// keeps only the low 32 bits of each number.
fn agrees(entry: &IndexEntry, status: &Metadata) -> bool {
    let time = |time: IndexTime| (i64::from(time.seconds()), i64::from(time.nanoseconds()));
    let kind = |mode: u32| mode & if status.is_file() { 0o170_100 } else { 0o170_000 };
    entry.flags & STAGE == 0
        && time(entry.mtime) == modified(status)
        && time(entry.ctime) == (status.ctime(), status.ctime_nsec())
        && (entry.ino, entry.file_size) == (status.ino() as u32, status.size() as u32)
        && kind(entry.mode) == kind(status.mode())
}

fn modified(status: &Metadata) -> (i64, i64) {
    (status.mtime(), status.mtime_nsec())
}

fn name_of(entry: &IndexEntry) -> OsString {
    OsString::from_vec(entry.path.clone())
}
