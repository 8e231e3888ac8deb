//! Beginning a landing, moving it on to its delivery, and giving it up.

use agb_model::{Cause, Commit, Failure, Finding, RunId, TicketId};

use super::batch::{Batch, QueueEntry};
use super::gate::{Next, next_for};
use super::{Composition, Effect, Env, Event, Landing, MergeQueue, Purpose, Step, UnprovenMerge};
use crate::explain::{Alarm, LandingFault, RunStop, TicketEvent};
use crate::work::{Run, State, Workload};

/// How often one landing may start over, or lose its check, before it is given up.
const MAX_RESTARTS: u32 = 10;

impl MergeQueue {
    /// Checks after the fact each merge whose tree no check has seen.
    pub(crate) fn begin_audits(&mut self, env: Env) {
        for (repo, UnprovenMerge { entry, merged, why }) in self.unproven.clone() {
            let id = entry.ticket.clone();
            let Some(ticket) = env.work.tickets().get(&id).filter(|ticket| ticket.has_merged())
            else {
                if self.landings.get(&repo).is_none() {
                    self.unproven.remove(&repo);
                    self.events.push(Event::Alarm(Alarm::MergeNeverChecked { ticket: id, why }));
                }
                continue;
            };
            let Some(run) = env
                .work
                .runs_of(ticket)
                .find(|run| run.is_running() && self.can_begin(run, &id, env))
            else {
                continue;
            };
            self.note(&id, TicketEvent::AuditStarted { why });
            let batch = Batch::default().composed(merged, Vec::new());
            self.proceed(Landing::new(run, entry, batch, Purpose::Audit, Step::Checking {}), env);
        }
    }

    /// Begins to land each running run's first candidate, if its repository is free.
    pub(crate) fn begin_landings(&mut self, env: Env) {
        let tickets = env.work.tickets();
        let entry_for = |ticket: &TicketId| match tickets[ticket].state() {
            State::Candidate { commit } => {
                Some(QueueEntry { ticket: ticket.clone(), candidate: commit.clone(), head: None })
            }
            _ => None,
        };
        for run in env.work.runs().active().filter(|run| run.is_running()) {
            let mut waiting = tickets.candidates(&run.id).filter_map(entry_for);
            if let Some(lead) = waiting.next() {
                // On a forge there is no batch, since each candidate gets a pull request of its own.
                self.begin(
                    run,
                    lead,
                    Purpose::Publish,
                    waiting.take_while(|_| run.has_checkout()),
                    env,
                );
            }
        }
    }

    /// Begins a landing unless the repository has one. Some of `others` may ride on top of `lead`.
    pub(super) fn begin(
        &mut self,
        run: &Run,
        lead: QueueEntry,
        purpose: Purpose,
        others: impl Iterator<Item = QueueEntry>,
        env: Env,
    ) {
        if !self.can_begin(run, &lead.ticket, env) {
            return;
        }
        let is_suspect = |entry: &QueueEntry| {
            env.work.tickets()[&entry.ticket].suspect.as_ref() == Some(&entry.candidate)
        };
        let may_ride = |entry: &QueueEntry| {
            entry.ticket != lead.ticket
                && !is_suspect(entry)
                && !env.fleet.leases().is_leased(&entry.ticket)
        };
        let room = if is_suspect(&lead) { 0 } else { run.spec.policy.max_batch - 1 };
        let riders = others.filter(may_ride).take(room as usize).collect();
        self.compose(run, lead, riders, purpose, 0);
    }

    /// A ticket is still leased if another run stopped during its check.
    fn can_begin(&self, run: &Run, ticket: &TicketId, env: Env) -> bool {
        self.landings.get(&run.repo).is_none()
            && !env.fleet.leases().is_leased(ticket)
            && run.failover_wait(env.fleet, env.cx).is_none()
    }

    pub(super) fn compose(
        &mut self,
        run: &Run,
        lead: QueueEntry,
        riders: Vec<QueueEntry>,
        purpose: Purpose,
        restarts: u32,
    ) {
        let effect = self.outbox.enqueue(
            &run.id,
            &lead.ticket,
            Effect::Compose { candidate: lead.candidate.clone() },
        );
        let landing = Landing::new(run, lead, Batch::of(riders), purpose, Step::Composing(effect));
        self.landings.insert(Landing { restarts, ..landing });
    }

    /// Has a landing's lead checked in one of the places where it could go.
    pub(super) fn check_place(&mut self, landing: Landing, place: Composition, env: Env) {
        let batch = Batch::default().composed(place, Vec::new());
        self.proceed(Landing { batch, step: Step::Checking {}, ..landing }, env);
    }

    /// Stores a landing that has news, and delivers what has passed.
    pub(super) fn proceed(&mut self, mut landing: Landing, env: Env) {
        while let Some(commit) = self.known_pass_in(&landing, env) {
            landing.batch.record_verdict(&commit, true);
        }
        let is_decided = landing.undecided().is_empty();
        if is_decided
            && let Some(QueueEntry { ticket, candidate, .. }) = landing.batch.cut_at_failure()
        {
            self.events.push(Event::Suspected { ticket, candidate });
        }
        let ready = match landing.purpose {
            _ if matches!(landing.step, Step::Delivering(_)) => None,
            Purpose::Merge => landing.batch.next_to_merge(),
            _ => is_decided.then(|| landing.batch.whole()),
        };
        match ready {
            Some(composition) => self.deliver(landing, composition, env),
            None => self.landings.insert(landing),
        }
    }

    /// Moves on each landing for which a pass on record has come to count, as machines come and go.
    pub(crate) fn apply_known_passes(&mut self, env: Env) {
        for repo in self.landings.ids_where(|landing| self.known_pass_in(landing, env).is_some()) {
            if let Some(landing) = self.landings.remove(&repo) {
                self.proceed(landing, env);
            }
        }
    }

    /// A layer that waits for a check, although its verdict is on record.
    fn known_pass_in(&self, landing: &Landing, env: Env) -> Option<Commit> {
        let run = &env.work.runs()[&landing.run].spec;
        let has_passed = |layer: &&Composition| {
            self.passes.has_passed(
                &layer.tree,
                &self.base_for_check(landing, &layer.commit),
                run,
                env.fleet,
            )
        };
        landing.layers_to_check().find(has_passed).map(|layer| layer.commit.clone())
    }

    /// The commit whose failures may excuse those of `commit`. That is the tip that it will replace.
    ///
    /// An unproven tip excuses nothing, because a merge on top of it takes the place of its audit.
    /// The last tip that was checked is used instead.
    pub(super) fn base_for_check(&self, landing: &Landing, commit: &Commit) -> Commit {
        let is_merge = landing.purpose == Purpose::Merge;
        match (landing.batch.layer_below(commit), self.unproven.get(&landing.repo)) {
            (Some(below), _) if is_merge => below.commit.clone(),
            (None, Some(unproven)) if is_merge => unproven.merged.onto.clone(),
            _ => landing.batch.bottom().onto,
        }
    }

    /// Delivers a composition whose tree has passed. A merge that is no longer allowed is dropped.
    pub(super) fn deliver(&mut self, landing: Landing, composition: Composition, env: Env) {
        let id = &landing.lead.ticket;
        let effect = match (landing.purpose, landing.lead.head.clone()) {
            (Purpose::Audit, _) => {
                self.unproven.remove(&landing.repo);
                return self.note(id, TicketEvent::AuditPassed);
            }
            (Purpose::Merge, Some(head)) => {
                let ticket = &env.work.tickets()[id];
                let snapshot = ticket
                    .issue
                    .pull_state
                    .snapshot
                    .as_ref()
                    .filter(|snapshot| snapshot.head == head);
                let Some(snapshot) =
                    snapshot.filter(|_| next_for(ticket, env) == Some(Next::Merge))
                else {
                    return;
                };
                Effect::Merge {
                    composition,
                    number: snapshot.number,
                    head,
                    opinions: snapshot.opinions.clone(),
                }
            }
            _ => Effect::Deliver(composition),
        };
        let effect = self.outbox.enqueue(&landing.run, id, effect);
        self.landings.insert(Landing { step: Step::Delivering(effect), ..landing });
    }

    /// Fails a landing through the fault of its lead, whose candidate is kept for the owner.
    pub(super) fn reject(&mut self, landing: &Landing, failure: Failure) {
        if landing.purpose == Purpose::Publish {
            let QueueEntry { ticket, candidate, .. } = &landing.lead;
            self.outbox.enqueue(
                &landing.run,
                ticket,
                Effect::Quarantine { candidate: candidate.clone() },
            );
        }
        self.fail(landing, failure);
    }

    /// Reports the failure of a landing that has been taken out of the queue.
    pub(super) fn fail(&mut self, landing: &Landing, failure: Failure) {
        let ticket = landing.lead.ticket.clone();
        let run = landing.run.clone();
        let event = match landing.purpose {
            Purpose::Publish => Event::CandidateFailed { ticket, run, failure },
            Purpose::Rebase | Purpose::Merge => Event::PullFailed { ticket, run, failure },
            Purpose::Audit => {
                self.unproven.remove(&landing.repo);
                let alarm = Alarm::MergeFailedAudit {
                    ticket: ticket.clone(),
                    failure: failure.to_string(),
                };
                Event::AuditFailed { repo: landing.repo.clone(), ticket, alarm }
            }
        };
        self.events.push(event);
    }

    /// Gives up a landing that has been failing for too long. Its run stops, unless nobody is there
    /// to resume that, or the work is safe in a pull request.
    pub(super) fn give_up(&mut self, landing: &Landing, fault: LandingFault, env: Env) {
        let run = &env.work.runs()[&landing.run];
        if (run.is_scanned() && run.is_running()) || landing.purpose != Purpose::Publish {
            self.fail(landing, Failure::new(Cause::Machine, fault.to_string()));
        } else {
            self.events.push(Event::StopRun(run.id.clone(), RunStop::CannotLand(fault)));
        }
    }

    /// Says whether a landing is to try again after `fault`, and gives it up if it has tried enough.
    pub(super) fn may_restart(&mut self, landing: &Landing, fault: LandingFault, env: Env) -> bool {
        let ticket = &landing.lead.ticket;
        if landing.restarts >= MAX_RESTARTS {
            let fault = LandingFault::TooManyTries {
                ticket: ticket.clone(),
                tries: MAX_RESTARTS,
                last: Box::new(fault),
            };
            self.give_up(landing, fault, env);
            return false;
        }
        let goes_on = env.work.runs().is_running(&landing.run);
        if goes_on {
            self.note(ticket, TicketEvent::IntegratingAgain(fault));
        }
        goes_on
    }

    /// Has what is left to do done, after somebody else has merged the pull request of `clump`.
    pub(crate) fn tidy_up(&mut self, clump: Vec<TicketId>, number: u64, work: &Workload) {
        let lead = clump[0].clone();
        if let Some(run) = work.runs_of(&work.tickets()[&lead]).find(|run| run.is_running()) {
            self.outbox.enqueue(&run.id, &lead, Effect::TidyUp { number, tickets: clump });
        }
    }

    /// Has a pull request's account brought up to date, with no push.
    pub(crate) fn describe(&mut self, id: &TicketId, number: u64, work: &Workload) {
        if let Some(run) = work.runs_of(&work.tickets()[id]).find(|run| run.is_running()) {
            self.outbox.enqueue(&run.id, id, Effect::Describe { number });
        }
    }

    /// Has the findings that a burn's reviewers left become an issue.
    pub(crate) fn file_leftovers(
        &mut self,
        run: &RunId,
        findings: Vec<(TicketId, Vec<Finding>)>,
        env: Env,
    ) {
        if let Some((first, _)) = findings.first().cloned() {
            let key = format!("{run}/{}", env.cx.now.0);
            self.outbox.enqueue(run, &first, Effect::FileLeftovers { key, findings });
        }
    }
}
