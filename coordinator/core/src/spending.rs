//! What each call used, its sums, and the dollar limits on them.
//!
//! A cost is known only when its call has ended, so a limit stops the next call and never this one.

use agb_model::{
    AgentName, Callee, Cause, DAY, PoolName, Progress, RepoId, Role, RunId, TicketId, Timestamp,
    Usage, Usd,
};
use serde::{Deserialize, Serialize};

use crate::quota::Stop;
use crate::record::Record;
use crate::table::{Row, Wrap};
use crate::wait::Wait;
use crate::{Core, Fact, Lease};

/// One model call that has ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Call {
    pub ended_at: Timestamp,
    pub agent: AgentName,
    pub role: Role,
    pub pool: PoolName,
    pub model: String,
    pub is_on_credit: bool,
    pub usage: Usage,
    /// Why it got no answer.
    pub miss: Option<Cause>,
}

impl Call {
    /// As `pool/model`.
    pub(crate) fn callee(&self) -> String {
        format!("{}/{}", self.pool, self.model)
    }
}

/// All that has been spent on a repository, for as long as it has a run on record.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProjectUsage {
    pub repo: RepoId,
    pub usage: Usage,
}

impl Row for ProjectUsage {
    type Id = RepoId;
    const KIND: &'static str = "usage";
    const RECORD: Wrap<Self> = Record::Usage;

    fn id(&self) -> RepoId {
        self.repo.clone()
    }
}

/// The cost of the latest day on which there was any.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DailyCost {
    day: u64,
    cost: Usd,
}

impl DailyCost {
    /// A clock that is set back brings no new allowance.
    pub(crate) fn on(self, day: u64) -> Usd {
        if day > self.day { Usd(0) } else { self.cost }
    }

    pub(crate) fn add(&mut self, day: u64, cost: Usd) {
        *self = Self { day, cost: self.on(day) };
        self.cost += cost;
    }
}

impl Core {
    pub fn project_usage(&self) -> impl Iterator<Item = &ProjectUsage> {
        self.project_usage.iter()
    }

    pub fn spent_today(&self) -> Usd {
        self.meta.spent.on(self.today())
    }

    /// Takes in the calls that `progress` adds to the lease's last report. Each needed a permit, and
    /// the next is issued only after this, so there is one at most.
    pub(crate) fn count_call(&mut self, lease: &Lease, progress: &Progress) {
        let has_ended = progress.calls_ended > lease.progress.calls_ended;
        let Some(permit) = lease.permit.as_ref().filter(|_| has_ended) else { return };
        let (callee, miss) = (&permit.callee, progress.miss.as_ref());
        let usage = self.charge_day(callee, progress.usage.since(lease.progress.usage));
        let call = Call {
            ended_at: self.now,
            agent: lease.agent.clone(),
            role: lease.progress.stage.role(),
            pool: callee.pool.clone(),
            model: callee.model.clone(),
            is_on_credit: permit.is_on_credit,
            usage,
            miss: miss.map(|miss| miss.cause),
        };
        self.record(Fact::Called { model: call.callee(), cost: usage.cost });
        for id in self.clump_of(&lease.ticket) {
            self.tickets.edit(&id, |ticket| _ = ticket.stage_times.models.insert(call.callee()));
        }
        self.tickets.edit(&lease.ticket, |ticket| ticket.charge(call));
        self.charge_run(&lease.run, &callee.pool, usage);
        match (&lease.draw, miss) {
            (None, miss) => self.charge_credit(&lease.agent, usage.cost, miss),
            (Some(draw), Some(miss)) => self.take_miss(&lease.agent, callee, draw, miss),
            (Some(_), None) => {}
        }
    }

    /// Returns the usage with its cost, which `[prices]` gives if the provider did not.
    pub(crate) fn charge_day(&mut self, callee: &Callee, mut usage: Usage) -> Usage {
        if let Some(price) =
            self.settings.prices.get(&callee.model).filter(|_| usage.cost == Usd(0))
        {
            usage.cost = price.of(usage);
        }
        self.meta.spent.add(self.today(), usage.cost);
        usage
    }

    fn charge_run(&mut self, id: &RunId, pool: &PoolName, usage: Usage) {
        let Some(run) = self.runs.get_mut(id) else { return };
        *run.requests.entry(pool.clone()).or_default() += 1;
        run.usage += usage;
        let mut total = self.project_usage.get(&run.repo).map(|it| it.usage).unwrap_or_default();
        total += usage;
        self.project_usage.insert(ProjectUsage { repo: run.repo.clone(), usage: total });
    }

    pub(crate) fn check_daily_limit(&self) -> Result<(), Wait> {
        match self.settings.quota.max_daily_cost {
            Some(limit) if self.spent_today() >= limit => {
                Err(Wait::Stopped(Stop::DailyLimit { limit, until: self.next_midnight() }))
            }
            _ => Ok(()),
        }
    }

    /// For a ticket that is about to make a call. Says whether it was parked.
    pub(crate) fn park_if_too_costly(&mut self, id: &TicketId, run: &RunId) -> bool {
        let (cost, limit) =
            (self.tickets[id].tally.cost, self.runs[run].spec.policy.max_ticket_cost);
        let Some(limit) = limit.filter(|limit| cost >= *limit) else { return false };
        self.park(id, format!("it has cost {cost}, and max_ticket_usd is {limit}"));
        true
    }

    pub(crate) fn today(&self) -> u64 {
        self.utc_offset.day_of(self.now)
    }

    pub(crate) fn next_midnight(&self) -> Timestamp {
        self.utc_offset.midnight_before(self.now) + DAY
    }
}
