//! Which agent gets a task: the first in line that is fit, suits the project and can afford it.

use agb_model::{AgentName, Bytes, Machine, Needs};

use crate::box_check::{Room, Shortage, Weight};
use crate::load::Load;
use crate::wait::Wait;
use crate::{Agent, Core, Mode, Run};

/// Where a task goes, and what it counts as there.
pub(crate) struct Place {
    pub(crate) agent: AgentName,
    pub(crate) weight: Weight,
    pub(crate) is_on_credit: bool,
}

impl Core {
    /// A place for a task of `run`, or why each agent is none. `accepts` says how many coding CLIs
    /// the task may come to run on an agent, and applies its own conditions.
    pub(crate) fn place<'a, T>(
        &self,
        run: &Run,
        in_line: impl Iterator<Item = &'a AgentName>,
        load: &Load,
        accepts: impl Fn(&Agent) -> (u32, Result<T, Wait>),
    ) -> Result<(Place, T), Wait> {
        let needs = &run.spec.needs;
        let agents = in_line.map(|name| &self.agents[name]);
        let agents = agents.filter_map(|agent| Some((agent, agent.machine.as_ref()?)));
        let try_on = |agent: &Agent, machine: &Machine| {
            self.check_fitness(agent)?;
            check_needs(&agent.name, machine, needs)?;
            let (processes, accepted) = accepts(agent);
            let mut room = self.room_with(agent, machine, load);
            room.assumed_processes = run.spec.assumed_processes;
            let memory = needs.job_memory.unwrap_or(room.guards.job_memory());
            let weight = Weight { processes, memory };
            // Or a machine that is short of memory would make each landing wait for a whole build.
            let is_check_next =
                self.is_composing(&run.repo) && load.checks_on.get(&agent.name) == 0;
            let check =
                Weight { processes: 0, memory: if is_check_next { memory } else { Bytes(0) } };
            let affordable = room.afford(weight + check).map_err(Wait::Short);
            // No probe is spent on a machine that could not take the job anyway.
            let accepted = match accepted {
                Err(wait) if wait.logins().next().is_none() => Err(wait),
                accepted => affordable.and(accepted),
            };
            Ok((Place { agent: agent.name.clone(), weight, is_on_credit: false }, accepted?))
        };
        let mut waits = Vec::new();
        for (agent, machine) in agents {
            match try_on(agent, machine) {
                Ok(placed) => return Ok(placed),
                Err(wait) => waits.push(wait),
            }
        }
        Err(match (waits.is_empty(), needs.machines.is_empty()) {
            (false, _) => Wait::each(waits),
            (true, true) => Wait::NoAgent,
            (true, false) => Wait::NoneAllowed(needs.machines.iter().cloned().collect()),
        })
    }

    /// An online agent's machine, with the jobs that it has now.
    pub fn room<'a>(&self, agent: &'a Agent) -> Option<Room<'a>> {
        let leases = self.live_leases().filter(|lease| lease.agent == agent.name);
        let load = Load::of(leases, self.ad_hoc_tasks.running());
        Some(self.room_with(agent, agent.machine.as_ref()?, &load))
    }

    /// Why an online agent would leave a free slot empty, whatever the project.
    pub fn hindrance_on(&self, agent: &Agent) -> Option<String> {
        let room = self.room(agent)?;
        let usual = Weight { processes: 1, memory: room.guards.job_memory() };
        let shortage = || room.afford(usual).err().as_ref().map(Shortage::to_string);
        self.check_fitness(agent).err().as_ref().map(Wait::to_string).or_else(shortage)
    }

    pub(crate) fn check_room(&self, agent: &Agent, job: Weight, load: &Load) -> Result<(), Wait> {
        let machine = agent.machine.as_ref().ok_or(Wait::Offline(agent.name.clone()))?;
        self.room_with(agent, machine, load).afford(job).map_err(Wait::Short)
    }

    fn room_with<'a>(&self, agent: &'a Agent, machine: &'a Machine, load: &Load) -> Room<'a> {
        Room {
            agent: &agent.name,
            machine,
            guards: machine.guards.over(self.settings.guards),
            taken: load.weight_on(&agent.name),
            assumed_processes: None,
        }
    }

    pub(crate) fn check_fitness(&self, agent: &Agent) -> Result<(), Wait> {
        let name = || agent.name.clone();
        let needed = self.settings.coordinator.min_agent_version();
        if !needed.is_met_by(&agent.version) {
            return Err(Wait::TooOld { agent: name(), version: agent.version.clone(), needed });
        }
        agent.check_sandbox()?;
        if agent.is_leaving() {
            return Err(Wait::Leaving(name()));
        }
        if agent.mode != Mode::Active {
            return Err(Wait::Agent { agent: name(), mode: agent.mode });
        }
        match &agent.trouble {
            Some(trouble) if self.now < trouble.rests_until => {
                Err(Wait::Resting { agent: name(), fault: trouble.latest.clone() })
            }
            _ => Ok(()),
        }
    }
}

impl Agent {
    /// Why it gets none of a project's work, as far as it has looked for the project's tools.
    pub fn misfit(&self, needs: &Needs) -> Option<String> {
        let wait = check_needs(&self.name, self.machine.as_ref()?, needs).err()?;
        (!matches!(wait, Wait::Looking { .. })).then(|| wait.to_string())
    }

    pub(crate) fn check_sandbox(&self) -> Result<(), Wait> {
        let fault = self.machine.as_ref().and_then(|machine| machine.sandbox_fault.clone());
        fault.map_or(Ok(()), |why| Err(Wait::Unsandboxed { agent: self.name.clone(), why }))
    }
}

fn check_needs(agent: &AgentName, machine: &Machine, needs: &Needs) -> Result<(), Wait> {
    let agent = || agent.clone();
    if let Some(tag) = needs.tags.iter().find(|tag| !machine.tags.iter().any(|it| it.is(tag))) {
        return Err(Wait::Untagged { agent: agent(), tag: tag.clone() });
    }
    match needs.tools.difference(&machine.programs).next().cloned() {
        Some(tool) if machine.missing_programs.contains(&tool) => {
            Err(Wait::Lacks { agent: agent(), programs: vec![tool] })
        }
        Some(tool) => Err(Wait::Looking { agent: agent(), tool }),
        None => Ok(()),
    }
}
