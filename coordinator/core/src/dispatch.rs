//! Filling every free slot, at every step.
//!
//! Work that is furthest along goes first: checks, then permits for builds under way, then ad-hoc tasks,
//! then new builds. Checks have a slot of their own on each agent, so no lease waits for another.
//! Whatever cannot start is left with the reason.

use std::collections::BTreeMap;

use agb_model::{RepoId, RunId, TicketId};

use crate::lineup::Lineup;
use crate::load::Load;
use crate::placement::Place;
use crate::roles::Caller;
use crate::routing::Choice;
use crate::wait::Wait;
use crate::{Agent, Core, Lease, Mode, Run};

impl Core {
    pub(crate) fn dispatch(&mut self) {
        self.queue_waits.clear();
        self.lapse_holds();
        self.release_waiters();
        self.locate_holders();
        if self.active_runs.is_empty() && self.ad_hoc_tasks.is_idle() {
            return;
        }
        let mut load = self.load_now();
        self.dispatch_checks(&mut load);
        self.dispatch_permits(&mut load);
        self.dispatch_chores(&mut load);

        // Runs take turns, the one with the fewest builds first.
        let (mut runs, mut lineups) = (self.running_runs(), BTreeMap::new());
        while let Some(turn) = (0..runs.len()).min_by_key(|&it| load.builds_for.get(&runs[it])) {
            if !self.dispatch_build(&runs[turn], &mut load, &mut lineups) {
                runs.remove(turn);
            }
        }
    }

    /// Repositories take turns, so that a long batch in one does not hold up the others.
    fn dispatch_checks(&mut self, load: &mut Load) {
        let mut repos = self.landings.ids_where(|_| true);
        while !repos.is_empty() {
            repos.sort_by_key(|repo| self.landings[repo].batch.tasks.len());
            repos.retain(|repo| self.dispatch_check(repo, load));
        }
    }

    /// Gives the lowest waiting layer of a landing to an agent, and says whether it did.
    fn dispatch_check(&mut self, repo: &RepoId, load: &mut Load) -> bool {
        let landing = &self.landings[repo];
        let Some(commit) = landing.commits_to_check().next().cloned() else { return false };
        let free_for_check = |agent: &Agent| match load.checks_on.get(&agent.name) {
            0 => (0, Ok(())),
            _ => (0, Err(Wait::CheckSlot { agent: agent.name.clone() })),
        };
        let run = &self.runs[&landing.run];
        let placed = match self.is_leased(landing.ticket_for_check(&commit)) {
            true => Err(Wait::LastAttempt),
            false => {
                self.place(run, Lineup::new(self, run, load).in_order(None), load, free_for_check)
            }
        };
        match placed {
            Ok((place, ())) => {
                let task = self.start_check(repo, place, commit);
                load.add_lease(&self.leases[&task]);
                true
            }
            Err(wait) => {
                self.keep_landing_waiting(repo, wait);
                false
            }
        }
    }

    /// Takes the first ticket of `run` that can leave the frontier off it, and says whether there was one.
    fn dispatch_build(
        &mut self,
        run: &RunId,
        load: &mut Load,
        lineups: &mut BTreeMap<RunId, Lineup>,
    ) -> bool {
        for id in self.tickets.frontier_heads(run) {
            let (route, needs_call) = (self.tickets.route(&id), self.tickets[&id].needs_call());
            self.queue_waits.remove(&(run.clone(), route.clone()));
            if (needs_call && self.park_if_too_costly(&id, run)) || self.wait_for_files(&id, run) {
                return true;
            }
            let lineup = lineups.entry(run.clone());
            let lineup = lineup.or_insert_with(|| Lineup::new(self, &self.runs[run], load));
            match self.place_build(&id, &self.runs[run], lineup, load) {
                Ok((place, choice)) => {
                    self.overtake_waiters(&id, run);
                    let id = self.gather(&id, run);
                    let task = self.start_build(&id, run, place);
                    load.add_lease(&self.leases[&task]);
                    let agent = &self.agents[&self.leases[&task].agent];
                    lineups.values_mut().for_each(|lineup| lineup.update(agent, load));
                    if needs_call {
                        self.issue_permit(task, choice, load);
                    }
                    return true;
                }
                Err(wait) => _ = self.queue_waits.insert((run.clone(), route), wait),
            }
        }
        false
    }

    fn place_build(
        &self,
        id: &TicketId,
        run: &Run,
        lineup: &Lineup,
        load: &Load,
    ) -> Result<(Place, Choice), Wait> {
        if self.meta.mode != Mode::Active {
            return Err(Wait::Pool(self.meta.mode));
        }
        if let Some(wait) = self.wait_of_term(run) {
            return Err(wait);
        }
        if self.meta.is_serial && self.live_leases().any(Lease::is_build) {
            return Err(Wait::Serial);
        }
        if let Some(max) = run.spec.max_parallel.filter(|&it| load.builds_for.get(&run.id) >= it) {
            return Err(Wait::MaxParallel(max));
        }
        if self.is_leased(id) {
            return Err(Wait::LastAttempt);
        }
        self.check_project(id, run)?;
        self.check_daily_limit()?;

        let (route, ticket) = (self.tickets.route(id), &self.tickets[id]);
        let place = |is_on_credit, check_slot: &dyn Fn(&Agent) -> Result<(), Wait>| {
            let placed = self.place(run, lineup.in_order(ticket.session_holder()), load, |agent| {
                let caller = Caller { ticket: id, run, agent, is_under_way: false, is_on_credit };
                let is_free = self.check_bench(run, &agent.name).and_then(|()| check_slot(agent));
                let choice = is_free.and_then(|()| self.choose_first_call(caller, load));
                (self.peak_processes(&route, agent), choice)
            });
            placed.map(|(place, choice)| (Place { is_on_credit, ..place }, choice))
        };
        let on_quota = self.check_totals(run, load).and_then(|()| {
            place(false, &|Agent { name, slots, .. }| match load.builds_on.get(name) < *slots {
                true => Ok(()),
                false => Err(Wait::Slots { agent: name.clone(), slots: *slots }),
            })
        });
        on_quota.or_else(|wait| {
            // Money is not spent while there may be quota.
            if wait.is_blind() || !self.agents.iter().any(|agent| self.has_credit_slots(agent)) {
                return Err(wait);
            }
            let on_credit = place(true, &|agent| match agent.credit() {
                None => Err(wait.clone()),
                Some(credit) if load.credit_on.get(&agent.name) >= credit.slots => {
                    Err(Wait::CreditSlots { agent: agent.name.clone(), slots: credit.slots })
                }
                Some(_) => Ok(()),
            });
            on_credit.map_err(|other| Wait::each([wait.clone(), other]))
        })
    }

    /// The caps on the builds of the fleet and of a project, which leave out those on credit.
    fn check_totals(&self, run: &Run, load: &Load) -> Result<(), Wait> {
        if let Some(max) = self.settings.coordinator.max_total.filter(|it| load.builds >= it.get())
        {
            return Err(Wait::MaxTotal(max.get()));
        }
        let siblings = self.active_runs.iter().filter(|it| self.runs[it].repo == run.repo);
        let in_project = siblings.map(|it| load.builds_for.get(it) - load.credit_for.get(it));
        match run.spec.max_in_project {
            Some(max) if in_project.sum::<u32>() >= max => Err(Wait::MaxInProject(max)),
            _ => Ok(()),
        }
    }
}
