//! Which pool, provider and model a call goes to. One such combination is a way.
//!
//! Of the ways that have room, a call takes the hinted one, then the one that has the ticket's
//! session, and then the least loaded. If that way's quota has to be read first, the call waits for
//! the reading.

use std::collections::BTreeSet;

use agb_model::settings::Way;
use agb_model::{Callee, Family, ProviderName, Route, RunSpec, Tier};

use super::{Env, Load};
use crate::accounts::{Login, QuotaKey};
use crate::context::Context;
use crate::explain::{NoCredit, NoProvider, Refusal, Wait};
use crate::fleet::Agent;
use crate::mutant::Mutant;
use crate::quota::Freshness;
use crate::work::{Run, Submission};

/// A call that is looking for a way.
#[derive(Clone, Copy)]
pub(super) struct CallRequest<'a> {
    pub(super) route: &'a Route,
    /// This is `None` for an ad-hoc task.
    pub(super) run: Option<&'a Run>,
    pub(super) agent: &'a Agent,
    /// The provider with which the ticket has a session on this agent.
    pub(super) session: Option<&'a ProviderName>,
    /// A family that the call must not go to.
    pub(super) excluded: Option<&'a Family>,
    /// Whether its build has a lease. Such work goes on by the last reading that there was.
    pub(super) is_under_way: bool,
}

pub(crate) struct Choice {
    pub(crate) callee: Callee,
    /// This is `None` for a call on credit.
    pub(crate) quota_key: Option<QuotaKey>,
}

/// A way that has room.
struct Opening<'a> {
    way: Way<'a>,
    quota_key: QuotaKey,
    /// How much of its cap is taken, in thousandths.
    fullness: u64,
    needs_reading: bool,
}

pub(super) fn choose_way(request: &CallRequest, load: &Load, env: Env) -> Result<Choice, Wait> {
    let CallRequest { route, agent, .. } = *request;
    let mut openings = Vec::new();
    let mut waits = Vec::new();
    for way in ways_on(route, agent, env.cx)
        .into_iter()
        .filter(|way| request.excluded != Some(&way.pool.family))
    {
        match opening(way, request, load, env) {
            Ok(opening) => openings.push(opening),
            Err(wait) => waits.push(wait),
        }
    }
    let best = openings.into_iter().min_by_key(|Opening { way, fullness, .. }| {
        let has_rejected = env.quota.limits().has_rejected(&agent.name, way, env.cx.now);
        let is_hinted = route.hint.as_ref().is_some_and(|hint| way.pool.answers_to(hint));
        let has_session = request.session == Some(&way.provider.name);
        (has_rejected, !is_hinted, !has_session, *fullness)
    });
    match best {
        Some(best) if best.needs_reading => {
            Err(Wait::Reading(Login::new(&agent.account, best.way.provider)))
        }
        Some(best) => Ok(Choice { callee: best.way.callee(), quota_key: Some(best.quota_key) }),
        None if waits.is_empty() => Err(lacks(agent, &env.cx.pools.serving(route.tier))),
        None => Err(Wait::each(waits)),
    }
}

/// The way for a call that the agent's own API key pays for.
pub(super) fn choose_on_credit(
    request: &CallRequest,
    run: &Run,
    load: &Load,
    cx: &Context,
) -> Result<Choice, Wait> {
    let CallRequest { route, agent, .. } = *request;
    let credit = agent.credit().ok_or_else(|| lacks(agent, &cx.pools.serving(route.tier)))?;
    agent.check_credit(credit, cx)?;
    let no_credit = |why| Wait::NoCredit { agent: agent.name.clone(), why };
    let ways = usable_ways(route, &run.spec, agent, cx);
    let Some(way) = ways.iter().find(|way| way.provider.name == credit.provider) else {
        return Err(no_credit(NoCredit::TierUnserved {
            provider: credit.provider.clone(),
            tier: route.tier,
        }));
    };
    // If the cost of a call were not known, the daily limit would never be reached.
    if !way.provider.kind.reports_cost() && !cx.settings.prices.contains_key(way.model) {
        return Err(no_credit(NoCredit::NoPrice { model: way.model.to_owned() }));
    }
    check_run_cap(way, run, load)?;
    Ok(Choice { callee: way.callee(), quota_key: None })
}

fn opening<'a>(
    way: Way<'a>,
    request: &CallRequest,
    load: &Load,
    env: Env,
) -> Result<Opening<'a>, Wait> {
    let pool = way.pool;
    let account = &request.agent.account;
    let allowance = env.quota.allowance_on(account, &way, env.cx);
    let is_known_enough = match allowance.freshness {
        Freshness::Unread => false,
        Freshness::Stale => request.is_under_way,
        Freshness::Fresh => request.is_under_way || allowance.unreadable.is_none(),
    };

    // What the owner has shut off is not worth waiting for, whatever its quota.
    if request.run.map_or(pool.cap > 0, |run| is_allowed(&way, &run.spec)) {
        let depletion =
            allowance.depletion.clone().filter(|_| !Mutant::UsageLimitIgnored.is_active());
        let unreadable = allowance.unreadable.clone().filter(|_| !is_known_enough);
        let refusal = || env.quota.limits().refusal(&request.agent.name, &way, env.cx.now);
        if let Some(stop) = depletion.or(unreadable).or_else(refusal) {
            return Err(Wait::Stopped(stop));
        }
    }
    if let Some(run) = request.run {
        check_run_cap(&way, run, load)?;
    }

    let in_pool = load.calls_in_pool(account, &pool.name);
    let cap = allowance.cap(pool.cap);
    let has_room =
        in_pool < cap || (Mutant::PoolCapOffByOne.is_active() && in_pool == cap && cap > 0);
    if !has_room {
        return Err(Wait::PoolFull { pool: pool.name.clone(), cap });
    }
    let quota_key = QuotaKey { account: account.clone(), family: pool.family.clone() };
    if let Some(level) = allowance.level
        && load.calls_in_family(&quota_key) >= level.cap
        && !Mutant::FamilyCapNotShared.is_active()
    {
        return Err(Wait::FamilyFull { family: quota_key.family, cap: level.cap });
    }
    let fullness = u64::from(in_pool) * 1000 / u64::from(cap);
    Ok(Opening { way, quota_key, fullness, needs_reading: !is_known_enough })
}

/// The ways of a route whose programs `agent` has.
pub(super) fn ways_on<'a>(route: &Route, agent: &Agent, cx: &'a Context) -> Vec<Way<'a>> {
    let mut ways = cx.pools.serving(route.tier);
    ways.retain(|way| agent.serves(way.provider));
    ways
}

/// The ways that a call of `run` on `agent` could take if they had room.
pub(super) fn usable_ways<'a>(
    route: &Route,
    run: &RunSpec,
    agent: &Agent,
    cx: &'a Context,
) -> Vec<Way<'a>> {
    let mut ways = ways_on(route, agent, cx);
    ways.retain(|way| is_allowed(way, run));
    ways
}

pub(crate) fn is_tier_served(tier: Tier, run: &RunSpec, agent: &Agent, cx: &Context) -> bool {
    !usable_ways(&Route { tier, hint: None }, run, agent, cx).is_empty()
}

/// The reason to give when `agent` has the program of none of `ways`.
pub(super) fn lacks(agent: &Agent, ways: &[Way]) -> Wait {
    Wait::Lacks { agent: agent.name.clone(), programs: programs(ways) }
}

/// The most coding CLIs that a build comes to run on `agent`. Each round may take another way.
pub(super) fn peak_processes(route: &Route, agent: &Agent, cx: &Context) -> u32 {
    ways_on(route, agent, cx).iter().map(|way| way.peak_processes).fold(1, Ord::max)
}

/// Whether some way is left that has neither refused nor failed its probe.
pub(crate) fn has_untried_way(route: &Route, run: &RunSpec, env: Env) -> bool {
    let is_untried = |agent: &Agent, way: &Way| {
        let allowance = env.quota.allowance(&agent.account, way.provider, &way.pool.family, env.cx);
        allowance.unreadable.is_none()
            && env.quota.limits().refusal(&agent.name, way, env.cx.now).is_none()
    };
    let mut allowed = env.fleet.agents().iter().filter(|agent| run.needs.allows(&agent.name));
    allowed.any(|agent| {
        usable_ways(route, run, agent, env.cx).iter().any(|way| is_untried(agent, way))
    })
}

/// Refuses a submission that could only wait for ever.
pub(crate) fn check_providers(submission: &Submission, env: Env) -> Result<(), Refusal> {
    let mut checked = BTreeSet::new();
    for ticket in &submission.tickets {
        if !submission.delivered.contains_key(&ticket.id)
            && checked.insert(&ticket.route)
            && let Some(why) = never_served(&ticket.route, &submission.spec, env)
        {
            return Err(why.refusal(&ticket.id));
        }
    }
    Ok(())
}

/// Why no call could ever be made for `route`, as far as the fleet is known.
fn never_served(route: &Route, run: &RunSpec, env: Env) -> Option<NoProvider> {
    let mut ways = env.cx.pools.serving(route.tier);
    ways.retain(|way| is_allowed(way, run));
    if ways.is_empty() {
        return Some(NoProvider::NoCap(route.tier));
    }
    let online: Vec<_> =
        env.fleet.agents().iter().filter(|agent| agent.machine.is_some()).collect();
    if online.is_empty() {
        return None;
    }
    let unsandboxed: Option<Vec<_>> =
        online.iter().map(|agent| agent.check_sandbox().err()).collect();
    if let Some(waits) = unsandboxed {
        return Some(NoProvider::NoSandbox(Wait::each(waits)));
    }
    let is_installed = online.iter().any(|agent| ways.iter().any(|way| agent.serves(way.provider)));
    (!is_installed).then(|| NoProvider::NotInstalled { programs: programs(&ways) })
}

/// Whether neither the settings nor the run give a way's pool a cap of zero.
fn is_allowed(way: &Way, run: &RunSpec) -> bool {
    way.pool.cap > 0 && run.caps.get(&way.pool.name) != Some(&0)
}

fn check_run_cap(way: &Way, run: &Run, load: &Load) -> Result<(), Wait> {
    let pool = &way.pool.name;
    match run.spec.caps.get(pool) {
        Some(&cap) if load.calls_in_run(&run.id, pool) >= cap => {
            Err(Wait::RunCap { pool: pool.clone(), cap })
        }
        _ => Ok(()),
    }
}

fn programs(ways: &[Way]) -> Vec<String> {
    let programs: BTreeSet<_> = ways.iter().map(|way| &way.provider.program).collect();
    programs.into_iter().cloned().collect()
}
