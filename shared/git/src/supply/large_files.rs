//! Moving Git LFS files between the coordinator's mirror and their server, with git-lfs.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;

use agb_model::Commit;
use agb_model::text::listing;
use anyhow::{Context, Result, anyhow};
use git2::{FileMode, Signature};

use super::Supplier;
use crate::command::Git;
use crate::mirror::scan::Pointer;
use crate::{LargeFiles, Mirror, lfs};

/// Keeps a command line well within its limit.
const MAX_PER_PUSH: usize = 500;

impl Mirror {
    /// Uploads the Git LFS files that `commit` adds. This must come before the commit is pushed.
    pub async fn push_large_files(&self, commit: &Commit, supplier: &Supplier) -> Result<()> {
        let store = self.large_files();
        let added = self.large_files_added(commit).await?;
        // What only looks like a pointer, such as a test's sample, has no content.
        let hashes: Vec<_> =
            added.iter().filter(|file| store.has(file)).map(|file| file.sha256()).collect();
        // The server is taken from the base, or a change could have its own files sent anywhere.
        let base = self.parent_of(commit).await?;
        for hashes in hashes.chunks(MAX_PER_PUSH) {
            let push = self.git_lfs(&base, supplier).await?.args(["push", "--object-id", "agb"]);
            push.args(hashes).run().await.context("could not upload its Git LFS files")?;
        }
        Ok(())
    }

    pub(super) async fn supply_large_files(
        &self,
        commit: &Commit,
        supplier: &Supplier,
    ) -> Result<()> {
        let store = self.large_files();
        let mut missing = self.scan(commit).await?.pointers.clone();
        missing.retain(|pointer| !store.has(&pointer.file));
        if let Some(git_dir) = supplier.git_dir.as_ref().filter(|_| !missing.is_empty()) {
            let files: Vec<_> = missing.iter().map(|pointer| pointer.file.clone()).collect();
            store.copy_from(&LargeFiles::of_repository(git_dir).await?, files).await?;
            missing.retain(|pointer| !store.has(&pointer.file));
        }
        let mut missing = self.under_lfs(commit, missing).await?;
        if missing.is_empty() {
            return Ok(());
        }
        let fetch =
            self.git_lfs(commit, supplier).await?.args(["fetch", "-I", "", "-X", "", "agb"]);
        let fetch = fetch.arg(self.commit_of_only(&missing).await?.as_str());
        let fetched = {
            let _lock = self.lock_fetches().await;
            fetch.run().await
        };
        missing.retain(|pointer| !store.has(&pointer.file));
        if missing.is_empty() {
            return Ok(());
        }
        let paths: Vec<_> = missing.iter().map(|pointer| pointer.path.display()).collect();
        let error = fetched.err().unwrap_or_else(|| anyhow!("its server did not send them"));
        Err(error.context(format!("could not fetch the Git LFS content of {}", listing(&paths))))
    }

    /// Which of `pointers` the attributes of `commit` hand to Git LFS.
    async fn under_lfs(&self, commit: &Commit, mut pointers: Vec<Pointer>) -> Result<Vec<Pointer>> {
        if pointers.is_empty() {
            return Ok(pointers);
        }
        let scratch = tempfile::tempdir()?;
        let git = |name| self.git(name).env("GIT_INDEX_FILE", scratch.path().join("index"));
        git("read-tree").arg(commit.as_str()).run().await?;
        let paths: Vec<_> =
            pointers.iter().map(|found| found.path.as_os_str().as_bytes()).collect();
        let ask = git("check-attr").args(["--cached", "-z", "--stdin", "filter"]);
        let answer = ask.input(paths.join(&0)).bytes().await?;
        let fields: Vec<_> = answer.split(|byte| *byte == 0).collect();
        let rows = fields.chunks_exact(3).filter(|row| row[2] == b"lfs");
        let paths: BTreeSet<_> = rows.map(|row| row[0]).collect();
        pointers.retain(|pointer| paths.contains(pointer.path.as_os_str().as_bytes()));
        Ok(pointers)
    }

    /// git-lfs fetches by commit, so this makes one that has just what is wanted.
    async fn commit_of_only(&self, pointers: &[Pointer]) -> Result<Commit> {
        let blobs: Vec<_> = pointers.iter().map(|pointer| pointer.blob).collect();
        self.with_repo(move |repo| {
            let mut tree = repo.treebuilder(None)?;
            for blob in blobs {
                tree.insert(blob.to_string(), blob, FileMode::Blob.into())?;
            }
            let tree = repo.find_tree(tree.write()?)?;
            let agb = Signature::now("agb", "agb@localhost")?;
            Ok(repo.commit(None, &agb, &agb, "Wanted\n", &tree, &[])?.to_string().parse()?)
        })
        .await
    }

    /// Prepares `git lfs` for the server that the owner's copy or the `.lfsconfig` of `commit`
    /// names, or else for the repository's own.
    async fn git_lfs(&self, commit: &Commit, supplier: &Supplier) -> Result<Git> {
        lfs::require("coordinator's").await?;
        let mut server = None;
        if let Some(git_dir) = &supplier.git_dir {
            let ask = Git::new(git_dir, "config").env("GIT_DIR", git_dir);
            server = ask.args(["--get", "lfs.url"]).optional().await?;
        }
        if server.is_none() {
            let ask = self.git("config").args(["--no-includes", "--blob"]);
            let ask = ask.args([&format!("{commit}:.lfsconfig"), "--get", "lfs.url"]);
            server = ask.optional().await?;
        }
        let remotes = supplier.remotes_for(server.as_ref().unwrap_or(&supplier.url))?;
        let remote = remotes.first().context("it has no address")?;
        let git = remote.git_lfs(self).config("lfs.fetchrecentalways", "false");
        let server = server.map(|_| remote.url());
        Ok(git.configs(server.iter().flat_map(|url| [("lfs.url", url), ("lfs.pushurl", url)])))
    }
}
