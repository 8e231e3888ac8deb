//! Converts a heartbeat, which describes a machine.

use std::collections::BTreeSet;
use std::time::Duration;

use agb_model::settings::Guards;
use agb_model::text::one_line;
use agb_model::{Bytes, Credit, Headroom, Machine, Usd};

use super::millis;
use crate::v1;

const MAX_PROBLEMS: usize = 8;

impl From<Machine> for v1::Heartbeat {
    fn from(machine: Machine) -> Self {
        Self {
            slots: machine.slots,
            default_slots: machine.default_slots,
            account: machine.account.map(Into::into),
            credit: machine.credit.map(|Credit { provider, slots, daily_limit, has_key }| {
                v1::Credit {
                    provider: provider.into(),
                    slots,
                    daily_limit_micro_usd: daily_limit.0,
                    has_key,
                }
            }),
            programs: machine.programs.into_iter().collect(),
            missing_programs: machine.missing_programs.into_iter().collect(),
            tags: machine.tags.into_iter().map(Into::into).collect(),
            guards: Some(machine.guards.into()),
            headroom: Some(machine.headroom.into()),
            on_battery: machine.is_on_battery,
            leaving: machine.is_leaving,
            awake_for_ms: machine.awake_for.map(millis),
            warm_repos: machine.warm.into_iter().map(Into::into).collect(),
            sandbox_fault: machine.sandbox_fault,
            problems: machine.problems,
        }
    }
}

/// An invalid name is left out, so that it cannot cause the whole heartbeat to be refused.
impl From<v1::Heartbeat> for Machine {
    fn from(heartbeat: v1::Heartbeat) -> Self {
        fn names<T: TryFrom<String> + Ord>(names: Vec<String>) -> BTreeSet<T> {
            names.into_iter().filter_map(|name| name.try_into().ok()).collect()
        }
        Self {
            slots: heartbeat.slots,
            default_slots: heartbeat.default_slots,
            account: heartbeat.account.and_then(|name| name.try_into().ok()),
            credit: heartbeat.credit.and_then(
                |v1::Credit { provider, slots, daily_limit_micro_usd, has_key }| {
                    let daily_limit = Usd(daily_limit_micro_usd);
                    Some(Credit {
                        provider: provider.try_into().ok()?,
                        slots,
                        daily_limit,
                        has_key,
                    })
                },
            ),
            programs: names(heartbeat.programs),
            missing_programs: names(heartbeat.missing_programs),
            tags: names(heartbeat.tags),
            guards: heartbeat.guards.unwrap_or_default().into(),
            headroom: heartbeat.headroom.unwrap_or_default().into(),
            is_on_battery: heartbeat.on_battery,
            is_leaving: heartbeat.leaving,
            awake_for: heartbeat.awake_for_ms.map(Duration::from_millis),
            warm: names(heartbeat.warm_repos),
            sandbox_fault: heartbeat.sandbox_fault.map(|fault| one_line(&fault, 600)),
            problems: heartbeat
                .problems
                .iter()
                .take(MAX_PROBLEMS)
                .map(|problem| one_line(problem, 500))
                .collect(),
        }
    }
}

fn raw(bytes: Option<Bytes>) -> Option<u64> {
    bytes.map(|bytes| bytes.0)
}

impl From<Headroom> for v1::Headroom {
    fn from(headroom: Headroom) -> Self {
        Self {
            disk_free_bytes: raw(headroom.disk_free),
            memory_total_bytes: raw(headroom.memory_total),
            memory_available_bytes: raw(headroom.memory_available),
            load_per_core: headroom.load_per_core,
            coding_processes: headroom.coding_processes,
            job_coding_processes: headroom.job_coding_processes,
            job_memory_bytes: headroom.job_memory.0,
        }
    }
}

impl From<v1::Headroom> for Headroom {
    fn from(headroom: v1::Headroom) -> Self {
        Self {
            disk_free: headroom.disk_free_bytes.map(Bytes),
            memory_total: headroom.memory_total_bytes.map(Bytes),
            memory_available: headroom.memory_available_bytes.map(Bytes),
            load_per_core: headroom.load_per_core,
            coding_processes: headroom.coding_processes,
            job_coding_processes: headroom.job_coding_processes,
            job_memory: Bytes(headroom.job_memory_bytes),
        }
    }
}

impl From<Guards> for v1::Guards {
    fn from(guards: Guards) -> Self {
        Self {
            min_disk_bytes: raw(guards.min_disk),
            max_agent_processes: guards.max_agent_processes,
            max_memory_bytes: raw(guards.max_memory),
            job_memory_bytes: raw(guards.job_memory),
            job_memory_limit_bytes: raw(guards.job_memory_limit),
            max_work_bytes: raw(guards.max_work),
            work_on_battery: guards.work_on_battery,
            after_wake_ms: guards.after_wake.map(millis),
        }
    }
}

impl From<v1::Guards> for Guards {
    fn from(guards: v1::Guards) -> Self {
        Self {
            min_disk: guards.min_disk_bytes.map(Bytes),
            max_agent_processes: guards.max_agent_processes,
            max_memory: guards.max_memory_bytes.map(Bytes),
            job_memory: guards.job_memory_bytes.map(Bytes),
            job_memory_limit: guards.job_memory_limit_bytes.map(Bytes),
            max_work: guards.max_work_bytes.map(Bytes),
            work_on_battery: guards.work_on_battery,
            after_wake: guards.after_wake_ms.map(Duration::from_millis),
            // Only the coordinator talks to a forge.
            min_github_budget_pct: None,
        }
    }
}
