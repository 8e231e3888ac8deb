//! `[providers]`, `[pools]` and `[tiers]`: which coding CLIs exist, how many calls each may have
//! under way, and which of them build which tickets.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Settings;
use crate::text::suggestion;
use crate::{PoolName, Provider, ProviderKind, Tier};

const CLAUDE: &str = "claude";
const DEFAULT_CAP: u32 = 4;
const PEAK_WITH_SUB_AGENTS: u32 = 5;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ProviderEntry {
    kind: Option<ProviderKind>,
    command: Vec<String>,
    /// Whether it starts further coding CLIs.
    sub_agents: bool,
    quota_command: Option<Vec<String>>,
}

impl ProviderEntry {
    pub(super) fn without_effect(&self) -> [(&'static str, bool); 1] {
        [("quota_command", self.quota_command.is_some())]
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct PoolEntry {
    /// The pool's own name, if left out.
    provider: Option<String>,
    family: Option<String>,
    cap: Option<u32>,
    model: Option<String>,
}

/// A cap on concurrent calls to one provider.
#[derive(Debug, Clone, PartialEq)]
pub struct Pool {
    pub name: PoolName,
    pub provider: Provider,
    pub family: String,
    pub cap: u32,
    /// The most coding CLIs that one call comes to run.
    pub peak_processes: u32,
    model: Option<String>,
}

impl Pool {
    /// The account that every pool belongs to.
    pub const ACCOUNT: &str = "default";

    /// Whether a ticket's `pool_hint` means this pool, by its name or its family.
    pub fn answers_to(&self, hint: &str) -> bool {
        self.name.as_str() == hint || self.family.replace('_', "-") == hint.replace('_', "-")
    }

    fn model_for(&self, tier: Tier) -> &str {
        let default = match (self.provider.kind, tier) {
            (ProviderKind::Claude, Tier::Cheap) => "haiku",
            (ProviderKind::Claude, Tier::Mid) => "sonnet",
            (ProviderKind::Claude, Tier::Frontier) => "opus",
            (ProviderKind::Command, tier) => tier.as_str(),
        };
        self.model.as_deref().unwrap_or(default)
    }
}

/// The pools of a fleet, with the defaults filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct Pools {
    pools: Vec<Pool>,
    tiers: BTreeMap<Tier, Vec<String>>,
}

impl Pools {
    pub(super) fn resolve(settings: &Settings) -> Self {
        let pool = |(name, entry): (PoolName, PoolEntry)| {
            let provider_name = entry.provider.as_deref().unwrap_or(name.as_str());
            let provider = provider(settings, provider_name)?;
            let has_sub_agents = provider_entry(settings, provider_name).sub_agents;
            let peak_processes = if has_sub_agents { PEAK_WITH_SUB_AGENTS } else { 1 };
            let family = entry.family.unwrap_or_else(|| match provider.kind {
                ProviderKind::Claude => "claude_gpt".to_owned(),
                ProviderKind::Command => name.to_string(),
            });
            let cap = entry.cap.unwrap_or(DEFAULT_CAP);
            Some(Pool { name, provider, family, cap, peak_processes, model: entry.model })
        };
        let pools = entries(settings).into_iter().filter_map(pool).collect();
        Self { pools, tiers: settings.tiers.clone() }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Pool> {
        self.pools.iter()
    }

    pub fn names(&self) -> impl Iterator<Item = &PoolName> {
        self.iter().map(|pool| &pool.name)
    }

    /// The pools that may build a ticket of `tier`, each with its model, in order of preference.
    pub fn serving(&self, tier: Tier) -> Vec<(&Pool, &str)> {
        let Some(choices) = self.tiers.get(&tier) else {
            return self.iter().map(|pool| (pool, pool.model_for(tier))).collect();
        };
        let choices = choices.iter().map(|choice| split_choice(choice));
        let resolved = choices.filter_map(|(name, model)| {
            let pool = self.iter().find(|pool| pool.name.as_str() == name)?;
            Some((pool, model.unwrap_or_else(|| pool.model_for(tier))))
        });
        resolved.collect()
    }
}

/// `pool` or `pool/model`.
fn split_choice(choice: &str) -> (&str, Option<&str>) {
    choice.split_once('/').map_or((choice, None), |(pool, model)| (pool, Some(model)))
}

/// The `[pools]` tables, or without any, one pool for each provider.
fn entries(settings: &Settings) -> BTreeMap<PoolName, PoolEntry> {
    if !settings.pools.is_empty() {
        return settings.pools.clone();
    }
    let names = settings.providers.keys().cloned().chain(CLAUDE.parse());
    names.map(|name| (name, PoolEntry::default())).collect()
}

fn provider_entry(settings: &Settings, name: &str) -> ProviderEntry {
    let entry = settings.providers.iter().find(|(known, _)| known.as_str() == name);
    entry.map(|(_, entry)| entry.clone()).unwrap_or_default()
}

fn provider(settings: &Settings, name: &str) -> Option<Provider> {
    let entry = provider_entry(settings, name);
    let usual_kind = if name == CLAUDE { ProviderKind::Claude } else { ProviderKind::Command };
    let kind = entry.kind.unwrap_or(usual_kind);
    let mut command = entry.command.into_iter();
    let program = command.next().or((kind == ProviderKind::Claude).then(|| CLAUDE.to_owned()))?;
    Some(Provider { kind, program, args: command.collect() })
}

pub(super) fn check(settings: &Settings) -> Vec<String> {
    let mut problems = Vec::new();
    for name in settings.providers.keys() {
        match provider(settings, name.as_str()) {
            None => problems.push(format!("providers.{name}: needs `command = [\"PROGRAM\"]`")),
            // It would be looked for in the worktree, where a builder could replace it.
            Some(it) if it.program.contains('/') && !it.program.starts_with('/') => {
                problems.push(format!(
                    "providers.{name}.command: give the program's full path, or a name on PATH"
                ))
            }
            Some(_) => {}
        }
    }

    let providers: Vec<_> =
        settings.providers.keys().map(PoolName::as_str).chain([CLAUDE]).collect();
    for (name, pool) in &settings.pools {
        let wanted = pool.provider.as_deref().unwrap_or(name.as_str());
        if !providers.contains(&wanted) {
            problems.push(format!(
                "pools.{name}: there is no provider `{wanted}`{}. Only `claude` is built in; \
                 describe any other under [providers.{wanted}]",
                suggestion(wanted, providers.iter().copied()),
            ));
        }
    }

    let entries = entries(settings);
    let pools: Vec<_> = entries.keys().map(PoolName::as_str).collect();
    for (tier, choices) in &settings.tiers {
        let tier = tier.as_str();
        if choices.is_empty() {
            problems.push(format!("tiers.{tier}: names no pool; leave it out to use every pool"));
        }
        for (pool, _) in choices.iter().map(|choice| split_choice(choice)) {
            if !pools.contains(&pool) {
                let hint = suggestion(pool, pools.iter().copied());
                problems.push(format!("tiers.{tier}: there is no pool `{pool}`{hint}"));
            }
        }
    }
    problems
}
