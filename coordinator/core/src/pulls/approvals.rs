//! Which approvals of a pull request stand.
//!
//! An approval is of a diff, and a diff has two ends. A review or a command names only the head. So
//! every approval lapses when the other end is changed: when the base loses commits that the pull
//! request rests on, which it would then bring back, or when it is aimed at another branch.

use std::collections::BTreeSet;

use agb_model::{Commit, Review};
use serde::{Deserialize, Serialize};

use super::{Proposal, PullSnapshot};

/// The approvals that were given to another diff than their head has now.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Lapses {
    reviews: BTreeSet<u64>,
    has_lost_consent: bool,
    /// Whether the last scan saw it against another branch. What is approved until the next scan
    /// may have been approved there.
    was_retargeted: bool,
}

impl Proposal {
    /// The head that was approved by a command.
    pub(crate) fn approved_head(&self) -> Option<&Commit> {
        self.consent.as_ref().map(|(_, head)| head)
    }

    /// Whether somebody has approved the change that it has now.
    pub(super) fn is_approved(&self) -> bool {
        let reviews = self.approving_reviews();
        let standing = reviews.filter(|review| !self.lapses.reviews.contains(&review.id));
        let mut heads = standing.flat_map(|review| &review.commit).chain(self.approved_head());
        heads.any(|head| self.has_change_of(head))
    }

    /// Whether somebody has approved it, in this form or in an earlier one.
    pub(super) fn was_ever_approved(&self) -> bool {
        self.consent.is_some()
            || self.lapses.has_lost_consent
            || self.approving_reviews().next().is_some()
    }

    /// Whether its head is known, and nobody has approved the change that it has.
    pub(crate) fn lacks_approval(&self) -> bool {
        self.is_known() && !self.is_approved()
    }

    /// Voids the approvals up to `sight`, if its base is not the one that they were given on.
    pub(super) fn follow_base(&mut self, sight: &PullSnapshot) {
        if sight.is_base_rewritten || sight.is_retargeted || self.lapses.was_retargeted {
            self.lapses.reviews.extend(sight.reviews.iter().map(|review| review.id));
            self.lapses.has_lost_consent |= self.consent.take().is_some();
        }
        self.lapses.was_retargeted = sight.is_retargeted;
        self.fork_point.clone_from(&sight.fork_point);
    }

    fn approving_reviews(&self) -> impl Iterator<Item = &Review> {
        self.sight.iter().flat_map(|sight| &sight.reviews).filter(|review| review.approves)
    }

    /// Whether its head is `commit`, or a clean rebase of that.
    fn has_change_of(&self, commit: &Commit) -> bool {
        match &self.sight {
            Some(sight) => sight.same_as.contains(commit),
            None => self.head() == Some(commit),
        }
    }
}
