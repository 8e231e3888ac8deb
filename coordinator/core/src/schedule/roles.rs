//! Who plans, builds and reviews a ticket.
//!
//! A planner and a reviewer are of the highest tier that their agent has. A reviewer is of another
//! family than the builder, if there is one with quota.

use agb_model::{Family, Role, Route, TicketId, Tier};

use super::routing::{CallRequest, choose_on_credit, choose_way, is_tier_served};
use super::{Choice, Env, Load};
use crate::explain::Wait;
use crate::fleet::Agent;
use crate::work::Run;

/// A ticket's build on one agent, as far as its calls are concerned.
#[derive(Clone, Copy)]
pub(super) struct Caller<'a> {
    pub(super) ticket: &'a TicketId,
    pub(super) run: &'a Run,
    pub(super) agent: &'a Agent,
    pub(super) is_under_way: bool,
    pub(super) is_on_credit: bool,
}

/// The way for an attempt's first call. A builder must be available too: an attempt that gave up
/// its slot before it had added anything would start again and again.
pub(super) fn choose_first_call(caller: Caller, load: &Load, env: Env) -> Result<Choice, Wait> {
    let builder = choose_call(caller, Role::Build, load, env)?;
    match env.work.first_role(caller.ticket, caller.run) {
        Some(Role::Plan) => choose_call(caller, Role::Plan, load, env),
        None if caller.run.spec.check_policy.reviews > 0 => {
            choose_call(caller, Role::Review, load, env)
        }
        _ => Ok(builder),
    }
}

pub(super) fn choose_call(
    caller: Caller,
    role: Role,
    load: &Load,
    env: Env,
) -> Result<Choice, Wait> {
    let Caller { ticket, run, agent, is_under_way, is_on_credit } = caller;
    let session =
        env.work.tickets()[ticket].session_on(&agent.name).filter(|_| role == Role::Build);
    let request = CallRequest {
        route: &route_for(ticket, role, run, agent, env),
        run: Some(run),
        agent,
        session: session.map(|session| &session.provider),
        excluded: None,
        is_under_way,
    };
    if is_on_credit {
        match choose_on_credit(&request, run, load, env.cx) {
            // If the credit cannot serve a planner or a reviewer, the quota may.
            Err(Wait::NoCredit { .. }) if role != Role::Build => {}
            choice => return choice,
        }
    }
    if role == Role::Review {
        match choose_way(
            &CallRequest { excluded: builders_family(ticket, env), ..request },
            load,
            env,
        ) {
            Err(wait) if !wait.is_temporary() => {}
            choice => return choice,
        }
    }
    choose_way(&request, load, env)
}

pub(super) fn route_for(id: &TicketId, role: Role, run: &Run, agent: &Agent, env: Env) -> Route {
    let is_served = |tier: &Tier| is_tier_served(*tier, &run.spec, agent, env.cx);
    let highest = if role == Role::Build { None } else { Tier::ALL.into_iter().rfind(is_served) };
    highest.map_or_else(|| env.work.tickets().route(id), |tier| Route { tier, hint: None })
}

fn builders_family<'a>(id: &TicketId, env: Env<'a>) -> Option<&'a Family> {
    let call = env.work.tickets()[id].latest_call(Role::Build)?;
    Some(&env.cx.pools.named(call.pool.as_str())?.family)
}
