//! A pull request's way from being opened to being merged.
//!
//! Scans say what the forge has on it. From that and the little that is remembered here, [`gate`]
//! works out its next step, and [`upkeep`] takes that step. A merge is a landing like any other, so
//! a repository has one queue.

mod approvals;
mod gate;
mod news;
mod rounds;
mod upkeep;

use std::collections::BTreeSet;

use agb_model::{Commit, Failure, Remark, Review, Timestamp};
use serde::{Deserialize, Serialize};

use self::approvals::Lapses;
pub(crate) use self::gate::Next;

/// An open pull request, as a scan saw it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PullSnapshot {
    pub number: u64,
    pub head: Commit,
    /// All that it changes, as one commit on the base that it left.
    pub change: Commit,
    /// The commit of the base that `change` is on.
    #[serde(default)]
    pub fork_point: Option<Commit>,
    /// Whether the base has lost commits that it rested on, since it was last seen.
    #[serde(default)]
    pub is_base_rewritten: bool,
    /// Whether it is against another branch than the project's base.
    #[serde(default)]
    pub is_retargeted: bool,
    /// Whether its head is a commit as agb made it.
    pub is_sealed: bool,
    /// The known commits that its head is, or is a clean rebase of.
    pub same_as: BTreeSet<Commit>,
    pub files: BTreeSet<String>,
    /// The files in which it conflicts with the base.
    pub conflicts: Vec<String>,
    /// Why it is not up for merging, such as being a draft.
    pub obstacle: Option<String>,
    /// Why only a person may merge a change of its size or to its files.
    pub risk: Option<String>,
    /// Whether its base takes merges only through the forge's own queue.
    pub has_queue: bool,
    pub checks: Checks,
    /// Each maintainer's latest.
    pub reviews: Vec<Review>,
    /// A digest of its checks and reviews, to be compared just before it is merged.
    pub opinions: String,
}

/// The forge's checks on a head. Each name is that of the first check in that state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Checks {
    Passed,
    Pending(String),
    /// One that is expected has not reported. With no name, none has.
    Missing(Option<String>),
    Inconclusive(String),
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

/// What is remembered of a ticket's pull request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Proposal {
    /// Its latest known head, and since when that is known.
    head: Option<(Commit, Timestamp)>,
    /// The head that a comment which is read now was written about.
    shown: Option<Commit>,
    /// Of that latest head.
    sight: Option<PullSnapshot>,
    /// Why the last scan could not read it.
    unreadable: Option<String>,
    /// Who approved it by a command, and which head.
    consent: Option<(String, Commit)>,
    /// What maintainers have asked for that no builder has had.
    requests: Vec<Remark>,
    /// The reviews that have been put among those.
    answered: BTreeSet<u64>,
    rounds: u32,
    /// Further rounds that were for no more than stale generated files.
    regenerations: u32,
    /// The head that the latest of those rounds started from.
    mended: Option<Commit>,
    pub(crate) errand: Option<FixRound>,
    rebuff: Option<MergeRefusal>,
    /// Whether its hold has begun. No later push makes that last longer.
    pub(crate) has_rested: bool,
    /// The head for which it was noted what `auto` would have done.
    shadowed: Option<Commit>,
    /// The commit of the base that its latest known head is on.
    #[serde(default)]
    fork_point: Option<Commit>,
    #[serde(default)]
    lapses: Lapses,
    /// Its latest known head, if that has a change which agb did not check.
    #[serde(default)]
    unchecked: Option<Commit>,
}

/// A round that is under way. Each of its attempts starts from here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FixRound {
    pub(crate) start: Commit,
    /// `None` if it has only to be rebased.
    pub(crate) trouble: Option<Failure>,
}

/// Why its last landing came to nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct MergeRefusal {
    reason: String,
    kind: RebuffKind,
    count: u32,
    until: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum RebuffKind {
    Refused,
    RedBase,
    /// It is in the repository's own merge queue.
    Queued,
}

impl Proposal {
    pub(crate) fn forget_rounds(&mut self) {
        (self.rounds, self.regenerations, self.mended, self.rebuff) = Default::default();
    }

    pub(crate) fn has_queue(&self) -> bool {
        self.sight.as_ref().is_some_and(|sight| sight.has_queue)
    }

    pub(crate) fn is_known(&self) -> bool {
        self.head.is_some()
    }

    pub(crate) fn head(&self) -> Option<&Commit> {
        self.head.as_ref().map(|(head, _)| head)
    }

    /// A head that no scan has seen is agb's own, and so is one commit.
    pub(crate) fn change(&self) -> Option<&Commit> {
        self.sight.as_ref().map(|sight| &sight.change).or(self.head())
    }

    pub(crate) fn fork_point(&self) -> Option<&Commit> {
        self.fork_point.as_ref()
    }

    pub(crate) fn unchecked_head(&self) -> Option<&Commit> {
        self.unchecked.as_ref()
    }

    pub(crate) fn commits(&self) -> impl Iterator<Item = &Commit> {
        let start = self.errand.as_ref().map(|errand| &errand.start);
        [self.head(), self.change(), self.approved_head(), start].into_iter().flatten()
    }

    pub(crate) fn answered(&self) -> &BTreeSet<u64> {
        &self.answered
    }
}
