//! `[guards]`: what a machine keeps for its owner. A worker's own keys override the coordinator's.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::Period;
use crate::Bytes;

/// The guards that one file sets. Each method gives its guard's value, or else the default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Guards {
    /// With less free disk, nothing starts. Default: 15.
    #[serde(rename = "min_disk_gb", deserialize_with = "gigabytes")]
    #[schemars(with = "Option<f64>")]
    pub min_disk: Option<Bytes>,
    /// The most coding CLIs that may run on the whole machine, whoever started them. Default: 28.
    pub max_agent_processes: Option<u32>,
    /// The ceiling on the sum of the jobs' budgets. Default: 24.
    #[serde(rename = "max_memory_gb", deserialize_with = "gigabytes")]
    #[schemars(with = "Option<f64>")]
    pub max_memory: Option<Bytes>,
    /// The budget of one job. Default: 2.
    #[serde(rename = "job_memory_gb", deserialize_with = "gigabytes")]
    #[schemars(with = "Option<f64>")]
    pub job_memory: Option<Bytes>,
    /// The resident size at which a job's processes are ended. Default: none.
    #[serde(rename = "job_memory_limit_gb", deserialize_with = "gigabytes")]
    #[schemars(with = "Option<f64>")]
    pub job_memory_limit: Option<Bytes>,
    /// The disk budget of an agent's mirrors and worktrees. Default: 20.
    #[serde(rename = "max_work_gb", deserialize_with = "gigabytes")]
    #[schemars(with = "Option<f64>")]
    pub max_work: Option<Bytes>,
    /// Whether a machine works while it is on battery. Default: false.
    pub work_on_battery: Option<bool>,
    /// How long a machine that has slept must be awake. Default: 1m.
    #[serde(deserialize_with = "period")]
    #[schemars(with = "Option<Period>")]
    pub after_wake: Option<Duration>,
    /// With less of the forge's rate limit left, no issue starts. Default: 20.
    pub min_github_budget_pct: Option<f64>,
}

impl Guards {
    /// Fills the keys that are left out with those of `fallback`.
    pub fn over(self, fallback: Self) -> Self {
        Self {
            min_disk: self.min_disk.or(fallback.min_disk),
            max_agent_processes: self.max_agent_processes.or(fallback.max_agent_processes),
            max_memory: self.max_memory.or(fallback.max_memory),
            job_memory: self.job_memory.or(fallback.job_memory),
            job_memory_limit: self.job_memory_limit.or(fallback.job_memory_limit),
            max_work: self.max_work.or(fallback.max_work),
            work_on_battery: self.work_on_battery.or(fallback.work_on_battery),
            after_wake: self.after_wake.or(fallback.after_wake),
            min_github_budget_pct: self.min_github_budget_pct.or(fallback.min_github_budget_pct),
        }
    }

    pub fn min_disk(&self) -> Bytes {
        self.min_disk.unwrap_or(Bytes::from_gb(15.0))
    }

    pub fn max_agent_processes(&self) -> u32 {
        self.max_agent_processes.unwrap_or(28)
    }

    /// The ceiling on the sum of the jobs' budgets.
    pub fn max_memory(&self) -> Bytes {
        self.max_memory.unwrap_or(Bytes::from_gb(24.0))
    }

    pub fn job_memory(&self) -> Bytes {
        self.job_memory.unwrap_or(Bytes::from_gb(2.0))
    }

    /// The disk budget of an agent's mirrors and worktrees.
    pub fn max_work(&self) -> Bytes {
        self.max_work.unwrap_or(Bytes::from_gb(20.0))
    }

    pub fn min_github_budget_pct(&self) -> f64 {
        self.min_github_budget_pct.unwrap_or(20.0)
    }

    /// How long a machine that has slept must be awake. A laptop wakes for moments by itself.
    pub fn after_wake(&self) -> Duration {
        self.after_wake.unwrap_or(Duration::from_mins(1))
    }
}

pub(super) fn check(guards: &Guards) -> Option<String> {
    let is_share = (0.0..100.0).contains(&guards.min_github_budget_pct());
    (!is_share).then(|| "guards.min_github_budget_pct: must be from 0 to below 100".to_owned())
}

pub(super) fn gigabytes<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Bytes>, D::Error> {
    let gb = f64::deserialize(input).ok().filter(|gb| *gb >= 0.0);
    let mistake = || serde::de::Error::custom("expected gigabytes as a plain number, such as 1.5");
    gb.map(|gb| Some(Bytes::from_gb(gb))).ok_or_else(mistake)
}

fn period<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    Ok(Some(Period::deserialize(input)?.0))
}
