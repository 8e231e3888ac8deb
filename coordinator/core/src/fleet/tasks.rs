//! A lease's life: it is granted, it reports, and it is released, revoked or expires.

use std::time::Duration;

use agb_model::{
    AgentName, Callee, Cause, CheckPolicy, Failure, Fence, Gates, Offer, Outcome, Permit, Progress,
    RepoId, RunId, SetUpStep, Stage, Task, TaskId, TicketId, ToAgent, Work,
};

use super::{
    EndedCall, Event, Fleet, Lease, LeaseChange, LeaseEvent, LeaseKind, LeaseState, Place, Weight,
};
use crate::accounts::QuotaKey;
use crate::context::Context;
use crate::explain::LeaseLoss;
use crate::mutant::Mutant;

/// How long an agent has to stop a task and hand in its work.
pub(crate) const STOP_GRACE: Duration = Duration::from_secs(5);

/// A task that is about to be given to an agent.
pub(crate) struct Grant {
    pub(crate) ticket: TicketId,
    pub(crate) run: RunId,
    pub(crate) repo: RepoId,
    pub(crate) set_up: Vec<SetUpStep>,
    pub(crate) gates: Gates,
    pub(crate) check_policy: CheckPolicy,
    pub(crate) work: Work,
}

impl Fleet {
    pub(crate) fn grant(&mut self, grant: Grant, place: Place, cx: &Context) -> TaskId {
        let Grant { ticket, run, repo, set_up, gates, check_policy, work } = grant;
        let agent = place.agent.clone();
        let mut fence = self.next_fence();
        while self.agents[&agent].stray_tasks.contains(&TaskId(fence.0)) {
            fence = self.next_fence();
        }
        let id = TaskId(fence.0);
        let kind = match &work {
            Work::Build(build) => {
                LeaseKind::Build { attempt: build.attempt, start: build.start.clone() }
            }
            Work::Check(check) => LeaseKind::Check { commit: check.commit.clone() },
        };
        let is_planning = matches!(&work, Work::Build(build) if build.needs_design);
        let task = Task {
            id,
            repo,
            slug: ticket.slug(),
            run: run.to_string(),
            ticket: ticket.to_string(),
            set_up,
            gates,
            check_policy,
            work,
        };

        let mut lease = new_lease(id, fence, place, (ticket, run), kind, cx);
        lease.progress.stage = if is_planning { Stage::Planning } else { Stage::Building };
        self.leases.insert(lease);
        self.announce(id, LeaseChange::Granted, cx);
        self.send(&agent, ToAgent::Grant { fence, task: Box::new(task) });
        id
    }

    /// Opens a lease for a build that an earlier primary granted, and that its agent still has.
    pub(crate) fn adopt_offer(
        &mut self,
        agent: &AgentName,
        offer: &Offer,
        ticket: &TicketId,
        run: &RunId,
        cx: &Context,
    ) {
        let weight = Weight { processes: 1, memory: cx.settings.guards.job_memory() };
        let place = Place { agent: agent.clone(), weight, is_on_credit: false };
        let kind = LeaseKind::Build { attempt: offer.attempt, start: None };
        let fence = self.next_fence();
        self.leases.insert(new_lease(
            offer.task,
            fence,
            place,
            (ticket.clone(), run.clone()),
            kind,
            cx,
        ));
        self.announce(offer.task, LeaseChange::Granted, cx);
    }

    /// Gives a lease back to its agent, under a new fence.
    pub(crate) fn renew_lease(&mut self, task: TaskId, cx: &Context) {
        let fence = self.next_fence();
        if let Some(lease) = self.leases.get_mut(&task) {
            lease.fence = fence;
            if lease.state == LeaseState::Expired {
                lease.state = LeaseState::Held;
            }
        }
        self.announce(task, LeaseChange::Granted, cx);
    }

    /// Lets a build make its next call. `quota_key` is `None` for a call on credit.
    pub(crate) fn issue_permit(
        &mut self,
        task: TaskId,
        callee: Callee,
        quota_key: Option<QuotaKey>,
    ) {
        let Some(lease) = self.leases.get_mut(&task) else { return };
        let permit = Permit {
            call: lease.progress.calls_ended + 1,
            callee,
            is_on_credit: quota_key.is_none(),
        };
        lease.permit = Some(permit.clone());
        lease.quota_key = quota_key;
        let agent = lease.agent.clone();
        self.send(&agent, ToAgent::Permit { task, permit });
    }

    /// An agent has sent more of a task's log.
    pub(crate) fn record_log(&mut self, from: &AgentName, task: TaskId, cx: &Context) {
        if let Some(lease) = self.leases.get_volatile(&task).filter(|lease| lease.agent == *from) {
            lease.heard_at = cx.now;
        }
    }

    pub(crate) fn record_progress(
        &mut self,
        from: &AgentName,
        task: TaskId,
        fence: Fence,
        progress: Progress,
        cx: &Context,
    ) {
        let Some(lease) = self.leases.of_agent(from, task) else { return };
        if progress.revision <= lease.progress.revision {
            return;
        }
        let is_current = lease.fence == fence || Mutant::ReportFenceIgnored.is_active();
        let has_authority = lease.is_live() && is_current;
        // A report that may yet count is left unread. The agent sends it again after reconciling.
        if !has_authority && lease.state != LeaseState::Revoked {
            return;
        }
        if let Some(call) = ended_call(lease, &progress) {
            self.events.push(Event::CallEnded(Box::new(call)));
        }
        if has_authority {
            self.events.push(Event::Progressed {
                before: Box::new(lease.clone()),
                progress: Box::new(progress.clone()),
            });
        }
        if let Some(lease) = self.leases.get_mut(&task) {
            lease.progress = progress;
            lease.heard_at = cx.now;
        }
    }

    pub(crate) fn record_outcome(
        &mut self,
        from: &AgentName,
        task: TaskId,
        fence: Fence,
        outcome: Outcome,
        cx: &Context,
    ) {
        if let Some(lease) = self.leases.of_agent(from, task) {
            let is_current = lease.fence == fence || Mutant::ResultFenceIgnored.is_active();
            let change = match lease.state {
                LeaseState::Revoked => None,
                LeaseState::Held if is_current => Some(LeaseChange::Released),
                LeaseState::Revoking { .. } if is_current => Some(LeaseChange::Revoked),
                // This came over a connection that is over. It is not acknowledged, so the agent
                // sends it again on the next one.
                _ => return,
            };
            if let Some(commit) = outcome.commit() {
                self.events.push(Event::WorkHandedIn {
                    ticket: lease.ticket.clone(),
                    commit: commit.clone(),
                });
            }
            if let Some(change) = change {
                self.announce(task, change, cx);
            }
            if let Some(lease) = self.leases.remove(&task)
                && change.is_some()
            {
                self.report_end(lease, outcome, cx);
            }
        }
        self.send(from, ToAgent::Acknowledge(task));
    }

    /// Tells the agents of the matching leases to stop, and ends those leases within `grace`.
    pub(crate) fn revoke_leases(
        &mut self,
        matches: impl Fn(&Lease) -> bool,
        grace: Duration,
        cx: &Context,
    ) {
        for task in self.leases.ids_where(matches) {
            self.revoke_lease(task, grace, cx);
        }
    }

    /// Revokes a ticket's leases. Expired ones are among them, so that none is adopted later.
    pub(crate) fn revoke_leases_of(&mut self, ticket: &TicketId, cx: &Context) {
        let tasks: Vec<_> = self.leases.of_ticket(ticket).map(|lease| lease.task).collect();
        for task in tasks {
            self.revoke_lease(task, STOP_GRACE, cx);
        }
    }

    pub(crate) fn revoke_lease(&mut self, task: TaskId, grace: Duration, cx: &Context) {
        let deadline = cx.now + grace;
        let Some(lease) = self.leases.get_mut(&task) else { return };
        match &mut lease.state {
            LeaseState::Held => {
                lease.state = LeaseState::Revoking { deadline };
                let agent = lease.agent.clone();
                self.send(&agent, ToAgent::Revoke(task));
            }
            LeaseState::Revoking { deadline: earlier } => *earlier = deadline.min(*earlier),
            LeaseState::Expired | LeaseState::Revoked => lease.state = LeaseState::Revoked,
        }
    }

    pub(crate) fn end_overdue_revocations(&mut self, cx: &Context) {
        let is_overdue = |lease: &Lease| matches!(lease.state, LeaseState::Revoking { deadline } if deadline <= cx.now);
        for task in self.leases.ids_where(is_overdue) {
            self.expire_lease(task, &LeaseLoss::Overdue, cx);
        }
    }

    /// Ends a live lease without a word from its agent.
    pub(crate) fn expire_lease(&mut self, task: TaskId, why: &LeaseLoss, cx: &Context) {
        let Some(lease) = self.leases.get_mut(&task).filter(|lease| lease.is_live()) else {
            return;
        };
        let before = lease.clone();
        let change = if lease.state == LeaseState::Held {
            lease.state = LeaseState::Expired;
            LeaseChange::Expired
        } else {
            lease.state = LeaseState::Revoked;
            LeaseChange::Revoked
        };
        self.announce(task, change, cx);
        let failure = Failure::new(Cause::LeaseLost, why.to_string());
        self.report_end(before, Outcome::Failed { failure, rescued: None }, cx);
    }

    /// Drops the lingering leases of a run that is being forgotten.
    pub(crate) fn forget_leases_in(&mut self, run: &RunId) {
        for task in self.leases.ids_where(|lease| lease.run == *run) {
            self.leases.remove(&task);
        }
    }

    /// Adds an entry to the lease stream.
    pub(super) fn announce(&mut self, task: TaskId, change: LeaseChange, cx: &Context) {
        let seq = self.leases.next_event(self.leadership.term());
        let lease = &self.leases[&task];
        self.events.push(Event::LeaseChanged(LeaseEvent {
            seq,
            at: cx.now,
            change,
            ticket: lease.ticket.clone(),
            run: lease.run.clone(),
            agent: lease.agent.clone(),
            fence: lease.fence,
            kind: lease.kind.clone(),
        }));
    }

    /// `lease` is as it was just before it ended.
    fn report_end(&mut self, lease: Lease, mut outcome: Outcome, cx: &Context) {
        let mut machine_fault = None;
        if let Outcome::Failed { failure, .. } = &mut outcome {
            match failure.cause {
                Cause::LeaseLost | Cause::Revoked if lease.state != LeaseState::Held => {
                    *failure = Failure::new(Cause::Revoked, LeaseLoss::Stopped.to_string())
                }
                // Nobody asked for this stop, so it counts towards the limit on lost leases.
                Cause::Revoked => failure.cause = Cause::LeaseLost,
                Cause::Machine => machine_fault = Some(failure.summary.as_str()),
                _ => {}
            }
        }
        if let Some(agent) = self.agents.get_volatile(&lease.agent) {
            agent.record_fault(machine_fault, cx.now);
        }
        self.events.push(Event::LeaseEnded { lease: Box::new(lease), outcome });
    }

    fn next_fence(&mut self) -> Fence {
        self.leases.next_fence(self.leadership.term())
    }
}

fn new_lease(
    task: TaskId,
    fence: Fence,
    place: Place,
    (ticket, run): (TicketId, RunId),
    kind: LeaseKind,
    cx: &Context,
) -> Lease {
    Lease {
        task,
        fence,
        agent: place.agent,
        ticket,
        run,
        kind,
        granted_at: cx.now,
        is_on_credit: place.is_on_credit,
        weight: place.weight,
        state: LeaseState::Held,
        progress: Progress::default(),
        permit: None,
        quota_key: None,
        heard_at: cx.now,
    }
}

/// The call that `progress` adds to the lease's last report. Each call needs a permit, and the next
/// permit is issued only after this report, so there is one at most.
fn ended_call(lease: &Lease, progress: &Progress) -> Option<EndedCall> {
    let has_ended = progress.calls_ended > lease.progress.calls_ended;
    let permit = lease.permit.as_ref().filter(|_| has_ended)?;
    Some(EndedCall {
        agent: lease.agent.clone(),
        ticket: lease.ticket.clone(),
        run: lease.run.clone(),
        role: lease.progress.stage.role(),
        permit: permit.clone(),
        quota_key: lease.quota_key.clone(),
        usage: progress.usage.since(lease.progress.usage),
        miss: progress.miss.clone(),
    })
}
