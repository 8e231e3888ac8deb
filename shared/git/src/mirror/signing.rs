//! Signing commits as the owner's own git would.

use std::path::{Path, PathBuf};
use std::time::Duration;

use agb_model::{Commit, Identity, Tree};
use anyhow::{Context, Result};

use super::Mirror;
use crate::command::{Git, settings_in};

/// A key that waits for a passphrase or a touch is given up after this time.
const TIME_LIMIT: Duration = Duration::from_mins(1);

/// The settings with which git signs the commits that are made in one folder.
pub struct Signer {
    /// A key's relative path starts here.
    dir: PathBuf,
    settings: Vec<(String, String)>,
}

impl Signer {
    /// Returns `None` unless signing `is_wanted`, or else `commit.gpgSign` is on in `dir`, which need
    /// not be a repository.
    pub async fn of(dir: &Path, is_wanted: Option<bool>) -> Result<Option<Self>> {
        let habit = Git::new(dir, "config").args(["--type=bool", "--get", "commit.gpgsign"]);
        if !is_wanted.unwrap_or(habit.optional().await?.as_deref() == Some("true")) {
            return Ok(None);
        }
        let keys = r"^(gpg\..*|user\.signingkey)$";
        let list = Git::new(dir, "config").args(["-z", "--get-regexp", keys]).optional().await?;
        let list = list.unwrap_or_default();
        let settings = settings_in(&list).map(|(key, value)| (key.into(), value.into()));
        Ok(Some(Self { dir: dir.to_owned(), settings: settings.collect() }))
    }
}

impl Mirror {
    /// Signs a commit that nothing uses.
    pub async fn try_signing(&self, author: &Identity, signer: &Signer) -> Result<()> {
        let empty = self.git("mktree").input("").text().await?.parse()?;
        self.commit_signed(&empty, &[], author, "A trial\n", signer).await.map(drop)
    }

    pub async fn commit_signed(
        &self,
        tree: &Tree,
        parents: &[&Commit],
        author: &Identity,
        message: &str,
        signer: &Signer,
    ) -> Result<Commit> {
        let mut git = Git::isolated(&signer.dir, "commit-tree").env("GIT_DIR", self.path());
        for role in ["AUTHOR", "COMMITTER"] {
            git = git.env(format!("GIT_{role}_NAME"), &author.name);
            git = git.env(format!("GIT_{role}_EMAIL"), &author.email);
        }
        // Otherwise ssh-keygen would ask a terminal that nobody is at.
        let git = git.env("SSH_ASKPASS_REQUIRE", "force").env("SSH_ASKPASS", "false");
        let git = git.configs(signer.settings.clone()).within(Some(TIME_LIMIT));
        let git = git.args(parents.iter().flat_map(|parent| ["-p", parent.as_str()]));
        let commit = git.args(["-S", tree.as_str()]).input(message).text().await;
        let advice = "could not sign a commit; make the key usable with no prompt, or set `sign = false` \
            under [pipeline]";
        Ok(commit.context(advice)?.parse()?)
    }
}
