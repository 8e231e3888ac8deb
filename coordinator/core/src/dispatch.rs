//! Filling every free slot, at every step.
//!
//! Work that is furthest along goes first: checks, then permits for builds under way, then new
//! builds. Checks have a slot of their own on each agent, so no lease ever waits for another.
//! Whatever cannot start is left with the reason.

use agb_model::{AgentName, RunId, TicketId};

use crate::load::Load;
use crate::permits::Choice;
use crate::wait::Wait;
use crate::{Agent, Core, Lease, Mode};

impl Core {
    pub(crate) fn dispatch(&mut self) {
        self.queue_waits.clear();
        if self.active_runs.is_empty() {
            return;
        }
        let mut load = Load::of(self.live_leases());
        self.dispatch_checks(&mut load);
        self.dispatch_permits(&mut load);

        // Runs take turns, the one with the fewest builds first.
        let mut runs = self.running_runs();
        while let Some(turn) = (0..runs.len()).min_by_key(|&it| load.builds_for.get(&runs[it])) {
            if !self.dispatch_build(&runs[turn], &mut load) {
                runs.remove(turn);
            }
        }
    }

    fn dispatch_checks(&mut self, load: &mut Load) {
        for repo in self.landings.ids_where(|_| true) {
            let Some(commit) = self.landings[&repo].commit_to_check().cloned() else { continue };
            let free_for_check = |agent: &Agent| match load.checks_on.get(&agent.name) {
                0 => Ok(()),
                _ => Err(Wait::CheckSlot { agent: agent.name.clone() }),
            };
            match self.place(load, free_for_check) {
                Ok((agent, ())) => {
                    let task = self.start_check(&repo, &agent, commit);
                    load.add_lease(&self.leases[&task]);
                }
                Err(wait) => self.hold_landing(&repo, wait),
            }
        }
    }

    fn dispatch_permits(&mut self, load: &mut Load) {
        for task in self.leases.ids_where(Lease::wants_permit) {
            let lease = &self.leases[&task];
            let route = &self.tickets.spec(&lease.ticket).route;
            let (run, agent) = (&self.runs[&lease.run], &self.agents[&lease.agent]);
            if let Ok(choice) = self.choose_pool(route, run, agent, load) {
                self.issue_permit(task, choice, load);
            }
        }
    }

    /// Starts the first ticket of `run` that can start, and says whether there was one.
    fn dispatch_build(&mut self, run: &RunId, load: &mut Load) -> bool {
        for id in self.tickets.frontier_heads(run) {
            match self.place_build(&id, run, load) {
                Ok((agent, choice)) => {
                    let build = self.next_build(&id, run);
                    let needs_call = !build.resumes_checkpoint();
                    let task = self.start_build(&id, run, &agent, build);
                    load.add_lease(&self.leases[&task]);
                    if needs_call {
                        self.issue_permit(task, choice, load);
                    }
                    return true;
                }
                Err(wait) => {
                    let route = self.tickets.spec(&id).route.clone();
                    self.queue_waits.insert((run.clone(), route), wait);
                }
            }
        }
        false
    }

    fn place_build(
        &self,
        id: &TicketId,
        run: &RunId,
        load: &Load,
    ) -> Result<(AgentName, Choice), Wait> {
        let run = &self.runs[run];
        if self.meta.mode != Mode::Active {
            return Err(Wait::Pool(self.meta.mode));
        }
        if let Some(max) = self.settings.coordinator.max_total.filter(|it| load.builds >= it.get())
        {
            return Err(Wait::MaxTotal(max.get()));
        }
        if let Some(max) = run.spec.max_parallel.filter(|&it| load.builds_for.get(&run.id) >= it) {
            return Err(Wait::MaxParallel(max));
        }
        self.place(load, |agent| {
            if load.builds_on.get(&agent.name) >= agent.slots {
                return Err(Wait::Slots { agent: agent.name.clone(), slots: agent.slots });
            }
            self.choose_pool(&self.tickets.spec(id).route, run, agent, load)
        })
    }

    /// The least busy agent that is fit for work and `accepts` it, or why each one is not. One
    /// whose last task ended in a machine fault comes after the others.
    fn place<T>(
        &self,
        load: &Load,
        accepts: impl Fn(&Agent) -> Result<T, Wait>,
    ) -> Result<(AgentName, T), Wait> {
        let mut agents: Vec<_> = self.agents.iter().filter(|it| it.machine.is_some()).collect();
        let busyness = |agent: &&Agent| load.builds_on.get(&agent.name) * 1000 / agent.slots.max(1);
        // A ticket's backoff outlasts its machine's rest, so it would go back to the same one.
        agents.sort_by_cached_key(|agent| (agent.trouble.is_some(), busyness(agent)));

        let mut waits = Vec::new();
        for agent in agents {
            match self.check_fitness(agent).and_then(|()| accepts(agent)) {
                Ok(accepted) => return Ok((agent.name.clone(), accepted)),
                Err(wait) => Wait::collect(&mut waits, wait),
            }
        }
        Err(if waits.is_empty() { Wait::NoAgent } else { Wait::Each(waits) })
    }

    fn check_fitness(&self, agent: &Agent) -> Result<(), Wait> {
        let name = || agent.name.clone();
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
