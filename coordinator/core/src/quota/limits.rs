//! What follows for other calls when one gets no answer.
//!
//! A usage limit closes a family to one provider in the whole account, since another provider has a
//! quota of its own. If the limit is one model's, it closes only that model. A refusal closes that
//! pool and provider on that machine alone, since it may be the machine's login. An outage only
//! makes other pools and providers come first.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use agb_model::settings::Way;
use agb_model::{AgentName, Callee, Cause, Family, Miss, PoolName, ProviderName, Timestamp};
use serde::{Deserialize, Serialize};

use super::caps::RESET_MARGIN;
use crate::accounts::{Login, QuotaKey};
use crate::context::Context;
use crate::explain::{Depletion, Stop};
use crate::table::{Changes, Row, Table};

/// How long a usage limit is taken to last if the provider does not say.
const UNKNOWN_LIMIT: Duration = Duration::from_hours(1);
const REFUSAL_REST: Duration = Duration::from_mins(15);
const OUTAGE_REST: Duration = Duration::from_mins(2);

#[derive(Clone)]
pub(crate) struct Limits {
    usage_limits: Table<UsageLimit>,
    /// These are not stored, so a coordinator that starts gives every provider a try.
    rejections: BTreeMap<AgentName, Vec<Rejection>>,
}

/// A usage limit that a call has met.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct UsageLimit {
    #[serde(rename = "draw")]
    key: QuotaKey,
    /// The provider that met the limit.
    provider: ProviderName,
    since: Timestamp,
    resets_at: Option<Timestamp>,
    /// A limit of format 1 has none, and its id does not name its provider.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reach: Option<Reach>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reach {
    Family,
    Model(String),
}

impl UsageLimit {
    pub(super) fn family(&self) -> &Family {
        &self.key.family
    }

    /// The one model that it closes, unless it closes the family.
    pub(super) fn model(&self) -> Option<&str> {
        match &self.reach {
            Some(Reach::Model(model)) => Some(model),
            Some(Reach::Family) | None => None,
        }
    }

    fn until(&self) -> Timestamp {
        self.resets_at.map_or(self.since + UNKNOWN_LIMIT, |reset| reset + RESET_MARGIN)
    }

    fn is_on(&self, login: &Login) -> bool {
        self.key.account == login.account && self.provider == login.provider
    }
}

/// The latest refusal or outage that a machine has met in one pool.
#[derive(Debug, Clone)]
struct Rejection {
    pool: PoolName,
    provider: ProviderName,
    /// What the provider said, if it refused.
    refusal: Option<String>,
    until: Timestamp,
}

impl Limits {
    pub(super) fn restore(usage_limits: Table<UsageLimit>) -> Self {
        Self { usage_limits, rejections: BTreeMap::new() }
    }

    pub(super) fn collect_changes<Record: From<Arc<UsageLimit>>>(
        &mut self,
        changes: &mut Changes<Record>,
    ) {
        self.usage_limits.collect_changes(changes);
    }

    pub(super) fn have_changed(&self) -> bool {
        self.usage_limits.changed().next().is_some()
    }

    /// The usage limit in force on a whole family, or else on one `model` of it, and when it ends.
    pub(super) fn depletion(
        &self,
        login: &Login,
        family: &Family,
        model: Option<&str>,
        now: Timestamp,
    ) -> Option<(Depletion, Option<Timestamp>)> {
        let is_its = |limit: &&UsageLimit| {
            limit.is_on(login) && limit.family() == family && limit.model() == model
        };
        let limit = self.usage_limits.iter().filter(is_its).max_by_key(|limit| limit.until())?;
        (now < limit.until())
            .then_some((Depletion::Limit { resets_at: limit.resets_at }, Some(limit.until())))
    }

    /// Whether `agent` has lately met a refusal or an outage on `way`.
    pub(crate) fn has_rejected(&self, agent: &AgentName, way: &Way, now: Timestamp) -> bool {
        self.rejection(agent, way, now).is_some()
    }

    /// The refusal that closes `way` to `agent`.
    pub(crate) fn refusal(&self, agent: &AgentName, way: &Way, now: Timestamp) -> Option<Stop> {
        let Rejection { refusal, until, .. } = self.rejection(agent, way, now)?;
        Some(Stop::Refused { agent: agent.clone(), summary: refusal.clone()?, until: *until })
    }

    /// What each provider has said that has refused a machine, and has not served it since.
    pub(crate) fn refusals(&self) -> impl Iterator<Item = (&AgentName, &ProviderName, &str)> {
        self.rejections.iter().flat_map(|(agent, rejections)| {
            rejections.iter().filter_map(move |rejection| {
                Some((agent, &rejection.provider, rejection.refusal.as_deref()?))
            })
        })
    }

    /// A provider has served `agent`, so the refusals that it has rested from are over.
    pub(crate) fn record_answer(&mut self, agent: &AgentName, callee: &Callee, now: Timestamp) {
        if let Some(rejections) = self.rejections.get_mut(agent) {
            rejections
                .retain(|earlier| earlier.provider != callee.provider.name || now < earlier.until);
        }
    }

    pub(super) fn record_miss(
        &mut self,
        agent: &AgentName,
        callee: &Callee,
        key: &QuotaKey,
        miss: &Miss,
        now: Timestamp,
    ) {
        let provider = callee.provider.name.clone();
        let (refusal, rest) = match miss.cause {
            Cause::UsageLimit => {
                let reach = if miss.is_of_one_model {
                    Reach::Model(callee.model.clone())
                } else {
                    Reach::Family
                };
                let resets_at = miss.resets_at.filter(|reset| now < *reset + RESET_MARGIN);
                let limit = UsageLimit {
                    key: key.clone(),
                    provider,
                    since: now,
                    resets_at,
                    reach: Some(reach),
                };
                return self.record_usage_limit(limit);
            }
            Cause::ProviderRefused => (Some(miss.summary.clone()), REFUSAL_REST),
            Cause::ProviderUnavailable => (None, OUTAGE_REST),
            _ => return,
        };
        let rejections = self.rejections.entry(agent.clone()).or_default();
        rejections.retain(|earlier| earlier.pool != callee.pool || earlier.provider != provider);
        rejections.push(Rejection {
            pool: callee.pool.clone(),
            provider,
            refusal,
            until: now + rest,
        });
    }

    /// The limits that a new reading of `login` may lift. A reading that follows a limit closely
    /// proves nothing, since a service's figures lag.
    pub(super) fn liftable<'a>(
        &'a self,
        login: &'a Login,
        cx: &'a Context,
    ) -> impl Iterator<Item = &'a UsageLimit> {
        let of_login = self.usage_limits.iter().filter(|limit| limit.is_on(login));
        of_login.filter(|limit| !cx.is_within(limit.since, cx.settings.quota.interval()))
    }

    pub(super) fn lift(&mut self, limit: &UsageLimit) {
        self.usage_limits.remove(&limit.id());
    }

    /// The owner says that the quota is back.
    pub(crate) fn forget_usage_limits(&mut self) {
        self.usage_limits.remove_where(|_| true);
    }

    pub(crate) fn forget_rejections(&mut self) {
        self.rejections.clear();
    }

    pub(crate) fn forget_agent(&mut self, agent: &AgentName) {
        self.rejections.remove(agent);
    }

    fn rejection(&self, agent: &AgentName, way: &Way, now: Timestamp) -> Option<&Rejection> {
        let is_on_way = |rejection: &&Rejection| {
            rejection.pool == way.pool.name && rejection.provider == way.provider.name
        };
        self.rejections.get(agent)?.iter().find(is_on_way).filter(|rejection| now < rejection.until)
    }

    /// A limit that names no end does not shorten one that has.
    fn record_usage_limit(&mut self, limit: UsageLimit) {
        self.usage_limits.remove_where(|earlier| earlier.until() <= limit.since);
        let known = self.usage_limits.get(&limit.id()).and_then(|earlier| earlier.resets_at);
        self.usage_limits.insert(UsageLimit { resets_at: limit.resets_at.max(known), ..limit });
    }
}

impl Row for UsageLimit {
    type Id = String;
    const KIND: &'static str = "closure";

    fn id(&self) -> String {
        let Self { key: QuotaKey { account, family }, provider, reach, .. } = self;
        match reach {
            None => format!("{account}/{family}"),
            Some(Reach::Family) => format!("{account}/{family}/{provider}"),
            Some(Reach::Model(model)) => format!("{account}/{family}/{provider}/{model}"),
        }
    }
}
