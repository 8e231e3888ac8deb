//! Reading issues.
//!
//! Both forges count a pull request as an issue, and Gitea ignores much of a query without saying
//! so. A query therefore only saves pages: what is returned has been checked and ordered here.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{Dialect, Error, Forge};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub open: bool,
    pub labels: Vec<String>,
    pub assigned: bool,
    /// The issue's page, for people.
    pub url: String,
}

impl Forge {
    /// The open issues that have this label, in any letter case, oldest first.
    pub async fn issues_labelled(&self, label: &str) -> Result<Vec<Issue>, Error> {
        let mut query = vec![("state", "open")];
        match self.dialect {
            // Gitea's label filter minds the case, and one name may belong to several labels.
            Dialect::Gitea => query.push(("type", "issues")),
            // GitHub would read this name as a list of names.
            Dialect::GitHub if label.contains(',') => {}
            Dialect::GitHub => query.push(("labels", label)),
        }

        let label = label.to_lowercase();
        let listed = self.list::<WireIssue>("/issues", &query).await?;
        let mut issues: Vec<Issue> = listed
            .into_iter()
            .filter_map(WireIssue::into_issue)
            .filter(|issue| issue.labels.iter().any(|name| name.to_lowercase() == label))
            .collect();
        issues.sort_by_key(|issue| issue.number);
        // An issue opened between two requests pushes another onto the next page as well.
        issues.dedup_by_key(|issue| issue.number);
        Ok(issues)
    }

    /// One issue, open or closed.
    pub async fn issue(&self, number: u64) -> Result<Issue, Error> {
        let found: WireIssue = self.get(&format!("/issues/{number}")).await?;
        found.into_issue().ok_or(Error::NotAnIssue { number })
    }
}

#[derive(Deserialize)]
struct WireIssue {
    number: u64,
    title: String,
    body: Option<String>,
    state: String,
    labels: Vec<WireLabel>,
    assignees: Option<Vec<IgnoredAny>>,
    html_url: String,
    /// On a plain issue GitHub leaves this out, and Gitea sends null.
    pull_request: Option<IgnoredAny>,
}

/// GitHub's schema allows both forms.
#[derive(Deserialize)]
#[serde(untagged)]
enum WireLabel {
    Object { name: String },
    Name(String),
}

impl WireIssue {
    /// `None` for a pull request.
    fn into_issue(self) -> Option<Issue> {
        let name = |(WireLabel::Object { name } | WireLabel::Name(name))| name;
        self.pull_request.is_none().then(|| Issue {
            number: self.number,
            title: self.title,
            body: self.body.unwrap_or_default(),
            open: self.state == "open",
            labels: self.labels.into_iter().map(name).collect(),
            assigned: self.assignees.is_some_and(|people| !people.is_empty()),
            url: self.html_url,
        })
    }
}
