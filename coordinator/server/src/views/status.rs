//! The status of the whole fleet.

use agb_core::{Core, Inbox, InboxItem, Mode, Run};
use agb_model::TicketId;
use agb_model::text::counted;
use agb_proto::v1;
use agb_proto::word::{CoordinatorRole, Health};

use super::{enums, leases, machines, quota, runs, scanning, tickets};
use crate::Host;
use crate::driver::View;
use crate::listener::Listening;

/// What the owner should know, in three degrees of urgency.
#[derive(Default)]
pub(super) struct Messages {
    /// Each of these has stopped work.
    pub(super) alarms: Vec<String>,
    pub(super) problems: Vec<String>,
    /// These hold work back because the settings say so.
    pub(super) notices: Vec<String>,
}

impl Messages {
    fn health(&self) -> Health {
        if !self.alarms.is_empty() {
            Health::Red
        } else if !self.problems.is_empty() {
            Health::Yellow
        } else {
            Health::Green
        }
    }
}

pub(crate) fn status(
    view: &View,
    (host, is_standby): (Host, bool),
    listening: &Listening,
    request: v1::GetStatusRequest,
) -> v1::Status {
    let core = view.core();
    let mut runs: Vec<_> = core.runs().filter(|_| !request.brief).collect();
    runs.sort_by_key(|run| run.started_at);
    let standbys = machines::standbys(view);
    let messages = messages(view, (host, is_standby), listening, &standbys);
    let is_running = host != Host::Nobody;
    let (inbox, hold_ups) = if request.brief { Default::default() } else { inbox(core) };
    v1::Status {
        inbox,
        hold_ups,
        coordinator: is_running.then(|| coordinator(core, (host, is_standby), listening)),
        agents: machines::agents(core),
        operators: machines::operators(core),
        pools: core.pool_use().into_iter().map(quota::pool).collect(),
        leases: core.live_leases().map(leases::lease).collect(),
        tickets: tickets_of(core, &runs, request.max_quiet.unwrap_or(u32::MAX)),
        runs: runs.iter().map(|run| runs::run(core, run)).collect(),
        health: messages.health().into(),
        problems: [messages.alarms, messages.problems].concat(),
        standbys,
        startable_clumps: core.startable() as u32,
        notices: messages.notices,
        scanner: Some(scanning::scanner(core, (host, is_standby), 1)),
        breakers: scanning::breakers(core),
        projects: quota::projects(core),
        spent_today_usd: core.spent_today().dollars(),
        last_seq: core.last_event(),
    }
}

fn inbox(core: &Core) -> (Vec<v1::InboxPlace>, Vec<v1::HoldUp>) {
    let Inbox { items, hold_ups } = core.inbox();
    let place = |item: InboxItem| v1::InboxPlace {
        full_id: item.ticket.id.to_string(),
        frees: item.frees as u32,
        stack: item.stack.map(ToString::to_string),
    };
    let hold_up = |(id, count): (&TicketId, usize)| v1::HoldUp {
        full_id: id.to_string(),
        tickets: count as u32,
    };
    (items.into_iter().map(place).collect(), hold_ups.into_iter().map(hold_up).collect())
}

fn coordinator(
    core: &Core,
    (host, is_standby): (Host, bool),
    listening: &Listening,
) -> v1::CoordinatorView {
    let role = if is_standby { CoordinatorRole::Standby } else { CoordinatorRole::Primary };
    let mut view = v1::CoordinatorView {
        state: enums::dispatch_state(core.mode(None).unwrap_or(Mode::Active)),
        role: role.into(),
        primary: core.leader().map(ToString::to_string),
        witness: core.witness().map(|witness| without_login(&witness.url)),
        term: core.term().0,
        version: agb_proto::VERSION.to_owned(),
        embedded: host == Host::Command,
        parallel: core.is_parallel(),
        listen: None,
        failed_listen: None,
    };
    match listening {
        Listening::At(address) => view.listen = Some(address.to_string()),
        Listening::Failed { address, .. } => view.failed_listen = Some(address.to_string()),
        Listening::Off => {}
    }
    view
}

fn without_login(url: &str) -> String {
    let Ok(mut url) = url::Url::parse(url) else { return url.to_owned() };
    _ = url.set_username("");
    _ = url.set_password(None);
    url.into()
}

/// Lists the tickets of `runs`, with at most `max_quiet` of each that are only queued or merged.
fn tickets_of(core: &Core, runs: &[&Run], max_quiet: u32) -> Vec<v1::TicketView> {
    let mut views = Vec::new();
    for run in runs {
        let mut quiet_count = 0;
        for ticket in core.tickets_of(&run.id) {
            // A ticket that two runs want is listed only under the later one.
            if runs::home_run(core, ticket).is_none_or(|home| home.id != run.id) {
                continue;
            }
            quiet_count += u32::from(ticket.is_quiet());
            if !ticket.is_quiet() || quiet_count <= max_quiet {
                views.push(tickets::ticket(core, ticket));
            }
        }
    }
    views
}

fn messages(
    view: &View,
    (host, is_standby): (Host, bool),
    listening: &Listening,
    standbys: &[v1::StandbyView],
) -> Messages {
    let core = view.core();
    let of_scans = scanning::messages(core);
    let background_problems = |is_vital| {
        let problems = view.problems().filter(move |(work, _)| work.is_vital() == is_vital);
        problems.map(|(_, problem)| problem.clone())
    };

    let mut alarms: Vec<_> = core.quota_alarms().collect();
    alarms.extend(core.base_alarms().cloned());
    alarms.extend(background_problems(true));
    if let Listening::Failed { problem, .. } = listening {
        alarms.push(problem.clone());
    }
    alarms.extend(of_scans.alarms);

    let mut problems = Vec::new();
    // A stored state and a standby's copy have no machine online, whatever the truth is.
    if host != Host::Nobody && !is_standby {
        for (stoppage, needs_repair) in core.stoppages() {
            if needs_repair { &mut alarms } else { &mut problems }.push(stoppage);
        }
    }
    problems.extend(background_problems(false));
    problems.extend(machines::problems(core));
    for notification in core.notifications() {
        if let Some(error) = &notification.error {
            problems.push(format!("notify.{} cannot be reached: {error}", notification.receiver));
        }
    }
    problems.extend(of_scans.problems);
    if host == Host::Daemon && !is_standby {
        problems.extend(machines::failover_problems(core, standbys));
    }

    let mut notices = Vec::new();
    if is_standby {
        notices.push(match core.leader() {
            Some(leader) => {
                format!("this is a standby's copy; only the primary, {leader}, knows who is online")
            }
            None => "this standby has no copy yet".to_owned(),
        });
    }
    let is_said = |pause: &String| alarms.iter().chain(&problems).any(|line| line.contains(pause));
    notices.extend(machines::pauses(core).into_iter().filter(|pause| !is_said(pause)));
    if let count @ 1.. = core.count_awaiting_run() {
        let tickets = counted(count, "ticket");
        notices.push(format!("the next `agbctl burn` or scan goes on with {tickets}"));
    }
    if !core.is_parallel() {
        notices.push("parallel dispatch is off".to_owned());
    }
    notices.extend(of_scans.notices.into_iter().filter(|notice| !is_said(notice)));
    Messages { alarms, problems, notices }
}
