//! What follows from each of a landing's effects.

use agb_model::settings::Occasion;
use agb_model::text::listing;
use agb_model::{Cause, Failure, RepoId, TicketId};

use super::{Batch, Landing, Purpose, Step};
use crate::{Core, Delivery, Effect, EffectResult, Fact};

impl Core {
    pub(crate) fn continue_landing(&mut self, repo: &RepoId, effect: Effect, result: EffectResult) {
        let Some(landing) = self.landings.remove(repo) else { return };
        let (id, base) = (&landing.lead.ticket.clone(), self.runs[&landing.run].spec.base.clone());
        match result {
            EffectResult::Composed(bottom, above) => {
                let batch = landing.batch.composed(bottom, above);
                let landing = Landing { batch, step: Step::Checking {}, ..landing };
                if landing.purpose == Purpose::Publish {
                    self.note_riders(&landing);
                }
                self.proceed(landing);
            }
            EffectResult::Conflict(files) => {
                let summary = format!("conflicts with {base} in {}", listing(&files));
                self.reject_candidate(&landing, Failure::new(Cause::Conflict, summary));
            }
            EffectResult::Stale(files) => {
                let summary = format!("{base} has changed {} too", listing(&files));
                self.fail_landing(&landing, Failure::new(Cause::Stale, summary));
            }
            EffectResult::Delivered(delivery) => match (effect, delivery) {
                (Effect::Deliver(_), Delivery::Merged { .. }) => self.take_whole_batch(&landing),
                (Effect::Deliver(pushed), pull) => {
                    self.take_delivery(&landing, id, pull);
                    self.take_push(id, pushed);
                }
                (Effect::Merge { .. }, Delivery::Merged { commit }) => {
                    self.take_delivery(&landing, id, Delivery::Merged { commit: commit.clone() });
                    self.merge_next(landing, commit);
                }
                (_, found) => self.take_delivery(&landing, id, found),
            },
            EffectResult::MergedAstray(merged) => {
                self.take_delivery(
                    &landing,
                    id,
                    Delivery::Merged { commit: merged.commit.clone() },
                );
                self.owe_audit(repo, landing.debt(merged, "that is not the tree that was tested"));
            }
            EffectResult::Behind => match effect {
                _ if !self.is_running(&landing.run) => {}
                // Inside a batch, its commit may not be on the real base.
                Effect::Merge { composition, .. }
                    if landing.batch.riders.is_empty() && composition == landing.batch.bottom() =>
                {
                    let rebase = Landing { purpose: Purpose::Rebase, ..landing };
                    self.deliver(rebase, composition);
                }
                _ => {
                    if let Some(run) = self.runs.get_mut(&landing.run) {
                        run.needs_current_branches = true;
                    }
                }
            },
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
                    let Landing {
                        run, lead, batch: Batch { riders, .. }, purpose, restarts, ..
                    } = landing;
                    self.compose(&run, lead, riders, purpose, restarts + 1);
                }
            }
            EffectResult::Quarantined
            | EffectResult::Filed(_)
            | EffectResult::Obstructed(_)
            | EffectResult::Failed { .. } => {}
        }
    }

    pub(super) fn take_delivery(&mut self, landing: &Landing, id: &TicketId, delivery: Delivery) {
        let Landing { repo, run, purpose, .. } = landing;
        let clump = self.clump_of(id);
        clump.iter().for_each(|member| self.touch(repo, member));
        self.scan_after_finish(run);
        match &delivery {
            Delivery::Merged { commit } => {
                let note =
                    format!("merged into {} as {}", self.runs[run].spec.base, commit.short());
                self.take_merge(repo, id, delivery, &note);
                self.outdate_layout(repo);
            }
            Delivery::PullRequest(pull) => {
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
