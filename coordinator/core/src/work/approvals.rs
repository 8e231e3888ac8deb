//! Approving a pull request by a command, and taking that back.

use std::time::Duration;

use agb_model::{Commit, TicketId};

use super::{Env, Event, PullState, Workload};
use crate::context::Context;
use crate::explain::{NoTakingBack, OPERATOR, Refusal, TicketEvent};

/// How long an approval or a closing waits, if it is to leave time for undoing a slip.
pub(crate) const GRACE: Duration = Duration::from_secs(8);

/// A pull request's diff, by both of its ends.
#[derive(Debug, Clone)]
pub struct SeenPull {
    pub ticket: TicketId,
    pub head: Commit,
    pub fork_point: Option<Commit>,
}

impl Workload {
    /// The operator approves the change that a ticket's pull request has now.
    pub(crate) fn approve(&mut self, id: &TicketId, cx: &Context) -> Result<(), Refusal> {
        self.approve_head(id, OPERATOR, |pull| pull.head().cloned(), cx)
    }

    /// The operator approves a ticket's pull request, and all that must merge before it.
    pub(crate) fn approve_stack(&mut self, id: &TicketId, cx: &Context) -> Result<(), Refusal> {
        let stack = self.stack_to_approve(id)?;
        let is_unseen = |id: &&TicketId| self.tickets[id].issue.pull_state.head().is_none();
        if let Some(unseen) = stack.iter().find(is_unseen) {
            return Err(Refusal::Unseen(unseen.short()));
        }
        stack.iter().try_for_each(|id| self.approve(id, cx))
    }

    /// The leads of a ticket's pull request and of all that it rests on, lowest first.
    pub(crate) fn stack_to_approve(&self, id: &TicketId) -> Result<Vec<TicketId>, Refusal> {
        let stack = self.tickets.stack_under([&self.pull_owner(id)?]);
        Ok(stack.into_iter().map(|ticket| ticket.id.clone()).collect())
    }

    /// Approves all of these diffs, or none if one has changed by more than a rebase of agb's own.
    pub(crate) fn approve_seen(
        &mut self,
        pulls: Vec<SeenPull>,
        has_grace: bool,
        cx: &Context,
    ) -> Result<(), Refusal> {
        let leads: Result<Vec<_>, _> = pulls.iter().map(|seen| self.check_seen(seen)).collect();
        for (lead, seen) in leads?.into_iter().zip(pulls) {
            let is_rebased = self.tickets[&lead].issue.pull_state.head() != Some(&seen.head);
            self.approve_head(&lead, OPERATOR, |_| Some(seen.head), cx)?;
            self.edit_pull(&lead, |pull| pull.grace_since = has_grace.then_some(cx.now));
            // Only a scan can tell that the rebase has left the approved change as it was.
            if is_rebased && let Some(run) = self.tickets[&lead].runs.keys().next() {
                let repo = self.runs[run].repo.clone();
                self.forget_snapshot(&lead);
                self.events.push(Event::Touched { repo: repo.clone(), ticket: lead });
                self.events.push(Event::ScanWanted(repo));
            }
        }
        Ok(())
    }

    /// The owner has been shown this diff. One that is no longer the pull request's is ignored.
    pub(crate) fn record_look(&mut self, seen: &SeenPull) {
        let Ok(lead) = self.check_seen(seen) else { return };
        let pull = &self.tickets[&lead].issue.pull_state;
        if pull.version().is_some_and(|version| !pull.versions.is_seen(version)) {
            self.edit_pull(&lead, PullState::record_look);
        }
    }

    /// Takes back a closing that has yet to happen, or else an approval whose merge has not started.
    pub(crate) fn take_back(&mut self, id: &TicketId, env: Env) -> Result<(), Refusal> {
        let lead = self.tickets.lead_of(id).clone();
        if let Some(why) = self.reason_not_to_take_back(&lead, env) {
            return Err(Refusal::NoTakingBack { ticket: id.short(), why });
        }
        if self.tickets[&lead].is_closing() {
            self.tickets.edit(&lead, |ticket| ticket.issue.closes_at = None);
            self.note(&lead, &TicketEvent::ClosingTakenBack, env.cx);
        } else {
            self.drop_landing(&lead, env);
            self.edit_pull(&lead, PullState::unapprove);
            self.note(&lead, &TicketEvent::Unapproved, env.cx);
        }
        Ok(())
    }

    pub(crate) fn reason_not_to_take_back(
        &self,
        lead: &TicketId,
        env: Env,
    ) -> Option<NoTakingBack> {
        let Some(ticket) = self.tickets.get(lead) else { return Some(NoTakingBack::Nothing) };
        let pull = &ticket.issue.pull_state;
        if ticket.is_closing() {
            None
        } else if ticket.has_merged() {
            Some(NoTakingBack::Merged)
        } else if env.landings.is_merging(lead) || pull.is_enqueued {
            Some(NoTakingBack::Merging)
        } else if let Some(review) = pull.approving_review() {
            Some(NoTakingBack::Reviewed { by: review.by.clone() })
        } else {
            (!pull.has_command_approval()).then_some(NoTakingBack::Nothing)
        }
    }

    /// A review is of its own head. Any other comment is about the head that was there at the scan
    /// before the one that finds it.
    pub(super) fn approve_by_comment(
        &mut self,
        id: &TicketId,
        by: &str,
        reviewed: Option<Commit>,
        cx: &Context,
    ) -> Result<(), Refusal> {
        self.approve_head(id, by, |pull| reviewed.or(pull.commented_head.clone()), cx)
    }

    /// Returns the lead whose pull request still has the change that was `seen`.
    fn check_seen(&self, seen: &SeenPull) -> Result<TicketId, Refusal> {
        let lead = self.pull_owner(&seen.ticket)?;
        let pull = &self.tickets[&lead].issue.pull_state;
        let head = pull.head().ok_or_else(|| Refusal::Unseen(seen.ticket.short()))?;
        let is_present =
            *head == seen.head && (seen.fork_point.is_none() || seen.fork_point == pull.fork_point);
        if is_present || pull.versions.has_rebased(&seen.head, seen.fork_point.as_ref()) {
            Ok(lead)
        } else {
            Err(Refusal::Changed(seen.ticket.short()))
        }
    }

    fn approve_head(
        &mut self,
        id: &TicketId,
        by: &str,
        head_of: impl FnOnce(&PullState) -> Option<Commit>,
        cx: &Context,
    ) -> Result<(), Refusal> {
        let lead = self.pull_owner(id)?;
        let head = head_of(&self.tickets[&lead].issue.pull_state);
        let head = head.ok_or_else(|| Refusal::Unseen(id.short()))?;
        self.note(&lead, &TicketEvent::Approved { by: by.to_owned(), head: head.clone() }, cx);
        self.tickets.edit(&lead, |ticket| {
            ticket.issue.closes_at = None;
            ticket.issue.pull_state.approve(by, head);
        });
        Ok(())
    }

    /// The lead of a ticket's clump, if that has an open pull request.
    fn pull_owner(&self, id: &TicketId) -> Result<TicketId, Refusal> {
        let lead = self.tickets.with_open_pull(self.tickets.lead_of(id));
        lead.map(|lead| lead.id.clone()).ok_or_else(|| Refusal::NoPull(id.short()))
    }
}
