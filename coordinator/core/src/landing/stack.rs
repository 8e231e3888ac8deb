//! Candidates that land together, each a commit on top of the last, so that one check does for all.
//!
//! If the top fails, the stack is bisected. The part below the first failing candidate lands. That
//! candidate is only a suspect: it gets a landing to itself, which tells a failure from a flake.

use agb_model::{Commit, RunId, TicketId};
use serde::{Deserialize, Serialize};

use super::{Composition, Landing, Purpose};
use crate::{Core, Delivery};

/// A change that is ready to land.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entrant {
    pub(crate) ticket: TicketId,
    pub(crate) candidate: Commit,
    /// Of the pull request that it is about, unless it is to be published.
    pub(crate) head: Option<Commit>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Stack {
    /// Those on top of the landing's lead, lowest first.
    pub(crate) riders: Vec<Entrant>,
    /// The lead's commit and then each rider's, once they are composed.
    layers: Vec<Composition>,
    /// How many layers from the bottom have passed together.
    passed: usize,
    /// The fewest that have failed together.
    failed: Option<usize>,
}

impl Stack {
    pub(super) fn of(riders: Vec<Entrant>) -> Self {
        Self { riders, ..Self::default() }
    }

    /// `above` has one for each rider. A rider with none does not fit here, and waits for its turn.
    pub(super) fn composed(self, bottom: Composition, above: Vec<Option<Composition>>) -> Self {
        let fitting = self.riders.into_iter().zip(above).filter_map(|(it, on)| Some((it, on?)));
        let (riders, above): (_, Vec<_>) = fitting.unzip();
        Self { layers: [bottom].into_iter().chain(above).collect(), ..Self::of(riders) }
    }

    /// Whether `layer` holds more than the lead's change.
    pub(super) fn is_raised(&self, layer: &Composition) -> bool {
        self.layers[0] != *layer
    }

    /// The layer whose verdict is needed next, unless it is known how many can land.
    pub(super) fn next_to_check(&self) -> Option<&Composition> {
        let height = self.failed.map_or(self.layers.len(), |failed| failed.midpoint(self.passed));
        (height > self.passed).then(|| &self.layers[height - 1])
    }

    pub(super) fn take_verdict(&mut self, layer: &Composition, has_passed: bool) {
        let height = self.layers.iter().position(|it| it == layer).map_or(0, |index| index + 1);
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
        [&self.lead].into_iter().chain(&self.stack.riders)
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

    pub(super) fn suspect(&mut self, Entrant { ticket, candidate, .. }: Entrant, why: &str) {
        self.tickets.edit(&ticket, |it| it.suspect = Some(candidate));
        self.note(&ticket, format!("{why}, so it lands by itself"));
    }

    /// A checkout's base has moved to the top of the stack.
    pub(super) fn take_whole_stack(&mut self, landing: &Landing) {
        for (entrant, layer) in landing.entrants().zip(&landing.stack.layers) {
            let commit = layer.commit.clone();
            self.take_delivery(landing, &entrant.ticket, Delivery::Merged { commit });
        }
    }

    /// A forge merges one pull request at a time. It has merged the lead, as `merged`.
    pub(super) fn merge_next(&mut self, mut landing: Landing, merged: Composition) {
        let is_proven = landing.stack.riders.is_empty()
            || self.has_passed(&merged.tree, &self.runs[&landing.run].spec);
        let onto = merged.commit.clone();
        self.owe_audit(&landing.run, (!is_proven).then(|| (landing.lead.clone(), merged)));
        if !landing.stack.riders.is_empty() && self.is_running(&landing.run) {
            landing.stack.layers.remove(0);
            let (lead, bottom) = (landing.stack.riders.remove(0), landing.stack.bottom());
            self.deliver(Landing { lead, restarts: 0, ..landing }, Composition { onto, ..bottom });
        }
    }

    pub(super) fn owe_audit(&mut self, run: &RunId, merge: Option<(Entrant, Composition)>) {
        if (merge.is_some() || self.runs[run].unproven.is_some())
            && let Some(run) = self.runs.get_mut(run)
        {
            run.unproven = merge;
        }
    }

    /// Checks a base that was left inside a stack, before anything else lands on it.
    pub(crate) fn begin_audits(&mut self) {
        for run in self.running_runs() {
            let Some((lead, merged)) = self.runs[&run].unproven.clone() else { continue };
            if !self.can_begin_landing(&run, &lead.ticket) {
                continue;
            }
            self.owe_audit(&run, None);
            if self.tickets.get(&lead.ticket).is_some_and(|ticket| ticket.has_merged()) {
                let why = "the rest of its batch did not follow; checking the base as it is";
                self.note(&lead.ticket, why.to_owned());
                self.audit(&run, lead, merged);
            }
        }
    }

    pub(super) fn audit(&mut self, run: &RunId, lead: Entrant, merged: Composition) {
        let step = super::Step::Checking { composition: merged.clone(), task: None };
        let stack = Stack::default().composed(merged, Vec::new());
        self.check_next(Landing::new(&self.runs[run], lead, stack, Purpose::Audit, step));
    }
}
