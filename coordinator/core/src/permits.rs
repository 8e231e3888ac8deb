//! Permits: the right to make one model call.
//!
//! A permit is open from its issue until the agent reports that call as ended, or the lease ends.
//! Gates hold none.

use agb_model::settings::Pool;
use agb_model::{Permit, Progress, Route, RunSpec, TaskId, ToAgent};

use crate::lease::Tenure;
use crate::load::Load;
use crate::wait::Wait;
use crate::{Agent, Core, Lease, Run};

impl Lease {
    pub(crate) fn open_permit(&self) -> Option<&Permit> {
        self.permit.as_ref().filter(|permit| permit.call > self.progress.calls_ended)
    }

    pub(crate) fn wants_permit(&self) -> bool {
        self.tenure == Tenure::Held
            && self.is_build()
            && self.progress.calls_asked > self.progress.calls_ended
            && self.open_permit().is_none()
    }
}

/// A pool with room, and the model to call in it.
pub(crate) struct Choice {
    pub(crate) pool: Pool,
    model: String,
}

impl Core {
    /// The pool for a call on `agent`: the hinted one while it has room, or the least loaded.
    pub(crate) fn choose_pool(
        &self,
        route: &Route,
        run: &Run,
        agent: &Agent,
        load: &Load,
    ) -> Result<Choice, Wait> {
        let serving = self.pools.serving(route.tier);
        let (mut open, mut full) = (Vec::new(), None);
        for &(pool, model) in serving.iter().filter(|(pool, _)| agent.has(&pool.provider.program)) {
            let used_by_run = load.permits_for.get(&(run.id.clone(), pool.name.clone()));
            match run.spec.caps.get(&pool.name) {
                Some(&cap) if used_by_run >= cap => {
                    full = Some(Wait::RunCap { pool: pool.name.clone(), cap });
                }
                _ if load.permits.get(&pool.name) >= pool.cap => {
                    full = Some(Wait::PoolFull { pool: pool.name.clone(), cap: pool.cap });
                }
                _ => open.push((pool, model)),
            }
        }
        let rank = |(pool, _): &(&Pool, &str)| {
            let is_hinted = route.hint.as_ref().is_some_and(|hint| pool.answers_to(hint));
            (!is_hinted, u64::from(load.permits.get(&pool.name)) * 1000 / u64::from(pool.cap))
        };
        match (open.into_iter().min_by_key(rank), full) {
            (Some((pool, model)), _) => Ok(Choice { pool: pool.clone(), model: model.to_owned() }),
            (None, Some(full)) => Err(full),
            (None, None) => {
                Err(Wait::Lacks { agent: agent.name.clone(), programs: programs(&serving) })
            }
        }
    }

    /// The most coding CLIs that a build comes to run on `agent`. Each round may use another pool.
    pub(crate) fn peak_processes(&self, route: &Route, agent: &Agent) -> u32 {
        let pools = self.pools.serving(route.tier).into_iter().map(|(pool, _)| pool);
        let usable = pools.filter(|pool| agent.has(&pool.provider.program));
        usable.map(|pool| pool.peak_processes).fold(1, Ord::max)
    }

    /// Why no call could ever be made for `route`, as far as the fleet is known.
    pub(crate) fn never_served(&self, route: &Route, run: &RunSpec) -> Option<String> {
        let mut serving = self.pools.serving(route.tier);
        serving.retain(|(pool, _)| pool.cap > 0 && run.caps.get(&pool.name) != Some(&0));
        if serving.is_empty() {
            return Some(format!("every pool of the {} tier has a cap of 0", route.tier.as_str()));
        }
        let programs = programs(&serving);
        let mut present = self.agents.iter().filter(|agent| agent.machine.is_some()).peekable();
        let is_missing = present.peek().is_some()
            && !present.any(|agent| programs.iter().any(|program| agent.has(program)));
        is_missing.then(|| {
            format!(
                "no agent finds {}. Install it, or name another under [providers] in agb.toml",
                programs.join(" or "),
            )
        })
    }

    pub(crate) fn issue_permit(&mut self, task: TaskId, choice: Choice, load: &mut Load) {
        let Some(lease) = self.leases.get_mut(&task) else { return };
        let Choice { pool: Pool { name: pool, provider, .. }, model } = choice;
        let permit = Permit { call: lease.progress.calls_ended + 1, pool, model, provider };
        lease.permit = Some(permit.clone());
        load.add_permit(lease);
        let agent = lease.agent.clone();
        self.send(&agent, ToAgent::Permit { task, permit });
    }

    /// Charges the ticket and the run with the calls that `progress` adds to the lease's last.
    pub(crate) fn count_calls(&mut self, lease: &Lease, progress: &Progress) {
        let calls = progress.calls_ended.saturating_sub(lease.progress.calls_ended);
        if calls == 0 {
            return;
        }
        let usage = progress.usage.since(lease.progress.usage);
        self.tickets.edit(&lease.ticket, |ticket| ticket.usage += usage);
        if let (Some(permit), Some(run)) = (&lease.permit, self.runs.get_mut(&lease.run)) {
            let requests = run.requests.entry(permit.pool.clone()).or_default();
            *requests = requests.saturating_add(calls);
        }
    }
}

fn programs(pools: &[(&Pool, &str)]) -> Vec<String> {
    let mut programs: Vec<_> =
        pools.iter().map(|(pool, _)| pool.provider.program.clone()).collect();
    programs.sort();
    programs.dedup();
    programs
}
