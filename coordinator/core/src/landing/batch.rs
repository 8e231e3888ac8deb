//! Candidates that land together, each a commit on top of the last, so that one check does for all.
//!
//! If the top fails, the batch is bisected. The part below the first failing candidate lands. That
//! candidate is only a suspect: it gets a landing to itself, which tells a failure from a flake.

use agb_model::{Commit, RunId, TicketId};
use serde::{Deserialize, Serialize};

use super::audit::CUT_SHORT;
use super::{Composition, Landing};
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
pub(crate) struct Batch {
    /// Those on top of the landing's lead, lowest first.
    pub(crate) riders: Vec<Entrant>,
    /// The lead's commit and then each rider's, once they are composed.
    layers: Vec<Composition>,
    /// How many layers from the bottom have passed together.
    passed: usize,
    /// The fewest that have failed together.
    failed: Option<usize>,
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

    /// The layer whose verdict is needed next, unless it is known how many can land.
    pub(super) fn next_to_check(&self) -> Option<&Composition> {
        let height = self.failed.map_or(self.layers.len(), |failed| failed.midpoint(self.passed));
        (height > self.passed).then(|| &self.layers[height - 1])
    }

    /// How many candidates `commit` holds.
    pub(super) fn height_of(&self, commit: &Commit) -> usize {
        self.layers.iter().position(|it| it.commit == *commit).map_or(0, |index| index + 1)
    }

    pub(super) fn take_verdict(&mut self, layer: &Composition, has_passed: bool) {
        let height = self.height_of(&layer.commit);
        if has_passed {
            self.passed = height;
        } else {
            self.failed = Some(height);
        }
    }

    /// Keeps what has passed, and returns the rider with which it began to fail.
    pub(super) fn cut(&mut self) -> Option<Entrant> {
        self.layers.truncate(self.passed);
        self.riders.split_off(self.passed - 1).into_iter().next()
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
    pub(super) fn merge_next(&mut self, mut landing: Landing, merged: Composition) {
        let spec = &self.runs[&landing.run].spec;
        // The gates may have changed since.
        let goes_on = self.has_passed(&landing.batch.whole().tree, spec);
        let onto = merged.commit.clone();
        if landing.batch.riders.is_empty() || self.has_passed(&merged.tree, spec) {
            self.meta.unproven.remove(&landing.repo);
        } else {
            self.owe_audit(&landing.repo, landing.debt(merged, CUT_SHORT));
        }
        if goes_on && !landing.batch.riders.is_empty() && self.is_running(&landing.run) {
            landing.batch.layers.remove(0);
            let (lead, bottom) = (landing.batch.riders.remove(0), landing.batch.bottom());
            self.deliver(Landing { lead, restarts: 0, ..landing }, Composition { onto, ..bottom });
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
