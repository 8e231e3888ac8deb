//! An agent connects, and both sides agree on which tasks it holds.
//!
//! A lease that the agent knows nothing of ends. A task that is no longer the agent's is left out
//! of the welcome, which stops it. An expired task that nobody else was given is adopted, since
//! the tokens are spent already.

use agb_model::{Hello, TaskId, ToAgent};

use crate::lease::Tenure;
use crate::{Agent, Core, Duty, Mode};

impl Core {
    pub fn connect(&mut self, hello: Hello) {
        let Hello { name, version, tasks, .. } = hello;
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
            } else if self.leases[&task].tenure == Tenure::Expired {
                self.adopt_or_revoke(task);
            }
        }

        let leases: Vec<_> = self.live_leases().filter(|it| it.agent == name).cloned().collect();
        let fences = leases.iter().map(|lease| (lease.task, lease.fence)).collect();
        self.send(&name, ToAgent::Welcome { fences });
        self.brief(&name);
        // The last connection may have ended before these arrived.
        for lease in leases {
            let task = lease.task;
            match (lease.tenure, lease.open_permit()) {
                (Tenure::Revoking { .. }, _) => self.send(&name, ToAgent::Revoke(task)),
                (_, Some(permit)) => {
                    self.send(&name, ToAgent::Permit { task, permit: permit.clone() })
                }
                (_, None) => {}
            }
        }
    }

    fn adopt_or_revoke(&mut self, task: TaskId) {
        let lease = self.leases[&task].clone();
        let is_adopted = self.is_running(&lease.run)
            && self.agents[&lease.agent].mode == Mode::Active
            && match &lease.duty {
                Duty::Build { attempt, .. } => self.readopt_build(&lease, *attempt),
                Duty::Check { commit } => self.readopt_check(&lease, commit),
            };
        if is_adopted {
            self.renew_lease(task);
            self.note(&lease.ticket, format!("{} is back, and carries on", lease.agent));
        } else if let Some(lease) = self.leases.get_mut(&task) {
            lease.tenure = Tenure::Revoked;
        }
    }
}
