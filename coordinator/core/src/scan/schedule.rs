//! When each project is scanned, and what its latest scans did.
//!
//! A project has one scan at a time. Whatever asks for another meanwhile gets one after it, so no
//! change on the forge is missed, and a burst of requests costs one scan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use agb_layout::Layout;
use agb_model::{Bookmark, Commit, RepoId, RepoName, RunId, Source, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::record::Record;
use crate::table::{Row, Wrap};
use crate::{Core, ScanResult};

/// The least time from one scan's end to the next one's start.
const MIN_GAP: Duration = Duration::from_secs(1);
const MAX_HEARTBEAT_PERIOD: Duration = Duration::from_secs(10);
const MAX_RECORDS: usize = 10;
const MAX_DECISIONS: usize = 50;

/// Tells one scan from another. A later one has a higher id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScanId(pub(crate) u64);

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Scanner {
    pub is_paused: bool,
    /// The last sign of life from a standing coordinator, however long its scans take.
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

/// What the scanner says of its own work.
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

/// One project's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProjectScans {
    pub repo: RepoId,
    /// The latest, oldest first.
    pub records: Vec<ScanRecord>,
    /// The forge's id for the repository, which outlasts its name.
    pub(super) forge_id: Option<u64>,
    pub(super) base: Option<Commit>,
    pub(super) bookmark: Option<Bookmark>,
    /// The numbers of agb's open pull requests.
    pub(super) open_pulls: BTreeSet<u64>,
    /// A merge that has failed its check, and what to say of it.
    pub(super) base_alarm: Option<(Commit, String)>,
    #[serde(skip)]
    pub(super) now: Present,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Present {
    /// Whether the tickets are as a scan has just seen them. If not, none starts.
    pub(super) is_fresh: bool,
    pub(super) wanted: Option<Trigger>,
    under_way: Option<(ScanId, Trigger, Timestamp)>,
    /// The tickets that agb has changed on the forge since that scan began to read it.
    pub(super) touched: BTreeSet<TicketId>,
    ended: Option<(ScanId, Timestamp)>,
    failing_since: Option<Timestamp>,
    pub(super) layout: Option<Arc<Layout>>,
    /// Whether the base may have moved on from that.
    pub(super) is_layout_old: bool,
    /// Whether agb has merged anything since the scan under way began.
    pub(super) has_missed_merge: bool,
}

impl ProjectScans {
    fn new(repo: RepoId) -> Self {
        Self {
            repo,
            records: Vec::new(),
            forge_id: None,
            base: None,
            bookmark: None,
            open_pulls: BTreeSet::new(),
            base_alarm: None,
            now: Present::default(),
        }
    }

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
        self.now.under_way.is_some()
    }

    /// Whether a scan that began after `id` was handed out has ended.
    pub fn has_ended_since(&self, id: ScanId) -> bool {
        self.now.ended.is_some_and(|(ended, _)| ended > id)
    }

    /// Whether a scan has seen all that agb has done.
    pub(crate) fn is_up_to_date(&self) -> bool {
        self.now.is_fresh && self.now.wanted.is_none() && !self.is_under_way()
    }

    pub(crate) fn failing_since(&self) -> Option<Timestamp> {
        self.now.failing_since
    }

    pub(crate) fn is_awaited(&self) -> bool {
        self.is_under_way() || self.now.wanted == Some(Trigger::Command)
    }

    pub(super) fn want(&mut self, trigger: Trigger) {
        if self.now.wanted != Some(Trigger::Command) {
            self.now.wanted = Some(trigger);
        }
    }
}

impl Row for ProjectScans {
    type Id = RepoId;
    const KIND: &'static str = "scans";
    const RECORD: Wrap<Self> = Record::Scans;

    fn id(&self) -> RepoId {
        self.repo.clone()
    }
}

impl Core {
    /// Makes this a daemon's core.
    pub fn stand(&mut self) {
        self.is_standing = true;
    }

    pub fn scanner(&self) -> Scanner {
        self.meta.scanner
    }

    pub fn scans_of(&self, repo: &RepoId) -> Option<&ProjectScans> {
        self.scans.get(repo)
    }

    /// A paused scanner reads no tracker unless it is told to, and its runs start nothing.
    pub fn pause_scanner(&mut self, is_paused: bool) {
        if std::mem::replace(&mut self.meta.scanner.is_paused, is_paused) != is_paused {
            self.doubt_scans();
        }
    }

    /// Asks for a scan of the projects that `is_meant`. Each will have a higher id than this.
    pub fn want_scans(&mut self, trigger: Trigger, is_meant: impl Fn(&RepoId) -> bool) -> ScanId {
        let is_known = |repo| self.settings.project(repo).is_some() || self.burn_of(repo).is_some();
        let wanted = self.scans.iter().map(|it| &it.repo).filter(|it| is_meant(it) && is_known(it));
        for repo in wanted.cloned().collect::<Vec<_>>() {
            self.scans.get_volatile(&repo).into_iter().for_each(|scans| scans.want(trigger));
        }
        self.last_scan
    }

    /// `findings` is `None` if the scan failed, or only counted.
    pub fn finish_scan(
        &mut self,
        repo: &RepoId,
        id: ScanId,
        report: ScanReport,
        findings: Option<ScanResult>,
    ) {
        let Some(scans) = self.scans.get_volatile(repo) else { return };
        let Some((_, trigger, started_at)) = scans.now.under_way.take_if(|it| it.0 == id) else {
            return;
        };
        let is_back = scans.error().is_some() && report.error.is_none();
        (scans.now.is_fresh, scans.now.ended) = (false, Some((id, self.now)));
        scans.now.failing_since =
            report.error.as_ref().and(scans.now.failing_since.or(Some(self.now)));
        if let Some(error) = report.error.as_ref().filter(|_| scans.error().is_none()) {
            self.output.alarms.push(format!("a scan has failed: {error}"));
        }
        if is_back {
            self.hurry_posts(repo);
        }
        // A scan that only a burn has called for starts no other run.
        let feeds = trigger == Trigger::Command || self.scans_by_itself(repo);
        let findings = findings.map(|it| ScanResult { spec: it.spec.filter(|_| feeds), ..it });
        let findings = findings.filter(|it| it.spec.is_some() || self.burn_of(repo).is_some());
        let mut decisions = findings.map(|it| self.take_findings(repo, it)).unwrap_or_default();
        if decisions.len() > MAX_DECISIONS {
            let more = decisions.split_off(MAX_DECISIONS).len();
            decisions.push(format!("and {more} more, which `agbctl status` shows"));
        }
        let Some(scans) = self.scans.get_mut(repo) else { return };
        if scans.records.len() == MAX_RECORDS {
            // Idle scans go first, or they would soon leave nothing else.
            let idle = scans.records.iter().position(|record| record.decisions.is_empty());
            scans.records.remove(idle.filter(|at| *at < MAX_RECORDS - 2).unwrap_or(0));
        }
        let ended_at = self.now;
        scans.records.push(ScanRecord { trigger, started_at, ended_at, report, decisions });
    }

    pub(crate) fn start_scans(&mut self) {
        let own = &self.settings.coordinator;
        let period = MAX_HEARTBEAT_PERIOD.min(own.lease_ttl()).min(own.takeover_after() / 4);
        let has_beaten = self.meta.scanner.heartbeat.is_some_and(|at| self.is_within(at, period));
        if self.is_standing && !has_beaten {
            self.meta.scanner.heartbeat = Some(self.now);
        }
        let due = self.scans.iter().filter_map(|it| Some((it.id(), self.reason_to_scan(it)?)));
        for (repo, trigger) in due.collect::<Vec<_>>() {
            let Some(scans) = self.scans.get_volatile(&repo) else { continue };
            self.last_scan.0 += 1;
            scans.now.under_way = Some((self.last_scan, trigger, self.now));
            (scans.now.wanted, scans.now.touched, scans.now.has_missed_merge) = Default::default();
            self.output.scans.push((repo, self.last_scan));
        }
    }

    fn reason_to_scan(&self, scans: &ProjectScans) -> Option<Trigger> {
        let Present { wanted, ended, .. } = &scans.now;
        let has_rested = |pause| ended.is_none_or(|(_, at)| !self.is_within(at, pause));
        let interval = self.settings.coordinator.scan_interval();
        let trigger = match wanted {
            _ if scans.is_under_way() => return None,
            Some(Trigger::Command) => return *wanted,
            Some(trigger) if has_rested(MIN_GAP) => *trigger,
            _ if has_rested(interval) => Trigger::Interval,
            _ => return None,
        };
        (self.scans_by_itself(&scans.repo) || self.burn_of(&scans.repo).is_some())
            .then_some(trigger)
    }

    fn scans_by_itself(&self, repo: &RepoId) -> bool {
        (self.is_standing || self.is_running(&Source::Scan.run_id(repo)))
            && !self.meta.scanner.is_paused
            && self.settings.project(repo).is_some()
    }

    /// Gives each project in the settings or in a run its row, which is stored with its first scan.
    pub(crate) fn enlist_projects(&mut self) {
        let runs = self.active_runs.iter().map(|id| &self.runs[id]);
        let runs = runs.filter(|run| !matches!(run.spec.source, Source::Plan(_)));
        let listed = self.settings.projects.values().filter_map(|project| project.repo_id());
        for repo in listed.chain(runs.map(|run| run.repo.clone())).collect::<Vec<_>>() {
            if self.scans.get(&repo).is_none() {
                self.scans.restore(ProjectScans::new(repo.clone()));
            }
            if let Some(scans) = self.scans.get_volatile(&repo) {
                scans.now.is_layout_old |= scans.now.layout.is_none();
            }
        }
    }

    /// For when what the last scans saw may no longer hold.
    pub(crate) fn doubt_scans(&mut self) {
        for scans in self.scans.iter_volatile() {
            scans.now.is_fresh = false;
            scans.want(Trigger::Interval);
        }
    }

    pub(crate) fn scan_after_finish(&mut self, run: &RunId) {
        let repo = self.runs[run].repo.clone();
        if self.is_followed(&repo) {
            self.want_scans(Trigger::Finish, |it| *it == repo);
        }
    }

    /// Has the scan under way say nothing of a ticket, since it may have read the forge too early.
    /// A burn would take that silence for no news, so it gets another scan.
    pub(crate) fn touch(&mut self, repo: &RepoId, ticket: &TicketId) {
        let is_burning = self.burn_of(repo).is_some();
        if let Some(scans) = self.scans.get_volatile(repo).filter(|scans| scans.is_under_way()) {
            scans.now.touched.insert(ticket.clone());
            if is_burning {
                scans.want(Trigger::Finish);
            }
        }
    }
}
