//! What holds a whole project back, and when its scan run ends.

use std::fmt;

use agb_model::{AgentName, Budget, PullLink, RepoId, RunId, TicketId};

use crate::wait::Wait;
use crate::{Core, Run, Trip};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum ProjectWait {
    Budget {
        budget: Budget,
        min_pct: f64,
    },
    DispatchOff,
    ScannerPaused,
    /// With why the last scan failed, if it did.
    Unscanned(Option<String>),
    MaxOpenPulls(u32),
    Breaker(Trip),
    Benched(AgentName, Trip),
}

impl fmt::Display for ProjectWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Budget { budget: Budget { left_pct, resets_at }, min_pct } => write!(
                f,
                "{:.0}% of the forge's hourly requests are left, under the \
                 min_github_budget_pct of {min_pct}, until {resets_at}",
                left_pct.floor()
            ),
            Self::DispatchOff => f.write_str("`dispatch` is off for its project"),
            Self::ScannerPaused => {
                f.write_str("the scanner is paused until `agbctl scanner resume`")
            }
            Self::Unscanned(None) => f.write_str("waits for the next scan"),
            Self::Unscanned(Some(error)) => write!(f, "the last scan failed: {error}"),
            Self::MaxOpenPulls(max) => write!(f, "its project is at its max_open_prs of {max}"),
            Self::Breaker(trip) => write!(f, "the failure breaker has tripped: {trip}"),
            Self::Benched(agent, trip) => write!(f, "{agent} is benched: {trip}"),
        }
    }
}

impl Core {
    /// Takes in what a forge last said of the requests that a project's login has left.
    pub fn take_budget(&mut self, repo: &RepoId, budget: Option<Budget>) {
        self.budgets.extend(budget.map(|budget| (repo.clone(), budget)));
    }

    pub fn budget_of(&self, repo: &RepoId) -> Option<Budget> {
        self.budgets.get(repo).copied().filter(|budget| budget.resets_at > self.now)
    }

    /// Why a project starts nothing for want of requests, in words.
    pub fn lack_of_budget(&self, repo: &RepoId) -> Option<String> {
        self.check_budget(repo).err().as_ref().map(ToString::to_string)
    }

    pub(crate) fn dispatches(&self, repo: &RepoId) -> bool {
        self.settings.project(repo).is_some_and(|project| project.dispatch)
    }

    /// Whether a ticket's project lets it start in `run`. Whoever starts a burn has asked for all
    /// of it, so only the forge's own limit holds that, and a base that has not been looked at.
    pub(crate) fn check_project(&self, id: &TicketId, run: &Run) -> Result<(), Wait> {
        let scanned = if run.is_scanned() { self.check_scan_run(id, run) } else { Ok(()) };
        let looked = scanned.and_then(|()| self.check_layout(id, run));
        looked.and_then(|()| self.check_budget(&run.repo)).map_err(Wait::Project)
    }

    /// A first build's closure must be that of the current base.
    fn check_layout(&self, id: &TicketId, run: &Run) -> Result<(), ProjectWait> {
        let is_first =
            run.follows_scans() && run.spec.policy.holds && !self.tickets[id].hold.has_built;
        match self.scans.get(&run.repo).filter(|scans| is_first && scans.now.is_layout_old) {
            Some(scans) => Err(ProjectWait::Unscanned(scans.error().map(Into::into))),
            None => Ok(()),
        }
    }

    /// Whether scans of a repository are of use to a run.
    pub fn is_followed(&self, repo: &RepoId) -> bool {
        self.dispatches(repo) || self.burn_of(repo).is_some()
    }

    fn check_budget(&self, repo: &RepoId) -> Result<(), ProjectWait> {
        let min_pct = self.settings.guards.min_github_budget_pct();
        let short = self.budget_of(repo).filter(|budget| budget.left_pct < min_pct);
        short.map_or(Ok(()), |budget| Err(ProjectWait::Budget { budget, min_pct }))
    }

    fn check_scan_run(&self, id: &TicketId, run: &Run) -> Result<(), ProjectWait> {
        let project = self.settings.project(&run.repo).filter(|project| project.dispatch);
        let max = project.ok_or(ProjectWait::DispatchOff)?.max_open_prs();
        let scans = &self.scans[&run.repo];
        if self.meta.scanner.is_paused {
            return Err(ProjectWait::ScannerPaused);
        }
        if !scans.now.is_fresh {
            return Err(ProjectWait::Unscanned(scans.error().map(Into::into)));
        }
        self.check_breaker(run)?;
        let is_new = |id: &&TicketId| self.tickets[id].tracking.pull.is_none();
        let coming = self.in_the_making(&run.id).filter(is_new).count() as u32;
        match is_new(&id) && scans.open_pulls() + coming >= max {
            true => Err(ProjectWait::MaxOpenPulls(max)),
            false => Ok(()),
        }
    }

    /// A run's tickets that are being built, or are on their way to a pull request.
    pub(crate) fn in_the_making(&self, run: &RunId) -> impl Iterator<Item = &TicketId> {
        let builds = self.live_leases().filter(move |it| it.run == *run && it.is_build());
        let builds = builds.map(|lease| &lease.ticket).filter(|id| self.tickets.get(id).is_some());
        builds.chain(self.tickets.candidates(run))
    }

    pub(crate) fn count_pull(&mut self, repo: &RepoId, pull: &PullLink) {
        if self.scans.get(repo).is_some_and(|scans| scans.latest().is_some())
            && let Some(scans) = self.scans.get_mut(repo)
        {
            scans.open_pulls.insert(pull.number);
        }
    }

    pub(crate) fn is_forge_away(&self, run: &RunId) -> bool {
        let run = &self.runs[run];
        run.is_scanned() && self.scans[&run.repo].error().is_some()
    }

    /// A scan run that nothing will feed finishes what it has under way, and stops.
    pub(crate) fn wind_down_scan_runs(&mut self) {
        for id in self.running_runs() {
            let run = &self.runs[&id];
            if !run.is_scanned() || (self.is_standing && self.dispatches(&run.repo)) {
                continue;
            }
            let is_busy = self.live_leases().any(|lease| lease.run == id)
                || self.landings.iter().any(|landing| landing.run == id)
                || self.tickets.candidates(&id).next().is_some();
            let mut waits = self.queue_waits.iter().filter(|((of, _), _)| *of == id);
            let scans = &self.scans[&run.repo];
            let awaits_scan = scans.is_under_way() || scans.now.wanted.is_some();
            let may_start = (awaits_scan && !self.meta.scanner.is_paused)
                || waits.clone().any(|(_, wait)| wait.is_passing() || wait.is_for_agent());
            let reason = match waits.next() {
                _ if is_busy => continue,
                _ if !self.dispatches(&run.repo) => ProjectWait::DispatchOff.to_string(),
                _ if may_start => continue,
                Some((_, wait)) => wait.to_string(),
                None => "nothing more is ready, and no coordinator stands by".to_owned(),
            };
            self.stop_run(&id, &reason);
        }
    }
}
