//! The core's inputs as methods, to keep the stories readable. Each goes through [`Core::apply`].

use std::time::Duration;

use agb_model::settings::Settings;
use agb_model::{
    AdHocId, AgentName, Budget, Commit, FromAgent, Hello, KeyId, MemberRole, RepoId, RunId, TaskId,
    Term, TicketId, TicketSpec, Timestamp, UtcOffset,
};

use crate::{
    AdHocGroupId, AdHocRequest, Admission, Applicant, Core, Drain, EffectId, EffectResult, Input,
    Listing, Member, Notification, PostFailure, Refusal, Reply, ScanId, ScanReport, ScanResult,
    Scope, Submission, Trigger, Uses,
};

pub(crate) trait Inputs {
    fn put(&mut self, input: Input) -> Result<Reply, Refusal>;

    /// Applies an input that may be refused, and has no other answer.
    fn attempt(&mut self, input: Input) -> Result<(), Refusal> {
        self.put(input).map(drop)
    }

    /// Applies an input that is never refused, and has no answer.
    fn tell(&mut self, input: Input) {
        self.attempt(input).unwrap();
    }

    fn ask<T: TryFrom<Reply, Error = Reply>>(&mut self, input: Input) -> Result<T, Refusal> {
        self.put(input).map(|reply| reply.try_into().unwrap())
    }

    fn configure(&mut self, settings: Settings) {
        self.tell(Input::Configure(Box::new(settings)));
    }

    fn set_utc_offset(&mut self, offset: UtcOffset) {
        self.tell(Input::SetUtcOffset(offset));
    }

    fn run_as_daemon(&mut self) {
        self.tell(Input::RunAsDaemon);
    }

    fn forget_old(&mut self) {
        self.tell(Input::ForgetOld);
    }

    fn submit(&mut self, submission: Submission) -> Result<Admission, Refusal> {
        self.ask(Input::Submit(Box::new(submission)))
    }

    fn admit_late(
        &mut self,
        ticket: TicketSpec,
        listing: Listing,
        unblocks: &TicketId,
    ) -> Result<(), Refusal> {
        self.attempt(Input::AdmitLate {
            ticket: Box::new(ticket),
            listing,
            unblocks: unblocks.clone(),
        })
    }

    fn stop_run(&mut self, run: &RunId, reason: &str) {
        self.tell(Input::StopRun { run: run.clone(), reason: reason.to_owned() });
    }

    fn cancel_ticket(&mut self, ticket: &TicketId) -> Result<(), Refusal> {
        self.attempt(Input::Cancel(ticket.clone()))
    }

    fn retry(&mut self, ticket: &TicketId) -> Result<(), Refusal> {
        self.attempt(Input::Retry(ticket.clone()))
    }

    fn answer(&mut self, ticket: &TicketId, by: &str, text: &str) -> Result<(), Refusal> {
        self.attempt(Input::Answer {
            ticket: ticket.clone(),
            by: by.to_owned(),
            text: text.to_owned(),
        })
    }

    fn allow(&mut self, ticket: &TicketId, seen: Option<Commit>) -> Result<(), Refusal> {
        self.attempt(Input::Allow { ticket: ticket.clone(), seen })
    }

    fn approve(&mut self, ticket: &TicketId) -> Result<(), Refusal> {
        self.attempt(Input::Approve(ticket.clone()))
    }

    fn approve_at(
        &mut self,
        ticket: &TicketId,
        head: &Commit,
        fork_point: Option<&Commit>,
    ) -> Result<(), Refusal> {
        let (ticket, head, fork_point) = (ticket.clone(), head.clone(), fork_point.cloned());
        let pulls = vec![crate::SeenPull { ticket, head, fork_point }];
        self.attempt(Input::ApproveSeen { pulls, has_grace: false })
    }

    fn connect(&mut self, hello: Hello) {
        self.tell(Input::Connect(hello));
    }

    fn receive(&mut self, from: &AgentName, message: FromAgent) {
        self.tell(Input::Receive { from: from.clone(), message });
    }

    fn disconnect(&mut self, agent: &AgentName) {
        self.tell(Input::Disconnect(agent.clone()));
    }

    fn hear_of(&mut self, from: &AgentName, task: TaskId) {
        self.tell(Input::LogReceived { from: from.clone(), task });
    }

    fn drain(&mut self, drain: &Drain) -> Result<usize, Refusal> {
        self.ask(Input::Drain(drain.clone()))
    }

    fn pause(&mut self, agent: Option<&AgentName>) -> Result<(), Refusal> {
        self.attempt(Input::Pause(agent.cloned()))
    }

    fn resume(&mut self, agent: Option<&AgentName>) -> Result<(), Refusal> {
        self.attempt(Input::Resume(agent.cloned()))
    }

    fn set_parallel(&mut self, is_on: bool) {
        self.tell(Input::SetParallel(is_on));
    }

    fn invite(&mut self, key: KeyId, role: MemberRole, uses: Uses, ttl: Duration) -> Timestamp {
        self.ask(Input::Invite { key, role, uses, ttl }).unwrap()
    }

    fn enrol(&mut self, applicant: Applicant) -> Result<Member, Refusal> {
        self.ask(Input::Enrol(applicant))
    }

    fn revoke(&mut self, name: &AgentName) -> Result<(), Refusal> {
        self.attempt(Input::Revoke(name.clone()))
    }

    fn become_leader(&mut self, key: KeyId, host: AgentName) -> Result<AgentName, Refusal> {
        self.ask(Input::BecomeLeader { key, host })
    }

    fn confirm_term(&mut self, term: Term) {
        self.tell(Input::ConfirmTerm(term));
    }

    fn clear_breaker(&mut self, repo: &RepoId) -> bool {
        self.ask(Input::ClearBreaker(repo.clone())).unwrap()
    }

    fn pause_scanner(&mut self, is_paused: bool) {
        self.tell(Input::PauseScanner(is_paused));
    }

    fn request_scans(&mut self, trigger: Trigger) -> ScanId {
        self.ask(Input::RequestScans { trigger, scope: Scope::All }).unwrap()
    }

    fn set_budget(&mut self, repo: &RepoId, budget: Option<Budget>) {
        self.tell(Input::SetBudget { repo: repo.clone(), budget });
    }

    fn finish_scan(
        &mut self,
        repo: &RepoId,
        id: ScanId,
        report: ScanReport,
        result: Option<ScanResult>,
    ) {
        self.tell(Input::ScanEnded {
            repo: repo.clone(),
            id,
            report,
            result: result.map(Box::new),
        });
    }

    fn finish_effect(&mut self, id: EffectId, result: Option<EffectResult>) {
        self.tell(Input::EffectEnded { id, result });
    }

    fn finish_post(&mut self, ticket: &TicketId, revision: u32, failure: Option<PostFailure>) {
        self.tell(Input::PostEnded { ticket: ticket.clone(), revision, failure });
    }

    fn finish_notification(
        &mut self,
        sent: &Notification,
        error: Option<String>,
    ) -> Option<Notification> {
        let next: Option<Box<_>> =
            self.ask(Input::NotificationEnded { sent: Box::new(sent.clone()), error }).unwrap();
        next.map(|next| *next)
    }

    fn open_ad_hoc_group(&mut self) -> AdHocGroupId {
        self.ask(Input::OpenAdHocGroup).unwrap()
    }

    fn request_ad_hoc_task(
        &mut self,
        group: AdHocGroupId,
        request: AdHocRequest,
    ) -> Result<AdHocId, Refusal> {
        self.ask(Input::RequestAdHocTask { group, request })
    }

    fn close_ad_hoc_group(&mut self, group: AdHocGroupId) {
        self.tell(Input::CloseAdHocGroup(group));
    }
}

impl Inputs for Core {
    fn put(&mut self, input: Input) -> Result<Reply, Refusal> {
        self.apply(input)
    }
}
