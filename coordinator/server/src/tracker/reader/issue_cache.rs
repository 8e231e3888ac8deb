//! What takes further requests to learn of an issue, kept for as long as the issue stays the same.

use std::collections::BTreeMap;
use std::time::Duration;

use agb_tracker::{Act, Comment, History, Issue, Maintainers, Reference};
use tokio::time::Instant;

/// A forge's times are in whole seconds, so a second change may hide behind one just seen.
const SETTLING: Duration = Duration::from_secs(2);
/// People's rights change, and the issue shows nothing of it.
const MAX_AGE: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(crate) struct IssueCache {
    all: BTreeMap<Reference, CachedIssue>,
    /// Counts the surveys that have got to the end.
    survey: u64,
}

pub(super) struct CachedIssue {
    issue: Issue,
    seen_at: Instant,
    opened_at: Instant,
    survey: u64,
    /// These cannot be asked for conditionally, and do not change unless the issue does.
    pub(super) edits: Option<Vec<Act>>,
    pub(super) notes: Notes,
}

#[derive(Default)]
pub(super) struct Notes {
    pub(super) links: Option<Vec<Reference>>,
    pub(super) history: Option<(History, Maintainers)>,
    /// The maintainers'.
    pub(super) comments: Option<Vec<Comment>>,
}

impl IssueCache {
    pub(super) fn on(&mut self, at: &Reference, issue: &Issue) -> &mut CachedIssue {
        let (now, survey) = (Instant::now(), self.survey);
        let new = || {
            let (edits, notes) = Default::default();
            CachedIssue { issue: issue.clone(), seen_at: now, opened_at: now, survey, edits, notes }
        };
        let cached = self.all.entry(at.clone()).or_insert_with(new);
        let was_early = cached.survey != survey && cached.opened_at < cached.seen_at + SETTLING;
        if cached.issue != *issue {
            *cached = new();
        } else if was_early || now > cached.opened_at + MAX_AGE {
            (cached.notes, cached.opened_at) = (Notes::default(), now);
        }
        cached.survey = survey;
        cached
    }

    /// Drops those that the survey now ending had no use for.
    pub(super) fn end_survey(&mut self) {
        self.all.retain(|_, cached| cached.survey == self.survey);
        self.survey += 1;
    }
}
