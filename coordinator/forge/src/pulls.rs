//! Listing and opening pull requests.
//!
//! Neither forge accepts an idempotency key, so the head branch serves as one: nothing is created
//! without looking for it first. A fork's pull request is never ours, whatever its branch is named.

use std::collections::BTreeMap;

use agb_model::{Commit, PullLink};
use agb_tracker::{Pull, PullState};
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::{Error, Forge};

/// A pull request to open. `head` and `base` are names of branches in the repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewPull {
    pub head: String,
    pub base: String,
    pub title: String,
    pub body: String,
    /// Whether to open it as a draft, which cannot be merged.
    pub is_draft: bool,
}

impl Forge {
    /// The open pull requests, oldest first.
    pub async fn open_pulls(&self) -> Result<Vec<Pull>, Error> {
        self.pulls(&[("state", "open")]).await
    }

    pub async fn pull(&self, number: u64) -> Result<Pull, Error> {
        Ok(self.get::<WirePull>(&format!("/pulls/{number}")).await?.into())
    }

    /// Opens a pull request, unless an open one has this head. It returns either as it is.
    pub async fn open_pull(&self, pull: &NewPull) -> Result<Pull, Error> {
        if let Some(open) = self.find_pull(&pull.head).await? {
            return Ok(open);
        }
        let title = self.dialect().title_for(&pull.title, pull.is_draft);
        match self.create_pull(&NewPull { title, ..pull.clone() }).await {
            Ok(created) => Ok(created.into()),
            Err(error) if may_exist_despite(&error) => {
                self.find_pull(&pull.head).await?.ok_or(error)
            }
            Err(error) => Err(error),
        }
    }

    /// A pull request's title, without whatever in it makes it a draft.
    pub fn title_of<'a>(&self, pull: &'a Pull) -> &'a str {
        let prefix = self.dialect().title_for("", pull.is_draft);
        pull.title.strip_prefix(&prefix).unwrap_or(&pull.title)
    }

    /// Gives a pull request the title and the body that `edit` makes of its present ones. A draft stays
    /// one.
    pub async fn edit_pull(
        &self,
        number: u64,
        edit: impl Fn(&str, &str) -> (String, String) + Sync,
    ) -> Result<(), Error> {
        self.patch_pull(number, |pull| {
            let (title, body) = edit(self.title_of(pull), &pull.body);
            match title == self.title_of(pull) {
                true => (pull.title.clone(), body),
                false => (self.dialect().title_for(&title, pull.is_draft), body),
            }
        })
        .await
    }

    /// A forge cannot refuse a write that is based on an old text. So the text is read again once it is
    /// this write's turn, and only what differs is sent.
    pub(crate) async fn patch_pull(
        &self,
        number: u64,
        edit: impl Fn(&Pull) -> (String, String) + Sync,
    ) -> Result<(), Error> {
        let changes = || async {
            let pull = self.pull(number).await?;
            let (title, body) = edit(&pull);
            let fields = [("title", title, pull.title), ("body", body, pull.body)].into_iter();
            let changed = fields.filter(|(_, new, old)| new != old);
            Ok(changed.map(|(name, new, _)| (name, new)).collect::<BTreeMap<_, _>>())
        };
        if changes().await?.is_empty() {
            return Ok(());
        }
        let url = self.url(&format!("/pulls/{number}"));
        let patch = async {
            let fields = json!(changes().await?);
            self.connection.send::<IgnoredAny>(Method::PATCH, &url, Some(&fields)).await.map(drop)
        };
        let _only_edit = self.connection.edits.lock().await;
        self.connection.in_turn(&format!("PATCH {url}"), patch).await
    }

    async fn pulls(&self, query: &[(&str, &str)]) -> Result<Vec<Pull>, Error> {
        let mut pulls: Vec<WirePull> = self.list("/pulls", query).await?;
        pulls.sort_by_key(|pull| pull.number);
        pulls.dedup_by_key(|pull| pull.number);
        Ok(pulls.into_iter().map(Pull::from).collect())
    }

    pub async fn close_pull(&self, number: u64) -> Result<(), Error> {
        let fields = json!({ "state": "closed" });
        self.write::<WirePull>(Method::PATCH, &format!("/pulls/{number}"), &fields).await.map(drop)
    }

    /// The open pull request from the branch `head`.
    pub async fn find_pull(&self, head: &str) -> Result<Option<Pull>, Error> {
        let owned_head = format!("{}:{head}", self.present_name().owner());
        let mut query = vec![("state", "open")];
        query.extend(self.dialect().head_filter(&owned_head));
        let pulls = self.pulls(&query).await?;
        Ok(pulls.into_iter().find(|pull| pull.head.as_deref() == Some(head)))
    }

    async fn create_pull(&self, pull: &NewPull) -> Result<WirePull, Error> {
        let NewPull { head, base, title, body, is_draft } = pull;
        let mut fields = json!({ "head": head, "base": base, "title": title, "body": body });
        if let Some(field) = self.dialect().draft_field().filter(|_| *is_draft) {
            fields[field] = json!(true);
        }
        self.write(Method::POST, "/pulls", &fields).await
    }
}

/// Whether the pull request may exist although creating it failed. The answer may have been lost,
/// or an earlier attempt may have got in first, which GitHub rejects with 422 and Gitea with 409.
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
    state: String,
    #[serde(default)]
    draft: bool,
    merged_at: Option<IgnoredAny>,
    /// On GitHub, this is a trial merge while the pull request is unmerged.
    merge_commit_sha: Option<String>,
    head: WireEnd,
    base: WireEnd,
    stack: Option<WireStack>,
}

#[derive(Deserialize)]
struct WireStack {
    number: Option<u64>,
}

#[derive(Deserialize)]
struct WireEnd {
    #[serde(rename = "ref")]
    branch: String,
    sha: String,
    /// This is null once a fork has been deleted.
    repo: Option<WireRepo>,
}

#[derive(Deserialize, PartialEq)]
struct WireRepo {
    id: u64,
}

impl From<WirePull> for Pull {
    fn from(pull: WirePull) -> Pull {
        let WirePull { number, html_url, title, body, head, base, .. } = pull;
        let commits = [pull.merge_commit_sha, Some(head.sha.clone())];
        let commit = commits.into_iter().flatten().find_map(|sha| Commit::try_from(sha).ok());
        let state = match commit.filter(|_| pull.merged_at.is_some()) {
            Some(commit) => PullState::Merged(commit),
            None if pull.state == "open" => PullState::Open,
            None => PullState::Closed,
        };
        Pull {
            link: PullLink { number, url: html_url },
            title,
            body: body.unwrap_or_default(),
            head: (head.repo.is_some() && head.repo == base.repo).then_some(head.branch),
            tip: head.sha.parse().ok(),
            base: base.branch,
            is_draft: pull.draft,
            state,
            stack: pull.stack.and_then(|stack| stack.number),
        }
    }
}
