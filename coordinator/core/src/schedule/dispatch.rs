//! Filling every free slot, at every step. Whatever cannot start is left with the reason.
//!
//! A [`Dispatch`] hands out one decision at a time. The core carries each out before it asks for
//! the next, since a grant changes what may be granted after it.

use std::collections::{BTreeMap, VecDeque};

use agb_model::{AgentName, Commit, RepoId, Route, RunId, Stage, TaskId, TicketId, ToAgent};

use super::placement::place;
use super::project::{check_benching, check_project};
use super::ranking::AgentRanking;
use super::roles::{Caller, choose_call, choose_first_call};
use super::routing::peak_processes;
use super::{AdHocTasks, Choice, Env, Load};
use crate::explain::{Collision, TicketEnd, TicketEvent, Wait};
use crate::fleet::{Agent, Lease, Place};
use crate::mutant::Mutant;
use crate::work::{Run, Ticket};

pub(crate) enum Decision {
    /// Give an agent the check of this layer of a repository's landing.
    Check {
        repo: RepoId,
        commit: Commit,
        place: Place,
    },
    LandingWaits {
        repo: RepoId,
        wait: Wait,
    },
    /// Start a build of this ticket, or of the clump that it forms.
    Build {
        ticket: TicketId,
        run: RunId,
        place: Place,
        footing: Vec<TicketId>,
        first_call: Option<Choice>,
    },
    /// Let a build that is under way make its next call.
    Permit {
        task: TaskId,
        choice: Choice,
    },
    /// Stop a build that cannot make its next call. Its work is at its last checkpoint.
    Yield {
        task: TaskId,
        ticket: TicketId,
        why: TicketEvent,
    },
    /// Take a ready ticket off the frontier until its holder changes.
    Held {
        ticket: TicketId,
        collision: Collision,
    },
    /// Put a ready ticket behind those that are built on no pull request.
    Defer(TicketId),
    Park {
        ticket: TicketId,
        why: TicketEnd,
    },
}

/// One pass over all that could start.
#[derive(Default)]
pub(crate) struct Dispatch {
    load: Load,
    /// The repositories that have yet to have their turn at a check in this round.
    check_turns: VecDeque<RepoId>,
    /// The repositories that take part in the next round.
    next_check_turns: Vec<RepoId>,
    /// The runs that may yet start a build.
    runs: Vec<RunId>,
    rankings: BTreeMap<RunId, AgentRanking>,
    waits: BTreeMap<(RunId, Route), Wait>,
}

impl Dispatch {
    pub(crate) fn new(ad_hoc: &AdHocTasks, env: Env) -> Self {
        Self {
            load: Load::now(ad_hoc, env.fleet),
            next_check_turns: env.merge.landings().ids(),
            runs: env.work.runs().running_ids(),
            ..Self::default()
        }
    }

    pub(super) fn into_waits(self) -> BTreeMap<(RunId, Route), Wait> {
        self.waits
    }

    /// Repositories take turns, so that a long batch in one does not hold up the others.
    pub(crate) fn next_check(&mut self, env: Env) -> Option<Decision> {
        loop {
            if self.check_turns.is_empty() {
                self.next_check_turns
                    .sort_by_key(|repo| env.merge.landings()[repo].batch.tasks().len());
                self.check_turns.extend(self.next_check_turns.drain(..));
            }
            let repo = self.check_turns.pop_front()?;
            let landing = &env.merge.landings()[&repo];
            let Some(commit) = landing.layers_to_check().next().map(|layer| layer.commit.clone())
            else {
                continue;
            };
            let run = &env.work.runs()[&landing.run];
            return Some(match self.place_check(landing.ticket_for_check(&commit), run, env) {
                Ok(place) => {
                    self.load.add_check(&place.agent, place.weight);
                    self.next_check_turns.push(repo.clone());
                    Decision::Check { repo, commit, place }
                }
                Err(wait) => Decision::LandingWaits { repo, wait },
            });
        }
    }

    /// What becomes of a build that wants a permit. With `None`, it keeps its slot and waits, which
    /// it does only while that is a matter of other calls ending.
    pub(crate) fn permit_for(&mut self, task: TaskId, env: Env) -> Option<Decision> {
        let lease = &env.fleet.leases()[&task];
        let run = &env.work.runs()[&lease.run];
        let ticket = lease.ticket.clone();
        if let Some(why) = env.work.over_budget(&ticket, &run.id) {
            return Some(Decision::Park { ticket, why });
        }
        // Its planner may have named files that are held.
        let calls_builder =
            lease.progress.stage == Stage::Building && !Mutant::PlannedFilesUnchecked.is_active();
        if calls_builder && let Some(why) = reason_to_start_over(&ticket, run, env) {
            return Some(Decision::Yield { task, ticket, why });
        }
        match self.next_call(lease, run, env) {
            Ok(choice) => {
                self.load.add_permit(&run.id, &choice.callee.pool, choice.quota_key.as_ref());
                Some(Decision::Permit { task, choice })
            }
            Err(wait) => wait.is_starving().then(|| Decision::Yield {
                task,
                ticket,
                why: TicketEvent::YieldedForQuota(wait),
            }),
        }
    }

    /// Starts the ad-hoc tasks that can start, and returns the messages for their agents.
    pub(crate) fn start_ad_hoc(
        &mut self,
        ad_hoc: &mut AdHocTasks,
        env: Env,
    ) -> Vec<(AgentName, ToAgent)> {
        ad_hoc.dispatch(&mut self.load, env)
    }

    /// Runs take turns, and the one with the fewest builds goes first.
    pub(crate) fn next_build(&mut self, env: Env) -> Option<Decision> {
        loop {
            let turn =
                (0..self.runs.len()).min_by_key(|&index| self.load.builds_in(&self.runs[index]))?;
            let run = &env.work.runs()[&self.runs[turn]];
            match self.next_in_run(run, env) {
                Some(decision) => return Some(decision),
                None => _ = self.runs.remove(turn),
            }
        }
    }

    /// Decides on the first ticket of `run` that can leave the frontier, if any can.
    fn next_in_run(&mut self, run: &Run, env: Env) -> Option<Decision> {
        let tickets = env.work.tickets();
        for ticket in tickets.frontier_heads(&run.id) {
            let queue = (run.id.clone(), tickets.route(&ticket));
            self.waits.remove(&queue);
            let needs_call = tickets[&ticket].needs_call();
            if needs_call && let Some(why) = env.work.over_budget(&ticket, &run.id) {
                return Some(Decision::Park { ticket, why });
            }
            let footing = match env.work.footing_for(&ticket, run, env.for_work()) {
                Ok(footing) => footing,
                Err(collision) => return Some(Decision::Held { ticket, collision }),
            };
            let Ticket { hold, issue, .. } = &tickets[&ticket];
            if !footing.is_empty() && !hold.is_deferred && !hold.has_built && issue.pull.is_none() {
                return Some(Decision::Defer(ticket));
            }

            let ranking = self
                .rankings
                .entry(run.id.clone())
                .or_insert_with(|| AgentRanking::new(run, &self.load, env.fleet));
            let (place, choice) = match place_build(&ticket, run, ranking, &self.load, env) {
                Ok(placed) => placed,
                Err(wait) => {
                    self.waits.insert(queue, wait);
                    continue;
                }
            };
            self.load.add_build(&run.id, &place.agent, place.weight, place.is_on_credit);
            if needs_call {
                self.load.add_permit(&run.id, &choice.callee.pool, choice.quota_key.as_ref());
            }
            for ranking in self.rankings.values_mut() {
                ranking.update(&env.fleet.agents()[&place.agent], &self.load);
            }
            return Some(Decision::Build {
                ticket,
                run: run.id.clone(),
                place,
                footing,
                first_call: needs_call.then_some(choice),
            });
        }
        None
    }

    /// Checks have a slot of their own on each agent, so that no lease waits for another.
    fn place_check(&self, ticket: &TicketId, run: &Run, env: Env) -> Result<Place, Wait> {
        if env.fleet.leases().is_leased(ticket) {
            return Err(Wait::LastAttempt);
        }
        let ranking = AgentRanking::new(run, &self.load, env.fleet);
        let (place, ()) = place(run, ranking.in_order(None), &self.load, env, |agent| {
            (0, self.load.check_slot_on(&agent.name))
        })?;
        Ok(place)
    }

    fn next_call(&self, lease: &Lease, run: &Run, env: Env) -> Result<Choice, Wait> {
        env.quota.spending().check_daily_limit(env.cx)?;
        let agent = &env.fleet.agents()[&lease.agent];
        let is_on_credit = lease.is_on_credit && agent.has_credit_slots();
        let caller = Caller { ticket: &lease.ticket, run, agent, is_under_way: true, is_on_credit };
        choose_call(caller, lease.progress.stage.role(), &self.load, env)
    }
}

/// Why a build that has been planned may not go on to its first builder where it is.
fn reason_to_start_over(id: &TicketId, run: &Run, env: Env) -> Option<TicketEvent> {
    let ticket = &env.work.tickets()[id];
    if ticket.hold.has_built {
        return None;
    }
    match env.work.footing_for(id, run, env.for_work()) {
        Err(collision) => Some(TicketEvent::YieldedToHolder(collision)),
        Ok(footing) => {
            let below = env.work.tickets().stack_under(&ticket.issue.footing);
            let is_below = |id: &TicketId| below.iter().any(|lower| lower.id == *id);
            (!footing.iter().all(is_below)).then_some(TicketEvent::YieldedToBuildOn(footing))
        }
    }
}

/// Where a ticket can be built, and where its first call would go. Quota comes before credit.
fn place_build(
    id: &TicketId,
    run: &Run,
    ranking: &AgentRanking,
    load: &Load,
    env: Env,
) -> Result<(Place, Choice), Wait> {
    check_start(id, run, load, env)?;

    let route = env.work.tickets().route(id);
    let session_holder = env.work.tickets()[id].session_holder();
    let try_agents = |is_on_credit, check_slot: &dyn Fn(&Agent) -> Result<(), Wait>| {
        let (place, choice) = place(run, ranking.in_order(session_holder), load, env, |agent| {
            let caller = Caller { ticket: id, run, agent, is_under_way: false, is_on_credit };
            let is_free = check_benching(run, &agent.name, env).and_then(|()| check_slot(agent));
            (
                peak_processes(&route, agent, env.cx),
                is_free.and_then(|()| choose_first_call(caller, load, env)),
            )
        })?;
        Ok((Place { is_on_credit, ..place }, choice))
    };

    let on_quota = check_totals(run, load, env).and_then(|()| {
        try_agents(false, &|agent| {
            let is_free = load.builds_on(&agent.name) < agent.slots;
            if is_free {
                Ok(())
            } else {
                Err(Wait::Slots { agent: agent.name.clone(), slots: agent.slots })
            }
        })
    });
    let Err(wait) = on_quota else { return on_quota };

    // Money is not spent while there may be quota.
    if wait.is_quota_unknown() || !env.fleet.agents().iter().any(Agent::has_credit_slots) {
        return Err(wait);
    }
    let on_credit = try_agents(true, &|agent| match agent.credit() {
        None => Err(wait.clone()),
        Some(credit) if load.credit_builds_on(&agent.name) >= credit.slots => {
            Err(Wait::CreditSlots { agent: agent.name.clone(), slots: credit.slots })
        }
        Some(_) => Ok(()),
    });
    on_credit.map_err(|credit_wait| Wait::each([wait, credit_wait]))
}

/// Whatever keeps a ticket from starting on any agent, on quota or on credit.
fn check_start(id: &TicketId, run: &Run, load: &Load, env: Env) -> Result<(), Wait> {
    env.fleet.check_active()?;
    if let Some(wait) = run.failover_wait(env.fleet, env.cx) {
        return Err(wait);
    }
    if env.fleet.is_serial() && env.fleet.leases().live().any(Lease::is_build) {
        return Err(Wait::Serial);
    }
    if let Some(max) = run.spec.max_parallel
        && load.builds_in(&run.id) >= max
    {
        return Err(Wait::MaxParallel(max));
    }
    if env.fleet.leases().is_leased(id) {
        return Err(Wait::LastAttempt);
    }
    check_project(id, run, env).map_err(Wait::Project)?;
    env.quota.spending().check_daily_limit(env.cx)
}

/// The caps on the builds of the fleet and of a project. They leave out the builds on credit.
fn check_totals(run: &Run, load: &Load, env: Env) -> Result<(), Wait> {
    if let Some(max) = env.cx.settings.coordinator.max_total
        && load.quota_builds() >= max.get()
    {
        return Err(Wait::MaxTotal(max.get()));
    }
    let Some(max) = run.spec.max_in_project else { return Ok(()) };
    let siblings = env.work.runs().active().filter(|other| other.repo == run.repo);
    let in_project: u32 = siblings.map(|sibling| load.quota_builds_in(&sibling.id)).sum();
    if in_project >= max { Err(Wait::MaxInProject(max)) } else { Ok(()) }
}
