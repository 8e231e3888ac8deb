//! The scanner, the breakers, the frontier and its clumps.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use agb_core::{Core, Forecast, ProjectScans, ScanRecord, Trip};
use agb_layout::{Clump, Layout};
use agb_model::settings::ProjectEntry;
use agb_model::text::{counted, one_line};
use agb_model::{Rank, RepoId, RepoName, Source, TicketId};
use agb_proto::v1;
use agb_proto::word::ScannerState;
use agb_tracker::{Bucket, FrontierEntry, tier_of};

use super::enums;
use super::status::Messages;
use crate::Host;
use crate::clock::now;

/// A project that the settings list, with its scans.
struct Project<'a> {
    name: &'a str,
    repo: &'a RepoName,
    entry: &'a ProjectEntry,
    scans: &'a ProjectScans,
}

fn projects(core: &Core) -> impl Iterator<Item = Project<'_>> {
    core.settings().projects.iter().filter_map(|(name, entry)| {
        let scans = core.scans_of(&entry.repo_id()?)?;
        Some(Project { name, repo: entry.repo.as_ref()?, entry, scans })
    })
}

/// Collects what the owner should know about scans, breakers and posts to the trackers.
pub(super) fn messages(core: &Core) -> Messages {
    let Messages { mut alarms, mut problems, mut notices } = Messages::default();
    for Project { name, repo, entry, scans } in projects(core) {
        let failing = scans.error().map(|error| format!("{repo} cannot be scanned: {error}"));
        if entry.dispatch {
            alarms.extend(failing);
        } else {
            problems.extend(failing);
        }
        if let Some(breaker) = core.breaker_of(&scans.repo).filter(|_| entry.dispatch) {
            let tripped = breaker.trip.iter();
            alarms.extend(
                tripped.map(|trip| format!("{repo} is paused by its failure breaker: {trip}")),
            );
            let benched = breaker.benched.iter();
            problems.extend(
                benched.map(|(agent, trip)| format!("{agent} is benched for {repo}: {trip}")),
            );
        }
        let lack = core.lack_of_budget(&scans.repo);
        problems.extend(lack.map(|lack| format!("{repo} starts nothing: {lack}")));

        let Some(report) = scans.latest().map(|record| &record.report) else { continue };
        problems.extend(report.new_name.iter().map(|new| {
            format!("{repo} has been renamed to {new}, which agb follows; set that as its `repo`")
        }));
        let ready = report.buckets.get(&Bucket::Ready.to_string()).copied().unwrap_or(0);
        let open = scans.open_pulls();
        let max = entry.max_open_prs();
        if !entry.dispatch && ready > 0 {
            notices.push(format!(
                "{repo} has {}, but dispatch is off; set `dispatch = true` under [projects.{name}]",
                counted(ready as usize, "ready issue")
            ));
        } else if entry.dispatch && open >= max {
            notices.push(format!(
                "{repo} has reached its max_open_prs of {max}, with {} waiting for review",
                counted(open as usize, "pull request")
            ));
        }
    }
    if core.scanner().is_paused {
        notices.push("the scanner is paused until `agbctl scanner resume`".to_owned());
    }

    let mut failing = BTreeMap::<_, Vec<_>>::new();
    for post in core.posts() {
        failing.entry(&post.project.repo).or_default().extend(post.error());
    }
    problems.extend(failing.into_iter().filter_map(|(repo, errors)| {
        let issues = counted(errors.len(), "issue");
        Some(format!("the comment or labels of {issues} of {repo} are behind: {}", errors.first()?))
    }));
    Messages { alarms, problems, notices }
}

/// Describes the scanner, with the latest `depth` scans of each project.
pub(crate) fn scanner(
    core: &Core,
    (host, is_standby): (Host, bool),
    depth: usize,
) -> v1::ScannerView {
    let state = match host {
        _ if core.scanner().is_paused => ScannerState::Paused,
        Host::Daemon if is_standby => ScannerState::Following,
        Host::Daemon => ScannerState::Running,
        Host::Command | Host::Nobody => ScannerState::Stopped,
    };
    v1::ScannerView {
        state: state.into(),
        heartbeat_at: core.scanner().heartbeat.map(|at| at.to_string()),
        projects: scanned_projects(core, depth, |_| true),
    }
}

pub(crate) fn scanned_projects(
    core: &Core,
    depth: usize,
    is_wanted: impl Fn(&RepoId) -> bool,
) -> Vec<v1::ScannedProject> {
    let view = |Project { name, repo, entry, scans }| {
        let run = core.run(&Source::Scan.run_id(&scans.repo)).filter(|run| !run.state.has_ended());
        v1::ScannedProject {
            name: name.to_owned(),
            repo: repo.to_string(),
            dispatch: entry.dispatch,
            scanning: scans.is_under_way(),
            run_id: run.map(|run| run.id.to_string()),
            open_prs: match scans.latest() {
                Some(counted) if !entry.dispatch => counted.report.open_pulls,
                _ => scans.open_pulls(),
            },
            max_open_prs: entry.max_open_prs(),
            budget_pct: core.budget_of(&scans.repo).map(|budget| budget.left_pct.floor()),
            scans: scans.records.iter().rev().take(depth).map(scan).collect(),
        }
    };
    projects(core).filter(|project| is_wanted(&project.scans.repo)).map(view).collect()
}

fn scan(
    ScanRecord { trigger, started_at, ended_at, report, decisions }: &ScanRecord,
) -> v1::ScanView {
    let steps = report.steps.iter();
    v1::ScanView {
        trigger: enums::scan_trigger(*trigger),
        started_at: started_at.to_string(),
        ended_at: ended_at.to_string(),
        steps: steps
            .map(|step| v1::StepView { what: step.what.clone(), took_ms: step.took_ms })
            .collect(),
        took_ms: agb_proto::millis(ended_at.since(*started_at)),
        buckets: report.buckets.clone(),
        open_prs: report.open_pulls,
        decisions: decisions.clone(),
        error: report.error.clone(),
    }
}

pub(super) fn breakers(core: &Core) -> Vec<v1::BreakerView> {
    let view = |Project { repo, scans, .. }| {
        let mut view = v1::BreakerView { repo: repo.to_string(), ..Default::default() };
        if let Some(breaker) = core.breaker_of(&scans.repo) {
            view.tripped = breaker.trip.is_some();
            view.trip = breaker.trip.as_ref().map(trip_view);
            view.benched.extend(
                breaker.benched.iter().map(|(agent, trip)| (agent.to_string(), trip_view(trip))),
            );
            let streaks = breaker.streaks(now()).into_iter();
            view.streaks.extend(
                streaks.map(|(signature, tickets)| (signature.to_owned(), tickets.len() as u32)),
            );
        }
        view
    };
    projects(core).filter(|project| project.entry.dispatch).map(view).collect()
}

fn trip_view(trip: &Trip) -> v1::TripView {
    v1::TripView {
        signature: trip.signature.clone(),
        tickets: trip.tickets.iter().map(TicketId::short).collect(),
        since: trip.since.to_string(),
        trial_at: trip.trial_at.to_string(),
    }
}

pub(crate) fn forecast(
    Forecast { ticket, title, agent, reason }: Forecast,
) -> Option<v1::ForecastView> {
    let TicketId::Issue { project, number } = ticket else { return None };
    let repo = project.to_string();
    let agent = agent.map(Into::into);
    Some(v1::ForecastView { repo, number, title, agent, reason })
}

pub(crate) fn frontier(mut placed: Vec<FrontierEntry>) -> v1::Frontier {
    placed.sort_by_key(|entry| (entry.bucket, entry.rank));
    let view = |entry: FrontierEntry| v1::FrontierTicket {
        number: entry.issue.number,
        bucket: enums::bucket(entry.bucket),
        blockers: entry.blockers.iter().map(ToString::to_string).collect(),
        files: entry.files.map(|paths| v1::FileList { paths }),
        reason: entry.reason,
        rests_on: entry.rests_on,
        title: one_line(&entry.issue.title, 200),
    };
    v1::Frontier { tickets: placed.into_iter().map(view).collect() }
}

pub(crate) fn clumps(placed: Vec<FrontierEntry>, layout: &Layout) -> v1::Clumps {
    let ready = placed.into_iter().filter(|entry| entry.bucket == Bucket::Ready);
    let ranked = ready.map(|entry| {
        let closure = layout.closure(entry.files.iter().flatten());
        let rank = Rank { width: Reverse(closure.len() as u32), ..entry.rank };
        (rank, (entry.issue.number, closure, tier_of(&entry.issue)))
    });
    let clumps = agb_layout::clumps(ranked.collect::<BTreeMap<_, _>>().into_values());
    let hubs = agb_layout::hubs(&clumps).into_iter().collect();
    let view = |Clump { tickets, closure }| {
        let files = (!closure.is_empty()).then(|| v1::FileList { paths: Vec::from_iter(closure) });
        v1::ClumpView { tickets, files }
    };
    v1::Clumps {
        mode: enums::clump_mode(layout.mode()),
        clumps: clumps.into_iter().map(view).collect(),
        hubs,
    }
}
