//! The repository that a run's work starts from and goes back to.

use agb_forge::{Dialect, Forge};
use agb_git::{Checkout, Mirror, Remote};
use agb_model::settings::ProjectEntry;
use agb_model::{Branch, Commit, Destination, ForgeKind, Project, RepoName, Secrets};
use anyhow::Result;

use crate::token;

/// Brings `mirror` up to date with a run's base, and returns the base's tip.
pub(crate) async fn fetch_base(
    destination: &Destination,
    base: &Branch,
    mirror: &Mirror,
) -> Result<Commit> {
    match destination {
        Destination::Checkout { path, .. } => {
            Checkout::at(path).await?.copy_branch(base, mirror).await
        }
        Destination::Forge(project) => {
            mirror.fetch(&Access::to(project).await?.remote(project), base).await
        }
    }
}

/// Checks that this process finds a project's token, and that its forge takes it.
pub async fn check_forge_access(entry: &ProjectEntry) -> Result<()> {
    let access = Access::new(entry.forge, entry.api_url(), entry.token_env.as_deref()).await?;
    if let Some(repo) = &entry.repo {
        access.forge(entry.api_url(), repo)?.repository().await?;
    }
    Ok(())
}

/// The right to use one repository on a forge.
pub(crate) struct Access {
    kind: ForgeKind,
    token: String,
}

impl Access {
    pub(crate) async fn new(
        kind: ForgeKind,
        api_url: &str,
        token_env: Option<&str>,
    ) -> Result<Self> {
        Ok(Self { kind, token: token::find(kind, api_url, token_env).await? })
    }

    pub(crate) async fn to(project: &Project) -> Result<Self> {
        Self::new(project.forge, &project.api_url, project.token_env.as_deref()).await
    }

    pub(crate) fn forge(&self, api_url: &str, repo: &RepoName) -> Result<Forge> {
        let dialect = match self.kind {
            ForgeKind::GitHub => Dialect::GitHub,
            ForgeKind::Gitea => Dialect::Gitea,
        };
        Ok(Forge::new(dialect, api_url, repo.as_str(), &self.token)?)
    }

    pub(crate) fn secrets(&self) -> Secrets {
        Secrets::with_known([self.token.clone()])
    }

    pub(crate) fn remote(&self, project: &Project) -> Remote {
        Remote::with_token(&project.clone_url, &self.token)
    }
}
