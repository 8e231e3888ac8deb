//! A builder's account of its change, for the reviewer, the commit and the pull request.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WriteUp {
    /// The commit's message, whose first line is also the title of the pull request. With `None`,
    /// the commit keeps its message, or gets the ticket's title.
    pub message: Option<String>,
    /// What changed and why, what was assumed or left undone, and where to start reading.
    pub summary: String,
    /// What it says of the latest fix round as a whole.
    pub reply: String,
    /// What it says to single points, by their numbers, which count from 1.
    pub replies: BTreeMap<u32, String>,
}

impl WriteUp {
    /// The most that is kept of each of its texts.
    pub const MAX_TEXT_BYTES: usize = 12 << 10;
}
