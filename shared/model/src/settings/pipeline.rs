//! `[pipeline]`: how hard agb tries for a ticket. A project may override each key.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Period;
use crate::{CheckPolicy, Gate, GateEntry, Gates, Policy, Source, Usd};

/// The one list of the pipeline's keys, which it passes to the macro `$define`. `[pipeline]` and
/// `[projects.NAME]` both get their fields from it, and each doc comment becomes the key's
/// description in the JSON schema and the settings reference.
///
/// To add a setting, add an `Option` field here, and read it with its default in a method of
/// [`Pipeline`].
///
/// `#[serde(flatten)]` cannot do this job: it lets unknown keys pass, and loses the line numbers of
/// bad values.
macro_rules! pipeline_keys {
    ($define:ident) => {
        $define! {
            /// Whether a planner comes before the builder of an issue. Default: true.
            plan: Option<bool>,
            /// Whether a second model reviews each change to code. Default: true.
            review: Option<bool>,
            /// Whether an issue's change may measure no better than its base. Default: false.
            accept_unchanged: Option<bool>,
            /// Whether gates may use the network. Default: true.
            gate_network: Option<bool>,
            /// How many megabytes one change may add. Default: 10.
            max_added_mb: Option<NonZeroU32>,
            /// How many passes of building and checking one attempt has. Default: 3.
            rounds: Option<NonZeroU32>,
            /// The failed attempts after which a ticket is given up. Default: 2 for plans, 3 for
            /// issues.
            strikes: Option<NonZeroU32>,
            /// The time limit of one model call. 10 silent minutes end it too. Default: 30m.
            call_timeout: Option<Period>,
            /// The time limit of one gate. Default: 20m.
            gate_timeout: Option<Period>,
            /// How long a landing may be held up before its run stops. Default: 10m.
            landing_timeout: Option<Period>,
            /// How long a run waits for quota. Default: 6h.
            quota_timeout: Option<Period>,
            /// The cost at which a ticket is parked. Default: none.
            #[serde(deserialize_with = "super::money::some_dollars")]
            #[schemars(with = "Option<f64>")]
            max_ticket_usd: Option<Usd>,
            /// The wait after an issue's first failure. Default: 15m for scans, none for burns.
            backoff: Option<Period>,
            /// Whether a ticket waits for the files that others hold. Default: true.
            holds: Option<bool>,
            /// How long an open pull request or a parked ticket holds its files. Default: 72h.
            hold_ttl: Option<Period>,
            /// The most pull requests in one stack. With 0, nothing is built on one. Default: 8.
            max_stack_depth: Option<u32>,
            /// How often one pull request goes back to a builder. Default: 5.
            fix_rounds: Option<u32>,
            /// The most changes that are gated together and then merged. Default: 32.
            max_batch: Option<NonZeroU32>,
            /// How long a tripped breaker waits before each trial. Default: 30m.
            breaker_cooldown: Option<Period>,
            /// Whether an issue must say what blocks it, even if nothing does. Default: false.
            require_blocker_statement: Option<bool>,
            /// What the names of agb's branches start with. Default: `agb/`.
            branch_prefix: Option<String>,
            /// Whether commits have a `Signed-off-by` trailer with your name. Default: false.
            sign_off: Option<bool>,
            /// Whether commits are signed with your ssh or GPG key. Default: as git's `commit.gpgSign` says.
            sign: Option<bool>,
        }
    };
}

pub(super) use pipeline_keys;

macro_rules! define_pipeline {
    ($($(#[$attribute:meta])* $key:ident: $type:ty,)+) => {
        #[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct Pipeline {
            $($(#[$attribute])* pub(super) $key: $type,)+
        }
    };
}

pipeline_keys!(define_pipeline);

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
            // A plan lands in a checkout, which has no pull requests.
            max_stack_depth: match source {
                Source::Plan(_) => 0,
                Source::Burn | Source::Issue(_) | Source::Scan => self.max_stack_depth.unwrap_or(8),
            },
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

    /// Resolves the gates in the order that they run: `build` first, and then the others by name.
    pub fn gates(&self, entries: &BTreeMap<String, GateEntry>) -> Gates {
        let timeout = Period::or(self.gate_timeout, Duration::from_mins(20));
        let given = entries.iter().filter(|(_, entry)| !entry.is_blank());
        let gates = given
            .map(|(name, entry)| entry.resolve(name, timeout, self.gate_network != Some(false)));
        let mut gates: Vec<_> = gates.collect();
        gates.sort_by_key(|gate| gate.name != Gate::BUILD);
        Gates(gates)
    }

    pub fn call_timeout(&self) -> Duration {
        Period::or(self.call_timeout, Duration::from_mins(30))
    }

    /// The gates of a project whose only gate is `test`.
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

    pub fn signs(&self) -> Option<bool> {
        self.sign
    }

    pub fn signs_off(&self) -> bool {
        self.sign_off == Some(true)
    }

    pub fn branch_prefix(&self) -> &str {
        self.branch_prefix.as_deref().unwrap_or("agb/")
    }
}
