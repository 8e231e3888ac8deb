//! What an issue should say of its ticket. That follows from the ticket's state alone, so no way
//! out of a build can leave a claim behind.

use agb_model::{Cause, TicketId};

use super::standing;
use crate::explain::IssueEnding;
use crate::schedule::{Env, Schedule};
use crate::work::{Delivery, News, Notice, State, Ticket};

/// The issues whose tickets this step has changed in a way that they should be told of.
pub(crate) fn new_notices(schedule: &Schedule, env: Env) -> Vec<(TicketId, Notice)> {
    let issues =
        env.work.tickets().changed().filter(|ticket| matches!(ticket.id, TicketId::Issue { .. }));
    let news = issues.filter_map(|ticket| {
        let notice = notice_for(ticket, schedule, env)?;
        (ticket.issue.notice.as_deref() != Some(&notice)).then(|| (ticket.id.clone(), notice))
    });
    news.collect()
}

/// `None` leaves the issue as it is.
fn notice_for(ticket: &Ticket, schedule: &Schedule, env: Env) -> Option<Notice> {
    let issue = &ticket.issue;
    let failure = issue.failure.clone();
    // An issue that has never been told anything is told only of a claim or a dead end.
    let told = issue.notice.as_ref().map(|notice| &notice.news);
    let news = match (ticket.state(), ticket.builder()) {
        (State::Joined, _) => return notice_for_follower(ticket, schedule, env),
        (State::Building { .. } | State::Candidate { .. }, Some(machine))
            if env.work.goes_on(ticket, env.for_work()) =>
        {
            News::Claimed { machine: machine.clone(), attempt: ticket.attempts, failure }
        }
        (State::Parked { reason } | State::Failed { reason }, _) => {
            let vague = ticket.feedback.as_ref().filter(|failure| failure.cause == Cause::TooVague);
            News::Parked {
                reason: reason.clone(),
                questions: vague.map(|failure| failure.evidence.clone()),
                work: ticket.last_work.clone(),
                is_asking: ticket.is_asking(),
                question: ticket.open_question().map(Box::new),
            }
        }
        (State::AwaitingConsent { commit, .. }, _) => News::AwaitingConsent {
            commit: commit.clone(),
            consent: ticket.consent.clone().unwrap_or_default(),
        },
        (State::NothingToDo { evidence }, _) => News::NothingToDo {
            evidence: evidence.clone(),
            is_confirmed: !ticket.awaits_confirmation(),
        },
        (State::Cancelled, _) => News::Ended { reason: IssueEnding::Cancelled.to_string() },
        _ if told.is_none() => return None,
        (State::Withdrawn { reason }, _) => News::Ended { reason: reason.clone() },
        (State::Delivered(Delivery::PullRequest(pull)), _) => {
            let tickets = env.work.tickets();
            let lead = &tickets[tickets.lead_of(&ticket.id)];
            News::Opened {
                url: pull.url.clone(),
                unchecked: lead.issue.pull_state.unchecked_head().cloned(),
            }
        }
        (State::Delivered(Delivery::Merged { .. }), _) => match told? {
            // The forge shows the merge by itself.
            News::Opened { .. } => return None,
            _ => News::Ended { reason: IssueEnding::Merged.to_string() },
        },
        (State::Backoff { until, .. }, _) => News::Waiting { failure, until: Some(*until) },
        (
            State::Waiting
            | State::Ready
            | State::Building { .. }
            | State::AwaitingBase { .. }
            | State::Candidate { .. }
            | State::Blocked { .. },
            _,
        ) => match told? {
            // The end of a backoff is not worth a write.
            News::Waiting { failure: known, .. } if *known == failure => return None,
            _ => News::Waiting { failure, until: None },
        },
    };
    let run = issue.builder.as_ref().map(|(_, run)| run).or(ticket.runs.keys().next())?;
    Some(Notice { run: run.clone(), news })
}

/// A follower is claimed when its lead is, and keeps its ready label if the lead is parked.
fn notice_for_follower(ticket: &Ticket, schedule: &Schedule, env: Env) -> Option<Notice> {
    let tickets = env.work.tickets();
    let lead = &tickets[tickets.lead_of(&ticket.id)];
    if lead.id == ticket.id {
        return None;
    }
    let Notice { run, news } =
        notice_for(lead, schedule, env).or(lead.issue.notice.as_deref().cloned())?;
    let news = match news {
        News::Claimed { .. } | News::Waiting { .. } | News::AwaitingConsent { .. } => news,
        _ => {
            let reason = standing(&lead.id, schedule, env).reason;
            News::Waiting {
                failure: Some(
                    IssueEnding::LeadStopped { lead: &lead.id, reason: &reason }.to_string(),
                ),
                until: None,
            }
        }
    };
    Some(Notice { run, news })
}
