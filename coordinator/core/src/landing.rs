//! From a candidate to the base: compose, check, deliver.
//!
//! Each repository has one landing at a time. Only a commit whose tree passed a check is delivered,
//! and only onto the commit that it was composed on. If the base has moved, the landing starts over.

use agb_model::text::listing;
use agb_model::{
    Cause, Check, Commit, Failure, Outcome, RepoId, RunId, TaskId, TicketId, Timestamp, Tree, Work,
};
use serde::{Deserialize, Serialize};

use crate::placement::Place;
use crate::record::Record;
use crate::table::Row;
use crate::ticket::State;
use crate::wait::Wait;
use crate::{Core, Delivery, Effect, EffectId, EffectResult, Lease};

/// How often one landing starts over, or loses its check, before its run stops.
const MAX_RESTARTS: u32 = 10;
const MAX_PASSES: usize = 256;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Landing {
    repo: RepoId,
    pub(crate) run: RunId,
    pub(crate) ticket: TicketId,
    candidate: Commit,
    pub(crate) step: Step,
    restarts: u32,
    /// Why no agent has been given its check.
    #[serde(skip)]
    pub(crate) wait: Option<Wait>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    Composing(EffectId),
    /// `task` is `None` until an agent has the check.
    Checking {
        composition: Composition,
        task: Option<TaskId>,
    },
    Delivering(EffectId),
}

/// A candidate replayed on the base.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Composition {
    pub onto: Commit,
    pub commit: Commit,
    pub tree: Tree,
}

/// A tree that passed a set of gates in a clean worktree.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pass {
    tree: Tree,
    gates: String,
    platform: String,
    at: Timestamp,
}

impl Landing {
    /// The commit that waits for an agent to check it.
    pub(crate) fn commit_to_check(&self) -> Option<&Commit> {
        match &self.step {
            Step::Checking { composition, task: None } => Some(&composition.commit),
            _ => None,
        }
    }

    pub(crate) fn effect(&self) -> Option<EffectId> {
        match self.step {
            Step::Composing(effect) | Step::Delivering(effect) => Some(effect),
            Step::Checking { .. } => None,
        }
    }
}

impl Row for Landing {
    type Id = RepoId;
    const KIND: &'static str = "landing";

    fn id(&self) -> RepoId {
        self.repo.clone()
    }

    fn into_record(self) -> Record {
        Record::Landing(self)
    }
}

impl Row for Pass {
    type Id = String;
    const KIND: &'static str = "pass";

    fn id(&self) -> String {
        format!("{}/{}/{}", self.tree, self.gates, self.platform)
    }

    fn into_record(self) -> Record {
        Record::Pass(self)
    }
}

impl Core {
    pub(crate) fn begin_landings(&mut self) {
        for run in self.running_runs() {
            let repo = self.runs[&run].repo.clone();
            let next = self.tickets.candidates(&run).next().cloned();
            if self.landings.get(&repo).is_none()
                && let Some(ticket) = next
                // Another run may have stopped during its check.
                && !self.is_leased(&ticket)
                && let State::Candidate { commit: candidate } = self.tickets[&ticket].state.clone()
            {
                let compose = Effect::Compose { candidate: candidate.clone() };
                let step = Step::Composing(self.enqueue(&run, &ticket, compose));
                let landing =
                    Landing { repo, run, ticket, candidate, step, restarts: 0, wait: None };
                self.landings.insert(landing);
            }
        }
    }

    /// Whether a check is about to be wanted for `repo`.
    pub(crate) fn is_composing(&self, repo: &RepoId) -> bool {
        let landing = self.landings.get(repo);
        landing.is_some_and(|it| matches!(it.step, Step::Composing(_)) && !self.is_held_up(it))
    }

    pub(crate) fn landing_awaits(&self, repo: &RepoId, effect: EffectId) -> bool {
        self.landings.get(repo).is_some_and(|landing| landing.effect() == Some(effect))
    }

    pub(crate) fn continue_landing(&mut self, repo: &RepoId, result: EffectResult) {
        let Some(landing) = self.landings.remove(repo) else { return };
        let base = self.runs[&landing.run].spec.base.clone();
        match result {
            EffectResult::Delivered(delivery) => {
                let note = match &delivery {
                    Delivery::Merged { commit } => {
                        format!("merged into {base} as {}", commit.short())
                    }
                    Delivery::PullRequest(pull) => format!("opened {}", pull.url),
                };
                self.note(&landing.ticket, note);
                match &delivery {
                    Delivery::Merged { .. } => self.take_landing_in(repo),
                    Delivery::PullRequest(pull) => {
                        self.count_pull(repo, &landing.ticket, pull);
                        self.count_success(repo, &landing.ticket);
                        self.scan_after_finish(&landing.run);
                    }
                }
                self.tickets.deliver(&landing.ticket, delivery);
            }
            EffectResult::Withdrawn(reason) => self.withdraw(&landing.ticket, reason),
            EffectResult::Refused(why) => {
                self.fail_attempt(
                    &landing.ticket,
                    &landing.run,
                    Failure::new(Cause::PublishRefused, why),
                );
            }
            EffectResult::Conflict(files) => {
                let summary = format!("conflicts with {base} in {}", listing(&files));
                self.reject_candidate(&landing, Failure::new(Cause::Conflict, summary));
            }
            EffectResult::Composed(composition) => {
                let gates = self.runs[&landing.run].spec.check_digest();
                if self.passes.iter().any(|it| it.tree == composition.tree && it.gates == gates) {
                    self.deliver(landing, composition);
                } else {
                    let step = Step::Checking { composition, task: None };
                    self.landings.insert(Landing { step, ..landing });
                }
            }
            EffectResult::BaseMoved => {
                if self.may_restart(&landing, &format!("{base} moved during its integration")) {
                    let compose = Effect::Compose { candidate: landing.candidate.clone() };
                    let step =
                        Step::Composing(self.enqueue(&landing.run, &landing.ticket, compose));
                    self.landings.insert(Landing {
                        step,
                        restarts: landing.restarts + 1,
                        ..landing
                    });
                }
            }
            EffectResult::Quarantined
            | EffectResult::Obstructed(_)
            | EffectResult::Failed { .. } => {}
        }
    }

    pub(crate) fn hold_landing(&mut self, repo: &RepoId, wait: Wait) {
        if let Some(landing) = self.landings.get_volatile(repo) {
            landing.wait = Some(wait);
        }
    }

    pub(crate) fn start_check(&mut self, repo: &RepoId, place: Place, commit: Commit) -> TaskId {
        let Landing { ticket, run, .. } = self.landings[repo].clone();
        let task = self.grant(place, &ticket, &run, Work::Check(Check { commit }));
        self.assign_check(repo, task);
        task
    }

    /// Hands a landing's check back to its expired lease, unless the landing has moved on.
    pub(crate) fn readopt_check(&mut self, lease: &Lease, commit: &Commit) -> bool {
        let repo = self.runs[&lease.run].repo.clone();
        let is_free = self.landings.get(&repo).is_some_and(|landing| {
            landing.run == lease.run && landing.commit_to_check() == Some(commit)
        });
        if is_free {
            self.assign_check(&repo, lease.task);
        }
        is_free
    }

    fn assign_check(&mut self, repo: &RepoId, to: TaskId) {
        if let Some(Landing { step: Step::Checking { task, .. }, .. }) = self.landings.get_mut(repo)
        {
            *task = Some(to);
        }
    }

    pub(crate) fn settle_check(&mut self, lease: &Lease, outcome: Outcome) {
        let repo = self.runs[&lease.run].repo.clone();
        let Some(landing) = self.landings.get(&repo).cloned() else { return };
        let Step::Checking { composition, task: Some(task) } = landing.step.clone() else { return };
        if task != lease.task {
            return;
        }
        self.landings.remove(&repo);

        let spec = &self.runs[&lease.run].spec;
        let why = match outcome {
            Outcome::Passed { platform } => {
                let (tree, gates) = (composition.tree.clone(), spec.check_digest());
                self.remember(Pass { tree, gates, platform, at: self.now });
                return self.deliver(landing, composition);
            }
            Outcome::Failed { failure, .. } if failure.cause == Cause::GateFailed => {
                let summary = format!("{failure} on top of the current {}", spec.base);
                let failure = Failure { cause: Cause::IntegrationFailed, summary, ..failure };
                return self.reject_candidate(&landing, failure);
            }
            Outcome::Failed { failure, .. } if failure.cause == Cause::BaseRed => {
                return self.fail_attempt(&landing.ticket, &landing.run, failure);
            }
            Outcome::Failed { failure, .. } => format!("its check did not finish: {failure}"),
            Outcome::Candidate(_) => "its check gave no verdict".to_owned(),
        };
        if self.may_restart(&landing, &why) {
            let step = Step::Checking { composition, task: None };
            self.landings.insert(Landing { step, restarts: landing.restarts + 1, ..landing });
        }
    }

    /// Drops a landing, unless its delivery may be happening. The candidate stays in the queue.
    pub(crate) fn abandon_landing(&mut self, repo: &RepoId) -> bool {
        let landing = &self.landings[repo];
        if matches!(&landing.step, Step::Delivering(effect) if self.outbox[effect].is_started) {
            return false;
        }
        if let Some(effect) = landing.effect() {
            self.outbox.remove(&effect);
        }
        self.landings.remove(repo);
        true
    }

    /// The same for a ticket's, if it has one.
    pub(crate) fn abandon_landing_of(&mut self, ticket: &TicketId) -> bool {
        let repo = self.landings.ids_where(|landing| landing.ticket == *ticket).pop();
        repo.is_none_or(|repo| self.abandon_landing(&repo))
    }

    /// For a landing that has been dropped after failing for too long.
    pub(crate) fn give_up_landing(&mut self, run: &RunId, ticket: &TicketId, reason: &str) {
        if self.runs[run].is_scanned() && self.is_running(run) {
            self.fail_attempt(ticket, run, Failure::new(Cause::Machine, reason));
        } else {
            self.stop_run(run, reason);
        }
    }

    fn deliver(&mut self, landing: Landing, composition: Composition) {
        let effect = self.enqueue(&landing.run, &landing.ticket, Effect::Deliver(composition));
        self.landings.insert(Landing { step: Step::Delivering(effect), ..landing });
    }

    fn reject_candidate(&mut self, landing: &Landing, failure: Failure) {
        let Landing { run, ticket, candidate, .. } = landing;
        self.enqueue(run, ticket, Effect::Quarantine { candidate: candidate.clone() });
        self.fail_attempt(ticket, run, failure);
    }

    fn may_restart(&mut self, landing: &Landing, why: &str) -> bool {
        if landing.restarts >= MAX_RESTARTS {
            let Landing { run, ticket, .. } = landing;
            let reason =
                format!("could not land {} in {MAX_RESTARTS} tries: {why}", ticket.short());
            self.give_up_landing(run, ticket, &reason);
            return false;
        }
        let goes_on = self.is_running(&landing.run);
        if goes_on {
            self.note(&landing.ticket, format!("{why}; integrating again"));
        }
        goes_on
    }

    fn remember(&mut self, pass: Pass) {
        if self.passes.iter().len() >= MAX_PASSES
            && let Some(oldest) = self.passes.iter().min_by_key(|pass| pass.at).map(Row::id)
        {
            self.passes.remove(&oldest);
        }
        self.passes.insert(pass);
    }
}
