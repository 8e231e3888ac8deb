//! Checking after the fact a tip that a forge has given its base, and whose tree no check has seen.
//! The debt is stored until there is a verdict, so neither a stop nor a crash forgives it.

use agb_model::{Commit, RepoId};
use serde::{Deserialize, Serialize};

use super::{Batch, Composition, Entrant, Landing, Purpose, Step};
use crate::{Core, Ticket};

pub(super) const CUT_SHORT: &str = "the rest of its batch did not follow";

/// A repository's latest merge.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unproven {
    entrant: Entrant,
    /// It is `onto` the last tip that owed no audit, since only that one's failures are an excuse.
    merged: Composition,
    why: String,
}

impl Landing {
    pub(super) fn debt(&self, merged: Composition, why: &str) -> Unproven {
        Unproven { entrant: self.lead.clone(), merged, why: why.to_owned() }
    }
}

impl Core {
    pub(crate) fn owe_audit(&mut self, repo: &RepoId, mut debt: Unproven) {
        if let Some(earlier) = self.meta.unproven.remove(repo) {
            debt.merged.onto = earlier.merged.onto;
        }
        self.meta.unproven.insert(repo.clone(), debt);
    }

    /// The forge is about to be asked for `merged`. Only a scan may ever tell whether it was made.
    pub(super) fn foresee_audit(&mut self, landing: &Landing, merged: &Composition) {
        let debt = (!self.has_passed(&merged.tree, &self.runs[&landing.run].spec))
            .then(|| landing.debt(merged.clone(), CUT_SHORT));
        self.edit_proposal(&landing.lead.ticket, |proposal| proposal.unanswered = debt);
    }

    pub(crate) fn may_owe_audit(&self, ticket: &Ticket) -> bool {
        ticket.tracking.proposal.unanswered.is_some()
            || self.meta.unproven.values().any(|debt| debt.entrant.ticket == ticket.id)
    }

    /// The commit whose failures excuse a landing's. A merge settles the debt of the tip below it,
    /// so that tip excuses nothing.
    pub(super) fn proven_base(&self, landing: &Landing) -> Commit {
        match self.meta.unproven.get(&landing.repo) {
            Some(debt) if landing.purpose == Purpose::Merge => debt.merged.onto.clone(),
            _ => landing.batch.bottom().onto,
        }
    }

    /// This comes before anything else that could land.
    pub(crate) fn begin_audits(&mut self) {
        for (repo, Unproven { entrant, merged, why }) in self.meta.unproven.clone() {
            let id = &entrant.ticket.clone();
            let Some(ticket) = self.tickets.get(id).filter(|ticket| ticket.has_merged()) else {
                if self.landings.get(&repo).is_none() {
                    self.meta.unproven.remove(&repo);
                    self.output.alarms.push(format!("the merge of {id} was never checked: {why}"));
                }
                continue;
            };
            let is_free = |run: &&_| self.is_running(run) && self.can_begin_landing(run, id);
            let Some(run) = ticket.runs.keys().find(is_free).cloned() else { continue };
            self.note(id, format!("{why}; checking the base as it is"));
            let step = Step::Checking { composition: merged.clone(), task: None };
            let batch = Batch::default().composed(merged, Vec::new());
            self.check_next(Landing::new(&self.runs[&run], entrant, batch, Purpose::Audit, step));
        }
    }
}
