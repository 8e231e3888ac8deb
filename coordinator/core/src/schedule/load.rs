//! How much of each slot and cap is taken. It is counted afresh for each dispatch, from the live
//! leases and the ad-hoc tasks, so that no counter can drift.

use std::collections::BTreeMap;

use agb_model::{Account, AdHocTask, AgentName, PoolName, RunId};

use super::AdHocTasks;
use super::ad_hoc::Placed;
use crate::accounts::QuotaKey;
use crate::explain::Wait;
use crate::fleet::{Fleet, Lease, Weight};
use crate::mutant::Mutant;

#[derive(Default)]
pub(crate) struct Load {
    quota_builds: u32,
    quota_builds_on: Counter<AgentName>,
    credit_builds_on: Counter<AgentName>,
    builds_in: Counter<RunId>,
    credit_builds_in: Counter<RunId>,
    checks_on: Counter<AgentName>,
    calls_in_pool: Counter<(Account, PoolName)>,
    calls_in_family: Counter<QuotaKey>,
    calls_in_run: Counter<(RunId, PoolName)>,
    weights: BTreeMap<AgentName, Weight>,
}

impl Load {
    pub(crate) fn now(ad_hoc: &AdHocTasks, fleet: &Fleet) -> Self {
        Self::of(fleet.leases().live(), ad_hoc)
    }

    pub(crate) fn of<'a>(leases: impl Iterator<Item = &'a Lease>, ad_hoc: &AdHocTasks) -> Self {
        let mut load = Self::default();
        for placed in ad_hoc.running() {
            load.add_ad_hoc(placed);
        }
        for lease in leases {
            if lease.is_build() {
                load.add_build(&lease.run, &lease.agent, lease.weight, lease.is_on_credit);
            } else {
                load.add_check(&lease.agent, lease.weight);
            }
            if let Some(permit) = lease.open_permit() {
                load.add_permit(&lease.run, &permit.callee.pool, lease.quota_key.as_ref());
            }
        }
        load
    }

    /// The builds of the whole fleet that are not on credit.
    pub(super) fn quota_builds(&self) -> u32 {
        self.quota_builds
    }

    /// An agent's builds that are not on credit.
    pub(super) fn builds_on(&self, agent: &AgentName) -> u32 {
        self.quota_builds_on.get(agent)
    }

    pub(super) fn credit_builds_on(&self, agent: &AgentName) -> u32 {
        self.credit_builds_on.get(agent)
    }

    /// All of a run's builds, those on credit included.
    pub(super) fn builds_in(&self, run: &RunId) -> u32 {
        self.builds_in.get(run)
    }

    pub(super) fn quota_builds_in(&self, run: &RunId) -> u32 {
        self.builds_in.get(run) - self.credit_builds_in.get(run)
    }

    /// Whether an agent's one slot for checks is free.
    pub(super) fn check_slot_on(&self, agent: &AgentName) -> Result<(), Wait> {
        if self.checks_on.get(agent) == 0 {
            Ok(())
        } else {
            Err(Wait::CheckSlot { agent: agent.clone() })
        }
    }

    pub(crate) fn calls_in_pool(&self, account: &Account, pool: &PoolName) -> u32 {
        self.calls_in_pool.get(&(account.clone(), pool.clone()))
    }

    pub(super) fn calls_in_family(&self, key: &QuotaKey) -> u32 {
        self.calls_in_family.get(key)
    }

    pub(super) fn calls_in_run(&self, run: &RunId, pool: &PoolName) -> u32 {
        self.calls_in_run.get(&(run.clone(), pool.clone()))
    }

    pub(crate) fn weight_on(&self, agent: &AgentName) -> Weight {
        self.weights.get(agent).copied().unwrap_or_default()
    }

    pub(super) fn add_build(
        &mut self,
        run: &RunId,
        agent: &AgentName,
        weight: Weight,
        is_on_credit: bool,
    ) {
        self.add_weight(agent, weight);
        self.builds_in.add(run.clone());
        if is_on_credit {
            self.credit_builds_on.add(agent.clone());
            self.credit_builds_in.add(run.clone());
        } else {
            self.quota_builds += 1;
            self.quota_builds_on.add(agent.clone());
        }
    }

    pub(super) fn add_check(&mut self, agent: &AgentName, weight: Weight) {
        self.add_weight(agent, weight);
        self.checks_on.add(agent.clone());
    }

    /// A call on credit has no `quota_key`, and counts only against its run's cap.
    pub(super) fn add_permit(
        &mut self,
        run: &RunId,
        pool: &PoolName,
        quota_key: Option<&QuotaKey>,
    ) {
        self.calls_in_run.add((run.clone(), pool.clone()));
        if let Some(key) = quota_key {
            self.add_call(key, pool);
        }
    }

    pub(super) fn add_ad_hoc(&mut self, placed: &Placed) {
        self.add_weight(&placed.agent, placed.weight);
        match (&placed.task, &placed.quota_key) {
            (AdHocTask::Calls { callee, width, .. }, Some(key)) => {
                for _ in 0..*width {
                    self.add_call(key, &callee.pool);
                }
            }
            (AdHocTask::GateCheck(_) | AdHocTask::Rehearsal(_), _) => {
                self.checks_on.add(placed.agent.clone())
            }
            _ => {}
        }
    }

    fn add_weight(&mut self, agent: &AgentName, weight: Weight) {
        let earlier = if Mutant::EarlierJobsNotWeighed.is_active() {
            Weight::default()
        } else {
            self.weight_on(agent)
        };
        self.weights.insert(agent.clone(), earlier + weight);
    }

    fn add_call(&mut self, key: &QuotaKey, pool: &PoolName) {
        self.calls_in_pool.add((key.account.clone(), pool.clone()));
        self.calls_in_family.add(key.clone());
    }
}

struct Counter<K>(BTreeMap<K, u32>);

impl<K> Default for Counter<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Counter<K> {
    fn get(&self, key: &K) -> u32 {
        self.0.get(key).copied().unwrap_or(0)
    }

    fn add(&mut self, key: K) {
        *self.0.entry(key).or_default() += 1;
    }
}
