//! From a candidate to the base: compose, check, deliver.
//!
//! Each repository has one landing at a time, of one candidate or a [batch] of them. Only a commit
//! whose tree passed a check is delivered, and only onto the commit that it was composed on. If the
//! base has moved, the landing starts over.

mod audit;
mod batch;
mod checks;
mod passes;
mod results;

use agb_model::{Cause, Commit, Destination, Failure, RepoId, RunId, TicketId, Tree};
use serde::{Deserialize, Serialize};

pub(crate) use self::audit::Unproven;
use self::batch::Batch;
pub(crate) use self::batch::Entrant;
pub(crate) use self::passes::Pass;
use crate::record::Record;
use crate::table::{Row, Wrap};
use crate::ticket::State;
use crate::wait::Wait;
use crate::{Core, Effect, EffectId, Run};

/// How often one landing starts over, or loses its check, before its run stops.
const MAX_RESTARTS: u32 = 10;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Landing {
    repo: RepoId,
    pub(crate) run: RunId,
    /// The lowest in its batch. Effects are in its name.
    pub(crate) lead: Entrant,
    pub(crate) batch: Batch,
    pub(crate) purpose: Purpose,
    pub(crate) step: Step,
    restarts: u32,
    /// Why no agent has been given its next check.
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
    /// Its batch has the checks. The braces keep the shape in which this step is stored.
    Checking {},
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

    pub(crate) fn effect(&self) -> Option<EffectId> {
        match self.step {
            Step::Composing(effect) | Step::Delivering(effect) => Some(effect),
            Step::Checking {} => None,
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

    /// Drops a landing whose run has stopped or has other gates. The candidates stay in the queue.
    /// A merge that may be happening goes on, but no other follows it.
    pub(crate) fn abandon_landing(&mut self, repo: &RepoId) {
        if !self.drop_landing(repo)
            && let Some(landing) = self.landings.get_mut(repo)
            && landing.purpose == Purpose::Merge
        {
            landing.batch.truncate(1);
        }
    }

    /// Drops the landing of a ticket's clump, and says whether it has none now. An audit is never
    /// dropped for a ticket.
    pub(crate) fn abandon_landing_of(&mut self, ticket: &TicketId) -> bool {
        let repo = self.landing_of(&self.lead_of(ticket)).map(Row::id);
        repo.is_none_or(|repo| {
            self.landings[&repo].purpose != Purpose::Audit && self.drop_landing(&repo)
        })
    }

    /// Refuses if its delivery may be happening.
    fn drop_landing(&mut self, repo: &RepoId) -> bool {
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
        let effect = match (landing.purpose, landing.lead.head.clone()) {
            (Purpose::Audit, _) => {
                self.meta.unproven.remove(&landing.repo);
                return self.note(&landing.lead.ticket, "what was merged passes".to_owned());
            }
            (Purpose::Merge, Some(head)) => {
                let opinions = self.opinions_on(&landing.lead.ticket, Some(&head));
                let Some((number, opinions)) = opinions else { return };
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
