//! Keeping a builder's earlier changes to guides, hooks and settings from a CLI that cannot be told
//! to ignore those files.
//!
//! For the length of the call each such file is as on the base, and the changed one lies beside it
//! under another name. There the builder can edit or delete it, and a crash loses nothing.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use agb_git::{Worktree, remove_folder};
use agb_model::paths::is_instructions;
use agb_model::{Provider, ProviderKind};
use anyhow::Result;
use tokio::task::block_in_place;
use walkdir::WalkDir;

use crate::knowledge::Knowledge;

const ENDING: &str = ".agb-held";
/// In any one folder.
const MAX_UNTRACKED_FILES: usize = 10_000;

#[derive(Default)]
pub(super) struct Held {
    root: PathBuf,
    /// Each path, with the content that stands in for it.
    files: Vec<(String, Option<String>)>,
}

impl Held {
    /// `changed` are the paths at which the worktree differs from the base.
    pub(super) async fn take(
        provider: &Provider,
        worktree: &Worktree,
        knowledge: &Knowledge,
        changed: &BTreeSet<String>,
    ) -> Result<Self> {
        let mut held = Self { root: worktree.path().to_owned(), files: Vec::new() };
        let mut paths = changed.clone();
        // A call that was cut off by a crash has left these.
        for path in changed.iter().filter_map(|path| path.strip_suffix(ENDING)) {
            held.put_back(path)?;
            paths.insert(path.to_owned());
        }
        let loads_by_itself: fn(&String) -> bool = match provider.kind {
            ProviderKind::Claude => return Ok(held),
            ProviderKind::Command if provider.login.is_none() => return Ok(held),
            // It loads a skill whenever a prompt has `$` before its name.
            ProviderKind::Codex => |path| path.contains("/skills/"),
            ProviderKind::Gemini | ProviderKind::Agy | ProviderKind::Command => |_| true,
        };
        paths.extend(block_in_place(|| untracked(worktree))?);
        paths.retain(loads_by_itself);
        for path in knowledge.instructions_among(&paths).await? {
            let Some(file) = held.locate(&path).filter(|file| is_file_or_link(file)) else {
                continue;
            };
            let original = knowledge.files.content(&path).await?;
            fs::rename(&file, held.root.join(format!("{path}{ENDING}")))?;
            match &original {
                Some(target) if knowledge.files.target(&path, target).is_some() => {
                    symlink(target, file)?
                }
                Some(content) => fs::write(file, content)?,
                None => {}
            }
            held.files.push((path, original));
        }
        Ok(held)
    }

    /// The names under which the changed files now lie.
    pub(super) fn names(&self) -> Vec<String> {
        self.files.iter().map(|(path, _)| format!("{path}{ENDING}")).collect()
    }

    /// If the builder has written the original anew, that is its latest word.
    pub(super) fn release(self) -> Result<()> {
        for (path, original) in &self.files {
            let Some(file) = self.locate(path) else { continue };
            if has_content(&file, original.as_deref()) {
                self.put_back(path)?;
            } else {
                remove_folder(&self.root.join(format!("{path}{ENDING}")))?;
            }
        }
        Ok(())
    }

    fn put_back(&self, path: &str) -> Result<()> {
        let held = self.root.join(format!("{path}{ENDING}"));
        match self.locate(path) {
            Some(file) if is_file_or_link(&held) => Ok(fs::rename(held, file)?),
            _ => Ok(()),
        }
    }

    /// `None` if the way to it leads through a link, which a builder may have made.
    fn locate(&self, path: &str) -> Option<PathBuf> {
        let file = self.root.join(path);
        let folder = file.parent()?;
        (folder.canonicalize().ok()? == folder).then_some(file)
    }
}

/// Ignored files are in no commit, and outlast a round. Of the untracked folders, only the CLIs' own
/// are looked into.
fn untracked(worktree: &Worktree) -> Result<Vec<String>> {
    let (root, mut found) = (worktree.path(), Vec::new());
    for stray in worktree.strays()? {
        if is_instructions(&format!("{}/", stray.display())) {
            let walk = WalkDir::new(root.join(&stray)).follow_root_links(false).into_iter();
            let inside = walk.flatten().take(MAX_UNTRACKED_FILES);
            found.extend(
                inside.filter_map(|file| Some(file.path().strip_prefix(root).ok()?.to_owned())),
            );
        }
        found.push(stray);
    }
    Ok(found.iter().filter_map(|path| path.to_str()).map(str::to_owned).collect())
}

fn is_file_or_link(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|status| status.is_file() || status.is_symlink())
}

fn has_content(file: &Path, content: Option<&str>) -> bool {
    match (file.symlink_metadata(), content) {
        (Err(_), None) => true,
        (Ok(status), Some(target)) if status.is_symlink() => {
            file.read_link().is_ok_and(|found| found == Path::new(target))
        }
        (Ok(status), Some(content)) if status.is_file() && status.len() == content.len() as u64 => {
            fs::read(file).is_ok_and(|found| found == content.as_bytes())
        }
        _ => false,
    }
}
