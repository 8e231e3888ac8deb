//! Which agent gets a task: the first in line that is fit, suits the project and can afford it.

use agb_model::{AgentName, Bytes};

use super::{Env, Load};
use crate::explain::Wait;
use crate::fleet::{Agent, Place, Room, Weight};
use crate::work::Run;

/// Finds a place for a task of `run`, or says why each agent is none. `accepts` applies the task's
/// own conditions to an agent, and says how many coding CLIs the task may come to run there.
pub(super) fn place<'a, T>(
    run: &Run,
    in_line: impl Iterator<Item = &'a AgentName>,
    load: &Load,
    env: Env,
    accepts: impl Fn(&Agent) -> (u32, Result<T, Wait>),
) -> Result<(Place, T), Wait> {
    let needs = &run.spec.needs;
    let try_on = |agent: &Agent| {
        agent.check_fitness(env.cx)?;
        agent.check_needs(needs)?;
        let (processes, accepted) = accepts(agent);
        let accepted = match accepted {
            Err(wait) if wait.logins().next().is_none() => return Err(wait),
            // A wait for a reading comes second to a shortage, so that no probe is spent on a
            // machine that could not take the job anyway.
            accepted => accepted,
        };

        let room = Room::of(agent, load.weight_on(&agent.name), env.cx)?
            .assuming_processes(run.spec.assumed_processes);
        let memory = needs.job_memory.unwrap_or(room.guards().job_memory());
        let weight = Weight { processes, memory };
        // Room is kept for a check that is about to be wanted. Otherwise a machine that is short of
        // memory would make each landing wait for a whole build.
        let is_check_next =
            env.merge.is_composing(&run.repo) && load.check_slot_on(&agent.name).is_ok();
        let check = Weight { processes: 0, memory: if is_check_next { memory } else { Bytes(0) } };
        room.afford(weight + check)?;
        Ok((Place { agent: agent.name.clone(), weight, is_on_credit: false }, accepted?))
    };

    let mut waits = Vec::new();
    for name in in_line {
        match try_on(&env.fleet.agents()[name]) {
            Ok(placed) => return Ok(placed),
            Err(wait) => waits.push(wait),
        }
    }
    Err(if !waits.is_empty() {
        Wait::each(waits)
    } else if needs.machines.is_empty() {
        Wait::NoAgent
    } else {
        Wait::NoneAllowed(needs.machines.iter().cloned().collect())
    })
}
