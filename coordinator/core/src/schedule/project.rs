//! What keeps a whole project from starting anything, or keeps its work from one machine.

use agb_model::{AgentName, TicketId};

use super::Env;
use crate::explain::{ProjectWait, Wait};
use crate::work::{Run, Ticket};

/// Whether a ticket's project lets it start in `run`. Whoever starts a burn has asked for all of
/// it, so a burn waits only for the forge's own limit, and for the base to be read.
pub(super) fn check_project(id: &TicketId, run: &Run, env: Env) -> Result<(), ProjectWait> {
    let ticket = &env.work.tickets()[id];
    if run.is_scanned() {
        check_scan_run(ticket, run, env)?;
    }
    // A first build's closure must be that of the current base.
    let needs_layout = run.follows_scans() && run.spec.policy.holds && !ticket.hold.has_built;
    let scans = env.tracker.scans();
    if needs_layout
        && let Some(project) = scans.get(&run.repo).filter(|project| project.is_layout_old())
    {
        return Err(project.wait());
    }
    scans.check_budget(&run.repo, env.cx)
}

/// A benched machine gets one ticket of a scan run at a time, and only once its trial is due.
pub(super) fn check_benching(run: &Run, agent: &AgentName, env: Env) -> Result<(), Wait> {
    let breaker = env.quota.breakers().get(&run.repo).filter(|_| run.is_scanned());
    let Some(trip) = breaker.and_then(|breaker| breaker.benched.get(agent)) else { return Ok(()) };
    let is_on_trial =
        || env.work.in_progress(&run.id, env.fleet).any(|ticket| ticket.builder() == Some(agent));
    if env.cx.now < trip.trial_at || is_on_trial() {
        return Err(Wait::Project(ProjectWait::Benched(agent.clone(), trip.clone())));
    }
    Ok(())
}

fn check_scan_run(ticket: &Ticket, run: &Run, env: Env) -> Result<(), ProjectWait> {
    let settings = env.cx.settings.project(&run.repo).filter(|project| project.dispatch);
    let max_open_pulls = settings.ok_or(ProjectWait::DispatchOff)?.max_open_prs();
    if env.tracker.scans().scanner().is_paused {
        return Err(ProjectWait::ScannerPaused);
    }
    let scans = env.tracker.scans().get(&run.repo).ok_or(ProjectWait::Unscanned(None))?;
    if !scans.is_fresh() {
        return Err(scans.wait());
    }

    let in_progress = || env.work.in_progress(&run.id, env.fleet);
    let trip = env.quota.breakers().get(&run.repo).and_then(|breaker| breaker.trip.as_ref());
    if let Some(trip) = trip
        && (env.cx.now < trip.trial_at || in_progress().next().is_some())
    {
        return Err(ProjectWait::Breaker(trip.clone()));
    }

    let opens_pull = |ticket: &Ticket| ticket.issue.pull.is_none();
    let coming = in_progress().filter(|other| opens_pull(other)).count() as u32;
    if opens_pull(ticket) && scans.open_pulls() + coming >= max_open_pulls {
        return Err(ProjectWait::MaxOpenPulls(max_open_pulls));
    }
    Ok(())
}
