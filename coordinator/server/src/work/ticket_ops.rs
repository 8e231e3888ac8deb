//! The operator's calls on one ticket. Each returns what to tell them.
//!
//! A call may say what its sender was looking at. It is refused if the ticket has moved on from that.

use agb_core::{Core, Refusal, Ticket};
use agb_model::{Failure, TicketId};
use agb_proto::v1::{AnswerRequest, ApproveRequest, RetryRequest, TicketView};
use anyhow::{Result, ensure};
use tonic::Status;

use crate::driver::State;
use crate::views;

pub(crate) fn retry(
    state: &mut State,
    RetryRequest { ticket, since }: RetryRequest,
) -> Result<String> {
    let (id, when) = find(state, &ticket)?;
    if let Some(since) = since {
        let is_as_seen =
            |now: &TicketView| now.needs.as_deref() == Some("retry") && now.since == since;
        ensure_unchanged(&state.core, &id, is_as_seen)?;
    }
    state.core.retry(&id)?;
    Ok(format!("{} starts afresh{when}", id.short()))
}

pub(crate) fn answer(
    state: &mut State,
    AnswerRequest { ticket, text, question }: AnswerRequest,
) -> Result<String> {
    ensure!(!text.trim().is_empty(), "the answer is empty");
    let max = Failure::MAX_EVIDENCE_BYTES;
    ensure!(text.len() <= max, "an answer may have up to {} KiB", max >> 10);
    let (id, when) = find(state, &ticket)?;
    if question.is_some() {
        ensure_unchanged(&state.core, &id, |now| now.question == question)?;
    }
    state.core.answer(&id, "owner", text.trim())?;
    Ok(format!("{} goes on{when}", id.short()))
}

pub(crate) fn approve(
    state: &mut State,
    ApproveRequest { ticket, head, base }: ApproveRequest,
) -> Result<String> {
    let (id, when) = find(state, &ticket)?;
    let core = &mut state.core;
    let may_merge = core.ticket(&id).is_some_and(|ticket| core.may_merge(ticket));
    let base = base.map(|base| base.parse()).transpose()?;
    match head {
        Some(seen) => core.approve_at(&id, &seen.parse()?, base.as_ref())?,
        None => core.approve(&id)?,
    }
    Ok(match may_merge {
        true => format!("approved {}; it goes to the merge gate{when}", id.short()),
        false => format!("approved {}, but its project has `merge = \"never\"`", id.short()),
    })
}

fn ensure_unchanged(
    core: &Core,
    id: &TicketId,
    is_as_seen: impl Fn(&TicketView) -> bool,
) -> Result<(), Refusal> {
    match core.ticket(id).map(|ticket| views::ticket(core, ticket)) {
        Some(now) if !is_as_seen(&now) => {
            Err(Refusal::MovedOn { ticket: now.id, phase: now.phase })
        }
        _ => Ok(()),
    }
}

/// The ticket, and when a change to it takes effect, unless that is now.
fn find(state: &State, name: &str) -> Result<(TicketId, &'static str)> {
    ensure!(!state.is_closed, Status::unavailable("the coordinator is stopping"));
    let ticket = views::find_ticket(&state.core, name)?;
    Ok((ticket.id.clone(), delay(&state.core, ticket)))
}

fn delay(core: &Core, ticket: &Ticket) -> &'static str {
    match &ticket.id {
        _ if ticket.runs.keys().filter_map(|run| core.run(run)).any(|it| !it.state.has_ended()) => {
            ""
        }
        TicketId::Issue { .. } => ", with the next burn or scan",
        TicketId::Entry { .. } => " when its plan is run again",
    }
}
