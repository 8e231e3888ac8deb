//! Credit slots: a machine's further slots, whose calls its API key pays for.
//!
//! They cost money, so they take only what the quota's slots cannot. They count against no
//! account's caps, and come on top of the fleet's and the project's.

use std::time::Duration;

use agb_model::settings::Way;
use agb_model::{AgentName, Cause, Credit, Miss, Timestamp, Usd};
use serde::{Deserialize, Serialize};

use crate::load::Load;
use crate::quota::Stop;
use crate::routing::{Choice, Need, check_run_cap};
use crate::spending::DailyCost;
use crate::wait::Wait;
use crate::{Agent, Core, Run};

/// How long credit rests after a billing error, or any other refusal of its key.
const REFUSAL_REST: Duration = Duration::from_hours(6);

/// What has become of a machine's credit.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct CreditUse {
    spent: DailyCost,
    /// When its key was last refused, and in which words.
    refusal: Option<(Timestamp, String)>,
}

/// A machine's credit, for people.
pub struct CreditStanding<'a> {
    pub credit: &'a Credit,
    pub spent_today: Usd,
    /// Why its slots are closed.
    pub reason: Option<String>,
}

impl Agent {
    pub(crate) fn credit(&self) -> Option<&Credit> {
        self.machine.as_ref()?.credit.as_ref()
    }
}

impl Core {
    pub fn credit_of<'a>(&self, agent: &'a Agent) -> Option<CreditStanding<'a>> {
        let credit = agent.credit()?;
        let reason = self.check_credit(agent, credit).err().as_ref().map(Wait::to_string);
        Some(CreditStanding {
            credit,
            spent_today: agent.credit_use.spent.on(self.today()),
            reason,
        })
    }

    pub(crate) fn has_credit_slots(&self, agent: &Agent) -> bool {
        agent.credit().is_some_and(|credit| credit.has_key)
    }

    pub(crate) fn choose_on_credit(
        &self,
        need: &Need,
        run: &Run,
        load: &Load,
    ) -> Result<Choice, Wait> {
        let Need { route, agent, .. } = *need;
        let credit = agent.credit().ok_or_else(|| self.lack(route, agent))?;
        self.check_credit(agent, credit)?;
        let ways = self.usable_ways(route, &run.spec, agent);
        let way =
            ways.iter().find(|way| way.provider.name == credit.provider).ok_or_else(|| {
                let why =
                    format!("{} builds no {} ticket there", credit.provider, route.tier.as_str());
                Wait::NoCredit { agent: agent.name.clone(), why }
            })?;
        if !self.has_known_cost(way) {
            let why = format!("[prices] has no entry for {}", way.model);
            return Err(Wait::NoCredit { agent: agent.name.clone(), why });
        }
        check_run_cap(way, run, load)?;
        Ok(Choice { callee: way.callee(), draw: None })
    }

    pub(crate) fn charge_credit(&mut self, agent: &AgentName, cost: Usd, miss: Option<&Miss>) {
        let today = self.today();
        let Some(Agent { credit_use, .. }) = self.agents.get_mut(agent) else { return };
        credit_use.spent.add(today, cost);
        if let Some(miss) =
            miss.filter(|it| matches!(it.cause, Cause::ProviderRefused | Cause::UsageLimit))
        {
            credit_use.refusal = Some((self.now, miss.summary.clone()));
        }
    }

    /// Without that, the daily limit would never be reached.
    fn has_known_cost(&self, way: &Way) -> bool {
        way.provider.kind.reports_cost() || self.settings.prices.contains_key(way.model)
    }

    fn check_credit(&self, agent: &Agent, credit: &Credit) -> Result<(), Wait> {
        let (CreditUse { spent, refusal }, agent) = (&agent.credit_use, agent.name.clone());
        if !credit.has_key {
            return Err(Wait::NoCredit { agent, why: "its key is not set".to_owned() });
        }
        let stop = match refusal.clone() {
            Some((at, summary)) if self.now < at + REFUSAL_REST => {
                Stop::CreditRefused { agent, summary, until: at + REFUSAL_REST }
            }
            _ if spent.on(self.today()) >= credit.daily_limit => {
                Stop::CreditSpent { agent, limit: credit.daily_limit, until: self.next_midnight() }
            }
            _ => return Ok(()),
        };
        Err(Wait::Stopped(stop))
    }
}
