//! The machines of the fleet, each beside its guards.

use agb_core::{Agent, Core, LeaseKind, Mode, Room};
use agb_model::text::one_line;
use agb_model::{Bytes, MemberRole};
use agb_proto::v1;

use super::mode;
use crate::driver::View;

pub(super) fn agents(core: &Core) -> Vec<v1::AgentView> {
    let mut views: Vec<_> = core.agents().map(|it| agent(core, it)).collect();
    let unheard = core.members().filter(|member| {
        member.role == MemberRole::Agent && core.agents().all(|agent| agent.name != member.name)
    });
    views.extend(unheard.map(|member| v1::AgentView {
        name: member.name.to_string(),
        state: mode(Mode::Active),
        enrolled: true,
        ..v1::AgentView::default()
    }));
    views.sort_by(|a, b| a.name.cmp(&b.name));
    views
}

pub(super) fn operators(core: &Core) -> Vec<v1::OperatorView> {
    let operators = core.members().filter(|member| member.role == MemberRole::Operator);
    let view = |it: &agb_core::Member| v1::OperatorView {
        name: it.name.to_string(),
        joined_at: it.joined_at.to_string(),
    };
    operators.map(view).collect()
}

pub(super) fn standbys(view: &View) -> Vec<v1::StandbyView> {
    let standby = |it: &agb_core::Member| v1::StandbyView {
        name: it.name.to_string(),
        online: view.is_standby_following(&it.name),
        addresses: it.addresses.iter().map(ToString::to_string).collect(),
        problem: view.standby_problem(&it.name).cloned(),
    };
    view.core().standbys().map(standby).collect()
}

pub(super) fn succession_problems(
    core: &Core,
    standbys: &[v1::StandbyView],
) -> impl Iterator<Item = String> + use<> {
    let unready = standbys.iter().filter_map(|it| match it.online {
        true => Some(format!("the standby {}: {}", it.name, it.problem.as_ref()?)),
        false => Some(format!("the standby {} is not following", it.name)),
    });
    let wanted = core.settings().coordinator.witness.as_ref().filter(|_| !standbys.is_empty());
    let is_ignored = wanted.zip(core.witness()).is_some_and(|(wanted, own)| *wanted != own.url);
    let ignored = is_ignored
        .then(|| "coordinator.witness changes only when every standby has been revoked".to_owned());
    unready.chain(ignored).collect::<Vec<_>>().into_iter()
}

pub(super) fn without_login(url: &str) -> String {
    let Ok(mut url) = url::Url::parse(url) else { return url.to_owned() };
    _ = (url.set_username(""), url.set_password(None));
    url.into()
}

pub(super) fn problems(core: &Core) -> impl Iterator<Item = String> {
    let machines = core.agents().filter_map(|agent| Some((&agent.name, agent.machine.as_ref()?)));
    machines.flat_map(|(name, machine)| {
        let blind = machine.headroom.disk_free.is_none();
        let blind = blind.then_some("its free disk cannot be read, so that guard is off");
        machine
            .problems
            .iter()
            .map(String::as_str)
            .chain(blind)
            .map(move |it| format!("{name}: {it}"))
    })
}

fn agent(core: &Core, agent: &Agent) -> v1::AgentView {
    let (machine, room) = (agent.machine.as_ref(), core.room(agent));
    let (headroom, room) = (machine.map(|it| it.headroom).unwrap_or_default(), room.as_ref());
    let builds = core
        .live_leases()
        .filter(|it| it.agent == agent.name && matches!(it.kind, LeaseKind::Build { .. }));
    let (on_credit, own): (Vec<_>, Vec<_>) = builds.partition(|lease| lease.is_on_credit);
    v1::AgentView {
        name: agent.name.to_string(),
        online: machine.is_some(),
        slots: agent.slots,
        disk_free_gb: headroom.disk_free.map(Bytes::gb),
        memory_available_gb: headroom.memory_available.map(Bytes::gb),
        agent_processes: headroom.coding_processes,
        load_per_core: headroom.load_per_core,
        slots_in_use: own.len() as u32,
        state: mode(if agent.is_leaving() { Mode::Draining { hold: false } } else { agent.mode }),
        version: agent.version.clone(),
        programs: machine.iter().flat_map(|it| &it.programs).map(|it| one_line(it, 200)).collect(),
        tags: machine.iter().flat_map(|it| &it.tags).map(ToString::to_string).collect(),
        enrolled: core.member_named(&agent.name).is_some(),
        peak_processes: room.and_then(Room::peak_processes),
        max_processes: room.map(|it| it.guards().max_agent_processes()),
        peak_memory_gb: room.map(|it| it.peak_memory().gb()),
        max_memory_gb: room.map(|it| it.max_memory().gb()),
        min_disk_gb: room.map(|it| it.guards().min_disk().gb()),
        reason: core.hindrance_on(agent),
        account: agent.account.to_string(),
        credit: core.credit_of(agent).map(|it| v1::CreditView {
            provider: it.credit.provider.to_string(),
            slots: it.credit.slots,
            slots_in_use: on_credit.len() as u32,
            spent_today_usd: it.spent_today.dollars(),
            daily_usd: it.credit.daily_limit.dollars(),
            reason: it.reason,
        }),
    }
}
