//! A run that has nothing under way, and no quota to start anything with.
//!
//! It waits for its `quota_timeout`, unless it is plain that waiting is of no use.

use agb_model::Timestamp;

use super::{Env, Schedule};
use crate::explain::{RunStop, Stop, Wait};
use crate::work::{Run, Starvation};

/// Whether a run is starving now, and if so, why it is to stop waiting, once it is.
pub(crate) fn starvation(
    run: &Run,
    schedule: &Schedule,
    env: Env,
) -> (Option<Starvation>, Option<RunStop>) {
    let is_busy = env.fleet.leases().has_live_in(&run.id)
        || env.work.tickets().candidates(&run.id).next().is_some();
    let waits: Vec<_> = schedule.waits_in(&run.id).filter(|_| !is_busy).collect();
    // With no agent there nothing is known, so a restart or a lost link does not start the wait anew.
    if waits.iter().any(|wait| wait.is_for_agent()) {
        return (run.starvation, None);
    }
    if waits.is_empty() || !waits.iter().all(|wait| wait.is_starving()) {
        return (None, None);
    }
    let wait = Wait::each(waits.into_iter().cloned());
    let since = run.starvation.map_or(env.cx.now, |starvation| starvation.since);
    (Some(Starvation { since, is_spent: wait.is_pause() }), reason_to_stop(run, &wait, since, env))
}

fn reason_to_stop(run: &Run, wait: &Wait, since: Timestamp, env: Env) -> Option<RunStop> {
    let timeout = run.spec.policy.quota_timeout;
    let deadline = since + timeout;
    let is_in_question = |login| env.quota.meters().is_in_question(login, env.cx);
    let is_certain = !wait.may_lift() && !wait.logins().any(is_in_question);
    let is_unreadable = wait.stops().all(|stop| matches!(stop, Stop::Unreadable { .. }));
    let ends_too_late = wait.stops().all(|stop| stop.until().is_some_and(|until| until > deadline));
    // An answer that is still owed gets the time of one more probe.
    let last_moment =
        if is_certain { deadline } else { deadline + env.cx.settings.quota.probe_timeout() };

    let wait = Wait::each(wait.stops().cloned().map(Wait::Stopped));
    if is_certain && is_unreadable && !run.has_built {
        Some(RunStop::Hopeless(wait))
    } else if is_certain && ends_too_late {
        Some(RunStop::QuotaBeyondTimeout { wait, timeout })
    } else {
        (env.cx.now >= last_moment).then_some(RunStop::QuotaTimedOut { wait, timeout })
    }
}
