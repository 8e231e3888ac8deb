//! Comments on lines, on Gitea. Its API has no replies, so a reply is a new comment on the same line.

use agb_model::{CommentedLine, Timestamp};
use agb_tracker::parse_time;
use async_trait::async_trait;
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::Gitea;
use crate::dialect::{Dialect, Threads};
use crate::people::User;
use crate::reviews::{LineComment, WireReview};
use crate::{Error, Forge, LineReply};

#[async_trait]
impl Threads for Gitea {
    async fn line_comments(
        &self,
        forge: &Forge,
        number: u64,
        reviews: &[WireReview],
    ) -> Result<Vec<LineComment>, Error> {
        let mut comments = Vec::new();
        for review in reviews.iter().filter(|review| review.comments_count != Some(0)) {
            let path = format!("/pulls/{number}/reviews/{}/comments", review.id);
            let mut listed: Vec<Wire> = forge.list(&path, &[]).await?;
            listed.sort_by_key(|comment| comment.id);
            comments.extend(listed.into_iter().map(|comment| comment.in_review(review.id)));
        }
        Ok(comments)
    }

    async fn reply_on_lines(
        &self,
        forge: &Forge,
        number: u64,
        replies: &[LineReply],
    ) -> Result<usize, Error> {
        // A new review would send the one that the token's owner is still writing.
        if self.reviews(forge, number).await?.iter().any(WireReview::is_pending) {
            return Ok(0);
        }
        let comment = |LineReply { line, body }: &LineReply| {
            let side = if line.is_on_base { "old_position" } else { "new_position" };
            json!({ "path": line.path, side: line.number, "body": body })
        };
        let comments: Vec<_> = replies.iter().map(comment).collect();
        let review = json!({ "event": "COMMENT", "comments": comments });
        match forge.write(Method::POST, &format!("/pulls/{number}/reviews"), &review).await {
            Ok(IgnoredAny) => Ok(replies.len()),
            Err(error) if error.is_general() => Err(error),
            // It answers 500 for a line that it cannot place, and would again.
            Err(_) => Ok(0),
        }
    }

    fn has_threads(&self) -> bool {
        false
    }
}

#[derive(Deserialize)]
struct Wire {
    id: u64,
    user: Option<User>,
    body: String,
    #[serde(deserialize_with = "parse_time")]
    created_at: Timestamp,
    path: String,
    diff_hunk: String,
    /// One of these two is the line's number, after the change or before it. The other is 0.
    position: u32,
    original_position: u32,
}

impl Wire {
    fn in_review(self, review: u64) -> LineComment {
        let Self { id, user, body, created_at, path, diff_hunk, position, original_position } =
            self;
        let line = CommentedLine {
            path,
            number: Some(position.max(original_position)),
            is_on_base: position == 0,
            code: diff_hunk,
            thread: id,
        };
        LineComment { id, review: Some(review), user, body, created_at, line }
    }
}
