//! Comments on lines, on Gitea. Its API has no replies, so a reply is a new comment on the same line,
//! which Gitea looks for in the present head.

use agb_model::{CommentedLine, Commit, Timestamp};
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

const MAX_FILE_BYTES: usize = 4 << 20;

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
    ) -> Result<Vec<usize>, Error> {
        // A new review would send the one that the token's owner is still writing.
        if self.reviews(forge, number).await?.iter().any(WireReview::is_pending) {
            return Ok(Vec::new());
        }
        let head = forge.pull(number).await?.tip;
        let mut placed = Vec::new();
        for (index, LineReply { line, .. }) in replies.iter().enumerate() {
            if let Some(head) = &head
                && (line.is_on_base || is_in_place(line, &file_at(forge, head, &line.path).await?))
            {
                placed.push(index);
            }
        }
        if placed.is_empty() {
            return Ok(placed);
        }
        let comment = |LineReply { line, body }: &LineReply| {
            let side = if line.is_on_base { "old_position" } else { "new_position" };
            json!({ "path": line.path, side: line.number, "body": body })
        };
        let comments: Vec<_> = placed.iter().map(|index| comment(&replies[*index])).collect();
        let review = json!({ "event": "COMMENT", "comments": comments });
        match forge.write(Method::POST, &format!("/pulls/{number}/reviews"), &review).await {
            Ok(IgnoredAny) => Ok(placed),
            Err(error) if error.is_general() => Err(error),
            // It answers 500 for a line that it cannot place, and would again.
            Err(_) => Ok(Vec::new()),
        }
    }

    fn has_threads(&self) -> bool {
        false
    }
}

/// The text of a file, which is empty if the file is gone or too large.
async fn file_at(forge: &Forge, commit: &Commit, path: &str) -> Result<String, Error> {
    let mut url = forge.url_with("/raw", &path.split('/').collect::<Vec<_>>());
    url.query_pairs_mut().append_pair("ref", commit.as_str());
    match forge.connection.download(&url, MAX_FILE_BYTES).await {
        Ok(content) => Ok(String::from_utf8_lossy(&content).into_owned()),
        Err(Error::NotFound { .. } | Error::TooLarge { .. }) => Ok(String::new()),
        Err(error) => Err(error),
    }
}

/// Whether a comment's line number still leads to the same place in `file`. It does unless the code that
/// the comment shows is now elsewhere.
fn is_in_place(line: &CommentedLine, file: &str) -> bool {
    let present: Vec<_> = file.lines().map(str::trim).collect();
    let Some(above) = present.get(..line.number.unwrap_or_default() as usize) else { return false };
    let shown = line.code.lines().filter_map(|code| code.strip_prefix([' ', '+'])).map(str::trim);
    let pairs = shown.rev().zip(above.iter().rev()).filter(|(old, _)| !old.is_empty());
    pairs.clone().any(|(old, new)| old == *new)
        || !pairs.clone().any(|(old, _)| present.contains(&old))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_not_put_on_a_line_that_other_code_has_moved_to() {
        let code = "@@ -1,2 +1,3 @@\n a\n-x\n+b\n+c".to_owned();
        let line = CommentedLine { number: Some(3), code, ..CommentedLine::default() };
        for (file, expected) in
            [("A\nB\nC", true), ("a\r\nb\r\nC", true), ("b\nc\nd", false), ("a\nb", false)]
        {
            assert_eq!(is_in_place(&line, file), expected, "{file}");
        }
    }
}
