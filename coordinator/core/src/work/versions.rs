//! The versions of a pull request's change, and which of them the owner has looked at.
//!
//! A version is named by the head at which it first appeared. It outlasts agb's own rebases, which
//! give the same change a new head, and ends with any other push.

use agb_model::Commit;
use serde::{Deserialize, Serialize};

/// A page that shows an older head than these has been stale for long.
const MAX_REBASES: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Versions {
    /// The heads that the present version has had, oldest first, each with the commit it was on.
    rebased: Vec<(Commit, Option<Commit>)>,
    last_look: Option<Look>,
    earlier_look: Option<Look>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Look {
    version: Commit,
    /// All that it changed, as one commit.
    change: Commit,
}

impl Versions {
    /// The name of the version that is at `head` now.
    pub(super) fn present<'a>(&'a self, head: &'a Commit) -> &'a Commit {
        self.rebased.first().map_or(head, |(first, _)| first)
    }

    /// Whether a rebase has replaced this very diff.
    pub(super) fn has_rebased(&self, head: &Commit, fork_point: Option<&Commit>) -> bool {
        self.rebased.iter().any(|(own_head, own_base)| {
            own_head == head && fork_point.is_none_or(|seen| own_base.as_ref() == Some(seen))
        })
    }

    /// The change of the last version before `present` that the owner has looked at.
    pub(super) fn seen_before(&self, present: &Commit) -> Option<&Commit> {
        let mut looks = self.last_look.iter().chain(&self.earlier_look);
        looks.find(|look| look.version != *present).map(|look| &look.change)
    }

    pub(super) fn is_seen(&self, version: &Commit) -> bool {
        self.last_look.as_ref().is_some_and(|look| look.version == *version)
    }

    pub(super) fn record_look(&mut self, version: Commit, change: Commit) {
        if !self.is_seen(&version) {
            self.earlier_look = self.last_look.replace(Look { version, change });
        }
    }

    pub(super) fn record_rebase(&mut self, old_head: Commit, old_fork_point: Option<Commit>) {
        if self.rebased.len() == MAX_REBASES {
            self.rebased.remove(1);
        }
        self.rebased.push((old_head, old_fork_point));
    }

    pub(super) fn begin_next(&mut self) {
        self.rebased.clear();
    }
}
