//! The scanner, the breakers, the frontier and its clumps.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use agb_core::{Core, Forecast, ProjectScans, ScanRecord, Trigger, Trip};
use agb_layout::{Clump, Layout};
use agb_model::settings::ProjectEntry;
use agb_model::text::{counted, one_line};
use agb_model::{Rank, RepoId, RepoName, Source, TicketId};
use agb_proto::v1;
use agb_tracker::{Bucket, Placed, tier_of};

use crate::Host;
use crate::clock::now;

/// A project in the settings.
struct Listed<'a> {
    name: &'a str,
    repo: &'a RepoName,
    entry: &'a ProjectEntry,
    scans: &'a ProjectScans,
}

fn listed(core: &Core) -> impl Iterator<Item = Listed<'_>> {
    core.settings().projects.iter().filter_map(|(name, entry)| {
        let scans = core.scans_of(&entry.repo_id()?)?;
        Some(Listed { name, repo: entry.repo.as_ref()?, entry, scans })
    })
}

/// What the owner should know of the standing pipeline, from the most pressing to the least.
#[derive(Default)]
pub(super) struct Remarks {
    /// Work has stopped.
    pub(super) alarms: Vec<String>,
    pub(super) problems: Vec<String>,
    pub(super) notices: Vec<String>,
}

pub(super) fn remarks(core: &Core) -> Remarks {
    let Remarks { mut alarms, mut problems, mut notices } = Remarks::default();
    for Listed { name, repo, entry, scans } in listed(core) {
        let failing = scans.error().map(|error| format!("{repo} cannot be scanned: {error}"));
        if entry.dispatch { &mut alarms } else { &mut problems }.extend(failing);
        if let Some(breaker) = core.breaker_of(&scans.repo).filter(|_| entry.dispatch) {
            let tripped = breaker.trip.iter();
            alarms
                .extend(tripped.map(|it| format!("{repo} is paused by its failure breaker: {it}")));
            let benched = breaker.benched.iter();
            problems
                .extend(benched.map(|(agent, it)| format!("{agent} is benched for {repo}: {it}")));
        }
        let lack = core.lack_of_budget(&scans.repo);
        problems.extend(lack.map(|lack| format!("{repo} starts nothing: {lack}")));

        let Some(report) = scans.latest().map(|record| &record.report) else { continue };
        problems.extend(report.new_name.iter().map(|new| {
            format!("{repo} has been renamed to {new}, which agb follows; set that as its `repo`")
        }));
        let ready = report.buckets.get(&Bucket::Ready.to_string()).copied().unwrap_or(0);
        let (open, max) = (scans.open_pulls(), entry.max_open_prs());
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
    Remarks { alarms, problems, notices }
}

/// With the latest `depth` scans of each project.
pub(crate) fn scanner(
    core: &Core,
    (host, is_standby): (Host, bool),
    depth: usize,
) -> v1::ScannerView {
    let state = match host {
        _ if core.scanner().is_paused => "paused",
        Host::Daemon if is_standby => "following",
        Host::Daemon => "running",
        Host::Command | Host::Nobody => "stopped",
    };
    v1::ScannerView {
        state: state.to_owned(),
        heartbeat_at: core.scanner().heartbeat.map(|at| at.to_string()),
        projects: scanned_projects(core, depth, |_| true),
    }
}

pub(crate) fn scanned_projects(
    core: &Core,
    depth: usize,
    is_meant: impl Fn(&RepoId) -> bool,
) -> Vec<v1::ScannedProject> {
    let view = |Listed { name, repo, entry, scans }| {
        let run = core.run(&Source::Scan.run_id(&scans.repo)).filter(|it| !it.state.has_ended());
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
    listed(core).filter(|it| is_meant(&it.scans.repo)).map(view).collect()
}

fn scan(
    ScanRecord { trigger, started_at, ended_at, report, decisions }: &ScanRecord,
) -> v1::ScanView {
    let trigger = match trigger {
        Trigger::Interval => "interval",
        Trigger::Finish => "finish",
        Trigger::Command => "command",
        Trigger::Webhook => "webhook",
    };
    let steps = report.steps.iter();
    v1::ScanView {
        trigger: trigger.to_owned(),
        started_at: started_at.to_string(),
        ended_at: ended_at.to_string(),
        steps: steps
            .map(|it| v1::StepView { what: it.what.clone(), took_ms: it.took_ms })
            .collect(),
        buckets: report.buckets.clone(),
        open_prs: report.open_pulls,
        decisions: decisions.clone(),
        error: report.error.clone(),
    }
}

pub(super) fn breakers(core: &Core) -> Vec<v1::BreakerView> {
    let view = |Listed { repo, scans, .. }| {
        let mut view = v1::BreakerView { repo: repo.to_string(), ..Default::default() };
        if let Some(breaker) = core.breaker_of(&scans.repo) {
            (view.tripped, view.trip) = (breaker.trip.is_some(), breaker.trip.as_ref().map(trip));
            view.benched.extend(breaker.benched.iter().map(|(on, it)| (on.to_string(), trip(it))));
            let streaks = breaker.streaks(now()).into_iter();
            view.streaks.extend(streaks.map(|(it, tickets)| (it.to_owned(), tickets.len() as u32)));
        }
        view
    };
    listed(core).filter(|it| it.entry.dispatch).map(view).collect()
}

fn trip(trip: &Trip) -> v1::TripView {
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
    let (repo, agent) = (project.to_string(), agent.map(Into::into));
    Some(v1::ForecastView { repo, number, title, agent, reason })
}

pub(crate) fn frontier(mut placed: Vec<Placed>) -> v1::Frontier {
    placed.sort_by_key(|it| (it.bucket, it.rank));
    let view = |it: Placed| v1::FrontierTicket {
        number: it.issue.number,
        bucket: it.bucket.to_string(),
        blockers: it.blockers.iter().map(ToString::to_string).collect(),
        files: it.files.map(|paths| v1::FileList { paths }),
        reason: it.reason,
        title: one_line(&it.issue.title, 200),
    };
    v1::Frontier { tickets: placed.into_iter().map(view).collect() }
}

pub(crate) fn clumps(placed: Vec<Placed>, layout: &Layout) -> v1::Clumps {
    let ready = placed.into_iter().filter(|it| it.bucket == Bucket::Ready);
    let ranked = ready.map(|it| {
        let closure = layout.closure(it.files.iter().flatten());
        let rank = Rank { width: Reverse(closure.len() as u32), ..it.rank };
        (rank, (it.issue.number, closure, tier_of(&it.issue)))
    });
    let clumps = agb_layout::clumps(ranked.collect::<BTreeMap<_, _>>().into_values());
    let hubs = agb_layout::hubs(&clumps).into_iter().collect();
    let view = |Clump { tickets, closure }| {
        let files = (!closure.is_empty()).then(|| v1::FileList { paths: Vec::from_iter(closure) });
        v1::ClumpView { tickets, files }
    };
    v1::Clumps {
        mode: layout.mode().to_string(),
        clumps: clumps.into_iter().map(view).collect(),
        hubs,
    }
}
