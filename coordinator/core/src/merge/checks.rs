//! Having agents gate the layers of a landing, and acting on their verdicts.

use agb_model::{Cause, Check, Commit, Failure, Outcome, RepoId, TaskId, TicketId, Work};

use super::gate::{Next, next_for};
use super::{Env, Landing, MergeQueue, Purpose};
use crate::explain::{LandingFault, TicketEvent, Wait};
use crate::fleet::{Grant, Lease, LeaseState};

impl MergeQueue {
    /// The check of one layer of a repository's landing, as an agent is to get it.
    pub(crate) fn check_grant(&self, repo: &RepoId, commit: &Commit, env: Env) -> Grant {
        let landing = &self.landings[repo];
        let is_of_several =
            landing.purpose != Purpose::Merge && landing.batch.has_riders_in(commit);
        let height = if is_of_several { landing.batch.height_of(commit) } else { 0 };
        let batch = landing.entries().take(height).map(|entry| entry.ticket.short()).collect();
        let check =
            Check { base: self.base_for_check(landing, commit), batch, commit: commit.clone() };
        env.work.runs()[&landing.run].grant(
            landing.ticket_for_check(commit),
            Work::Check(check),
            env.cx,
        )
    }

    pub(crate) fn start_check(&mut self, repo: &RepoId, commit: Commit, task: TaskId) {
        if let Some(landing) = self.landings.get_mut(repo) {
            landing.batch.start_check(commit, task);
        }
    }

    /// Records why no agent can be given a landing's next check.
    pub(crate) fn keep_waiting(&mut self, repo: &RepoId, wait: Wait) {
        if let Some(landing) = self.landings.get_volatile(repo) {
            landing.wait = Some(wait);
        }
    }

    /// Hands a check back to its expired lease, unless the landing has moved on. It says whether it
    /// did.
    pub(crate) fn readopt_check(&mut self, lease: &Lease, commit: &Commit, env: Env) -> bool {
        let repo = &env.work.runs()[&lease.run].repo;
        let is_wanted = self.landings.get(repo).is_some_and(|landing| {
            landing.run == lease.run
                && landing.layers_to_check().any(|layer| layer.commit == *commit)
        });
        let is_free = is_wanted && !env.fleet.leases().is_leased(&lease.ticket);
        if is_free {
            self.start_check(repo, commit.clone(), lease.task);
        }
        is_free
    }

    /// The checks whose landing has ended, or has no more use for their verdicts.
    pub(crate) fn unwanted_checks(&self, env: Env) -> Vec<TaskId> {
        let is_wanted = |lease: &Lease| {
            self.landing_for(lease, env).is_some_and(|landing| landing.awaits_check(lease.task))
        };
        env.fleet.leases().ids_where(|lease| {
            !lease.is_build() && lease.state == LeaseState::Held && !is_wanted(lease)
        })
    }

    /// The ticket whose evidence is to show the gates that flaked in a check. They must be added to
    /// it before [`Self::end_check`], since a flaky change merges only with a person's approval.
    pub(crate) fn ticket_for_flakes(&self, lease: &Lease, env: Env) -> Option<TicketId> {
        let landing =
            self.landing_for(lease, env).filter(|landing| landing.purpose != Purpose::Audit)?;
        let layer = landing.batch.layer_checked_by(lease.task)?;
        Some(landing.ticket_for_check(&layer.commit).clone())
    }

    /// A check's lease has ended.
    pub(crate) fn end_check(&mut self, lease: &Lease, outcome: Outcome, env: Env) {
        let run = &env.work.runs()[&lease.run];
        let layer = self
            .landing_for(lease, env)
            .and_then(|landing| landing.batch.layer_checked_by(lease.task));
        let Some(layer) = layer.cloned() else { return };
        let Some(mut landing) = self.landings.remove(&run.repo) else { return };
        landing.batch.end_check(&layer.commit);
        let has_riders = landing.batch.has_riders_in(&layer.commit);

        let fault = match outcome {
            Outcome::Passed { platform, flaky_gates } => {
                let base = self.base_for_check(&landing, &layer.commit);
                self.passes.remember(layer.tree, base, &run.spec, platform, env.cx.now);
                let ticket = || &env.work.tickets()[landing.ticket_for_check(&layer.commit)];
                let may_land = flaky_gates.is_empty()
                    || landing.purpose != Purpose::Merge
                    || next_for(ticket(), env) == Some(Next::Merge);
                if may_land || has_riders {
                    landing.batch.record_verdict(&layer.commit, may_land);
                    self.proceed(landing, env);
                }
                return;
            }
            Outcome::Failed { failure, .. } => match failure.cause {
                Cause::GateFailed | Cause::BaseRed if has_riders => {
                    landing.batch.record_verdict(&layer.commit, false);
                    return self.proceed(landing, env);
                }
                Cause::GateFailed | Cause::BaseRed if !landing.fallbacks.is_empty() => {
                    let event = TicketEvent::NeedsMoreBelow(layer.lower_tickets());
                    self.note(&landing.lead.ticket, event);
                    let next = landing.fallbacks.remove(0);
                    return self.check_place(landing, next, env);
                }
                Cause::GateFailed => {
                    let summary = LandingFault::FailsOnBase {
                        base: run.spec.base.to_string(),
                        failure: failure.to_string(),
                    }
                    .to_string();
                    return self.reject(
                        &landing,
                        Failure { cause: Cause::IntegrationFailed, summary, ..failure },
                    );
                }
                Cause::BaseRed => return self.fail(&landing, failure),
                _ => LandingFault::CheckUnfinished(failure.to_string()),
            },
            Outcome::Candidate(_) => LandingFault::NoVerdict,
        };
        // A rider's lost check must not cost the lead its merge. It counts once the rider leads.
        if has_riders && landing.purpose == Purpose::Merge {
            self.landings.insert(landing);
        } else if self.may_restart(&landing, fault, env) {
            self.landings.insert(Landing { restarts: landing.restarts + 1, ..landing });
        }
    }

    fn landing_for(&self, lease: &Lease, env: Env) -> Option<&Landing> {
        self.landings.get(&env.work.runs()[&lease.run].repo)
    }
}
