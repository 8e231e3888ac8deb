//! One ticket: where it stands, how it got there, and the evidence on its change.

use agb_core::{Attention, Core, InboxItem, Judged, Note, OpenPull, Ticket};
use agb_model::text::{one_line, printable};
use agb_model::{Cause, Failure, Remark, TicketId, WriteUp};
use agb_proto::v1;
use tonic::Status;

use super::runs::home_run;
use super::{enums, quota};
use crate::project::Repos;

const LOW_RISK: &str = "it changes only ordinary source, tests or prose";

pub(crate) fn ticket(core: &Core, ticket: &Ticket) -> v1::TicketView {
    let standing = core.standing(&ticket.id);
    let attention = core.attention_for(ticket);
    let question = match &attention {
        Some(Attention::Answer(question)) => Some(question.clone()),
        _ => None,
    };
    let is_builder_asking =
        ticket.feedback.iter().any(|asked| asked.cause == Cause::BuilderQuestion);
    let prefix = if is_builder_asking { Failure::QUESTION_PREFIX } else { "" };
    let pull = core.pull_of(ticket);
    let since = ticket.stage_times.since.unwrap_or_default();
    let version = match pull.as_ref().and_then(|pull| pull.version) {
        Some(head) if ticket.delivery().is_some() => Some(head.short().to_owned()),
        _ => attention.is_some().then(|| since.0.to_string()),
    };
    v1::TicketView {
        id: ticket.id.short(),
        issue_name: issue_name(&ticket.id),
        phase: standing.phase.into(),
        summary: standing.summary().map(Into::into),
        reason: standing.reason,
        title: one_line(&core.brief_of(ticket).title, 300),
        full_id: ticket.id.to_string(),
        run_id: home_run(core, ticket).map(|run| run.id.to_string()).unwrap_or_default(),
        agent: standing.agent.map(Into::into),
        attempts: ticket.attempts,
        strikes: ticket.strikes(),
        held_up: core.is_ticket_held_up(ticket),
        stage: enums::stage(ticket.stage_times.stage),
        since: since.to_string(),
        stalled: core.is_stalled(ticket),
        needs: attention.as_ref().map(enums::need),
        question: question.as_ref().map(|question| format!("{prefix}{}", question.text)),
        question_text: question.as_ref().map(|question| question.text.clone()),
        options: question.map(|question| question.options).unwrap_or_default(),
        version: version.map(|version| format!("{}-{version}", ticket.attempts)),
        can_take_back: core.can_take_back(ticket),
        issue_url: core.url_of(ticket).map(Into::into),
        blocked_by: ticket.blocked_by().map(ToString::to_string),
        past_pull: ticket
            .past_pull()
            .map(|pull| v1::PastPull { number: pull.number, url: pull.url.clone() }),
        pull: pull.map(|pull| pull_view(pull, ticket)),
        rests_on: core.rests_on(&ticket.id).into_iter().map(TicketId::short).collect(),
        after: core.predecessors_of(ticket).into_iter().map(ToString::to_string).collect(),
    }
}

fn pull_view(pull: OpenPull, ticket: &Ticket) -> v1::PullView {
    let risk = |reason: Option<String>| v1::RiskView {
        is_low: reason.is_none(),
        reason: reason.unwrap_or_else(|| LOW_RISK.to_owned()),
    };
    v1::PullView {
        number: pull.link.number,
        url: pull.link.url.clone(),
        head: pull.head.map(ToString::to_string),
        base: pull.fork_point.map(ToString::to_string),
        is_unchecked: pull.is_unchecked,
        is_approved: pull.is_approved,
        risk: pull.risk.map(risk),
        obstacle: pull.obstacle,
        is_issue_edited: ticket.is_issue_edited(),
        has_changed_since_seen: pull.seen_before.is_some(),
    }
}

pub(crate) fn inbox(core: &Core) -> v1::Inbox {
    let item = |InboxItem { ticket, frees, stack, .. }| v1::InboxItem {
        ticket: self::ticket(core, ticket),
        frees: frees as u32,
        stack: stack.map(ToString::to_string),
        account: account(ticket),
        doubts: WriteUp::split_doubts(ticket.summary()).1,
    };
    v1::Inbox { items: core.inbox().items.into_iter().map(item).collect() }
}

fn account(ticket: &Ticket) -> Option<String> {
    Some(ticket.summary().to_owned()).filter(|account| !account.is_empty())
}

fn remark(Remark { author, text, line, reply, .. }: &Remark) -> v1::RemarkView {
    let place = line.as_ref().map(|line| match line.number {
        Some(number) => format!("{}:{number}", line.path),
        None => line.path.clone(),
    });
    v1::RemarkView { author: author.clone(), text: printable(text), place, reply: reply.clone() }
}

/// Names an issue with its repository, as in shop#821. An entry of a plan has no such name.
pub(super) fn issue_name(id: &TicketId) -> Option<String> {
    match id {
        TicketId::Issue { project, number } => Some(format!("{}#{number}", project.name())),
        TicketId::Entry { .. } => None,
    }
}

pub(crate) fn note(ticket: &TicketId, note: &Note) -> v1::Note {
    v1::Note {
        at: note.at.to_string(),
        ticket: ticket.short(),
        text: note.text.clone(),
        starts_attempt: note.starts_attempt(),
    }
}

pub(crate) fn explanation(core: &Core, repos: &Repos, ticket: &Ticket) -> v1::Explanation {
    // A question is no failure, and once it is answered its evidence is the answer.
    let failure = ticket.feedback.as_ref().filter(|failure| !failure.cause.is_question());
    let detail = failure.map(|failure| printable(&failure.evidence));
    let brief = core.brief_of(ticket);
    v1::Explanation {
        ticket: self::ticket(core, ticket),
        reason_names_phase: core.standing(&ticket.id).names_phase,
        history: ticket.history.iter().map(|entry| note(&ticket.id, entry)).collect(),
        failure_detail: detail.filter(|detail| !detail.trim().is_empty()),
        evidence: ticket.judged.as_deref().map(evidence),
        text: printable(&brief.body),
        account: account(ticket),
        doubts: WriteUp::split_doubts(ticket.summary()).1,
        remarks: brief.comments.iter().chain(ticket.remarks()).map(remark).collect(),
        failure: ticket.last_failure().map(Into::into),
        design: ticket.design.as_deref().cloned().map(Into::into),
        tier_choice: core.tier_choice_of(ticket).map(super::learning::tier_choice),
        kept_work: kept_work(core, repos, ticket),
        usage: ticket.usage.into(),
        calls: ticket.calls.iter().map(quota::call).collect(),
    }
}

/// Says where the ticket's latest work is, unless that has been delivered.
fn kept_work(core: &Core, repos: &Repos, ticket: &Ticket) -> Option<v1::KeptWork> {
    let commit = ticket.last_work.as_ref().filter(|_| ticket.delivery().is_none())?;
    let mirror = repos.path_of(&home_run(core, ticket)?.repo);
    // A store that was restored from a backup has no mirrors.
    mirror.exists().then(|| v1::KeptWork {
        repo: mirror.display().to_string(),
        r#ref: ticket.id.slug().rescue_ref(commit),
    })
}

pub(crate) fn evidence(judged: &Judged) -> v1::EvidenceView {
    let Judged { evidence, agent, models, cost, is_outdated, .. } = judged;
    v1::EvidenceView {
        record: evidence.clone().into(),
        agent: agent.to_string(),
        models: models.iter().map(|(role, model)| (role.to_string(), model.clone())).collect(),
        cost_usd: cost.dollars(),
        needs_person: evidence.needs_person(),
        is_outdated: *is_outdated,
    }
}

/// Finds the one ticket that a person means by `name`.
pub(crate) fn find_ticket<'a>(core: &'a Core, name: &str) -> Result<&'a Ticket, Status> {
    let matches: Vec<_> = core.tickets().filter(|ticket| ticket.id.answers_to(name)).collect();
    match &matches[..] {
        [ticket] => Ok(ticket),
        [] => Err(Status::not_found(format!(
            "there is no ticket {name:?}; `agbctl status` lists them"
        ))),
        several => {
            let names: String = several.iter().map(|ticket| format!("\n  {}", ticket.id)).collect();
            Err(Status::invalid_argument(format!("{name:?} is ambiguous; name one of:{names}")))
        }
    }
}
