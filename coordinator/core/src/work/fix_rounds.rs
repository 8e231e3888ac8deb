//! What follows when an open pull request cannot merge. It goes back to an agent for a fix round,
//! once for each head and within a bound, or else its next try is put off. Neither is a strike.

use std::time::Duration;

use agb_model::text::one_line;
use agb_model::{Cause, Failure, RunId, TicketId};

use super::blame::MAX_REGENERATIONS;
use super::pull::{FixRound, MergeDeferral};
use super::state::Transition;
use super::{Checks, DeferralKind, PullSnapshot, PullState, Workload};
use crate::backoff::backoff;
use crate::context::Context;
use crate::explain::{BuilderText, Deferral, TicketEnd, TicketEvent, WithoutLower};

const MAX_SUMMARY: usize = 400;
const FIRST_DEFERRAL: Duration = Duration::from_mins(1);
const MAX_DEFERRAL: Duration = Duration::from_hours(1);

impl Workload {
    /// Starts a round for what the last scan saw, or else for a `failure` to land.
    pub(crate) fn start_fix_round(
        &mut self,
        id: &TicketId,
        run: &RunId,
        failure: Option<Failure>,
        cx: &Context,
    ) {
        let pull = &self.tickets[id].issue.pull_state;
        let spec = &self.runs[run].spec;
        let Some(snapshot) = pull.snapshot.clone() else { return };
        let summary = match pull.trouble(&snapshot) {
            Some(trouble) => trouble.to_string(),
            None => failure.as_ref().map(ToString::to_string).unwrap_or_default(),
        };
        let summary = match pull.closed_lower() {
            Some(lower) => WithoutLower { lower, trouble: &summary }.to_string(),
            None => summary,
        };
        let summary = one_line(&summary, MAX_SUMMARY);
        let trouble =
            match evidence(pull, &snapshot) {
                Some(evidence) => {
                    Some(Failure::new(Cause::FixWanted, &summary).with_evidence(&evidence))
                }
                None => failure.filter(|failure| failure.cause == Cause::IntegrationFailed).map(
                    |failure| match pull.closed_lower() {
                        Some(_) => Failure { summary: summary.clone(), ..failure },
                        None => failure,
                    },
                ),
            };

        // Generated files are never held, so every merge may leave them stale. A round for that
        // alone does not count against `fix_rounds`.
        let is_regeneration = trouble.is_none()
            && spec.check_policy.generator.is_some()
            && pull.regenerations < MAX_REGENERATIONS;
        let round = pull.rounds + 1;
        let limit = spec.policy.fix_rounds;
        let event = if is_regeneration {
            TicketEvent::Regenerating { trouble: summary }
        } else if round <= limit {
            TicketEvent::FixRoundStarted { trouble: summary, round, limit }
        } else {
            return self.park(id, TicketEnd::OutOfFixRounds { trouble: summary, limit }, cx);
        };
        self.note(id, &event, cx);

        self.tickets.edit(id, |ticket| {
            let pull = &mut ticket.issue.pull_state;
            if is_regeneration {
                pull.regenerations += 1;
            } else {
                pull.rounds += 1;
                ticket.stage_times.was_reworked = true;
            }
            pull.fixed_head = Some(snapshot.head);
            pull.fix_round = Some(FixRound { start: snapshot.change, trouble });
            for request in std::mem::take(&mut pull.requests) {
                ticket.add_remark(request);
            }
            ticket.start_afresh();
            ticket.resume_fix_round();
            ticket.transition(Transition::StartFixRound);
        });
    }

    /// A pull request has failed to merge, or to be rebased.
    pub(crate) fn fail_pull_landing(
        &mut self,
        id: &TicketId,
        run: &RunId,
        failure: Failure,
        cx: &Context,
    ) {
        let pull = &self.tickets[id].issue.pull_state;
        let Some(snapshot) = &pull.snapshot else { return };
        let is_fixable =
            matches!(failure.cause, Cause::Conflict | Cause::Stale | Cause::IntegrationFailed);
        let kind = if failure.cause == Cause::BaseRed {
            DeferralKind::RedBase
        } else {
            DeferralKind::Refused
        };
        let why = match pull.reason_not_to_fix(snapshot) {
            _ if !is_fixable => Deferral::Refused(failure.summary),
            Some(why) => Deferral::Unfixable { failure: failure.to_string(), why },
            None => return self.start_fix_round(id, run, Some(failure), cx),
        };
        self.defer_merge(id, kind, why, cx);
    }

    /// The forge has put a pull request in its own merge queue.
    pub(crate) fn record_queueing(&mut self, id: &TicketId, cx: &Context) {
        self.defer_merge(id, DeferralKind::Queued, Deferral::InForgeQueue, cx);
    }

    fn defer_merge(&mut self, id: &TicketId, kind: DeferralKind, why: Deferral, cx: &Context) {
        let earlier = self.tickets[id].issue.pull_state.deferral.as_ref();
        let count = earlier.map_or(0, |deferral| deferral.count) + 1;
        let first = if kind == DeferralKind::Refused { FIRST_DEFERRAL } else { MAX_DEFERRAL };
        let deferral = MergeDeferral {
            reason: why.to_string(),
            kind,
            count,
            until: cx.now + backoff(count, first, MAX_DEFERRAL),
        };
        if earlier.is_none_or(|earlier| earlier.reason != deferral.reason) {
            self.note(id, &TicketEvent::MergeDeferred(why), cx);
        }
        self.tickets.edit(id, |ticket| ticket.issue.pull_state.deferral = Some(deferral));
    }
}

/// What a builder needs to know for its round. There is nothing if it has only to rebase.
fn evidence(pull: &PullState, snapshot: &PullSnapshot) -> Option<String> {
    let mut parts = Vec::new();
    if let Checks::Failed { name, log } = &snapshot.checks {
        parts.push(BuilderText::CheckLog { check: name, log }.to_string());
    }
    parts.extend(pull.requests.iter().map(|request| BuilderText::Request(request).to_string()));
    (!parts.is_empty()).then(|| parts.join("\n\n"))
}
