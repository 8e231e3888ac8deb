//! Filling every free slot, at every step.
//!
//! Work that is furthest along goes first: checks, then permits for builds under way, then new
//! builds. Checks have a slot of their own on each agent, so no lease ever waits for another.
//! Whatever cannot start is left with the reason.

use agb_model::{RunId, TicketId};

use crate::load::Load;
use crate::permits::Choice;
use crate::placement::Place;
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
                0 => Ok((0, ())),
                _ => Err(Wait::CheckSlot { agent: agent.name.clone() }),
            };
            match self.place(&self.runs[&self.landings[&repo].run], load, free_for_check) {
                Ok((place, ())) => {
                    let task = self.start_check(&repo, place, commit);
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
                Ok((place, choice)) => {
                    let build = self.next_build(&id, run);
                    let needs_call = !build.resumes_checkpoint();
                    let task = self.start_build(&id, run, place, build);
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
    ) -> Result<(Place, Choice), Wait> {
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
        let siblings = self.active_runs.iter().filter(|it| self.runs[it].repo == run.repo);
        let in_project = || siblings.clone().map(|it| load.builds_for.get(it)).sum::<u32>();
        if let Some(max) = run.spec.max_in_project.filter(|&it| in_project() >= it) {
            return Err(Wait::MaxInProject(max));
        }
        let route = &self.tickets.spec(id).route;
        self.place(run, load, |agent| {
            if load.builds_on.get(&agent.name) >= agent.slots {
                return Err(Wait::Slots { agent: agent.name.clone(), slots: agent.slots });
            }
            Ok((self.peak_processes(route, agent), self.choose_pool(route, run, agent, load)?))
        })
    }
}
