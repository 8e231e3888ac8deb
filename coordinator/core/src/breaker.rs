//! The failure breaker: one kind of failure on several tickets is no fault of theirs, so it pauses
//! their project, or benches the one machine that it happens on.
//!
//! It counts and holds only scan runs. Nobody is watching those.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use agb_model::settings::Occasion;
use agb_model::text::listing;
use agb_model::{AgentName, Cause, Failure, RepoId, RunId, TicketId, Timestamp, Verdict};
use serde::{Deserialize, Serialize};

use crate::record::Record;
use crate::scan::ProjectWait;
use crate::table::{Row, Wrap};
use crate::ticket::State;
use crate::wait::Wait;
use crate::{Core, Fact, Run};

const TICKETS_TO_TRIP: usize = 3;
const WINDOW: Duration = Duration::from_hours(2);

/// One project's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Breaker {
    pub repo: RepoId,
    pub trip: Option<Trip>,
    pub benched: BTreeMap<AgentName, Trip>,
    /// Within the window, the latest for each ticket, machine and signature.
    failures: Vec<Failing>,
    /// When each machine's work last became a pull request.
    successes: BTreeMap<AgentName, Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trip {
    pub signature: String,
    pub tickets: BTreeSet<TicketId>,
    pub since: Timestamp,
    /// From then on, one ticket may go.
    pub trial_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Failing {
    at: Timestamp,
    ticket: TicketId,
    /// `None` for a landing, which is no builder's doing.
    agent: Option<AgentName>,
    signature: String,
    /// Whether another machine has succeeded since. Then it counts only against its own.
    is_outdone: bool,
}

impl fmt::Display for Trip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tickets: Vec<_> = self.tickets.iter().map(|id| format!("#{}", id.short())).collect();
        let Self { signature, trial_at, .. } = self;
        write!(
            f,
            "{signature} on {}; one ticket may go at {trial_at}, and `agbctl breaker clear` ends it",
            listing(&tickets)
        )
    }
}

impl Row for Breaker {
    type Id = RepoId;
    const KIND: &'static str = "breaker";
    const RECORD: Wrap<Self> = Record::Breaker;

    fn id(&self) -> RepoId {
        self.repo.clone()
    }
}

/// A failure with all that differs from ticket to ticket taken out, or `None` if it never counts.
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
        Cause::TooVague => "too-vague",
        Cause::BuilderBlocked => "builder-blocked",
        Cause::BuilderQuestion => "builder-question",
        Cause::BuilderFailed => "builder-failed",
        Cause::CallTimedOut => "model-timeout",
        Cause::ProviderUnavailable => "model-unavailable",
        Cause::ProviderRefused => "model-refused",
        Cause::Machine => "machine-fault",
        Cause::PublishRefused => "publish-refused",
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
        for it in self.failures.iter().filter(|it| !it.is_outdone && now.since(it.at) <= WINDOW) {
            streaks.entry(it.signature.as_str()).or_default().insert(&it.ticket);
        }
        streaks
    }

    /// Returns what has tripped, if anything has.
    fn count(&mut self, failing: Failing, trial_at: Timestamp) -> Option<ProjectWait> {
        let Failing { at: now, ticket, agent, signature, .. } = failing.clone();
        self.failures.retain(|it| {
            now.since(it.at) <= WINDOW
                && (&it.ticket, &it.agent, &it.signature) != (&ticket, &agent, &signature)
        });
        self.failures.push(failing);
        self.successes.retain(|_, at| now.since(*at) <= WINDOW);
        if self.put_off_trials(agent.as_ref(), trial_at) {
            return None;
        }

        let alike = || self.failures.iter().filter(|it| it.signature == signature);
        let trip = |failures: Vec<&Failing>| {
            let tickets: BTreeSet<_> = failures.iter().map(|it| it.ticket.clone()).collect();
            let is_enough = tickets.len() >= TICKETS_TO_TRIP;
            is_enough.then(|| Trip { signature: signature.clone(), tickets, since: now, trial_at })
        };
        let is_sound = |other: &AgentName| {
            Some(other) != agent.as_ref() && !alike().any(|it| it.agent.as_ref() == Some(other))
        };
        let own = trip(alike().filter(|it| it.agent == agent).collect());
        if let Some((agent, own)) = agent.clone().zip(own)
            && self.successes.keys().any(is_sound)
        {
            self.failures.retain(|it| it.agent.as_ref() != Some(&agent));
            self.benched.insert(agent.clone(), own.clone());
            return Some(ProjectWait::Benched(agent, own));
        }
        self.trip = trip(alike().filter(|it| !it.is_outdone).collect());
        self.trip.clone().map(ProjectWait::Breaker)
    }

    /// Says whether the project or the machine has tripped already.
    fn put_off_trials(&mut self, agent: Option<&AgentName>, trial_at: Timestamp) -> bool {
        let bench = agent.and_then(|agent| self.benched.get_mut(agent));
        self.trip.iter_mut().chain(bench).map(|trip| trip.trial_at = trial_at).count() > 0
    }
}

impl Core {
    pub fn breaker_of(&self, repo: &RepoId) -> Option<&Breaker> {
        self.breakers.get(repo)
    }

    /// Forgets a project's failures, and says whether that ends a trip or a benching.
    pub fn clear_breaker(&mut self, repo: &RepoId) -> bool {
        self.breakers.remove(repo).is_some_and(|it| it.trip.is_some() || !it.benched.is_empty())
    }

    pub(crate) fn count_failure(&mut self, id: &TicketId, run: &RunId, failure: &Failure) {
        let (ticket, run) = (&self.tickets[id], &self.runs[run]);
        let verdict = ticket.judged.as_ref().and_then(|judged| judged.evidence.verdict);
        let Some(signature) = signature(failure, verdict) else { return };
        let failed = Fact::Failed { ticket: id.clone(), signature: signature.clone() };
        if !run.is_scanned() {
            return self.record(failed);
        }
        let is_build = matches!(ticket.state, State::Building { .. });
        let agent = ticket.tracking.builder.clone().filter(|_| is_build).map(|(agent, _)| agent);
        let failing =
            Failing { at: self.now, ticket: id.clone(), agent, signature, is_outdone: false };
        let mut breaker = self.breaker_or_new(&run.repo);
        let tripped = breaker.count(failing, self.next_trial(&run.repo));
        self.breakers.insert(breaker);
        self.record(failed);
        if let Some(wait) = tripped {
            self.output.alarms.push(format!("{id}: {wait}"));
            self.notify_of_ticket(Occasion::Breaker, id, &wait.to_string());
        }
    }

    pub(crate) fn count_success(&mut self, repo: &RepoId, id: &TicketId) {
        let builder = self.tickets[id].tracking.builder.clone();
        let Some((agent, _)) = builder.filter(|_| self.dispatches(repo)) else { return };
        let mut breaker = self.breaker_or_new(repo);
        breaker.trip = None;
        breaker.benched.remove(&agent);
        breaker.failures.retain(|it| it.agent.as_ref().is_some_and(|other| *other != agent));
        breaker.failures.iter_mut().for_each(|it| it.is_outdone = true);
        breaker.successes.insert(agent, self.now);
        self.breakers.insert(breaker);
    }

    /// A build that starts under a tripped breaker is its trial.
    pub(crate) fn count_trial(&mut self, run: &RunId, agent: &AgentName) {
        let run = &self.runs[run];
        let trial_at = self.next_trial(&run.repo);
        if run.is_scanned()
            && let Some(breaker) = self.breakers.get_mut(&run.repo)
        {
            breaker.put_off_trials(Some(agent), trial_at);
        }
    }

    pub(crate) fn check_breaker(&self, run: &Run) -> Result<(), ProjectWait> {
        match self.breakers.get(&run.repo).and_then(|breaker| breaker.trip.as_ref()) {
            Some(trip) if self.now < trip.trial_at || self.in_the_making(&run.id).count() > 0 => {
                Err(ProjectWait::Breaker(trip.clone()))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn check_bench(&self, run: &Run, agent: &AgentName) -> Result<(), Wait> {
        let breaker = self.breakers.get(&run.repo).filter(|_| run.is_scanned());
        let Some(trip) = breaker.and_then(|it| it.benched.get(agent)) else { return Ok(()) };
        let is_its = |id: &TicketId| {
            self.tickets[id].tracking.builder.as_ref().is_some_and(|(builder, _)| builder == agent)
        };
        match self.now < trip.trial_at || self.in_the_making(&run.id).any(is_its) {
            true => Err(Wait::Project(ProjectWait::Benched(agent.clone(), trip.clone()))),
            false => Ok(()),
        }
    }

    fn breaker_or_new(&self, repo: &RepoId) -> Breaker {
        self.breakers.get(repo).cloned().unwrap_or_else(|| {
            let (trip, benched, failures, successes) = Default::default();
            Breaker { repo: repo.clone(), trip, benched, failures, successes }
        })
    }

    fn next_trial(&self, repo: &RepoId) -> Timestamp {
        let general = &self.settings.pipeline;
        let own = self.settings.project(repo).map(|project| project.pipeline(general));
        self.now + own.as_ref().unwrap_or(general).breaker_cooldown()
    }
}
