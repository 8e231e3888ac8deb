//! Who plans, builds and reviews a ticket.
//!
//! A planner and a reviewer are of the highest tier that their agent has. A reviewer is of another
//! family than the builder, if there is one with quota.

use agb_model::{Family, Role, Route, TicketId, Tier};

use crate::load::Load;
use crate::routing::{Choice, Need};
use crate::wait::Wait;
use crate::{Agent, Core, Run};

/// A ticket's build on one agent, as far as its calls are concerned.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub(crate) ticket: &'a TicketId,
    pub(crate) run: &'a Run,
    pub(crate) agent: &'a Agent,
    pub(crate) is_under_way: bool,
    pub(crate) is_on_credit: bool,
}

impl Core {
    /// The role of the call that a ticket's next attempt starts with, unless that starts by judging
    /// a checkpoint.
    pub(crate) fn first_role(&self, id: &TicketId, run: &Run) -> Option<Role> {
        let ticket = &self.tickets[id];
        let plans = run.spec.check_policy.plans && !self.tickets.spec(id).waivers.skips_planner;
        let role = if plans && ticket.design.is_none() { Role::Plan } else { Role::Build };
        ticket.needs_call().then_some(role)
    }

    /// The way for an attempt's first call. An attempt that would give up its slot before it had
    /// added anything does not start, or it would start again and again.
    pub(crate) fn choose_first_call(&self, caller: Caller, load: &Load) -> Result<Choice, Wait> {
        let builder = self.choose_call(caller, Role::Build, load)?;
        match self.first_role(caller.ticket, caller.run) {
            Some(Role::Plan) => self.choose_call(caller, Role::Plan, load),
            None if caller.run.spec.check_policy.reviews > 0 => {
                self.choose_call(caller, Role::Review, load)
            }
            _ => Ok(builder),
        }
    }

    pub(crate) fn choose_call(
        &self,
        caller: Caller,
        role: Role,
        load: &Load,
    ) -> Result<Choice, Wait> {
        let Caller { ticket, run, agent, is_under_way, is_on_credit } = caller;
        let session = self.tickets[ticket].session_on(&agent.name).filter(|_| role == Role::Build);
        let need = Need {
            route: &self.route_for(ticket, role, run, agent),
            run: Some(run),
            agent,
            session: session.map(|session| &session.provider),
            shunned: None,
            is_under_way,
        };
        if is_on_credit {
            match self.choose_on_credit(&need, run, load) {
                Err(Wait::NoCredit { .. }) if role != Role::Build => {}
                choice => return choice,
            }
        }
        if role == Role::Review {
            match self.choose_way(&Need { shunned: self.builders_family(ticket), ..need }, load) {
                Err(wait) if !wait.is_passing() => {}
                choice => return choice,
            }
        }
        self.choose_way(&need, load)
    }

    pub(crate) fn route_for(&self, id: &TicketId, role: Role, run: &Run, agent: &Agent) -> Route {
        let mut routes = Tier::ALL.into_iter().map(|tier| Route { tier, hint: None });
        let best = routes
            .rfind(|it| role != Role::Build && !self.usable_ways(it, &run.spec, agent).is_empty());
        best.unwrap_or_else(|| self.tickets.route(id))
    }

    fn builders_family(&self, id: &TicketId) -> Option<&Family> {
        let call = self.tickets[id].latest_call(Role::Build)?;
        Some(&self.pools.named(call.pool.as_str())?.family)
    }
}
