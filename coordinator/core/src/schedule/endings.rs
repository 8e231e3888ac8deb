//! When a run has no more to do: it is done, it cannot move without a person, or nothing feeds it.

use agb_model::TicketId;

use super::{Env, Schedule};
use crate::explain::{Collision, HoldKind, ProjectWait, RunStop, Wait};
use crate::merge::{has_merges_left, is_pull_moving};
use crate::work::{Run, RunState, State};

/// What becomes of a run whose unfinished business cannot move without a person.
pub(crate) enum Standstill {
    /// A burn has then done its job.
    FinishBurn,
    Stop(RunStop),
}

/// Looks at a running plan or burn, and returns `None` unless it is at a standstill.
pub(crate) fn standstill(run: &Run, env: Env) -> Option<Standstill> {
    if has_tasks(run, env) {
        return None;
    }
    if let Some(error) = lasting_scan_error(run, env) {
        return Some(Standstill::Stop(RunStop::TrackerUnreadable(error.to_owned())));
    }
    let tickets = env.work.tickets();
    let is_still = tickets.frontier_heads(&run.id).is_empty()
        && tickets.unsettled(&run.id).all(|id| is_stuck(id, run, env));
    if !is_still || (run.is_burn() && has_more_to_see(run, env)) {
        return None;
    }

    if let Some(State::AwaitingBase { reason }) =
        tickets.awaiting_base(&run.id).next().map(|id| tickets[id].state())
    {
        return Some(Standstill::Stop(RunStop::RedBase(reason.clone())));
    }
    if run.is_burn() {
        return Some(Standstill::FinishBurn);
    }
    let awaiting = tickets.unsettled(&run.id).filter(|id| tickets[id].state().awaits_consent());
    let awaiting: Vec<_> = awaiting.map(TicketId::short).collect();
    if !awaiting.is_empty() {
        return Some(Standstill::Stop(RunStop::AwaitsConsent(awaiting)));
    }
    let held = tickets.unsettled(&run.id).find_map(|id| {
        Some(RunStop::Held { ticket: id.clone(), collision: tickets[id].hold.collision.clone()? })
    });
    let has_unsettled = tickets.unsettled(&run.id).next().is_some();
    held.or(has_unsettled.then_some(RunStop::PredecessorIdle)).map(Standstill::Stop)
}

/// Why a running scan run is to stop. One that nothing will feed finishes what it has under way.
pub(crate) fn wind_down(run: &Run, schedule: &Schedule, env: Env) -> Option<RunStop> {
    let dispatches = env.cx.dispatches(&run.repo);
    let is_fed = env.cx.is_daemon && dispatches;
    if is_fed || has_tasks(run, env) || env.work.tickets().candidates(&run.id).next().is_some() {
        return None;
    }
    if !dispatches {
        return Some(RunStop::Hopeless(Wait::Project(ProjectWait::DispatchOff)));
    }
    let scans = env.tracker.scans();
    let awaits_scan = !scans.scanner().is_paused
        && scans.get(&run.repo).is_some_and(|project| project.is_pending());
    let may_start = awaits_scan
        || schedule.waits_in(&run.id).any(|wait| wait.is_temporary() || wait.is_for_agent());
    (!may_start).then(|| {
        schedule.waits_in(&run.id).next().cloned().map_or(RunStop::NothingReady, RunStop::Hopeless)
    })
}

/// The state in which an active run can end now, if it can.
pub(crate) fn final_state(run: &Run, env: Env) -> Option<RunState> {
    let is_done = || {
        env.work.tickets().unsettled(&run.id).next().is_none()
            && !has_merges_left(run, env.for_merge())
    };
    let state = match run.state.stop_reason() {
        _ if run.state == RunState::Finishing => RunState::Finished,
        None if run.follows_scans() => return None,
        _ if is_done() => RunState::Finished,
        Some(reason) => RunState::Stopped { reason: reason.to_owned() },
        None => return None,
    };
    let is_busy = has_tasks(run, env)
        || env.merge.outbox().has_untried_in(&run.id)
        || env.tracker.posts().has_untried_in(&run.id, env.work);
    (!is_busy).then_some(state)
}

/// Whether no lease is live, and no landing can get any further.
pub(crate) fn is_pool_quiet(env: Env) -> bool {
    let mut landings = env.merge.landings().iter();
    env.fleet.leases().live().next().is_none()
        && landings.all(|landing| env.merge.hindrance(landing).is_some())
}

/// Whether a run has a live lease or a landing.
fn has_tasks(run: &Run, env: Env) -> bool {
    env.fleet.leases().has_live_in(&run.id) || env.merge.has_landing_in(&run.id)
}

/// Whether an unsettled ticket will stay as it is while nothing else in `run` moves.
fn is_stuck(id: &TicketId, run: &Run, env: Env) -> bool {
    let tickets = env.work.tickets();
    let ticket = &tickets[id];
    match (ticket.state(), &ticket.hold.collision) {
        (State::Waiting | State::AwaitingBase { .. } | State::AwaitingConsent { .. }, _) => true,
        (State::Joined, _) => {
            let lead = &tickets[tickets.lead_of(id)];
            lead.state().is_settled()
                || !env.work.goes_on(lead, env.for_work())
                || lead.runs.contains_key(&run.id)
        }
        (State::Building { .. }, _) => false,
        _ if ticket.is_barred_from(&run.id) => true,
        (_, Some(collision)) => lasts(collision, env),
        _ => false,
    }
}

/// Whether only a person can end a wait for another ticket.
fn lasts<'a>(mut collision: &'a Collision, env: Env<'a>) -> bool {
    let tickets = env.work.tickets();
    while collision.kind == HoldKind::Reserved {
        let Some(next) = &tickets[&collision.holder].hold.collision else { return false };
        collision = next;
    }
    let awaited = collision.unready.as_ref().map_or(&collision.holder, |unready| &unready.ticket);
    let is_moving = |id| {
        tickets.get(id).is_some_and(|ticket| {
            is_pull_moving(ticket, env.for_merge()) || env.work.is_in_flight(id, env.for_work())
        })
    };
    match collision.kind {
        HoldKind::Parked => true,
        HoldKind::OpenPull | HoldKind::Footing => !is_moving(awaited),
        HoldKind::Running | HoldKind::Reserved => false,
    }
}

/// Whether the forge may yet give a burn something to do.
fn has_more_to_see(burn: &Run, env: Env) -> bool {
    let tickets = env.work.tickets();
    let pulls = || tickets.with_pulls().filter(|ticket| ticket.runs.contains_key(&burn.id));
    let awaits_person = pulls().next().is_some()
        || tickets
            .in_run(&burn.id)
            .any(|ticket| ticket.is_asking() || ticket.state().awaits_consent());
    let has_business = awaits_person || tickets.unsettled(&burn.id).next().is_some();

    let is_scanned = env
        .tracker
        .scans()
        .get(&burn.repo)
        .is_some_and(|scans| scans.is_fresh() && !scans.is_pending() && !scans.has_backlog());
    // A scan says nothing of an issue whose labels agb has yet to change.
    let is_behind = !is_scanned
        || env.tracker.posts().has_untried_in(&burn.id, env.work)
        || env.merge.outbox().has_untried_in(&burn.id);
    (awaits_person && burn.spec.stays)
        || (has_business && is_behind)
        || pulls().any(|ticket| is_pull_moving(ticket, env.for_merge()))
}

/// The error with which a burn's scans have been failing for its whole `landing_timeout`.
fn lasting_scan_error<'a>(run: &Run, env: Env<'a>) -> Option<&'a str> {
    let scans = env.tracker.scans().get(&run.repo).filter(|_| run.is_burn() && !run.spec.stays)?;
    let since = scans.failing_since()?.max(run.started_at);
    scans.error().filter(|_| env.cx.now.since(since) >= run.spec.policy.landing_timeout)
}
