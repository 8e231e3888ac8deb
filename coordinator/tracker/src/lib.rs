//! What a tracker's issues mean: which may be built, in what order, and on whose approval.
//!
//! Nothing here does I/O. The scanner reads the forge, puts what it finds on a [`Board`], and asks
//! for the frontier.

mod blockers;
mod board;
mod closing;
mod comments;
mod exclusion;
mod files;
mod hidden;
mod images;
mod issue;
mod order;
mod outline;
mod reference;
mod slices;
#[cfg(test)]
mod tests;
mod ticket;
pub mod triage;
mod trust;
mod waits;

pub use self::board::{Board, Bucket, FrontierEntry};
pub use self::closing::{disable_closing_keywords, is_opening, opening_line};
pub use self::comments::{Comment, ReviewPart, STATUS_MARK, Unread, question_mark, reply_mark};
pub use self::exclusion::ExclusionRules;
pub use self::hidden::visible;
pub use self::images::images_in;
pub use self::issue::{Issue, Pull, PullState, State, is_same_label, parse_time};
pub use self::reference::{Reference, Site};
pub use self::slices::{make_slice, part_of};
pub use self::ticket::{DOCUMENTATION, ticket_for, tier_of, unknown_tiers};
pub use self::trust::{ApprovalCheck, History, IssueEvent, Maintainers};

/// A pattern that is written in the source, and compiled when it is first used.
macro_rules! pattern {
    ($name:ident, $($source:tt)+) => {
        static $name: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(&format!($($source)+)).expect("a valid pattern")
        });
    };
}

use pattern;
