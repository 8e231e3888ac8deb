//! Pools, calls and what they cost.

use std::collections::BTreeSet;

use agb_core::{Call, Core, PoolUse};
use agb_model::{Account, AgentName, Callee, Reply};
use agb_proto::{millis, v1};

use super::{enums, runs};

pub(super) fn pool(used: PoolUse) -> v1::PoolView {
    v1::PoolView {
        name: used.pool.name.to_string(),
        is_default_account: used.account == Account::default(),
        account: used.account.into(),
        cap: used.cap,
        configured_cap: used.pool.cap,
        in_use: used.in_use,
        family: used.pool.family.to_string(),
        provider: used.provider.name.to_string(),
        state: enums::pool_state(used.state),
        window: used.window.map(|window| window.span.into()),
        remaining_pct: used.window.map(|window| window.left.percent()),
        resets_at: used.resets_at.map(|time| time.to_string()),
        read_at: used.read_at.map(|time| time.to_string()),
        is_stale: used.is_stale,
        reason: used.reason,
    }
}

pub(super) fn projects(core: &Core) -> Vec<v1::ProjectView> {
    let projects = core.project_usage().filter_map(|project| {
        let run = core.runs().find(|run| run.repo == project.repo)?;
        Some(v1::ProjectView { repo: runs::repo_of(run), usage: project.usage.into() })
    });
    projects.collect()
}

pub(super) fn call(call: &Call) -> v1::CallView {
    v1::CallView {
        ended_at: call.ended_at.to_string(),
        agent: call.agent.to_string(),
        pool: call.pool.to_string(),
        model: call.model.clone(),
        on_credit: call.is_on_credit,
        usage: call.usage.into(),
        cause: call.miss.map(Into::into),
        role: call.role.into(),
    }
}

pub(crate) fn burst((agent, callee): (AgentName, Callee), replies: &[Reply]) -> v1::BurstView {
    let mut times: Vec<_> =
        replies.iter().filter(|reply| reply.answer.is_ok()).map(|reply| reply.time).collect();
    times.sort();
    let middle = |index: usize| times.get(index / 2).copied();
    let median =
        middle(times.len().saturating_sub(1)).zip(middle(times.len())).map(|(a, b)| (a + b) / 2);
    let failures: BTreeSet<_> =
        replies.iter().filter_map(|reply| Some(reply.answer.clone().err()?.summary)).collect();
    v1::BurstView {
        width: replies.len() as u32,
        successes: times.len() as u32,
        median_ms: median.map(millis),
        longest_ms: times.last().copied().map(millis),
        failures: failures.into_iter().collect(),
        agent: agent.into(),
        pool: callee.pool.into(),
        model: callee.model,
    }
}
