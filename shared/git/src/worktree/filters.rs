//! Keeping a file out of commits when its `filter` attribute cannot be honoured.
//!
//! Git stores a file as it is if the driver of its filter is missing or fails. With git-crypt or
//! transcrypt, that would publish in the clear what the project keeps encrypted.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agb_model::{Commit, Tree};
use anyhow::Result;

use super::Worktree;
use crate::command::{Git, settings_in};
use crate::disk;

pub(super) const EMPTY_FOLDER: &str = "agb-empty";

/// git-lfs reads the `.lfsconfig` of the tree or the index that it is run for, which a job may have
/// written. So it runs for the bare mirror, which has no remote either, from a folder with no files.
const LFS_DRIVER: &str = r#"cd "$GIT_DIR/agb-empty" && unset GIT_WORK_TREE GIT_INDEX_FILE && GIT_DIR="${GIT_DIR%/*/*}" exec git-lfs filter-process"#;

/// A file that is not committed, and the filter that it is under.
pub struct Unfiltered {
    pub path: String,
    pub filter: String,
}

/// Whether `file` is a `.gitattributes` that may name a filter.
pub(super) fn may_name_filter(file: &Path) -> bool {
    let mentions_one = |text: Vec<u8>| String::from_utf8_lossy(&text).contains("filter");
    let name = file.file_name().unwrap_or_default();
    name.eq_ignore_ascii_case(".gitattributes") && disk::read_small(file).is_none_or(mentions_one)
}

impl Worktree {
    /// Loads the filters' drivers, and nothing else, from the user's settings. The driver for Git
    /// LFS is agb's own.
    pub(super) async fn load_drivers(&self, with_lfs: bool) -> Result<()> {
        let list = Git::new(self.mirror.path(), "config").env("GIT_DIR", self.mirror.path());
        let list = list.args(["-z", "--get-regexp", r"^filter\."]).optional().await?;
        let list = list.unwrap_or_default();
        let users = settings_in(&list).filter(|(key, _)| !key.starts_with("filter.lfs."));
        let lfs = [("filter.lfs.process", LFS_DRIVER), ("filter.lfs.required", "true")];
        let all = users.chain(lfs.into_iter().filter(|_| with_lfs));
        self.state().drivers = all.map(|(key, value)| (key.into(), value.into())).collect();
        Ok(fs::create_dir_all(self.own_dir.join(EMPTY_FOLDER))?)
    }

    /// Makes an index of `base`, and returns its path.
    pub(super) async fn read_base_index(&self, base: &Commit) -> Result<PathBuf> {
        let index = self.own_dir.join("agb-base-index");
        self.git("read-tree").env("GIT_INDEX_FILE", &index).arg(base.as_str()).run().await?;
        Ok(index)
    }

    /// Unstages each change from `base` to `tree` whose filter does not work here.
    pub(super) async fn withhold_unfiltered(
        &self,
        base: &Commit,
        tree: &Tree,
    ) -> Result<Vec<Unfiltered>> {
        let paths = self.mirror.changes_that_may_be_filtered(base, tree).await?;
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        // The base's attributes count too, or removing a line would be a way around them.
        let base_index = self.read_base_index(base).await?;
        let mut filters = self.filters_in(&base_index, &paths).await?;
        let current = self.filters_in(&self.own_index(), &paths).await?;
        filters.extend(current.clone());

        let mut withheld = Vec::new();
        let mut list = Vec::new();
        for (path, filter) in filters {
            if !(current.contains_key(&path) && self.can_apply(&filter, &path, tree).await?) {
                list.extend(path.iter().chain(b"\0"));
                withheld.push(Unfiltered { path: String::from_utf8_lossy(&path).into(), filter });
            }
        }
        if !withheld.is_empty() {
            let options = ["--quiet", "--pathspec-from-file=-", "--pathspec-file-nul"];
            let unstage = self.git("reset").env("GIT_LITERAL_PATHSPECS", "1").args(options);
            unstage.arg(base.as_str()).input(list).run().await?;
        }
        Ok(withheld)
    }

    /// The filter of each of `paths` that has one, by the attributes in `index`.
    async fn filters_in(
        &self,
        index: &Path,
        paths: &[Vec<u8>],
    ) -> Result<BTreeMap<Vec<u8>, String>> {
        let ask = self.git("check-attr").env("GIT_INDEX_FILE", index);
        let ask = ask.args(["--cached", "-z", "--stdin", "filter"]).input(paths.join(&0));
        let answer = ask.bytes().await?;
        let fields: Vec<_> = answer.split(|byte| *byte == 0).collect();
        let all = fields.chunks_exact(3).map(|row| (row[0], String::from_utf8_lossy(row[2])));
        let named = all.filter(|(_, value)| !["unspecified", "unset", "set"].contains(&&**value));
        Ok(named.map(|(path, filter)| (path.to_vec(), filter.into_owned())).collect())
    }

    async fn can_apply(&self, filter: &str, path: &[u8], tree: &Tree) -> Result<bool> {
        let path = Path::new(OsStr::from_bytes(path));
        if filter == "lfs" {
            // Git LFS leaves an empty file and a link as they are.
            let status = self.path.join(path).symlink_metadata()?;
            let scan = self.mirror.scan_tree(tree).await?;
            let store = self.mirror.large_files();
            let mut pointers = scan.pointers.iter();
            let is_stored = pointers.any(|found| found.path == path && store.has(&found.file));
            return Ok(is_stored || status.len() == 0 || status.is_symlink());
        }
        let hash = self.git("hash-object").config(format!("filter.{filter}.required"), "true");
        Ok(hash.arg("--").arg(path).output().await?.status.success())
    }
}
