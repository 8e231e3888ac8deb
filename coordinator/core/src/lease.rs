//! Leases: an agent's right to do one task, proved by a fence.
//!
//! Only a live lease under its current fence can change a ticket. A lease that has ended lingers
//! until its agent lets go of the task, so that the cost and the work can still be handed in.

use std::time::Duration;

use agb_model::{
    AgentName, Cause, Commit, Failure, Fence, Outcome, Permit, Progress, RunId, RunSpec, Stage,
    Task, TaskId, TicketId, Timestamp, ToAgent, Work,
};
use serde::{Deserialize, Serialize};

use crate::Core;
use crate::box_check::Weight;
use crate::placement::Place;
use crate::quota::Draw;
use crate::record::Record;
use crate::run::STOP_GRACE;
use crate::table::{Row, Wrap};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lease {
    pub task: TaskId,
    pub fence: Fence,
    pub agent: AgentName,
    pub ticket: TicketId,
    pub run: RunId,
    #[serde(rename = "duty")]
    pub kind: LeaseKind,
    pub granted_at: Timestamp,
    /// Whether it is in one of its agent's credit slots.
    pub is_on_credit: bool,
    pub(crate) weight: Weight,
    pub(crate) tenure: LeaseState,
    pub(crate) progress: Progress,
    /// The latest permit that was issued under it.
    pub(crate) permit: Option<Permit>,
    /// The quota that this permit draws on.
    pub(crate) draw: Option<Draw>,
    /// When its task last gave a sign of getting on.
    #[serde(skip)]
    pub(crate) heard_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeaseKind {
    Build { attempt: u32, start: Option<Commit> },
    Check { commit: Commit },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LeaseState {
    Held,
    /// The agent was told to stop, and has until then to hand in its work.
    Revoking {
        deadline: Timestamp,
    },
    /// The agent fell silent. If it returns in time, it gets the task back.
    Expired,
    /// Over for good.
    Revoked,
}

/// One entry of the lease stream.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LeaseEvent {
    pub seq: u64,
    pub at: Timestamp,
    pub change: LeaseChange,
    pub ticket: TicketId,
    pub run: RunId,
    pub agent: AgentName,
    pub fence: Fence,
    #[serde(rename = "duty")]
    pub kind: LeaseKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeaseChange {
    Granted,
    Released,
    Expired,
    Revoked,
}

impl Lease {
    /// Whether it takes up a slot.
    pub fn is_live(&self) -> bool {
        matches!(self.tenure, LeaseState::Held | LeaseState::Revoking { .. })
    }

    pub(crate) fn is_build(&self) -> bool {
        matches!(self.kind, LeaseKind::Build { .. })
    }
}

impl Row for Lease {
    type Id = TaskId;
    const KIND: &'static str = "lease";
    const RECORD: Wrap<Self> = Record::Lease;

    fn id(&self) -> TaskId {
        self.task
    }
}

impl Core {
    pub fn live_leases(&self) -> impl Iterator<Item = &Lease> {
        self.leases.iter().filter(|lease| lease.is_live())
    }

    /// The lease, live or lingering, under which `agent` was given `task`.
    pub fn lease_of(&self, agent: &AgentName, task: TaskId) -> Option<&Lease> {
        self.leases.get(&task).filter(|lease| lease.agent == *agent)
    }

    /// The position of the latest entry in the lease stream.
    pub fn last_event(&self) -> u64 {
        self.meta.last_event
    }

    /// Whether an agent is working on the ticket, or has yet to stop.
    pub(crate) fn is_leased(&self, ticket: &TicketId) -> bool {
        self.live_leases_of(ticket).next().is_some()
    }

    pub fn live_leases_of(&self, ticket: &TicketId) -> impl Iterator<Item = &Lease> + use<'_> {
        self.leases.of_ticket(ticket).filter(|lease| lease.is_live())
    }

    pub(crate) fn grant(
        &mut self,
        Place { agent, weight, is_on_credit }: Place,
        ticket: &TicketId,
        run: &RunId,
        work: Work,
    ) -> TaskId {
        let mut fence = self.next_fence();
        while self.agents[&agent].strays.contains(&TaskId(fence.0)) {
            fence = self.next_fence();
        }
        let id = TaskId(fence.0);
        let is_planning = matches!(&work, Work::Build(build) if build.needs_design);
        let stage = if is_planning { Stage::Planning } else { Stage::Building };
        let kind = match &work {
            Work::Build(build) => {
                LeaseKind::Build { attempt: build.attempt, start: build.start.clone() }
            }
            Work::Check(check) => LeaseKind::Check { commit: check.commit.clone() },
        };
        self.open_lease(
            id,
            fence,
            Place { agent: agent.clone(), weight, is_on_credit },
            (ticket, run),
            kind,
        );
        if let Some(lease) = self.leases.get_mut(&id) {
            lease.progress.stage = stage;
        }

        let run = &self.runs[run];
        let RunSpec { set_up, gates, mut check_policy, .. } = run.spec.clone();
        // What the owner opens or closes holds from the next task on, and not only for the next run.
        if let Some(project) = self.settings.project(&run.repo) {
            check_policy = project.with_access(check_policy);
        }
        let (repo, slug) = (run.repo.clone(), ticket.slug());
        let (run, ticket) = (run.id.to_string(), ticket.to_string());
        let task =
            Box::new(Task { id, repo, slug, run, ticket, set_up, gates, check_policy, work });
        self.send(&agent, ToAgent::Grant { fence, task });
        id
    }

    pub(crate) fn open_lease(
        &mut self,
        task: TaskId,
        fence: Fence,
        Place { agent, weight, is_on_credit }: Place,
        (ticket, run): (&TicketId, &RunId),
        kind: LeaseKind,
    ) {
        self.leases.insert(Lease {
            task,
            fence,
            agent,
            ticket: ticket.clone(),
            run: run.clone(),
            kind,
            granted_at: self.now,
            is_on_credit,
            weight,
            tenure: LeaseState::Held,
            progress: Progress::default(),
            permit: None,
            draw: None,
            heard_at: self.now,
        });
        self.publish_event(task, LeaseChange::Granted);
    }

    /// Gives a lease back to its agent, under a new fence.
    pub(crate) fn renew_lease(&mut self, task: TaskId) {
        let fence = self.next_fence();
        if let Some(lease) = self.leases.get_mut(&task) {
            lease.fence = fence;
            if lease.tenure == LeaseState::Expired {
                lease.tenure = LeaseState::Held;
            }
        }
        self.publish_event(task, LeaseChange::Granted);
    }

    pub(crate) fn take_progress(
        &mut self,
        from: &AgentName,
        task: TaskId,
        fence: Fence,
        progress: Progress,
    ) {
        let Some(lease) = self.lease_of(from, task) else { return };
        if progress.revision <= lease.progress.revision {
            return;
        }
        let has_authority = lease.is_live() && lease.fence == fence;
        // What it may not decide now is left unread, to be sent again after reconciling.
        if !has_authority && lease.tenure != LeaseState::Revoked {
            return;
        }
        let lease = lease.clone();
        self.count_call(&lease, &progress);
        if has_authority {
            self.note_refused_hosts(&lease, &progress);
            self.follow_build(&lease, &progress);
        }
        if let Some(lease) = self.leases.get_mut(&task) {
            (lease.progress, lease.heard_at) = (progress, self.now);
        }
    }

    pub(crate) fn take_outcome(
        &mut self,
        from: &AgentName,
        task: TaskId,
        fence: Fence,
        outcome: Outcome,
    ) {
        if let Some(lease) = self.lease_of(from, task).cloned() {
            let change = match lease.tenure {
                LeaseState::Revoked => None,
                LeaseState::Held if lease.fence == fence => Some(LeaseChange::Released),
                LeaseState::Revoking { .. } if lease.fence == fence => Some(LeaseChange::Revoked),
                // From a connection that is over. Unacknowledged, it comes again on the next.
                _ => return,
            };
            if let Some(commit) = outcome.commit() {
                self.tickets.edit(&lease.ticket, |ticket| ticket.last_work = Some(commit.clone()));
            }
            if let Some(change) = change {
                self.publish_event(task, change);
            }
            self.leases.remove(&task);
            if change.is_some() {
                self.settle(&lease, outcome);
            }
        }
        self.send(from, ToAgent::Acknowledge(task));
    }

    /// Tells the agents of the matching leases to stop, and ends those leases within `grace`.
    pub(crate) fn revoke_leases(&mut self, matches: impl Fn(&Lease) -> bool, grace: Duration) {
        self.revoke_tasks(self.leases.ids_where(matches), grace);
    }

    pub(crate) fn revoke_leases_of(&mut self, ticket: &TicketId) {
        self.revoke_tasks(self.leases.of_ticket(ticket).map(Lease::id).collect(), STOP_GRACE);
    }

    fn revoke_tasks(&mut self, tasks: Vec<TaskId>, grace: Duration) {
        let deadline = self.now + grace;
        for task in tasks {
            let Some(lease) = self.leases.get_mut(&task) else { continue };
            match &mut lease.tenure {
                LeaseState::Held => {
                    lease.tenure = LeaseState::Revoking { deadline };
                    let agent = lease.agent.clone();
                    self.send(&agent, ToAgent::Revoke(task));
                }
                LeaseState::Revoking { deadline: earlier } => *earlier = deadline.min(*earlier),
                LeaseState::Expired | LeaseState::Revoked => lease.tenure = LeaseState::Revoked,
            }
        }
    }

    pub(crate) fn end_overdue_revocations(&mut self) {
        let is_overdue = |lease: &Lease| matches!(lease.tenure, LeaseState::Revoking { deadline } if deadline <= self.now);
        for task in self.leases.ids_where(is_overdue) {
            self.expire_lease(task, "its agent did not answer");
        }
    }

    /// Ends a live lease without a word from its agent.
    pub(crate) fn expire_lease(&mut self, task: TaskId, why: &str) {
        let Some(lease) = self.leases.get_mut(&task).filter(|lease| lease.is_live()) else {
            return;
        };
        let as_it_was = lease.clone();
        let (tenure, change) = match lease.tenure {
            LeaseState::Held => (LeaseState::Expired, LeaseChange::Expired),
            _ => (LeaseState::Revoked, LeaseChange::Revoked),
        };
        lease.tenure = tenure;
        self.publish_event(task, change);
        let failure = Failure::new(Cause::LeaseLost, why);
        self.settle(&as_it_was, Outcome::Failed { failure, rescued: None });
    }

    /// Acts on the outcome of a lease that has just ended.
    fn settle(&mut self, lease: &Lease, mut outcome: Outcome) {
        if let Outcome::Failed { failure, .. } = &mut outcome {
            let was_cut_short = matches!(failure.cause, Cause::LeaseLost | Cause::Revoked);
            if was_cut_short && lease.tenure != LeaseState::Held {
                *failure = Failure::new(Cause::Revoked, "stopped");
            } else if was_cut_short {
                // Nobody asked for it, so it counts towards the limit on lost leases.
                failure.cause = Cause::LeaseLost;
            }
        }
        match &outcome {
            Outcome::Failed { failure, .. } if failure.cause == Cause::Machine => {
                self.track_trouble(&lease.agent, Some(&failure.summary));
            }
            _ => self.track_trouble(&lease.agent, None),
        }
        // The primary that granted it may have published it, too.
        if lease.task.term() < self.meta.term && lease.is_build() {
            self.await_scan(&lease.ticket, &self.runs[&lease.run].repo.clone());
        }
        match lease.kind {
            LeaseKind::Build { .. } => self.settle_build(lease, outcome),
            LeaseKind::Check { .. } => self.settle_check(lease, outcome),
        }
    }

    pub(crate) fn next_fence(&mut self) -> Fence {
        self.meta.last_fence = self.meta.term.next_after(self.meta.last_fence);
        Fence(self.meta.last_fence)
    }

    pub(crate) fn publish_event(&mut self, task: TaskId, change: LeaseChange) {
        self.meta.last_event = self.meta.term.next_after(self.meta.last_event);
        let Lease { ticket, run, agent, fence, kind, .. } = self.leases[&task].clone();
        let (seq, at) = (self.meta.last_event, self.now);
        self.output.events.push(LeaseEvent { seq, at, change, ticket, run, agent, fence, kind });
    }
}
