//! Handing out the queue's effects, and what follows from each one's result.

use std::time::Duration;

use agb_model::{Cause, Commit, Failure, Merge, RepoId, TicketId, Timestamp};

use super::{
    Composition, Effect, EffectId, EffectInput, EffectResult, Env, Event, KnownHead, Landing,
    MergeQueue, PendingEffect, Purpose, Step, UnprovenMerge,
};
use crate::backoff::{Retry, backoff};
use crate::explain::{LandingFault, TicketEvent};
use crate::work::{Delivered, Delivery, Push, Run, Workload};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_mins(1);

impl MergeQueue {
    /// Hands out the effects that are due by `time`, each with its repository.
    pub(crate) fn start_effects(
        &mut self,
        time: Timestamp,
        work: &Workload,
    ) -> Vec<(RepoId, EffectId)> {
        let started = self.outbox.start_due(time).into_iter();
        started.map(|(run, id)| (work.runs()[&run].repo.clone(), id)).collect()
    }

    /// All that it takes to perform an effect, if that is still wanted.
    pub(crate) fn effect_input(&self, id: EffectId, work: &Workload) -> Option<EffectInput> {
        let pending = self.outbox.get(id)?;
        let run = &work.runs()[&pending.run];
        if pending.retry.is_none() && is_merge_no_longer_allowed(pending, run, work) {
            return None;
        }
        let mut input = input_for(run, &pending.ticket, pending.effect.clone(), work)?;
        let landing = self.landings.get(&run.repo).filter(|landing| landing.effect() == Some(id));
        input.is_rebase = landing.is_some_and(|landing| landing.purpose == Purpose::Rebase);
        if landing.is_some_and(|landing| landing.purpose != Purpose::Merge) {
            input.layers = work.tickets().layers_under(&pending.ticket);
        }
        input.is_gated_at_merge = landing
            .is_some_and(|landing| landing.purpose == Purpose::Publish)
            && run.follows_scans()
            && run.spec.merge != Merge::Never
            && !run.needs_current_branches;
        let composing = landing.filter(|landing| matches!(landing.step, Step::Composing(_)));
        for rider in composing.into_iter().flat_map(|landing| landing.batch.riders()) {
            input.riders.push(input_for(
                run,
                &rider.ticket,
                Effect::Compose { candidate: rider.candidate.clone() },
                work,
            )?);
        }
        Some(input)
    }

    /// Whether a repository's landing waits for this effect.
    pub(crate) fn awaits(&self, repo: &RepoId, effect: EffectId) -> bool {
        self.landings.get(repo).is_some_and(|landing| landing.effect() == Some(effect))
    }

    /// `result` is `None` if the effect was no longer wanted.
    pub(crate) fn finish_effect(&mut self, id: EffectId, result: Option<EffectResult>, env: Env) {
        let Some(pending) = self.outbox.remove(id) else { return };
        let repo = &env.work.runs()[&pending.run].repo;
        match result {
            // The owner may tidy up their checkout at any moment, and looking costs little.
            Some(EffectResult::Obstructed(reason)) => {
                self.retry_effect(pending, reason, |_| FIRST_PAUSE, env)
            }
            Some(EffectResult::Failed { reason, retry_after }) => {
                let pause = |failures| {
                    backoff(failures, FIRST_PAUSE, MAX_PAUSE).max(retry_after.unwrap_or_default())
                };
                self.retry_effect(pending, reason, pause, env);
            }
            Some(EffectResult::Filed(url)) => {
                self.events.push(Event::LeftoversFiled { run: pending.run, url })
            }
            Some(EffectResult::Tidied) => self.events.push(Event::Tidied(repo.clone())),
            result if self.awaits(repo, id) => {
                if let Some(landing) = self.landings.remove(repo)
                    && let Some(result) = result
                {
                    self.continue_landing(landing, pending.effect, result, env);
                }
            }
            _ => {}
        }
    }

    /// Puts an effect back for later, until its run's `landing_timeout` has passed.
    fn retry_effect(
        &mut self,
        pending: PendingEffect,
        reason: String,
        pause: impl Fn(u32) -> Duration,
        env: Env,
    ) {
        let now = env.cx.now;
        let run = &env.work.runs()[&pending.run];
        let is_awaited = self.awaits(&run.repo, pending.id);
        let earlier = pending.retry.as_ref();
        if is_awaited && earlier.is_none_or(|retry| retry.reason != reason) {
            self.note(&pending.ticket, TicketEvent::CannotLandYet(reason.clone()));
        }

        // While the whole forge is away, waiting holds up nothing, so a daemon does not count it.
        let is_forge_away = run.is_scanned()
            && env.scans.get(&run.repo).is_some_and(|scans| scans.error().is_some());
        let since = earlier
            .filter(|_| !(env.cx.is_daemon && is_forge_away))
            .map_or(now, |retry| retry.since);
        let has_timed_out = now.since(since) >= run.spec.policy.landing_timeout;
        if is_awaited
            && (has_timed_out || !run.is_running())
            && let Some(landing) = self.landings.remove(&run.repo)
        {
            self.give_up(&landing, LandingFault::TimedOut { ticket: pending.ticket, reason }, env);
        } else if !has_timed_out {
            let failures = earlier.map_or(0, |retry| retry.failures) + 1;
            self.outbox
                .retry(pending, Retry { reason, failures, since, due: now + pause(failures) });
        }
    }

    /// `landing` has been taken out of the queue. It ends here unless it is put back.
    fn continue_landing(
        &mut self,
        landing: Landing,
        effect: Effect,
        result: EffectResult,
        env: Env,
    ) {
        let run = &env.work.runs()[&landing.run];
        let ticket = landing.lead.ticket.clone();
        let base = run.spec.base.to_string();
        let failure = |cause, fault: LandingFault| Failure::new(cause, fault.to_string());
        match result {
            EffectResult::Composed(bottom, above) => {
                let landing = Landing {
                    batch: landing.batch.composed(bottom, above),
                    step: Step::Checking {},
                    ..landing
                };
                // A rider's own log and history would otherwise say nothing of its check.
                for rider in
                    landing.batch.riders().iter().filter(|_| landing.purpose == Purpose::Publish)
                {
                    self.note(&rider.ticket, TicketEvent::CheckedInBatch { lead: ticket.clone() });
                }
                self.proceed(landing, env);
            }
            EffectResult::Placed(first, fallbacks) => {
                self.check_place(Landing { fallbacks, ..landing }, first, env)
            }
            EffectResult::Delivered(delivery) => {
                self.finish_delivery(landing, effect, delivery, env)
            }
            EffectResult::MergedAstray(merged) => {
                self.report_delivery(
                    &landing,
                    &ticket,
                    Delivery::Merged { commit: merged.commit.clone() },
                );
                self.owe_audit(landing, merged);
            }
            EffectResult::BaseMoved => {
                if self.may_restart(&landing, LandingFault::BaseMoved { base }, env) {
                    let riders = landing.batch.riders().to_vec();
                    self.compose(run, landing.lead, riders, landing.purpose, landing.restarts + 1);
                }
            }
            EffectResult::Behind if !run.is_running() => {}
            EffectResult::Behind => {
                self.events.push(Event::NeedsCurrentBranches(landing.run.clone()));
                // A layer of a batch may not be on the real base, so only a lone one is pushed as it is.
                if let Effect::Merge { composition, .. } = effect
                    && landing.batch.riders().is_empty()
                    && composition == landing.batch.bottom()
                {
                    self.deliver(Landing { purpose: Purpose::Rebase, ..landing }, composition, env);
                }
            }
            EffectResult::Queued => self.events.push(Event::QueuedByForge(ticket)),
            EffectResult::Outdated => {
                self.events.push(Event::PullOutdated { repo: landing.repo, ticket })
            }
            EffectResult::Commented(remarks) => self.events.push(Event::Commented(ticket, remarks)),
            EffectResult::Overtaken => {
                self.events.push(Event::Overtaken { repo: landing.repo, ticket })
            }
            EffectResult::Withdrawn(reason) if landing.purpose == Purpose::Publish => {
                self.events.push(Event::Withdrawn { ticket, reason })
            }
            EffectResult::Refused(why) | EffectResult::Withdrawn(why) => {
                self.fail(&landing, Failure::new(Cause::PublishRefused, why))
            }
            EffectResult::Conflict(files) => self
                .reject(&landing, failure(Cause::Conflict, LandingFault::Conflict { base, files })),
            EffectResult::Stale(files) => {
                self.fail(&landing, failure(Cause::Stale, LandingFault::Stale { base, files }))
            }
            EffectResult::Missing => {
                self.fail(&landing, failure(Cause::LeaseLost, LandingFault::CandidateMissing))
            }
            EffectResult::Quarantined
            | EffectResult::Tidied
            | EffectResult::Described
            | EffectResult::Filed(_)
            | EffectResult::Obstructed(_)
            | EffectResult::Failed { .. } => {}
        }
    }

    fn finish_delivery(&mut self, landing: Landing, effect: Effect, delivery: Delivery, env: Env) {
        let lead = landing.lead.ticket.clone();
        match (effect, delivery) {
            // A checkout's base has moved to the top of the batch.
            (Effect::Deliver(_), Delivery::Merged { .. }) => {
                for (entry, layer) in landing.entries().zip(landing.batch.layers()) {
                    self.report_delivery(
                        &landing,
                        &entry.ticket,
                        Delivery::Merged { commit: layer.commit.clone() },
                    );
                }
            }
            (Effect::Deliver(pushed), pull) => {
                if landing.purpose == Purpose::Publish {
                    self.events.push(Event::Publishing(lead.clone(), pushed.commit.clone()));
                }
                self.report_delivery(&landing, &lead, pull);
                let push = Push {
                    lowers: pushed.lower_tickets(),
                    head: pushed.commit,
                    fork_point: pushed.onto,
                    is_rebase: landing.purpose == Purpose::Rebase,
                };
                self.events.push(Event::Pushed(lead, push));
            }
            (Effect::Merge { composition, .. }, Delivery::Merged { commit }) => {
                self.report_delivery(&landing, &lead, Delivery::Merged { commit: commit.clone() });
                if landing.batch.is_proven(&composition.commit) {
                    self.merge_next(landing, commit, env);
                } else {
                    // A store of format 1 may hold the merge of a batch that passed only at its top.
                    self.owe_audit(landing, Composition { commit, ..composition });
                }
            }
            // The work was found at its destination already.
            (_, found) => self.report_delivery(&landing, &lead, found),
        }
    }

    /// A forge merges one pull request at a time. It has merged the lead, as `merged`.
    fn merge_next(&mut self, mut landing: Landing, merged: Commit, env: Env) {
        self.unproven.remove(&landing.repo);
        if env.work.runs().is_running(&landing.run)
            && let Some(lead) = landing.batch.shift(merged)
        {
            self.proceed(Landing { lead, restarts: 0, step: Step::Checking {}, ..landing }, env);
        }
    }

    fn owe_audit(&mut self, landing: Landing, mut merged: Composition) {
        if let Some(earlier) = self.unproven.remove(&landing.repo) {
            merged.onto = earlier.merged.onto;
        }
        let why = LandingFault::UntestedTree.to_string();
        self.unproven.insert(landing.repo, UnprovenMerge { entry: landing.lead, merged, why });
    }

    fn report_delivery(&mut self, landing: &Landing, ticket: &TicketId, delivery: Delivery) {
        self.events.push(Event::Delivered(Delivered {
            run: landing.run.clone(),
            lead: ticket.clone(),
            delivery,
            is_new_work: landing.purpose == Purpose::Publish,
            is_rebase: landing.purpose == Purpose::Rebase,
        }));
    }
}

/// The `merge` setting may change while a merge waits to be carried out.
fn is_merge_no_longer_allowed(pending: &PendingEffect, run: &Run, work: &Workload) -> bool {
    let pull = work.tickets().get(&pending.ticket).map(|ticket| &ticket.issue.pull_state);
    let lacks_approval = pull.is_some_and(|pull| pull.snapshot.is_some() && !pull.is_approved());
    matches!(pending.effect, Effect::Merge { .. })
        && match run.spec.merge {
            Merge::Auto => false,
            Merge::Approved | Merge::Shadow => lacks_approval,
            Merge::Never => true,
        }
}

fn input_for(run: &Run, id: &TicketId, effect: Effect, work: &Workload) -> Option<EffectInput> {
    let tickets = work.tickets();
    let ticket = tickets.get(id)?;
    let brief_of = |id: &TicketId| tickets.spec(id).brief.clone();
    let head = ticket.issue.pull_state.snapshot.as_ref().map(|snapshot| KnownHead {
        commit: snapshot.head.clone(),
        is_sealed: snapshot.is_sealed,
        is_stacked: snapshot.stack.is_some(),
    });
    let conversation = ticket.conversation();
    let is_candidate = ticket.delivery().is_none();
    let round = ticket.issue.pull_state.fix_round.as_ref().filter(|_| is_candidate);
    let is_new_work = is_candidate && !ticket.issue.pull_state.is_only_rebasing();
    Some(EffectInput {
        effect,
        run: run.spec.clone(),
        ticket: id.clone(),
        brief: brief_of(id),
        followers: tickets
            .clump_of(id)
            .iter()
            .skip(1)
            .map(|follower| (follower.clone(), brief_of(follower)))
            .collect(),
        design: ticket.design.as_deref().cloned(),
        judged: ticket.judged.clone(),
        write_up: conversation.write_up().clone(),
        credits: conversation.credits.clone(),
        has_new_message: conversation.has_new_message(),
        pull: ticket.issue.pull.as_ref().map(|pull| pull.number),
        round_start: round.map(|round| round.published().clone()),
        heard: is_new_work.then(|| conversation.heard().clone()),
        layers: Vec::new(),
        head,
        is_rebase: false,
        is_gated_at_merge: false,
        riders: Vec::new(),
    })
}
