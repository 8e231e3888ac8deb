//! Starting a ticket afresh, because a person has asked for it or has answered its question.

use agb_model::text::one_line;
use agb_model::{Remark, RepoId, TicketId};

use crate::explain::FORGOTTEN;
use crate::ticket::State;
use crate::{Core, Delivery, LabelSwap, Refusal, Ticket};

impl Core {
    /// Forgets a ticket's failures and what it has cost. An issue gets its ready label back, and one
    /// whose pull request is open is built again, for the same pull request.
    pub fn retry(&mut self, id: &TicketId) -> Result<(), Refusal> {
        let id = &self.lead_of(id);
        self.restart_ticket(id)?;
        self.tickets.edit(id, Ticket::renew_budget);
        Ok(())
    }

    fn restart_ticket(&mut self, id: &TicketId) -> Result<(), Refusal> {
        let why = self.reason_not_to_retry(id);
        let is_landing = why.is_none() && !self.abandon_landing_of(id);
        if let Some(why) = why.or(is_landing.then(|| "it is landing at this moment".to_owned())) {
            return Err(Refusal::NoRetry { ticket: id.short(), why });
        }
        self.tickets.edit(id, |ticket| {
            ticket.start_afresh();
            ticket.tracking.approval.iter_mut().for_each(|approval| approval.is_carried = true);
        });
        self.tickets.revive(id);
        self.note(id, "starts afresh".to_owned());
        if let Some(project) = self.project_of(id) {
            self.await_scan(id, &RepoId::of_project(&project.api_url, &project.repo));
            self.owe_post(id, |post| post.swap = Some(LabelSwap::Ready));
        }
        Ok(())
    }

    /// Gives a builder or a planner the answer to its question, and has the ticket go on from where
    /// it was. A plan that has ended goes on when it is run again.
    pub fn answer(&mut self, id: &TicketId, by: &str, text: &str) -> Result<(), Refusal> {
        let id = &self.lead_of(id);
        let parked = self.tickets.get(id).filter(|ticket| ticket.state.is_parked());
        let question = parked.and_then(|ticket| ticket.feedback.clone());
        let question = question.filter(|it| it.cause.is_question());
        let question = question.ok_or_else(|| Refusal::NoQuestion(id.short()))?;
        self.note(id, format!("{by} answers: {}", one_line(text, 200)));
        self.tickets.edit(id, |ticket| {
            ticket.hear(Remark { author: by.to_owned(), text: format!("({question})\n\n{text}") });
            ticket.feedback = Some(question.with_evidence(text));
            ticket.stage_times.is_answered = true;
        });
        if self.reason_not_to_retry(id).is_some() { Ok(()) } else { self.restart_ticket(id) }
    }

    pub(crate) fn reason_not_to_retry(&self, id: &TicketId) -> Option<String> {
        let Some(ticket) = self.tickets.get(id) else { return Some(format!("it is {FORGOTTEN}")) };
        let is_entry = matches!(id, TicketId::Entry { .. });
        let mut needs = self.tickets.unmet_needs(id);
        if let Some(need) = needs.find(|need| self.tickets[need].state.is_dead_end()) {
            return Some(format!("it needs {}, so retry that", need.short()));
        }
        let why = match ticket.state {
            State::Building { .. } | State::Candidate { .. } => "it is under way; cancel it first",
            State::Delivered(Delivery::Merged { .. }) => "it has merged",
            _ if is_entry && !ticket.runs.keys().any(|run| self.is_running(run)) => {
                "its run has ended; running its plan again retries it"
            }
            _ => return None,
        };
        Some(why.to_owned())
    }
}
