//! Candidates that land together, each a commit on top of the last.
//!
//! A checkout's base moves once, to the top, so one check does for all. If the top fails, the batch
//! is bisected. A forge merges one pull request at a time, and people deploy from each tip. So there
//! every layer is checked, side by side, and merges once it and those below it have passed. This is
//! the speculative execution of Zuul's gate: <https://zuul-ci.org/docs/zuul/latest/gating.html>.
//!
//! Either way, the part below the first failing candidate lands. That candidate is only a suspect:
//! it gets a landing to itself, which tells a failure from a flake.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{Commit, RunId, TaskId, TicketId};
use serde::{Deserialize, Serialize};

use super::{Composition, Landing, Step};
use crate::{Core, Delivery};

/// A change that is ready to land.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entrant {
    pub(crate) ticket: TicketId,
    pub(crate) candidate: Commit,
    /// Of the pull request that it is about, unless it is to be published.
    pub(crate) head: Option<Commit>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Batch {
    /// Those on top of the landing's lead, lowest first.
    pub(crate) riders: Vec<Entrant>,
    /// The lead's commit and then each rider's, once they are composed.
    layers: Vec<Composition>,
    /// The checks that agents have, by the layer that each is of.
    pub(crate) tasks: BTreeMap<Commit, TaskId>,
    /// The layers that have passed.
    proven: BTreeSet<Commit>,
    /// The height of the lowest layer that has failed.
    failed: Option<usize>,
    /// The commit that the forge made of the layer that it merged last.
    merged_as: Option<Commit>,
}

impl Batch {
    pub(super) fn of(riders: Vec<Entrant>) -> Self {
        Self { riders, ..Self::default() }
    }

    /// `above` has one for each rider. A rider with none does not fit here, and waits for its turn.
    pub(super) fn composed(self, bottom: Composition, above: Vec<Option<Composition>>) -> Self {
        let fitting = self.riders.into_iter().zip(above).filter_map(|(it, on)| Some((it, on?)));
        let (riders, above): (_, Vec<_>) = fitting.unzip();
        Self { layers: [bottom].into_iter().chain(above).collect(), ..Self::of(riders) }
    }

    /// Whether `commit` holds more than the lead's change.
    pub(super) fn is_raised(&self, commit: &Commit) -> bool {
        self.height_of(commit) > 1
    }

    /// How many candidates `commit` holds.
    pub(super) fn height_of(&self, commit: &Commit) -> usize {
        self.layers.iter().position(|it| it.commit == *commit).map_or(0, |index| index + 1)
    }

    pub(super) fn layer_below(&self, commit: &Commit) -> Option<&Composition> {
        self.layers.get(self.height_of(commit).checked_sub(2)?)
    }

    /// The layer whose verdict is needed next, unless it is known how many can land in one move.
    pub(super) fn next_in_bisection(&self) -> Option<&Composition> {
        let passed = self.proven.iter().map(|commit| self.height_of(commit)).max().unwrap_or(0);
        let height = self.failed.map_or(self.layers.len(), |failed| failed.midpoint(passed));
        (height > passed).then(|| &self.layers[height - 1])
    }

    /// Every layer that has no verdict, and none that has failed below it.
    pub(super) fn unproven_layers(&self) -> impl Iterator<Item = &Composition> {
        let hopeful = self.layers.iter().take(self.failed.map_or(usize::MAX, |failed| failed - 1));
        hopeful.filter(|layer| !self.proven.contains(&layer.commit))
    }

    /// Forgets a check that has ended, and returns its layer.
    pub(super) fn end_task(&mut self, task: TaskId) -> Option<Composition> {
        let layer =
            self.layers.iter().find(|layer| self.tasks.get(&layer.commit) == Some(&task))?;
        self.tasks.remove(&layer.commit);
        Some(layer.clone())
    }

    pub(super) fn take_verdict(&mut self, commit: &Commit, has_passed: bool) {
        if has_passed {
            self.proven.insert(commit.clone());
        } else {
            let height = self.height_of(commit);
            self.failed = Some(height);
            self.drop_tasks_above(height);
        }
    }

    /// Keeps what has passed, and returns the rider with which it began to fail.
    pub(super) fn cut(&mut self) -> Option<Entrant> {
        let sound = self.failed? - 1;
        let suspect = self.riders.get(sound - 1).cloned();
        self.truncate(sound);
        suspect
    }

    /// Keeps the lowest `height` candidates, none of which has failed.
    pub(super) fn truncate(&mut self, height: usize) {
        self.drop_tasks_above(height);
        self.layers.truncate(height);
        self.riders.truncate(height - 1);
        self.failed = None;
    }

    fn drop_tasks_above(&mut self, height: usize) {
        for layer in self.layers.iter().skip(height) {
            self.tasks.remove(&layer.commit);
        }
    }

    /// The lowest layer if it has passed, on the tip that the forge's base must have by now.
    pub(super) fn next_to_merge(&self) -> Option<Composition> {
        let bottom = Some(self.bottom()).filter(|layer| self.proven.contains(&layer.commit))?;
        Some(Composition { onto: self.merged_as.clone().unwrap_or(bottom.onto), ..bottom })
    }

    /// Takes out the lowest layer, which the forge has merged as `commit`, and returns the new lead.
    fn shift(&mut self, commit: Commit) -> Option<Entrant> {
        if self.riders.is_empty() {
            return None;
        }
        self.layers.remove(0);
        self.failed = self.failed.map(|failed| failed - 1);
        self.merged_as = Some(commit);
        Some(self.riders.remove(0))
    }

    pub(super) fn bottom(&self) -> Composition {
        self.layers[0].clone()
    }

    /// All layers as one move of the base.
    pub(super) fn whole(&self) -> Composition {
        Composition { onto: self.bottom().onto, ..self.layers[self.layers.len() - 1].clone() }
    }
}

impl Landing {
    /// The lead, and then the riders.
    pub(crate) fn entrants(&self) -> impl Iterator<Item = &Entrant> {
        [&self.lead].into_iter().chain(&self.batch.riders)
    }

    pub(crate) fn entrant(&self, ticket: &TicketId) -> Option<&Entrant> {
        self.entrants().find(|entrant| entrant.ticket == *ticket)
    }
}

impl Core {
    pub(crate) fn landing_of(&self, ticket: &TicketId) -> Option<&Landing> {
        self.landings.iter().find(|landing| landing.entrant(ticket).is_some())
    }

    /// Those of `others` that may go on top of `lead`.
    pub(super) fn riders_for(
        &self,
        run: &RunId,
        lead: &Entrant,
        others: impl Iterator<Item = Entrant>,
    ) -> Vec<Entrant> {
        let is_suspect =
            |it: &Entrant| self.tickets[&it.ticket].suspect.as_ref() == Some(&it.candidate);
        let room = if is_suspect(lead) { 0 } else { self.runs[run].spec.policy.max_batch - 1 };
        let others = others.filter(|it| it.ticket != lead.ticket && !is_suspect(it));
        others.filter(|it| !self.is_leased(&it.ticket)).take(room as usize).collect()
    }

    pub(super) fn suspect(&mut self, Entrant { ticket, candidate, .. }: Entrant) {
        self.tickets.edit(&ticket, |it| it.suspect = Some(candidate));
        let why = "its batch fails with it and passes without it, so it is tried alone";
        self.note(&ticket, why.to_owned());
    }

    /// A checkout's base has moved to the top of the batch.
    pub(super) fn take_whole_batch(&mut self, landing: &Landing) {
        for (entrant, layer) in landing.entrants().zip(&landing.batch.layers) {
            let commit = layer.commit.clone();
            self.take_delivery(landing, &entrant.ticket, Delivery::Merged { commit });
        }
    }

    /// A forge merges one pull request at a time. It has merged the lead, as `merged`.
    pub(super) fn merge_next(&mut self, mut landing: Landing, merged: Commit) {
        self.meta.unproven.remove(&landing.repo);
        if self.is_running(&landing.run)
            && let Some(lead) = landing.batch.shift(merged)
        {
            self.proceed(Landing { lead, restarts: 0, step: Step::Checking {}, ..landing });
        }
    }

    /// Whether the forge would stop a batch after its lead: it has a merge queue of its own, or
    /// wants each branch to be up to date.
    pub(super) fn merges_singly(&self, run: &RunId, lead: &TicketId) -> bool {
        self.runs[run].needs_current_branches || self.tickets[lead].tracking.proposal.has_queue()
    }

    /// A rider's own log and history would say nothing of its check.
    pub(super) fn note_riders(&mut self, landing: &Landing) {
        let lead = landing.lead.ticket.short();
        for rider in &landing.batch.riders {
            self.note(&rider.ticket, format!("is checked in a batch, in the log of {lead}"));
        }
    }
}
