//! What agb says back to people, and how a round ends that has answered them.

use agb_model::{Commit, Intent, Remark, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Delivery, Event, Workload};
use crate::context::Context;
use crate::explain::{Refusal, TicketEvent};

/// What is to be said on an issue or a pull request, and in the threads of `points`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Response {
    /// This tells it from the other responses on its subject, so that it is posted once.
    pub key: String,
    /// The number of the issue or the pull request.
    pub subject: u64,
    pub points: Vec<Remark>,
    pub news: ResponseNews,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ResponseNews {
    /// A builder has had the points. `head` is `None` if nothing was pushed.
    Round {
        head: Option<Commit>,
        reply: String,
        /// Whether its new message was not used, since that would rewrite a person's commits.
        keeps_message: bool,
    },
    /// A round has failed, and is to be tried again.
    Failed {
        reason: String,
        until: String,
    },
    Refused {
        reason: String,
    },
    Parked {
        reason: String,
        is_asking: bool,
    },
}

impl Response {
    pub(super) fn new(
        subject: u64,
        points: Vec<Remark>,
        news: ResponseNews,
        now: Timestamp,
    ) -> Self {
        Self { key: now.0.to_string(), subject, points, news }
    }

    /// The answer to a command that is not obeyed, if that was given on a forge.
    pub(crate) fn refusing(remark: Remark, refusal: &Refusal) -> Option<Self> {
        let comment = remark.comment?;
        Some(Self {
            key: format!("{:?}-{}", comment.kind, comment.id),
            subject: comment.subject,
            points: vec![remark],
            news: ResponseNews::Refused { reason: refusal.to_string() },
        })
    }
}

impl Workload {
    /// A builder's work is about to be recorded as published, at `head` if anything was pushed.
    pub(crate) fn conclude_round(&mut self, id: &TicketId, head: Option<Commit>, cx: &Context) {
        let keeps_message = head.is_none() && self.tickets[id].conversation().has_new_message();
        let mut answered = Default::default();
        self.tickets.edit(id, |ticket| answered = ticket.conversation_mut().publish());
        let (points, reply) = answered;
        if head.is_some() && !points.is_empty() && self.tickets[id].issue.pull.is_some() {
            self.events.push(Event::RemarksActedOn(id.clone(), points.clone()));
        }
        if head.is_some() && points.iter().any(|point| point.intent == Intent::Request) {
            self.settle_shadow(id, false);
        }
        let general = Some(&reply).filter(|reply| !reply.is_empty());
        self.tickets.edit(id, |ticket| {
            for point in &points {
                ticket.add_remark(Remark {
                    reply: point.reply.clone().or(general.cloned()),
                    ..point.clone()
                });
            }
        });
        // What was said through `agbctl` is answered there, and is not quoted on the forge.
        let (points, told): (Vec<_>, Vec<_>) =
            points.into_iter().partition(|point| point.comment.is_some());
        for answer in told.iter().map(|point| point.reply.as_ref().unwrap_or(&reply)) {
            if !answer.is_empty() {
                self.note(id, &TicketEvent::Replied(answer.clone()), cx);
            }
        }
        let issue = &self.tickets[id].issue;
        let has_news = match head {
            Some(_) => !points.is_empty() || !reply.is_empty(),
            None => !points.is_empty() || told.is_empty(),
        };
        let pull = issue.pull.as_ref().filter(|_| has_news).map(|pull| pull.number);
        let first = points.iter().find_map(|point| point.comment).map(|comment| comment.subject);
        if let Some(subject) = pull.or(first) {
            let response = Response::new(
                subject,
                points,
                ResponseNews::Round { head, reply, keeps_message },
                cx.now,
            );
            self.events.push(Event::Respond(id.clone(), Box::new(response)));
        }
    }

    /// Whatever was to reach a builder, and has not, starts the next round.
    pub(super) fn request_overdue(&mut self, id: &TicketId) {
        self.tickets.edit(id, |ticket| {
            for remark in ticket.conversation_mut().take_overdue() {
                ticket.issue.pull_state.request(remark);
            }
        });
    }

    /// Whether a fix round that has ended with `commit` leaves nothing to push.
    pub(super) fn is_answer_only(&self, id: &TicketId, commit: &Commit) -> bool {
        let ticket = &self.tickets[id];
        let conversation = ticket.conversation();
        ticket.issue.pull_state.fix_round.as_ref().is_some_and(|round| {
            // A person's commits are not rewritten, not even for their message.
            let needs_push = conversation.has_new_message() || round.reruns_check;
            *round.published() == *commit
                && conversation.accepted.as_ref() == Some(commit)
                && (round.has_others_commits || !needs_push)
        })
    }

    /// Ends such a round. It counts against `fix_rounds` only if a check or a bot has started it.
    pub(super) fn end_round_with_answer(&mut self, id: &TicketId, cx: &Context) {
        let ticket = &self.tickets[id];
        let Some(pull) = ticket.issue.pull.clone() else { return };
        let has_findings =
            ticket.conversation().points().iter().any(|point| point.intent == Intent::Finding);
        if ticket.conversation().has_new_summary() {
            self.events.push(Event::SummaryChanged { ticket: id.clone(), number: pull.number });
        }
        self.conclude_round(id, None, cx);
        self.edit_pull(id, |pull| pull.end_round_unchanged(has_findings));
        self.deliver_clump(id, &Delivery::PullRequest(pull), &TicketEvent::AnsweredOnly, cx);
        self.request_overdue(id);
    }

    /// A person has pushed during a fix round, and its work does not go on top of theirs. The round
    /// starts over from the new head, at no cost.
    pub(crate) fn restart_round(&mut self, id: &TicketId, cx: &Context) {
        let Some(pull) = self.tickets[id].issue.pull.clone() else { return };
        self.edit_pull(id, |pull| {
            pull.end_round_unchanged(false);
            pull.snapshot = None;
        });
        self.deliver_clump(id, &Delivery::PullRequest(pull), &TicketEvent::Overtaken, cx);
        self.request_overdue(id);
    }
}
