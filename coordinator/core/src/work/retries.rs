//! Starting a ticket afresh, because a person has asked for it or has answered its question.

use std::collections::BTreeSet;

use agb_model::{Cause, Commit, Failure, Intent, Remark, RepoId, TicketId};

use super::{Env, Event, Workload};
use crate::explain::{BuilderText, NoRetry, Refusal, TicketEvent};

/// A person's work on a ticket.
pub struct HandBack {
    /// All of the change, as one commit.
    pub work: Commit,
    /// The subjects of their own commits.
    pub subjects: Vec<String>,
    /// The trailers that credit them.
    pub credits: BTreeSet<String>,
}

impl Workload {
    /// Forgets a ticket's failures and what it has cost. An issue gets its ready label back. A
    /// ticket whose pull request is open is built again, for the same pull request. If that has a
    /// person's commits, the builder goes on from those.
    pub(crate) fn retry(&mut self, id: &TicketId, env: Env) -> Result<(), Refusal> {
        let lead = self.tickets.lead_of(id).clone();
        self.restart(&lead, env)?;
        self.note(&lead, &TicketEvent::StartsAfresh, env.cx);
        self.tickets.edit(&lead, |ticket| {
            ticket.renew_budget();
            let pull = &ticket.issue.pull_state;
            if pull.fix_round.is_none()
                && pull.snapshot.as_ref().is_some_and(|seen| !seen.is_sealed && !seen.is_head_own)
            {
                let trouble = Failure::new(Cause::FixWanted, BuilderText::Retry.to_string());
                ticket.issue.pull_state.begin_round(Some(trouble), false);
                ticket.resume_fix_round();
            }
        });
        Ok(())
    }

    /// Starts a ticket afresh from a person's `work`, which is judged before any builder is called. A
    /// plan that has ended goes on from there when it is run again.
    pub(crate) fn retry_from(
        &mut self,
        id: &TicketId,
        HandBack { work, subjects, credits }: HandBack,
        env: Env,
    ) -> Result<(), Refusal> {
        let lead = self.tickets.lead_of(id).clone();
        let issue = self.tickets.get(&lead).map(|ticket| &ticket.issue);
        if issue.is_some_and(|issue| issue.pull.is_some() && issue.pull_state.snapshot.is_none()) {
            return Err(Refusal::Unseen(lead.short()));
        }
        let write_up =
            self.tickets.get(&lead).map(|ticket| ticket.conversation().write_up().clone());
        if !matches!(self.reason_not_to_retry(&lead), Some(NoRetry::RunEnded)) {
            self.restart(&lead, env)?;
        }
        self.tickets.edit(&lead, |ticket| {
            ticket.renew_budget();
            ticket.drop_work();
            let mut write_up = write_up.unwrap_or_default();
            write_up.summary =
                BuilderText::ByHand { subjects: &subjects, earlier: &write_up.summary }.to_string();
            ticket.conversation_mut().write_up = write_up;
            ticket.conversation_mut().credits.extend(credits);
            if ticket.issue.pull.is_some() {
                ticket.issue.pull_state.begin_round_from(work.clone());
            }
            ticket.last_work = Some(work.clone());
            ticket.start = Some(work);
        });
        self.note(&lead, &TicketEvent::HandedBack, env.cx);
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
            ticket.add_remark(Remark::new(by, &remark, Intent::Comment));
            let asked = question.asked().map(Box::new);
            ticket.feedback = Some(Failure { question: asked, ..question.with_evidence(text) });
            ticket.stage_times.is_answered = true;
        });
        if self.reason_not_to_retry(&lead).is_some() { Ok(()) } else { self.restart(&lead, env) }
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
        if let Some(project) = self.project_of(id) {
            self.await_scan(id, &RepoId::of_project(&project.api_url, &project.repo));
            self.events.push(Event::RelabelReady(id.clone()));
        }
        Ok(())
    }
}
