//! Agents come and go. When one connects, both sides agree on which tasks it holds.
//!
//! A lease that the agent knows nothing of ends. A task that is no longer the agent's is left out
//! of the welcome, which stops it. An expired task that nobody else was given is adopted, since
//! the tokens are spent already. So is a build that an earlier primary granted and this one missed.

use std::collections::BTreeSet;
use std::time::Duration;

use agb_model::{AgentName, Briefing, Hello, Machine, Offer, TaskId, Timestamp, ToAgent};

use super::agent::Departure;
use super::{Agent, Event, Fleet, LeaseChange, LeaseState, Member};
use crate::context::Context;
use crate::explain::{LeaseLoss, Refusal};

/// How many lease periods a transient member may be away without a word.
const MAX_ABSENCE: u32 = 20;

/// What an agent that has just connected says that it holds.
pub(crate) struct Holdings {
    tasks: Vec<TaskId>,
    /// Those of `tasks` whose results were acknowledged already. The agent reports such a task
    /// again only if it is given it back.
    acknowledged: Vec<TaskId>,
    /// Its builds from earlier terms, oldest first.
    pub(crate) offers: Vec<Offer>,
}

impl Fleet {
    /// Puts an agent online. Each of its leases is then to be reconciled, before it is welcomed.
    pub(crate) fn connect(&mut self, hello: Hello, cx: &Context) -> Holdings {
        let Hello { name, version, tasks, mut offers, .. } = hello;
        offers.retain(|offer| offer.term < self.leadership.term());
        let acknowledged: Vec<_> =
            offers.iter().map(|offer| offer.task).filter(|task| !tasks.contains(task)).collect();
        let tasks: Vec<_> = tasks.into_iter().chain(acknowledged.iter().copied()).collect();

        self.disconnect(&name, cx);
        let mut agent = self.agents.get(&name).cloned().unwrap_or_else(|| Agent::new(name));
        agent.version = version;
        agent.is_online = true;
        agent.last_seen = None;
        agent.last_heard = Some(cx.now);
        agent.stray_tasks =
            tasks.iter().copied().filter(|task| task.0 > self.leases.last_fence()).collect();
        self.agents.insert(agent);
        Holdings { tasks, acknowledged, offers }
    }

    /// Compares one lease with what its agent, which has just connected, says that it holds.
    pub(crate) fn reconcile(&mut self, task: TaskId, holdings: &Holdings, cx: &Context) {
        let lease = &self.leases[&task];
        if !holdings.tasks.contains(&task) {
            self.expire_lease(task, &LeaseLoss::CameBackWithout(lease.agent.clone()), cx);
            self.leases.remove(&task);
        } else if lease.state == LeaseState::Expired {
            self.events.push(Event::ExpiredLeaseReturned(Box::new(lease.clone())));
        } else if lease.is_live() && lease.fence.term() < self.leadership.term() {
            self.announce(task, LeaseChange::Expired, cx);
            self.renew_lease(task, cx);
        }
    }

    /// Forgets the ended leases whose results the agent will not send again.
    pub(crate) fn forget_acknowledged(&mut self, name: &AgentName, holdings: &Holdings) {
        for task in &holdings.acknowledged {
            if self.leases.of_agent(name, *task).is_some_and(|lease| !lease.is_live()) {
                self.leases.remove(task);
            }
        }
    }

    /// Tells an agent which tasks it keeps, and repeats what its last connection may have lost.
    pub(crate) fn welcome(&mut self, name: &AgentName, programs: BTreeSet<String>, cx: &Context) {
        let leases: Vec<_> =
            self.leases.live().filter(|lease| lease.agent == *name).cloned().collect();
        let fences = leases.iter().map(|lease| (lease.task, lease.fence)).collect();
        self.send(name, ToAgent::Welcome { term: self.leadership.term(), fences });
        self.brief(name, programs, cx);
        for lease in leases {
            let task = lease.task;
            if let LeaseState::Revoking { .. } = lease.state {
                self.send(name, ToAgent::Revoke(task));
            } else if let Some(permit) = lease.open_permit() {
                self.send(name, ToAgent::Permit { task, permit: permit.clone() });
            }
        }
    }

    /// Tells every online agent the settings that it needs, and which `programs` to look for.
    pub(crate) fn brief_all(&mut self, programs: &BTreeSet<String>, cx: &Context) {
        for name in self.agents.ids_where(|agent| agent.is_online) {
            self.brief(&name, programs.clone(), cx);
        }
    }

    /// Whether the agents have been told to stay awake.
    pub(crate) fn expects_work(&self) -> bool {
        self.expects_work
    }

    /// Changes what the next briefings say of that.
    pub(crate) fn set_expects_work(&mut self, expects_work: bool) {
        self.expects_work = expects_work;
    }

    fn brief(&mut self, name: &AgentName, programs: BTreeSet<String>, cx: &Context) {
        let briefing = Briefing {
            lease_ttl: cx.settings.coordinator.lease_ttl(),
            programs,
            guards: cx.settings.guards,
            confinement: cx.settings.agent.confinement(),
            secret_vars: cx.settings.secret_vars(),
            coordinators: self.members.addresses(),
            expects_work: self.expects_work,
        };
        self.send(name, ToAgent::Briefing(briefing));
    }

    /// Notes a sign of life, and says whether the agent is online. If not, its message is ignored.
    pub(crate) fn hear_from(&mut self, name: &AgentName, now: Timestamp) -> bool {
        let Some(agent) = self.agents.get_volatile(name).filter(|agent| agent.is_online) else {
            return false;
        };
        agent.last_heard = Some(now);
        true
    }

    /// A heartbeat is stored only if it changes the agent's slots, account or programs.
    pub(crate) fn record_heartbeat(&mut self, name: &AgentName, machine: Machine, cx: &Context) {
        let slots = machine.slots.or(cx.settings.slots_of(name)).unwrap_or(machine.default_slots);
        let account = machine.account.as_ref().or(cx.settings.agent.account.as_ref());
        let account = account.cloned().unwrap_or_default();
        let known = &self.agents[name];
        let has_changed =
            known.slots != slots || known.account != account || known.programs != machine.programs;
        if has_changed && let Some(agent) = self.agents.get_mut(name) {
            agent.slots = slots;
            agent.account = account;
            agent.programs.clone_from(&machine.programs);
        }
        if let Some(agent) = self.agents.get_volatile(name) {
            agent.machine = Some(machine);
        }
    }

    /// The agent keeps its leases until they expire.
    pub(crate) fn disconnect(&mut self, name: &AgentName, cx: &Context) {
        let is_online = self.agents.get(name).is_some_and(|agent| agent.is_online);
        if is_online && let Some(agent) = self.agents.get_mut(name) {
            agent.departure = Some(Departure { at: cx.now, was_announced: agent.is_leaving() });
            agent.last_seen = agent.last_heard;
            agent.is_online = false;
            agent.machine = None;
        }
        self.events.push(Event::Disconnected(name.clone()));
    }

    /// Gives every agent a full lease period, from now, to be heard from.
    pub(crate) fn grant_grace(&mut self, now: Timestamp) {
        for agent in self.agents.iter_volatile() {
            agent.last_heard = Some(now);
        }
    }

    /// The agents that have not been heard from for a lease period.
    pub(crate) fn silent_agents(&self, cx: &Context) -> Vec<AgentName> {
        let ttl = cx.settings.coordinator.lease_ttl();
        self.agents.ids_where(|agent| agent.last_heard.is_some_and(|at| cx.now.since(at) >= ttl))
    }

    /// Takes a silent agent offline, and returns its live leases, which are to be expired.
    pub(crate) fn give_up_on(&mut self, name: &AgentName, cx: &Context) -> Vec<TaskId> {
        self.disconnect(name, cx);
        if let Some(agent) = self.agents.get_volatile(name) {
            agent.last_heard = None;
        }
        self.events.push(Event::HangUp(name.clone()));
        self.leases.ids_where(|lease| lease.agent == *name && lease.is_live())
    }

    /// Forgets a machine. Its tasks go to others, at no cost to their tickets.
    pub(crate) fn revoke_member(&mut self, name: &AgentName, cx: &Context) -> Result<(), Refusal> {
        if self.leadership.leader() == Some(name) {
            return Err(Refusal::Leader(name.clone()));
        }
        if !self.members.remove(name) {
            let agent = self.agents.get(name).ok_or_else(|| Refusal::UnknownAgent(name.clone()))?;
            if agent.is_online {
                return Err(Refusal::Local(name.clone()));
            }
        }
        self.revoke_leases(|lease| lease.agent == *name, Duration::ZERO, cx);
        for task in self.leases.ids_where(|lease| lease.agent == *name) {
            self.expire_lease(task, &LeaseLoss::Stopped, cx);
            self.leases.remove(&task);
        }
        self.agents.remove(name);
        self.events.push(Event::Removed(name.clone()));
        self.events.push(Event::HangUp(name.clone()));
        Ok(())
    }

    /// Forgets the transient members that have said goodbye, or have been away for long.
    pub(crate) fn forget_departed(&mut self, cx: &Context) {
        let max_absence = cx.settings.coordinator.lease_ttl() * MAX_ABSENCE;
        let is_gone = |member: &&Member| {
            let agent = self.agents.get(&member.name);
            let departure = agent.and_then(|agent| agent.departure);
            let since =
                departure.map_or(member.joined_at, |departure| departure.at).max(cx.awake_since);
            let said_goodbye = departure.is_some_and(|departure| departure.was_announced);
            agent.is_none_or(|agent| !agent.is_online)
                && (said_goodbye || cx.now.since(since) >= max_absence)
        };
        let gone = self.members.iter().filter(|member| member.is_transient).filter(is_gone);
        for name in gone.map(|member| member.name.clone()).collect::<Vec<_>>() {
            _ = self.revoke_member(&name, cx);
        }
    }
}
