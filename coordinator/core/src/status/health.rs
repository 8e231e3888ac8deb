//! Why work that is due does not get done.

use agb_model::{AgentName, TicketId};

use super::{awaits_run, pool_use};
use crate::explain::{Hindrance, Stoppage, Wait};
use crate::schedule::{Env, Schedule};
use crate::work::{Run, State, Ticket};

/// Those that need a repair come first.
pub(crate) fn stoppages<'a>(schedule: &'a Schedule, env: Env<'a>) -> Vec<Stoppage<'a>> {
    // A machine that is too full has room again when its own jobs end.
    let is_busy = |agent: &AgentName| env.fleet.leases().live().any(|lease| lease.agent == *agent);
    let lasts = |wait: &'a Wait| {
        !wait.is_temporary() && !wait.is_reported_elsewhere() && !wait.crowded_agents().any(is_busy)
    };

    let mut queues = Vec::<(&Wait, usize)>::new();
    for (run, route, wait) in schedule.waits().filter(|(.., wait)| lasts(wait)) {
        let count = env.work.tickets().count_ready(run, route);
        match queues.iter_mut().find(|(known, _)| *known == wait) {
            Some((_, sum)) => *sum += count,
            None if count > 0 => queues.push((wait, count)),
            None => {}
        }
    }
    let is_blocking = queues.extract_if(.., |(wait, _)| wait.is_only_refusal()).count() > 0;
    let mut found: Vec<_> =
        queues.into_iter().map(|(wait, tickets)| Stoppage::CannotStart { tickets, wait }).collect();

    for landing in env.merge.landings().iter() {
        if let Some(Hindrance::Check(wait)) = env.merge.hindrance(landing)
            && lasts(wait)
        {
            found.push(Stoppage::CannotCheck(wait));
        }
    }
    let refusals = env.quota.limits().refusals();
    found.extend(refusals.map(|(agent, provider, summary)| Stoppage::Refused {
        agent,
        provider,
        summary,
        is_blocking,
    }));

    // Once there is quota again, such a run is only one more that can be resumed.
    let is_spent = |run: &&Run| run.starvation.is_some_and(|starvation| starvation.is_spent);
    let starved = env.work.runs().iter().filter(|run| run.state.stop_reason().is_some());
    if let Some(run) = starved.filter(is_spent).max_by_key(|run| run.started_at) {
        let reason = pool_use(schedule, env).into_iter().find_map(|pool| pool.reason);
        found.extend(reason.map(|reason| Stoppage::Starved { run: &run.id, reason }));
    }
    found.dedup();
    found.sort_by_key(|stoppage| !stoppage.needs_repair());
    found
}

/// How many issues the owner has decided on, with no burn or scan there to act on that.
pub(crate) fn count_awaiting_run(env: Env) -> usize {
    let is_left = |ticket: &&Ticket| match ticket.state() {
        State::Ready | State::Waiting | State::Candidate { .. } => {
            matches!(ticket.id, TicketId::Issue { .. })
                && ticket.attempts > 0
                && !env
                    .work
                    .runs_of(ticket)
                    .any(|run| run.is_running() || env.cx.dispatches(&run.repo))
        }
        State::Delivered(_) => awaits_run(ticket, env),
        _ => false,
    };
    env.work.tickets().iter().filter(is_left).count()
}
