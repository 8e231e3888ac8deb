//! Keeping a file out of commits when its `filter` attribute cannot be honoured.
//!
//! Git stores a file as it is if the driver of its filter is missing or fails. With git-crypt or
//! transcrypt, that would publish in the clear what the project keeps encrypted.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agb_model::{Commit, Tree};
use anyhow::Result;

use super::Worktree;

/// A file that is not committed, and the filter that it is under.
pub struct Unfiltered {
    pub path: String,
    pub filter: String,
}

impl Worktree {
    /// Takes those changes from `base` to `tree` back out of the index whose filter does not work here.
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
        let base_index = self.git_dir.join("agb-base-index");
        let read_base = self.git("read-tree").env("GIT_INDEX_FILE", &base_index);
        read_base.arg(base.as_str()).run().await?;
        let mut filters = self.filters_in(&base_index, &paths).await?;
        let current = self.filters_in(&self.own_index(), &paths).await?;
        filters.extend(current.clone());

        let (mut withheld, mut list) = (Vec::new(), Vec::new());
        for (path, filter) in filters {
            if !(current.contains_key(&path) && self.can_apply(&filter, &path).await?) {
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

    async fn can_apply(&self, filter: &str, path: &[u8]) -> Result<bool> {
        // The driver of Git LFS works, but nothing would upload what it sets aside.
        if filter == "lfs" {
            return Ok(false);
        }
        let hash = self.git("hash-object");
        let hash = hash.env("GIT_CONFIG_COUNT", "1").env("GIT_CONFIG_VALUE_0", "true");
        let hash = hash.env("GIT_CONFIG_KEY_0", format!("filter.{filter}.required"));
        Ok(hash.arg("--").arg(OsStr::from_bytes(path)).output().await?.status.success())
    }
}
