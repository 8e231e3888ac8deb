//! Which timed stage each ticket is in, and whether it has been there suspiciously long.

use std::collections::BTreeSet;
use std::time::Duration;

use agb_model::{Stage, TicketId};

use super::attention_for;
use crate::merge::{Next, next_for};
use crate::schedule::Env;
use crate::work::{Delivery, State, Ticket, TimedStage};

const MAX_QUIET: Duration = Duration::from_mins(10);
const MAX_QUIET_IN_MERGE_GATE: Duration = Duration::from_mins(35);

/// The tickets that this step may have moved to another stage, each with the stage that it is in
/// and whether it waits for its owner.
pub(crate) fn moved_stages(env: Env) -> Vec<(TicketId, Option<TimedStage>, bool)> {
    let tickets = env.work.tickets();
    let leases = env.fleet.leases();
    let reported = leases.changed().filter_map(|task| leases.get(task)).map(|lease| &lease.ticket);
    let landing = env
        .merge
        .landings()
        .iter()
        .flat_map(|landing| landing.entries())
        .map(|entry| &entry.ticket);
    let mut moved: BTreeSet<_> =
        reported.chain(landing).flat_map(|lead| tickets.clump_of(lead)).collect();
    moved.extend(tickets.changed().map(|ticket| ticket.id.clone()));
    moved
        .into_iter()
        .filter_map(|id| {
            let ticket = tickets.get(&id)?;
            Some((id, stage_of(ticket, env), attention_for(ticket, env).is_some()))
        })
        .collect()
}

/// Whether a ticket should be getting on by itself, and nothing has been heard of it for long.
pub(crate) fn is_stalled(ticket: &Ticket, env: Env) -> bool {
    let tickets = env.work.tickets();
    let lead = &tickets[tickets.lead_of(&ticket.id)];
    let max_quiet = match (lead.state(), stage_of(lead, env)) {
        (State::Building { .. }, _) => MAX_QUIET,
        (State::Candidate { .. }, _) | (_, Some(TimedStage::Merge))
            if env.work.goes_on(lead, env.for_work()) =>
        {
            MAX_QUIET_IN_MERGE_GATE
        }
        _ => return false,
    };
    let leases = env.fleet.leases();
    let check = env.merge.landing_of(&lead.id).and_then(|landing| landing.check_of(&lead.id));
    let heard = leases
        .live_of(&lead.id)
        .chain(check.map(|task| &leases[&task]))
        .map(|lease| lease.heard_at);
    let latest = heard.chain(lead.stage_times.since).fold(env.cx.awake_since, Ord::max);
    env.cx.now.since(latest) >= max_quiet
}

/// Returns `None` if the ticket has stopped.
fn stage_of(ticket: &Ticket, env: Env) -> Option<TimedStage> {
    let tickets = env.work.tickets();
    let lead = &tickets[tickets.lead_of(&ticket.id)];
    Some(match ticket.state() {
        State::Joined if lead.id != ticket.id => return stage_of(lead, env),
        State::Waiting
        | State::Ready
        | State::Backoff { .. }
        | State::Joined
        | State::AwaitingBase { .. } => TimedStage::Queue,
        State::Building { task } => match env.fleet.leases()[task].progress.stage {
            Stage::Planning => TimedStage::Plan,
            Stage::Building => TimedStage::Build,
            Stage::Gating => TimedStage::Gate,
            Stage::Reviewing => TimedStage::Review,
        },
        State::Candidate { .. } if matches!(ticket.id, TicketId::Entry { .. }) => TimedStage::Merge,
        State::Candidate { .. } => TimedStage::Pull,
        State::Delivered(Delivery::PullRequest(_)) => match next_for(lead, env.for_merge()) {
            Some(Next::Merge | Next::Rebase) => TimedStage::Merge,
            _ => TimedStage::Pull,
        },
        State::Delivered(Delivery::Merged { .. }) => TimedStage::Done,
        State::AwaitingConsent { .. }
        | State::NothingToDo { .. }
        | State::Blocked { .. }
        | State::Failed { .. }
        | State::Parked { .. }
        | State::Cancelled
        | State::Withdrawn { .. } => return None,
    })
}
