//! Reading, opening and closing issues.
//!
//! Gitea ignores much of a query without saying so. A query therefore only saves pages: what is
//! returned has been checked and ordered here.

use agb_model::RepoName;
use agb_tracker::Issue;
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::{Error, Forge};

impl Forge {
    /// The open issues and pull requests that have this label, in any letter case, oldest first.
    pub async fn issues_labelled(&self, label: &str) -> Result<Vec<Issue>, Error> {
        let mut query = vec![("state", "open")];
        if self.is_gitea() {
            // Its label filter minds the case, and one name may belong to several labels.
            query.push(("type", "issues"));
        } else if !label.contains(',') {
            // With a comma, GitHub would read it as a list of names.
            query.push(("labels", label));
        }
        let mut issues = self.issues(&query).await?;
        issues.retain(|issue| issue.has(label));
        Ok(issues)
    }

    /// Oldest first, and no pull request.
    pub async fn open_issues(&self) -> Result<Vec<Issue>, Error> {
        let query = [("state", "open"), ("type", "issues")];
        let mut issues = self.issues(&query[..if self.is_gitea() { 2 } else { 1 }]).await?;
        issues.retain(|issue| !issue.is_pull);
        Ok(issues)
    }

    async fn issues(&self, query: &[(&str, &str)]) -> Result<Vec<Issue>, Error> {
        let mut issues: Vec<Issue> = self.list("/issues", query).await?;
        issues.sort_by_key(|issue| issue.number);
        // An issue opened between two requests pushes another onto the next page as well.
        issues.dedup_by_key(|issue| issue.number);
        Ok(issues)
    }

    /// One issue or pull request, open or closed.
    pub async fn issue(&self, number: u64) -> Result<Issue, Error> {
        self.get(&format!("/issues/{number}")).await
    }

    /// The numbers of an issue's sub-issues in this repository, in their order. Gitea has none.
    pub async fn sub_issues_of(&self, number: u64) -> Result<Vec<u64>, Error> {
        let listed: Vec<Link> = match self.is_gitea() {
            true => Vec::new(),
            false => match self.list(&format!("/issues/{number}/sub_issues"), &[]).await {
                Err(Error::NotFound { .. }) => Vec::new(),
                listed => listed?,
            },
        };
        let (own, links) = (self.present_name().lowercase(), listed.into_iter());
        let links =
            links.map(|link| link.resolve(&own)).filter(|(repo, _)| repo.lowercase() == own);
        Ok(links.map(|(_, number)| number).collect())
    }

    /// Opens an issue, unless an open one has the same first line in its body. Returns its page.
    pub async fn open_issue(&self, title: &str, body: &str) -> Result<String, Error> {
        let open = self.open_issues().await?;
        let fields = json!({ "title": title, "body": body });
        match open.into_iter().find(|issue| issue.body.lines().next() == body.lines().next()) {
            Some(issue) => Ok(issue.url),
            None => Ok(self.write::<Issue>(Method::POST, "/issues", &fields).await?.url),
        }
    }

    pub async fn close_issue(&self, number: u64) -> Result<(), Error> {
        let (path, fields) = (format!("/issues/{number}"), json!({ "state": "closed" }));
        self.write::<IgnoredAny>(Method::PATCH, &path, &fields).await.map(drop)
    }

    /// What the tracker's own records say that `issue` is blocked by.
    pub async fn blockers_of(&self, issue: &Issue) -> Result<Vec<(RepoName, u64)>, Error> {
        if issue.links == Some(0) {
            return Ok(Vec::new());
        }
        let path = format!("/issues/{}/dependencies", issue.number);
        let listed: Result<Vec<Link>, _> = match self.is_gitea() {
            true => self.count_pages(&path).await,
            false => self.list(&format!("{path}/blocked_by"), &[]).await,
        };
        match listed {
            // They are turned off, or the server is too old to have them.
            Err(Error::NotFound { .. }) if issue.links.is_none() => Ok(Vec::new()),
            listed => Ok(listed?.into_iter().map(|it| it.resolve(&self.name)).collect()),
        }
    }
}

#[derive(Deserialize)]
struct Link {
    number: u64,
    /// Gitea's.
    repository: Option<Named>,
    /// GitHub's.
    repository_url: Option<String>,
}

#[derive(Deserialize)]
struct Named {
    full_name: String,
}

impl Link {
    fn resolve(self, own: &RepoName) -> (RepoName, u64) {
        let in_url = self.repository_url.as_ref().and_then(|url| url.rsplit_once("/repos/"));
        let name = self.repository.as_ref().map(|it| &*it.full_name).or(in_url.map(|it| it.1));
        (name.and_then(|it| it.parse().ok()).unwrap_or_else(|| own.clone()), self.number)
    }
}
