//! What a scan reports of an open pull request.

use std::collections::BTreeSet;

use agb_model::{Advice, Commit, Review};
use serde::{Deserialize, Serialize};

use super::{Fate, Lower};

/// An open pull request, as a scan saw it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PullSnapshot {
    pub number: u64,
    pub head: Commit,
    /// All that it changes, as one commit on top of `fork_point`.
    pub change: Commit,
    /// The commit at which it left the base, or at which its own work begins if it is stacked.
    #[serde(default)]
    pub fork_point: Option<Commit>,
    /// The pull requests that it was put on, if it is stacked. It is empty if all their work is on
    /// the base, and only the pull request's form has yet to follow.
    #[serde(default)]
    pub stack: Option<Vec<(Lower, Fate)>>,
    /// Whether the forge finds a conflict with the base that agb can resolve by itself.
    #[serde(default)]
    pub needs_rebase: bool,
    /// Whether the base has lost commits that it rested on, since it was last seen.
    #[serde(default)]
    pub is_base_rewritten: bool,
    /// Whether it is against another branch than the project's base.
    #[serde(default)]
    pub is_retargeted: bool,
    /// Whether its head is a commit exactly as agb made it.
    pub is_sealed: bool,
    /// Whether its head is as agb made it, even if the base has lost a commit below that.
    #[serde(default)]
    pub is_head_own: bool,
    /// The known commits that its head is, or is a clean rebase of.
    pub same_as: BTreeSet<Commit>,
    pub files: BTreeSet<String>,
    /// The files in which it conflicts with the base.
    pub conflicts: Vec<String>,
    /// Why it is not up for merging, such as being a draft.
    pub obstacle: Option<String>,
    /// Whether it is a draft, and not because it is stacked. That is no `obstacle` if the project
    /// opens its pull requests as drafts.
    #[serde(default)]
    pub is_draft: bool,
    /// Why only a person may merge a change of its size, or to its files.
    pub risk: Option<String>,
    /// Whether its base takes merges only through the forge's own queue.
    pub has_queue: bool,
    pub checks: Checks,
    /// Each maintainer's latest review.
    pub reviews: Vec<Review>,
    /// A digest of its checks and reviews, to be compared just before it is merged.
    pub opinions: String,
    /// What the commits say that people have put on top of agb's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub corrections: Vec<Correction>,
}

/// A commit that somebody with write access has made on top of agb's work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Correction {
    pub by: String,
    /// Its message, and the files that it changes.
    pub advice: Advice,
}

/// The forge's checks on a head. Each name is that of the first check in that state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Checks {
    Passed,
    Pending(String),
    /// An expected check has not reported. With no name, no check has.
    Missing(Option<String>),
    Inconclusive(String),
    /// The forge would not start this check.
    NotStarted {
        name: String,
        why: String,
    },
    /// The forge still lists an earlier head, so it has started no check on this one.
    HeadUnlisted,
    /// It has left the forge's merge queue unmerged, and through no failure of its own.
    Dequeued {
        by: String,
        why: String,
    },
    /// `name` lists all that have failed.
    Failed {
        name: String,
        log: String,
    },
    /// It fails on the commit that the pull request is built on, too.
    Inherited {
        name: String,
        is_base_mended: bool,
    },
}

impl PullSnapshot {
    /// A review that requests changes to the change as it is now.
    pub(crate) fn objection(&self) -> Option<&Review> {
        let is_current =
            |review: &Review| review.commit.iter().any(|head| self.same_as.contains(head));
        self.reviews.iter().find(|review| !review.approves && is_current(review))
    }
}
