//! What follows from each of a landing's effects.

use agb_model::settings::Occasion;
use agb_model::text::listing;
use agb_model::{Cause, Failure, RepoId, TicketId};

use super::{Composition, Landing, Purpose, Step};
use crate::{Core, Delivery, Effect, EffectResult, Fact};

impl Core {
    pub(crate) fn continue_landing(&mut self, repo: &RepoId, effect: Effect, result: EffectResult) {
        let Some(landing) = self.landings.remove(repo) else { return };
        let (id, base) = (&landing.ticket.clone(), self.runs[&landing.run].spec.base.clone());
        match result {
            EffectResult::Composed(composition) => self.check(landing, composition),
            EffectResult::Conflict(files) => {
                let summary = format!("conflicts with {base} in {}", listing(&files));
                self.reject_candidate(&landing, Failure::new(Cause::Conflict, summary));
            }
            EffectResult::Stale(files) => {
                let summary = format!("{base} has changed {} too", listing(&files));
                self.fail_landing(&landing, Failure::new(Cause::Stale, summary));
            }
            EffectResult::Delivered(delivery) => self.take_delivery(&landing, effect, delivery),
            EffectResult::MergedAstray(merged) => {
                self.take_delivery(
                    &landing,
                    effect,
                    Delivery::Merged { commit: merged.commit.clone() },
                );
                self.note(id, "that is not the tree that was tested; checking it now".to_owned());
                if self.is_running(&landing.run) {
                    self.check(Landing { purpose: Purpose::Audit, ..landing }, merged);
                }
            }
            EffectResult::Behind => {
                if let Effect::Merge { composition, .. } = effect
                    && self.is_running(&landing.run)
                {
                    self.deliver(Landing { purpose: Purpose::Rebase, ..landing }, composition);
                }
            }
            EffectResult::Missing => {
                let why = "its candidate is not on this coordinator";
                self.fail_landing(&landing, Failure::new(Cause::LeaseLost, why));
            }
            EffectResult::Queued => self.take_queueing(id),
            EffectResult::Outdated => {
                self.doubt_sight(id);
                self.touch(repo, id);
                self.scan_after_finish(&landing.run);
            }
            EffectResult::Withdrawn(reason) if landing.purpose == Purpose::Publish => {
                self.withdraw(id, reason);
            }
            EffectResult::Refused(why) | EffectResult::Withdrawn(why) => {
                self.fail_landing(&landing, Failure::new(Cause::PublishRefused, why));
            }
            EffectResult::BaseMoved => {
                if self.may_restart(&landing, &format!("{base} moved during its integration")) {
                    let compose = Effect::Compose { candidate: landing.candidate.clone() };
                    let step = Step::Composing(self.enqueue(&landing.run, id, compose));
                    self.landings.insert(Landing {
                        step,
                        restarts: landing.restarts + 1,
                        ..landing
                    });
                }
            }
            EffectResult::Quarantined
            | EffectResult::Filed(_)
            | EffectResult::Obstructed(_)
            | EffectResult::Failed { .. } => {}
        }
    }

    fn check(&mut self, landing: Landing, composition: Composition) {
        if self.has_passed(&composition.tree, &self.runs[&landing.run].spec) {
            self.deliver(landing, composition);
        } else {
            let step = Step::Checking { composition, task: None };
            self.landings.insert(Landing { step, ..landing });
        }
    }

    fn take_delivery(&mut self, landing: &Landing, effect: Effect, delivery: Delivery) {
        let Landing { repo, run, ticket: id, purpose, .. } = landing;
        let clump = self.clump_of(id);
        clump.iter().for_each(|member| self.touch(repo, member));
        self.scan_after_finish(run);
        match (&delivery, effect) {
            (Delivery::Merged { commit }, _) => {
                let note =
                    format!("merged into {} as {}", self.runs[run].spec.base, commit.short());
                self.take_merge(repo, id, delivery, &note);
                self.outdate_layout(repo);
            }
            (Delivery::PullRequest(pull), effect) => {
                let verb = match (purpose, &self.tickets[id].tracking.pull) {
                    (Purpose::Rebase, _) => "rebased",
                    (_, Some(_)) => "updated",
                    (_, None) => "opened",
                };
                if self.tickets[id].tracking.pull.is_none() {
                    self.record(Fact::Opened { ticket: id.clone() });
                }
                self.count_pull(repo, pull);
                self.deliver_clump(id, delivery.clone(), &format!("{verb} {}", pull.url));
                if let Effect::Deliver(pushed) = effect {
                    self.take_push(id, pushed.commit);
                }
                if *purpose == Purpose::Publish {
                    self.notify_of_ticket(
                        Occasion::PrReady,
                        id,
                        &format!("agb has {verb} {}", pull.url),
                    );
                    self.count_success(repo, id);
                    self.count_landing(repo, id);
                }
            }
        }
    }

    pub(crate) fn take_merge(
        &mut self,
        repo: &RepoId,
        id: &TicketId,
        delivery: Delivery,
        note: &str,
    ) {
        self.deliver_clump(id, delivery, note);
        self.take_landing_in(repo);
        self.count_landing(repo, id);
    }
}
