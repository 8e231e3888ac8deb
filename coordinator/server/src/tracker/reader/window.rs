//! Which of the labelled issues a scan reads in full.
//!
//! It takes two requests or more to learn who has labelled an issue and what it is linked to. For
//! thousands of issues that would take minutes, and more than a forge allows in an hour. So only the
//! front of a long queue is read. No issue starts before it has been.

use std::collections::{BTreeSet, HashMap};

use agb_core::{KnownIssue, KnownIssues};
use agb_model::settings::Labels;
use agb_tracker::{Board, Issue, Site};

/// How many issues are read ahead, in each [`Line`].
const SIZE: usize = 100;

/// The issues that take turns to be read.
#[derive(Clone, Copy)]
enum Line {
    /// A run would build them if they were read.
    Wanted,
    /// No run has them yet.
    New,
    /// The list alone shows that they wait for an issue that has no pull request.
    Blocked,
}

pub(super) struct Window {
    taken: [usize; 3],
    blocked: BTreeSet<u64>,
    has_backlog: bool,
}

impl Window {
    /// Sorts `issues` into the order of dispatch, as far as their list tells it. It returns `None` if
    /// they are so few that all are to be read.
    pub(super) fn over(
        issues: &mut [&Issue],
        site: &Site,
        labels: &Labels,
        known_issues: &KnownIssues,
    ) -> Option<Self> {
        if issues.len() <= SIZE {
            return None;
        }
        let mut board = Board::new(site.clone());
        issues.iter().for_each(|issue| board.add_unread((*issue).clone()));
        let placed = board.frontier(labels, false);
        let ranks: HashMap<_, _> =
            placed.iter().map(|entry| (entry.issue.number, entry.rank)).collect();
        issues.sort_by_key(|issue| ranks[&issue.number]);

        let has_pull =
            |number| known_issues.issues.get(&number).is_some_and(|known| known.pull.is_some());
        let blocked = placed
            .iter()
            .filter(|entry| entry.open_blockers.iter().any(|blocker| !has_pull(blocker.number)));
        let blocked = blocked.map(|entry| entry.issue.number).collect();
        Some(Self { taken: [0; 3], blocked, has_backlog: false })
    }

    /// Says whether to read the next issue. One that has been read before is kept up to date.
    pub(super) fn admits(&mut self, number: u64, known: &KnownIssue) -> bool {
        let line = self.line_of(number, known);
        let is_admitted =
            known.approval.is_some() || known.pull.is_some() || self.taken[line as usize] < SIZE;
        self.has_backlog |= !is_admitted && matches!(line, Line::Wanted);
        is_admitted
    }

    /// Counts an issue that has been read, and that its label allows to be built. One that is under way
    /// or held up takes no place from an issue that could start.
    pub(super) fn count(&mut self, number: u64, known: &KnownIssue) {
        let line = self.line_of(number, known);
        if !matches!(line, Line::Wanted) || known.is_startable || known.approval.is_none() {
            self.taken[line as usize] += 1;
        }
    }

    /// Whether it has turned away an issue that a run would build.
    pub(super) fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    fn line_of(&self, number: u64, known: &KnownIssue) -> Line {
        match () {
            () if self.blocked.contains(&number) => Line::Blocked,
            () if known.is_wanted => Line::Wanted,
            () => Line::New,
        }
    }
}
