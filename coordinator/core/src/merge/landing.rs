//! One landing: a batch on its way to the base or to a pull request, and the step that it is at.

use agb_model::{Commit, RepoId, RunId, TaskId, TicketId};
use serde::{Deserialize, Serialize};

use super::batch::{Batch, QueueEntry};
use super::{Composition, EffectId};
use crate::explain::Wait;
use crate::table::Row;
use crate::work::Run;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Landing {
    pub(super) repo: RepoId,
    pub(crate) run: RunId,
    /// The lowest entry of its batch. Its effects are in this ticket's name.
    pub(crate) lead: QueueEntry,
    pub(crate) batch: Batch,
    pub(crate) purpose: Purpose,
    pub(crate) step: Step,
    /// Other places for its lead, with more pull requests below it, to try in turn if it fails.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) fallbacks: Vec<Composition>,
    /// How often it has started over, or has lost its check.
    pub(super) restarts: u32,
    /// Why no agent has been given its next check.
    #[serde(skip)]
    pub(crate) wait: Option<Wait>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Purpose {
    /// A builder's candidate goes onto the base, or into a pull request.
    Publish,
    /// An open pull request is pushed anew, on the current base or on what it rests on.
    Rebase,
    Merge,
    /// What a forge has made of a merge is checked after the fact.
    Audit,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    Composing(EffectId),
    /// Its batch has the checks. The braces keep the shape in which this step is stored.
    Checking {},
    Delivering(EffectId),
}

/// A merge that gave the base a tree which no check has seen. It is stored until an audit has
/// given a verdict, so that neither a stop nor a crash lets it go unchecked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct UnprovenMerge {
    #[serde(rename = "entrant")]
    pub(super) entry: QueueEntry,
    /// Its `onto` is the last tip that was checked. Only that tip's failures may excuse this one's.
    pub(super) merged: Composition,
    pub(super) why: String,
}

impl Landing {
    pub(super) fn new(
        run: &Run,
        lead: QueueEntry,
        batch: Batch,
        purpose: Purpose,
        step: Step,
    ) -> Self {
        Self {
            repo: run.repo.clone(),
            run: run.id.clone(),
            lead,
            batch,
            purpose,
            step,
            fallbacks: Vec::new(),
            restarts: 0,
            wait: None,
        }
    }

    /// The effect whose result it waits for.
    pub(crate) fn effect(&self) -> Option<EffectId> {
        match self.step {
            Step::Composing(effect) | Step::Delivering(effect) => Some(effect),
            Step::Checking {} => None,
        }
    }

    /// The lead, and then the riders.
    pub(crate) fn entries(&self) -> impl Iterator<Item = &QueueEntry> {
        [&self.lead].into_iter().chain(self.batch.riders())
    }

    pub(crate) fn entry(&self, ticket: &TicketId) -> Option<&QueueEntry> {
        self.entries().find(|entry| entry.ticket == *ticket)
    }

    /// The layers whose verdicts are needed now, lowest first.
    pub(super) fn undecided(&self) -> Vec<&Composition> {
        match self.purpose {
            Purpose::Merge => self.batch.unproven_layers().collect(),
            _ => self.batch.next_in_bisection().into_iter().collect(),
        }
    }

    /// The undecided layers that no agent is checking.
    pub(crate) fn layers_to_check(&self) -> impl Iterator<Item = &Composition> {
        self.undecided().into_iter().filter(|layer| !self.batch.tasks().contains_key(&layer.commit))
    }

    /// The ticket in whose name `commit` is checked. A ticket has one lease at a time, so each of
    /// the checks that run side by side is in the name of its own pull request.
    pub(crate) fn ticket_for_check(&self, commit: &Commit) -> &TicketId {
        let top = self.entries().take(self.batch.height_of(commit)).last();
        &top.filter(|_| self.purpose == Purpose::Merge).unwrap_or(&self.lead).ticket
    }

    /// The check that says most about `ticket`: its own, or else any that is running.
    pub(crate) fn check_of(&self, ticket: &TicketId) -> Option<TaskId> {
        let tasks = self.batch.tasks();
        let own = tasks.iter().find(|(commit, _)| self.ticket_for_check(commit) == ticket);
        own.or(tasks.first_key_value()).map(|(_, task)| *task)
    }

    /// Whether it can get no further until an agent takes a check.
    pub(crate) fn awaits_agent(&self) -> bool {
        self.effect().is_none() && self.batch.tasks().is_empty()
    }

    pub(crate) fn awaits_check(&self, task: TaskId) -> bool {
        self.batch.tasks().values().any(|own| *own == task)
    }
}

impl Row for Landing {
    type Id = RepoId;
    const KIND: &'static str = "landing";

    fn id(&self) -> RepoId {
        self.repo.clone()
    }
}
