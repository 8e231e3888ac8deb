//! Candidates that land together, each a commit on top of the last. Such a commit is a layer.
//!
//! A checkout's base moves once, to the top, so one check does for all. If the top fails, the batch
//! is bisected. A forge merges one pull request at a time, and people deploy from each tip. So there
//! every layer is checked, side by side, and merges once it and those below it have passed. This is
//! the speculative execution of Zuul's gate: <https://zuul-ci.org/docs/zuul/latest/gating.html>.
//!
//! Either way, the part below the first failing candidate lands. That candidate is only a suspect:
//! it gets a landing to itself, which tells a failure from a flake.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{Commit, TaskId, TicketId, Tree};
use serde::{Deserialize, Serialize};

use crate::mutant::Mutant;
use crate::work::Lower;

/// A change that is ready to land.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct QueueEntry {
    pub(crate) ticket: TicketId,
    pub(crate) candidate: Commit,
    /// The head of its open pull request. This is `None` for a builder's new work.
    pub(super) head: Option<Commit>,
}

/// A candidate, replayed on the base or on the pull requests that it rests on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Composition {
    pub onto: Commit,
    pub commit: Commit,
    pub tree: Tree,
    /// The open pull requests whose work is in `onto`, lowest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lowers: Vec<Lower>,
}

impl Composition {
    pub(super) fn lower_tickets(&self) -> Vec<TicketId> {
        self.lowers.iter().map(|lower| lower.ticket.clone()).collect()
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Batch {
    /// The entries on top of the landing's lead, lowest first.
    riders: Vec<QueueEntry>,
    /// The lead's layer and then each rider's, once they are composed.
    layers: Vec<Composition>,
    /// The checks that agents have, by the commit of each one's layer.
    tasks: BTreeMap<Commit, TaskId>,
    /// The layers that have passed.
    proven: BTreeSet<Commit>,
    /// The height of the lowest layer that has failed.
    failed: Option<usize>,
    /// The commit that the forge made of the layer that it merged last.
    merged_as: Option<Commit>,
}

impl Batch {
    pub(super) fn of(riders: Vec<QueueEntry>) -> Self {
        Self { riders, ..Self::default() }
    }

    /// `above` has an item for each rider. A rider with `None` does not fit, and waits its turn.
    pub(super) fn composed(self, bottom: Composition, above: Vec<Option<Composition>>) -> Self {
        let fitting =
            self.riders.into_iter().zip(above).filter_map(|(rider, layer)| Some((rider, layer?)));
        let (riders, above): (_, Vec<_>) = fitting.unzip();
        Self { layers: [bottom].into_iter().chain(above).collect(), ..Self::of(riders) }
    }

    pub(crate) fn riders(&self) -> &[QueueEntry] {
        &self.riders
    }

    pub(super) fn layers(&self) -> &[Composition] {
        &self.layers
    }

    pub(crate) fn tasks(&self) -> &BTreeMap<Commit, TaskId> {
        &self.tasks
    }

    /// Whether `commit` holds more than the lead's change.
    pub(super) fn has_riders_in(&self, commit: &Commit) -> bool {
        self.height_of(commit) > 1
    }

    /// How many candidates `commit` holds.
    pub(super) fn height_of(&self, commit: &Commit) -> usize {
        self.layers.iter().position(|layer| layer.commit == *commit).map_or(0, |index| index + 1)
    }

    pub(super) fn layer_below(&self, commit: &Commit) -> Option<&Composition> {
        self.layers.get(self.height_of(commit).checked_sub(2)?)
    }

    pub(super) fn layer_checked_by(&self, task: TaskId) -> Option<&Composition> {
        self.layers.iter().find(|layer| self.tasks.get(&layer.commit) == Some(&task))
    }

    /// The layer whose verdict is needed next, unless it is known how many can land in one move.
    pub(super) fn next_in_bisection(&self) -> Option<&Composition> {
        let passed = self.proven.iter().map(|commit| self.height_of(commit)).max().unwrap_or(0);
        let height = self.failed.map_or(self.layers.len(), |failed| failed.midpoint(passed));
        (height > passed).then(|| &self.layers[height - 1])
    }

    pub(super) fn is_proven(&self, commit: &Commit) -> bool {
        self.proven.contains(commit)
    }

    /// Every layer that has no verdict, and no failed layer below it.
    pub(super) fn unproven_layers(&self) -> impl Iterator<Item = &Composition> {
        let below_failure =
            self.layers.iter().take(self.failed.map_or(usize::MAX, |failed| failed - 1));
        below_failure.filter(|layer| !self.is_proven(&layer.commit))
    }

    /// The lowest layer if it has passed, on the tip that the forge's base must have by now.
    pub(super) fn next_to_merge(&self) -> Option<Composition> {
        let bottom = self.bottom();
        let has_passed = self.is_proven(&bottom.commit)
            || (Mutant::MergeOnAnotherVerdict.is_active() && !self.proven.is_empty());
        has_passed
            .then(|| Composition { onto: self.merged_as.clone().unwrap_or(bottom.onto), ..bottom })
    }

    pub(super) fn bottom(&self) -> Composition {
        self.layers[0].clone()
    }

    /// All layers as one move of the base.
    pub(super) fn whole(&self) -> Composition {
        Composition { onto: self.bottom().onto, ..self.layers[self.layers.len() - 1].clone() }
    }

    pub(super) fn start_check(&mut self, commit: Commit, task: TaskId) {
        self.tasks.insert(commit, task);
    }

    pub(super) fn end_check(&mut self, commit: &Commit) {
        self.tasks.remove(commit);
    }

    pub(super) fn record_verdict(&mut self, commit: &Commit, has_passed: bool) {
        if has_passed {
            self.proven.insert(commit.clone());
        } else {
            let height = self.height_of(commit);
            self.failed = Some(height);
            self.drop_tasks_above(height);
        }
    }

    /// Keeps what has passed, and returns the rider with which the batch began to fail.
    pub(super) fn cut_at_failure(&mut self) -> Option<QueueEntry> {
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

    /// Takes out the lowest layer, which the forge has merged as `commit`, and returns the new lead.
    pub(super) fn shift(&mut self, commit: Commit) -> Option<QueueEntry> {
        if self.riders.is_empty() {
            return None;
        }
        self.layers.remove(0);
        self.failed = self.failed.map(|failed| failed - 1);
        self.merged_as = Some(commit);
        Some(self.riders.remove(0))
    }

    fn drop_tasks_above(&mut self, height: usize) {
        for layer in self.layers.iter().skip(height) {
            self.tasks.remove(&layer.commit);
        }
    }
}
