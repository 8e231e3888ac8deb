//! The baselines that agents have taken, kept so that machines of one kind take each only once.
//! They are a cache: one that is lost is taken again.

use std::fs;
use std::path::PathBuf;

use agb_model::RepoId;
use agb_model::text::digest;
use anyhow::Result;

/// Past this many, the older half is dropped.
const MAX_KEPT: usize = 256;

#[derive(Clone)]
pub(crate) struct Baselines {
    pub(crate) dir: PathBuf,
}

impl Baselines {
    pub(crate) fn read(&self, repo: &RepoId, key: &str) -> Option<Vec<u8>> {
        fs::read(self.path(repo, key)).ok()
    }

    pub(crate) fn write(&self, repo: &RepoId, key: &str, baseline: &[u8]) -> Result<()> {
        fs::create_dir_all(&self.dir)?;
        fs::write(self.path(repo, key), baseline)?;
        let files: Vec<_> = fs::read_dir(&self.dir)?.flatten().collect();
        if files.len() <= MAX_KEPT {
            return Ok(());
        }
        let mut files: Vec<_> = files
            .iter()
            .filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file.path())))
            .collect();
        files.sort();
        // Another call may have removed a file already.
        files.iter().rev().skip(MAX_KEPT / 2).for_each(|(_, path)| _ = fs::remove_file(path));
        Ok(())
    }

    fn path(&self, repo: &RepoId, key: &str) -> PathBuf {
        self.dir.join(digest(&[repo.as_str(), key]))
    }
}
