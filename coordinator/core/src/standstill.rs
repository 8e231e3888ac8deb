//! A run with unfinished business, none of which can move without a person.

use agb_model::{RunId, TicketId};

use crate::holds::Grip;
use crate::ticket::State;
use crate::{Core, Run, RunState};

impl Core {
    /// A burn has then done its job. Any other run stops, and says what stands in its way.
    pub(crate) fn end_standstills(&mut self) {
        for id in self.finite_runs() {
            let run = &self.runs[&id];
            let is_busy = self.live_leases().any(|lease| lease.run == id)
                || self.landings.iter().any(|landing| landing.run == id);
            if is_busy {
                continue;
            }
            if let Some(error) = self.lasting_scan_error(run) {
                self.stop_run(&id, &format!("its tracker cannot be read: {error}"));
                continue;
            }
            let is_still = self.tickets.frontier_heads(&id).is_empty()
                && self.tickets.unsettled(&id).all(|ticket| self.is_stuck(ticket, &id));
            if !is_still || (run.is_burn() && self.has_more_to_see(run)) {
                continue;
            }
            let first = self.tickets.awaiting_base(&id).next().map(|it| &self.tickets[it].state);
            let held = self.tickets.unsettled(&id).find_map(|ticket| {
                Some((ticket.cited(), self.tickets[ticket].hold.collision.as_ref()?))
            });
            match (first, held) {
                (Some(State::AwaitingBase { reason }), _) => {
                    self.stop_run(&id, &format!("{reason}; mend the base"));
                }
                _ if run.is_burn() => self.set_run_state(&id, RunState::Finishing),
                (_, Some((ticket, collision))) => {
                    let holder = collision.holder.short();
                    let advice = match collision.grip {
                        Grip::Parked => format!("; `agbctl cancel {holder}` frees it"),
                        _ => String::new(),
                    };
                    self.stop_run(&id, &format!("{ticket} cannot start: {collision}{advice}"));
                }
                _ if self.tickets.unsettled(&id).next().is_some() => {
                    self.stop_run(&id, "it waits for a ticket that is not under way");
                }
                _ => {}
            }
        }
    }

    fn is_stuck(&self, id: &TicketId, run: &RunId) -> bool {
        let ticket = &self.tickets[id];
        match (&ticket.state, &ticket.hold.collision) {
            (State::Waiting | State::AwaitingBase { .. }, _) => true,
            (State::Joined, _) => {
                let lead = &self.tickets[&self.lead_of(id)];
                lead.state.is_settled() || !self.goes_on(lead) || lead.runs.contains_key(run)
            }
            (State::Building { .. }, _) => false,
            _ if ticket.is_barred_from(run) => true,
            (_, Some(collision)) => match collision.grip {
                Grip::Parked => true,
                Grip::Proposed => !self.is_pull_moving(&collision.holder),
                Grip::Running | Grip::Reserved => false,
            },
            _ => false,
        }
    }

    /// Whether the forge may yet give a burn something to do.
    fn has_more_to_see(&self, run: &Run) -> bool {
        let pulls = || self.tickets.proposals().filter(|it| it.runs.contains_key(&run.id));
        let awaits_person =
            pulls().next().is_some() || self.tickets_of(&run.id).any(|ticket| ticket.is_asking());
        let has_business = awaits_person || self.tickets.unsettled(&run.id).next().is_some();
        // A scan says nothing of an issue whose labels agb has yet to change.
        let is_behind = !self.scans[&run.repo].is_up_to_date() || self.has_news_to_post(&run.id);
        (awaits_person && run.spec.stays)
            || (has_business && is_behind)
            || pulls().any(|ticket| self.is_pull_moving(&ticket.id))
    }

    fn lasting_scan_error(&self, run: &Run) -> Option<String> {
        let scans = self.scans.get(&run.repo).filter(|_| run.is_burn() && !run.spec.stays)?;
        let since = scans.failing_since()?.max(run.started_at);
        scans
            .error()
            .filter(|_| self.now.since(since) >= run.spec.policy.landing_timeout)
            .map(Into::into)
    }
}
