//! An agent connects, and both sides agree on which tasks it holds.
//!
//! A lease that the agent knows nothing of ends. A task that is no longer the agent's is left out
//! of the welcome, which stops it. An expired task that nobody else was given is adopted, since
//! the tokens are spent already. So is a build that an earlier primary granted and this one missed.

use agb_model::{AgentName, Hello, Offer, RunId, TaskId, TicketId, ToAgent};

use crate::box_check::Weight;
use crate::lease::LeaseState;
use crate::placement::Place;
use crate::ticket::State;
use crate::wait::Wait;
use crate::{Agent, Core, LeaseChange, LeaseKind, Mode};

impl Core {
    pub fn connect(&mut self, hello: Hello) {
        let Hello { name, version, mut tasks, mut offers, .. } = hello;
        offers.retain(|offer| offer.term < self.meta.term);
        // It has had these acknowledged, and reports them again only if it is given them back.
        let kept: Vec<_> =
            offers.iter().map(|it| it.task).filter(|it| !tasks.contains(it)).collect();
        tasks.extend(&kept);
        self.disconnect(&name);
        let known = self.agents.get(&name).cloned().unwrap_or_else(|| Agent::new(name.clone()));
        let last_heard = Some(self.now);
        let strays = tasks.iter().copied().filter(|it| it.0 > self.meta.last_fence).collect();
        let agent = Agent { version, is_online: true, last_heard, strays, ..known };
        self.agents.insert(agent);
        // What this step had for the last connection must not reach the new one.
        self.output.messages.retain(|(to, _)| *to != name);
        self.output.hang_ups.retain(|agent| *agent != name);

        for task in self.leases.ids_where(|lease| lease.agent == name) {
            if !tasks.contains(&task) {
                self.expire_lease(task, &format!("agent {name} came back without the task"));
                self.leases.remove(&task);
            } else if self.leases[&task].tenure == LeaseState::Expired {
                self.adopt_or_revoke(task);
            } else if self.is_live_from_earlier_term(task) {
                self.publish_event(task, LeaseChange::Expired);
                self.renew_lease(task);
            }
        }
        for task in kept {
            if self.lease_of(&name, task).is_some_and(|lease| !lease.is_live()) {
                self.leases.remove(&task);
            }
        }
        // The latest attempt at a ticket comes first.
        offers.iter().rev().for_each(|offer| self.take_offer(&name, offer));

        let leases: Vec<_> = self.live_leases().filter(|it| it.agent == name).cloned().collect();
        let fences = leases.iter().map(|lease| (lease.task, lease.fence)).collect();
        self.send(&name, ToAgent::Welcome { term: self.meta.term, fences });
        self.brief(&name);
        // The last connection may have ended before these arrived.
        for lease in leases {
            let task = lease.task;
            match (lease.tenure, lease.open_permit()) {
                (LeaseState::Revoking { .. }, _) => self.send(&name, ToAgent::Revoke(task)),
                (_, Some(permit)) => {
                    self.send(&name, ToAgent::Permit { task, permit: permit.clone() })
                }
                (_, None) => {}
            }
        }
    }

    fn is_live_from_earlier_term(&self, task: TaskId) -> bool {
        let lease = &self.leases[&task];
        lease.is_live() && lease.fence.term() < self.meta.term
    }

    fn take_offer(&mut self, agent: &AgentName, offer: &Offer) {
        let Some((id, run)) = self.ticket_for(agent, offer) else { return };
        let (task, attempt, fence) = (offer.task, offer.attempt, self.next_fence());
        let weight = Weight { processes: 1, memory: self.settings.guards.job_memory() };
        let place = Place { agent: agent.clone(), weight, is_on_credit: false };
        self.open_lease(task, fence, place, (&id, &run), LeaseKind::Build { attempt, start: None });
        self.tickets.edit(&id, |ticket| {
            (ticket.attempts, ticket.state) = (attempt, State::Building { task });
            (ticket.tracking.builder, ticket.hold.has_built) = (Some((agent.clone(), run)), true);
        });
        self.note(&id, format!("attempt {attempt} is taken over, as {agent} has it"));
    }

    /// An offer is of use if its grant was missed, or if only its agent may have its candidate.
    fn ticket_for(&self, agent: &AgentName, offer: &Offer) -> Option<(TicketId, RunId)> {
        let run = self.runs.get(&offer.run.parse().ok()?).filter(|it| self.is_running(&it.id))?;
        let id = self.tickets.unsettled(&run.id).find(|id| id.to_string() == offer.ticket)?;
        let is_wanted = match &self.tickets[id].state {
            State::Ready | State::Backoff { .. } => offer.attempt > self.tickets[id].attempts,
            State::Candidate { commit } => offer.candidate.as_ref() == Some(commit),
            _ => false,
        };
        let is_free = self.leases.get(&offer.task).is_none()
            && !self.is_leased(id)
            && !self.is_in_flight(id)
            && self.agents[agent].mode == Mode::Active
            && !matches!(self.wait_of_term(run), Some(Wait::Away(_)));
        let digest = Offer::digest(self.clump_of(id).iter().map(|it| &self.tickets.spec(it).brief));
        (is_wanted && is_free && digest == offer.digest).then(|| (id.clone(), run.id.clone()))
    }

    fn adopt_or_revoke(&mut self, task: TaskId) {
        let lease = self.leases[&task].clone();
        let is_adopted = self.is_running(&lease.run)
            && self.agents[&lease.agent].mode == Mode::Active
            && match &lease.kind {
                LeaseKind::Build { attempt, .. } => self.readopt_build(&lease, *attempt),
                LeaseKind::Check { commit } => self.readopt_check(&lease, commit),
            };
        if is_adopted {
            self.renew_lease(task);
            self.note(&lease.ticket, format!("{} is back, and carries on", lease.agent));
        } else if let Some(lease) = self.leases.get_mut(&task) {
            lease.tenure = LeaseState::Revoked;
        }
    }
}
