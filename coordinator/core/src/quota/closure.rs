//! What follows for other calls when one gets no answer.
//!
//! A usage limit closes the family for the whole account. A refusal closes that way on that machine
//! alone, since it may be the machine's login. An outage only makes other ways come first.

use std::time::Duration;

use agb_model::settings::Way;
use agb_model::{AgentName, Callee, Cause, Miss, PoolName, ProviderName, Timestamp};
use serde::{Deserialize, Serialize};

use super::caps::RESET_MARGIN;
use super::{Depletion, Draw, Login, Stop};
use crate::record::Record;
use crate::table::{Row, Wrap};
use crate::{Agent, Core};

/// How long a usage limit is taken to last if the provider does not say.
const UNKNOWN_LIMIT: Duration = Duration::from_hours(1);
const REFUSAL_REST: Duration = Duration::from_mins(15);
const OUTAGE_REST: Duration = Duration::from_mins(2);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Closure {
    draw: Draw,
    /// The provider that met the limit.
    provider: ProviderName,
    since: Timestamp,
    resets_at: Option<Timestamp>,
}

impl Closure {
    fn until(&self) -> Timestamp {
        self.resets_at.map_or(self.since + UNKNOWN_LIMIT, |reset| reset + RESET_MARGIN)
    }
}

fn key(Draw { account, family }: &Draw) -> String {
    format!("{account}/{family}")
}

impl Row for Closure {
    type Id = String;
    const KIND: &'static str = "closure";
    const RECORD: Wrap<Self> = Record::Closure;

    fn id(&self) -> String {
        key(&self.draw)
    }
}

/// The latest refusal or outage that a machine met in one pool.
#[derive(Debug, Clone)]
pub(crate) struct MergeRefusal {
    pool: PoolName,
    provider: ProviderName,
    /// What the provider said, if it refused.
    refusal: Option<String>,
    until: Timestamp,
}

impl Core {
    pub(crate) fn take_miss(
        &mut self,
        agent: &AgentName,
        callee: &Callee,
        draw: &Draw,
        miss: &Miss,
    ) {
        let (refusal, rest) = match miss.cause {
            Cause::UsageLimit => return self.close(draw, &callee.provider.name, miss.resets_at),
            Cause::ProviderRefused => (Some(miss.summary.clone()), REFUSAL_REST),
            Cause::ProviderUnavailable => {
                // Some providers say no more than this when their quota has run out.
                self.doubt(&Login::new(&draw.account, &callee.provider));
                (None, OUTAGE_REST)
            }
            _ => return,
        };
        let (pool, provider) = (callee.pool.clone(), callee.provider.name.clone());
        if let Some(agent) = self.agents.get_volatile(agent) {
            agent.rebuffs.retain(|it| (&it.pool, &it.provider) != (&pool, &provider));
            agent.rebuffs.push(MergeRefusal { pool, provider, refusal, until: self.now + rest });
        }
    }

    pub(super) fn closure_of(&self, draw: &Draw) -> Option<(Depletion, Option<Timestamp>)> {
        let closure = self.closures.get(&key(draw)).filter(|it| self.now < it.until())?;
        Some((Depletion::Limit { resets_at: closure.resets_at }, Some(closure.until())))
    }

    pub(crate) fn is_rebuffed(&self, agent: &Agent, way: &Way) -> bool {
        self.rebuff(agent, way).is_some()
    }

    pub(crate) fn refusal(&self, agent: &Agent, way: &Way) -> Option<Stop> {
        let MergeRefusal { refusal, until, .. } = self.rebuff(agent, way)?;
        Some(Stop::Refused { agent: agent.name.clone(), summary: refusal.clone()?, until: *until })
    }

    /// Ends the closures that a probe has just shown to be over. One that follows the limit closely
    /// proves nothing, since a service's figures lag.
    pub(super) fn reopen_early(&mut self, login: &Login) {
        let provider = self.pools.providers().find(|it| it.name == login.provider);
        let is_over = |closure: &Closure| {
            let Draw { account, family } = &closure.draw;
            let level = provider.and_then(|provider| self.supply(account, provider, family).level);
            (account, &closure.provider) == (&login.account, &login.provider)
                && !self.is_within(closure.since, self.settings.quota.interval())
                && level.is_some_and(|level| level.cap > 0)
        };
        for id in self.closures.ids_where(is_over) {
            self.closures.remove(&id);
        }
    }

    /// For when the owner asks for work, perhaps having mended a login.
    pub(crate) fn forget_rebuffs(&mut self) {
        self.agents.iter_volatile().for_each(|agent| agent.rebuffs.clear());
    }

    /// For when the owner says that the quota is back.
    pub(crate) fn forget_closures(&mut self) {
        for id in self.closures.ids_where(|_| true) {
            self.closures.remove(&id);
        }
    }

    fn rebuff<'a>(&self, agent: &'a Agent, way: &Way) -> Option<&'a MergeRefusal> {
        let is_this =
            |it: &&MergeRefusal| it.pool == way.pool.name && it.provider == way.provider.name;
        agent.rebuffs.iter().find(is_this).filter(|rebuff| self.now < rebuff.until)
    }

    fn close(&mut self, draw: &Draw, provider: &ProviderName, resets_at: Option<Timestamp>) {
        let resets_at = resets_at.filter(|reset| self.now < *reset + RESET_MARGIN);
        let known = self.closure_of(draw).and_then(|(depletion, _)| depletion.resets_at());
        let (draw, provider) = (draw.clone(), provider.clone());
        self.closures.insert(Closure {
            draw,
            provider,
            since: self.now,
            resets_at: resets_at.max(known),
        });
    }
}
