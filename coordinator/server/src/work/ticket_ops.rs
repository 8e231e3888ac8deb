//! The operator's requests about one ticket or run.
//!
//! A request may say what its sender was looking at, and is refused if the ticket has moved on from
//! that. The driver resolves a request and applies its input in one step, so the check still holds.

use agb_core::{Core, HandBack, Input, Refusal, Ticket};
use agb_model::text::{listing, one_line};
use agb_model::{Failure, Phase, RunId, TicketId};
use agb_proto::v1::{
    AllowRequest, AnswerRequest, ApproveRequest, CancelRequest, RetryRequest, TellRequest,
    TicketView,
};
use agb_proto::word::Need;
use anyhow::{Result, bail, ensure};

use crate::driver::View;
use crate::views;

pub(crate) enum TicketOp {
    Retry(RetryRequest),
    /// A retry from a person's work, which the mirror has.
    RetryFrom(TicketId, HandBack),
    Tell(TellRequest),
    Answer(AnswerRequest),
    Allow(AllowRequest),
    Approve(ApproveRequest),
    Cancel(CancelRequest),
}

impl TicketOp {
    /// Returns the core's input for this request, and what to tell the operator if it is accepted.
    pub(crate) fn resolve(self, view: &View) -> Result<(Input, String)> {
        match self {
            Self::Retry(request) => retry(view, request),
            Self::RetryFrom(id, work) => retry_from(view, &id, work),
            Self::Tell(request) => tell(view, request),
            Self::Answer(request) => answer(view, request),
            Self::Allow(request) => allow(view, request),
            Self::Approve(request) => approve(view, request),
            Self::Cancel(request) => cancel(view.core(), &request),
        }
    }
}

fn retry(view: &View, request: RetryRequest) -> Result<(Input, String)> {
    let ticket = find(view, &request.ticket)?;
    if let Some(since) = request.since {
        let is_as_seen =
            |now: &TicketView| now.needs == Some(Need::Retry.into()) && now.since == since;
        ensure_unchanged(view.core(), ticket, is_as_seen)?;
    }
    let message = format!("{} starts afresh{}", ticket.id.short(), delay(view.core(), ticket));
    Ok((Input::Retry(ticket.id.clone()), message))
}

fn retry_from(view: &View, id: &TicketId, work: HandBack) -> Result<(Input, String)> {
    let ticket = find(view, &id.to_string())?;
    let message = format!("{} goes on from your work{}", id.short(), delay(view.core(), ticket));
    Ok((Input::RetryFrom { ticket: id.clone(), work }, message))
}

fn tell(view: &View, TellRequest { ticket, text }: TellRequest) -> Result<(Input, String)> {
    check_text(&text, "message")?;
    let core = view.core();
    let ticket = find(view, &ticket)?;
    let name = ticket.id.short();
    let is_asking = views::ticket(core, ticket).question.is_some();
    let when = match core.standing(&ticket.id).phase {
        _ if is_asking => format!("as its answer{}", delay(core, ticket)),
        Phase::InReview => format!("in a fix round{}", delay(core, ticket)),
        Phase::Blocked | Phase::Failed | Phase::Parked | Phase::Cancelled | Phase::NothingToDo => {
            format!("once the ticket is retried; `agbctl why {name}` says why it has stopped")
        }
        _ => format!("before its work is published{}", delay(core, ticket)),
    };
    let input = Input::Tell { ticket: ticket.id.clone(), text: text.trim().to_owned() };
    Ok((input, format!("the builder of {name} gets that {when}")))
}

fn check_text(text: &str, what: &str) -> Result<()> {
    ensure!(!text.trim().is_empty(), "the {what} is empty");
    let max_bytes = Failure::MAX_EVIDENCE_BYTES;
    ensure!(text.len() <= max_bytes, "the {what} may have up to {} KiB", max_bytes >> 10);
    Ok(())
}

fn answer(view: &View, request: AnswerRequest) -> Result<(Input, String)> {
    let AnswerRequest { ticket, text, question } = request;
    check_text(&text, "answer")?;
    let ticket = find(view, &ticket)?;
    if question.is_some() {
        ensure_unchanged(view.core(), ticket, |now| now.question == question)?;
    }
    let input = Input::Answer {
        ticket: ticket.id.clone(),
        by: "owner".to_owned(),
        text: text.trim().to_owned(),
    };
    Ok((input, format!("{} goes on{}", ticket.id.short(), delay(view.core(), ticket))))
}

fn allow(view: &View, request: AllowRequest) -> Result<(Input, String)> {
    let ticket = find(view, &request.ticket)?;
    let seen = request.commit.map(|commit| commit.parse()).transpose()?;
    let next = match ticket.id {
        TicketId::Issue { .. } => "its change will be published",
        TicketId::Entry { .. } => "its change will land",
    };
    let message = format!("allowed {}; {next}{}", ticket.id.short(), delay(view.core(), ticket));
    Ok((Input::Allow { ticket: ticket.id.clone(), seen }, message))
}

fn approve(view: &View, request: ApproveRequest) -> Result<(Input, String)> {
    let ticket = find(view, &request.ticket)?;
    let fork_point = request.base.as_ref().map(|base| base.parse()).transpose()?;
    let is_of_stack = request.stack();
    let mut approved = vec![ticket.id.clone()];
    let input = match request.head {
        Some(_) if is_of_stack => bail!("`head` names one pull request, and `stack` several"),
        None if is_of_stack => {
            approved = view.core().stack_to_approve(&ticket.id)?;
            Input::ApproveStack(ticket.id.clone())
        }
        Some(head) => {
            Input::ApproveAt { ticket: ticket.id.clone(), head: head.parse()?, fork_point }
        }
        None => Input::Approve(ticket.id.clone()),
    };
    let name = approved.iter().map(TicketId::short).collect::<Vec<_>>().join(", ");
    let lowers: Vec<_> =
        view.core().rests_on(&ticket.id).into_iter().map(TicketId::cited).collect();
    let next = match approved.len() {
        1 if lowers.is_empty() => "it goes to the merge gate".to_owned(),
        1 => format!("it goes to the merge gate after {}", listing(&lowers)),
        _ => "they go to the merge gate in that order".to_owned(),
    };
    let message = if view.core().may_merge(ticket) {
        format!("approved {name}; {next}{}", delay(view.core(), ticket))
    } else {
        format!("approved {name}, but its project has `merge = \"never\"`")
    };
    Ok((input, message))
}

/// The target is a run if there is one of that id, and otherwise a ticket.
fn cancel(core: &Core, request: &CancelRequest) -> Result<(Input, String)> {
    let Some(run) = request.target.parse::<RunId>().ok().and_then(|id| core.run(&id)) else {
        let ticket = views::find_ticket(core, &request.target)?;
        return Ok((Input::Cancel(ticket.id.clone()), format!("cancelled {}", ticket.id.short())));
    };
    let id = &run.id;
    let message = if run.state.has_ended() {
        format!("run {id} has ended already")
    } else if run.is_scanned() {
        format!("stopping run {id} until the next scan; `agbctl scanner pause` keeps it stopped")
    } else {
        format!("stopping run {id}")
    };
    let reason = one_line(&request.reason, 200);
    let reason = if reason.is_empty() { "cancelled".to_owned() } else { reason };
    Ok((Input::StopRun { run: id.clone(), reason }, message))
}

fn ensure_unchanged(
    core: &Core,
    ticket: &Ticket,
    is_as_seen: impl Fn(&TicketView) -> bool,
) -> Result<(), Refusal> {
    let now = views::ticket(core, ticket);
    if is_as_seen(&now) {
        return Ok(());
    }
    Err(Refusal::MovedOn { ticket: now.id, phase: now.phase.to_string() })
}

/// Finds a ticket that is to be set going again, which a closing coordinator refuses.
fn find<'a>(view: &View<'a>, name: &str) -> Result<&'a Ticket> {
    view.ensure_open()?;
    Ok(views::find_ticket(view.core(), name)?)
}

/// Returns the words that say when a change to `ticket` takes effect. They are empty if that is now.
fn delay(core: &Core, ticket: &Ticket) -> &'static str {
    let mut runs = ticket.runs.keys().filter_map(|id| core.run(id));
    if runs.any(|run| !run.state.has_ended()) {
        return "";
    }
    match ticket.id {
        TicketId::Issue { .. } => ", with the next burn or scan",
        TicketId::Entry { .. } => " when its plan is run again",
    }
}
