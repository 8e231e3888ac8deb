//! Bringing into the coordinator's mirror what a commit needs besides its own objects: its submodules
//! and its Git LFS files. Agents get both from that mirror, so they need no credential.

mod address;
mod large_files;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agb_model::Commit;
use anyhow::{Context, Result, anyhow, ensure};

use crate::command::Git;
use crate::mirror::Submodule;
use crate::{Mirror, Remote};

/// Where one repository can be fetched from. That is the project's own, or one of its submodules.
#[derive(Clone)]
pub struct Supplier {
    /// The project on its forge, with the token. It is `None` for a project that is a checkout.
    forge: Option<Remote>,
    /// The owner's copy, which is tried first.
    git_dir: Option<PathBuf>,
    /// Where the owner has, or would have, its files.
    root: Option<PathBuf>,
    url: String,
}

impl Supplier {
    pub fn of_forge(project: &Remote) -> Self {
        let url = project.url().to_owned();
        Self { forge: Some(project.clone()), git_dir: None, root: None, url }
    }

    pub(crate) fn of_checkout(root: &Path, git_dir: &Path, origin: Option<String>) -> Self {
        // To git, a repository with no remote is its own upstream.
        let own = root.to_string_lossy().into_owned();
        let url = origin.map(|origin| address::resolve(&own, &origin)).unwrap_or(own);
        Self { forge: None, git_dir: Some(git_dir.to_owned()), root: Some(root.to_owned()), url }
    }

    /// The supplier of one of its own submodules, which `.gitmodules` has at `declared_url`.
    async fn of_submodule(&self, submodule: &Submodule, declared_url: &str) -> Result<Self> {
        let inner_path = submodule.path.strip_prefix(&submodule.parent)?;
        let root = self.root.as_ref().map(|root| root.join(inner_path));
        let mut places = Vec::from_iter(root.iter().map(|root| root.join(".git")));
        let mut url = address::resolve(&self.url, declared_url);
        if let Some(git_dir) = &self.git_dir {
            let git = |subcommand| Git::new(git_dir, subcommand).env("GIT_DIR", git_dir);
            let common = git_dir.join(git("rev-parse").arg("--git-common-dir").text().await?);
            let homes = [git_dir, &common].map(|dir| dir.join("modules").join(&submodule.name));
            places.extend(homes);
            let key = format!("submodule.{}.url", submodule.name);
            url = git("config").args(["--get", &key]).optional().await?.unwrap_or(url);
        }
        let git_dir = places.into_iter().find(|place| place.join("HEAD").is_file());
        Ok(Self { forge: self.forge.clone(), git_dir, root, url })
    }

    /// The ways to reach `url`, the best first. The token is shown only to its own forge.
    fn remotes_for(&self, url: &str) -> Result<Vec<Remote>> {
        ensure!(address::is_ordinary(url), "agb does not fetch from that kind of address");
        let Some(forge) = &self.forge else { return Ok(vec![Remote::at(url)]) };
        ensure!(
            !address::is_local(url) || address::is_local(forge.url()),
            "a project on a forge may not name a folder of the coordinator's machine"
        );
        Ok(match address::on_same_forge(forge.url(), url) {
            // A repository that has been renamed is found by a redirect, which no token may follow.
            Some(url) => vec![forge.with_url(url.clone()), Remote::anonymous(&url)],
            None => vec![Remote::at(url)],
        })
    }
}

impl Mirror {
    /// Whether it has all that a checkout of `commit` may need. This is cheap.
    pub async fn is_supplied(&self, commit: &Commit) -> Result<bool> {
        let store = self.large_files();
        let submodules = self.submodule_commits(commit).await?;
        for commit in &submodules {
            if self.resolve(&Self::submodule_ref(commit)).await?.is_none() {
                return Ok(false);
            }
        }
        for commit in submodules.iter().chain([commit]) {
            if !self.scan(commit).await?.pointers.iter().all(|pointer| store.has(&pointer.file)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Fetches the submodules and the Git LFS files that it lacks for a checkout of `commit`.
    pub async fn supply(&self, commit: &Commit, supplier: &Supplier) -> Result<()> {
        self.supply_large_files(commit, supplier).await?;
        let mut suppliers = BTreeMap::from([(PathBuf::new(), supplier.clone())]);
        let mut unvisited = self.own_submodules(commit, Path::new("")).await?;
        while let Some(submodule) = unvisited.pop() {
            let Submodule { path, parent, commit, url: Some(url), .. } = &submodule else {
                continue;
            };
            let supplier = suppliers[parent].of_submodule(&submodule, url).await?;
            let supplied = async {
                self.supply_commit(commit, &supplier).await?;
                self.supply_large_files(commit, &supplier).await
            };
            supplied.await.with_context(|| {
                let path = path.display();
                let url = address::without_login(&supplier.url);
                format!("could not fetch the submodule {path} at {} from {url}", commit.short())
            })?;
            unvisited.extend(self.own_submodules(commit, path).await?);
            suppliers.insert(path.clone(), supplier);
        }
        Ok(())
    }

    async fn supply_commit(&self, commit: &Commit, supplier: &Supplier) -> Result<()> {
        let name = Self::submodule_ref(commit);
        if self.resolve(&name).await?.is_some() {
            return Ok(());
        }
        if let Some(git_dir) = &supplier.git_dir
            && self.fetch_commit(&Remote::local(git_dir), commit).await.is_ok()
        {
            return self.set_ref(&name, commit).await;
        }
        let mut first_error = None;
        for remote in supplier.remotes_for(&supplier.url)? {
            match self.fetch_commit(&remote, commit).await {
                Ok(()) => return self.set_ref(&name, commit).await,
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(first_error.unwrap_or_else(|| anyhow!("it has no address")))
    }

    async fn fetch_commit(&self, remote: &Remote, commit: &Commit) -> Result<()> {
        // Of all that the mirror has, only the submodules can have history in common with it.
        let options = ["--negotiation-tip=refs/agb/submodules/*"];
        let options =
            if self.kept_submodule_commits().await?.is_empty() { &[][..] } else { &options };
        let Err(error) = self.fetch_refspecs(remote, options, &[commit.to_string()]).await else {
            return Ok(());
        };
        // A server with the old protocol gives only what its refs point at, with their history.
        if error.to_string().contains("unadvertised") {
            let all =
                ["heads", "tags"].map(|kind| format!("+refs/{kind}/*:refs/agb/offered/{kind}/*"));
            self.fetch_refspecs(remote, &[options, &["--prune"]].concat(), &all).await?;
            if self.has(commit).await? {
                return Ok(());
            }
        }
        Err(error)
    }
}
