//! A run while it is under way, and its closing report.

use std::collections::BTreeMap;

use agb_core::{Core, Delivery, Run, Ticket};
use agb_model::{Destination, Phase, Source, TicketId};
use agb_proto::v1;

use super::enums;
use crate::clock::now;

/// The reason with which a new coordinator stops the runs that a dead one left.
pub const ORPHANED: &str = "its coordinator ended";

/// Finds the run that a ticket is listed under: the latest that wants it, preferring one under way.
pub(crate) fn home_run<'a>(core: &'a Core, ticket: &Ticket) -> Option<&'a Run> {
    let runs = ticket.runs.keys().filter_map(|id| core.run(id));
    runs.max_by_key(|run| (!run.state.has_ended(), run.started_at))
}

pub(crate) fn run(core: &Core, run: &Run) -> v1::RunView {
    let counts = core.counts(&run.id);
    let repo = repo_of(run);
    let plan_name = match &run.spec.source {
        Source::Plan(path) => path.file_name().map(|name| name.display().to_string()),
        Source::Burn | Source::Scan | Source::Issue(_) => None,
    };
    v1::RunView {
        id: run.id.to_string(),
        state: enums::run_state(&run.state),
        reason: run.state.stop_reason().map(Into::into),
        orphaned: run.state.stop_reason() == Some(ORPHANED),
        source: match &run.spec.source {
            Source::Plan(path) => path.display().to_string(),
            Source::Burn => "the ready issues".to_owned(),
            Source::Scan => "the issues that scans find".to_owned(),
            Source::Issue(number) => format!("issue {number}"),
        },
        plan_name,
        repo_name: repo.rsplit('/').next().unwrap_or_default().to_owned(),
        repo,
        base: run.spec.base.to_string(),
        started_at: run.started_at.to_string(),
        ended_at: run.ended_at.filter(|_| run.state.has_ended()).map(|at| at.to_string()),
        total: counts.total,
        delivered: counts.delivered,
        abandoned: counts.abandoned,
        usage: run.usage.into(),
        scanned: run.is_scanned(),
    }
}

/// Names a run's repository by the path of its checkout, or as OWNER/NAME.
pub(super) fn repo_of(run: &Run) -> String {
    match &run.spec.destination {
        Destination::Checkout { path, .. } => path.display().to_string(),
        Destination::Forge(project) => project.repo.to_string(),
    }
}

pub(crate) fn report(core: &Core, run: &Run) -> v1::RunReport {
    let mut report = v1::RunReport {
        run_id: run.id.to_string(),
        requests: run.requests.iter().map(|(pool, calls)| (pool.to_string(), *calls)).collect(),
        waiting: run.left_out.clone(),
        stopped: run.state.stop_reason().map(Into::into),
        usage: run.usage.into(),
        leftovers: run.burn.leftovers.clone(),
        elapsed_ms: agb_proto::millis(run.ended_at.unwrap_or_else(now).since(run.started_at)),
        ..v1::RunReport::default()
    };
    let mut specs = BTreeMap::<_, Vec<_>>::new();
    for ticket in core.tickets_of(&run.id) {
        let name = ticket.id.short();
        let standing = core.standing(&ticket.id);
        // A ticket that an earlier burn parked does not count as a failure of this one.
        let is_carried = run.burn.carried.contains(&ticket.id);
        if let Some(spec) = core.spec_of(ticket) {
            specs.entry(spec).or_default().push(name.clone());
        }
        report.closure_faults.extend(ticket.closure_faults());
        let delivered = ticket.judged.as_ref().filter(|_| ticket.delivery().is_some());
        let paths = delivered.map(|judged| judged.evidence.left_out.clone()).unwrap_or_default();
        if !paths.is_empty() {
            report.left_out.insert(name.clone(), v1::FileList { paths });
        }
        match ticket.delivery() {
            Some(Delivery::Merged { .. }) => report.merged.push(name),
            Some(Delivery::PullRequest(pull)) => {
                let why = standing.summary().unwrap_or(&standing.reason);
                report.unmerged.insert(name.clone(), why.to_owned());
                let lowers = core.rests_on(&ticket.id).into_iter();
                let tickets: Vec<_> = lowers.map(TicketId::short).collect();
                if !tickets.is_empty() {
                    report.rests_on.insert(name.clone(), v1::TicketList { tickets });
                }
                report.opened.insert(name, pull.url.clone());
            }
            None if standing.phase == Phase::NothingToDo => {
                report.nothing_to_do.insert(name, standing.reason);
            }
            None if standing.phase == Phase::AwaitingConsent => {
                report.waiting.insert(name, standing.reason);
            }
            None if is_carried && standing.phase == Phase::Cancelled => {}
            None if standing.phase.is_settled() && !is_carried => {
                if standing.phase == Phase::Parked {
                    report.parked.push(name.clone());
                }
                report.failed.insert(name, standing.reason);
            }
            None => _ = report.waiting.insert(name, standing.reason),
        }
    }
    let spec = |(id, slices): (u64, _)| v1::SpecView { id: id.to_string(), slices };
    v1::RunReport { specs: specs.into_iter().map(spec).collect(), ..report }
}
