//! What follows from each event that a part reports.
//!
//! A part that may report events is called through its `with_…` method. That gives it what it
//! reads, and then routes its events one by one, each with all its consequences before the next.

use std::time::Duration;

use agb_model::{Cause, Failure, Outcome, RepoId, RunId, TicketId};

use crate::context::Context;
use crate::explain::{Alarm, RunStop, TicketEvent, TicketNews};
use crate::fleet::{self, EndedCall, Fleet, STOP_GRACE};
use crate::merge::{self, MergeQueue};
use crate::quota::{self, FailedAttempt, Quota};
use crate::tracker::{self, Tracker};
use crate::work::{self, Delivered, State, Workload};
use crate::{
    Call, Core, Delivery, Fact, HistoryEntry, Lease, LeaseKind, Mode, PullMark, Trigger, schedule,
};

impl Core {
    pub(crate) fn with_fleet<T>(&mut self, call: impl FnOnce(&mut Fleet, &Context) -> T) -> T {
        let result = call(&mut self.fleet, &self.cx);
        self.fleet.take_events().into_iter().for_each(|event| self.route_fleet(event));
        result
    }

    pub(crate) fn with_quota<T>(&mut self, call: impl FnOnce(&mut Quota, quota::Env) -> T) -> T {
        let result = call(&mut self.quota, quota::Env { cx: &self.cx, fleet: &self.fleet });
        for event in self.quota.take_events() {
            match event {
                quota::Event::Send(agent, message) => self.output.messages.push((agent, *message)),
                quota::Event::Alarm(alarm) => self.raise(&alarm),
            }
        }
        result
    }

    pub(crate) fn with_work<T>(&mut self, call: impl FnOnce(&mut Workload, work::Env) -> T) -> T {
        let result = call(
            &mut self.work,
            work::Env { cx: &self.cx, fleet: &self.fleet, landings: &self.merge },
        );
        self.work.take_events().into_iter().for_each(|event| self.route_work(event));
        result
    }

    pub(crate) fn with_tracker<T>(
        &mut self,
        call: impl FnOnce(&mut Tracker, tracker::Env) -> T,
    ) -> T {
        let result = call(&mut self.tracker, tracker::Env { cx: &self.cx, work: &self.work });
        self.tracker.take_events().into_iter().for_each(|event| self.route_tracker(event));
        result
    }

    pub(crate) fn with_merge<T>(
        &mut self,
        call: impl FnOnce(&mut MergeQueue, merge::Env) -> T,
    ) -> T {
        let env = merge::Env {
            cx: &self.cx,
            fleet: &self.fleet,
            work: &self.work,
            reverts: &self.learn.reverts,
            scans: self.tracker.scans(),
        };
        let result = call(&mut self.merge, env);
        self.merge.take_events().into_iter().for_each(|event| self.route_merge(event));
        result
    }

    fn route_fleet(&mut self, event: fleet::Event) {
        use fleet::Event;
        match event {
            Event::Send(agent, message) => self.output.messages.push((agent, message)),
            Event::HangUp(agent) => self.output.hang_ups.push(agent),
            Event::LeaseChanged(entry) => self.output.events.push(entry),
            Event::Disconnected(agent) => {
                self.quota.meters_mut().forget_probes_on(&agent);
                self.schedule.ad_hoc_mut().fail_tasks_on(&agent);
            }
            Event::Removed(agent) => self.quota.limits_mut().forget_agent(&agent),
            Event::AddressesChanged => self.brief_agents(),
            Event::CallEnded(call) => self.charge_call(*call),
            Event::Progressed { before, progress } => {
                self.learn_from_progress(&before, &progress);
                let is_planned = progress.design != before.progress.design;
                self.with_work(|work, env| work.record_progress(&before, *progress, env));
                if is_planned {
                    self.choose_tier(before.task);
                }
            }
            Event::WorkHandedIn { ticket, commit } => self.work.record_work(&ticket, commit),
            Event::LeaseEnded { lease, outcome } => self.end_lease(&lease, outcome),
            Event::ExpiredLeaseReturned(lease) => self.readopt(&lease),
        }
    }

    fn route_work(&mut self, event: work::Event) {
        use work::Event;
        match event {
            Event::Noted(ticket, note) => self.output.notes.push((ticket, note)),
            Event::Notify(message) => self.tracker.notifications_mut().enqueue(&message, &self.cx),
            Event::Landed(landed) => self.record((*landed).into()),

            Event::RevokeLeases(ticket) => {
                self.with_fleet(|fleet, cx| fleet.revoke_leases_of(&ticket, cx))
            }
            Event::RevokeLeasesIn(ticket, runs) => self.revoke_where(
                |lease| lease.ticket == ticket && runs.contains(&lease.run),
                STOP_GRACE,
            ),
            Event::DropLanding(ticket) => self.merge.drop_landing_of(&ticket),
            Event::PullMerged { clump, number } => self.merge.tidy_up(clump, number, &self.work),
            Event::SummaryChanged { ticket, number } => {
                self.merge.describe(&ticket, number, &self.work)
            }
            Event::NeedsNewTool => self.brief_agents(),
            Event::ChecksOutdated(run) => {
                self.revoke_where(|lease| lease.run == run && !lease.is_build(), STOP_GRACE);
                self.merge.abandon_landing_in(&run);
            }
            Event::RunStopping { run, grace } => {
                self.revoke_where(|lease| lease.run == run, grace);
                self.merge.abandon_landing_in(&run);
            }
            Event::RunEnded(run) => {
                // The next submission may have other gates, so it must adopt no expired lease.
                self.revoke_where(|lease| lease.run == run, Duration::ZERO);
                self.output.ended_runs.push(run);
            }

            Event::Struck { ticket, kind, run } => {
                self.learn.tiers.end_trial((&self.repo_of(&run), kind), &ticket, false)
            }
            Event::RemarksActedOn(ticket, points) => self.learn_from_remarks(&ticket, &points),
            Event::CorrectedByHand(ticket, correction) => {
                self.learn_from_correction(&ticket, *correction)
            }
            Event::PullEnded { ticket, kind, pull, merged_as } => {
                self.learn_from_pull_end(ticket, kind, pull, merged_as)
            }
            Event::ShadowSettled { would_merge, was_merged } => {
                self.record(Fact::Shadowed { would_merge, was_merged })
            }

            Event::BuildStarted { run, agent } => {
                let run = &self.work.runs()[&run];
                if run.is_scanned() {
                    self.quota.breakers_mut().count_start(&run.repo, &agent, &self.cx);
                }
            }
            Event::BuildFailed { ticket, run, failure, granted_at } => {
                let is_base_red = failure.cause == Cause::BaseRed;
                self.fail_attempt(&ticket, &run, failure);
                if is_base_red {
                    self.with_work(|work, env| {
                        work.judge_again_if_base_moved(&run, granted_at, env.cx)
                    });
                }
            }
            Event::BuildPublished { repo, agent } => {
                self.quota.breakers_mut().count_success(&repo, agent, &self.cx)
            }

            Event::Touched { repo, ticket } => {
                self.with_tracker(|tracker, env| tracker.scans_mut().touch(&repo, &ticket, env))
            }
            Event::ScanWanted(repo) => {
                _ = self.with_tracker(|tracker, env| {
                    tracker.scans_mut().request(Trigger::Finish, |project| *project == repo, env)
                })
            }
            Event::Respond(ticket, response) => {
                self.tracker.posts_mut().post_response(&ticket, *response, &self.work)
            }
            Event::RelabelReady(ticket) => {
                self.tracker.posts_mut().post_ready_label(&ticket, &self.work)
            }
            Event::Closed { ticket, pull } => {
                self.tracker.posts_mut().post_closing(&ticket, pull, &self.work)
            }
            Event::HeadMarked { ticket, number, unchecked } => self
                .tracker
                .posts_mut()
                .post_pull_mark(&ticket, PullMark { number, unchecked }, &self.work),
        }
    }

    fn route_tracker(&mut self, event: tracker::Event) {
        use tracker::Event;
        match event {
            Event::Alarm(alarm) => self.raise(&alarm),
            Event::PullEnded { repo, ticket, end } => {
                self.with_work(|work, env| work.record_pull_end(&ticket, &repo, end, env))
            }
            Event::IssueDeparted { repo, ticket, reason } => {
                self.with_work(|work, env| work.record_departure(&ticket, &repo, reason, env))
            }
            Event::ClosedWhileParked(ticket) => {
                self.with_work(|work, env| work.record_closed_while_parked(&ticket, env.cx))
            }
            Event::IssueSeen { repo, mut issue, joins_scan_run } => {
                let ticket = issue.ticket.id.clone();
                let claims = std::mem::take(&mut issue.claims);
                if self.with_work(|work, env| work.record_issue(&repo, *issue, joins_scan_run, env))
                {
                    self.tracker.posts_mut().clear_stale_claims(&ticket, &claims, &self.work);
                }
            }
            Event::CommentHeard { repo, comment } if self.ticket(&comment.ticket).is_none() => {
                self.tracker.refuse_stray_command(&repo, *comment, &self.work)
            }
            Event::CommentHeard { comment, .. } => {
                let phase = self.standing(&comment.ticket).phase;
                self.with_work(|work, env| work.hear(*comment, phase, env));
            }
            Event::PullsSeen { repo, snapshots, ignored } => self
                .with_work(|work, env| work.record_snapshots(&repo, snapshots, &ignored, env.cx)),
            Event::Reverted { repo, merged, revert } => self.follow_revert(&repo, &merged, revert),
            Event::LayoutRead { repo, layout } => {
                self.work.set_layout(&repo, layout);
                self.work.reorder_stale_burn(&repo);
            }
            Event::BaseMoved(repo) => self.with_work(|work, env| work.follow_base(&repo, env.cx)),
        }
    }

    fn route_merge(&mut self, event: merge::Event) {
        use merge::Event;
        match event {
            Event::Note(ticket, event) => self.note(&ticket, &event),
            Event::Alarm(alarm) => self.raise(&alarm),
            Event::Delivered(delivered) => self.deliver(delivered),
            Event::Publishing(ticket, head) => {
                self.with_work(|work, env| work.conclude_round(&ticket, Some(head), env.cx))
            }
            Event::Commented(ticket, remarks) => {
                self.with_work(|work, env| work.hear_late(&ticket, remarks, env.cx))
            }
            Event::Overtaken { repo, ticket } => {
                self.with_work(|work, env| work.restart_round(&ticket, env.cx));
                self.with_tracker(|tracker, env| tracker.scans_mut().touch(&repo, &ticket, env));
                self.scan_again(&repo);
            }
            Event::Pushed(ticket, push) => {
                self.with_work(|work, env| work.record_push(&ticket, push, env.cx))
            }
            Event::Tidied(repo) => self.scan_again(&repo),
            Event::CandidateFailed { ticket, run, failure } => {
                self.fail_attempt(&ticket, &run, failure)
            }
            Event::PullFailed { ticket, run, failure } => {
                self.with_work(|work, env| work.fail_pull_landing(&ticket, &run, failure, env.cx))
            }
            Event::AuditFailed { repo, ticket, alarm } => {
                if let Some(Delivery::Merged { commit }) = self.work.tickets()[&ticket].delivery() {
                    self.tracker.scans_mut().raise_base_alarm(&repo, commit.clone(), &alarm);
                }
                self.raise(&alarm);
                self.note(&ticket, &TicketEvent::AuditFailed(alarm));
            }
            Event::Suspected { ticket, candidate } => {
                self.with_work(|work, env| work.suspect(&ticket, candidate, env.cx))
            }
            Event::FixRoundWanted { ticket, run } => {
                self.with_work(|work, env| work.start_fix_round(&ticket, &run, None, env.cx))
            }
            Event::Shadowed { ticket, head, risk } => {
                self.with_work(|work, env| work.record_shadow(&ticket, head, risk, env.cx))
            }
            Event::QueuedByForge(ticket) => {
                self.with_work(|work, env| work.record_queueing(&ticket, env.cx))
            }
            Event::PullOutdated { repo, ticket } => {
                self.work.forget_snapshot(&ticket);
                self.with_tracker(|tracker, env| tracker.scans_mut().touch(&repo, &ticket, env));
                self.scan_again(&repo);
            }
            Event::Withdrawn { ticket, reason } => {
                self.with_work(|work, env| work.withdraw(&ticket, reason, env.cx))
            }
            Event::NeedsCurrentBranches(run) => self.work.require_current_branches(&run),
            Event::LeftoversFiled { run, url } => self.work.record_leftovers_issue(&run, url),
            Event::StopRun(run, why) => self.stop(&run, &why),
        }
    }

    fn charge_call(&mut self, ended: EndedCall) {
        let EndedCall { agent, ticket, run, role, permit, quota_key, usage, miss } = ended;
        let callee = &permit.callee;
        let repo = self.work.runs().get(&run).map(|run| &run.repo);
        let usage = self.quota.spending_mut().charge(callee, usage, repo, &self.cx);
        match (&quota_key, &miss) {
            (None, miss) => self.fleet.charge_credit(&agent, usage.cost, miss.as_ref(), &self.cx),
            (Some(key), Some(miss)) => self.quota.record_miss(&agent, callee, key, miss, &self.cx),
            (Some(_), None) => self.quota.limits_mut().record_answer(&agent, callee, self.cx.now),
        }
        let call = Call {
            ended_at: self.cx.now,
            agent,
            role,
            pool: callee.pool.clone(),
            model: callee.model.clone(),
            is_on_credit: permit.is_on_credit,
            usage,
            miss: miss.map(|miss| miss.cause),
        };
        self.record(Fact::Called { model: call.callee(), cost: usage.cost });
        self.learn_from_call(&ticket, &run, &call);
        self.work.charge(&ticket, &run, call);
    }

    fn end_lease(&mut self, lease: &Lease, outcome: Outcome) {
        if lease.is_build() {
            // If an earlier primary granted the build, it may have published it too.
            if lease.task.term() < self.term() {
                let repo = self.repo_of(&lease.run);
                self.with_work(|work, _| work.await_scan(&lease.ticket, &repo));
            }
            return self.with_work(|work, env| work.end_build(lease, outcome, env.cx));
        }
        if let Outcome::Passed { flaky_gates, .. } = &outcome
            && !flaky_gates.is_empty()
            && let Some(ticket) = self.merge.ticket_for_flakes(lease, self.env().for_merge())
        {
            self.work.record_flakes(&ticket, flaky_gates);
        }
        self.with_merge(|merge, env| merge.end_check(lease, outcome, env));
    }

    /// Gives an expired task back to its agent if nobody else has been given it, or else ends it.
    fn readopt(&mut self, lease: &Lease) {
        let may_go_on = self.work.runs().is_running(&lease.run)
            && self.fleet.agents()[&lease.agent].mode == Mode::Active;
        let is_adopted = may_go_on
            && match &lease.kind {
                LeaseKind::Build { attempt, .. } => self.work.readopt_build(lease, *attempt),
                LeaseKind::Check { commit } => {
                    self.with_merge(|merge, env| merge.readopt_check(lease, commit, env))
                }
            };
        if is_adopted {
            self.with_fleet(|fleet, cx| fleet.renew_lease(lease.task, cx));
            self.note(&lease.ticket, &TicketEvent::AgentReturned(lease.agent.clone()));
        } else {
            self.with_fleet(|fleet, cx| fleet.revoke_lease(lease.task, Duration::ZERO, cx));
        }
    }

    /// A build has failed, or its candidate has failed to land.
    fn fail_attempt(&mut self, id: &TicketId, run: &RunId, failure: Failure) {
        let repo = self.repo_of(run);
        let ticket = &self.work.tickets()[id];
        let builder = ticket.builder().filter(|_| matches!(ticket.state(), State::Building { .. }));
        let verdict = ticket.judged.as_ref().and_then(|judged| judged.evidence.verdict);
        if let Some(failed) = FailedAttempt::new(id, builder, &failure, verdict, self.cx.now) {
            self.record(Fact::Failed {
                ticket: id.clone(),
                signature: failed.signature().to_owned(),
            });
            if self.work.runs()[run].is_scanned()
                && let Some(wait) = self.quota.breakers_mut().count_failure(&repo, failed, &self.cx)
            {
                self.with_work(|work, _| work.notify(id, &TicketNews::BreakerTripped(&wait)));
                self.raise(&Alarm::BreakerTripped { ticket: id.clone(), wait });
            }
        }
        if failure.cause != Cause::Revoked {
            self.scan_again(&repo);
        }
        let has_other_provider = failure.cause == Cause::ProviderRefused
            && schedule::has_untried_way(
                &self.work.tickets().route(id),
                &self.work.runs()[run].spec,
                self.env(),
            );
        self.with_work(|work, env| work.fail_attempt(id, run, failure, has_other_provider, env));
    }

    fn deliver(&mut self, delivered: Delivered) {
        let repo = self.repo_of(&delivered.run);
        self.scan_again(&repo);
        match &delivered.delivery {
            Delivery::Merged { .. } => self.tracker.scans_mut().outdate_layout(&repo),
            Delivery::PullRequest(pull) => {
                if self.work.tickets()[&delivered.lead].issue.pull.is_none() {
                    self.record(Fact::Opened { ticket: delivered.lead.clone() });
                }
                if delivered.is_new_work {
                    let kind = self.work.tickets().kind_of(&delivered.lead);
                    self.learn.tiers.end_trial((&repo, kind), &delivered.lead, true);
                }
                self.tracker.scans_mut().count_pull(&repo, pull.number);
            }
        }
        self.with_work(|work, env| work.record_delivery(delivered, env.cx));
    }

    pub(crate) fn stop(&mut self, run: &RunId, why: &RunStop) {
        self.with_work(|work, env| work.stop_run(run, why, env.cx));
    }

    pub(crate) fn stop_all(&mut self, why: &RunStop, grace: Duration) {
        self.with_work(|work, env| work.stop_all_runs(why, grace, env.cx));
    }

    pub(crate) fn revoke_where(&mut self, matches: impl Fn(&Lease) -> bool, grace: Duration) {
        self.with_fleet(|fleet, cx| fleet.revoke_leases(matches, grace, cx));
    }

    pub(crate) fn note(&mut self, ticket: &TicketId, event: &TicketEvent) {
        self.with_work(|work, env| work.note(ticket, event, env.cx));
    }

    pub(crate) fn record(&mut self, fact: Fact) {
        self.output.history.push(HistoryEntry { at: self.cx.now, fact });
    }

    fn raise(&mut self, alarm: &Alarm) {
        self.output.alarms.push(alarm.to_string());
    }

    fn scan_again(&mut self, repo: &RepoId) {
        self.with_tracker(|tracker, env| tracker.scans_mut().request_if_followed(repo, env));
    }

    pub(crate) fn brief_agents(&mut self) {
        let programs = self.work.programs_of_interest(&self.cx);
        self.with_fleet(|fleet, cx| fleet.brief_all(&programs, cx));
    }

    pub(super) fn repo_of(&self, run: &RunId) -> RepoId {
        self.work.runs()[run].repo.clone()
    }
}
