//! Where each ticket stands, and why.

use agb_model::{Phase, RunId, Stage, TicketId};

use crate::explain::{BuildDelay, Reason, Standing, Wait};
use crate::fleet::Lease;
use crate::merge::{Landing, Next, next_for, turn_in};
use crate::schedule::{Env, Schedule};
use crate::work::{Delivery, State, Ticket};

pub(crate) fn standing(id: &TicketId, schedule: &Schedule, env: Env) -> Standing {
    let (phase, reason) = explain(id, schedule, env);
    Standing::new(phase, &reason)
}

pub(crate) fn explain<'a>(
    id: &TicketId,
    schedule: &'a Schedule,
    env: Env<'a>,
) -> (Phase, Reason<'a>) {
    let tickets = env.work.tickets();
    let Some(ticket) = tickets.get(id) else { return (Phase::Cancelled, Reason::Forgotten) };
    if let Some(bar) = env.work.bar_on(ticket, env.for_work()) {
        return (Phase::Pending, Reason::Recorded(&bar.reason));
    }
    match ticket.state() {
        State::Waiting => (Phase::Pending, Reason::Predecessors(tickets.unmet_needs(id).collect())),
        State::Ready => explain_ready(ticket, schedule, env),
        State::Backoff { until, after } => (
            Phase::Pending,
            lack_of_run(ticket, env).unwrap_or(Reason::Backoff { until: *until, after }),
        ),
        State::Building { task } => explain_build(ticket, &env.fleet.leases()[task], env),
        State::Joined => explain_follower(ticket, schedule, env),
        State::AwaitingBase { reason } => (Phase::Pending, Reason::RedBase(reason)),
        State::AwaitingConsent { .. } => {
            (Phase::AwaitingConsent, Reason::AwaitsConsent(ticket.consent.as_deref()))
        }
        State::NothingToDo { evidence } => (Phase::NothingToDo, Reason::Recorded(evidence)),
        State::Candidate { .. } => (Phase::Merging, explain_landing(ticket, env)),
        State::Delivered(Delivery::Merged { commit }) => (Phase::Merged, Reason::Merged(commit)),
        State::Delivered(Delivery::PullRequest(pull)) => {
            let lead = &tickets[tickets.lead_of(&ticket.id)];
            let url = &pull.url;
            match next_for(lead, env.for_merge()) {
                Some(Next::Await(wait) | Next::AwaitPerson(wait)) => (
                    Phase::InReview,
                    Reason::InReview {
                        url,
                        wait,
                        unchecked_head: lead.issue.pull_state.unchecked_head(),
                    },
                ),
                Some(Next::Fix) => (Phase::InReview, Reason::AwaitsFixRound { url }),
                Some(Next::Merge | Next::Rebase) => (Phase::Merging, explain_landing(lead, env)),
                None => explain_follower(ticket, schedule, env),
            }
        }
        State::Blocked { .. } => (Phase::Blocked, Reason::Blocked),
        State::Failed { reason } => (Phase::Failed, Reason::Recorded(reason)),
        State::Parked { reason } => (Phase::Parked, Reason::Recorded(reason)),
        State::Cancelled => (Phase::Cancelled, Reason::Cancelled),
        State::Withdrawn { reason } => (Phase::Cancelled, Reason::Recorded(reason)),
    }
}

/// Whether a ticket's turn has come, and something stands in its way.
pub(crate) fn is_held_up(ticket: &Ticket, schedule: &Schedule, env: Env) -> bool {
    match ticket.state() {
        State::Ready => {
            ticket.hold.collision.is_some()
                || queue_wait(ticket, schedule, env).is_some_and(|wait| !wait.is_for_reading())
        }
        _ => env
            .merge
            .landing_of(&ticket.id)
            .is_some_and(|landing| env.merge.hindrance(landing).is_some()),
    }
}

/// The tickets of a run that are being worked on or are next, in its order.
pub(crate) fn foreground<'a>(run: &RunId, env: Env<'a>) -> Vec<&'a Ticket> {
    let tickets = env.work.tickets();
    let building =
        env.fleet.leases().live().filter(|lease| lease.is_build()).map(|lease| &lease.ticket);
    let next = tickets.frontier_heads(run);
    let ids = building.chain(tickets.candidates(run)).chain(&next);
    let mut found: Vec<_> = ids
        .filter_map(|id| tickets.get(id))
        .filter(|ticket| ticket.runs.contains_key(run))
        .collect();
    found.sort_by_key(|ticket| (ticket.runs[run], &ticket.id));
    // An attempt that was cut short may still be stopping when the next one is due.
    found.dedup_by_key(|ticket| &ticket.id);
    found
}

fn explain_ready<'a>(
    ticket: &'a Ticket,
    schedule: &'a Schedule,
    env: Env<'a>,
) -> (Phase, Reason<'a>) {
    // What a finished burn has left waiting would wait in the next one too.
    let in_next_run = || {
        let latest = env.work.runs_of(ticket).max_by_key(|run| run.started_at)?;
        let is_over =
            latest.builds_on_pulls() && matches!(lack_of_run(ticket, env), Some(Reason::NoRun));
        is_over.then(|| env.work.footing_for(&ticket.id, latest, env.for_work()).err())?
    };
    if let Some(collision) = ticket.hold.collision.clone().or_else(in_next_run) {
        return (Phase::Pending, Reason::Held(collision));
    }
    let wait = queue_wait(ticket, schedule, env);
    // It is paused if it waits for quota, or did when its run stopped.
    let has_starved = || {
        env.work
            .runs_of(ticket)
            .any(|run| run.starvation.is_some_and(|starvation| starvation.is_spent))
    };
    let phase =
        if wait.map_or_else(has_starved, Wait::is_pause) { Phase::Paused } else { Phase::Pending };
    (phase, lack_of_run(ticket, env).or(wait.map(Reason::Waiting)).unwrap_or(Reason::ReadyToStart))
}

/// Why the last dispatch left the queue that a ready ticket is in waiting.
fn queue_wait<'a>(ticket: &Ticket, schedule: &'a Schedule, env: Env) -> Option<&'a Wait> {
    let route = env.work.tickets().route(&ticket.id);
    ticket
        .runs
        .keys()
        .filter(|run| !ticket.is_barred_from(run))
        .find_map(|run| schedule.wait_of(run, &route))
}

/// The reason to give if none of a ticket's runs is running.
fn lack_of_run<'a>(ticket: &'a Ticket, env: Env<'a>) -> Option<Reason<'a>> {
    if env.work.runs_of(ticket).any(|run| run.is_running()) {
        return None;
    }
    let stop_reason = env.work.runs_of(ticket).find_map(|run| run.state.stop_reason());
    Some(stop_reason.map_or(Reason::NoRun, Reason::RunStopped))
}

fn explain_follower<'a>(
    ticket: &'a Ticket,
    schedule: &'a Schedule,
    env: Env<'a>,
) -> (Phase, Reason<'a>) {
    let lead = env.work.tickets().lead_of(&ticket.id);
    if *lead == ticket.id {
        return (Phase::Pending, Reason::ClumpEnded);
    }
    let (phase, reason) = explain(lead, schedule, env);
    (phase, Reason::WithLead { lead, reason: Box::new(reason) })
}

fn explain_build<'a>(ticket: &Ticket, lease: &'a Lease, env: Env) -> (Phase, Reason<'a>) {
    let Lease { agent, progress, .. } = lease;
    let delay = if env.fleet.agents()[agent].is_online {
        lease.wants_permit().then_some(BuildDelay::PoolFull)
    } else {
        Some(BuildDelay::Disconnected)
    };
    let phase = match progress.stage {
        Stage::Planning => Phase::Planning,
        Stage::Building => Phase::Building,
        Stage::Gating => Phase::Gating,
        Stage::Reviewing => Phase::Reviewing,
    };
    (
        phase,
        Reason::Building { attempt: ticket.attempts, round: progress.round.max(1), agent, delay },
    )
}

/// Where a candidate, or a pull request that may merge, is in its repository's merge queue.
fn explain_landing<'a>(ticket: &'a Ticket, env: Env<'a>) -> Reason<'a> {
    let landing = env.work.runs_of(ticket).find_map(|run| env.merge.landings().get(&run.repo));
    if let Some(landing) = landing.filter(|landing| landing.entry(&ticket.id).is_some()) {
        return explain_step(&ticket.id, landing, env);
    }
    let turn = || {
        let turn = env.work.runs_of(ticket).find_map(|run| turn_in(run, env.for_merge()));
        turn.filter(|turn| **turn != ticket.id && ticket.delivery().is_some())
    };
    lack_of_run(ticket, env).unwrap_or_else(|| match landing {
        Some(other) => Reason::LandsAfter(&other.lead.ticket),
        None if let Some(turn) = turn() => Reason::LandsAfter(turn),
        None if env.fleet.leases().is_leased(&ticket.id) => Reason::LastCheckStopping,
        None => {
            let wait =
                env.work.runs_of(ticket).find_map(|run| run.failover_wait(env.fleet, env.cx));
            wait.map_or(Reason::ReadyToLand, Reason::AwaitsFailover)
        }
    })
}

fn explain_step<'a>(id: &TicketId, landing: &'a Landing, env: Env<'a>) -> Reason<'a> {
    if let Some(hindrance) = env.merge.hindrance(landing) {
        return Reason::CannotLand(hindrance);
    }
    match landing.check_of(id) {
        Some(task) if !env.merge.is_being_merged(env.work.tickets().lead_of(id)) => {
            Reason::BeingChecked {
                batch_size: landing.entries().count(),
                agent: &env.fleet.leases()[&task].agent,
            }
        }
        _ => Reason::Landing,
    }
}
