//! Which issue goes first.

use std::cmp::Reverse;

use agb_model::settings::Labels;
use agb_model::{Rank, Timestamp};

use crate::Issue;

const USUAL_PRIORITY: u8 = 2;

/// Ranks an issue. A red base goes first. Then priority decides, then being a bug, then how many
/// issues it unblocks, then the nearest milestone, and then age.
pub(crate) fn rank(issue: &Issue, unblocks: u32, labels: &Labels) -> Rank {
    let priority = (0..).zip(&labels.priorities).find(|(_, label)| issue.has(label));
    let priority = priority.map_or(USUAL_PRIORITY, |(level, _)| level);
    let lacks = |label| !issue.has(label);
    Rank {
        is_new: true,
        urgency: u8::from(lacks(&labels.main_red)) * 4 + priority,
        width: Reverse(0),
        is_no_bug: lacks(&labels.bug),
        unblocks: Reverse(unblocks),
        due: issue.due.unwrap_or(Timestamp(u64::MAX)),
        opened: issue.created_at,
        serial: issue.number,
    }
}
