//! Fix rounds: a pull request goes back to an agent, once for each head and within a bound.

use agb_model::text::{counted, one_line};
use agb_model::{Cause, Failure, RunId, TicketId};

use super::{Checks, FixRound, Proposal, PullSnapshot};
use crate::blame::MAX_REGENERATIONS;
use crate::ticket::State;
use crate::{Core, Ticket};

impl Core {
    /// Starts a round, for what the last scan saw or else for a `failure` to land.
    pub(super) fn mend(&mut self, id: &TicketId, run: &RunId, failure: Option<Failure>) {
        let (proposal, spec) = (&self.tickets[id].tracking.proposal, &self.runs[run].spec);
        let Some(sight) = proposal.sight.clone() else { return };
        let summary = proposal.trouble(&sight).or(failure.as_ref().map(ToString::to_string));
        let summary = one_line(&summary.unwrap_or_default(), 400);
        let trouble = match proposal.evidence(&sight) {
            Some(evidence) => {
                Some(Failure::new(Cause::FixWanted, &summary).with_evidence(&evidence))
            }
            None => failure.filter(|failure| failure.cause == Cause::IntegrationFailed),
        };
        // Generated files are never held, so every merge may leave them stale.
        let is_routine = trouble.is_none()
            && spec.check_policy.generator.is_some()
            && proposal.regenerations < MAX_REGENERATIONS;
        let (round, max) = (proposal.rounds + 1, spec.policy.fix_rounds);
        if is_routine {
            self.note(id, format!("{summary}; to be regenerated"));
        } else if round <= max {
            self.note(id, format!("{summary}; fix round {round} of {max}"));
        } else {
            return self.park(
                id,
                format!("{summary}, and it has had {}", counted(max as usize, "fix round")),
            );
        }
        self.tickets.edit(id, |ticket| {
            let proposal = &mut ticket.tracking.proposal;
            *if is_routine { &mut proposal.regenerations } else { &mut proposal.rounds } += 1;
            proposal.mended = Some(sight.head);
            proposal.errand = Some(FixRound { start: sight.change, trouble });
            let requests = std::mem::take(&mut proposal.requests);
            requests.into_iter().for_each(|request| ticket.hear(request));
            ticket.stage_times.was_mended |= !is_routine;
            ticket.start_afresh();
            ticket.take_up_errand();
            ticket.state = State::Ready;
        });
    }
}

impl Proposal {
    /// What a builder needs to know, unless it has only to be rebased.
    fn evidence(&self, sight: &PullSnapshot) -> Option<String> {
        let mut parts = match &sight.checks {
            Checks::Failed { name, log } => vec![format!("The end of the log of {name}:\n{log}")],
            _ => Vec::new(),
        };
        parts.extend(self.requests.iter().map(|it| format!("{} asks:\n{}", it.author, it.text)));
        (!parts.is_empty()).then(|| parts.join("\n\n"))
    }
}

impl Ticket {
    /// Has its next attempt start from its pull request, if a round on that is under way.
    pub(crate) fn take_up_errand(&mut self) {
        let Some(FixRound { start, trouble }) = self.tracking.proposal.errand.clone() else {
            return;
        };
        self.start = Some(start);
        self.feedback = match (trouble, self.feedback.take()) {
            (Some(trouble), Some(last)) => {
                let summary =
                    format!("{trouble}; an attempt at that was thrown away, since {last}");
                Some(Failure { summary, ..trouble })
            }
            (trouble, last) => trouble.or(last),
        };
    }
}
