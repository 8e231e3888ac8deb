//! What a failed build or landing costs its ticket, and when the ticket may try again.

use std::time::Duration;

use agb_model::{Cause, Failure, RunId, TicketId};

use super::blame::{self, Consequence, MAX_OUTAGES, MAX_PAUSES, MAX_REGENERATIONS, MAX_SETBACKS};
use super::state::Transition;
use super::ticket::Tally;
use super::{Env, Event, Run, Workload};
use crate::backoff::backoff;
use crate::context::Context;
use crate::explain::{BackoffCause, BreakUp, Ruling, RunStop, TicketEvent};

const FIRST_OUTAGE_WAIT: Duration = Duration::from_secs(2);
const MAX_BACKOFF: Duration = Duration::from_hours(4);

impl Workload {
    /// `has_other_provider` says whether a provider that has not refused could serve the ticket.
    pub(crate) fn fail_attempt(
        &mut self,
        id: &TicketId,
        run: &RunId,
        failure: Failure,
        has_other_provider: bool,
        env: Env,
    ) {
        let cause = failure.cause;
        let summary = failure.summary.clone();
        let consequence = weigh(cause, self.tickets[id].tally, &self.runs[run], has_other_provider);
        let goes_to_builder = matches!(consequence, Consequence::Strike | Consequence::Return);
        if goes_to_builder {
            for member in self.tickets.clump_of(id) {
                self.tickets.edit(&member, |ticket| ticket.stage_times.was_reworked = true);
            }
        }

        if consequence == Consequence::Strike {
            let kind = self.tickets.kind_of(id);
            self.events.push(Event::Struck { ticket: id.clone(), kind, run: run.clone() });
        }

        // Nobody knows which of a clump's tickets this is about, so none is charged with it.
        let is_about_one_ticket =
            matches!(consequence, Consequence::Strike | Consequence::Fail | Consequence::Finish)
                || matches!(cause, Cause::TooVague | Cause::CallTimedOut);
        if is_about_one_ticket && self.is_in_unpublished_clump(id) {
            return self.break_up(id, &BreakUp::Failed(summary), env);
        }
        if consequence == Consequence::Finish && self.tickets[id].issue.pull.is_none() {
            return self.find_nothing_to_do(id, summary, env.cx);
        }

        self.tickets.edit(id, |ticket| {
            ticket.tally.count(consequence);
            if consequence == Consequence::Strike {
                ticket.drop_work();
            }
            if goes_to_builder || cause.is_question() {
                ticket.feedback = Some(failure);
            }
            if consequence == Consequence::Strike {
                ticket.resume_fix_round();
            }
        });

        let failed = Failed { id, tally: self.tickets[id].tally, cause, summary: &summary };
        let (transition, ruling) = failed.rule(consequence, &self.runs[run], env.cx);
        if matches!(ruling, Ruling::RunStops) {
            self.stop_run(run, &RunStop::Given(summary.clone()), env.cx);
        }
        let event = TicketEvent::AttemptFailed { summary, ruling };
        self.tickets.edit(id, |ticket| ticket.issue.failure = Some(event.to_string()));
        if matches!(transition, Transition::Fail { .. } | Transition::Park { .. }) {
            self.end_ticket(id, transition, &event, env.cx);
        } else {
            let is_long_wait = matches!(transition, Transition::BackOff { .. })
                && consequence != Consequence::Outage;
            self.tickets.transition(id, transition);
            self.note(id, &event, env.cx);
            if is_long_wait {
                self.respond_to_trouble(id, event.to_string(), env.cx);
            }
        }
    }

    pub(crate) fn end_backoffs(&mut self, cx: &Context) {
        self.tickets.end_backoffs(cx.now);
    }
}

/// The consequence of `cause`, given what has gone wrong before.
fn weigh(cause: Cause, tally: Tally, run: &Run, has_other_provider: bool) -> Consequence {
    // A run that scans feed never stops for a provider, since nobody is there to resume it.
    let halt = if run.is_scanned() { Consequence::Outage } else { Consequence::Halt };
    let consequence = match blame::consequence(cause) {
        Consequence::Regenerate if tally.regenerations >= MAX_REGENERATIONS => Consequence::Return,
        consequence => consequence,
    };
    match consequence {
        Consequence::Return if tally.returns >= run.spec.policy.rounds => Consequence::Strike,
        Consequence::Halt if has_other_provider => Consequence::Outage,
        Consequence::Halt => halt,
        Consequence::Pause if tally.pauses >= MAX_PAUSES => halt,
        consequence => consequence,
    }
}

/// A ticket whose latest failure has been counted in `tally`.
struct Failed<'a> {
    id: &'a TicketId,
    tally: Tally,
    cause: Cause,
    summary: &'a str,
}

impl Failed<'_> {
    /// Where the ticket goes next, and what its history says of that.
    fn rule(&self, consequence: Consequence, run: &Run, cx: &Context) -> (Transition, Ruling) {
        let Tally { strikes, setbacks, outages, .. } = self.tally;
        let reason = || self.summary.to_owned();
        let back_off = |failures, first: Duration, after: BackoffCause| Transition::BackOff {
            until: cx.now + backoff(failures, first, MAX_BACKOFF.max(first)),
            after: after.to_string(),
        };
        let again = || match run.spec.policy.backoff {
            // The work of a lost lease may yet come back, and nothing is gained by waiting.
            Some(first) if self.cause != Cause::LeaseLost => {
                back_off(strikes + setbacks, first, BackoffCause::Failure(self.summary))
            }
            _ => Transition::TryAgain,
        };
        // An issue has somebody to hand it to, so it is parked where a plan's ticket fails.
        let is_parked = matches!(self.id, TicketId::Issue { .. });
        let end = || {
            if is_parked {
                Transition::Park { reason: reason() }
            } else {
                Transition::Fail { reason: reason() }
            }
        };

        let limit = run.spec.policy.strikes;
        let is_worn_out = strikes + setbacks >= MAX_SETBACKS;
        match consequence {
            Consequence::Strike if strikes >= limit || (is_worn_out && setbacks > 0) => {
                (end(), Ruling::LastStrike { count: strikes, limit, is_parked })
            }
            Consequence::Strike => (again(), Ruling::Strike { count: strikes, limit }),
            Consequence::Setback if is_worn_out => (end(), Ruling::LastSetback { is_parked }),
            Consequence::Setback => (again(), Ruling::NoStrike),
            Consequence::Return => (Transition::TryAgain, Ruling::BackToBuilder),
            Consequence::Regenerate => (Transition::TryAgain, Ruling::Regenerate),
            Consequence::Pause | Consequence::Nothing => (Transition::TryAgain, Ruling::NoStrike),
            Consequence::Outage if outages < MAX_OUTAGES || run.is_scanned() => {
                (back_off(outages, FIRST_OUTAGE_WAIT, BackoffCause::Outage), Ruling::NoStrike)
            }
            Consequence::Outage | Consequence::Halt => (Transition::TryAgain, Ruling::RunStops),
            Consequence::AwaitBase => {
                (Transition::AwaitBase { reason: reason() }, Ruling::NoStrike)
            }
            // Only a person can say what becomes of an open pull request that is not needed.
            Consequence::Park | Consequence::Finish => {
                (Transition::Park { reason: reason() }, Ruling::End { is_parked: true })
            }
            Consequence::Fail => (end(), Ruling::End { is_parked }),
        }
    }
}

impl Tally {
    fn count(&mut self, consequence: Consequence) {
        self.outages = if consequence == Consequence::Outage { self.outages + 1 } else { 0 };
        match consequence {
            Consequence::Strike => {
                self.strikes += 1;
                self.returns = 0;
                self.regenerations = 0;
            }
            Consequence::Regenerate => self.regenerations += 1,
            Consequence::Return => self.returns += 1,
            Consequence::Setback => self.setbacks += 1,
            Consequence::Pause => self.pauses += 1,
            _ => {}
        }
    }
}
