//! Reading comments, and keeping agb's one comment on an issue up to date.

use std::time::Duration;

use agb_model::{CommentId, CommentKind, Timestamp};
use agb_tracker::{Comment, parse_time};
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::people::{User, name_of};
use crate::{Error, Forge};

impl Forge {
    /// The comments on an issue or pull request, oldest first.
    pub async fn comments_on(&self, number: u64) -> Result<Vec<Comment>, Error> {
        self.comments(&format!("/issues/{number}/comments"), &[]).await
    }

    /// The comments on all issues and pull requests that were written or edited from `since` on.
    pub async fn comments_since(&self, since: Timestamp) -> Result<Vec<Comment>, Error> {
        // GitHub's bound is exclusive.
        let since = (since - Duration::from_secs(1)).to_string();
        self.comments("/issues/comments", &[("since", &since)]).await
    }

    /// Sets the text of agb's comment on an issue. `text` starts with the status mark. It looks for
    /// the comment first, so it is safe to repeat after an answer was lost.
    pub async fn set_status(&self, number: u64, text: &str) -> Result<(), Error> {
        let own = self.status_among(&self.comments_on(number).await?).await?;
        let (method, path) = match own {
            Some(own) if own.body.trim_end() == text.trim_end() => return Ok(()),
            Some(own) => (Method::PATCH, format!("/issues/comments/{}", own.id.id)),
            None => (Method::POST, format!("/issues/{number}/comments")),
        };
        self.write::<IgnoredAny>(method, &path, &json!({ "body": text })).await.map(drop)
    }

    pub async fn comment(&self, number: u64, text: &str) -> Result<(), Error> {
        let path = format!("/issues/{number}/comments");
        self.write::<IgnoredAny>(Method::POST, &path, &json!({ "body": text })).await.map(drop)
    }

    /// Finds agb's status comment among those on one issue.
    pub async fn status_among(&self, comments: &[Comment]) -> Result<Option<Comment>, Error> {
        for comment in comments.iter().filter(|comment| comment.is_status()) {
            // Anybody can type the mark.
            if comment.author.ends_with("[bot]") || self.is_maintainer(&comment.author).await? {
                return Ok(Some(comment.clone()));
            }
        }
        Ok(None)
    }

    async fn comments(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<Comment>, Error> {
        let listed: Vec<Wire> = self.list(path, query).await?;
        let mut comments: Vec<_> = listed.into_iter().map(Comment::from).collect();
        comments.sort_by_key(|comment| comment.id.id);
        comments.dedup_by_key(|comment| comment.id);
        Ok(comments)
    }
}

#[derive(Deserialize)]
struct Wire {
    id: u64,
    user: Option<User>,
    body: Option<String>,
    #[serde(deserialize_with = "parse_time")]
    created_at: Timestamp,
    /// On a pull request, Gitea leaves this empty and sets `pull_request_url`.
    issue_url: Option<String>,
    pull_request_url: Option<String>,
}

impl From<Wire> for Comment {
    fn from(wire: Wire) -> Self {
        let mut urls = [wire.issue_url, wire.pull_request_url].into_iter().flatten();
        let subject = urls.find_map(|url| url.rsplit('/').next()?.parse().ok()).unwrap_or(0);
        Self {
            id: CommentId { subject, kind: CommentKind::Conversation, id: wire.id },
            author: name_of(wire.user),
            body: wire.body.unwrap_or_default(),
            created_at: wire.created_at,
            review: None,
            line: None,
        }
    }
}
