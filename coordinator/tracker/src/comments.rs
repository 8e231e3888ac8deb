//! Comments: which are agb's own, which give a command, and which have not been read yet.

use std::time::Duration;

use agb_model::{Bookmark, Command, Timestamp};

use crate::hidden::visible;
use crate::outline;
use crate::pattern;

/// The mark that starts every comment that agb writes. agb's token may be the owner's, so a
/// comment's author does not identify it.
pub const STATUS_MARK: &str = "<!-- agb:status -->";

/// A forge's list may show a comment after one that was written a little later.
const OVERLAP: Duration = Duration::from_mins(5);

// A phone's keyboard adds capitals and full stops.
pattern!(COMMAND, r"(?i)^/agb\s+(?:(retry|cancel|approve|allow)[.!]?$|(fix)\b)");
pattern!(FIX, r"(?ims)^\s*/agb\s+fix\b[:,]?\s*(\S.*)");

#[derive(Debug, Clone, PartialEq)]
pub struct Comment {
    pub id: u64,
    /// The number of its issue or pull request.
    pub subject: u64,
    pub author: String,
    pub body: String,
    pub created_at: Timestamp,
}

impl Comment {
    pub fn is_marked(&self) -> bool {
        self.body.starts_with(STATUS_MARK)
    }

    /// The command that it gives on a line of its own, outside any quotation or code.
    pub fn command(&self) -> Option<Command> {
        let lines = outline::lines(&self.body);
        let mut commands = lines.iter().filter_map(|line| COMMAND.captures(&line.text));
        let (_, [verb]) = commands.next().filter(|_| !self.is_marked())?.extract();
        match verb.to_lowercase().as_str() {
            "retry" => Some(Command::Retry),
            "cancel" => Some(Command::Cancel),
            "approve" => Some(Command::Approve),
            "allow" => Some(Command::Allow(self.created_at)),
            _ => Some(Command::Fix(FIX.captures(&visible(&self.body))?[1].to_owned())),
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
        listed.sort_by_key(|comment| comment.id);
        listed.dedup_by_key(|comment| comment.id);
        let times = listed.iter().map(|comment| comment.created_at - OVERLAP);
        let since = times.fold(bookmark.since, Ord::max);
        let (recent, older): (Vec<_>, Vec<_>) =
            listed.iter().partition(|comment| comment.created_at >= since);
        // A comment that this list happens to lack has still been read.
        let mut read = bookmark.read.clone();
        read.extend(recent.iter().map(|comment| comment.id));
        for comment in older {
            read.remove(&comment.id);
        }
        listed.retain(|comment| !bookmark.read.contains(&comment.id));
        Self { comments: listed, bookmark: Bookmark { since, read } }
    }
}
