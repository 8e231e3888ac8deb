//! `[pipeline]`: how hard agb tries for a ticket. A project may override each key.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Period;
use crate::{CheckPolicy, Gate, GateEntry, Gates, Policy, Source, Usd};

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Pipeline {
    /// Whether a planner comes before the builder of an issue. Default: true.
    pub(super) plan: Option<bool>,
    /// Whether a second model reviews each change to code. Default: true.
    pub(super) review: Option<bool>,
    /// Whether an issue's change may measure no better than its base. Default: false.
    pub(super) accept_unchanged: Option<bool>,
    /// Whether gates may use the network. Default: true.
    pub(super) gate_network: Option<bool>,
    /// How many megabytes one change may add. Default: 10.
    pub(super) max_added_mb: Option<NonZeroU32>,
    /// Passes of building and checking in one attempt. Default: 3.
    pub(super) rounds: Option<NonZeroU32>,
    /// Failed attempts before a ticket is given up. Default: 2 for plans, 3 for issues.
    pub(super) strikes: Option<NonZeroU32>,
    /// For one model call. 10 silent minutes end it too. Default: 30m.
    pub(super) call_timeout: Option<Period>,
    /// Default: 20m.
    pub(super) gate_timeout: Option<Period>,
    /// How long a landing may be held up before its run stops. Default: 10m.
    pub(super) landing_timeout: Option<Period>,
    /// How long a run waits for quota. Default: 6h.
    pub(super) quota_timeout: Option<Period>,
    /// The cost at which a ticket is parked. Default: none.
    #[serde(deserialize_with = "super::money::some_dollars")]
    #[schemars(with = "Option<f64>")]
    pub(super) max_ticket_usd: Option<Usd>,
    /// The wait after an issue's first failure. Default: 15m for scans, none for burns.
    pub(super) backoff: Option<Period>,
    /// Whether a ticket waits for the files that others hold. Default: true.
    pub(super) holds: Option<bool>,
    /// How long an open pull request or a parked ticket holds its files. Default: 72h.
    pub(super) hold_ttl: Option<Period>,
    /// How often one pull request goes back to a builder. Default: 5.
    pub(super) fix_rounds: Option<u32>,
    /// The most changes that are gated together and then merged. Default: 32.
    pub(super) max_batch: Option<NonZeroU32>,
    /// How long a tripped breaker waits before each trial. Default: 30m.
    pub(super) breaker_cooldown: Option<Period>,
    /// Whether an issue must say what blocks it, even if nothing does. Default: false.
    pub(super) require_blocker_statement: Option<bool>,
    /// Default: `agb/`.
    pub(super) branch_prefix: Option<String>,
}

impl Pipeline {
    pub fn policy(&self, source: &Source) -> Policy {
        let backoff = self.backoff.map(|period| period.0);
        // Whoever starts a burn is waiting for it, so it backs off only if that is asked for.
        let (strikes, backoff) = match source {
            Source::Plan(_) => (2, None),
            Source::Burn | Source::Issue(_) => (3, backoff),
            Source::Scan => (3, backoff.or(Some(Duration::from_mins(15)))),
        };
        Policy {
            rounds: self.rounds.map_or(3, NonZeroU32::get),
            strikes: self.strikes.map_or(strikes, NonZeroU32::get),
            call_timeout: self.call_timeout(),
            landing_timeout: Period::or(self.landing_timeout, Duration::from_mins(10)),
            quota_timeout: Period::or(self.quota_timeout, Duration::from_hours(6)),
            backoff,
            max_ticket_cost: self.max_ticket_usd,
            holds: self.holds != Some(false),
            hold_ttl: Period::or(self.hold_ttl, Duration::from_hours(72)),
            fix_rounds: self.fix_rounds.unwrap_or(5),
            max_batch: self.max_batch.map_or(32, NonZeroU32::get),
        }
    }

    pub fn check_policy(&self, source: &Source) -> CheckPolicy {
        let is_for_tracker = !matches!(source, Source::Plan(_));
        CheckPolicy {
            plans: is_for_tracker && self.plan != Some(false),
            reviews: u32::from(self.review != Some(false)),
            is_for_tracker,
            needs_improvement: is_for_tracker && self.accept_unchanged != Some(true),
            max_added_mb: self.max_added_mb.map(NonZeroU32::get),
            ..CheckPolicy::default()
        }
    }

    /// `build` comes first, and then the others by name.
    pub fn gates(&self, entries: &BTreeMap<String, GateEntry>) -> Gates {
        let timeout = Period::or(self.gate_timeout, Duration::from_mins(20));
        let given = entries.iter().filter(|(_, entry)| !entry.is_blank());
        let gates =
            given.map(|(name, it)| it.resolve(name, timeout, self.gate_network != Some(false)));
        let mut gates: Vec<_> = gates.collect();
        gates.sort_by_key(|gate| gate.name != Gate::BUILD);
        Gates(gates)
    }

    pub fn call_timeout(&self) -> Duration {
        Period::or(self.call_timeout, Duration::from_mins(30))
    }

    /// The one gate `test`.
    pub fn test_gate(&self, command: &str) -> Gates {
        self.gates(&[("test".to_owned(), GateEntry::of(command))].into())
    }

    /// How long a tripped breaker waits before each trial.
    pub fn breaker_cooldown(&self) -> Duration {
        Period::or(self.breaker_cooldown, Duration::from_mins(30))
    }

    pub fn requires_blocker_statement(&self) -> bool {
        self.require_blocker_statement == Some(true)
    }

    pub fn branch_prefix(&self) -> &str {
        self.branch_prefix.as_deref().unwrap_or("agb/")
    }

    /// These keys, with `fallback`'s where they are left out.
    pub(super) fn over(self, fallback: &Self) -> Self {
        Self {
            plan: self.plan.or(fallback.plan),
            review: self.review.or(fallback.review),
            accept_unchanged: self.accept_unchanged.or(fallback.accept_unchanged),
            gate_network: self.gate_network.or(fallback.gate_network),
            max_added_mb: self.max_added_mb.or(fallback.max_added_mb),
            rounds: self.rounds.or(fallback.rounds),
            strikes: self.strikes.or(fallback.strikes),
            call_timeout: self.call_timeout.or(fallback.call_timeout),
            gate_timeout: self.gate_timeout.or(fallback.gate_timeout),
            landing_timeout: self.landing_timeout.or(fallback.landing_timeout),
            quota_timeout: self.quota_timeout.or(fallback.quota_timeout),
            max_ticket_usd: self.max_ticket_usd.or(fallback.max_ticket_usd),
            backoff: self.backoff.or(fallback.backoff),
            holds: self.holds.or(fallback.holds),
            hold_ttl: self.hold_ttl.or(fallback.hold_ttl),
            fix_rounds: self.fix_rounds.or(fallback.fix_rounds),
            max_batch: self.max_batch.or(fallback.max_batch),
            breaker_cooldown: self.breaker_cooldown.or(fallback.breaker_cooldown),
            require_blocker_statement: self
                .require_blocker_statement
                .or(fallback.require_blocker_statement),
            branch_prefix: self.branch_prefix.or_else(|| fallback.branch_prefix.clone()),
        }
    }
}
