//! Starting a ticket afresh, because a person has asked for it or has answered its question.

use agb_model::{Command, Phase, Remark, RepoId, TicketId};

use super::{CommentCommand, Env, Event, Ticket, Workload};
use crate::explain::{BuilderText, NoRetry, Refusal, TicketEvent};

impl Workload {
    /// Forgets a ticket's failures and what it has cost. An issue gets its ready label back. A
    /// ticket whose pull request is open is built again, for the same pull request.
    pub(crate) fn retry(&mut self, id: &TicketId, env: Env) -> Result<(), Refusal> {
        let lead = self.tickets.lead_of(id).clone();
        self.restart(&lead, env)?;
        self.tickets.edit(&lead, Ticket::renew_budget);
        Ok(())
    }

    /// Gives a builder or a planner the answer to its question, and has the ticket go on from where
    /// it was. A plan that has ended goes on when it is run again.
    pub(crate) fn answer(
        &mut self,
        id: &TicketId,
        by: &str,
        text: &str,
        env: Env,
    ) -> Result<(), Refusal> {
        let lead = self.tickets.lead_of(id).clone();
        let parked = self.tickets.get(&lead).filter(|ticket| ticket.state().is_parked());
        let question = parked
            .and_then(|ticket| ticket.feedback.clone())
            .filter(|failure| failure.cause.is_question());
        let question = question.ok_or_else(|| Refusal::NoQuestion(lead.short()))?;

        self.note(
            &lead,
            &TicketEvent::Answered { by: by.to_owned(), text: text.to_owned() },
            env.cx,
        );
        self.tickets.edit(&lead, |ticket| {
            let remark = BuilderText::Answer { question: &question, answer: text }.to_string();
            ticket.add_remark(Remark { author: by.to_owned(), text: remark });
            ticket.feedback = Some(question.with_evidence(text));
            ticket.stage_times.is_answered = true;
        });
        if self.reason_not_to_retry(&lead).is_some() { Ok(()) } else { self.restart(&lead, env) }
    }

    /// Does what a maintainer's comment asks for, or notes why not. `phase` is the ticket's.
    pub(crate) fn obey(&mut self, command: CommentCommand, phase: Phase, env: Env) {
        let CommentCommand { ticket, by, command } = command;
        let outcome = match command {
            Command::Retry => {
                self.note(&ticket, &TicketEvent::RetryAsked { by }, env.cx);
                self.retry(&ticket, env)
            }
            Command::Cancel => {
                self.note(&ticket, &TicketEvent::CancelAsked { by }, env.cx);
                self.cancel(&ticket, phase, env)
            }
            Command::Fix(text) => {
                self.note(
                    &ticket,
                    &TicketEvent::FixAsked { by: by.clone(), text: text.clone() },
                    env.cx,
                );
                self.request_fix(&ticket, Remark { author: by, text })
            }
            Command::Approve => self.approve_by_comment(&ticket, &by, env.cx),
            Command::Allow(written_at) => self.allow_by_comment(&ticket, &by, written_at, env.cx),
            // A second comment finds the ticket going on already, which is not worth a note.
            Command::Answer(text) => self.answer(&ticket, &by, &text, env).or(Ok(())),
        };
        if let Err(refusal) = outcome {
            self.note(&ticket, &TicketEvent::CommandRefused(refusal), env.cx);
        }
    }

    pub(crate) fn reason_not_to_retry(&self, id: &TicketId) -> Option<NoRetry> {
        let Some(ticket) = self.tickets.get(id) else { return Some(NoRetry::Forgotten) };
        let dead_end =
            self.tickets.unmet_needs(id).find(|need| self.tickets[need].state().is_dead_end());
        let is_in_plan = matches!(id, TicketId::Entry { .. });
        let is_running = self.runs_of(ticket).any(|run| run.is_running());
        // Running its plan again leaves such a ticket as it is, so only a retry has it built anew.
        let outlasts_run = ticket.state().awaits_consent() || ticket.state().has_nothing_to_do();
        if let Some(need) = dead_end {
            Some(NoRetry::NeedsDeadEnd(need.clone()))
        } else if ticket.state().is_under_way() {
            Some(NoRetry::UnderWay)
        } else if ticket.has_merged() {
            Some(NoRetry::Merged)
        } else if ticket.state().has_nothing_to_do() && self.tickets.has_unsettled_successor(id) {
            Some(NoRetry::BuiltUpon)
        } else if is_in_plan && !is_running && !outlasts_run {
            Some(NoRetry::RunEnded)
        } else {
            None
        }
    }

    fn restart(&mut self, id: &TicketId, env: Env) -> Result<(), Refusal> {
        if let Some(why) = self.reason_not_to_retry(id) {
            return Err(why.refusal(id));
        }
        if !self.drop_landing(id, env) {
            return Err(NoRetry::Landing.refusal(id));
        }
        self.tickets.edit(id, |ticket| {
            if ticket.state().awaits_consent() {
                ticket.drop_work();
                ticket.resume_fix_round();
            }
            ticket.start_afresh();
            // agb puts the ready label back, and the maintainer's approval carries over to that.
            if let Some(approval) = &mut ticket.issue.approval {
                approval.is_carried = true;
            }
        });
        self.tickets.revive(id);
        self.note(id, &TicketEvent::StartsAfresh, env.cx);
        if let Some(project) = self.project_of(id) {
            self.await_scan(id, &RepoId::of_project(&project.api_url, &project.repo));
            self.events.push(Event::RelabelReady(id.clone()));
        }
        Ok(())
    }
}
