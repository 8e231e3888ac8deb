//! From a candidate to the base: compose, check, deliver.
//!
//! Each repository has one landing at a time. Only a commit whose tree passed a check is delivered,
//! and only onto the commit that it was composed on. If the base has moved, the landing starts over.

mod passes;
mod results;

use agb_model::{
    Cause, Check, Commit, Failure, Outcome, RepoId, RunId, TaskId, TicketId, Tree, Work,
};
use serde::{Deserialize, Serialize};

pub(crate) use self::passes::Pass;
use crate::lease::Tenure;
use crate::placement::Place;
use crate::record::Record;
use crate::run::STOP_GRACE;
use crate::table::Row;
use crate::ticket::State;
use crate::wait::Wait;
use crate::{Core, Effect, EffectId, Lease};

/// How often one landing starts over, or loses its check, before its run stops.
const MAX_RESTARTS: u32 = 10;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Landing {
    repo: RepoId,
    pub(crate) run: RunId,
    pub(crate) ticket: TicketId,
    candidate: Commit,
    pub(crate) purpose: Purpose,
    /// The head of the pull request that it is about, unless it is to publish.
    pub(crate) head: Option<Commit>,
    pub(crate) step: Step,
    restarts: u32,
    /// Why no agent has been given its check.
    #[serde(skip)]
    pub(crate) wait: Option<Wait>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Purpose {
    /// A builder's candidate goes onto the base, or into a pull request.
    Publish,
    /// An open pull request is pushed anew, on the current base.
    Rebase,
    Merge,
    /// What a forge has made of a merge is checked after the fact.
    Audit,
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

impl Core {
    pub(crate) fn begin_landings(&mut self) {
        for run in self.running_runs() {
            let next = self.tickets.candidates(&run).next().cloned();
            if let Some(ticket) = next
                && let State::Candidate { commit } = self.tickets[&ticket].state.clone()
            {
                self.begin_landing(&run, &ticket, commit, Purpose::Publish, None);
            }
        }
    }

    /// Unless the repository has one under way.
    pub(crate) fn begin_landing(
        &mut self,
        run: &RunId,
        ticket: &TicketId,
        candidate: Commit,
        purpose: Purpose,
        head: Option<Commit>,
    ) {
        let (repo, run, ticket) = (self.runs[run].repo.clone(), run.clone(), ticket.clone());
        // Another run may have stopped during its check.
        let is_free = self.landings.get(&repo).is_none() && !self.is_leased(&ticket);
        if is_free && self.wait_of_term(&self.runs[&run]).is_none() {
            let compose = Effect::Compose { candidate: candidate.clone() };
            let (step, restarts, wait) =
                (Step::Composing(self.enqueue(&run, &ticket, compose)), 0, None);
            self.landings.insert(Landing {
                repo,
                run,
                ticket,
                candidate,
                purpose,
                head,
                step,
                restarts,
                wait,
            });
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
                self.remember_pass(composition.tree.clone(), spec.check_digest(), platform);
                return self.deliver(landing, composition);
            }
            Outcome::Failed { failure, .. } if failure.cause == Cause::GateFailed => {
                let summary = format!("{failure} on top of the current {}", spec.base);
                let failure = Failure { cause: Cause::IntegrationFailed, summary, ..failure };
                return self.reject_candidate(&landing, failure);
            }
            Outcome::Failed { failure, .. } if failure.cause == Cause::BaseRed => {
                return self.fail_landing(&landing, failure);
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
        if let Step::Checking { task: Some(task), .. } = landing.step {
            self.revoke_leases(|it| it.task == task && it.tenure == Tenure::Held, STOP_GRACE);
        }
        self.landings.remove(repo);
        true
    }

    /// The same for that of a ticket's clump, if it has one. An audit is never dropped for a ticket.
    pub(crate) fn abandon_landing_of(&mut self, ticket: &TicketId) -> bool {
        let lead = self.lead_of(ticket);
        let repo = self.landings.ids_where(|landing| landing.ticket == lead).pop();
        repo.is_none_or(|it| {
            self.landings[&it].purpose != Purpose::Audit && self.abandon_landing(&it)
        })
    }

    /// For a landing that has been dropped after failing for too long.
    pub(crate) fn give_up_landing(&mut self, landing: &Landing, reason: &str) {
        let is_scanning = self.runs[&landing.run].is_scanned() && self.is_running(&landing.run);
        if is_scanning || landing.purpose != Purpose::Publish {
            self.fail_landing(landing, Failure::new(Cause::Machine, reason));
        } else {
            self.stop_run(&landing.run, reason);
        }
    }

    /// For a composition whose tree has passed.
    fn deliver(&mut self, landing: Landing, composition: Composition) {
        let effect = match (landing.purpose, landing.head.clone()) {
            (Purpose::Audit, _) => {
                return self.note(&landing.ticket, "what was merged passes".to_owned());
            }
            (Purpose::Merge, Some(head)) => {
                let opinions = self.opinions_on(&landing.ticket, Some(&head));
                let Some((number, opinions)) = opinions else { return };
                Effect::Merge { composition, number, head, opinions }
            }
            _ => Effect::Deliver(composition),
        };
        let effect = self.enqueue(&landing.run, &landing.ticket, effect);
        self.landings.insert(Landing { step: Step::Delivering(effect), ..landing });
    }

    fn reject_candidate(&mut self, landing: &Landing, failure: Failure) {
        let Landing { run, ticket, candidate, purpose, .. } = landing;
        if *purpose == Purpose::Publish {
            self.enqueue(run, ticket, Effect::Quarantine { candidate: candidate.clone() });
        }
        self.fail_landing(landing, failure);
    }

    fn fail_landing(
        &mut self,
        Landing { repo, run, ticket, purpose, .. }: &Landing,
        failure: Failure,
    ) {
        match purpose {
            Purpose::Publish => self.fail_attempt(ticket, run, failure),
            Purpose::Rebase | Purpose::Merge => self.turn_down(ticket, run, failure),
            Purpose::Audit => {
                let alarm = format!("the merge of {ticket} has not passed its check: {failure}");
                self.note(ticket, alarm.clone());
                self.raise_base_alarm(repo, ticket, alarm);
            }
        }
    }

    fn may_restart(&mut self, landing: &Landing, why: &str) -> bool {
        if landing.restarts >= MAX_RESTARTS {
            let ticket = landing.ticket.short();
            self.give_up_landing(
                landing,
                &format!("could not land {ticket} in {MAX_RESTARTS} tries: {why}"),
            );
            return false;
        }
        let goes_on = self.is_running(&landing.run);
        if goes_on {
            self.note(&landing.ticket, format!("{why}; integrating again"));
        }
        goes_on
    }
}
