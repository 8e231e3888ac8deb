//! From a candidate to the base: compose, check, deliver.
//!
//! Each repository has one landing at a time, of one candidate or a [batch] of them. Only a commit
//! whose tree passed a check is delivered, and only onto the commit that it was composed on. If the
//! base has moved, the landing starts over.

mod audit;
mod batch;
mod passes;
mod results;

use agb_model::{
    Cause, Check, Commit, Destination, Failure, Outcome, RepoId, RunId, TaskId, TicketId, Tree,
    Work,
};
use serde::{Deserialize, Serialize};

pub(crate) use self::audit::Unproven;
use self::batch::Batch;
pub(crate) use self::batch::Entrant;
pub(crate) use self::passes::Pass;
use crate::lease::Tenure;
use crate::placement::Place;
use crate::record::Record;
use crate::run::STOP_GRACE;
use crate::table::{Row, Wrap};
use crate::ticket::State;
use crate::wait::Wait;
use crate::{Core, Effect, EffectId, Lease, Run};

/// How often one landing starts over, or loses its check, before its run stops.
const MAX_RESTARTS: u32 = 10;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Landing {
    repo: RepoId,
    pub(crate) run: RunId,
    /// The lowest in its batch. Leases and effects are in its name.
    pub(crate) lead: Entrant,
    pub(crate) batch: Batch,
    pub(crate) purpose: Purpose,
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
    fn new(run: &Run, lead: Entrant, batch: Batch, purpose: Purpose, step: Step) -> Self {
        let (repo, run) = (run.repo.clone(), run.id.clone());
        Self { repo, run, lead, batch, purpose, step, restarts: 0, wait: None }
    }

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
    const RECORD: Wrap<Self> = Record::Landing;

    fn id(&self) -> RepoId {
        self.repo.clone()
    }
}

impl Core {
    pub(crate) fn begin_landings(&mut self) {
        for run in self.running_runs() {
            let entrant = |ticket: &TicketId| match &self.tickets[ticket].state {
                State::Candidate { commit } => {
                    Some(Entrant { ticket: ticket.clone(), candidate: commit.clone(), head: None })
                }
                _ => None,
            };
            let mut waiting = self.tickets.candidates(&run).filter_map(entrant);
            let lead = waiting.next().filter(|lead| self.can_begin_landing(&run, &lead.ticket));
            let Some(lead) = lead else { continue };
            // On a forge, each becomes a pull request of its own.
            let batches = matches!(self.runs[&run].spec.destination, Destination::Checkout { .. });
            let riders = self.riders_for(&run, &lead, waiting.take_while(|_| batches));
            self.compose(&run, lead, riders, Purpose::Publish, 0);
        }
    }

    /// For an open pull request, unless the repository has a landing under way. `mergeable` are all
    /// those of the run that may merge.
    pub(crate) fn begin_pull_landing(
        &mut self,
        run: &RunId,
        lead: Entrant,
        purpose: Purpose,
        mergeable: impl Iterator<Item = Entrant>,
    ) {
        if self.can_begin_landing(run, &lead.ticket) {
            let batches = purpose == Purpose::Merge && !self.merges_singly(run, &lead.ticket);
            let riders = self.riders_for(run, &lead, mergeable.take_while(|_| batches));
            self.compose(run, lead, riders, purpose, 0);
        }
    }

    fn can_begin_landing(&self, run: &RunId, ticket: &TicketId) -> bool {
        let run = &self.runs[run];
        // Another run may have stopped during its check.
        self.landings.get(&run.repo).is_none()
            && !self.is_leased(ticket)
            && self.wait_of_term(run).is_none()
    }

    fn compose(
        &mut self,
        run: &RunId,
        lead: Entrant,
        riders: Vec<Entrant>,
        purpose: Purpose,
        restarts: u32,
    ) {
        let compose = Effect::Compose { candidate: lead.candidate.clone() };
        let step = Step::Composing(self.enqueue(run, &lead.ticket, compose));
        let landing = Landing::new(&self.runs[run], lead, Batch::of(riders), purpose, step);
        self.landings.insert(Landing { restarts, ..landing });
    }

    /// Has the next layer checked, or delivers those that have passed.
    fn check_next(&mut self, mut landing: Landing) {
        while let Some(composition) = landing.batch.next_to_check().cloned() {
            if !self.has_passed(&composition.tree, &self.runs[&landing.run].spec) {
                let step = Step::Checking { composition, task: None };
                return self.landings.insert(Landing { step, ..landing });
            }
            landing.batch.take_verdict(&composition, true);
        }
        if let Some(suspect) = landing.batch.cut() {
            self.suspect(suspect);
        }
        let composition = match landing.purpose {
            Purpose::Publish => landing.batch.whole(),
            _ => landing.batch.bottom(),
        };
        self.deliver(landing, composition);
    }

    /// Whether a forge has been asked to merge a ticket's pull request, or is about to be.
    pub(crate) fn is_being_merged(&self, ticket: &TicketId) -> bool {
        let ticket = &self.lead_of(ticket);
        self.landing_of(ticket).is_some_and(|it| {
            (it.purpose, &it.lead.ticket) == (Purpose::Merge, ticket)
                && matches!(it.step, Step::Delivering(_))
        })
    }

    /// Whether a check is about to be wanted for `repo`.
    pub(crate) fn is_composing(&self, repo: &RepoId) -> bool {
        let landing = self.landings.get(repo);
        landing.is_some_and(|it| matches!(it.step, Step::Composing(_)) && !self.is_held_up(it))
    }

    pub(crate) fn landing_awaits(&self, repo: &RepoId, effect: EffectId) -> bool {
        self.landings.get(repo).is_some_and(|landing| landing.effect() == Some(effect))
    }

    pub(crate) fn keep_landing_waiting(&mut self, repo: &RepoId, wait: Wait) {
        if let Some(landing) = self.landings.get_volatile(repo) {
            landing.wait = Some(wait);
        }
    }

    pub(crate) fn start_check(&mut self, repo: &RepoId, place: Place, commit: Commit) -> TaskId {
        let landing = self.landings[repo].clone();
        let held = landing.entrants().take(landing.batch.height_of(&commit));
        let batch = match landing.batch.is_raised(&commit) {
            true => held.map(|it| it.ticket.short()).collect(),
            false => Vec::new(),
        };
        let check = Check { base: self.proven_base(&landing), batch, commit };
        let task = self.grant(place, &landing.lead.ticket, &landing.run, Work::Check(check));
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
        let Some(mut landing) = self.landings.get(&repo).cloned() else { return };
        let Step::Checking { composition, task: Some(task) } = landing.step.clone() else { return };
        if task != lease.task {
            return;
        }
        self.landings.remove(&repo);

        let spec = &self.runs[&lease.run].spec;
        let why = match outcome {
            Outcome::Passed { platform } => {
                self.remember_pass(composition.tree.clone(), spec.check_digest(), platform);
                landing.batch.take_verdict(&composition, true);
                return self.check_next(landing);
            }
            Outcome::Failed { failure, .. }
                if matches!(failure.cause, Cause::GateFailed | Cause::BaseRed)
                    && landing.batch.is_raised(&composition.commit) =>
            {
                landing.batch.take_verdict(&composition, false);
                return self.check_next(landing);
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
        let repo = self.landing_of(&self.lead_of(ticket)).map(Row::id);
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

    /// For a composition whose tree has passed, or that a forge merges on the way to one.
    fn deliver(&mut self, landing: Landing, composition: Composition) {
        let effect = match (landing.purpose, landing.lead.head.clone()) {
            (Purpose::Audit, _) => {
                self.meta.unproven.remove(&landing.repo);
                return self.note(&landing.lead.ticket, "what was merged passes".to_owned());
            }
            (Purpose::Merge, Some(head)) => {
                let opinions = self.opinions_on(&landing.lead.ticket, Some(&head));
                let Some((number, opinions)) = opinions else { return };
                self.foresee_audit(&landing, &composition);
                Effect::Merge { composition, number, head, opinions }
            }
            _ => Effect::Deliver(composition),
        };
        let effect = self.enqueue(&landing.run, &landing.lead.ticket, effect);
        self.landings.insert(Landing { step: Step::Delivering(effect), ..landing });
    }

    fn reject_candidate(&mut self, landing: &Landing, failure: Failure) {
        let Landing { run, lead: Entrant { ticket, candidate, .. }, purpose, .. } = landing;
        if *purpose == Purpose::Publish {
            self.enqueue(run, ticket, Effect::Quarantine { candidate: candidate.clone() });
        }
        self.fail_landing(landing, failure);
    }

    fn fail_landing(
        &mut self,
        Landing { repo, run, lead: Entrant { ticket, .. }, purpose, .. }: &Landing,
        failure: Failure,
    ) {
        match purpose {
            Purpose::Publish => self.fail_attempt(ticket, run, failure),
            Purpose::Rebase | Purpose::Merge => self.turn_down(ticket, run, failure),
            Purpose::Audit => {
                self.meta.unproven.remove(repo);
                let alarm = format!("the merge of {ticket} has not passed its check: {failure}");
                self.note(ticket, alarm.clone());
                self.raise_base_alarm(repo, ticket, alarm);
            }
        }
    }

    fn may_restart(&mut self, landing: &Landing, why: &str) -> bool {
        if landing.restarts >= MAX_RESTARTS {
            let ticket = landing.lead.ticket.short();
            self.give_up_landing(
                landing,
                &format!("could not land {ticket} in {MAX_RESTARTS} tries: {why}"),
            );
            return false;
        }
        let goes_on = self.is_running(&landing.run);
        if goes_on {
            self.note(&landing.lead.ticket, format!("{why}; integrating again"));
        }
        goes_on
    }
}
