//! The state, in the shapes that operators are shown. Reading only.

mod history;
mod machines;
mod quota;
mod report;
mod scanning;

use agb_core::{
    Attention, Core, Judged, Lease, LeaseChange, LeaseEvent, LeaseKind, Mode, Note, Run, RunState,
    Ticket,
};
use agb_model::text::{one_line, printable};
use agb_model::{Destination, Source, TicketId};
use agb_proto::v1;
use tonic::Status;

pub(crate) use self::history::{lease_spans, period_report, quota_points};
pub(crate) use self::quota::burst;
pub(crate) use self::report::report;
pub(crate) use self::scanning::{clumps, forecast, frontier, scanned_projects, scanner};
use crate::Host;
use crate::driver::View;
use crate::listener::Listening;
use crate::project::Repos;

pub(crate) fn status(
    view: &View,
    (host, is_standby): (Host, bool),
    listening: &Listening,
    request: v1::GetStatusRequest,
) -> v1::Status {
    let core = view.core();
    let coordinator = v1::CoordinatorView {
        state: mode(core.mode(None).unwrap_or(Mode::Active)),
        role: if is_standby { "standby" } else { "primary" }.to_owned(),
        primary: core.leader().map(ToString::to_string),
        witness: core.witness().map(|it| machines::without_login(&it.url)),
        term: core.term().0,
        version: agb_proto::VERSION.to_owned(),
        embedded: host == Host::Command,
        parallel: core.is_parallel(),
        listen: match listening {
            Listening::At(address) => Some(address.to_string()),
            Listening::Off | Listening::Failed(_) => None,
        },
    };
    let mut runs: Vec<_> = core.runs().filter(|_| !request.brief).collect();
    runs.sort_by_key(|run| run.started_at);
    // A ticket that two runs want is listed under the later one.
    let members = runs.iter().flat_map(|run| {
        let mut room = 0..request.max_quiet.unwrap_or(u32::MAX);
        core.tickets_of(&run.id)
            .filter(|ticket| home_run(core, ticket).is_some_and(|it| it.id == run.id))
            .filter(move |ticket| !ticket.is_quiet() || room.next().is_some())
    });
    let deaf = if let Listening::Failed(problem) = listening { Some(problem) } else { None };
    let failing = |is_vital| {
        view.problems().filter(move |(work, _)| work.is_vital() == is_vital).map(|(_, it)| it)
    };
    let remarks = scanning::remarks(core);
    let alarms = core.base_alarms().chain(failing(true)).chain(deaf).cloned();
    let alarms: Vec<_> = core.quota_alarms().chain(alarms).chain(remarks.alarms).collect();
    let problems = failing(false).cloned().chain(machines::problems(core)).chain(undelivered(core));
    let standbys = machines::standbys(view);
    let unready = machines::succession_problems(core, &standbys)
        .filter(|_| host == Host::Daemon && !is_standby);
    let problems: Vec<_> = problems.chain(remarks.problems).chain(unready).collect();
    let copy = is_standby.then(|| match core.leader() {
        Some(leader) => {
            format!("this is a standby's copy; only the primary, {leader}, knows who is online")
        }
        None => "this standby has no copy yet".to_owned(),
    });
    // A running coordinator has this as its state.
    let paused = (host == Host::Nobody && core.mode(None) == Some(Mode::Paused))
        .then(|| "the pool is paused until `agbctl pool resume`".to_owned());
    let serial = (!core.is_parallel()).then(|| "parallel dispatch is off".to_owned());
    let health = match (alarms.is_empty(), problems.is_empty()) {
        (false, _) => "red",
        (true, false) => "yellow",
        (true, true) => "green",
    };
    v1::Status {
        coordinator: (host != Host::Nobody).then_some(coordinator),
        agents: machines::agents(core),
        operators: machines::operators(core),
        pools: core.pool_use().into_iter().map(quota::pool).collect(),
        leases: core.live_leases().map(lease).collect(),
        tickets: members.map(|it| ticket(core, it)).collect(),
        runs: runs.iter().map(|it| run(core, it)).collect(),
        health: health.to_owned(),
        problems: [alarms, problems].concat(),
        standbys,
        startable_clumps: core.startable() as u32,
        notices: copy.into_iter().chain(paused).chain(serial).chain(remarks.notices).collect(),
        scanner: Some(scanner(core, (host, is_standby), 1)),
        breakers: scanning::breakers(core),
        projects: quota::projects(core),
        spent_today_usd: core.spent_today().dollars(),
        last_seq: core.last_event(),
    }
}

fn undelivered(core: &Core) -> impl Iterator<Item = String> {
    core.notifications().filter_map(|it| {
        Some(format!("notify.{} cannot be reached: {}", it.receiver, it.error.as_ref()?))
    })
}

fn mode(mode: Mode) -> String {
    let word = match mode {
        Mode::Active => "ACTIVE",
        Mode::Draining { .. } => "DRAINING",
        Mode::Paused => "PAUSED",
    };
    word.to_owned()
}

fn lease(lease: &Lease) -> v1::LeaseView {
    v1::LeaseView {
        ticket: lease.ticket.short(),
        agent: lease.agent.to_string(),
        fence: lease.fence.0,
        task: duty(&lease.kind),
        run_id: lease.run.to_string(),
        since: lease.granted_at.to_string(),
    }
}

fn duty(duty: &LeaseKind) -> String {
    let word = match duty {
        LeaseKind::Build { .. } => "build",
        LeaseKind::Check { .. } => "check",
    };
    word.to_owned()
}

pub(crate) fn lease_event(event: &LeaseEvent) -> v1::LeaseEvent {
    let change = match event.change {
        LeaseChange::Granted => "granted",
        LeaseChange::Released => "released",
        LeaseChange::Expired => "expired",
        LeaseChange::Revoked => "revoked",
    };
    v1::LeaseEvent {
        seq: event.seq,
        at: event.at.to_string(),
        event: change.to_owned(),
        ticket: event.ticket.short(),
        agent: event.agent.to_string(),
        fence: event.fence.0,
        task: duty(&event.kind),
        run_id: event.run.to_string(),
    }
}

pub(crate) fn ticket(core: &Core, ticket: &Ticket) -> v1::TicketView {
    let standing = core.standing(&ticket.id);
    let (needs, question) = match core.attention_for(ticket) {
        None => (None, None),
        Some(Attention::Approval) => (Some("approval"), None),
        Some(Attention::Look) => (Some("look"), None),
        Some(Attention::Answer(question)) => (Some("answer"), Some(printable(&question))),
        Some(Attention::Retry) => (Some("retry"), None),
    };
    let pull = core.pull_of(ticket).map(|it| v1::PullView {
        number: it.link.number,
        url: it.link.url.clone(),
        head: it.head.map(ToString::to_string),
        base: it.fork_point.map(ToString::to_string),
        is_unchecked: it.is_unchecked,
    });
    v1::TicketView {
        id: ticket.id.short(),
        phase: standing.phase.to_string(),
        reason: standing.reason,
        title: one_line(&core.brief_of(ticket).title, 300),
        full_id: ticket.id.to_string(),
        run_id: home_run(core, ticket).map(|run| run.id.to_string()).unwrap_or_default(),
        agent: standing.agent.map(Into::into),
        attempts: ticket.attempts,
        strikes: ticket.strikes(),
        held_up: core.is_ticket_held_up(ticket),
        stage: ticket.stage_times.stage.as_str().to_owned(),
        since: ticket.stage_times.since.unwrap_or_default().to_string(),
        stalled: core.is_stalled(ticket),
        needs: needs.map(Into::into),
        question,
        pull,
        after: core.predecessors_of(ticket).iter().map(ToString::to_string).collect(),
    }
}

/// The latest of the runs that want a ticket, of those under way if there is one.
pub(crate) fn home_run<'a>(core: &'a Core, ticket: &Ticket) -> Option<&'a Run> {
    ticket
        .runs
        .keys()
        .filter_map(|id| core.run(id))
        .max_by_key(|run| (!run.state.has_ended(), run.started_at))
}

pub(crate) fn run(core: &Core, run: &Run) -> v1::RunView {
    let counts = core.counts(&run.id);
    let state = match run.state {
        RunState::Running => "running",
        RunState::Stopping { .. } | RunState::Finishing => "stopping",
        RunState::Stopped { .. } => "stopped",
        RunState::Finished => "finished",
    };
    v1::RunView {
        id: run.id.to_string(),
        state: state.to_owned(),
        reason: run.state.stop_reason().map(Into::into),
        source: match &run.spec.source {
            Source::Plan(path) => path.display().to_string(),
            Source::Burn => "the ready issues".to_owned(),
            Source::Scan => "the issues that scans find".to_owned(),
            Source::Issue(number) => format!("issue {number}"),
        },
        repo: repo_name(run),
        base: run.spec.base.to_string(),
        started_at: run.started_at.to_string(),
        total: counts.total,
        delivered: counts.delivered,
        abandoned: counts.abandoned,
        usage: Some(run.usage.into()),
        scanned: run.is_scanned(),
    }
}

fn repo_name(run: &Run) -> String {
    match &run.spec.destination {
        Destination::Checkout { path, .. } => path.display().to_string(),
        Destination::Forge(project) => project.repo.to_string(),
    }
}

pub(crate) fn note(ticket: &TicketId, note: &Note) -> v1::Note {
    v1::Note { at: note.at.to_string(), ticket: ticket.short(), text: note.text.clone() }
}

pub(crate) fn explanation(core: &Core, repos: &Repos, of: &Ticket) -> v1::Explanation {
    let unlanded = of.last_work.as_ref().filter(|_| of.delivery().is_none());
    // A backup has no mirrors.
    let mirror = home_run(core, of).map(|run| repos.path_of(&run.repo)).filter(|it| it.exists());
    let kept_work = unlanded.zip(mirror).map(|(commit, mirror)| v1::KeptWork {
        repo: mirror.display().to_string(),
        r#ref: of.id.slug().rescue_ref(commit),
    });
    let detail = of.feedback.as_ref().map(|failure| printable(&failure.evidence));
    v1::Explanation {
        ticket: Some(ticket(core, of)),
        history: of.history.iter().map(|it| note(&of.id, it)).collect(),
        failure_detail: detail.filter(|detail| !detail.trim().is_empty()),
        evidence: of.judged.as_deref().map(evidence),
        design: of.design.clone().map(Into::into),
        kept_work,
        usage: Some(of.usage.into()),
        calls: of.calls.iter().map(quota::call).collect(),
    }
}

pub(crate) fn evidence(judged: &Judged) -> v1::EvidenceView {
    let Judged { evidence, agent, models, cost, is_outdated, .. } = judged;
    v1::EvidenceView {
        record: Some(evidence.clone().into()),
        agent: agent.to_string(),
        models: models.iter().map(|(role, model)| (role.to_string(), model.clone())).collect(),
        cost_usd: cost.dollars(),
        needs_person: evidence.needs_person(),
        is_outdated: *is_outdated,
    }
}

/// The one ticket that a person means by `name`.
pub(crate) fn find_ticket<'a>(core: &'a Core, name: &str) -> Result<&'a Ticket, Status> {
    match &core.tickets().filter(|ticket| ticket.id.answers_to(name)).collect::<Vec<_>>()[..] {
        [ticket] => Ok(ticket),
        [] => Err(Status::not_found(format!(
            "there is no ticket {name:?}; `agbctl status` lists them"
        ))),
        several => {
            let names: String = several.iter().map(|ticket| format!("\n  {}", ticket.id)).collect();
            Err(Status::invalid_argument(format!("{name:?} is ambiguous; name one of:{names}")))
        }
    }
}
