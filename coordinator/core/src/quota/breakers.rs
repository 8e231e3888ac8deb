//! The failure breaker, a circuit breaker for each project.
//!
//! One kind of failure on several tickets is no fault of theirs. So it pauses their project, or
//! benches the one machine that it happens on. The breaker counts and holds only scan runs, since
//! nobody is watching those.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use agb_model::{AgentName, Cause, Failure, RepoId, TicketId, Timestamp, Verdict};
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::explain::{ProjectWait, Trip};
use crate::table::{Changes, Row, Table};

const TICKETS_TO_TRIP: usize = 3;
/// A failure counts for this long.
const WINDOW: Duration = Duration::from_hours(2);

#[derive(Clone)]
pub(crate) struct Breakers {
    table: Table<Breaker>,
}

/// The breaker of one project.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Breaker {
    pub repo: RepoId,
    /// This is set while the whole project is paused.
    pub trip: Option<Trip>,
    /// The machines that get none of this project's work.
    pub benched: BTreeMap<AgentName, Trip>,
    /// The latest failure within the window for each ticket, machine and signature.
    failures: Vec<FailedAttempt>,
    /// When each machine's work last became a pull request.
    successes: BTreeMap<AgentName, Timestamp>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FailedAttempt {
    at: Timestamp,
    ticket: TicketId,
    /// This is `None` for a failed landing, which is no builder's doing.
    agent: Option<AgentName>,
    signature: String,
    /// Whether another machine has succeeded since. Then it counts only against its own machine.
    is_outdone: bool,
}

impl FailedAttempt {
    /// Returns `None` for a failure that never counts. `verdict` is that of the ticket's evidence.
    pub(crate) fn new(
        ticket: &TicketId,
        agent: Option<&AgentName>,
        failure: &Failure,
        verdict: Option<Verdict>,
        at: Timestamp,
    ) -> Option<Self> {
        Some(Self {
            at,
            ticket: ticket.clone(),
            agent: agent.cloned(),
            signature: signature(failure, verdict)?,
            is_outdone: false,
        })
    }

    pub(crate) fn signature(&self) -> &str {
        &self.signature
    }
}

/// A failure with all that differs from ticket to ticket taken out.
fn signature(failure: &Failure, verdict: Option<Verdict>) -> Option<String> {
    let word = match failure.cause {
        Cause::GateFailed if failure.summary.contains(Failure::OUT_OF_TIME) => "verify-timeout",
        Cause::GateTimedOut => "verify-timeout",
        Cause::GateFailed => "verify-failed",
        Cause::NotImproved => {
            return Some(format!("verdict:{}", verdict.unwrap_or(Verdict::Unchanged)));
        }
        Cause::OutOfScope | Cause::Rails => "out-of-scope",
        Cause::EmptyDiff => "empty-diff",
        Cause::ConflictMarkers => "conflict-markers",
        Cause::Protected => "protected-file",
        Cause::Secret => "secret",
        Cause::Unfiltered => "unfiltered-file",
        Cause::SubmoduleEdited => "submodule-edited",
        Cause::TestsWeakened => "tests-weakened",
        Cause::Untested => "untested",
        Cause::ReviewFindings => "review-findings",
        Cause::TooLargeToReview => "too-large-to-review",
        Cause::NoAnswer => "no-answer",
        Cause::BuilderBlocked => "builder-blocked",
        Cause::BuilderFailed => "builder-failed",
        Cause::CallTimedOut => "model-timeout",
        Cause::ProviderUnavailable => "model-unavailable",
        Cause::ProviderRefused => "model-refused",
        Cause::Machine => "machine-fault",
        Cause::PublishRefused => "publish-refused",
        // Nothing has gone wrong in these.
        Cause::TooVague | Cause::BuilderQuestion | Cause::NeedsConsent | Cause::NothingToDo => {
            return None;
        }
        // These have waits of their own, or are merges that did not work out.
        Cause::UsageLimit
        | Cause::BaseRed
        | Cause::LeaseLost
        | Cause::Revoked
        | Cause::Conflict
        | Cause::Stale
        | Cause::FixWanted
        | Cause::IntegrationFailed => return None,
    };
    Some(word.to_owned())
}

impl Breaker {
    /// The tickets with each signature that count towards a trip.
    pub fn streaks(&self, now: Timestamp) -> BTreeMap<&str, BTreeSet<&TicketId>> {
        let mut streaks = BTreeMap::<_, BTreeSet<_>>::new();
        for failure in self
            .failures
            .iter()
            .filter(|failure| !failure.is_outdone && now.since(failure.at) <= WINDOW)
        {
            streaks.entry(failure.signature.as_str()).or_default().insert(&failure.ticket);
        }
        streaks
    }

    /// Counts a failure, and returns what that has tripped, if anything.
    fn count(&mut self, failure: FailedAttempt, trial_at: Timestamp) -> Option<ProjectWait> {
        let FailedAttempt { at: now, ticket, agent, signature, .. } = failure.clone();
        self.failures.retain(|earlier| {
            let is_repeated = earlier.ticket == ticket
                && earlier.agent == agent
                && earlier.signature == signature;
            now.since(earlier.at) <= WINDOW && !is_repeated
        });
        self.failures.push(failure);
        self.successes.retain(|_, at| now.since(*at) <= WINDOW);
        if self.put_off_trials(agent.as_ref(), trial_at) {
            return None;
        }

        let alike = || self.failures.iter().filter(|failure| failure.signature == signature);
        let trip_of = |failures: Vec<&FailedAttempt>| {
            let tickets: BTreeSet<_> =
                failures.iter().map(|failure| failure.ticket.clone()).collect();
            (tickets.len() >= TICKETS_TO_TRIP).then(|| Trip {
                signature: signature.clone(),
                tickets,
                since: now,
                trial_at,
            })
        };
        // One machine is to blame only if another has succeeded, and has not failed in this way.
        let is_sound = |other: &AgentName| {
            Some(other) != agent.as_ref()
                && !alike().any(|failure| failure.agent.as_ref() == Some(other))
        };
        if let Some(name) = &agent
            && let Some(trip) = trip_of(alike().filter(|failure| failure.agent == agent).collect())
            && self.successes.keys().any(is_sound)
        {
            self.failures.retain(|failure| failure.agent != agent);
            self.benched.insert(name.clone(), trip.clone());
            return Some(ProjectWait::Benched(name.clone(), trip));
        }
        self.trip = trip_of(alike().filter(|failure| !failure.is_outdone).collect());
        self.trip.clone().map(ProjectWait::Breaker)
    }

    /// Moves the next trial of the project and of `agent`, and says whether either has tripped.
    fn put_off_trials(&mut self, agent: Option<&AgentName>, trial_at: Timestamp) -> bool {
        let benching = agent.and_then(|agent| self.benched.get_mut(agent));
        let mut has_tripped = false;
        for trip in self.trip.iter_mut().chain(benching) {
            trip.trial_at = trial_at;
            has_tripped = true;
        }
        has_tripped
    }
}

impl Breakers {
    pub(super) fn restore(table: Table<Breaker>) -> Self {
        Self { table }
    }

    pub(super) fn collect_changes<Record: From<Arc<Breaker>>>(
        &mut self,
        changes: &mut Changes<Record>,
    ) {
        self.table.collect_changes(changes);
    }

    pub(crate) fn get(&self, repo: &RepoId) -> Option<&Breaker> {
        self.table.get(repo)
    }

    /// Forgets a project's failures, and says whether that ends a trip or a benching.
    pub(crate) fn clear(&mut self, repo: &RepoId) -> bool {
        self.table
            .remove(repo)
            .is_some_and(|breaker| breaker.trip.is_some() || !breaker.benched.is_empty())
    }

    /// Returns what the failure has tripped, if anything.
    pub(crate) fn count_failure(
        &mut self,
        repo: &RepoId,
        failure: FailedAttempt,
        cx: &Context,
    ) -> Option<ProjectWait> {
        let mut breaker = self.get_or_new(repo);
        let tripped = breaker.count(failure, next_trial(repo, cx));
        self.table.insert(breaker);
        tripped
    }

    /// A build on `agent` has become a pull request.
    pub(crate) fn count_success(&mut self, repo: &RepoId, agent: AgentName, cx: &Context) {
        if !cx.dispatches(repo) {
            return;
        }
        let mut breaker = self.get_or_new(repo);
        breaker.trip = None;
        breaker.benched.remove(&agent);
        breaker
            .failures
            .retain(|failure| failure.agent.as_ref().is_some_and(|other| *other != agent));
        for failure in &mut breaker.failures {
            failure.is_outdone = true;
        }
        breaker.successes.insert(agent, cx.now);
        self.table.insert(breaker);
    }

    /// A build that starts under a tripped breaker is its trial, and the next trial has to wait.
    pub(crate) fn count_start(&mut self, repo: &RepoId, agent: &AgentName, cx: &Context) {
        if let Some(breaker) = self.table.get_mut(repo) {
            breaker.put_off_trials(Some(agent), next_trial(repo, cx));
        }
    }

    fn get_or_new(&self, repo: &RepoId) -> Breaker {
        self.table.get(repo).cloned().unwrap_or_else(|| Breaker {
            repo: repo.clone(),
            trip: None,
            benched: BTreeMap::new(),
            failures: Vec::new(),
            successes: BTreeMap::new(),
        })
    }
}

fn next_trial(repo: &RepoId, cx: &Context) -> Timestamp {
    let general = &cx.settings.pipeline;
    let own = cx.settings.project(repo).map(|project| project.pipeline(general));
    cx.now + own.as_ref().unwrap_or(general).breaker_cooldown()
}

impl Row for Breaker {
    type Id = RepoId;
    const KIND: &'static str = "breaker";

    fn id(&self) -> RepoId {
        self.repo.clone()
    }
}
