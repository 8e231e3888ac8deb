//! What follows from each input.

use agb_model::{AdHocId, AdHocResult, AgentName, FromAgent, Hello, RepoId, Source};

use crate::explain::{OPERATOR, ProbeFault, RunStop, ScanDecision, ScanDeferral};
use crate::fleet::STOP_GRACE;
use crate::work::Workload;
use crate::{
    Admission, Core, Input, Mode, Refusal, Reply, ScanId, ScanReport, ScanResult, Submission,
    schedule,
};

impl Core {
    /// Carries out one input. Whatever it makes possible starts in [`Self::decide`].
    pub fn apply(&mut self, input: Input) -> Result<Reply, Refusal> {
        let now = self.cx.now;
        match input {
            Input::Configure(settings) => {
                self.cx.configure(*settings);
                self.with_tracker(|tracker, env| tracker.scans_mut().add_projects(env));
                self.tracker.scans_mut().doubt_all();
                // Agents beat at the old pace until they hear of a shorter lease period.
                self.fleet.grant_grace(now);
                self.brief_agents();
            }
            Input::SetUtcOffset(offset) => self.cx.utc_offset = offset,
            Input::RunAsDaemon => self.cx.is_daemon = true,
            Input::ForgetOld => self.forget_old_records(),

            Input::Submit(submission) => return self.admit(*submission).map(Reply::Admitted),
            Input::AdmitLate { ticket, listing, unblocks } => {
                self.with_work(|work, env| work.admit_late(*ticket, listing, &unblocks, env))?
            }
            Input::StopRun { run, reason } => self.stop(&run, &RunStop::Given(reason)),
            Input::StopAllRuns { reason } => self.stop_all(&RunStop::Given(reason), STOP_GRACE),
            Input::Cancel(ticket) => {
                let phase = self.standing(&ticket).phase;
                self.with_work(|work, env| work.cancel(&ticket, phase, env))?;
            }
            Input::Retry(ticket) => self.with_work(|work, env| work.retry(&ticket, env))?,
            Input::RetryFrom { ticket, work: theirs } => {
                self.with_work(|work, env| work.retry_from(&ticket, theirs, env))?
            }
            Input::Tell { ticket, remarks } => {
                self.with_work(|work, env| work.tell(&ticket, remarks, env))?
            }
            Input::Answer { ticket, by, text } => {
                self.with_work(|work, env| work.answer(&ticket, &by, &text, env))?
            }
            Input::Allow { ticket, seen } => {
                self.with_work(|work, env| work.allow(&ticket, OPERATOR, seen.as_ref(), env.cx))?
            }
            Input::Approve(ticket) => self.with_work(|work, env| work.approve(&ticket, env.cx))?,
            Input::ApproveStack(ticket) => {
                self.with_work(|work, env| work.approve_stack(&ticket, env.cx))?
            }
            Input::ApproveSeen { pulls, has_grace } => {
                self.with_work(|work, env| work.approve_seen(pulls, has_grace, env.cx))?
            }
            Input::Look(seen) => self.work.record_look(&seen),
            Input::Close { ticket, has_grace } => {
                self.with_work(|work, env| work.close(&ticket, has_grace, env))?
            }
            Input::TakeBack(ticket) => self.with_work(|work, env| work.take_back(&ticket, env))?,

            Input::Connect(hello) => self.reconcile(hello),
            Input::Receive { from, message } => self.route_message(&from, message),
            Input::Disconnect(agent) => self.with_fleet(|fleet, cx| fleet.disconnect(&agent, cx)),
            Input::LogReceived { from, task } => self.fleet.record_log(&from, task, &self.cx),

            Input::Drain(drain) => {
                let leases = self.with_fleet(|fleet, cx| fleet.drain(&drain, cx))?;
                if let Some(grace) = drain.grace
                    && drain.agent.is_none()
                {
                    self.stop_all(&RunStop::Drained, grace);
                }
                return Ok(Reply::Draining(leases));
            }
            Input::Pause(agent) => self.fleet.set_paused(agent.as_ref(), true)?,
            Input::Resume(agent) => {
                self.fleet.set_paused(agent.as_ref(), false)?;
                if agent.is_none() {
                    self.quota.retry_providers(&self.cx);
                    self.quota.limits_mut().forget_usage_limits();
                }
            }
            Input::ResumeAll => {
                for agent in self.fleet.agents().ids() {
                    self.fleet.set_paused(Some(&agent), false)?;
                }
                return self.apply(Input::Resume(None));
            }
            Input::SetParallel(is_on) => self.fleet.set_serial(!is_on),

            Input::Invite { key, role, uses, ttl } => {
                self.fleet.invite(key, role, uses, now + ttl);
                return Ok(Reply::InvitedUntil(now + ttl));
            }
            Input::Enrol(applicant) => {
                return self.fleet.enrol(applicant, now).map(Reply::Enrolled);
            }
            Input::Revoke(name) => self.with_fleet(|fleet, cx| fleet.revoke_member(&name, cx))?,
            Input::BecomeLeader { key, host } => {
                let name = self.fleet.become_leader(key, host, now)?;
                self.work.set_home(&name);
                return Ok(Reply::Leader(name));
            }
            Input::SetWitness(witness) => self.fleet.leadership_mut().set_witness(witness),
            Input::SetAddresses { member, addresses } => {
                self.with_fleet(|fleet, _| fleet.set_addresses(&member, addresses))
            }
            Input::ConfirmTerm(term) => self.fleet.leadership_mut().confirm(term),

            Input::RefreshQuota => self.quota.meters_mut().doubt_all(),
            Input::ClearBreaker(repo) => {
                return Ok(Reply::WasTripped(self.quota.breakers_mut().clear(&repo)));
            }

            Input::AddLesson(lesson) => self.learn.lessons.keep(*lesson)?,
            Input::ForgetLessons(ids) => self.learn.lessons.forget(&ids),
            Input::ResumeAuto { repo, kind } => self.learn.reverts.resume(&repo, kind),

            Input::PauseScanner(is_paused) => self.tracker.scans_mut().set_paused(is_paused),
            Input::RequestScans { trigger, scope } => {
                let last = self.with_tracker(|tracker, env| {
                    tracker.scans_mut().request(trigger, |repo| scope.covers(repo), env)
                });
                return Ok(Reply::ScansAfter(last));
            }
            Input::SetBudget { repo, budget } => self.tracker.scans_mut().set_budget(repo, budget),

            Input::ScanEnded { repo, id, report, result } => {
                self.end_scan(&repo, id, report, result)
            }
            Input::EndingsSeen { repo, pulls, issues } => {
                // A run that has started since may have moved on, and has scans of its own.
                if self.work.runs().active().all(|run| run.repo != repo) {
                    for (id, end) in pulls {
                        self.with_work(|work, env| work.record_pull_end(&id, &repo, end, env));
                    }
                    for id in issues {
                        self.with_work(|work, env| work.record_closed_while_parked(&id, env.cx));
                    }
                }
            }
            Input::EffectEnded { id, result } => {
                self.with_merge(|merge, env| merge.finish_effect(id, result, env))
            }
            Input::FootingClashes { ticket, at } => {
                self.with_work(|work, _| work.record_clash(&ticket, &at))
            }
            Input::PostEnded { ticket, revision, failure } => self
                .with_tracker(|tracker, env| tracker.finish_post(&ticket, revision, failure, env)),
            Input::NotificationEnded { sent, error } => {
                let next = self.tracker.notifications_mut().finish(&sent, error, now);
                return Ok(Reply::NextNotification(next.map(Box::new)));
            }

            Input::OpenAdHocGroup => {
                // Somebody is waiting, so the group's first call goes by a new reading.
                self.quota.limits_mut().forget_rejections();
                self.quota.meters_mut().doubt_all();
                return Ok(Reply::GroupOpened(self.schedule.ad_hoc_mut().open_group(now)));
            }
            Input::RequestAdHocTask { group, request } => {
                return self
                    .schedule
                    .ad_hoc_mut()
                    .request(group, request, now)
                    .map(Reply::TaskQueued);
            }
            Input::CloseAdHocGroup(group) => {
                self.output.messages.extend(self.schedule.ad_hoc_mut().close_group(group))
            }
        }
        Ok(Reply::Done)
    }

    fn admit(&mut self, mut submission: Submission) -> Result<Admission, Refusal> {
        let run = submission.run_id();
        if let Some(admission) = self.work.attach(&run) {
            return Ok(admission);
        }
        self.work.check_not_busy(&submission, self.env().for_work())?;
        let staying = self.work.limit_to_earlier_burn(&mut submission, self.env().for_work());
        schedule::check_providers(&submission, self.env())?;
        let remarks = self.work.remarks_on(&submission);

        let layout = submission.layout.take();
        self.with_work(|work, env| work.dismiss_members(&run, &submission.tickets, &staying, env));
        self.with_work(|work, env| work.admit_run(submission, env));
        self.with_tracker(|tracker, env| tracker.scans_mut().add_projects(env));
        let repo = self.repo_of(&run);
        if let Some(layout) = layout
            && self.tracker.scans_mut().accept_layout(&repo)
        {
            self.work.set_layout(&repo, layout);
        }
        // No scan goes with the build of one issue, and yet its pull request invites commands.
        if matches!(self.work.runs()[&run].spec.source, Source::Issue(_)) {
            self.tracker.scans_mut().begin_listening(&repo, self.cx.now);
        }
        if self.work.runs()[&run].is_burn() {
            self.with_work(|work, _| work.begin_burn(&run, staying));
        }
        self.quota.retry_providers(&self.cx);
        Ok(Admission { run, remarks })
    }

    /// An agent has connected, and both sides agree on which tasks it holds.
    fn reconcile(&mut self, hello: Hello) {
        let name = hello.name.clone();
        let holdings = self.with_fleet(|fleet, cx| fleet.connect(hello, cx));
        // What this step had for the previous connection must not reach the new one.
        self.output.messages.retain(|(to, _)| *to != name);
        self.output.hang_ups.retain(|agent| *agent != name);

        for task in self.fleet.leases().ids_where(|lease| lease.agent == name) {
            self.with_fleet(|fleet, cx| fleet.reconcile(task, &holdings, cx));
        }
        self.fleet.forget_acknowledged(&name, &holdings);
        // The latest attempt at a ticket is offered first.
        let is_active = self.fleet.agents()[&name].mode == Mode::Active;
        for offer in holdings.offers.iter().rev().filter(|_| is_active) {
            if let Some((ticket, run)) = self.work.ticket_for_offer(offer, self.env().for_work()) {
                self.with_fleet(|fleet, cx| fleet.adopt_offer(&name, offer, &ticket, &run, cx));
                self.with_work(|work, env| work.adopt_offer(&ticket, &run, &name, offer, env));
            }
        }
        let programs = self.work.programs_of_interest(&self.cx);
        self.with_fleet(|fleet, cx| fleet.welcome(&name, programs, cx));
    }

    fn route_message(&mut self, from: &AgentName, message: FromAgent) {
        if !self.fleet.hear_from(from, self.cx.now) {
            return;
        }
        match message {
            FromAgent::Heartbeat(machine) => self.fleet.record_heartbeat(from, *machine, &self.cx),
            FromAgent::Progress { task, fence, progress } => {
                self.with_fleet(|fleet, cx| fleet.record_progress(from, task, fence, progress, cx))
            }
            FromAgent::Finished { task, fence, progress, outcome } => {
                self.with_fleet(|fleet, cx| fleet.record_progress(from, task, fence, progress, cx));
                self.with_fleet(|fleet, cx| fleet.record_outcome(from, task, fence, outcome, cx));
            }
            FromAgent::QuotaReported { provider, reading } => self.with_quota(|quota, env| {
                quota.meters_mut().record_reading(from, &provider, reading, env)
            }),
            FromAgent::Probed { provider, reading } => self.with_quota(|quota, env| {
                quota.finish_probe(from, &provider, reading.map_err(ProbeFault::Reported), env)
            }),
            FromAgent::AdHocDone { id, result } => self.end_ad_hoc_task(from, id, result),
        }
    }

    fn end_ad_hoc_task(&mut self, from: &AgentName, id: AdHocId, result: AdHocResult) {
        let replies = result.replies.clone();
        let Some((callee, key)) = self.schedule.ad_hoc_mut().finish(from, id, result) else {
            return;
        };
        for reply in replies {
            self.quota.spending_mut().charge(&callee, reply.usage, None, &self.cx);
            if let Err(miss) = &reply.answer {
                self.quota.record_miss(from, &callee, &key, miss, &self.cx);
            }
        }
    }

    fn end_scan(
        &mut self,
        repo: &RepoId,
        id: ScanId,
        report: ScanReport,
        result: Option<Box<ScanResult>>,
    ) {
        let Some(scan) = self.with_tracker(|tracker, env| tracker.end_scan(repo, id, &report, env))
        else {
            return;
        };
        let result = result.and_then(|result| {
            self.tracker.useful_part(repo, scan, *result, self.env().for_tracker())
        });
        let decisions = match result.map(|result| self.act_on_scan(repo, result)) {
            Some(Ok(decisions)) => decisions,
            Some(Err(deferral)) => vec![ScanDecision::Deferred(&deferral).to_string()],
            None => Vec::new(),
        };
        self.tracker.scans_mut().record(repo, scan, report, decisions, self.cx.now);
    }

    /// Acts on what a scan saw, and returns what that changed, in words.
    pub(crate) fn act_on_scan(
        &mut self,
        repo: &RepoId,
        mut result: ScanResult,
    ) -> Result<Vec<String>, ScanDeferral> {
        if self.fleet.mode().is_draining() {
            return Err(ScanDeferral::Draining);
        }
        if let Some(deferral) =
            self.tracker.reason_to_defer(repo, &result, self.env().for_tracker())
        {
            return Err(deferral);
        }
        let earlier_notes = self.output.notes.len();
        let commands = result.comments.iter().filter(|comment| comment.command.is_some());
        let commanded: Vec<_> = commands.map(|comment| comment.ticket.clone()).collect();
        let spec = result.spec.take();
        let joins_scan_run = spec.is_some();
        if let Some(spec) = spec {
            self.with_work(|work, env| work.feed_scan_run(repo, spec, env));
        }
        let mut being_merged: Vec<_> = result.ended_pulls.keys().cloned().collect();
        being_merged.retain(|id| self.merge.is_being_merged(self.work.tickets().lead_of(id)));
        self.with_tracker(|tracker, env| {
            tracker.read_result(repo, result, joins_scan_run, &being_merged, env)
        });

        let noted = self.output.notes[earlier_notes..]
            .iter()
            .map(|(id, note)| ScanDecision::Noted(id, note));
        let ignored = commanded
            .iter()
            .filter(|id| self.ticket(id).is_none())
            .map(ScanDecision::CommandIgnored);
        Ok(noted.chain(ignored).map(|decision| decision.to_string()).collect())
    }

    fn forget_old_records(&mut self) {
        self.fleet.forget_old_invitations(self.cx.now);
        self.forget_old_learning();
        for run in self.work.old_runs(&self.cx) {
            if !self.merge.outbox().iter().any(|pending| pending.run == run) {
                self.fleet.forget_leases_in(&run);
                self.with_work(|work, env| work.forget_run(&run, env));
            }
        }
        self.quota.spending_mut().retain_projects(|repo| self.work.has_run_in(repo));
        self.with_work(Workload::forget_old_issues);
        for repo in
            self.with_tracker(|tracker, env| tracker.scans_mut().forget_unknown_projects(env))
        {
            self.quota.breakers_mut().clear(&repo);
            self.work.forget_layout(&repo);
        }
        self.with_quota(|quota, env| quota.meters_mut().forget_unused(env));
    }
}
