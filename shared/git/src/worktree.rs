//! A working tree of a mirror, in which a builder or a gate runs.
//!
//! Whatever ran there may have changed anything, the `.git` pointer included. So every command
//! names the repository outright, and none relies on what it finds in the tree.

use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agb_model::{Commit, Tree};
use anyhow::{Context, Result};

use crate::Mirror;
use crate::command::{Git, failure, records};

pub struct Worktree {
    mirror: Mirror,
    path: PathBuf,
    git_dir: PathBuf,
}

impl Worktree {
    /// Registers a new worktree at `path`. It is empty until its first `reset`.
    pub async fn create(mirror: &Mirror, path: &Path, commit: &Commit) -> Result<Self> {
        let _turn = mirror.registration_turn().await;
        let add = mirror.git("worktree").args(["add", "--quiet", "--detach", "--no-checkout"]);
        add.arg(path).arg(commit.as_str()).run().await?;
        Self::existing(mirror, path)
    }

    /// The worktree that was created at `path` earlier.
    pub fn existing(mirror: &Mirror, path: &Path) -> Result<Self> {
        let name = path.file_name().context("a worktree needs a name")?;
        let git_dir = mirror.path().join("worktrees").join(name);
        Ok(Self { mirror: mirror.clone(), path: path.to_owned(), git_dir })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder in the mirror that holds this worktree's HEAD and index.
    pub fn git_dir(&self) -> &Path {
        &self.git_dir
    }

    /// Makes the tree exactly `commit`, apart from ignored files, which are the build caches.
    pub async fn reset(&self, commit: &Commit) -> Result<()> {
        self.repair()?;
        self.git("checkout")
            .args(["--quiet", "--force", "--detach", commit.as_str()])
            .run()
            .await?;
        self.clean().await
    }

    /// Makes the tree exactly `work`, as staged changes on top of `base`.
    pub async fn stage(&self, base: &Commit, work: &Commit) -> Result<()> {
        self.repair()?;
        self.git("update-ref").args(["--no-deref", "HEAD", base.as_str()]).run().await?;
        self.git("read-tree").args(["--reset", "-u", work.as_str()]).run().await?;
        self.clean().await
    }

    /// Applies what `commit` changed, and returns the files that it left with conflicts.
    pub async fn apply(&self, commit: &Commit) -> Result<Vec<String>> {
        let pick = self.git("cherry-pick").args(["--no-commit", commit.as_str()]);
        let output = pick.output().await?;
        if output.status.success() {
            return Ok(Vec::new());
        }
        let unmerged = self.git("diff-files").args(["-z", "--name-only", "--diff-filter=U"]);
        let unmerged = unmerged.bytes().await?;
        let files: Vec<_> =
            records(&unmerged).map(|it| String::from_utf8_lossy(it).into()).collect();
        if files.is_empty() { Err(failure("cherry-pick", &output)) } else { Ok(files) }
    }

    /// Stores everything in the tree that is not ignored.
    pub async fn snapshot(&self) -> Result<Tree> {
        self.repair()?;
        self.dissolve_nested_repositories().await?;
        self.git("add").arg("--all").run().await?;
        Ok(self.git("write-tree").text().await?.parse()?)
    }

    pub async fn remove(self) -> Result<()> {
        let _turn = self.mirror.registration_turn().await;
        for folder in [&self.path, &self.git_dir] {
            ignore_missing(tokio::fs::remove_dir_all(folder).await)?;
        }
        Ok(())
    }

    async fn clean(&self) -> Result<()> {
        self.git("clean").arg("-ffdq").run().await
    }

    /// Undoes what a killed or careless job can do to the tree's link with its mirror.
    fn repair(&self) -> Result<()> {
        ignore_missing(fs::remove_file(self.git_dir.join("index.lock")))?;
        let pointer = self.path.join(".git");
        remove(&pointer)?;
        Ok(fs::write(pointer, [b"gitdir: ", self.git_dir.as_os_str().as_bytes(), b"\n"].concat())?)
    }

    /// A repository inside the tree would be committed as a bare pointer with none of its files,
    /// and git would run the filters that its config names.
    async fn dissolve_nested_repositories(&self) -> Result<()> {
        loop {
            let untracked = self.git("ls-files").args(["-z", "--others", "--exclude-standard"]);
            let untracked = untracked.bytes().await?;
            // Git lists every file, except that it names a nested repository by its folder.
            let folders = records(&untracked).filter(|path| path.ends_with(b"/"));
            let nested: Vec<_> =
                folders.map(|it| self.path.join(OsStr::from_bytes(it)).join(".git")).collect();
            if !nested.iter().any(|git_dir| git_dir.exists()) {
                return Ok(());
            }
            nested.iter().try_for_each(|git_dir| remove(git_dir))?;
        }
    }

    fn git(&self, subcommand: &'static str) -> Git {
        Git::new(&self.path, subcommand)
            .env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", &self.path)
    }
}

fn remove(path: &Path) -> std::io::Result<()> {
    let is_folder = path.symlink_metadata().is_ok_and(|it| it.is_dir());
    ignore_missing(if is_folder { fs::remove_dir_all(path) } else { fs::remove_file(path) })
}

pub(crate) fn ignore_missing(result: std::io::Result<()>) -> std::io::Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
