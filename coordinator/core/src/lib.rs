//! Every decision of the coordinator, with no I/O and no clock.
//!
//! The server works in steps. It tells the core the time ([`Core::advance`]), passes in whatever
//! has happened ([`Core::apply`]), and asks what follows ([`Core::decide`]). It stores the changes
//! of that [`Output`], and only then sends its messages and performs its effects.
//!
//! # The parts
//!
//! Each part owns its state, and may use only the parts that come before it in this table. When
//! `work` has to know whether a ticket is landing, it asks through a trait of its own, `Landings`.
//!
//! | Module | Owns |
//! |---|---|
//! | `explain` | No state: reasons and events as enums, and all their English |
//! | `fleet` | Agents, leases, members, pauses and drains, and which coordinator leads |
//! | `quota` | Readings, usage limits, spending and failure breakers |
//! | `learn` | Lessons, the history of each tier, and reverts |
//! | `work` | Runs, the ticket graph and holds. `work/state.rs` has a ticket's transitions |
//! | `tracker` | Scans, posts to issues, and notifications |
//! | `merge` | The merge queue, its outbox of effects, and the merge gate |
//! | `schedule` | Why things wait, and ad-hoc tasks. It returns grants |
//! | `status` | No state: where everything stands, for people |
//! | `persist` | The store's format, and a step's output |
//!
//! No part changes another. A part is given what it reads, as its `Env`, and reports what has
//! happened as its own `Event`s. [`Core`] carries those to the parts that they concern.
//!
//! Three modules implement `Core`. This one has the step and the order of its decisions. `route`
//! has what follows from each input and event, and `queries` has all that can be read.

mod accounts;
mod backoff;
mod context;
mod explain;
mod fleet;
mod input;
mod learn;
mod merge;
mod mutant;
mod persist;
mod queries;
mod quota;
mod route;
mod schedule;
mod status;
mod table;
#[cfg(test)]
mod tests;
mod tracker;
mod work;

use std::time::Duration;

use agb_model::settings::Settings;
use agb_model::{Stage, TaskId, Term, Timestamp};

use crate::context::Context;
pub use crate::explain::{
    Attention, Counts, LessonSource, Message, Note, Refusal, Standing, TierChoice, TierEstimate,
    Trip,
};
use crate::explain::{LeaseLoss, RunStop};
pub use crate::fleet::{
    Agent, Applicant, CreditStanding, Drain, LeaderClaim, Lease, LeaseChange, LeaseEvent,
    LeaseKind, Member, Mode, Room, Uses, WantedName, Witness,
};
use crate::fleet::{Fleet, STOP_GRACE};
pub use crate::input::{Input, Reply, Scope};
use crate::learn::Learning;
pub use crate::learn::{AutoStop, Lesson, WatchedMerge};
use crate::merge::MergeQueue;
pub use crate::merge::{Composition, Effect, EffectId, EffectInput, EffectResult, KnownHead};
pub use crate::persist::{Change, Fact, HistoryEntry, Output, QuotaSample, Record};
use crate::persist::{Meta, QuotaSampler, Restored};
use crate::quota::Quota;
pub use crate::quota::{Breaker, ProjectUsage};
pub use crate::schedule::{AdHocGroupId, AdHocReport, AdHocRequest};
use crate::schedule::{Choice, Decision, Dispatch, Env, Schedule, Standstill};
pub use crate::status::{Forecast, Inbox, InboxItem, OpenPull, PoolState, PoolUse};
use crate::table::Changes;
use crate::tracker::Tracker;
pub use crate::tracker::{
    Closing, KnownIssue, KnownIssues, LabelSwap, Notification, Post, PostFailure, ProjectScans,
    PullMark, ScanId, ScanRecord, ScanReport, ScanResult, ScanStep, Scanner, Trigger,
};
use crate::work::Workload;
pub use crate::work::{
    Admission, AskedQuestion, Burn, Call, Checks, Correction, Delivery, Effort, Fate, HandBack,
    HeardComment, IssueSnapshot, Judged, Layer, Listing, Lower, News, Notice, Obstacle, PullEnd,
    PullSnapshot, Response, ResponseNews, Run, RunState, SeenPull, StageTimes, Submission, Ticket,
    TimedStage,
};

/// The state of a fleet and its work.
#[derive(Clone)]
pub struct Core {
    cx: Context,
    fleet: Fleet,
    quota: Quota,
    learn: Learning,
    work: Workload,
    tracker: Tracker,
    merge: MergeQueue,
    schedule: Schedule,
    /// The [`Meta`] record as the store has it, so that it is written only when it changes.
    stored_meta: Meta,
    sampler: QuotaSampler,
    /// What the present step has produced so far.
    output: Output,
}

impl Core {
    /// The core that `records` describe. Every agent has a full lease period to come back in.
    pub fn load(records: Vec<Record>, settings: Settings, now: Timestamp) -> Self {
        let cx = Context::new(settings, now);
        let Restored { meta, fleet, work, quota, learn, tracker, merge } =
            persist::restore(records, &cx);
        let mut core = Self {
            cx,
            fleet,
            quota,
            learn,
            work,
            tracker,
            merge,
            schedule: Schedule::default(),
            stored_meta: meta,
            sampler: QuotaSampler::default(),
            output: Output::default(),
        };
        core.fleet.grant_grace(now);
        // A crash may have interrupted any effect, and the only way to learn its result is to perform
        // it again. So all are handed out now, even those whose next try is not due yet.
        let end_of_time = Timestamp(u64::MAX);
        core.output.effects = core.merge.start_effects(end_of_time, &core.work);
        core.with_tracker(|tracker, env| tracker.scans_mut().add_projects(env));
        core
    }

    /// Moves the clock, and acts on what has run out. Call it several times a lease period.
    pub fn advance(&mut self, now: Timestamp) {
        // If this machine has slept, its agents were not really silent and its probes are not really
        // overdue. The trackers may have changed meanwhile, so they are scanned again.
        if self.cx.set_time(now) {
            self.fleet.grant_grace(now);
            self.quota.meters_mut().forget_probes();
            self.tracker.scans_mut().doubt_all();
        }
        for agent in self.fleet.silent_agents(&self.cx) {
            for task in self.with_fleet(|fleet, cx| fleet.give_up_on(&agent, cx)) {
                self.with_fleet(|fleet, cx| {
                    fleet.expire_lease(task, &LeaseLoss::FellSilent(agent.clone()), cx)
                });
            }
        }
        self.with_fleet(Fleet::forget_departed);
        self.with_fleet(Fleet::end_overdue_revocations);
        self.with_quota(Quota::end_overdue_probes);
        self.work.end_backoffs(&self.cx);
        self.with_work(Workload::close_due);
    }

    /// Starts all that can start, and hands over everything that follows from this step's inputs.
    pub fn decide(&mut self) -> Output {
        // 1. Withdraw what the inputs have made pointless, so that nothing is started for it.
        self.with_work(|work, env| work.stop_parked_burns(env.cx));
        self.with_work(Workload::review_clumps);

        // 2. Begin a landing in each repository that has none. An unchecked base comes first,
        //    then open pull requests, and then new candidates. This goes before dispatch, which
        //    hands out the checks that landings ask for.
        self.with_merge(MergeQueue::begin_audits);
        self.with_merge(MergeQueue::advance_pulls);
        self.with_merge(MergeQueue::begin_landings);
        self.with_merge(MergeQueue::apply_known_passes);
        for task in self.merge.unwanted_checks(self.env().for_merge()) {
            self.with_fleet(|fleet, cx| fleet.revoke_lease(task, STOP_GRACE, cx));
        }

        // 3. Fill the free slots. Dispatch may park a clump's lead, which frees its followers for
        //    another dispatch. The probes come after it, since they are for what it left waiting.
        self.dispatch();
        while self.with_work(Workload::review_clumps) {
            self.dispatch();
        }
        self.start_probes();

        // 4. Only now is it known which runs can get no further. Issues are told before a run ends,
        //    because a run waits for the first try of each of its posts.
        self.stop_stuck_runs();
        self.finish_drains();
        self.post_notices();
        self.end_runs();
        self.send_digests();
        self.keep_awake();

        // 5. Hand out all that is now owed to the outside world.
        let scans = self.with_tracker(|tracker, env| tracker.scans_mut().start_due(env));
        self.output.scans.extend(scans);
        self.output.posts.extend(self.tracker.posts_mut().start_due(self.cx.now));
        self.output.effects.extend(self.merge.start_effects(self.cx.now, &self.work));
        self.output.notifications.extend(self.tracker.notifications_mut().start_due(&self.cx));

        // 6. Record stage times and quota samples, now that nothing more will change in this step.
        self.record_figures();
        self.take_output()
    }

    /// Makes a standby's copy the state of a primary. Store what it returns, and load that.
    pub fn take_over(mut self, claim: LeaderClaim) -> Output {
        let previous_leader = self.fleet.leadership_mut().take_over(claim, self.cx.now);
        self.tracker.scans_mut().set_paused(false);
        self.distrust_previous_term();
        self.with_work(|work, env| work.stop_runs_after_absence(previous_leader.as_ref(), env));
        for run in self.work.runs().ids_where(|run| run.is_away(&self.fleet)) {
            self.revoke_where(|lease| lease.run == run, Duration::ZERO);
        }
        self.take_output()
    }

    /// Makes a restored backup the state of a primary, in a term that is higher than both its own
    /// and `floor`. Store what it returns, and load that.
    pub fn restart(mut self, floor: Term) -> Output {
        self.fleet.leadership_mut().restart(floor, self.cx.now);
        self.distrust_previous_term();
        for run in self.work.runs().active_ids(|run| !run.follows_scans()) {
            self.stop(&run, &RunStop::Restored);
        }
        self.take_output()
    }

    /// The previous primary may have done more than is known here.
    fn distrust_previous_term(&mut self) {
        self.with_merge(MergeQueue::abandon_after_failover);
        self.with_work(|work, _| work.await_scans_after_failover());
    }

    /// The work that is furthest along goes first: checks, then permits for the builds under way,
    /// then ad-hoc tasks, and then new builds.
    fn dispatch(&mut self) {
        self.with_work(Workload::update_holds);
        let mut dispatch = Dispatch::new(self.schedule.ad_hoc(), self.env());
        while let Some(decision) = dispatch.next_check(self.env()) {
            self.carry_out(decision);
        }
        for task in self.fleet.leases().ids_where(Lease::wants_permit) {
            if let Some(decision) = dispatch.permit_for(task, self.env()) {
                self.carry_out(decision);
            }
        }
        let Self { cx, fleet, work, quota, learn, tracker, merge, schedule, output, .. } = self;
        output.messages.extend(dispatch.start_ad_hoc(
            schedule.ad_hoc_mut(),
            Env { cx, fleet, work, quota, learn, tracker, merge },
        ));
        while let Some(decision) = dispatch.next_build(self.env()) {
            self.carry_out(decision);
        }
        self.schedule.finish_dispatch(dispatch);
    }

    fn carry_out(&mut self, decision: Decision) {
        match decision {
            Decision::Check { repo, commit, place } => {
                let grant = self.merge.check_grant(&repo, &commit, self.env().for_merge());
                let task = self.with_fleet(|fleet, cx| fleet.grant(grant, place, cx));
                self.merge.start_check(&repo, commit, task);
            }
            Decision::LandingWaits { repo, wait } => self.merge.keep_waiting(&repo, wait),
            Decision::Build { ticket, run, place, footing, first_call } => {
                self.work.overtake_waiters(&ticket, &run);
                let lead = self.with_work(|work, env| work.form_clump(&ticket, &run, env.cx));
                let grant = self.work.build_grant(
                    &lead,
                    &run,
                    &self.fleet.agents()[&place.agent],
                    &self.cx,
                );
                let task = self.with_fleet(|fleet, cx| fleet.grant(grant, place.clone(), cx));
                self.with_work(|work, env| {
                    work.start_build(&lead, &run, task, place, footing, env.cx)
                });
                // On another tier, the agent's request for a permit is answered by another model.
                let has_moved = self.choose_tier(task);
                if let Some(choice) = first_call.filter(|_| !has_moved) {
                    self.issue_permit(task, choice);
                }
            }
            Decision::Permit { task, choice } => self.issue_permit(task, choice),
            Decision::Yield { task, ticket, why } => {
                self.with_fleet(|fleet, cx| fleet.revoke_lease(task, STOP_GRACE, cx));
                self.note(&ticket, &why);
            }
            Decision::Held { ticket, collision } => self.work.wait_for_hold(&ticket, collision),
            Decision::Defer(ticket) => self.work.defer(&ticket),
            Decision::Park { ticket, why } => {
                self.with_work(|work, env| work.park(&ticket, why, env.cx))
            }
        }
        self.work.index_holds();
    }

    fn issue_permit(&mut self, task: TaskId, choice: Choice) {
        self.with_fleet(|fleet, _| fleet.issue_permit(task, choice.callee, choice.quota_key));
        let lease = &self.fleet.leases()[&task];
        if lease.progress.stage != Stage::Planning {
            self.work.mark_built(&lease.ticket);
        }
    }

    fn start_probes(&mut self) {
        let logins = schedule::logins_of_interest(&self.schedule, self.env());
        self.with_quota(|quota, env| quota.start_probes(logins, env));
    }

    /// Stops the runs that have no quota, that need a person, or that nothing feeds any more.
    fn stop_stuck_runs(&mut self) {
        let is_finite = |run: &Run| run.is_running() && !run.is_scanned();
        for id in self.work.runs().active_ids(is_finite) {
            let (starvation, stop) =
                schedule::starvation(&self.work.runs()[&id], &self.schedule, self.env());
            self.work.set_starvation(&id, starvation);
            if let Some(why) = stop {
                self.stop(&id, &why);
            }
        }
        for id in self.work.runs().active_ids(is_finite) {
            match schedule::standstill(&self.work.runs()[&id], self.env()) {
                Some(Standstill::FinishBurn) => self.work.finish_burn(&id, &self.cx),
                Some(Standstill::Stop(why)) => self.stop(&id, &why),
                None => {}
            }
        }
        for id in self.work.runs().active_ids(|run| run.is_running() && run.is_scanned()) {
            if let Some(why) =
                schedule::wind_down(&self.work.runs()[&id], &self.schedule, self.env())
            {
                self.stop(&id, &why);
            }
        }
    }

    fn finish_drains(&mut self) {
        self.fleet.finish_agent_drains();
        if self.fleet.mode().is_draining() && schedule::is_pool_quiet(self.env()) {
            self.stop_all(&RunStop::Drained, Duration::ZERO);
            if self.merge.landings().is_empty() {
                self.fleet.finish_pool_drain();
            }
        }
    }

    fn post_notices(&mut self) {
        for id in self.merge.take_departed() {
            self.work.review_claim(&id);
        }
        for (id, notice) in status::new_notices(&self.schedule, self.env()) {
            let earlier = self.work.replace_notice(&id, notice.clone());
            self.tracker.posts_mut().post_notice(&id, earlier.as_ref(), notice, &self.work);
        }
    }

    fn end_runs(&mut self) {
        for id in self.work.runs().active_ids(|_| true) {
            let run = &self.work.runs()[&id];
            let Some(state) = schedule::final_state(run, self.env()) else { continue };
            let is_finished_burn = run.is_burn() && state == RunState::Finished;
            let leftovers =
                if is_finished_burn { self.work.take_leftovers(&id) } else { Vec::new() };
            if leftovers.is_empty() {
                self.with_work(|work, env| work.end_run(&id, state, env.cx));
            } else {
                // The burn ends at a later step, once its reviewers' findings are in an issue.
                self.with_merge(|merge, env| merge.file_leftovers(&id, leftovers, env));
            }
        }
    }

    fn send_digests(&mut self) {
        let has_run_ended = !self.output.ended_runs.is_empty();
        for receiver in self.tracker.notifications_mut().take_due_digests(has_run_ended, &self.cx) {
            if let Some(message) = Message::digest(&status::digest(&self.schedule, self.env())) {
                self.tracker.notifications_mut().enqueue_for(&receiver, &message, self.cx.now);
            }
        }
    }

    /// No machine may sleep while a run goes on, even one that only waits for its quota or for issues.
    fn keep_awake(&mut self) {
        let is_paused = self.tracker.scans().scanner().is_paused;
        let goes_on = |run: &Run| run.is_running() && !(run.is_scanned() && is_paused);
        let expects_work = self.work.runs().active().any(goes_on);
        if expects_work != self.fleet.expects_work() {
            self.fleet.set_expects_work(expects_work);
            self.brief_agents();
        }
    }

    fn record_figures(&mut self) {
        for (id, stage, awaits_owner) in status::moved_stages(self.env()) {
            self.work.record_owner_wait(&id, awaits_owner, &self.cx);
            self.with_work(|work, env| work.record_stage(&id, stage, env));
        }
        if self.quota.has_changed() {
            let samples = QuotaSampler::samples_of(self.pool_use());
            for sample in self.sampler.keep(samples) {
                self.record(Fact::Quota(sample));
            }
        }
    }

    fn take_output(&mut self) -> Output {
        let changes = self.collect_changes(Changes::of_step());
        Output { changes, ..std::mem::take(&mut self.output) }
    }

    fn collect_changes(&mut self, mut changes: Changes<Record>) -> Vec<Change> {
        let meta = Meta::of(&self.fleet, &self.quota, &self.tracker, &self.merge);
        if meta != self.stored_meta {
            self.stored_meta = meta.clone();
            changes.push(Change {
                key: Meta::KEY.to_owned(),
                record: Some(Record::Meta(meta.into())),
            });
        }
        self.work.collect_changes(&mut changes);
        self.fleet.collect_changes(&mut changes);
        self.merge.collect_changes(&mut changes);
        self.quota.collect_changes(&mut changes);
        self.learn.collect_changes(&mut changes);
        self.tracker.collect_changes(&mut changes);
        changes.into_writes()
    }

    /// A read-only view of the parts.
    fn env(&self) -> Env<'_> {
        let Self { cx, fleet, work, quota, learn, tracker, merge, .. } = self;
        Env { cx, fleet, work, quota, learn, tracker, merge }
    }
}
