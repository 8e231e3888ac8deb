//! Comments on lines and their threads, on GitHub.

use agb_model::{CommentedLine, Timestamp};
use agb_tracker::parse_time;
use async_trait::async_trait;
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::GitHub;
use crate::dialect::Threads;
use crate::people::User;
use crate::reviews::{LineComment, WireReview};
use crate::{Error, Forge, LineReply};

/// Each reply is a write, of which a login has few in an hour.
const MAX_REPLIES: usize = 15;

#[async_trait]
impl Threads for GitHub {
    async fn line_comments(
        &self,
        forge: &Forge,
        number: u64,
        _reviews: &[WireReview],
    ) -> Result<Vec<LineComment>, Error> {
        let listed: Vec<Wire> = forge.list(&format!("/pulls/{number}/comments"), &[]).await?;
        Ok(listed.into_iter().map(LineComment::from).collect())
    }

    async fn reply_on_lines(
        &self,
        forge: &Forge,
        number: u64,
        replies: &[LineReply],
    ) -> Result<Vec<usize>, Error> {
        let mut taken = Vec::new();
        for (index, LineReply { line, body }) in replies.iter().take(MAX_REPLIES).enumerate() {
            let path = format!("/pulls/{number}/comments/{}/replies", line.thread);
            match forge.write(Method::POST, &path, &json!({ "body": body })).await {
                Ok(IgnoredAny) => taken.push(index),
                Err(error) if error.is_transient() => return Err(error),
                // The thread was deleted, or the token's owner has a review pending.
                Err(_) => {}
            }
        }
        Ok(taken)
    }

    fn has_threads(&self) -> bool {
        true
    }
}

#[derive(Deserialize)]
struct Wire {
    id: u64,
    pull_request_review_id: Option<u64>,
    in_reply_to_id: Option<u64>,
    user: Option<User>,
    body: String,
    #[serde(deserialize_with = "parse_time")]
    created_at: Timestamp,
    path: String,
    diff_hunk: String,
    /// This is null once the line has changed, and `original_line` stays.
    line: Option<u32>,
    original_line: Option<u32>,
    side: Option<String>,
    subject_type: Option<String>,
}

impl From<Wire> for LineComment {
    fn from(wire: Wire) -> Self {
        let is_on_file = wire.subject_type.as_deref() == Some("file");
        let line = CommentedLine {
            path: wire.path,
            number: wire.line.or(wire.original_line).filter(|_| !is_on_file),
            is_on_base: wire.side.as_deref() == Some("LEFT"),
            code: wire.diff_hunk,
            thread: wire.in_reply_to_id.unwrap_or(wire.id),
        };
        let Wire { id, pull_request_review_id: review, user, body, created_at, .. } = wire;
        Self { id, review, user, body, created_at, line }
    }
}
