//! A commit's submodules. Their objects are kept in the same mirror, and travel in the same packs.
//!
//! agb's own git commands never meet a submodule, since git would then run in it, with settings that
//! a job has written. They work on a *flat* commit, which has each submodule's files as its own.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use agb_model::Commit;
use anyhow::{Result, ensure};
use git2::{FileMode, Signature, Time};

use super::{Mirror, oid, trees};
use crate::command::settings_in;

/// Under this prefix, a ref keeps each commit that a submodule has been at.
pub(super) const SUBMODULE_REFS: &str = "refs/agb/submodules/";
const MAX_SUBMODULES: usize = 2000;

#[derive(Clone)]
pub(crate) struct Submodule {
    /// Its path from the top of the outermost repository.
    pub(crate) path: PathBuf,
    /// The path of the repository that has it, which is empty for the outermost.
    pub(crate) parent: PathBuf,
    pub(crate) commit: Commit,
    pub(crate) name: String,
    /// Its URL, or `None` if a recursive clone would leave it empty.
    pub(crate) url: Option<String>,
}

/// What `.gitmodules` says of one submodule.
#[derive(Default)]
pub(crate) struct Declaration {
    name: String,
    path: PathBuf,
    url: Option<String>,
    is_skipped: bool,
}

impl Mirror {
    /// The submodules of `commit` itself, which is checked out at `parent`.
    pub(crate) async fn own_submodules(
        &self,
        commit: &Commit,
        parent: &Path,
    ) -> Result<Vec<Submodule>> {
        let scan = self.scan(commit).await?;
        if scan.gitlinks.is_empty() {
            return Ok(Vec::new());
        }
        let mut declared = self.declared_submodules(commit.as_str()).await?;
        let mut found = Vec::new();
        for (path, id) in &scan.gitlinks {
            let Declaration { name, url, is_skipped, .. } =
                declared.remove(path).unwrap_or_default();
            let is_safe = stays_inside(path) && stays_inside(Path::new(&name));
            ensure!(is_safe, "the submodule at {path:?} has a path or a name that git forbids");
            found.push(Submodule {
                path: parent.join(path),
                parent: parent.to_owned(),
                commit: id.to_string().parse()?,
                name,
                url: url.filter(|_| !is_skipped),
            });
        }
        Ok(found)
    }

    /// What `.gitmodules` declares in a commit or a tree, by path.
    pub(crate) async fn declared_submodules(
        &self,
        revision: &str,
    ) -> Result<BTreeMap<PathBuf, Declaration>> {
        let list = self.git("config").args(["-z", "--no-includes", "--list", "--blob"]);
        // To git too, a file that is missing or malformed declares nothing.
        let list = list.arg(format!("{revision}:.gitmodules")).output().await?.stdout;
        let list = String::from_utf8_lossy(&list);
        let mut named = BTreeMap::<_, Declaration>::new();
        for (key, value) in settings_in(&list) {
            let Some((name, key)) =
                key.strip_prefix("submodule.").and_then(|key| key.rsplit_once('.'))
            else {
                continue;
            };
            let declaration = named.entry(name).or_default();
            name.clone_into(&mut declaration.name);
            match key {
                "path" => declaration.path = value.into(),
                "url" => declaration.url = Some(value.to_owned()),
                "update" => declaration.is_skipped = value == "none",
                _ => {}
            }
        }
        Ok(named.into_values().map(|declared| (declared.path.clone(), declared)).collect())
    }

    /// All the submodules of `commit`, each before those in it. The inner ones of a submodule that
    /// the mirror lacks are not known.
    pub(crate) async fn submodules(&self, commit: &Commit) -> Result<Vec<Submodule>> {
        let mut all = self.own_submodules(commit, Path::new("")).await?;
        for next in 0.. {
            let Some(Submodule { path, commit, url, .. }) = all.get(next).cloned() else { break };
            ensure!(all.len() <= MAX_SUBMODULES, "it has over {MAX_SUBMODULES} submodules");
            if url.is_some() && self.has(&commit).await? {
                all.extend(self.own_submodules(&commit, &path).await?);
            }
        }
        Ok(all)
    }

    /// The commits that a checkout of `commit` needs for its submodules, as far as they are known.
    pub async fn submodule_commits(&self, commit: &Commit) -> Result<Vec<Commit>> {
        let filled = self.submodules(commit).await?.into_iter().filter(|found| found.url.is_some());
        Ok(filled.map(|submodule| submodule.commit).collect())
    }

    /// Where the mirror keeps a submodule's commit.
    pub fn submodule_ref(commit: &Commit) -> String {
        format!("{SUBMODULE_REFS}{commit}")
    }

    /// The submodules' commits that the mirror keeps.
    pub async fn kept_submodule_commits(&self) -> Result<Vec<Commit>> {
        self.with_repo(|repo| {
            let refs = repo.references_glob(&format!("{SUBMODULE_REFS}*"))?.flatten();
            Ok(refs.filter_map(|found| found.target()?.to_string().parse().ok()).collect())
        })
        .await
    }

    /// The shallow boundary, split into the project's own commits and those of its submodules.
    pub(crate) async fn shallow_ends(&self) -> Result<[Vec<Commit>; 2]> {
        let ends = self.shallow_commits()?;
        let mut sorted = [Vec::new(), Vec::new()];
        let tips = if ends.is_empty() { Vec::new() } else { self.kept_submodule_commits().await? };
        for end in ends {
            let mut is_submodules = false;
            for tip in &tips {
                is_submodules = is_submodules || self.is_in(&end, tip).await?;
            }
            sorted[usize::from(is_submodules)].push(end);
        }
        Ok(sorted)
    }

    /// A commit like `commit` that has the files of `submodules` in their places.
    pub(crate) async fn flatten(
        &self,
        commit: &Commit,
        submodules: &[Submodule],
    ) -> Result<Commit> {
        if submodules.is_empty() {
            return Ok(commit.clone());
        }
        let submodules = submodules.to_vec();
        self.with_commit(commit, move |repo, commit| {
            let mut tree = commit.tree_id();
            for Submodule { path, commit, url, .. } in submodules {
                let files = match (url, repo.find_commit(oid(commit.as_str())?)) {
                    (None, _) => repo.treebuilder(None)?.write()?,
                    (Some(_), found) => {
                        ensure!(found.is_ok(), "the submodule {} was not sent", path.display());
                        found?.tree_id()
                    }
                };
                tree = trees::graft(repo, Some(tree), &path, (files, FileMode::Tree))?;
            }
            // With a fixed time, the same files always give the same commit.
            let agb = Signature::new("agb", "agb@localhost", &Time::new(1, 0))?;
            let flat = repo.commit(None, &agb, &agb, "Flat\n", &repo.find_tree(tree)?, &[])?;
            Ok(flat.to_string().parse()?)
        })
        .await
    }
}

fn stays_inside(path: &Path) -> bool {
    let is_plain =
        |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    path.components().all(is_plain) && !path.as_os_str().as_encoded_bytes().contains(&b'\n')
}
