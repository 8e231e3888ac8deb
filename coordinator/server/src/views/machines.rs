//! The machines of the fleet, each beside its guards.

use agb_core::{Agent, Core, LeaseKind, Mode, Room};
use agb_model::text::{listing, one_line};
use agb_model::{Bytes, MemberRole};
use agb_proto::v1;

use super::enums;
use crate::driver::View;

pub(super) fn agents(core: &Core) -> Vec<v1::AgentView> {
    let mut views: Vec<_> = core.agents().map(|agent| agent_view(core, agent)).collect();
    let never_connected = core.members().filter(|member| {
        member.role == MemberRole::Agent && core.agents().all(|agent| agent.name != member.name)
    });
    views.extend(never_connected.map(|member| v1::AgentView {
        name: member.name.to_string(),
        state: enums::dispatch_state(Mode::Active),
        enrolled: true,
        ..v1::AgentView::default()
    }));
    views.sort_by(|a, b| a.name.cmp(&b.name));
    views
}

pub(super) fn operators(core: &Core) -> Vec<v1::OperatorView> {
    let operators = core.members().filter(|member| member.role == MemberRole::Operator);
    let view = |member: &agb_core::Member| v1::OperatorView {
        name: member.name.to_string(),
        joined_at: member.joined_at.to_string(),
    };
    operators.map(view).collect()
}

pub(super) fn standbys(view: &View) -> Vec<v1::StandbyView> {
    let standby = |member: &agb_core::Member| v1::StandbyView {
        name: member.name.to_string(),
        online: view.is_standby_following(&member.name),
        addresses: member.addresses.iter().map(ToString::to_string).collect(),
        problem: view.standby_problem(&member.name).cloned(),
    };
    view.core().standbys().map(standby).collect()
}

/// Lists what would keep a standby from taking over.
pub(super) fn failover_problems(core: &Core, standbys: &[v1::StandbyView]) -> Vec<String> {
    let mut problems = Vec::new();
    for v1::StandbyView { name, online, problem, .. } in standbys {
        if !online {
            problems.push(format!("the standby {name} is not following"));
        } else if let Some(problem) = problem {
            problems.push(format!("the standby {name}: {problem}"));
        }
    }
    if !standbys.is_empty()
        && let Some(configured) = &core.settings().coordinator.witness
        && core.witness().is_some_and(|in_use| in_use.url != *configured)
    {
        problems
            .push("coordinator.witness changes only when every standby has been revoked".into());
    }
    problems
}

/// Lists the problems of the machines that are online.
pub(super) fn problems(core: &Core) -> Vec<String> {
    let mut problems = Vec::new();
    for agent in core.agents() {
        let Some(machine) = &agent.machine else { continue };
        let name = &agent.name;
        problems.extend(machine.problems.iter().map(|problem| format!("{name}: {problem}")));
        if machine.headroom.disk_free.is_none() {
            problems.push(format!("{name}: its free disk cannot be read, so that guard is off"));
        }
    }
    problems
}

/// Says what is paused: the pool, and the machines that are paused by themselves.
pub(crate) fn pauses(core: &Core) -> Vec<String> {
    let is_held = |mode| matches!(mode, Mode::Paused | Mode::Draining { hold: true });
    let paused: Vec<_> =
        core.agents().filter(|agent| is_held(agent.mode)).map(|agent| &agent.name).collect();
    let machines = match &paused[..] {
        [] => None,
        [name] => Some(format!("{name} is paused until `agbctl pool resume --agent {name}`")),
        names => Some(format!("{} are paused until `agbctl pool resume --all`", listing(names))),
    };
    let pool = core.mode(None).is_some_and(is_held);
    let pool = pool.then(|| "the pool is paused until `agbctl pool resume`".to_owned());
    pool.into_iter().chain(machines).collect()
}

fn agent_view(core: &Core, agent: &Agent) -> v1::AgentView {
    let machine = agent.machine.as_ref();
    let headroom = machine.map(|machine| machine.headroom).unwrap_or_default();
    let room = core.room(agent);
    let room = room.as_ref();
    let mode = if agent.is_leaving() { Mode::Draining { hold: false } } else { agent.mode };
    let builds = core
        .live_leases()
        .filter(|lease| lease.agent == agent.name && matches!(lease.kind, LeaseKind::Build { .. }));
    let (on_credit, own): (Vec<_>, Vec<_>) = builds.partition(|lease| lease.is_on_credit);
    v1::AgentView {
        name: agent.name.to_string(),
        online: machine.is_some(),
        last_seen: agent.last_seen.map(|at| at.to_string()),
        slots: agent.slots,
        disk_free_gb: headroom.disk_free.map(Bytes::gb),
        memory_available_gb: headroom.memory_available.map(Bytes::gb),
        agent_processes: headroom.coding_processes,
        load_per_core: headroom.load_per_core,
        slots_in_use: own.len() as u32,
        state: enums::dispatch_state(mode),
        version: agent.version.clone(),
        programs: machine
            .iter()
            .flat_map(|machine| &machine.programs)
            .map(|program| one_line(program, 200))
            .collect(),
        tags: machine.iter().flat_map(|machine| &machine.tags).map(ToString::to_string).collect(),
        enrolled: core.member_named(&agent.name).is_some(),
        peak_processes: room.and_then(Room::peak_processes),
        max_processes: room.map(|room| room.guards().max_agent_processes()),
        peak_memory_gb: room.map(|room| room.peak_memory().gb()),
        max_memory_gb: room.map(|room| room.max_memory().gb()),
        min_disk_gb: room.map(|room| room.guards().min_disk().gb()),
        reason: core.hindrance_on(agent),
        account: agent.account.to_string(),
        credit: core.credit_of(agent).map(|credit_use| v1::CreditView {
            provider: credit_use.credit.provider.to_string(),
            slots: credit_use.credit.slots,
            slots_in_use: on_credit.len() as u32,
            spent_today_usd: credit_use.spent_today.dollars(),
            daily_usd: credit_use.credit.daily_limit.dollars(),
            reason: credit_use.reason,
        }),
    }
}
