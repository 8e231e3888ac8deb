//! What a tracker says of an issue, as far as scheduling goes.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// A ticket's place in its run. The lowest goes first, and each field breaks ties of those above.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    /// Whether it needs a new pull request. Rework goes first, since the limit on open pull
    /// requests does not apply to it.
    pub is_new: bool,
    pub urgency: u8,
    /// How many files it may hold. Only a burn sorts by this.
    pub width: Reverse<u32>,
    pub is_no_bug: bool,
    pub unblocks: Reverse<u32>,
    pub due: Timestamp,
    pub opened: Timestamp,
    /// Its place in its plan, or its issue's number.
    pub serial: u64,
}

impl Rank {
    pub fn nth(serial: u64) -> Self {
        Self { serial, ..Self::default() }
    }
}

/// A maintainer's ready label, and the version of the issue that it stands for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    /// The forge's id for the event that put the label on.
    pub event: u64,
    /// When the label was put on, by the forge's clock.
    pub at: Timestamp,
    /// A digest of the title and the body.
    pub text: String,
    /// Whether agb itself is putting the label back, which approves nothing new.
    pub is_carried: bool,
}

/// What a maintainer asks for in a comment.
#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    Retry,
    Cancel,
    /// A fix round. The text may be empty, if earlier comments say what to do.
    Fix(String),
    Approve,
    /// Consent to the change that was waiting at this time, by the forge's clock.
    Allow(Timestamp),
    /// Any other comment, on an issue whose builder has asked something.
    Answer(String),
    /// Options have been ticked in agb's own comment, under the question that has this key.
    Choose {
        question: String,
        answer: String,
    },
    /// A line that starts with `/agb`, and is none of the commands.
    Unknown,
}

/// Which of a repository's comments have been read, so that none is obeyed twice.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    /// Every comment written before this time, by the forge's clock, has been read.
    pub since: Timestamp,
    /// The ids of the later comments that have been read.
    pub read: BTreeSet<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullLink {
    pub number: u64,
    /// The address of its web page.
    pub url: String,
}

/// What is left of a credential's hourly requests.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Budget {
    pub left_pct: f64,
    pub resets_at: Timestamp,
}
