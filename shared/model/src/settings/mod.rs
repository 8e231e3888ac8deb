//! `agb.toml`. Every key is optional, and an unknown one is an error.
//!
//! A `Settings` value has been checked as a whole: its tiers name its pools, and its pools name its
//! providers.

mod built_in;
mod confinement;
mod guards;
mod labels;
mod money;
mod pipeline;
mod pools;
mod projects;
mod providers;
mod quota;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

pub use self::confinement::{Confinement, SandboxMode};
pub use self::guards::Guards;
pub use self::labels::Labels;
pub use self::money::{CreditEntry, Price};
pub use self::pipeline::Pipeline;
use self::pools::PoolEntry;
pub use self::pools::{Pool, Pools, Way};
pub use self::projects::{GITHUB_API, ProjectEntry};
use self::providers::ProviderEntry;
pub use self::quota::{Quota, Working};
use crate::text::suggestion;
use crate::{Account, Address, AgentName, PoolName, ProviderName, RepoId, Tag, Tier};

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub coordinator: Coordinator,
    pub agent: Agent,
    pub guards: Guards,
    providers: BTreeMap<ProviderName, ProviderEntry>,
    pools: BTreeMap<PoolName, PoolEntry>,
    tiers: BTreeMap<Tier, Vec<String>>,
    pub quota: Quota,
    /// By model.
    pub prices: BTreeMap<String, Price>,
    pub pipeline: Pipeline,
    pub labels: Labels,
    pub projects: BTreeMap<String, ProjectEntry>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Coordinator {
    pub listen: Option<SocketAddr>,
    pub advertise: Option<Address>,
    certificate_ttl: Option<Period>,
    min_agent_version: Option<MinVersion>,
    dashboard: Option<String>,
    lease_ttl: Option<Period>,
    pub max_total: Option<NonZeroU32>,
    scan_interval: Option<Period>,
    /// Where a forge may ask for a scan.
    pub webhook: Option<SocketAddr>,
    webhook_secret_env: Option<String>,
    takeover_after: Option<Period>,
    witness: Option<String>,
}

impl Coordinator {
    pub fn lease_ttl(&self) -> Duration {
        Period::or(self.lease_ttl, Duration::from_secs(15))
    }

    pub fn scan_interval(&self) -> Duration {
        Period::or(self.scan_interval, Duration::from_secs(30))
    }

    pub fn webhook_secret_env(&self) -> &str {
        self.webhook_secret_env.as_deref().unwrap_or("AGB_WEBHOOK_SECRET")
    }

    pub fn certificate_ttl(&self) -> Duration {
        Period::or(self.certificate_ttl, Period::MAX)
    }

    pub fn min_agent_version(&self) -> MinVersion {
        self.min_agent_version.clone().into_iter().fold(MinVersion::FOR_PROTOCOL, Ord::max)
    }
}

/// The oldest release whose agents get work.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct MinVersion(semver::Version);

impl MinVersion {
    /// Raise this in the release whose tasks an earlier agent would do wrongly.
    const FOR_PROTOCOL: Self = Self(semver::Version::new(0, 1, 0));

    pub fn is_met_by(&self, version: &str) -> bool {
        version.parse().is_ok_and(|version: semver::Version| version >= self.0)
    }
}

impl std::fmt::Display for MinVersion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    pub name: Option<AgentName>,
    pub slots: Option<NonZeroU32>,
    pub tags: BTreeSet<Tag>,
    pub account: Option<Account>,
    pub credit: Option<CreditEntry>,
    sandbox: Option<SandboxMode>,
    pass_env: Vec<String>,
    writable: Vec<String>,
}

impl Agent {
    pub fn confinement(&self) -> Confinement {
        let Self { sandbox, pass_env, writable, .. } = self.clone();
        Confinement { sandbox, pass_env, writable }
    }
}

/// A length of time above zero, written like `"90s"` or `"1h 30m"`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Period(Duration);

impl Period {
    /// Far beyond any use, and far below where adding it to a clock would overflow.
    const MAX: Duration = Duration::from_hours(24 * 365);

    pub(crate) const EXPECTED: &str =
        r#"expected a time above zero with its unit, such as "30s" or "20m""#;

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let duration = humantime::parse_duration(text).ok();
        duration.filter(|it| (Duration::from_millis(1)..=Self::MAX).contains(it)).map(Self)
    }

    pub(crate) fn or(period: Option<Self>, default: Duration) -> Duration {
        period.map_or(default, |period| period.0)
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let period = String::deserialize(deserializer).ok().and_then(|text| Self::parse(&text));
        period.ok_or_else(|| serde::de::Error::custom(Self::EXPECTED))
    }
}

/// What is wrong with a settings file, and where.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSettings(String);

impl Settings {
    pub fn parse(text: &str) -> Result<Self, InvalidSettings> {
        let settings: Self = toml::from_str(text).map_err(|error| explain(&error, text))?;
        let mut problems = providers::check(&settings);
        problems.extend(pools::check(&settings));
        problems.extend(quota::check(&settings.quota));
        problems.extend(confinement::check(&settings.agent.confinement()));
        problems.extend(money::check(&settings));
        problems.extend(labels::check(&settings.labels));
        problems.extend(guards::check(&settings.guards));
        problems.extend(projects::check(&settings.projects));
        if settings.coordinator.lease_ttl() < Duration::from_secs(1) {
            problems.push("coordinator.lease_ttl: must be at least \"1s\"".to_owned());
        }
        if problems.is_empty() { Ok(settings) } else { Err(InvalidSettings(problems.join("\n"))) }
    }

    pub fn pools(&self) -> Pools {
        Pools::resolve(self)
    }

    pub fn project(&self, repo: &RepoId) -> Option<&ProjectEntry> {
        self.projects.values().find(|project| project.repo_id().as_ref() == Some(repo))
    }

    /// The variables that hold the coordinator's own secrets.
    pub fn secret_vars(&self) -> BTreeSet<String> {
        let tokens = self.projects.values().filter_map(|project| project.token_env.clone());
        tokens.chain([self.coordinator.webhook_secret_env().to_owned()]).collect()
    }

    /// The keys that ask for something that this version does not do. They are accepted, so that
    /// one file serves every version in a fleet, but nobody may believe that they work.
    pub fn without_effect(&self) -> Vec<String> {
        let coordinator = &self.coordinator;
        let keys = [
            ("coordinator.dashboard", coordinator.dashboard.as_ref().is_some_and(|it| it != "off")),
            ("coordinator.takeover_after", coordinator.takeover_after.is_some()),
            ("coordinator.witness", coordinator.witness.is_some()),
        ];
        keys.into_iter().filter(|(_, is_set)| *is_set).map(|(key, _)| key.to_owned()).collect()
    }
}

/// Adds the line to a TOML error, and the nearest known name to one about an unknown name.
fn explain(error: &toml::de::Error, text: &str) -> InvalidSettings {
    let message = error.message();
    // serde words these as "unknown field `given`, expected one of `known`, `known`".
    let mut names = message.split('`').skip(1).step_by(2);
    let given = names.next().filter(|_| message.starts_with("unknown "));
    let hint = given.map(|given| suggestion(given, names)).unwrap_or_default();
    let message = match given {
        Some(given) if !hint.is_empty() => format!("unknown name `{given}`{hint}"),
        _ => message.to_owned(),
    };
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    InvalidSettings(format!("line {}: {message}", before.matches('\n').count() + 1))
}
