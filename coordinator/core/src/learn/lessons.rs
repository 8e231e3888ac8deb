//! A project's lessons. They are kept few, since a model does worse for being told much.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use agb_model::{Advice, Intent, Remark, RepoId, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::explain::{LessonSource, Refusal};
use crate::table::{Changes, Row, Table};

const MAX_PER_REPO: usize = 50;
const MAX_PER_ROUND: usize = 3;
/// A lesson lapses when no ticket has been given it for this long.
const UNUSED_LIFETIME: Duration = Duration::from_hours(60 * 24);
/// A lesson is lasting once this many tickets have been given it.
const LASTING_USES: u32 = 3;

#[derive(Clone)]
pub(crate) struct Lessons {
    table: Table<Lesson>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lesson {
    pub id: String,
    pub repo: RepoId,
    /// The repository as people know it: a project's name, or a checkout's path.
    pub repo_name: String,
    pub advice: Advice,
    pub source: LessonSource,
    pub learnt_at: Timestamp,
    /// How many tickets have been given it.
    pub uses: u32,
    used_at: Timestamp,
    /// The last few of those tickets, so that a further attempt is no further use.
    users: Vec<TicketId>,
}

impl Lesson {
    pub fn new(
        repo: RepoId,
        repo_name: String,
        advice: Advice,
        source: LessonSource,
        now: Timestamp,
    ) -> Self {
        Self {
            id: advice.id_in(repo.as_str()),
            repo,
            repo_name,
            advice,
            source,
            learnt_at: now,
            uses: 0,
            used_at: now,
            users: Vec::new(),
        }
    }

    pub fn lapses_at(&self) -> Timestamp {
        self.used_at + UNUSED_LIFETIME
    }

    /// Whether it has earned a place in the project's own guide.
    pub fn is_lasting(&self) -> bool {
        self.source == LessonSource::Owner || self.uses >= LASTING_USES
    }

    /// A lesson about some files goes before one about all, a person's before a failure's, and the
    /// newer before the older.
    fn rank(&self) -> impl Ord + use<> {
        let is_from_failure = matches!(self.source, LessonSource::FailedRound { .. });
        (self.advice.files.is_empty(), is_from_failure, Reverse(self.learnt_at))
    }
}

impl Lessons {
    pub(super) fn restore(table: Table<Lesson>) -> Self {
        Self { table }
    }

    pub(super) fn collect_changes<Record: From<Arc<Lesson>>>(
        &mut self,
        changes: &mut Changes<Record>,
    ) {
        self.table.collect_changes(changes);
    }

    /// The lessons that have not gone unused for too long, the weightiest first.
    pub(crate) fn current(&self, now: Timestamp) -> Vec<&Lesson> {
        let mut lessons: Vec<_> =
            self.table.iter().filter(|lesson| now < lesson.lapses_at()).collect();
        lessons.sort_by_key(|lesson| lesson.rank());
        lessons
    }

    /// Keeps a lesson. In a full project it takes the place of the one that has been unused the
    /// longest, but never of one that the owner has added.
    pub(crate) fn keep(&mut self, lesson: Lesson) -> Result<(), Refusal> {
        self.forget_unused(lesson.learnt_at);
        if let Some(known) = self.table.get_mut(&lesson.id) {
            known.used_at = lesson.used_at;
            if lesson.source == LessonSource::Owner {
                known.source = LessonSource::Owner;
            }
            return Ok(());
        }
        let others = || self.table.iter().filter(|other| other.repo == lesson.repo);
        if others().count() >= MAX_PER_REPO {
            let learnt = others().filter(|other| other.source != LessonSource::Owner);
            let stalest = learnt.min_by_key(|other| other.used_at).map(Row::id);
            self.table.remove(&stalest.ok_or(Refusal::TooManyLessons(MAX_PER_REPO))?);
        }
        self.table.insert(lesson);
        Ok(())
    }

    pub(crate) fn record_use(&mut self, id: &String, ticket: &TicketId, now: Timestamp) {
        let Some(lesson) = self.table.get_mut(id) else { return };
        lesson.used_at = now;
        if !lesson.users.contains(ticket) {
            lesson.uses += 1;
            lesson.users.insert(0, ticket.clone());
            lesson.users.truncate(LASTING_USES as usize);
        }
    }

    pub(crate) fn forget(&mut self, ids: &[String]) {
        self.table.remove_where(|lesson| ids.contains(&lesson.id));
    }

    /// The way in which a ticket came to pass is no example, if its work was not wanted.
    pub(crate) fn forget_failed_rounds_of(&mut self, ticket: &TicketId) {
        let source = LessonSource::FailedRound { ticket: ticket.clone() };
        self.table.remove_where(|lesson| lesson.source == source);
    }

    pub(crate) fn forget_unused(&mut self, now: Timestamp) {
        self.table.remove_where(|lesson| now >= lesson.lapses_at());
    }
}

/// Returns the advice in the `points` that a fix round has acted on, each with its author. A bot's
/// finding and a question give none. `files` are those of the pull request.
pub(crate) fn advice_in<'a>(
    points: &'a [Remark],
    files: &BTreeSet<String>,
) -> Vec<(&'a str, Advice)> {
    let is_correction = |point: &&Remark| match point.intent {
        Intent::Request => true,
        Intent::Comment => point.line.is_some(),
        Intent::Question | Intent::Finding => false,
    };
    let mut corrections: Vec<_> = points.iter().filter(is_correction).collect();
    corrections.sort_by_key(|point| point.line.is_none());
    let advice = corrections.into_iter().filter_map(|point| {
        let files = point.line.as_ref().map_or(files.clone(), |line| [line.path.clone()].into());
        Some((point.author.as_str(), Advice::said(&point.text, files)?))
    });
    advice.take(MAX_PER_ROUND).collect()
}

impl Row for Lesson {
    type Id = String;
    const KIND: &'static str = "lesson";

    fn id(&self) -> String {
        self.id.clone()
    }
}
