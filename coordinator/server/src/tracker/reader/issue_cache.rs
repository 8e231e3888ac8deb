//! A cache of what takes further requests to learn about an issue. An entry is kept for as long as
//! its issue stays the same.

use std::collections::BTreeMap;
use std::time::Duration;

use agb_tracker::{Comment, History, Issue, IssueEvent, Maintainers, Reference};
use tokio::time::Instant;

/// A forge's times are in whole seconds, so a second change may hide behind one just seen.
const SETTLE_TIME: Duration = Duration::from_secs(2);
/// Details are read again after this time, because people's rights change without the issue showing
/// it.
const MAX_AGE: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(crate) struct IssueCache {
    all: BTreeMap<Reference, CachedIssue>,
    /// The number of surveys that have run to their end.
    survey: u64,
}

pub(super) struct CachedIssue {
    issue: Issue,
    seen_at: Instant,
    refreshed_at: Instant,
    survey: u64,
    /// The issue's edits cannot be asked for conditionally, and do not change unless the issue
    /// does.
    pub(super) edits: Option<Vec<IssueEvent>>,
    pub(super) details: Details,
}

#[derive(Default)]
pub(super) struct Details {
    pub(super) links: Option<Vec<Reference>>,
    pub(super) history: Option<(History, Maintainers)>,
    /// Only the maintainers' comments are kept.
    pub(super) comments: Option<Vec<Comment>>,
}

impl IssueCache {
    /// Returns what is cached for an issue, after dropping whatever may be out of date.
    pub(super) fn entry(&mut self, at: &Reference, issue: &Issue) -> &mut CachedIssue {
        let now = Instant::now();
        let survey = self.survey;
        let new = || CachedIssue {
            issue: issue.clone(),
            seen_at: now,
            refreshed_at: now,
            survey,
            edits: None,
            details: Details::default(),
        };
        let cached = self.all.entry(at.clone()).or_insert_with(new);
        let was_early =
            cached.survey != survey && cached.refreshed_at < cached.seen_at + SETTLE_TIME;
        if cached.issue != *issue {
            *cached = new();
        } else if was_early || now > cached.refreshed_at + MAX_AGE {
            cached.details = Details::default();
            cached.refreshed_at = now;
        }
        cached.survey = survey;
        cached
    }

    /// Drops the entries that were not used by the survey that is now ending.
    pub(super) fn end_survey(&mut self) {
        self.all.retain(|_, cached| cached.survey == self.survey);
        self.survey += 1;
    }
}
