//! The merge gate: what is next for an open pull request. Nothing here changes anything.

use std::time::Duration;

use agb_model::{Merge, Timestamp};

use super::{Env, stacked};
use crate::explain::{PullWait, Risk};
use crate::mutant::Mutant;
use crate::work::{Checks, DeferralKind, Delivery, GRACE, PullSnapshot, PullState, Run, Ticket};

/// How long a burn waits for a check to be reported at all.
const REPORT_TIMEOUT: Duration = Duration::from_mins(2);
/// How long a burn waits for a check to end.
const CHECK_TIMEOUT: Duration = Duration::from_hours(1);

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Next {
    Merge,
    /// It is to be pushed anew, on the current base or on what it rests on.
    Rebase,
    /// It is to go back to a builder, or at least to an agent.
    Fix,
    /// It waits for something that comes by itself.
    Await(PullWait),
    AwaitPerson(PullWait),
}

/// Returns `None` unless a ticket's work is with its open pull request.
pub(crate) fn next_for(ticket: &Ticket, env: Env) -> Option<Next> {
    let Delivery::PullRequest(_) = ticket.delivery()? else { return None };
    if let Some(run) = responsible_run(ticket, env) {
        return Some(next_under(ticket, run.spec.merge, env));
    }
    let latest = env.work.runs_of(ticket).max_by_key(|run| run.started_at)?;
    Some(match next_under(ticket, latest.spec.merge, env) {
        next @ Next::AwaitPerson(_) => next,
        _ => Next::AwaitPerson(PullWait::NoRun),
    })
}

/// Whether a ticket's pull request will get further with nobody's help.
pub(crate) fn is_pull_moving(ticket: &Ticket, env: Env) -> bool {
    !matches!(next_for(ticket, env), None | Some(Next::AwaitPerson(_)))
}

/// Whether a burn has pull requests that it would merge if it went on.
pub(crate) fn has_merges_left(run: &Run, env: Env) -> bool {
    let would_merge = |ticket: &Ticket| {
        matches!(ticket.delivery(), Some(Delivery::PullRequest(_)))
            && next_under(ticket, run.spec.merge, env) == Next::Merge
    };
    run.is_burn() && env.work.tickets().in_run(&run.id).any(would_merge)
}

/// The run that sees to a ticket's pull request. Of its burn and its scan run, that is the one that
/// may merge the most.
pub(crate) fn responsible_run<'a>(ticket: &'a Ticket, env: Env<'a>) -> Option<&'a Run> {
    let is_scanning = |run: &Run| {
        run.is_scanned() && env.cx.dispatches(&run.repo) && !env.scans.scanner().is_paused
    };
    let able = env
        .work
        .runs_of(ticket)
        .filter(|run| run.is_running() && (run.is_burn() || is_scanning(run)));
    able.max_by_key(|run| run.spec.merge)
}

/// What is next for a pull request in a run whose `merge` setting is `mode`.
pub(super) fn next_under(ticket: &Ticket, mode: Merge, env: Env) -> Next {
    match own_step(ticket, mode, env) {
        Next::Rebase if stacked::would_rebase_in_vain(ticket, mode, env) => {
            Next::AwaitPerson(stacked::rests_on(ticket, None, env))
        }
        next => next,
    }
}

/// What is next for a pull request, whatever is about to happen to those below it.
pub(super) fn own_step(ticket: &Ticket, mode: Merge, env: Env) -> Next {
    let tickets = env.work.tickets();
    let pull = &ticket.issue.pull_state;
    if ticket.is_closing() {
        return Next::Await(PullWait::Closing);
    }
    if let Some(carrier) = &pull.carrier {
        return Next::AwaitPerson(PullWait::Carried(carrier.clone()));
    }
    for member in tickets.clump_of(&ticket.id) {
        if let Some(bar) = &tickets[&member].issue.bar {
            let wait = PullWait::Barred { ticket: member, reason: bar.reason.clone() };
            return Next::AwaitPerson(stacked::with_closed_lower(pull, wait, env));
        }
    }
    let snapshot = match (&pull.unreadable, &pull.snapshot) {
        (Some(why), _) => return Next::AwaitPerson(PullWait::Unreadable(why.clone())),
        (None, None) => return Next::Await(PullWait::NextScan),
        (None, Some(snapshot)) => snapshot,
    };
    let blockers = tickets.blockers_of(&ticket.id);
    // The next scan bars it, if a blocker has just lost its pull request.
    if blockers.iter().any(|blocker| tickets.with_open_pull(blocker).is_none()) {
        return Next::Await(PullWait::NextScan);
    }
    if snapshot.stack.is_some() && !Mutant::StackMergesFromTheTop.is_active() {
        return stacked::next_for(ticket, snapshot, mode, env);
    }
    let next = precondition(pull, snapshot, env.cx.now)
        .unwrap_or_else(|| authorisation(ticket, snapshot, mode, env));
    match next {
        Next::Merge if !blockers.is_empty() => Next::AwaitPerson(PullWait::RestsOn {
            lowers: blockers.into_iter().cloned().collect(),
            own: None,
        }),
        // The merge gate rebases it when its turn comes. A person who merges it needs that done now.
        Next::AwaitPerson(PullWait::MergeIsManual) if snapshot.needs_rebase => Next::Rebase,
        // A forge starts no check on a pull request in which it finds a conflict.
        Next::Await(PullWait::CheckMissing(_)) | Next::AwaitPerson(PullWait::CheckMissing(_))
            if snapshot.needs_rebase =>
        {
            Next::Rebase
        }
        next => next,
    }
}

/// What has to come before any merge, whoever allows it.
pub(super) fn precondition(
    pull: &PullState,
    snapshot: &PullSnapshot,
    now: Timestamp,
) -> Option<Next> {
    // A person who has made it a draft may be at work on it, so it gets only the rounds they ask for.
    let is_asked_for = snapshot.is_draft && !snapshot.is_retargeted && !pull.requests.is_empty();
    if let Some(obstacle) = snapshot.obstacle.as_ref().filter(|_| !is_asked_for) {
        return Some(Next::AwaitPerson(PullWait::Obstacle(obstacle.clone())));
    }
    if let Some(trouble) = pull.trouble(snapshot) {
        return Some(match pull.reason_not_to_fix(snapshot) {
            Some(why) => Next::AwaitPerson(PullWait::Unfixable { trouble, why }),
            None => Next::Fix,
        });
    }
    if let Some(deferral) = pull.deferral.as_ref().filter(|deferral| now < deferral.until) {
        let wait = PullWait::Deferred(deferral.reason.clone());
        let is_first_time_in_queue = deferral.kind == DeferralKind::Queued && deferral.count == 1;
        return Some(if is_first_time_in_queue {
            Next::Await(wait)
        } else {
            Next::AwaitPerson(wait)
        });
    }

    let age = pull.head_known_since().map_or(Duration::ZERO, |since| now.since(since));
    let await_for =
        |timeout, wait| if age < timeout { Next::Await(wait) } else { Next::AwaitPerson(wait) };
    Some(match &snapshot.checks {
        Checks::Passed | Checks::Failed { .. } => return None,
        Checks::Pending(name) => await_for(CHECK_TIMEOUT, PullWait::CheckPending(name.clone())),
        Checks::Missing(name) => await_for(REPORT_TIMEOUT, PullWait::CheckMissing(name.clone())),
        Checks::Inconclusive(name) => Next::AwaitPerson(PullWait::CheckInconclusive(name.clone())),
        Checks::NotStarted { name, why } => {
            Next::AwaitPerson(PullWait::CheckNotStarted { name: name.clone(), why: why.clone() })
        }
        Checks::HeadUnlisted => await_for(CHECK_TIMEOUT, PullWait::HeadUnlisted),
        Checks::Dequeued { .. } if !pull.is_enqueued => Next::Await(PullWait::NextScan),
        Checks::Dequeued { by, why } => {
            Next::AwaitPerson(PullWait::Dequeued { by: by.clone(), why: why.clone() })
        }
        Checks::Inherited { is_base_mended: true, .. } if snapshot.is_sealed => Next::Rebase,
        Checks::Inherited { name, .. } => {
            Next::AwaitPerson(PullWait::CheckFailsOnBase(name.clone()))
        }
    })
}

/// Whether anybody, or the run's `mode`, allows the merge.
pub(super) fn authorisation(
    ticket: &Ticket,
    snapshot: &PullSnapshot,
    mode: Merge,
    env: Env,
) -> Next {
    let pull = &ticket.issue.pull_state;
    let was_approved = pull.was_ever_approved();
    Next::AwaitPerson(match (mode, snapshot.objection()) {
        _ if snapshot.is_draft => PullWait::Draft,
        (Merge::Never, _) => PullWait::MergeIsManual,
        (_, Some(review)) => PullWait::ChangesRequested { by: review.by.clone() },
        _ if pull.grace_since.is_some_and(|since| env.cx.is_within(since, GRACE)) => {
            return Next::Await(PullWait::Grace);
        }
        _ if pull.is_approved() => return Next::Merge,
        (Merge::Auto, _) => match risk_of(ticket, snapshot, env) {
            None => return Next::Merge,
            risk => PullWait::Approval { was_approved, risk },
        },
        (Merge::Approved | Merge::Shadow, _) => PullWait::Approval { was_approved, risk: None },
    })
}

/// Why a pull request may not merge without a person's approval.
pub(crate) fn risk_of(ticket: &Ticket, snapshot: &PullSnapshot, env: Env) -> Option<Risk> {
    let evidence = ticket.judged.as_ref().map(|judged| &judged.evidence);
    let Some(evidence) = evidence
        .filter(|evidence| snapshot.is_sealed && snapshot.same_as.contains(&evidence.commit))
    else {
        return Some(Risk::NotChecked);
    };
    if let Some(review) = snapshot.reviews.iter().find(|review| !review.approves) {
        Some(Risk::ChangesRequested { by: review.by.clone() })
    } else if !evidence.test_changes.is_empty() {
        Some(Risk::AltersTests)
    } else if evidence.consent.is_some() {
        Some(Risk::NeededConsent)
    } else if !evidence.unexercised.is_empty() {
        Some(Risk::Unexercised(evidence.unexercised.clone()))
    } else if evidence.has_flaked() {
        Some(Risk::Flaked)
    } else if evidence.needs_person() {
        Some(Risk::FailsOnBaseToo)
    } else if env.work.tickets().spec(&ticket.id).waivers.changes_gates {
        Some(Risk::MayChangeGates)
    } else if let Some(risk) = &snapshot.risk {
        Some(Risk::Reported(risk.clone()))
    } else {
        let kind = env.work.tickets().kind_of(&ticket.id);
        let stop = env.work.runs_of(ticket).find_map(|run| env.reverts.stop_of(&run.repo, kind))?;
        Some(Risk::KindReverted { kind, ticket: stop.ticket.clone() })
    }
}
