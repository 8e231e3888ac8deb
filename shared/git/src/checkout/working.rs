//! The owner's uncommitted work, read without writing anything to their repository.

use agb_model::{Commit, Identity};
use anyhow::{Context, Result};

use super::Checkout;
use crate::Mirror;
use crate::command::{Git, records};

/// The options for a patch in git's default format, whatever the owner has set.
const PLAIN: [&str; 8] = [
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--no-relative",
    "--submodule=short",
    "--ignore-submodules=dirty",
    "--src-prefix=a/",
    "--dst-prefix=b/",
];

impl Checkout {
    /// What `git diff` prints for a commit or a range.
    pub async fn diff(&self, revisions: &str) -> Result<String> {
        self.patch("diff").args(["--end-of-options", revisions, "--"]).text().await
    }

    /// The files that git neither tracks nor ignores.
    pub async fn untracked(&self) -> Result<Vec<String>> {
        let list =
            self.git("ls-files").args(["-z", "--others", "--exclude-standard", "--directory"]);
        Ok(records(&list.bytes().await?).map(|path| String::from_utf8_lossy(path).into()).collect())
    }

    /// Makes a commit in `mirror` that has the tracked files as they are now.
    pub async fn copy_working_tree(&self, mirror: &Mirror) -> Result<Commit> {
        let head = self.copy_head(mirror).await?;
        let patch =
            self.patch("diff-index").args(["--binary", head.as_str(), "--"]).bytes().await?;
        if patch.is_empty() {
            return Ok(head);
        }
        let scratch = tempfile::tempdir()?;
        let git = |name| mirror.git(name).env("GIT_INDEX_FILE", scratch.path().join("index"));
        git("read-tree").arg(head.as_str()).run().await?;
        let apply = git("apply").args(["--cached", "--whitespace=nowarn"]).input(patch);
        apply.run().await.context("could not copy the uncommitted changes")?;
        let tree = git("write-tree").text().await?.parse()?;
        mirror.commit(&tree, &head, &Identity::of_agb(), "Uncommitted work\n").await
    }

    fn patch(&self, subcommand: &'static str) -> Git {
        let untouched = "'diff.autoRefreshIndex=false'";
        self.git(subcommand).env("GIT_CONFIG_PARAMETERS", untouched).args(PLAIN)
    }
}
