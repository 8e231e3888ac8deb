//! The operator's requests about one ticket or run.
//!
//! A request may say what its sender was looking at, and is refused if the ticket has moved on from
//! that. The driver resolves a request and applies its input in one step, so the check still holds.

use agb_core::{Core, HandBack, Input, Refusal, SeenPull, Ticket};
use agb_model::text::{counted, excerpt, listing, one_line};
use agb_model::{CommentedLine, Failure, Intent, Phase, Remark, RunId, TicketId};
use agb_proto::v1::{
    self, AllowRequest, AnswerRequest, ApproveRequest, CancelRequest, CloseRequest, LineComment,
    RetryRequest, TakeBackRequest, TellRequest, TicketView,
};
use agb_proto::word::Need;
use anyhow::{Result, bail, ensure};

use crate::driver::View;
use crate::views;

const MAX_LINE_COMMENTS: usize = 40;
const MAX_CODE_BYTES: usize = 2 << 10;

pub(crate) enum TicketOp {
    Retry(RetryRequest),
    /// A retry from a person's work, which the mirror has.
    RetryFrom(TicketId, HandBack),
    Tell(TellRequest),
    Answer(AnswerRequest),
    Allow(AllowRequest),
    Approve(ApproveRequest),
    MarkSeen(v1::SeenPull),
    Close(CloseRequest),
    TakeBack(TakeBackRequest),
    Cancel(CancelRequest),
}

/// The core's inputs for a request. Only the first can be refused.
pub(crate) struct Resolved {
    pub(crate) inputs: Vec<Input>,
    /// Says what has come of them, once they have been applied.
    pub(crate) report: Box<dyn FnOnce(&Core) -> String>,
}

impl Resolved {
    fn new(input: Input, message: String) -> Self {
        Self { inputs: vec![input], report: Box::new(|_| message) }
    }
}

impl TicketOp {
    pub(crate) fn resolve(self, view: &View) -> Result<Resolved> {
        match self {
            Self::Retry(request) => retry(view, request),
            Self::RetryFrom(id, work) => retry_from(view, &id, work),
            Self::Tell(request) => tell(view, request),
            Self::Answer(request) => answer(view, request),
            Self::Allow(request) => allow(view, request),
            Self::Approve(request) => approve(view, request),
            Self::MarkSeen(pull) => {
                Ok(Resolved::new(Input::Look(seen(view, pull)?), String::new()))
            }
            Self::Close(request) => close(view, request),
            Self::TakeBack(request) => take_back(view, &request),
            Self::Cancel(request) => cancel(view.core(), &request),
        }
    }
}

fn retry(view: &View, request: RetryRequest) -> Result<Resolved> {
    let ticket = find(view, &request.ticket)?;
    if let Some(since) = request.since {
        let needs = [Need::Retry, Need::Confirmation].map(|need| Some(need.into()));
        let is_as_seen = |now: &TicketView| {
            (needs.contains(&now.needs) || now.phase == Phase::Cancelled) && now.since == since
        };
        ensure_unchanged(view.core(), ticket, is_as_seen)?;
    }
    let message = format!("{} starts afresh{}", ticket.id.short(), delay(view.core(), ticket));
    let mut resolved = Resolved::new(Input::Retry(ticket.id.clone()), message);
    if let Some(text) = request.text.filter(|text| !text.trim().is_empty()) {
        let remarks = vec![remark(&text)?];
        resolved.inputs.push(Input::Tell { ticket: ticket.id.clone(), remarks });
    }
    Ok(resolved)
}

fn retry_from(view: &View, id: &TicketId, work: HandBack) -> Result<Resolved> {
    let ticket = find(view, &id.to_string())?;
    let message = format!("{} goes on from your work{}", id.short(), delay(view.core(), ticket));
    Ok(Resolved::new(Input::RetryFrom { ticket: id.clone(), work }, message))
}

fn tell(
    view: &View,
    TellRequest { ticket, text, lines, version }: TellRequest,
) -> Result<Resolved> {
    ensure!(lines.len() <= MAX_LINE_COMMENTS, "up to {MAX_LINE_COMMENTS} lines may have comments");
    let general = (lines.is_empty() || !text.trim().is_empty()).then(|| remark(&text));
    let remarks =
        general.into_iter().chain(lines.into_iter().map(line_remark)).collect::<Result<_>>()?;
    let core = view.core();
    let ticket = find(view, &ticket)?;
    if version.is_some() {
        ensure_unchanged(core, ticket, |now| now.version == version)?;
    }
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
    let input = Input::Tell { ticket: ticket.id.clone(), remarks };
    Ok(Resolved::new(input, format!("the builder of {name} gets that {when}")))
}

fn remark(text: &str) -> Result<Remark> {
    check_text(text, "message")?;
    Ok(Remark::new("owner", text.trim(), Intent::Request))
}

fn line_remark(
    LineComment { path, number, is_on_base, code, text }: LineComment,
) -> Result<Remark> {
    let (path, code) = (one_line(&path, 1000), excerpt(&code, MAX_CODE_BYTES));
    let line = CommentedLine { path, number, is_on_base, code, thread: 0 };
    Ok(Remark { line: Some(Box::new(line)), ..remark(&text)? })
}

fn check_text(text: &str, what: &str) -> Result<()> {
    ensure!(!text.trim().is_empty(), "the {what} is empty");
    let max_bytes = Failure::MAX_EVIDENCE_BYTES;
    ensure!(text.len() <= max_bytes, "the {what} may have up to {} KiB", max_bytes >> 10);
    Ok(())
}

fn answer(view: &View, request: AnswerRequest) -> Result<Resolved> {
    let AnswerRequest { ticket, text, question } = request;
    check_text(&text, "answer")?;
    let ticket = find(view, &ticket)?;
    if question.is_some() {
        ensure_unchanged(view.core(), ticket, |now| now.question == question)?;
    }
    // The inbox numbers the options. The number stays, in case it was meant as it stands.
    let options = views::ticket(view.core(), ticket).options;
    let chosen =
        text.trim().parse::<usize>().ok().and_then(|number| options.get(number.checked_sub(1)?));
    let text = match chosen {
        Some(option) if !options.contains(&text) => format!("{}. {option}", text.trim()),
        _ => text,
    };
    let input = Input::Answer {
        ticket: ticket.id.clone(),
        by: "owner".to_owned(),
        text: text.trim().to_owned(),
    };
    Ok(Resolved::new(input, format!("{} goes on{}", ticket.id.short(), delay(view.core(), ticket))))
}

fn allow(view: &View, request: AllowRequest) -> Result<Resolved> {
    let ticket = find(view, &request.ticket)?;
    let seen = request.commit.map(|commit| commit.parse()).transpose()?;
    let next = match ticket.id {
        TicketId::Issue { .. } => "its change will be published",
        TicketId::Entry { .. } => "its change will land",
    };
    let message = format!("allowed {}; {next}{}", ticket.id.short(), delay(view.core(), ticket));
    Ok(Resolved::new(Input::Allow { ticket: ticket.id.clone(), seen }, message))
}

fn approve(view: &View, request: ApproveRequest) -> Result<Resolved> {
    let is_of_stack = request.stack();
    let ApproveRequest { ticket, head, base, others, grace, .. } = request;
    let id = find(view, &ticket)?.id.clone();
    let (approved, input) = match head {
        Some(_) if is_of_stack => bail!("`head` names one pull request, and `stack` several"),
        Some(head) => {
            let all = [v1::SeenPull { ticket, head, base }].into_iter().chain(others);
            let pulls: Vec<_> = all.map(|pull| seen(view, pull)).collect::<Result<_>>()?;
            let mut ids: Vec<_> = pulls.iter().map(|pull| pull.ticket.clone()).collect();
            ids.sort_by_cached_key(|id| {
                view.core().stack_to_approve(id).map_or(0, |stack| stack.len())
            });
            (ids, Input::ApproveSeen { pulls, has_grace: grace })
        }
        None if grace || !others.is_empty() => bail!("`others` and `grace` need a `head`"),
        None if is_of_stack => (view.core().stack_to_approve(&id)?, Input::ApproveStack(id)),
        None => (vec![id.clone()], Input::Approve(id)),
    };
    Ok(Resolved { inputs: vec![input], report: Box::new(move |core| outlook(core, &approved)) })
}

/// Says what follows for tickets that have just been approved.
fn outlook(core: &Core, approved: &[TicketId]) -> String {
    let names = approved.iter().map(TicketId::short).collect::<Vec<_>>().join(", ");
    let tickets: Vec<_> = approved.iter().filter_map(|id| core.ticket(id)).collect();
    let obstacle =
        tickets.iter().find_map(|ticket| Some((ticket, core.pull_of(ticket)?.obstacle?)));
    let lowers =
        approved.iter().flat_map(|id| core.rests_on(id)).filter(|id| !approved.contains(id));
    let lowers: Vec<_> = lowers.map(TicketId::cited).collect();
    let next = match (approved.len(), obstacle) {
        _ if !tickets.iter().all(|ticket| core.may_merge(ticket)) => {
            return format!("approved {names}, but its project has `merge = \"never\"`");
        }
        (1, Some((_, obstacle))) => return format!("approved {names}, but {obstacle}"),
        (_, Some((ticket, obstacle))) => {
            return format!("approved {names}, but as for {}, {obstacle}", ticket.id.cited());
        }
        (1, None) => "it goes to the merge gate",
        (_, None) => "they go to the merge gate in that order",
    };
    let after =
        if lowers.is_empty() { String::new() } else { format!(" after {}", listing(&lowers)) };
    format!("approved {names}; {next}{after}{}", tickets.last().map_or("", |top| delay(core, top)))
}

fn seen(view: &View, v1::SeenPull { ticket, head, base }: v1::SeenPull) -> Result<SeenPull> {
    let fork_point = base.map(|base| base.parse()).transpose()?;
    Ok(SeenPull { ticket: find(view, &ticket)?.id.clone(), head: head.parse()?, fork_point })
}

fn close(view: &View, CloseRequest { ticket, version, grace }: CloseRequest) -> Result<Resolved> {
    let ticket = find(view, &ticket)?;
    if version.is_some() {
        ensure_unchanged(view.core(), ticket, |now| now.version == version)?;
    }
    let message = match (view.core().pull_of(ticket), &ticket.id) {
        (Some(pull), id) => {
            format!(
                "closing the pull request #{}; the issue {} stays open",
                pull.link.number,
                id.cited()
            )
        }
        (None, id @ TicketId::Issue { .. }) => format!("closing the issue {}", id.cited()),
        (None, id @ TicketId::Entry { .. }) => format!("giving up on {}", id.short()),
    };
    let items = view.core().inbox().items;
    let message = match items.iter().find(|item| item.ticket.id == ticket.id).map(|item| item.frees)
    {
        None | Some(0) => message,
        Some(count) => format!("{message}, and it holds up {}", counted(count, "other ticket")),
    };
    Ok(Resolved::new(Input::Close { ticket: ticket.id.clone(), has_grace: grace }, message))
}

fn take_back(view: &View, request: &TakeBackRequest) -> Result<Resolved> {
    let id = find(view, &request.ticket)?.id.clone();
    let inputs = vec![Input::TakeBack(id.clone())];
    let report = move |core: &Core| {
        let standing = core.standing(&id);
        format!(
            "took that back for {}: {}",
            id.short(),
            standing.summary().unwrap_or(&standing.reason)
        )
    };
    Ok(Resolved { inputs, report: Box::new(report) })
}

/// The target is a run if there is one of that id, and otherwise a ticket.
fn cancel(core: &Core, request: &CancelRequest) -> Result<Resolved> {
    let Some(run) = request.target.parse::<RunId>().ok().and_then(|id| core.run(&id)) else {
        let ticket = views::find_ticket(core, &request.target)?;
        return Ok(Resolved::new(
            Input::Cancel(ticket.id.clone()),
            format!("cancelled {}", ticket.id.short()),
        ));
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
    Ok(Resolved::new(Input::StopRun { run: id.clone(), reason }, message))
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
    if runs.any(|run| !(run.state.has_ended() || (run.is_scanned() && core.scanner().is_paused))) {
        return "";
    }
    match ticket.id {
        TicketId::Issue { .. } => ", with the next burn or scan",
        TicketId::Entry { .. } => " when its plan is run again",
    }
}
