//! Reviews of a pull request, with their comments on lines and the replies to those.

use std::collections::BTreeMap;

use agb_model::text::excerpt;
use agb_model::{CommentId, CommentKind, CommentedLine, Review, Timestamp};
use agb_tracker::{Comment, ReviewPart, parse_time};
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::people::{User, name_of};
use crate::{Error, Forge};

/// How much of the diff goes with a comment on a line.
const MAX_CODE_LINES: usize = 12;
const MAX_LINE_BYTES: usize = 300;

impl Forge {
    /// Each reviewer's current review, whatever their rights. A review that only comments does not
    /// replace an earlier one.
    pub async fn reviews_of(&self, number: u64) -> Result<Vec<Review>, Error> {
        let mut all = self.dialect().reviews(self, number).await?;
        all.sort_by_key(|review| review.id);
        let mut standing = BTreeMap::new();
        for review in all {
            let ReviewPart { head, approves } = review.part();
            let WireReview { id, user, state, body, dismissed, .. } = review;
            if approves.is_none() && state != "DISMISSED" {
                continue;
            }
            let by = name_of(user);
            let text = body.unwrap_or_default();
            let review = |approves| Review { id, by: by.clone(), commit: head, approves, text };
            let review = approves.filter(|_| !dismissed).map(review);
            standing.insert(by, review);
        }
        Ok(standing.into_values().flatten().collect())
    }

    /// The text of each review that has been sent, and all comments on lines, oldest first.
    pub async fn review_comments_on(&self, number: u64) -> Result<Vec<Comment>, Error> {
        let mut reviews = self.dialect().reviews(self, number).await?;
        reviews.retain(|review| !review.is_pending() && review.state != "REQUEST_REVIEW");
        if reviews.is_empty() {
            return Ok(Vec::new());
        }
        let id = |kind, id| CommentId { subject: number, kind, id };
        let mut comments = Vec::new();
        for on_line in self.dialect().line_comments(self, number, &reviews).await? {
            // A token sees the comments that its owner has drafted and not sent.
            let is_its = |review: &&WireReview| Some(review.id) == on_line.review;
            let Some(review) = reviews.iter().find(is_its) else { continue };
            comments.push(Comment {
                id: id(CommentKind::Line, on_line.id),
                author: name_of(on_line.user),
                body: on_line.body,
                created_at: on_line.created_at.max(review.sent_at()),
                review: Some(review.part()),
                line: Some(Box::new(CommentedLine {
                    code: last_lines(&on_line.line.code),
                    ..on_line.line
                })),
            });
        }
        for review in reviews {
            comments.push(Comment {
                id: id(CommentKind::Review, review.id),
                created_at: review.sent_at(),
                review: Some(review.part()),
                line: None,
                author: name_of(review.user),
                body: review.body.unwrap_or_default(),
            });
        }
        comments.sort_by_key(Comment::place_in_time);
        Ok(comments)
    }

    /// Answers comments on lines. It returns the indices of the `replies` that the forge has taken.
    pub async fn reply_on_lines(
        &self,
        number: u64,
        replies: &[LineReply],
    ) -> Result<Vec<usize>, Error> {
        self.dialect().reply_on_lines(self, number, replies).await
    }

    /// Whether a reply is shown under the comment that it answers, and not only on the same line.
    pub fn has_threads(&self) -> bool {
        self.dialect().has_threads()
    }

    /// Asks a user, or a team that is written as `ORG/TEAM`, to review a pull request.
    pub async fn request_review(&self, number: u64, reviewer: &str) -> Result<(), Error> {
        let body = match reviewer.split_once('/') {
            Some((_, team)) => json!({ "team_reviewers": [team] }),
            None => json!({ "reviewers": [reviewer] }),
        };
        let path = format!("/pulls/{number}/requested_reviewers");
        self.write::<IgnoredAny>(Method::POST, &path, &body).await.map(drop)
    }
}

fn last_lines(hunk: &str) -> String {
    let lines: Vec<_> = hunk.lines().map(|line| excerpt(line, MAX_LINE_BYTES)).collect();
    lines[lines.len().saturating_sub(MAX_CODE_LINES)..].join("\n")
}

pub struct LineReply {
    pub line: CommentedLine,
    pub body: String,
}

/// A comment on a line, in the terms that both forges share.
pub(crate) struct LineComment {
    pub(crate) id: u64,
    pub(crate) review: Option<u64>,
    pub(crate) user: Option<User>,
    pub(crate) body: String,
    pub(crate) created_at: Timestamp,
    pub(crate) line: CommentedLine,
}

#[derive(Deserialize)]
pub(crate) struct WireReview {
    pub(crate) id: u64,
    user: Option<User>,
    state: String,
    body: Option<String>,
    commit_id: Option<String>,
    /// Gitea sets this, where GitHub has the state `DISMISSED`.
    #[serde(default)]
    dismissed: bool,
    submitted_at: Option<Time>,
    /// Gitea's `submitted_at` is when the review was begun, and this is when it was sent.
    updated_at: Option<Time>,
    /// Only Gitea says.
    pub(crate) comments_count: Option<u64>,
}

#[derive(Deserialize)]
struct Time(#[serde(deserialize_with = "parse_time")] Timestamp);

impl WireReview {
    pub(crate) fn is_pending(&self) -> bool {
        self.state == "PENDING"
    }

    fn sent_at(&self) -> Timestamp {
        let times = [&self.submitted_at, &self.updated_at].into_iter().flatten();
        times.map(|time| time.0).max().unwrap_or_default()
    }

    fn part(&self) -> ReviewPart {
        let approves = match self.state.as_str() {
            "APPROVED" => Some(true),
            "CHANGES_REQUESTED" | "REQUEST_CHANGES" => Some(false),
            _ => None,
        };
        let head = self.commit_id.as_ref().and_then(|commit| commit.parse().ok());
        ReviewPart { head, approves }
    }
}
