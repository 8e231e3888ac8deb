//! What people say about a ticket, in the form in which it reaches a builder.

use serde::{Deserialize, Serialize};

/// One comment by a maintainer or a listed review bot, or a message from `agbctl`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Remark {
    pub author: String,
    pub text: String,
    #[serde(default)]
    pub intent: Intent,
    /// The comment that it is, unless it was not made on a forge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<CommentId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<Box<CommentedLine>>,
    /// What a builder has said to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
}

/// What a remark calls for. Any but a plain comment starts a fix round on an open pull request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    #[default]
    Comment,
    Question,
    Request,
    /// A review bot has found something.
    Finding,
}

/// Identifies a comment on a forge, which may number each kind by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CommentId {
    /// The number of its issue or pull request.
    pub subject: u64,
    pub kind: CommentKind,
    pub id: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommentKind {
    /// It is on the page of its issue or pull request.
    Conversation,
    /// It is the text of a review.
    Review,
    Line,
}

/// The place in a diff that a comment is on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CommentedLine {
    pub path: String,
    /// This is `None` if the comment is on the whole file.
    pub number: Option<u32>,
    /// Whether the number counts the lines of the file as it was before the change.
    pub is_on_base: bool,
    /// The part of the diff that ends with the line.
    pub code: String,
    /// The id of the first comment of its thread.
    pub thread: u64,
}

impl Remark {
    /// The text of a review that requests changes, if it has none of its own.
    pub const NO_TEXT: &str = "[A review that requests changes, and has no text.]";

    pub fn new(author: &str, text: &str, intent: Intent) -> Self {
        Self { author: author.to_owned(), text: text.to_owned(), intent, ..Self::default() }
    }

    /// Whether both are one comment, which may have been read twice.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match self.comment {
            Some(comment) => other.comment == Some(comment),
            None => self == other,
        }
    }
}
