//! Which logins' quota is worth reading at present.

use std::collections::BTreeSet;

use super::roles::route_for;
use super::routing::usable_ways;
use super::{Env, Schedule};
use crate::accounts::Login;
use crate::explain::Wait;

/// The logins that a build under way could call, that something waits for, or whose probe has failed.
pub(crate) fn logins_of_interest(schedule: &Schedule, env: Env) -> BTreeSet<Login> {
    let mut logins: BTreeSet<_> = env.quota.meters().failed_logins().collect();
    let builds = env.fleet.leases().live().filter(|lease| lease.is_working());
    for lease in builds.filter(|lease| !lease.is_on_credit || lease.wants_permit()) {
        let agent = &env.fleet.agents()[&lease.agent];
        let run = &env.work.runs()[&lease.run];
        let route = route_for(&lease.ticket, lease.progress.stage.role(), run, agent, env);
        let ways = usable_ways(&route, &run.spec, agent, env.cx);
        logins.extend(ways.into_iter().map(|way| Login::new(&agent.account, way.provider)));
    }
    let waits = schedule.waits.values().chain(schedule.ad_hoc.waits());
    logins.extend(waits.flat_map(Wait::logins).cloned());
    logins
}
