//! Which pool, provider and model a call goes to.
//!
//! Of the ways that have room it takes the hinted one, then the one that has the ticket's session,
//! then the least loaded. If that way's quota has to be read first, the call waits for the reading.

use agb_model::settings::Way;
use agb_model::{Callee, Family, ProviderName, Route, RunSpec};

use crate::load::Load;
use crate::quota::{Draw, Knowledge, Login};
use crate::wait::Wait;
use crate::{Agent, Core, Run};

/// A call that is looking for a way.
#[derive(Clone, Copy)]
pub(crate) struct Need<'a> {
    pub(crate) route: &'a Route,
    /// `None` for an ad-hoc task.
    pub(crate) run: Option<&'a Run>,
    pub(crate) agent: &'a Agent,
    /// The provider with which the ticket has a session on this agent.
    pub(crate) session: Option<&'a ProviderName>,
    /// A family that it must not go to.
    pub(crate) shunned: Option<&'a Family>,
    /// Whether its build has a lease. Such work goes on by the last reading that there was.
    pub(crate) is_under_way: bool,
}

pub(crate) struct Choice {
    pub(crate) callee: Callee,
    /// `None` on credit.
    pub(crate) draw: Option<Draw>,
}

/// A way that has room.
struct Opening<'a> {
    way: Way<'a>,
    draw: Draw,
    /// In thousandths of its cap.
    fullness: u64,
    needs_reading: bool,
}

impl Core {
    pub(crate) fn choose_way(&self, need: &Need, load: &Load) -> Result<Choice, Wait> {
        let Need { route, agent, .. } = *need;
        let (mut openings, mut waits) = (Vec::new(), Vec::new());
        let ways = self.ways_on(route, agent).into_iter();
        for way in ways.filter(|way| need.shunned != Some(&way.pool.family)) {
            match self.opening(way, need, load) {
                Ok(opening) => openings.push(opening),
                Err(wait) => waits.push(wait),
            }
        }
        let best = openings.into_iter().min_by_key(|Opening { way, fullness, .. }| {
            let is_hinted = route.hint.as_ref().is_some_and(|hint| way.pool.answers_to(hint));
            let has_session = need.session == Some(&way.provider.name);
            (self.is_rebuffed(agent, way), !is_hinted, !has_session, *fullness)
        });
        match best {
            Some(it) if it.needs_reading => {
                Err(Wait::Reading(Login::new(&agent.account, it.way.provider)))
            }
            Some(it) => Ok(Choice { callee: it.way.callee(), draw: Some(it.draw) }),
            None if waits.is_empty() => Err(self.lack(route, agent)),
            None => Err(Wait::each(waits)),
        }
    }

    fn opening<'a>(&self, way: Way<'a>, need: &Need, load: &Load) -> Result<Opening<'a>, Wait> {
        let (pool, account) = (way.pool, &need.agent.account);
        let supply = self.supply(account, way.provider, &pool.family);
        let is_known_enough = match supply.knowledge {
            Knowledge::None => false,
            Knowledge::Stale | Knowledge::Fresh if need.is_under_way => true,
            knowledge => knowledge == Knowledge::Fresh && supply.blindness.is_none(),
        };
        // What the owner has shut off is not worth waiting for, whatever its quota.
        if need.run.map_or(pool.cap > 0, |run| is_allowed(&way, &run.spec)) {
            let blindness = supply.blindness.clone().filter(|_| !is_known_enough);
            let stop = supply.depletion.clone().or(blindness).or(self.refusal(need.agent, &way));
            stop.map_or(Ok(()), |stop| Err(Wait::Stopped(stop)))?;
        }
        need.run.map_or(Ok(()), |run| check_run_cap(&way, run, load))?;

        let (in_pool, cap) =
            (load.permits.get(&(account.clone(), pool.name.clone())), supply.cap(pool.cap));
        if in_pool >= cap {
            return Err(Wait::PoolFull { pool: pool.name.clone(), cap });
        }
        let draw = Draw { account: account.clone(), family: pool.family.clone() };
        if let Some(level) = supply.level.filter(|level| load.draws.get(&draw) >= level.cap) {
            return Err(Wait::FamilyFull { family: draw.family, cap: level.cap });
        }
        let fullness = u64::from(in_pool) * 1000 / u64::from(cap);
        Ok(Opening { way, draw, fullness, needs_reading: !is_known_enough })
    }

    pub(crate) fn ways_on(&self, route: &Route, agent: &Agent) -> Vec<Way<'_>> {
        let mut ways = self.pools.serving(route.tier);
        ways.retain(|way| agent.serves(way.provider));
        ways
    }

    /// The ways that a call on `agent` could take if they had room.
    pub(crate) fn usable_ways(&self, route: &Route, run: &RunSpec, agent: &Agent) -> Vec<Way<'_>> {
        let mut ways = self.ways_on(route, agent);
        ways.retain(|way| is_allowed(way, run));
        ways
    }

    pub(crate) fn lack(&self, route: &Route, agent: &Agent) -> Wait {
        Wait::lacks(agent, &self.pools.serving(route.tier))
    }

    /// The most coding CLIs that a build comes to run on `agent`. Each round may take another way.
    pub(crate) fn peak_processes(&self, route: &Route, agent: &Agent) -> u32 {
        self.ways_on(route, agent).iter().map(|way| way.peak_processes).fold(1, Ord::max)
    }

    /// Whether some way is left that has neither refused nor failed its probe.
    pub(crate) fn has_untried_way(&self, route: &Route, run: &RunSpec) -> bool {
        self.agents.iter().filter(|agent| run.needs.allows(&agent.name)).any(|agent| {
            self.usable_ways(route, run, agent).iter().any(|way| {
                let supply = self.supply(&agent.account, way.provider, &way.pool.family);
                supply.blindness.is_none() && self.refusal(agent, way).is_none()
            })
        })
    }

    /// Why no call could ever be made for `route`, as far as the fleet is known.
    pub(crate) fn never_served(&self, route: &Route, run: &RunSpec) -> Option<String> {
        let mut serving = self.pools.serving(route.tier);
        serving.retain(|way| is_allowed(way, run));
        if serving.is_empty() {
            return Some(format!("every pool of the {} tier has a cap of 0", route.tier.as_str()));
        }
        let present: Vec<_> = self.agents.iter().filter(|agent| agent.machine.is_some()).collect();
        present.first()?;
        let unsandboxed: Option<Vec<_>> =
            present.iter().map(|it| it.check_sandbox().err()).collect();
        if let Some(waits) = unsandboxed {
            return Some(Wait::each(waits).to_string());
        }
        let is_missing =
            !present.iter().any(|agent| serving.iter().any(|way| agent.serves(way.provider)));
        is_missing.then(|| {
            format!(
                "no agent finds {}. Install it, or name another under [providers] in agb.toml",
                programs(&serving).join(" or "),
            )
        })
    }
}

fn is_allowed(way: &Way, run: &RunSpec) -> bool {
    way.pool.cap > 0 && run.caps.get(&way.pool.name) != Some(&0)
}

pub(crate) fn check_run_cap(way: &Way, run: &Run, load: &Load) -> Result<(), Wait> {
    let pool = &way.pool.name;
    match run.spec.caps.get(pool) {
        Some(&cap) if load.permits_for.get(&(run.id.clone(), pool.clone())) >= cap => {
            Err(Wait::RunCap { pool: pool.clone(), cap })
        }
        _ => Ok(()),
    }
}

pub(crate) fn programs(ways: &[Way]) -> Vec<String> {
    let mut programs: Vec<_> = ways.iter().map(|way| way.provider.program.clone()).collect();
    programs.sort();
    programs.dedup();
    programs
}
