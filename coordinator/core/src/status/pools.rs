//! How full each account's pools are, and each machine.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use agb_model::settings::Pool;
use agb_model::{Account, Provider, Timestamp, Window};

use crate::explain::{Stop, Wait};
use crate::fleet::{Agent, Room, Weight};
use crate::quota::Freshness;
use crate::schedule::{Env, Load, Schedule};

/// One pool in one account.
pub struct PoolUse<'a> {
    pub pool: &'a Pool,
    pub account: Account,
    /// Of the providers that serve it, this is the one with the most room.
    pub provider: &'a Provider,
    pub in_use: u32,
    pub cap: u32,
    pub state: PoolState,
    /// The window that sets the cap, or that a call has found spent.
    pub window: Option<Window>,
    pub resets_at: Option<Timestamp>,
    pub read_at: Option<Timestamp>,
    /// Whether that reading is too old to start a call on.
    pub is_stale: bool,
    /// Why it starts nothing.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PoolState {
    Metered,
    Unmetered,
    Unread,
    Depleted,
    /// Its quota cannot be read.
    Suspended,
}

/// Each pool in each account that has its program. A pool that the settings ask for is listed even
/// if none has.
pub(crate) fn pool_use<'a>(schedule: &Schedule, env: Env<'a>) -> Vec<PoolUse<'a>> {
    let load = Load::now(schedule.ad_hoc(), env.fleet);
    let agents = env.fleet.agents();
    let accounts: BTreeSet<_> = agents.iter().map(|agent| &agent.account).collect();
    let is_installed = |provider: &Provider, account: &Account| {
        agents
            .iter()
            .any(|agent| agent.account == *account && agent.programs.contains(&provider.program))
    };

    let mut all = Vec::new();
    for pool in env.cx.pools.iter() {
        let served = accounts.iter().filter_map(|account| {
            let providers = pool.providers().filter(|provider| is_installed(provider, account));
            providers
                .map(|provider| use_of(pool, account, provider, &load, env))
                .min_by_key(|pool_use| Reverse(pool_use.cap))
        });
        let served: Vec<_> = served.collect();
        if served.is_empty() && pool.is_asked_for {
            let account = env.cx.settings.agent.account.clone().unwrap_or_default();
            all.extend(
                pool.providers()
                    .next()
                    .map(|provider| use_of(pool, &account, provider, &load, env)),
            );
        }
        all.extend(served);
    }
    all.sort_by(|first, second| first.account.cmp(&second.account));
    all
}

/// An online agent's machine, with the jobs that it has now.
pub(crate) fn room_on<'a>(agent: &'a Agent, schedule: &Schedule, env: Env) -> Option<Room<'a>> {
    let leases = env.fleet.leases().live().filter(|lease| lease.agent == agent.name);
    let taken = Load::of(leases, schedule.ad_hoc()).weight_on(&agent.name);
    Room::of(agent, taken, env.cx).ok()
}

/// Why an online agent would leave a free slot empty, whatever the project.
pub(crate) fn hindrance_on(agent: &Agent, schedule: &Schedule, env: Env) -> Option<Wait> {
    let room = room_on(agent, schedule, env)?;
    let usual = Weight { processes: 1, memory: room.guards().job_memory() };
    agent.check_fitness(env.cx).and_then(|()| room.afford(usual)).err()
}

fn use_of<'a>(
    pool: &'a Pool,
    account: &Account,
    provider: &'a Provider,
    load: &Load,
    env: Env,
) -> PoolUse<'a> {
    let allowance = env.quota.allowance(account, provider, &pool.family, env.cx);
    let window = allowance.limiting_window;
    let (state, limit_ends) = match allowance.stop() {
        Some(Stop::Depleted { why, .. }) => (PoolState::Depleted, why.resets_at()),
        Some(_) => (PoolState::Suspended, None),
        None if allowance.freshness == Freshness::Unread => (PoolState::Unread, None),
        None if window.is_none() => (PoolState::Unmetered, None),
        None => (PoolState::Metered, None),
    };
    PoolUse {
        pool,
        account: account.clone(),
        provider,
        in_use: load.calls_in_pool(account, &pool.name),
        cap: if allowance.stop().is_some() { 0 } else { allowance.cap(pool.cap) },
        state,
        window,
        resets_at: limit_ends.or(window.and_then(|window| window.resets_at)),
        read_at: env.quota.meters().get(account, provider).and_then(|meter| meter.read_at()),
        is_stale: allowance.freshness == Freshness::Stale,
        reason: allowance.stop().map(Stop::to_string),
    }
}
