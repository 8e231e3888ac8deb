//! Checking after the fact a tip that a forge has given its base, and whose tree no check has seen.
//! The debt is stored until there is a verdict, so neither a stop nor a crash forgives it.

use agb_model::{Commit, RepoId};
use serde::{Deserialize, Serialize};

use super::{Batch, Composition, Entrant, Landing, Purpose, Step};
use crate::{Core, Ticket};

/// A repository's latest merge.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unproven {
    entrant: Entrant,
    /// It is `onto` the last tip that owed no audit, since only that one's failures are an excuse.
    merged: Composition,
    why: String,
}

impl Unproven {
    pub(super) fn last_proven_tip(&self) -> &Commit {
        &self.merged.onto
    }
}

impl Landing {
    pub(super) fn debt(&self, merged: Composition, why: &str) -> Unproven {
        Unproven { entrant: self.lead.clone(), merged, why: why.to_owned() }
    }
}

impl Core {
    pub(super) fn owe_audit(&mut self, repo: &RepoId, mut debt: Unproven) {
        if let Some(earlier) = self.meta.unproven.remove(repo) {
            debt.merged.onto = earlier.merged.onto;
        }
        self.meta.unproven.insert(repo.clone(), debt);
    }

    pub(crate) fn may_owe_audit(&self, ticket: &Ticket) -> bool {
        self.meta.unproven.values().any(|debt| debt.entrant.ticket == ticket.id)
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
            let step = Step::Checking {};
            let batch = Batch::default().composed(merged, Vec::new());
            self.proceed(Landing::new(&self.runs[&run], entrant, batch, Purpose::Audit, step));
        }
    }
}
