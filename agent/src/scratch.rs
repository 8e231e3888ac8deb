//! An empty folder that lasts as long as one job.

use std::path::{Path, PathBuf};

use agb_model::text::digest;
use anyhow::{Context, Result};

pub(crate) struct Scratch(PathBuf);

/// Makes one agent's folders, under names by which its successor knows them.
pub(crate) struct Scratches {
    prefix: String,
}

impl Scratches {
    /// Removes those that a killed agent left. `dir` is that agent's alone.
    pub(crate) fn open(dir: &Path) -> Self {
        let prefix = format!("agb-{}-", &digest(&[&dir.to_string_lossy()])[..8]);
        let all = std::fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten();
        let own = all.filter(|it| it.file_name().to_string_lossy().starts_with(&prefix));
        own.for_each(|left| drop(Scratch(left.path())));
        Self { prefix }
    }

    pub(crate) fn make(&self) -> Result<Scratch> {
        // A CLI says where it is by the real path.
        let temp = std::env::temp_dir().canonicalize();
        let folder =
            temp.and_then(|it| tempfile::Builder::new().prefix(&self.prefix).tempdir_in(it));
        Ok(Scratch(folder.context("could not make a temporary folder")?.keep()))
    }
}

impl Scratch {
    pub(crate) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    /// Unlike a `TempDir`, this gets past the read-only folders that tests leave.
    fn drop(&mut self) {
        if let Err(error) = agb_git::remove_folder(&self.0) {
            tracing::warn!("could not remove {}: {error}", self.0.display());
        }
    }
}
