//! The merge gate for a pull request that rests on others. It never merges as it stands. It follows
//! those below it, and once they have all gone it is rebased onto the base as an ordinary one.

use agb_model::{Merge, TicketId};

use super::Env;
use super::gate::{Next, authorisation, own_step};
use crate::explain::PullWait;
use crate::work::{Checks, Fate, PullSnapshot, PullState, Ticket};

pub(super) fn next_for(ticket: &Ticket, snapshot: &PullSnapshot, mode: Merge, env: Env) -> Next {
    let tickets = env.work.tickets();
    let pull = &ticket.issue.pull_state;
    if let Some(obstacle) = &snapshot.obstacle {
        return Next::AwaitPerson(PullWait::Obstacle(obstacle.clone()));
    }
    let mut stack = snapshot.stack.iter().flatten();
    let unknown =
        stack.find(|(lower, fate)| *fate == Fate::Open && tickets.get(&lower.ticket).is_none());
    if let Some((lower, _)) = unknown {
        return Next::AwaitPerson(PullWait::LowerUnknown(lower.ticket.clone()));
    }
    if let Some(deferral) = pull.deferral.as_ref().filter(|deferral| env.cx.now < deferral.until) {
        return Next::AwaitPerson(PullWait::Deferred(deferral.reason.clone()));
    }

    let is_stale = tickets.is_stale(ticket);
    if is_stale && !snapshot.is_sealed && pull.closed_lower().is_some() {
        return Next::AwaitPerson(with_closed_lower(pull, PullWait::NeedsRebaseByHand, env));
    }
    // A fix round rebases it too. A check that has failed may pass after a rebase alone.
    if is_stale && (pull.requests.is_empty() || pull.reason_not_to_fix(snapshot).is_some()) {
        return Next::Rebase;
    }
    let own = match pull
        .trouble(snapshot)
        .map(|trouble| (trouble, pull.reason_not_to_fix(snapshot)))
    {
        Some((trouble, Some(why))) => Some(PullWait::Unfixable { trouble, why }),
        Some((_, None)) => {
            let mut lowers = tickets.open_among(&pull.lowers, &ticket.id).into_iter();
            match lowers.find_map(|lower| env.work.check_fit(lower, None).err()) {
                Some(unready) => Some(PullWait::Obstacle(unready.to_string())),
                None => return Next::Fix,
            }
        }
        None => match (&snapshot.checks, authorisation(ticket, snapshot, mode, env)) {
            (Checks::Inherited { name, .. }, _) => Some(PullWait::CheckFailsOnBase(name.clone())),
            (_, Next::AwaitPerson(wait)) => Some(wait),
            _ => None,
        },
    };
    Next::AwaitPerson(rests_on(ticket, own, env))
}

/// Whether a pull request below is about to merge or to change, so that a rebase now would only
/// have to be repeated, and its checks with it.
pub(super) fn would_rebase_in_vain(ticket: &Ticket, mode: Merge, env: Env) -> bool {
    let tickets = env.work.tickets();
    let lowers = tickets.open_among(&ticket.issue.pull_state.lowers, &ticket.id);
    tickets.stack_under(lowers).into_iter().any(|lower| {
        if lower.delivery().is_none() {
            return lower.state().is_under_way();
        }
        match (own_step(lower, mode, env), &lower.issue.pull_state.snapshot) {
            (Next::AwaitPerson(_), _) => false,
            (Next::Await(_), Some(seen)) => authorisation(lower, seen, mode, env) == Next::Merge,
            _ => true,
        }
    })
}

/// Says what a pull request rests on, and what it lacks besides.
pub(super) fn rests_on(ticket: &Ticket, own: Option<PullWait>, env: Env) -> PullWait {
    let lowers = env.work.tickets().rests_on(&ticket.id).into_iter().cloned().collect();
    PullWait::RestsOn { lowers, own: own.map(Box::new) }
}

/// Adds to `own` that a pull request below has been closed, if one has.
pub(super) fn with_closed_lower(pull: &PullState, own: PullWait, env: Env) -> PullWait {
    let is_carried = |lower: &&TicketId| {
        env.work.tickets().get(lower).is_some_and(|lower| lower.issue.pull_state.carrier.is_some())
    };
    match pull.closed_lower().filter(|lower| !is_carried(lower)) {
        Some(lower) => PullWait::LowerClosed { lower: lower.clone(), own: Box::new(own) },
        None => own,
    }
}
