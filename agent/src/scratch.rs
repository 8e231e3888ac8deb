//! An empty folder that lasts as long as one job.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub(crate) struct Scratch(PathBuf);

impl Scratch {
    pub(crate) fn new() -> Result<Self> {
        // A CLI says where it is by the real path.
        let temp = std::env::temp_dir().canonicalize();
        let folder = temp.and_then(|temp| tempfile::Builder::new().prefix("agb-").tempdir_in(temp));
        Ok(Self(folder.context("could not make a temporary folder")?.keep()))
    }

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
