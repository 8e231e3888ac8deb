//! What a failed build or landing costs its ticket, and when the ticket may try again.

use std::time::Duration;

use agb_model::{Cause, Failure, RunId, TicketId};

use crate::Core;
use crate::blame::{self, Consequence, MAX_OUTAGES, MAX_PAUSES, MAX_REGENERATIONS, MAX_SETBACKS};
use crate::ticket::{State, Tally};

const FIRST_OUTAGE_WAIT: Duration = Duration::from_secs(2);
const MAX_BACKOFF: Duration = Duration::from_hours(4);

impl Core {
    pub(crate) fn fail_attempt(&mut self, id: &TicketId, run: &RunId, failure: Failure) {
        let (consequence, policy) =
            (self.weigh(id, run, failure.cause), self.runs[run].spec.policy);
        self.count_failure(id, run, &failure);
        if failure.cause != Cause::Revoked {
            self.scan_after_finish(run);
        }
        let (cause, reason) = (failure.cause, failure.summary.clone());
        if matches!(consequence, Consequence::Strike | Consequence::Return) {
            for member in self.clump_of(id) {
                self.tickets.edit(&member, |ticket| ticket.stage_times.was_mended = true);
            }
        }
        // Nobody knows which of a clump's tickets is at fault.
        let is_theirs = matches!(consequence, Consequence::Strike | Consequence::Fail)
            || matches!(cause, Cause::TooVague | Cause::CallTimedOut);
        if is_theirs && self.is_in_the_making_with_others(id) {
            return self.break_up(id, &reason);
        }
        self.tickets.edit(id, |ticket| {
            ticket.tally.count(consequence);
            if consequence == Consequence::Strike {
                ticket.drop_work();
            }
            if matches!(consequence, Consequence::Strike | Consequence::Return)
                || cause.is_question()
            {
                ticket.feedback = Some(failure);
            }
            if consequence == Consequence::Strike {
                ticket.take_up_errand();
            }
        });

        let Tally { strikes, setbacks, outages, .. } = self.tickets[id].tally;
        let backoff = |failures, first: Duration, after| State::Backoff {
            until: self.now + blame::doubling(failures, first).min(MAX_BACKOFF.max(first)),
            after,
        };
        // The work of a lost lease may yet come back, and nothing is gained by waiting.
        let first = policy.backoff.filter(|_| cause != Cause::LeaseLost);
        let again = first.map_or(State::Ready, |first| {
            backoff(strikes + setbacks, first, format!("a failure: {reason}"))
        });
        // An issue has somebody to hand it to.
        let (end, ending) = match id {
            TicketId::Entry { .. } => (State::Failed { reason: reason.clone() }, "giving up"),
            TicketId::Issue { .. } => (State::Parked { reason: reason.clone() }, "parked"),
        };
        let (is_worn_out, strike) =
            (strikes + setbacks >= MAX_SETBACKS, format!("strike {strikes} of {}", policy.strikes));
        let is_out = strikes >= policy.strikes || (is_worn_out && setbacks > 0);
        let no_strike = "no strike".to_owned();

        let (state, verdict) = match consequence {
            Consequence::Strike if is_out => (end, format!("{strike}; {ending}")),
            Consequence::Strike => (again, strike),
            Consequence::Setback if is_worn_out => (end, format!("no strike; {ending}")),
            Consequence::Setback => (again, no_strike),
            Consequence::Return => (State::Ready, "back to the builder".to_owned()),
            Consequence::Regenerate => (State::Ready, "to be regenerated".to_owned()),
            Consequence::Pause | Consequence::Nothing => (State::Ready, no_strike),
            Consequence::Outage if outages < MAX_OUTAGES || self.runs[run].is_scanned() => {
                (backoff(outages, FIRST_OUTAGE_WAIT, "an outage".to_owned()), no_strike)
            }
            Consequence::Outage | Consequence::Halt => {
                self.stop_run(run, &reason);
                (State::Ready, "no strike, but the run stops".to_owned())
            }
            Consequence::AwaitBase => (State::AwaitingBase { reason: reason.clone() }, no_strike),
            Consequence::Park => (State::Parked { reason: reason.clone() }, "parked".to_owned()),
            Consequence::Fail => (end, ending.to_owned()),
        };
        let note = format!("{reason}; {verdict}");
        self.tickets.edit(id, |ticket| ticket.tracking.failure = Some(note.clone()));
        if state.is_dead_end() {
            self.abandon_ticket(id, state, note);
        } else {
            self.tickets.set_state(id, state);
            self.note(id, note);
        }
    }

    /// The consequence of `cause`, given what has gone before.
    fn weigh(&self, id: &TicketId, run: &RunId, cause: Cause) -> Consequence {
        let (tally, run) = (self.tickets[id].tally, &self.runs[run]);
        let halt = if run.is_scanned() { Consequence::Outage } else { Consequence::Halt };
        let consequence = match blame::consequence(cause) {
            Consequence::Regenerate if tally.regenerations >= MAX_REGENERATIONS => {
                Consequence::Return
            }
            consequence => consequence,
        };
        match consequence {
            Consequence::Return if tally.returns >= run.spec.policy.rounds => Consequence::Strike,
            Consequence::Halt if self.has_untried_way(&self.tickets.route(id), &run.spec) => {
                Consequence::Outage
            }
            Consequence::Halt => halt,
            Consequence::Pause if tally.pauses >= MAX_PAUSES => halt,
            consequence => consequence,
        }
    }
}

impl Tally {
    fn count(&mut self, consequence: Consequence) {
        self.outages = if consequence == Consequence::Outage { self.outages + 1 } else { 0 };
        match consequence {
            Consequence::Strike => {
                (self.strikes, self.returns, self.regenerations) = (self.strikes + 1, 0, 0);
            }
            Consequence::Regenerate => self.regenerations += 1,
            Consequence::Return => self.returns += 1,
            Consequence::Setback => self.setbacks += 1,
            Consequence::Pause => self.pauses += 1,
            _ => {}
        }
    }
}
