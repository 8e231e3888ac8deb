//! Each account's pools as they stand, for people. Reading only.

use std::collections::BTreeSet;

use agb_model::settings::Pool;
use agb_model::{Account, Provider, Timestamp, Window};

use super::{Knowledge, Stop};
use crate::Core;
use crate::load::Load;

pub struct PoolUse<'a> {
    pub pool: &'a Pool,
    pub account: Account,
    /// Of the providers that serve it, the one with the most room.
    pub provider: &'a Provider,
    pub in_use: u32,
    pub cap: u32,
    pub state: PoolState,
    /// The window that sets the cap.
    pub window: Option<Window>,
    pub resets_at: Option<Timestamp>,
    pub read_at: Option<Timestamp>,
    /// Why it starts nothing.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PoolState {
    Metered,
    Unmetered,
    Unread,
    Depleted,
    Suspended,
}

impl Core {
    pub fn pool_use(&self) -> Vec<PoolUse<'_>> {
        let load = self.load_now();
        let accounts: BTreeSet<_> = self.agents.iter().map(|agent| &agent.account).collect();
        let is_installed = |provider: &Provider, account: &Account| {
            self.agents
                .iter()
                .any(|it| it.account == *account && it.programs.contains(&provider.program))
        };
        let mut uses = Vec::new();
        for pool in self.pools.iter() {
            let served = accounts.iter().filter_map(|account| {
                let providers = pool.providers().filter(|it| is_installed(it, account));
                let uses = providers.map(|provider| self.use_of(pool, account, provider, &load));
                uses.min_by_key(|it| std::cmp::Reverse(it.cap))
            });
            let before = uses.len();
            uses.extend(served);
            if uses.len() == before && pool.is_asked_for {
                let account = self.settings.agent.account.clone().unwrap_or_default();
                uses.extend(
                    pool.providers().next().map(|it| self.use_of(pool, &account, it, &load)),
                );
            }
        }
        uses.sort_by(|a, b| a.account.cmp(&b.account));
        uses
    }

    fn use_of<'a>(
        &self,
        pool: &'a Pool,
        account: &Account,
        provider: &'a Provider,
        load: &Load,
    ) -> PoolUse<'a> {
        let (supply, meter) =
            (self.supply(account, provider, &pool.family), self.meter(account, provider));
        let window = supply.level.map(|level| level.window);
        let (state, limit_ends) = match supply.stop() {
            Some(Stop::Depleted { why, .. }) => (PoolState::Depleted, why.resets_at()),
            Some(_) => (PoolState::Suspended, None),
            None if supply.knowledge == Knowledge::None => (PoolState::Unread, None),
            None if window.is_none() => (PoolState::Unmetered, None),
            None => (PoolState::Metered, None),
        };
        PoolUse {
            pool,
            account: account.clone(),
            provider,
            in_use: load.permits.get(&(account.clone(), pool.name.clone())),
            cap: if supply.stop().is_some() { 0 } else { supply.cap(pool.cap) },
            state,
            window,
            resets_at: limit_ends.or(window.and_then(|window| window.resets_at)),
            read_at: meter.filter(|meter| meter.reading.is_some()).map(|meter| meter.read_at),
            reason: supply.stop().map(Stop::to_string),
        }
    }
}
