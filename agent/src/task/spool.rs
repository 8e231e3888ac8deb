//! What the agent keeps on disk for each task until the coordinator acknowledges it.
//!
//! A restarted agent learns from these records which worktrees hold unsaved work, and which results
//! it still owes. Every release must read the records of earlier ones.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use agb_model::{Commit, Outcome, Progress, RepoId, Slug, TaskId};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

const RECORD: &str = "task.json";

pub(crate) struct Spool {
    dir: PathBuf,
}

/// One task's folder.
#[derive(Clone)]
pub(crate) struct Folder(PathBuf);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) task: TaskId,
    pub(crate) repo: RepoId,
    pub(crate) slug: Slug,
    pub(crate) state: State,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    /// `base` is set once a builder may have changed the worktree.
    Working {
        worktree: String,
        base: Option<Commit>,
    },
    Done {
        progress: Box<Progress>,
        outcome: Outcome,
    },
}

impl Spool {
    pub(crate) fn open(dir: PathBuf) -> Result<Self> {
        fs::create_dir_all(&dir).with_context(|| format!("could not create {}", dir.display()))?;
        Ok(Self { dir })
    }

    /// Makes a new folder, even for an id that was used before, as it may be by a coordinator whose
    /// store is new.
    pub(crate) fn new_folder(&self, task: TaskId) -> io::Result<Folder> {
        let folder = tempfile::Builder::new().prefix(&format!("{task}-")).tempdir_in(&self.dir)?;
        Ok(Folder(folder.keep()))
    }

    /// Returns the tasks that an earlier agent left. One with no record had not started.
    pub(crate) fn left_over(&self) -> Result<Vec<(Folder, Record)>> {
        let mut found = Vec::new();
        for entry in fs::read_dir(&self.dir)? {
            let folder = Folder(entry?.path());
            let path = folder.0.join(RECORD);
            if !path.exists() {
                folder.remove();
                continue;
            }
            let record = serde_json::from_slice(&fs::read(&path)?);
            let advice = || format!("could not read {}; move its folder away", path.display());
            found.push((folder, record.with_context(advice)?));
        }
        Ok(found)
    }
}

impl Folder {
    pub(crate) fn open_log(&self) -> io::Result<File> {
        File::options().read(true).write(true).create(true).truncate(false).open(self.0.join("log"))
    }

    pub(crate) async fn save(&self, record: &Record) -> Result<()> {
        let path = self.0.join(RECORD);
        let json = serde_json::to_vec(record)?;
        let write = move || agb_proto::remote::write_private(&path, &json);
        tokio::task::spawn_blocking(write).await?.context("could not write the agent's spool")
    }

    pub(crate) fn remove(&self) {
        if let Err(error) = fs::remove_dir_all(&self.0) {
            tracing::warn!("could not remove {}: {error}", self.0.display());
        }
    }
}
