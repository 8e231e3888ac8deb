//! The baselines that agents have taken, kept so that machines of one kind take each only once.
//! They are a cache: one that is lost is taken again.

use std::fs;
use std::path::PathBuf;

use agb_model::RepoId;
use agb_model::text::digest;
use anyhow::Result;

const MAX_KEPT: usize = 128;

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
        let files = fs::read_dir(&self.dir)?.flatten();
        let mut files: Vec<_> = files
            .filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file.path())))
            .collect();
        files.sort();
        // Another call may have removed a file already.
        files.iter().rev().skip(MAX_KEPT).for_each(|(_, path)| _ = fs::remove_file(path));
        Ok(())
    }

    fn path(&self, repo: &RepoId, key: &str) -> PathBuf {
        self.dir.join(digest(&[repo.as_str(), key]))
    }
}
