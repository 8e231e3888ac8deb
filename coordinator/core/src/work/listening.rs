//! Acting on what people say: obeying their commands, and getting their remarks to a builder before
//! more work is published.

use agb_model::{Command, CommentKind, Commit, Intent, Merge, Phase, Remark, TicketId};

use super::state::Transition;
use super::{Env, Event, Response, ResponseNews, State, Workload};
use crate::context::Context;
use crate::explain::{NoMerge, OPERATOR, Refusal, TicketEvent, TooLate};

/// A comment by a maintainer or a review bot, on an issue or on its pull request.
#[derive(Clone)]
pub struct HeardComment {
    pub ticket: TicketId,
    /// Its text is empty if the comment has only a command.
    pub remark: Remark,
    pub command: Option<Command>,
    /// The head that it was made on, if it is part of a review.
    pub head: Option<Commit>,
}

impl Workload {
    /// Does what a comment asks for, or replies why not. `phase` is its ticket's.
    pub(crate) fn hear(&mut self, comment: HeardComment, phase: Phase, env: Env) {
        let HeardComment { ticket, remark, command, head } = comment;
        let lead = self.tickets.lead_of(&ticket).clone();
        let heard = self.tickets[&lead].conversation().heard();
        let is_heard = remark.comment.is_some_and(|comment| heard.contains(&comment));
        // A builder may have had an issue's comment, in its brief, before any scan has seen it.
        let is_in_conversation =
            remark.comment.is_some_and(|comment| comment.kind == CommentKind::Conversation);
        if is_heard && (!is_in_conversation || matches!(command, None | Some(Command::Fix(_)))) {
            return;
        }
        let by = remark.author.clone();
        let outcome = match command {
            None => self.pass_on(&lead, remark.clone(), env),
            Some(Command::Fix(text)) => {
                self.note(&ticket, &TicketEvent::FixAsked { by, text }, env.cx);
                self.tickets.edit(&lead, |lead| lead.conversation_mut().mark_heard(remark.comment));
                self.pass_on(&lead, Remark { intent: Intent::Request, ..remark.clone() }, env)
            }
            Some(Command::Answer(text)) if self.tickets[&lead].is_asking() => {
                self.tickets.edit(&lead, |lead| lead.conversation_mut().mark_heard(remark.comment));
                self.answer(&ticket, &by, &text, env)
            }
            Some(Command::Choose { question, answer }) => {
                match self.tickets[&lead].open_question() {
                    Some(asked) if asked.key == question => self.answer(&ticket, &by, &answer, env),
                    _ => Ok(()),
                }
            }
            Some(Command::Answer(_)) => self.pass_on(&lead, remark.clone(), env),
            Some(command) => {
                if !is_heard {
                    self.tickets.edit(&lead, |lead| lead.conversation_mut().keep(remark.clone()));
                }
                self.obey(&ticket, command, by, head, phase, env)
            }
        };
        if let Err(refusal) = outcome {
            self.events.extend(
                Response::refusing(remark, &refusal)
                    .map(|response| Event::Respond(ticket.clone(), Box::new(response))),
            );
            self.note(&ticket, &TicketEvent::CommandRefused(refusal), env.cx);
        }
    }

    /// Gives a ticket's builder the operator's `remarks`. If it has asked something, they are its answer.
    pub(crate) fn tell(
        &mut self,
        id: &TicketId,
        remarks: Vec<Remark>,
        env: Env,
    ) -> Result<(), Refusal> {
        let lead = self.tickets.lead_of(id).clone();
        let ticket = self.tickets.get(&lead).ok_or_else(|| TooLate::Forgotten.refusal(id))?;
        if ticket.is_asking() {
            let texts: Vec<_> = remarks.into_iter().map(|remark| remark.text).collect();
            return self.answer(&lead, "owner", &texts.join("\n\n"), env);
        }
        for remark in remarks {
            let event = TicketEvent::Told { by: OPERATOR.to_owned(), text: remark.text.clone() };
            match self.pass_on(&lead, remark, env) {
                // The message is kept, and the operator is told where the ticket stands.
                Ok(()) | Err(Refusal::Stopped(_) | Refusal::RoundWaits { .. }) => {}
                Err(refusal) => return Err(refusal),
            }
            self.note(&lead, &event, env.cx);
        }
        self.tickets.edit(&lead, |ticket| ticket.issue.closes_at = None);
        Ok(())
    }

    /// Remarks were found just before a candidate was to be published.
    pub(crate) fn hear_late(&mut self, id: &TicketId, remarks: Vec<Remark>, cx: &Context) {
        self.tickets.edit(id, |ticket| {
            remarks.into_iter().for_each(|remark| ticket.conversation_mut().keep_urgent(remark));
        });
        self.return_to_builder(id, cx);
    }

    /// Sends finished work back, because of a remark that its builder has not had.
    pub(super) fn return_to_builder(&mut self, id: &TicketId, cx: &Context) {
        self.tickets.edit(id, |ticket| {
            ticket.conversation_mut().accepted = ticket.start.clone();
            ticket.transition(Transition::TryAgain);
        });
        self.note(id, &TicketEvent::BackForRemarks, cx);
    }

    fn obey(
        &mut self,
        id: &TicketId,
        command: Command,
        by: String,
        head: Option<Commit>,
        phase: Phase,
        env: Env,
    ) -> Result<(), Refusal> {
        match command {
            Command::Retry => {
                self.note(id, &TicketEvent::RetryAsked { by }, env.cx);
                self.retry(id, env)
            }
            Command::Cancel => {
                self.note(id, &TicketEvent::CancelAsked { by }, env.cx);
                self.cancel(id, phase, env)
            }
            Command::Approve => {
                self.approve_by_comment(id, &by, head, env.cx)?;
                match self.obstacle_to_merge(self.tickets.lead_of(id)) {
                    Some(why) => Err(Refusal::ApprovalWaits { ticket: id.short(), why }),
                    None => Ok(()),
                }
            }
            Command::Allow(written_at) => self.allow_by_comment(id, &by, written_at, env.cx),
            Command::Fix(_) | Command::Answer(_) | Command::Choose { .. } | Command::Unknown => {
                Err(Refusal::UnknownCommand)
            }
        }
    }

    /// Keeps a remark for the builder of `lead`'s clump. It is an error if the remark asks for
    /// something, and no builder is about to have it.
    fn pass_on(&mut self, lead: &TicketId, remark: Remark, env: Env) -> Result<(), Refusal> {
        let ticket = &self.tickets[lead];
        let state = ticket.state().clone();
        let intent = remark.intent;
        let awaits_reply =
            intent == Intent::Request || (intent == Intent::Question && !ticket.has_merged());
        let obstacle = self.reason_no_builder_hears(lead).filter(|_| awaits_reply);
        let is_being_worked_on = !state.is_settled() && !state.awaits_consent();
        let has_work = state.is_under_way() || ticket.start.is_some();
        // The first builder finds an issue's comments in its brief.
        let is_in_brief = !has_work && ticket.issue.pull.is_none() && remark.comment.is_some();
        let is_urgent = match intent {
            Intent::Comment => is_being_worked_on && !ticket.issue.pull_state.is_only_rebasing(),
            Intent::Question | Intent::Request => ticket.delivery().is_none(),
            Intent::Finding => false,
        };
        let has_trouble = |seen| ticket.issue.pull_state.trouble(seen).is_some();
        let is_empty = remark.text.is_empty()
            && !ticket.conversation().has_unread()
            && !ticket.issue.pull_state.snapshot.as_ref().is_some_and(has_trouble);
        if intent == Intent::Request && is_empty {
            return Err(obstacle.unwrap_or(Refusal::NothingToFix));
        }
        if ticket.has_merged() || is_in_brief {
            return obstacle.map_or(Ok(()), Err);
        }
        let starts_round = !is_urgent && intent != Intent::Comment && ticket.issue.pull.is_some();
        self.tickets.edit(lead, |ticket| {
            if starts_round {
                if intent != Intent::Finding {
                    ticket.issue.pull_state.record_look();
                }
                ticket.issue.pull_state.request(remark.clone());
            }
            match is_urgent {
                true => ticket.conversation_mut().keep_urgent(remark),
                false => ticket.conversation_mut().keep(remark),
            }
        });
        match state {
            _ if !is_urgent => {}
            State::Candidate { .. } if self.drop_landing(lead, env) => {
                self.return_to_builder(lead, env.cx)
            }
            State::Backoff { .. } if intent == Intent::Request => {
                self.tickets.transition(lead, Transition::EndBackoff)
            }
            State::AwaitingConsent { .. } => {
                self.tickets.revive(lead);
                self.note(lead, &TicketEvent::BackForRemarks, env.cx);
            }
            _ => {}
        }
        obstacle.map_or(Ok(()), Err)
    }

    /// What keeps an approved pull request from merging, until a person has done something more.
    fn obstacle_to_merge(&self, id: &TicketId) -> Option<NoMerge> {
        let ticket = &self.tickets[id];
        let snapshot = ticket.issue.pull_state.snapshot.as_ref();
        if self.runs_of(ticket).all(|run| run.spec.merge == Merge::Never) {
            Some(NoMerge::Manual)
        } else if ticket.state().is_dead_end() {
            Some(NoMerge::Stopped)
        } else if ticket.delivery().is_none() {
            Some(NoMerge::RoundUnderWay)
        } else if snapshot?.is_draft {
            Some(NoMerge::Draft)
        } else {
            snapshot?.objection().map(|review| NoMerge::ChangesRequested { by: review.by.clone() })
        }
    }

    fn reason_no_builder_hears(&self, id: &TicketId) -> Option<Refusal> {
        let ticket = &self.tickets[id];
        if ticket.has_merged() {
            return Some(Refusal::HasMerged(id.short()));
        }
        if ticket.state().is_dead_end() || ticket.state().has_nothing_to_do() {
            return Some(Refusal::Stopped(id.short()));
        }
        let snapshot = ticket.issue.pull_state.snapshot.as_ref();
        let obstacle =
            snapshot.filter(|seen| seen.is_retargeted).and_then(|seen| seen.obstacle.clone());
        let bar = ticket.issue.bar.as_ref().filter(|_| !ticket.issue.is_listed);
        let why = bar.map(|bar| bar.reason.clone()).or(obstacle)?;
        Some(Refusal::RoundWaits { ticket: id.short(), why })
    }

    /// Tells whoever waits for a round on a pull request that it has failed, or is parked.
    pub(super) fn respond_to_trouble(&mut self, id: &TicketId, reason: String, cx: &Context) {
        let ticket = &self.tickets[id];
        let is_awaited = !ticket.conversation().points().is_empty()
            || !ticket.issue.pull_state.requests.is_empty();
        if is_awaited && let Some(pull) = &ticket.issue.pull {
            let news = match ticket.state() {
                State::Backoff { until, .. } => {
                    ResponseNews::Failed { reason, until: until.to_string() }
                }
                _ => ResponseNews::Parked { reason, is_asking: ticket.is_asking() },
            };
            let response = Response::new(pull.number, Vec::new(), news, cx.now);
            self.events.push(Event::Respond(id.clone(), Box::new(response)));
        }
    }
}
