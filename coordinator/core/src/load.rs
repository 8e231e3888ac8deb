//! How much of each slot and cap is taken, counted afresh from the live leases and ad-hoc tasks for each
//! dispatch, so that no counter can drift.

use std::collections::BTreeMap;

use agb_model::{Account, AdHocTask, AgentName, PoolName, RunId};

use crate::ad_hoc_tasks::Placed;
use crate::box_check::Weight;
use crate::quota::Draw;
use crate::{Core, Lease};

#[derive(Default)]
pub(crate) struct Load {
    /// This and `builds_on` leave out the builds on credit.
    pub(crate) builds: u32,
    pub(crate) builds_on: Counter<AgentName>,
    pub(crate) builds_for: Counter<RunId>,
    pub(crate) credit_on: Counter<AgentName>,
    pub(crate) credit_for: Counter<RunId>,
    pub(crate) checks_on: Counter<AgentName>,
    pub(crate) permits: Counter<(Account, PoolName)>,
    pub(crate) draws: Counter<Draw>,
    pub(crate) permits_for: Counter<(RunId, PoolName)>,
    weights: BTreeMap<AgentName, Weight>,
}

impl Load {
    pub(crate) fn of<'a>(
        leases: impl Iterator<Item = &'a Lease>,
        ad_hoc_tasks: impl Iterator<Item = &'a Placed>,
    ) -> Self {
        let mut load = Self::default();
        ad_hoc_tasks.for_each(|ad_hoc| load.add_ad_hoc_task(ad_hoc));
        for lease in leases {
            load.add_lease(lease);
            load.add_permit(lease);
        }
        load
    }

    pub(crate) fn weight_on(&self, agent: &AgentName) -> Weight {
        self.weights.get(agent).copied().unwrap_or_default()
    }

    pub(crate) fn add_lease(&mut self, lease: &Lease) {
        self.weights.insert(lease.agent.clone(), self.weight_on(&lease.agent) + lease.weight);
        if !lease.is_build() {
            return self.checks_on.add(lease.agent.clone());
        }
        self.builds_for.add(lease.run.clone());
        if lease.is_on_credit {
            self.credit_on.add(lease.agent.clone());
            self.credit_for.add(lease.run.clone());
        } else {
            self.builds += 1;
            self.builds_on.add(lease.agent.clone());
        }
    }

    pub(crate) fn add_permit(&mut self, lease: &Lease) {
        let Some(pool) = lease.open_permit().map(|permit| &permit.callee.pool) else { return };
        self.permits_for.add((lease.run.clone(), pool.clone()));
        lease.draw.iter().for_each(|draw| self.add_call(draw, pool));
    }

    pub(crate) fn add_ad_hoc_task(&mut self, Placed { agent, ad_hoc, weight, draw }: &Placed) {
        self.weights.insert(agent.clone(), self.weight_on(agent) + *weight);
        match (ad_hoc, draw) {
            (AdHocTask::Calls { callee, width, .. }, Some(draw)) => {
                (0..*width).for_each(|_| self.add_call(draw, &callee.pool));
            }
            (AdHocTask::Rehearsal(_), _) => self.checks_on.add(agent.clone()),
            _ => {}
        }
    }

    fn add_call(&mut self, draw: &Draw, pool: &PoolName) {
        self.permits.add((draw.account.clone(), pool.clone()));
        self.draws.add(draw.clone());
    }
}

impl Core {
    pub(crate) fn load_now(&self) -> Load {
        Load::of(self.live_leases(), self.ad_hoc_tasks.running())
    }
}

pub(crate) struct Counter<K>(BTreeMap<K, u32>);

impl<K> Default for Counter<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Counter<K> {
    pub(crate) fn get(&self, key: &K) -> u32 {
        self.0.get(key).copied().unwrap_or(0)
    }

    fn add(&mut self, key: K) {
        *self.0.entry(key).or_default() += 1;
    }
}
