//! `agb.toml`. Every key is optional, and an unknown one is an error.
//!
//! A `Settings` value has been checked as a whole: its tiers name its pools, and its pools name its
//! providers.

mod confinement;
mod dashboard;
mod guards;
mod labels;
mod money;
mod notify;
mod pipeline;
mod pools;
mod projects;
mod providers;
mod quota;
mod reading;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

pub use self::confinement::{Confinement, Network, SandboxMode};
pub(crate) use self::confinement::{SECRET_FORM, is_secret_entry};
pub use self::dashboard::{Dashboard, DashboardUrl};
pub use self::guards::Guards;
pub use self::labels::Labels;
pub use self::money::{CreditEntry, Price};
pub use self::notify::{Occasion, Receiver, Shape};
pub use self::pipeline::Pipeline;
use self::pools::PoolEntry;
pub(crate) use self::pools::matches_hint;
pub use self::pools::{Pool, Pools, Way};
pub(crate) use self::projects::StepEntry;
pub use self::projects::{GITHUB_API, ProjectEntry};
use self::providers::ProviderEntry;
pub use self::quota::{Quota, Working};
use self::reading::explain;
use crate::{Account, Address, AgentName, PoolName, ProviderName, RepoId, Tag, Tier};

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The machine that schedules.
    pub coordinator: Coordinator,
    /// Every agent, or in a worker's own file that machine.
    pub agent: Agent,
    /// One agent, by its name, in the coordinator's file.
    machines: BTreeMap<AgentName, MachineEntry>,
    /// What a machine keeps for its owner.
    pub guards: Guards,
    #[schemars(description = providers::table_description())]
    providers: BTreeMap<ProviderName, ProviderEntry>,
    /// A cap on concurrent model calls. Any such table replaces the built-in pools.
    pools: BTreeMap<PoolName, PoolEntry>,
    /// Which models build a ticket: `"pool"` or `"pool/model"`, in order of preference. A tier that
    /// is left out uses every pool.
    tiers: BTreeMap<Tier, Vec<String>>,
    /// How much of an account's quota agb may spend, and when.
    pub quota: Quota,
    /// What a million tokens of a model cost, for a provider that does not say.
    pub prices: BTreeMap<String, Price>,
    /// How hard agb tries for a ticket. A project may override each key.
    pub pipeline: Pipeline,
    /// What a tracker's labels are called. Each matches in any letter case.
    pub labels: Labels,
    /// Who is told when a pull request is ready, a ticket parks, a breaker trips or a run ends.
    pub notify: BTreeMap<String, Receiver>,
    /// A repository on a forge.
    pub projects: BTreeMap<String, ProjectEntry>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Coordinator {
    /// Where other machines reach it, with mutual TLS, such as `"0.0.0.0:7433"`. Default: nowhere.
    pub listen: Option<SocketAddr>,
    /// The address in join tokens. Default: worked out from `listen`.
    pub advertise: Option<Address>,
    /// The life of a machine's certificate. Default: 365d.
    certificate_ttl: Option<Period>,
    /// The oldest release whose agents get work.
    min_agent_version: Option<MinVersion>,
    /// The dashboard's address, or `"off"`. Default: `"127.0.0.1:3333"`, or another port if that is taken.
    #[schemars(with = "Option<String>")]
    pub dashboard: Dashboard,
    /// The host names under which it may be opened, besides localhost and any IP address.
    pub dashboard_hosts: Vec<String>,
    /// The address at which you open it through a proxy or a tunnel, for the links in notifications. Default: where it listens.
    #[schemars(with = "Option<String>")]
    pub dashboard_url: Option<DashboardUrl>,
    /// How long ended runs, their logs and the history behind `report` are kept. Default: 30d.
    retention: Option<Period>,
    /// How long a lease lasts without a heartbeat. Agents send five in this period. Default: 15s.
    lease_ttl: Option<Period>,
    /// The most builds at once. Default: only slots and caps limit.
    pub max_total: Option<NonZeroU32>,
    /// The time between scans of a project. Default: 30s.
    scan_interval: Option<Period>,
    /// Where a forge may ask for a scan. Default: nowhere.
    pub webhook: Option<SocketAddr>,
    /// The variable with the webhook's secret. Default: `AGB_WEBHOOK_SECRET`.
    webhook_secret_env: Option<String>,
    /// How long a standby waits for a silent primary before it takes over. Default: 60s.
    takeover_after: Option<Period>,
    /// The git remote that decides who is primary. Default: the first project's, by name.
    pub witness: Option<String>,
    /// Where it answers gRPC health checks and nothing else, with no TLS. Default: nowhere.
    pub health: Option<SocketAddr>,
}

impl Coordinator {
    pub fn lease_ttl(&self) -> Duration {
        Period::or(self.lease_ttl, Duration::from_secs(15))
    }

    pub fn scan_interval(&self) -> Duration {
        Period::or(self.scan_interval, Duration::from_secs(30))
    }

    pub fn takeover_after(&self) -> Duration {
        Period::or(self.takeover_after, Duration::from_secs(60))
    }

    pub fn retention(&self) -> Duration {
        Period::or(self.retention, Duration::from_hours(30 * 24))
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
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
pub struct MinVersion(#[schemars(with = "String")] semver::Version);

impl MinVersion {
    /// Raise this in any release whose tasks an earlier agent would carry out wrongly.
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

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    /// The machine's name in the fleet. Default: the host name.
    pub name: Option<AgentName>,
    /// The most builds at once. Default: by cores and memory, at most 8.
    pub slots: Option<NonZeroU32>,
    /// What the machine is or has, besides its system and its processor.
    pub tags: BTreeSet<Tag>,
    /// Machines with the same logins name the same account. Default: `"default"`.
    pub account: Option<Account>,
    /// Further slots, whose calls an API key pays for.
    pub credit: Option<CreditEntry>,
    /// Whether jobs run in a sandbox. Default: auto.
    sandbox: Option<SandboxMode>,
    /// Further variables that jobs inherit. A `*` stands for any rest.
    pass_env: Vec<String>,
    /// Further paths that jobs may read.
    readable: Vec<String>,
    /// Further paths that jobs may write.
    writable: Vec<String>,
}

impl Agent {
    pub fn confinement(&self) -> Confinement {
        let Self { sandbox, pass_env, readable, writable, .. } = self.clone();
        Confinement { sandbox, pass_env, readable, writable }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct MachineEntry {
    /// The machine's slots, in place of `agent.slots`, unless its own file has that key.
    slots: Option<NonZeroU32>,
}

/// A length of time above zero, written like `"90s"` or `"1h 30m"`.
#[derive(Debug, Clone, Copy, PartialEq, JsonSchema)]
pub(crate) struct Period(#[schemars(with = "String")] Duration);

impl Period {
    /// This is longer than anybody needs, and far too short to overflow when it is added to a
    /// clock.
    const MAX: Duration = Duration::from_hours(24 * 365);

    pub(crate) const EXPECTED: &str =
        r#"expected a time above zero with its unit, such as "30s" or "20m""#;

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let duration = humantime::parse_duration(text).ok();
        duration
            .filter(|duration| (Duration::from_millis(1)..=Self::MAX).contains(duration))
            .map(Self)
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

impl InvalidSettings {
    /// Each problem, starting with its place: a line number or a key.
    pub fn problems(&self) -> impl Iterator<Item = &str> {
        self.0.lines()
    }

    /// The message without its leading place, for settings that no person wrote into a file.
    pub fn without_place(&self) -> &str {
        self.0.split_once(": ").map_or(&self.0, |(_, message)| message)
    }
}

impl Settings {
    pub fn parse(text: &str) -> Result<Self, InvalidSettings> {
        Self::checked(reading::read(text)?)
    }

    /// Reads a standby's settings: the fleet-wide keys of its primary's file, overridden by its own
    /// file.
    pub fn parse_over(fleet: &str, own: &str) -> Result<Self, InvalidSettings> {
        let table = |text: &str| {
            reading::read(text)?;
            text.parse().map_err(|error| InvalidSettings(explain(&error, text)))
        };
        let mut merged: toml::Table = table(fleet)?;
        for (section, keys) in FOR_ONE_MACHINE {
            if let Some(section) = merged.get_mut(section).and_then(toml::Value::as_table_mut) {
                section.retain(|key, _| !keys.contains(&key));
            }
        }
        lay_over(&mut merged, table(own)?);
        Self::checked(merged.try_into().map_err(|error| InvalidSettings(explain(&error, "")))?)
    }

    fn checked(settings: Self) -> Result<Self, InvalidSettings> {
        let mut problems = providers::check(&settings);
        problems.extend(pools::check(&settings));
        problems.extend(quota::check(&settings.quota));
        problems.extend(confinement::check(&settings.agent.confinement()));
        problems.extend(money::check(&settings));
        problems.extend(labels::check(&settings.labels));
        problems.extend(notify::check(&settings.notify));
        problems.extend(guards::check(&settings.guards));
        problems.extend(projects::check(&settings.projects));
        for (name, project) in &settings.projects {
            let ready = &settings.labels.ready;
            if project.pull_options().labels.iter().any(|label| label.eq_ignore_ascii_case(ready)) {
                problems.push(format!("projects.{name}.labels: {ready} is only for issues"));
            }
        }
        if settings.coordinator.lease_ttl() < Duration::from_secs(1) {
            problems.push("coordinator.lease_ttl: must be at least \"1s\"".to_owned());
        }
        if settings.coordinator.takeover_after() < Duration::from_secs(1) {
            problems.push("coordinator.takeover_after: must be at least \"1s\"".to_owned());
        }
        if problems.is_empty() { Ok(settings) } else { Err(InvalidSettings(problems.join("\n"))) }
    }

    pub fn pools(&self) -> Pools {
        Pools::resolve(self)
    }

    /// The slots of an agent whose own file does not set them.
    pub fn slots_of(&self, agent: &AgentName) -> Option<u32> {
        self.machines
            .get(agent)
            .and_then(|machine| machine.slots)
            .or(self.agent.slots)
            .map(u32::from)
    }

    pub fn project(&self, repo: &RepoId) -> Option<&ProjectEntry> {
        self.projects.values().find(|project| project.repo_id().as_ref() == Some(repo))
    }

    /// The variables that hold the coordinator's own secrets.
    pub fn secret_vars(&self) -> BTreeSet<String> {
        let tokens = self.projects.values().filter_map(|project| project.token_env.clone());
        let receivers =
            self.notify.values().flat_map(|receiver| [&receiver.url_env, &receiver.token_env]);
        tokens
            .chain(receivers.flatten().cloned())
            .chain([self.coordinator.webhook_secret_env().to_owned()])
            .collect()
    }
}

/// The keys that a standby does not inherit from its primary, by section.
const FOR_ONE_MACHINE: [(&str, &[&str]); 2] = [
    (
        "coordinator",
        &[
            "listen",
            "advertise",
            "dashboard",
            "dashboard_hosts",
            "dashboard_url",
            "health",
            "webhook",
        ],
    ),
    ("agent", &["name", "tags", "credit"]),
];

fn lay_over(base: &mut toml::Table, own: toml::Table) {
    for (key, value) in own {
        match (base.get_mut(&key), value) {
            (Some(toml::Value::Table(base)), toml::Value::Table(own)) => lay_over(base, own),
            (_, value) => _ = base.insert(key, value),
        }
    }
}
