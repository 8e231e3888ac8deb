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
pub(crate) struct Dossiers {
    all: BTreeMap<Reference, Dossier>,
    /// Counts the surveys that have got to the end.
    survey: u64,
}

pub(super) struct Dossier {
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

impl Dossiers {
    pub(super) fn on(&mut self, at: &Reference, issue: &Issue) -> &mut Dossier {
        let (now, survey) = (Instant::now(), self.survey);
        let new = || {
            let (edits, notes) = Default::default();
            Dossier { issue: issue.clone(), seen_at: now, opened_at: now, survey, edits, notes }
        };
        let dossier = self.all.entry(at.clone()).or_insert_with(new);
        let was_early = dossier.survey != survey && dossier.opened_at < dossier.seen_at + SETTLING;
        if dossier.issue != *issue {
            *dossier = new();
        } else if was_early || now > dossier.opened_at + MAX_AGE {
            (dossier.notes, dossier.opened_at) = (Notes::default(), now);
        }
        dossier.survey = survey;
        dossier
    }

    /// Drops those that the survey now ending had no use for.
    pub(super) fn end_survey(&mut self) {
        self.all.retain(|_, dossier| dossier.survey == self.survey);
        self.survey += 1;
    }
}
