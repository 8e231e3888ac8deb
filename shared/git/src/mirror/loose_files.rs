//! Keeping files that belong to no checkout as a commit, so that they travel and expire as work does.

use std::collections::BTreeMap;
use std::path::Path;

use agb_model::Commit;
use anyhow::Result;
use git2::{FileMode, Signature};

use super::{Mirror, trees};

impl Mirror {
    /// Makes a commit with no parent that has `files`, which are given by their paths.
    pub async fn commit_files(&self, files: BTreeMap<String, Vec<u8>>) -> Result<Commit> {
        self.with_repo(move |repo| {
            let mut tree = repo.treebuilder(None)?.write()?;
            for (path, content) in &files {
                let blob = (repo.blob(content)?, FileMode::Blob);
                tree = trees::graft(repo, Some(tree), Path::new(path), blob)?;
            }
            let agb = Signature::now("agb", "agb@localhost")?;
            let commit =
                repo.commit(None, &agb, &agb, "Artifacts\n", &repo.find_tree(tree)?, &[])?;
            Ok(commit.to_string().parse()?)
        })
        .await
    }

    pub async fn read_bytes(&self, commit: &Commit, path: &str) -> Result<Vec<u8>> {
        let path = path.to_owned();
        self.with_commit(commit, move |repo, commit| {
            let entry = commit.tree()?.get_path(Path::new(&path))?;
            Ok(repo.find_blob(entry.id())?.content().to_vec())
        })
        .await
    }
}
