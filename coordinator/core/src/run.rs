//! A run's life: running, then finished, or stopping and then stopped.
//!
//! A run ends only when none of its leases or landings is left, so its report is final.

use std::collections::BTreeMap;
use std::time::Duration;

use agb_model::{AgentName, PoolName, RepoId, RunId, RunSpec, Source, TicketId, Timestamp, Usage};
use serde::{Deserialize, Serialize};

use crate::explain::FORGOTTEN;
use crate::quota::Starvation;
use crate::record::Record;
use crate::table::{Row, Wrap};
use crate::ticket::State;
use crate::{Burn, Core, Post, ProjectScans, Refusal, Ticket};

/// How long an agent has to stop a task and hand in its work.
pub(crate) const STOP_GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub repo: RepoId,
    pub spec: RunSpec,
    pub state: RunState,
    /// When it was last started or resumed.
    pub started_at: Timestamp,
    /// The model calls since then, by pool.
    pub requests: BTreeMap<PoolName, u32>,
    /// What those calls used.
    pub usage: Usage,
    /// The issues that were left out, with the reasons.
    pub left_out: BTreeMap<String, String>,
    /// Whether it has started a build since then.
    pub(crate) has_built: bool,
    /// When agb last landed anything on its repository.
    pub(crate) base_moved_at: Option<Timestamp>,
    /// Set while it has nothing but quota to wait for, and kept if it stops in that state.
    pub(crate) starvation: Option<Starvation>,
    pub ended_at: Option<Timestamp>,
    pub burn: Burn,
    /// The coordinator that started it, in a fleet that has had several.
    pub(crate) home: Option<AgentName>,
    /// Whether its forge has refused a branch for not being on top of the base.
    pub(crate) needs_current_branches: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Running,
    Stopping {
        reason: String,
    },
    /// Ended early. Submitting it again resumes it.
    Stopped {
        reason: String,
    },
    /// A burn that has come to a standstill, and is tidying up.
    Finishing,
    /// Every ticket has settled, well or badly, or else it is a burn and the rest need a person.
    Finished,
}

impl RunState {
    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Stopped { .. } | Self::Finished)
    }

    pub fn stop_reason(&self) -> Option<&str> {
        match self {
            Self::Stopping { reason } | Self::Stopped { reason } => Some(reason),
            Self::Running | Self::Finishing | Self::Finished => None,
        }
    }
}

impl Run {
    pub(crate) fn new(spec: RunSpec, started_at: Timestamp) -> Self {
        let repo = spec.destination.repo_id();
        Self {
            id: spec.source.run_id(&repo),
            repo,
            spec,
            state: RunState::Running,
            started_at,
            requests: BTreeMap::new(),
            usage: Usage::default(),
            left_out: BTreeMap::new(),
            has_built: false,
            base_moved_at: None,
            starvation: None,
            ended_at: None,
            burn: Burn::default(),
            home: None,
            needs_current_branches: false,
        }
    }

    /// Whether scans keep its tickets current.
    pub(crate) fn follows_scans(&self) -> bool {
        self.is_scanned() || self.is_burn()
    }

    /// Whether scans feed it. Such a run outlasts whatever would stop another.
    pub fn is_scanned(&self) -> bool {
        self.spec.source == Source::Scan
    }
}

impl Row for Run {
    type Id = RunId;
    const KIND: &'static str = "run";
    const RECORD: Wrap<Self> = Record::Run;

    fn id(&self) -> RunId {
        self.id.clone()
    }
}

impl Core {
    pub fn run(&self, id: &RunId) -> Option<&Run> {
        self.runs.get(id)
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter()
    }

    /// Whether no run or consultation is under way, and no effect is owed.
    pub fn is_idle(&self) -> bool {
        self.active_runs.is_empty()
            && self.ad_hoc_tasks.is_idle()
            && !self.outbox.iter().any(|pending| pending.is_started)
            && !self.posts.iter().any(Post::is_awaited)
            && !self.scans.iter().any(ProjectScans::is_awaited)
    }

    /// Stops a run so that it can be resumed. Its work is rescued, and nothing is a strike.
    pub fn stop_run(&mut self, id: &RunId, reason: &str) {
        self.stop_run_within(id, reason, STOP_GRACE);
    }

    pub fn stop_all_runs(&mut self, reason: &str) {
        for id in self.running_runs() {
            self.stop_run(&id, reason);
        }
    }

    pub(crate) fn stop_run_within(&mut self, id: &RunId, reason: &str, grace: Duration) {
        if !self.is_running(id) {
            return;
        }
        self.set_run_state(id, RunState::Stopping { reason: reason.to_owned() });
        self.revoke_leases(|lease| lease.run == *id, grace);
        self.review_claims(id);
        let repo = self.runs[id].repo.clone();
        if self.landings.get(&repo).is_some_and(|landing| landing.run == *id) {
            self.abandon_landing(&repo);
        }
    }

    /// Gives up on one ticket. The rest of its runs goes on.
    pub fn cancel_ticket(&mut self, id: &TicketId) -> Result<(), Refusal> {
        let too_late = |why| Refusal::TooLate { ticket: id.short(), why };
        let ticket = self.tickets.get(id).ok_or_else(|| too_late(FORGOTTEN.to_owned()))?;
        // A parked one may hold files.
        if ticket.state.is_settled() && !ticket.state.is_parked() {
            return Err(too_late(format!("already {}", self.standing(id).phase)));
        }
        if !self.abandon_landing_of(id) {
            return Err(too_late("landing at this moment".to_owned()));
        }
        self.abandon_ticket(id, State::Cancelled, "cancelled".to_owned());
        Ok(())
    }

    pub(crate) fn is_running(&self, id: &RunId) -> bool {
        self.runs.get(id).is_some_and(|run| run.state == RunState::Running)
    }

    /// Whether a ticket is being worked on, or is in a run that may do so.
    pub(crate) fn goes_on(&self, ticket: &Ticket) -> bool {
        self.is_in_flight(&ticket.id)
            || ticket.runs.keys().any(|run| self.is_running(run) && !ticket.is_barred_from(run))
    }

    pub(crate) fn running_runs(&self) -> Vec<RunId> {
        self.active_runs.iter().filter(|id| self.is_running(id)).cloned().collect()
    }

    /// The runs under way that have all their tickets from the start.
    pub(crate) fn finite_runs(&self) -> Vec<RunId> {
        self.running_runs().into_iter().filter(|id| !self.runs[id].is_scanned()).collect()
    }

    pub(crate) fn end_runs(&mut self) {
        for id in self.active_runs.clone() {
            let run = &self.runs[&id];
            let state = match run.state.stop_reason() {
                _ if run.state == RunState::Finishing => RunState::Finished,
                None if run.follows_scans() => continue,
                _ if self.tickets.unsettled(&id).next().is_none() && !self.has_merges_left(run) => {
                    RunState::Finished
                }
                Some(reason) => RunState::Stopped { reason: reason.to_owned() },
                None => continue,
            };
            let is_burnt = run.is_burn() && state == RunState::Finished;
            let is_busy = self.live_leases().any(|lease| lease.run == id)
                || self.outbox.iter().any(|pending| pending.run == id && pending.is_first_try())
                || self.landings.iter().any(|landing| landing.run == id)
                || self.has_news_to_post(&id);
            let is_busy = is_busy || (is_burnt && self.file_leftovers(&id));
            if !is_busy {
                // The next submission may have other gates, so it must adopt no expired lease.
                self.revoke_leases(|lease| lease.run == id, Duration::ZERO);
                self.set_run_state(&id, state);
                self.active_runs.remove(&id);
                self.notify_of_end(&id);
                self.output.ended_runs.push(id);
            }
        }
    }

    pub(crate) fn set_run_state(&mut self, id: &RunId, state: RunState) {
        if let Some(run) = self.runs.get_mut(id) {
            run.ended_at = state.has_ended().then_some(self.now);
            run.state = state;
        }
    }
}
