//! When each project is scanned, and what its latest scans did.
//!
//! A project has one scan at a time. Whatever asks for another meanwhile gets one after it, so no
//! change on the forge is missed, and a burst of requests costs one scan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use agb_model::{Bookmark, Budget, Commit, RepoId, RepoName, Source, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

use super::Env;
use crate::context::Context;
use crate::explain::{Alarm, ProjectWait, ScanDecision};
use crate::table::{Changes, Row, Table};

/// The least time from one scan's end to the next one's start.
const MIN_GAP: Duration = Duration::from_secs(1);
const MAX_HEARTBEAT_PERIOD: Duration = Duration::from_secs(10);
const MAX_RECORDS: usize = 10;
const MAX_DECISIONS: usize = 50;

#[derive(Clone)]
pub(crate) struct Scans {
    projects: Table<ProjectScans>,
    scanner: Scanner,
    last_id: ScanId,
    /// What each project's forge last said of the requests that are left.
    budgets: BTreeMap<RepoId, Budget>,
}

/// Tells one scan from another. A later scan has a higher id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScanId(u64);

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Scanner {
    pub is_paused: bool,
    /// The last sign of life from a daemon, however long its scans take. A standby watches it.
    pub heartbeat: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Interval,
    /// An attempt has ended, or a ticket's labels have been changed.
    Finish,
    Command,
    Webhook,
}

/// What the server's scanner says of its own work.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ScanReport {
    pub steps: Vec<ScanStep>,
    /// Why it did not get to the end.
    pub error: Option<String>,
    /// How many labelled issues are in each bucket.
    pub buckets: BTreeMap<String, u32>,
    /// How many of agb's pull requests wait on the owner.
    pub open_pulls: u32,
    /// The repository's name on the forge, if the settings have an earlier one.
    pub new_name: Option<RepoName>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ScanStep {
    pub what: String,
    pub took_ms: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ScanRecord {
    pub trigger: Trigger,
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
    pub report: ScanReport,
    /// What it changed, in words.
    pub decisions: Vec<String>,
}

/// The scans of one project.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProjectScans {
    pub repo: RepoId,
    /// The latest scans, oldest first.
    pub records: Vec<ScanRecord>,
    /// The forge's id for the repository, which outlasts its name.
    pub(super) forge_id: Option<u64>,
    /// The tip of the base at the last scan.
    pub(crate) base: Option<Commit>,
    /// How far the scans have read the project's comments.
    pub(crate) bookmark: Option<Bookmark>,
    /// The numbers of agb's open pull requests.
    pub(super) open_pulls: BTreeSet<u64>,
    /// A merge that has failed its audit, and what to say of it.
    pub(super) base_alarm: Option<(Commit, String)>,
    #[serde(skip)]
    pub(super) live: LiveState,
}

/// What is known of a project's scans since the core was loaded.
#[derive(Debug, Clone, Default)]
pub(super) struct LiveState {
    /// Whether the tickets are as a scan has just seen them. If not, none starts.
    pub(super) is_fresh: bool,
    /// Whether that scan has left issues unread, since enough before them could start.
    pub(super) has_backlog: bool,
    wanted: Option<Trigger>,
    under_way: Option<StartedScan>,
    /// The tickets that agb has changed on the forge since the scan under way began to read it.
    pub(super) touched: BTreeSet<TicketId>,
    /// The latest scan that has ended, and when it did.
    ended: Option<(ScanId, Timestamp)>,
    failing_since: Option<Timestamp>,
    /// Whether the base may have moved since its layout was read.
    pub(super) is_layout_old: bool,
    /// Whether agb has merged anything since the scan under way began.
    pub(super) has_missed_merge: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct StartedScan {
    id: ScanId,
    pub(super) trigger: Trigger,
    at: Timestamp,
}

impl ProjectScans {
    pub fn latest(&self) -> Option<&ScanRecord> {
        self.records.last()
    }

    /// Why the latest scan failed, if it did.
    pub fn error(&self) -> Option<&str> {
        self.latest()?.report.error.as_deref()
    }

    pub fn open_pulls(&self) -> u32 {
        self.open_pulls.len() as u32
    }

    pub fn is_under_way(&self) -> bool {
        self.live.under_way.is_some()
    }

    /// Whether a scan that began after `id` was handed out has ended.
    pub fn has_ended_since(&self, id: ScanId) -> bool {
        self.live.ended.is_some_and(|(ended, _)| ended > id)
    }

    pub(crate) fn is_fresh(&self) -> bool {
        self.live.is_fresh
    }

    pub(crate) fn has_backlog(&self) -> bool {
        self.live.has_backlog
    }

    pub(crate) fn is_layout_old(&self) -> bool {
        self.live.is_layout_old
    }

    /// Whether a scan is under way, or has been asked for.
    pub(crate) fn is_pending(&self) -> bool {
        self.is_under_way() || self.live.wanted.is_some()
    }

    pub(crate) fn failing_since(&self) -> Option<Timestamp> {
        self.live.failing_since
    }

    /// The reason to give while tickets wait for this project's next scan.
    pub(crate) fn wait(&self) -> ProjectWait {
        ProjectWait::Unscanned(self.error().map(str::to_owned))
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.is_under_way() || self.live.wanted == Some(Trigger::Command)
    }

    /// A command's request is never replaced, since it is carried out even while paused.
    fn want(&mut self, trigger: Trigger) {
        if self.live.wanted != Some(Trigger::Command) {
            self.live.wanted = Some(trigger);
        }
    }
}

impl Scans {
    /// Ids start from the clock, so that none is the id of a scan from before a reload.
    pub(super) fn restore(projects: Table<ProjectScans>, scanner: Scanner, now: Timestamp) -> Self {
        Self { projects, scanner, last_id: ScanId(now.0), budgets: BTreeMap::new() }
    }

    pub(super) fn collect_changes<Record: From<Arc<ProjectScans>>>(
        &mut self,
        changes: &mut Changes<Record>,
    ) {
        self.projects.collect_changes(changes);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &ProjectScans> {
        self.projects.iter()
    }

    pub(crate) fn get(&self, repo: &RepoId) -> Option<&ProjectScans> {
        self.projects.get(repo)
    }

    pub(super) fn get_mut(&mut self, repo: &RepoId) -> Option<&mut ProjectScans> {
        self.projects.get_mut(repo)
    }

    pub(crate) fn scanner(&self) -> Scanner {
        self.scanner
    }

    pub(crate) fn base_alarms(&self) -> impl Iterator<Item = &String> {
        self.projects
            .iter()
            .filter_map(|project| project.base_alarm.as_ref().map(|(_, alarm)| alarm))
    }

    pub(crate) fn budget_of(&self, repo: &RepoId, cx: &Context) -> Option<Budget> {
        self.budgets.get(repo).copied().filter(|budget| budget.resets_at > cx.now)
    }

    /// A project starts nothing while too few of its forge's hourly requests are left.
    pub(crate) fn check_budget(&self, repo: &RepoId, cx: &Context) -> Result<(), ProjectWait> {
        let min_pct = cx.settings.guards.min_github_budget_pct();
        match self.budget_of(repo, cx) {
            Some(budget) if budget.left_pct < min_pct => {
                Err(ProjectWait::Budget { budget, min_pct })
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn set_budget(&mut self, repo: RepoId, budget: Option<Budget>) {
        self.budgets.extend(budget.map(|budget| (repo, budget)));
    }

    /// Gives each project in the settings or in a run its row, which is stored with its first scan.
    pub(crate) fn add_projects(&mut self, env: Env) {
        let listed = env.cx.settings.projects.values().filter_map(|project| project.repo_id());
        let runs =
            env.work.runs().active().filter(|run| !matches!(run.spec.source, Source::Plan(_)));
        for repo in listed.chain(runs.map(|run| run.repo.clone())) {
            if self.projects.get(&repo).is_none() {
                self.projects.restore(ProjectScans {
                    repo: repo.clone(),
                    records: Vec::new(),
                    forge_id: None,
                    base: None,
                    bookmark: None,
                    open_pulls: BTreeSet::new(),
                    base_alarm: None,
                    live: LiveState::default(),
                });
            }
            if let Some(project) = self.projects.get_volatile(&repo) {
                project.live.is_layout_old |= !env.work.has_layout(&repo);
            }
        }
    }

    /// Has a project's first scan obey the commands that are given from `now` on.
    pub(crate) fn begin_listening(&mut self, repo: &RepoId, now: Timestamp) {
        if self.projects.get(repo).is_some_and(|project| project.bookmark.is_none())
            && let Some(project) = self.projects.get_mut(repo)
        {
            project.bookmark = Some(Bookmark { since: now, read: BTreeSet::new() });
        }
    }

    /// Forgets the projects that are neither in the settings nor in any run, and returns them.
    pub(crate) fn forget_unknown_projects(&mut self, env: Env) -> Vec<RepoId> {
        let unknown =
            self.projects.ids_where(|project| !env.work.knows_repo(&project.repo, env.cx));
        for repo in &unknown {
            self.projects.remove(repo);
        }
        unknown
    }

    pub(crate) fn set_paused(&mut self, is_paused: bool) {
        if self.scanner.is_paused != is_paused {
            self.scanner.is_paused = is_paused;
            self.doubt_all();
        }
    }

    /// What the last scans saw may no longer hold, so every project is to be scanned again.
    pub(crate) fn doubt_all(&mut self) {
        for project in self.projects.iter_volatile() {
            project.live.is_fresh = false;
            project.want(Trigger::Interval);
        }
    }

    /// Asks for a scan of each project that `is_meant`. Each will have a higher id than the result.
    pub(crate) fn request(
        &mut self,
        trigger: Trigger,
        is_meant: impl Fn(&RepoId) -> bool,
        env: Env,
    ) -> ScanId {
        let is_scannable = |repo: &RepoId| {
            env.cx.settings.project(repo).is_some() || env.work.runs().burn_of(repo).is_some()
        };
        for repo in self
            .projects
            .ids_where(|project| is_meant(&project.repo) && is_scannable(&project.repo))
        {
            if let Some(project) = self.projects.get_volatile(&repo) {
                project.want(trigger);
            }
        }
        self.last_id
    }

    /// Asks for a scan after agb has finished something, if any run would act on that scan.
    pub(crate) fn request_if_followed(&mut self, repo: &RepoId, env: Env) {
        if Self::feed_a_run(repo, env) {
            self.request(Trigger::Finish, |project| project == repo, env);
        }
    }

    /// Whether scans of a repository are of use to a run.
    pub(crate) fn feed_a_run(repo: &RepoId, env: Env) -> bool {
        env.cx.dispatches(repo) || env.work.runs().burn_of(repo).is_some()
    }

    /// Has the scan under way say nothing of a ticket, since it may have read the forge too early.
    /// A burn would take that silence for no news, so it gets another scan.
    pub(crate) fn touch(&mut self, repo: &RepoId, ticket: &TicketId, env: Env) {
        let Some(project) =
            self.projects.get_volatile(repo).filter(|project| project.is_under_way())
        else {
            return;
        };
        project.live.touched.insert(ticket.clone());
        if env.work.runs().burn_of(repo).is_some() {
            project.want(Trigger::Finish);
        }
    }

    /// agb has opened a pull request, which counts against `max_open_prs` before a scan has seen it.
    pub(crate) fn count_pull(&mut self, repo: &RepoId, number: u64) {
        let has_scanned = self.projects.get(repo).is_some_and(|project| project.latest().is_some());
        if has_scanned && let Some(project) = self.projects.get_mut(repo) {
            project.open_pulls.insert(number);
        }
    }

    /// agb has moved the base, and a scan that is under way may not have seen that.
    pub(crate) fn outdate_layout(&mut self, repo: &RepoId) {
        if let Some(project) = self.projects.get_volatile(repo) {
            project.live.is_layout_old = true;
            project.live.has_missed_merge = project.is_under_way();
        }
    }

    /// A submission has brought the base's layout. This says whether the project is scanned at all.
    pub(crate) fn accept_layout(&mut self, repo: &RepoId) -> bool {
        let Some(project) = self.projects.get_volatile(repo) else { return false };
        project.live.is_layout_old = false;
        true
    }

    /// The alarm stands until the base has moved past `commit`.
    pub(crate) fn raise_base_alarm(&mut self, repo: &RepoId, commit: Commit, alarm: &Alarm) {
        if let Some(project) = self.projects.get_mut(repo) {
            project.base_alarm = Some((commit, alarm.to_string()));
        }
    }

    /// Lets a forecast's made-up scan count in full. It says whether the project is scanned at all.
    pub(crate) fn prepare_forecast(&mut self, repo: &RepoId) -> bool {
        let Some(project) = self.projects.get_volatile(repo) else { return false };
        project.live.touched.clear();
        project.live.is_fresh = false;
        project.live.is_layout_old = false;
        true
    }

    /// Beats the scanner's heartbeat, and returns the scans that are to start now.
    pub(crate) fn start_due(&mut self, env: Env) -> Vec<(RepoId, ScanId)> {
        let cx = env.cx;
        let settings = &cx.settings.coordinator;
        let period =
            MAX_HEARTBEAT_PERIOD.min(settings.lease_ttl()).min(settings.takeover_after() / 4);
        if cx.is_daemon && !self.scanner.heartbeat.is_some_and(|at| cx.is_within(at, period)) {
            self.scanner.heartbeat = Some(cx.now);
        }

        let due = self
            .projects
            .iter()
            .filter_map(|project| Some((project.id(), self.reason_to_scan(project, env)?)));
        let mut started = Vec::new();
        for (repo, trigger) in due.collect::<Vec<_>>() {
            let Some(project) = self.projects.get_volatile(&repo) else { continue };
            self.last_id.0 += 1;
            project.live.under_way = Some(StartedScan { id: self.last_id, trigger, at: cx.now });
            project.live.wanted = None;
            project.live.touched.clear();
            project.live.has_missed_merge = false;
            started.push((repo, self.last_id));
        }
        started
    }

    /// Marks a scan as ended, and returns it unless it is not the one under way.
    pub(super) fn end(
        &mut self,
        repo: &RepoId,
        id: ScanId,
        has_failed: bool,
        now: Timestamp,
    ) -> Option<StartedScan> {
        let live = &mut self.projects.get_volatile(repo)?.live;
        let scan = live.under_way.take_if(|scan| scan.id == id)?;
        live.is_fresh = false;
        live.ended = Some((id, now));
        live.failing_since = has_failed.then(|| live.failing_since.unwrap_or(now));
        Some(scan)
    }

    /// Keeps the record of a scan that has ended.
    pub(crate) fn record(
        &mut self,
        repo: &RepoId,
        scan: StartedScan,
        report: ScanReport,
        mut decisions: Vec<String>,
        now: Timestamp,
    ) {
        let Some(project) = self.projects.get_mut(repo) else { return };
        if decisions.len() > MAX_DECISIONS {
            let more = decisions.split_off(MAX_DECISIONS).len();
            decisions.push(ScanDecision::More(more).to_string());
        }
        if project.records.len() == MAX_RECORDS {
            // Scans that decided nothing go first, or they would soon leave nothing else. The two
            // latest always stay.
            let idle = project.records.iter().position(|record| record.decisions.is_empty());
            project.records.remove(idle.filter(|index| *index < MAX_RECORDS - 2).unwrap_or(0));
        }
        project.records.push(ScanRecord {
            trigger: scan.trigger,
            started_at: scan.at,
            ended_at: now,
            report,
            decisions,
        });
    }

    /// Whether a project is scanned without a command or a burn asking for it.
    pub(super) fn is_automatic(&self, repo: &RepoId, env: Env) -> bool {
        let is_kept_up = env.cx.is_daemon || env.work.runs().is_running(&Source::Scan.run_id(repo));
        is_kept_up && !self.scanner.is_paused && env.cx.settings.project(repo).is_some()
    }

    fn reason_to_scan(&self, project: &ProjectScans, env: Env) -> Option<Trigger> {
        let has_rested =
            |pause| project.live.ended.is_none_or(|(_, at)| !env.cx.is_within(at, pause));
        let has_run_dry = || {
            let mut runs = env.work.runs().active().filter(|run| run.repo == project.repo);
            project.live.is_fresh
                && runs.all(|run| env.work.tickets().frontier_heads(&run.id).is_empty())
        };
        let trigger = match project.live.wanted {
            _ if project.is_under_way() => return None,
            Some(Trigger::Command) => return Some(Trigger::Command),
            Some(trigger) if has_rested(MIN_GAP) => trigger,
            None if project.live.has_backlog && has_rested(MIN_GAP) && has_run_dry() => {
                Trigger::Finish
            }
            _ if has_rested(env.cx.settings.coordinator.scan_interval()) => Trigger::Interval,
            _ => return None,
        };
        let is_wanted = self.is_automatic(&project.repo, env)
            || env.work.runs().burn_of(&project.repo).is_some();
        is_wanted.then_some(trigger)
    }
}

impl Row for ProjectScans {
    type Id = RepoId;
    const KIND: &'static str = "scans";

    fn id(&self) -> RepoId {
        self.repo.clone()
    }
}
