//! Keeping an open pull request fit to merge, and merging it.

use std::time::Duration;

use agb_model::{Cause, Commit, Failure, Merge, RepoId, RunId, TicketId};

use super::{MergeRefusal, Next, Proposal, PullSnapshot, RebuffKind};
use crate::blame::doubling;
use crate::landing::{Entrant, Purpose};
use crate::{Core, Mode, Ticket};

const FIRST_PAUSE: Duration = Duration::from_mins(1);
const MAX_PAUSE: Duration = Duration::from_hours(1);

impl Core {
    /// Takes each open pull request's next step, and drops a landing that is no longer that step.
    pub(crate) fn tend_pulls(&mut self) {
        let next = |ticket: &Ticket| {
            let run = self.tender_of(ticket).map(|run| run.id.clone());
            Some((ticket.id.clone(), run, self.next_for(ticket)?))
        };
        let steps: Vec<_> = self.tickets.proposals().filter_map(next).collect();
        let mergeable = steps.iter().filter(|(.., next)| *next == Next::Merge);
        let mergeable: Vec<_> = mergeable
            .filter_map(|(id, run, _)| Some((run.clone()?, self.entrant_for(id)?)))
            .collect();
        for (id, run, next) in steps {
            let purpose = match next {
                Next::Merge => Some(Purpose::Merge),
                Next::Rebase => Some(Purpose::Rebase),
                _ => None,
            };
            let wanted = purpose.and_then(|purpose| Some((purpose, self.entrant_for(&id)?)));
            if let Some(known) = self.landing_of(&id).and_then(|landing| landing.entrant(&id)) {
                let is_wanted = wanted.as_ref().is_some_and(|(_, it)| it.head == known.head);
                if is_wanted || !self.abandon_landing_of(&id) {
                    continue;
                }
            }
            let Some(run) = run.filter(|_| self.meta.mode == Mode::Active) else { continue };
            self.note_shadow(&id, &run);
            match wanted {
                Some((purpose, lead)) => {
                    let others = mergeable.iter().filter(|(own, _)| *own == run);
                    self.begin_pull_landing(&run, lead, purpose, others.map(|(_, it)| it.clone()));
                }
                None if next == Next::Mend => self.mend(&id, &run, None),
                None => {}
            }
        }
    }

    fn entrant_for(&self, id: &TicketId) -> Option<Entrant> {
        let PullSnapshot { head, change, .. } =
            self.tickets[id].tracking.proposal.sight.as_ref()?;
        Some(Entrant { ticket: id.clone(), candidate: change.clone(), head: Some(head.clone()) })
    }

    /// What it takes to merge a pull request as it was last seen.
    pub(crate) fn opinions_on(
        &self,
        id: &TicketId,
        head: Option<&Commit>,
    ) -> Option<(u64, String)> {
        let ticket = &self.tickets[id];
        let sight = ticket.tracking.proposal.sight.as_ref().filter(|it| Some(&it.head) == head)?;
        (self.next_for(ticket)? == Next::Merge).then(|| (sight.number, sight.opinions.clone()))
    }

    /// A pull request has failed to merge, or to be rebased. That is no strike.
    pub(crate) fn turn_down(&mut self, id: &TicketId, run: &RunId, failure: Failure) {
        let proposal = &self.tickets[id].tracking.proposal;
        let Some(sight) = &proposal.sight else { return };
        let (kind, reason) = match (failure.cause, proposal.reason_not_to_mend(sight)) {
            (Cause::Conflict | Cause::Stale | Cause::IntegrationFailed, None) => {
                return self.mend(id, run, Some(failure));
            }
            (Cause::Conflict | Cause::Stale | Cause::IntegrationFailed, Some(why)) => {
                (RebuffKind::Refused, format!("{failure}, but {why}"))
            }
            (Cause::BaseRed, _) => (RebuffKind::RedBase, failure.summary),
            _ => (RebuffKind::Refused, failure.summary),
        };
        self.put_off(id, kind, format!("not merged: {reason}"));
    }

    pub(crate) fn take_queueing(&mut self, id: &TicketId) {
        self.put_off(id, RebuffKind::Queued, "it is in the repository's merge queue".to_owned());
    }

    /// The forge has something other than the last scan saw.
    pub(crate) fn doubt_sight(&mut self, id: &TicketId) {
        self.edit_proposal(id, |proposal| proposal.sight = None);
    }

    pub(crate) fn forget_red_base_refusals(&mut self, repo: &RepoId) {
        let waiting = self.tickets.proposals().filter(|ticket| {
            let rebuff = ticket.tracking.proposal.rebuff.as_ref();
            rebuff.is_some_and(|rebuff| rebuff.kind == RebuffKind::RedBase)
                && ticket.runs.keys().any(|run| self.runs[run].repo == *repo)
        });
        for id in waiting.map(|ticket| ticket.id.clone()).collect::<Vec<_>>() {
            self.edit_proposal(&id, |proposal| proposal.rebuff = None);
        }
    }

    fn put_off(&mut self, id: &TicketId, kind: RebuffKind, reason: String) {
        let earlier = self.tickets[id].tracking.proposal.rebuff.as_ref();
        let count = earlier.map_or(0, |rebuff| rebuff.count) + 1;
        let first = if kind == RebuffKind::Refused { FIRST_PAUSE } else { MAX_PAUSE };
        let until = self.now + doubling(count, first).min(MAX_PAUSE);
        if earlier.is_none_or(|rebuff| rebuff.reason != reason) {
            self.note(id, reason.clone());
        }
        self.edit_proposal(id, |it| it.rebuff = Some(MergeRefusal { reason, kind, count, until }));
    }

    fn note_shadow(&mut self, id: &TicketId, run: &RunId) {
        let ticket = &self.tickets[id];
        let proposal = &ticket.tracking.proposal;
        let sight = proposal.sight.as_ref().filter(|sight| {
            self.runs[run].spec.merge == Merge::Shadow
                && proposal.shadowed.as_ref() != Some(&sight.head)
                && self.hurdle(proposal, sight).is_none()
        });
        let Some(sight) = sight else { return };
        let (head, risk) = (sight.head.clone(), self.risk_of(ticket, sight));
        let verdict =
            risk.map_or("merge it".to_owned(), |risk| format!("not merge it, since {risk}"));
        self.note(id, format!("shadow: `auto` would {verdict}"));
        self.edit_proposal(id, |proposal| proposal.shadowed = Some(head));
    }

    pub(crate) fn edit_proposal(&mut self, id: &TicketId, change: impl FnOnce(&mut Proposal)) {
        self.tickets.edit(id, |ticket| change(&mut ticket.tracking.proposal));
    }
}
