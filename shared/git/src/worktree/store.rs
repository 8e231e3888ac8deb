//! Stores the files of a worktree as a tree in the mirror.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use agb_model::{Commit, Tree};
use anyhow::{Result, ensure};

use super::survey::Survey;
use super::{SubmoduleEdits, Unfiltered, Worktree, filters, strays};
use crate::command::records;
use crate::{disk, lfs};

/// Git matches each file against each path that it is given, so with more paths than this it is
/// faster to give it none.
const MAX_NAMED: usize = 32;

pub struct Stored {
    pub tree: Tree,
    /// The secret files that it leaves out although the project does not ignore them.
    pub secrets: Vec<String>,
    /// The files whose changes it leaves out, because their filter does not work here.
    pub unfiltered: Vec<Unfiltered>,
    /// The edits to submodules, which it leaves out too.
    pub submodule_edits: Option<SubmoduleEdits>,
}

impl Worktree {
    /// Stores everything in the tree, with two exceptions. It leaves out changes to `base` that
    /// cannot be filtered or are in a submodule. And it leaves out untracked files that are
    /// ignored, are set-up output, or are named like a secret and not `is_wanted`.
    pub async fn snapshot(
        &self,
        base: &Commit,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Stored> {
        ensure!(self.own_index().exists(), "{} was never checked out", self.path.display());
        self.relink()?;
        let submodules = self.mirror.submodules(base).await?;
        let base = &self.mirror.flatten(base, &submodules).await?;
        self.add_tracked().await?;

        let mut new = self.untracked().await?;
        new.retain(|file| !submodules.iter().any(|submodule| file.starts_with(&submodule.path)));
        let secrets = new
            .extract_if(.., |file| strays::is_secret(file) && !is_wanted(&file.to_string_lossy()));
        let secrets = secrets.map(|file| file.to_string_lossy().into_owned()).collect();
        if new.iter().any(|file| filters::may_name_filter(&self.path.join(file))) {
            self.load_drivers(lfs::is_installed().await).await?;
        }
        self.update_index(&["--add", "--remove", "--replace"], &new).await?;

        let mut tree = self.write_tree().await?;
        if self.restore_untouched(base, &tree).await? {
            tree = self.write_tree().await?;
        }
        let unfiltered = self.withhold_unfiltered(base, &tree).await?;
        if !unfiltered.is_empty() {
            tree = self.write_tree().await?;
        }
        let (tree, submodule_edits) = self.restore_submodules(base, &submodules, tree).await?;
        self.renew_job_git().await?;
        Ok(Stored { tree, secrets, unfiltered, submodule_edits })
    }

    async fn add_tracked(&self) -> Result<()> {
        let Survey { changed, racy, links, recased, may_have_filters, .. } = self.survey().await?;
        if may_have_filters || self.mirror.has_local_filters() {
            self.load_drivers(lfs::is_installed().await).await?;
        }
        let suspects = [changed, racy].concat();
        if !suspects.is_empty() {
            // Git refuses to be given a path that leads through a link.
            let named = Some(suspects).filter(|all| all.len() <= MAX_NAMED && links.is_empty());
            let add = self.git("add").env("GIT_LITERAL_PATHSPECS", "1").args(["--update", "--"]);
            add.args(named.into_iter().flatten()).run().await?;
        }
        // Where letter case is ignored, git would go on finding them under their old names.
        self.update_index(&["--force-remove"], &recased).await
    }

    async fn update_index(&self, options: &[&str], files: &[PathBuf]) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let files: Vec<_> = files.iter().map(|file| file.as_os_str().as_bytes()).collect();
        let update = self.git("update-index").args(options).args(["-z", "--stdin"]);
        update.input(files.join(&0)).run().await
    }

    async fn write_tree(&self) -> Result<Tree> {
        Ok(self.git("write-tree").text().await?.parse()?)
    }

    /// The untracked files that are neither ignored nor set-up output.
    ///
    /// It removes the `.git` of any repository among them. That would be committed as a bare
    /// pointer with none of its files, and its config could name filters for git to run.
    async fn untracked(&self) -> Result<Vec<PathBuf>> {
        loop {
            let list = self.git("ls-files").args(["-z", "--others", "--exclude-standard"]);
            let list = list.args(self.ignore_output()).bytes().await?;
            // Git lists every file, except that it names a nested repository by its folder.
            let (folders, files): (Vec<_>, _) =
                records(&list).partition(|path| path.ends_with(b"/"));
            let path = |bytes| PathBuf::from(OsStr::from_bytes(bytes));
            let nested =
                folders.into_iter().map(|folder| self.path.join(path(folder)).join(".git"));
            let nested: Vec<_> = nested.filter(|git_dir| git_dir.exists()).collect();
            if nested.is_empty() {
                return Ok(files.into_iter().map(path).collect());
            }
            nested.iter().try_for_each(|git_dir| disk::remove(git_dir))?;
        }
    }
}
