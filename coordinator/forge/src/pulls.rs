//! Listing and opening pull requests.
//!
//! Neither forge takes an idempotency key, so the head branch serves as one: nothing is created
//! without looking for it first. A fork's pull request is never ours, whatever its branch is named.

use http::Method;
use serde::Deserialize;
use serde_json::json;

use crate::{Dialect, Error, Forge};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pull {
    pub number: u64,
    /// The pull request's page, for people.
    pub url: String,
    /// The name of the branch that it proposes.
    pub head: String,
}

/// A pull request to open. `head` and `base` are names of branches in the repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewPull {
    pub head: String,
    pub base: String,
    pub title: String,
    pub body: String,
}

impl Forge {
    /// The open pull requests whose head is a branch of this same repository, oldest first.
    pub async fn open_pulls(&self) -> Result<Vec<Pull>, Error> {
        Ok(self.own_pulls(&[("state", "open")]).await?.into_iter().map(Pull::from).collect())
    }

    /// Opens a pull request. If an open one has this head, updates its title and body instead.
    pub async fn open_pull(&self, pull: &NewPull) -> Result<Pull, Error> {
        let open = match self.find_pull(&pull.head).await? {
            Some(open) => open,
            None => match self.create_pull(pull).await {
                Ok(created) => return Ok(created.into()),
                Err(error) if may_exist_despite(&error) => {
                    self.find_pull(&pull.head).await?.ok_or(error)?
                }
                Err(error) => return Err(error),
            },
        };
        Ok(self.update_pull(open, pull).await?.into())
    }

    async fn own_pulls(&self, query: &[(&str, &str)]) -> Result<Vec<WirePull>, Error> {
        let mut pulls: Vec<WirePull> = self.list("/pulls", query).await?;
        pulls.retain(|pull| pull.head.repo.is_some() && pull.head.repo == pull.base.repo);
        pulls.sort_by_key(|pull| pull.number);
        pulls.dedup_by_key(|pull| pull.number);
        Ok(pulls)
    }

    async fn find_pull(&self, head: &str) -> Result<Option<WirePull>, Error> {
        let owned_head = format!("{}:{head}", self.owner);
        let query: &[_] = match self.dialect {
            Dialect::GitHub => &[("state", "open"), ("head", owned_head.as_str())],
            // Gitea has no filter by head.
            Dialect::Gitea => &[("state", "open")],
        };
        Ok(self.own_pulls(query).await?.into_iter().find(|pull| pull.head.branch == head))
    }

    async fn create_pull(&self, pull: &NewPull) -> Result<WirePull, Error> {
        let NewPull { head, base, title, body } = pull;
        let fields = json!({ "head": head, "base": base, "title": title, "body": body });
        Ok(self.send(Method::POST, &self.url("/pulls"), Some(&fields)).await?.body)
    }

    async fn update_pull(&self, open: WirePull, wanted: &NewPull) -> Result<WirePull, Error> {
        let NewPull { title, body, .. } = wanted;
        // Writes are what GitHub limits hardest, so none is spent on changing nothing.
        if open.title == *title && open.body.as_deref().unwrap_or_default() == body {
            return Ok(open);
        }
        let url = self.url(&format!("/pulls/{}", open.number));
        let fields = json!({ "title": title, "body": body });
        Ok(self.send(Method::PATCH, &url, Some(&fields)).await?.body)
    }
}

/// Whether the pull request may be there although creating it failed: the answer was lost, or an
/// earlier attempt got in first, which GitHub rejects with 422 and Gitea with 409.
fn may_exist_despite(error: &Error) -> bool {
    matches!(
        error,
        Error::Unreachable { .. }
            | Error::Unavailable { .. }
            | Error::Unreadable { .. }
            | Error::Rejected { .. }
    )
}

#[derive(Deserialize)]
struct WirePull {
    number: u64,
    html_url: String,
    title: String,
    body: Option<String>,
    head: WireEnd,
    base: WireEnd,
}

#[derive(Deserialize)]
struct WireEnd {
    #[serde(rename = "ref")]
    branch: String,
    /// Null once a fork has been deleted.
    repo: Option<WireRepo>,
}

#[derive(Deserialize, PartialEq)]
struct WireRepo {
    id: u64,
}

impl From<WirePull> for Pull {
    fn from(pull: WirePull) -> Pull {
        Pull { number: pull.number, url: pull.html_url, head: pull.head.branch }
    }
}
