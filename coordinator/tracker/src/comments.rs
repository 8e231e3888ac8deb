//! Comments: which are agb's own, which give a command, and which have not been read yet.

use std::time::Duration;

use agb_model::{Bookmark, Command, CommentId, CommentedLine, Commit, Intent, Remark, Timestamp};

use crate::hidden::visible;
use crate::outline::{self, Line};
use crate::pattern;

/// The mark that starts agb's one status comment on an issue. agb's token may be the owner's, so a
/// comment's author does not identify it.
pub const STATUS_MARK: &str = "<!-- agb:status -->";
/// Every other comment of agb's starts with this, followed by its key.
const REPLY_MARK: &str = "<!-- agb:reply ";

/// A forge's list may show a comment after one that was written a little later.
const OVERLAP: Duration = Duration::from_mins(5);

// A phone's keyboard adds capitals and full stops.
pattern!(COMMAND, r"(?i)^/agb\s+(?:(retry|cancel|approve|allow)[.!]?$|(fix)\b)");
pattern!(ANY_COMMAND, r"(?i)^/agb(?:\s|$)");
pattern!(FIX, r"(?ims)^\s*/agb\s+fix\b[:,]?\s*(.*)");
pattern!(TICK_BOX, r"^\s*[-*] \[([ xX])\] ");
pattern!(QUESTION, r#"[?？]["')]*(?:\s|$)|？"#);

#[derive(Debug, Clone, PartialEq)]
pub struct Comment {
    pub id: CommentId,
    pub author: String,
    pub body: String,
    /// When others could first see it. For a review's comment, that is when the review was sent.
    pub created_at: Timestamp,
    /// The review that it is part of.
    pub review: Option<ReviewPart>,
    pub line: Option<Box<CommentedLine>>,
}

/// What a comment has from its review.
#[derive(Debug, Clone, PartialEq)]
pub struct ReviewPart {
    /// The head that was reviewed.
    pub head: Option<Commit>,
    /// This is `None` if the review only comments.
    pub approves: Option<bool>,
}

/// The first line of the reply with this key.
pub fn reply_mark(key: &str) -> String {
    format!("{REPLY_MARK}{key} -->")
}

/// The line of the status comment that the options of the question with this key follow.
pub fn question_mark(key: &str) -> String {
    format!("<!-- agb:question {key} -->")
}

impl Comment {
    /// The places of the ticked options under the question with this key, counted from 0.
    pub fn ticked(&self, key: &str) -> Vec<usize> {
        let below = self.body.split_once(&question_mark(key)).map_or("", |(_, below)| below);
        let boxes = below.lines().filter_map(|line| TICK_BOX.captures(line));
        boxes.enumerate().filter(|(_, found)| &found[1] != " ").map(|(place, _)| place).collect()
    }

    /// Forges give times in whole seconds. Within one, a comment on a line comes before any that could
    /// refer to it.
    pub fn place_in_time(&self) -> (Timestamp, bool) {
        (self.created_at, self.line.is_none())
    }

    /// Whether it is one of agb's own.
    pub fn is_marked(&self) -> bool {
        self.is_status() || self.body.starts_with(REPLY_MARK)
    }

    pub fn is_status(&self) -> bool {
        self.body.starts_with(STATUS_MARK)
    }

    /// The command that it gives on a line of its own, outside any quotation or code.
    pub fn command(&self) -> Option<Command> {
        let lines = outline::lines(&self.body);
        if self.is_marked() || !lines.iter().any(|line| ANY_COMMAND.is_match(&line.text)) {
            return None;
        }
        let Some(command) = lines.iter().find_map(|line| COMMAND.captures(&line.text)) else {
            return Some(Command::Unknown);
        };
        let (_, [verb]) = command.extract();
        Some(match verb.to_lowercase().as_str() {
            "retry" => Command::Retry,
            "cancel" => Command::Cancel,
            "approve" => Command::Approve,
            "allow" => Command::Allow(self.created_at),
            _ => Command::Fix(
                FIX.captures(&visible(&self.body)).map(|fix| fix[1].into()).unwrap_or_default(),
            ),
        })
    }

    /// Whether its author asks something, and does not begin by naming somebody else.
    pub fn is_question(&self) -> bool {
        let lines: Vec<_> = outline::lines(&self.body).iter().map(Line::without_code).collect();
        let is_for_another = lines.first().is_some_and(|line| {
            line.text.starts_with('@') && !line.text.to_lowercase().starts_with("@agb")
        });
        !is_for_another && lines.iter().any(|line| QUESTION.is_match(&line.text))
    }

    /// The comment as a builder gets it. Its text is empty if it says nothing but a command.
    pub fn remark(&self) -> Remark {
        let text = visible(&self.body);
        let is_only_command = self.command().is_some() && text.split_whitespace().count() <= 2;
        let text = if is_only_command || self.is_marked() { "" } else { &text };
        Remark {
            comment: Some(self.id),
            line: self.line.clone(),
            ..Remark::new(&self.author, text, Intent::Comment)
        }
    }
}

/// The comments that are new since a bookmark, oldest first, and the bookmark after them.
pub struct Unread {
    pub comments: Vec<Comment>,
    pub bookmark: Bookmark,
}

impl Unread {
    /// `listed` has all that were written since `bookmark.since`, and may have older ones.
    pub fn among(mut listed: Vec<Comment>, bookmark: &Bookmark) -> Self {
        listed.retain(|comment| comment.created_at >= bookmark.since);
        listed.sort_by_key(|comment| comment.id.id);
        listed.dedup_by_key(|comment| comment.id);
        let times = listed.iter().map(|comment| comment.created_at - OVERLAP);
        let since = times.fold(bookmark.since, Ord::max);
        let (recent, older): (Vec<_>, Vec<_>) =
            listed.iter().partition(|comment| comment.created_at >= since);
        // A comment that this list happens to lack has still been read.
        let mut read = bookmark.read.clone();
        read.extend(recent.iter().map(|comment| comment.id.id));
        for comment in older {
            read.remove(&comment.id.id);
        }
        listed.retain(|comment| !bookmark.read.contains(&comment.id.id));
        Self { comments: listed, bookmark: Bookmark { since, read } }
    }
}
