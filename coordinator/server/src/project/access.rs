//! Access to a repository on a forge.
//!
//! A token is looked up each time, so one that has been replaced is taken up. Whoever has the same
//! login shares one connection, since a forge's limits are the login's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agb_core::Input;
use agb_forge::{App, Connection, Forge, Login};
use agb_git::{Checkout, Mirror, Remote, Supplier};
use agb_model::settings::{Labels, ProjectEntry};
use agb_model::text::digest;
use agb_model::{
    Commit, Credential, Destination, ForgeKind, Project, RepoId, RepoName, RunSpec, Secrets,
};
use anyhow::{Context, Result};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::token::Tokens;
use crate::ServerContext;

/// An unused connection is dropped after this, which is longer than any rate limit that it tracks.
const IDLE_LIMIT: Duration = Duration::from_hours(24);

/// The open connections to forges.
pub(crate) struct Forges {
    /// The relative path of an App's key starts here.
    home: PathBuf,
    tokens: Tokens,
    /// Each connection and the time of its last use, by a digest of its address and its login.
    connections: Mutex<BTreeMap<String, (Arc<Connection>, Instant)>>,
}

/// One repository on a forge, with the token for its git remote.
#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) forge: Forge,
    token: String,
}

impl Forges {
    pub(crate) fn new(home: &Path) -> Self {
        Self { home: home.to_owned(), tokens: Tokens::new(home), connections: Mutex::default() }
    }

    pub(crate) async fn open(&self, entry: &ProjectEntry, repo: &RepoName) -> Result<Access> {
        self.open_as(entry.forge, entry.api_url(), &entry.credential(), repo).await
    }

    async fn open_as(
        &self,
        kind: ForgeKind,
        api_url: &str,
        credential: &Credential,
        repo: &RepoName,
    ) -> Result<Access> {
        let (login, key) = match credential {
            Credential::App { id, key } => {
                let path = self.home.join(key);
                let pem = crate::persist::files::read_text(&path);
                let pem = pem.with_context(|| format!("could not read {}", path.display()))?;
                // An App has one installation for each owner.
                let key = digest(&[api_url, &id.to_string(), &pem, repo.lowercase().owner()]);
                (Login::App(Box::new(App::new(*id, &pem, repo)?)), key)
            }
            _ => {
                let token = self.tokens.find(kind, api_url, credential).await?;
                (Login::Token(token.clone()), digest(&[api_url, &token]))
            }
        };
        let key = format!("{kind:?} {key}");
        let mut connections = self.connections.lock().await;
        connections.retain(|_, (_, used_at)| used_at.elapsed() < IDLE_LIMIT);
        let connection = match connections.remove(&key) {
            Some((connection, _)) => connection,
            None => Connection::new(kind, api_url, login)?,
        };
        connections.insert(key, (connection.clone(), Instant::now()));
        drop(connections);
        Ok(Access { token: connection.token().await?, forge: connection.repo(repo) })
    }
}

impl Access {
    /// Opens a project with the credential that the settings name now, which may not be the one
    /// that its run began with.
    pub(crate) async fn to(server: &ServerContext, project: &Project) -> Result<Self> {
        let Project { forge, api_url, repo, .. } = project;
        let id = RepoId::of_project(api_url, repo);
        let credential =
            server.queries.credential(id).await?.unwrap_or_else(|| project.credential.clone());
        server.forges.open_as(*forge, api_url, &credential, repo).await
    }

    pub(crate) fn secrets(&self) -> Secrets {
        Secrets::with_known([self.token.clone()])
    }

    pub(crate) fn remote(&self, project: &Project) -> Remote {
        Remote::with_token(&project.clone_url, &self.token)
    }

    pub(crate) fn supplier(&self, project: &Project) -> Supplier {
        Supplier::of_forge(&self.remote(project))
    }

    /// Tells the core what the forge last said of this login's requests.
    pub(crate) async fn report_budget(&self, server: &ServerContext, repo: &RepoId) {
        let budget = self.forge.connection().budget();
        _ = server.driver.enqueue(Input::SetBudget { repo: repo.clone(), budget }).await;
    }
}

/// Brings `mirror` up to date with a run's base, and returns the base's tip.
pub(crate) async fn fetch_base(
    server: &ServerContext,
    run: &RunSpec,
    mirror: &Mirror,
) -> Result<Commit> {
    match &run.destination {
        Destination::Checkout { path, .. } => {
            Checkout::at(path).await?.copy_branch(&run.base, mirror).await
        }
        Destination::Forge(project) => {
            mirror.fetch(&Access::to(server, project).await?.remote(project), &run.base).await
        }
    }
}

/// Brings into `mirror` the submodules and the Git LFS files that a checkout of `commit` needs.
pub(crate) async fn supply(
    server: &ServerContext,
    run: &RunSpec,
    mirror: &Mirror,
    commit: &Commit,
) -> Result<()> {
    if mirror.is_supplied(commit).await? {
        return Ok(());
    }
    match &run.destination {
        Destination::Checkout { path, .. } => {
            Checkout::at(path).await?.supply(mirror, commit).await
        }
        Destination::Forge(project) => {
            mirror.supply(commit, &Access::to(server, project).await?.supplier(project)).await
        }
    }
}

/// Checks that this process finds a project's credential, and that its forge takes it.
pub async fn check_forge_access(home: &Path, entry: &ProjectEntry) -> Result<()> {
    match &entry.repo {
        Some(repo) => _ = Forges::new(home).open(entry, repo).await?.forge.repository().await?,
        None => {
            _ = Tokens::new(home).find(entry.forge, entry.api_url(), &entry.credential()).await?
        }
    }
    Ok(())
}

/// Creates those of agb's labels for people that a repository lacks, and returns their names.
pub async fn create_labels<'a>(
    home: &Path,
    (repo, entry): (&RepoName, &ProjectEntry),
    labels: &'a Labels,
) -> Result<Vec<&'a str>> {
    let forge = Forges::new(home).open(entry, repo).await?.forge;
    let offered = labels.offered();
    forge.repository().await?;
    let names: Vec<_> = offered.iter().map(|[name, ..]| *name).collect();
    let missing = forge.missing_labels(&names).await?;
    for label in offered.into_iter().filter(|[name, ..]| missing.contains(name)) {
        forge.create_label(label).await?;
    }
    Ok(missing)
}
