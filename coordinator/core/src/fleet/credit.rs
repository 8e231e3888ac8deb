//! Credit slots: a machine's further slots, whose calls its API key pays for.
//!
//! They cost money, so they take only what the quota's slots cannot. They count against no
//! account's caps, and come on top of the fleet's and the project's.

use std::time::Duration;

use agb_model::{AgentName, Cause, Credit, Miss, Timestamp, Usd};
use serde::{Deserialize, Serialize};

use super::{Agent, Fleet};
use crate::accounts::DailyCost;
use crate::context::Context;
use crate::explain::{NoCredit, Stop, Wait};

/// How long credit rests after a billing error, or any other refusal of its key.
const REFUSAL_REST: Duration = Duration::from_hours(6);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct CreditUse {
    spent: DailyCost,
    /// When its key was last refused, and in which words.
    refusal: Option<(Timestamp, String)>,
}

/// A machine's credit, as it is shown to people.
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

    pub(crate) fn has_credit_slots(&self) -> bool {
        self.credit().is_some_and(|credit| credit.has_key)
    }

    pub(crate) fn credit_standing(&self, cx: &Context) -> Option<CreditStanding<'_>> {
        let credit = self.credit()?;
        let reason = self.check_credit(credit, cx).err().map(|wait| wait.to_string());
        Some(CreditStanding { credit, spent_today: self.credit_use.spent.on(cx.today()), reason })
    }

    pub(crate) fn check_credit(&self, credit: &Credit, cx: &Context) -> Result<(), Wait> {
        let agent = self.name.clone();
        if !credit.has_key {
            return Err(Wait::NoCredit { agent, why: NoCredit::NoKey });
        }
        let stop = match self.credit_use.refusal.clone() {
            Some((at, summary)) if cx.now < at + REFUSAL_REST => {
                Stop::CreditRefused { agent, summary, until: at + REFUSAL_REST }
            }
            _ if self.credit_use.spent.on(cx.today()) >= credit.daily_limit => {
                Stop::CreditSpent { agent, limit: credit.daily_limit, until: cx.next_midnight() }
            }
            _ => return Ok(()),
        };
        Err(Wait::Stopped(stop))
    }
}

impl Fleet {
    pub(crate) fn charge_credit(
        &mut self,
        name: &AgentName,
        cost: Usd,
        miss: Option<&Miss>,
        cx: &Context,
    ) {
        let Some(Agent { credit_use, .. }) = self.agents.get_mut(name) else { return };
        credit_use.spent.add(cx.today(), cost);
        if let Some(miss) = miss
            && matches!(miss.cause, Cause::ProviderRefused | Cause::UsageLimit)
        {
            credit_use.refusal = Some((cx.now, miss.summary.clone()));
        }
    }
}
