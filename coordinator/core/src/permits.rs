//! Permits: the right to make one model call.
//!
//! A permit is open from its issue until the agent reports that call as ended, or the lease ends.
//! Gates hold none. A build waits for one only while that is a matter of other calls ending.

use agb_model::{Permit, Stage, TaskId, ToAgent};

use crate::lease::LeaseState;
use crate::load::Load;
use crate::roles::Caller;
use crate::routing::Choice;
use crate::run::STOP_GRACE;
use crate::wait::Wait;
use crate::{Core, Lease};

impl Lease {
    pub(crate) fn open_permit(&self) -> Option<&Permit> {
        self.permit.as_ref().filter(|permit| permit.call > self.progress.calls_ended)
    }

    /// Whether it is a build that nobody has told to stop.
    pub(crate) fn is_working(&self) -> bool {
        self.tenure == LeaseState::Held && self.is_build()
    }

    pub(crate) fn wants_permit(&self) -> bool {
        self.is_working()
            && self.progress.calls_asked > self.progress.calls_ended
            && self.open_permit().is_none()
    }
}

impl Core {
    pub(crate) fn dispatch_permits(&mut self, load: &mut Load) {
        for task in self.leases.ids_where(Lease::wants_permit) {
            let ticket = self.leases[&task].ticket.clone();
            if self.park_if_too_costly(&ticket, &self.leases[&task].run.clone())
                || (self.leases[&task].progress.stage == Stage::Building
                    && self.yield_to_holder(task))
            {
                continue;
            }
            match self.next_call(&self.leases[&task], load) {
                Ok(choice) => self.issue_permit(task, choice, load),
                // Its work is at its last checkpoint, and the ticket goes on wherever it can.
                Err(wait) if wait.is_starving() => {
                    self.revoke_leases(|lease| lease.task == task, STOP_GRACE);
                    self.note(&ticket, format!("gives up its slot: {wait}"));
                }
                Err(_) => {}
            }
        }
    }

    fn next_call(&self, lease: &Lease, load: &Load) -> Result<Choice, Wait> {
        self.check_daily_limit()?;
        let (ticket, run, agent) =
            (&lease.ticket, &self.runs[&lease.run], &self.agents[&lease.agent]);
        let is_on_credit = lease.is_on_credit && self.has_credit_slots(agent);
        let caller = Caller { ticket, run, agent, is_under_way: true, is_on_credit };
        self.choose_call(caller, lease.progress.stage.role(), load)
    }

    pub(crate) fn issue_permit(&mut self, task: TaskId, choice: Choice, load: &mut Load) {
        let Some(lease) = self.leases.get_mut(&task) else { return };
        let Choice { callee, draw } = choice;
        let permit =
            Permit { call: lease.progress.calls_ended + 1, callee, is_on_credit: draw.is_none() };
        (lease.permit, lease.draw) = (Some(permit.clone()), draw);
        load.add_permit(lease);
        let (agent, ticket) = (lease.agent.clone(), lease.ticket.clone());
        if lease.progress.stage != Stage::Planning && !self.tickets[&ticket].hold.has_built {
            self.tickets.edit(&ticket, |ticket| ticket.hold.has_built = true);
        }
        self.send(&agent, ToAgent::Permit { task, permit });
    }
}
