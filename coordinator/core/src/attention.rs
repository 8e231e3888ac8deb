//! What a ticket needs of its owner. Reading only.

use agb_model::{Cause, Commit, Merge, PullLink};

use crate::pulls::Next;
use crate::ticket::State;
use crate::{Core, Ticket};

#[derive(Debug, Clone, PartialEq)]
pub enum Attention {
    Approval,
    /// Something else that only a person can do, on its pull request.
    Look,
    /// With the question.
    Answer(String),
    Retry,
}

/// An open pull request, as far as it is known.
pub struct OpenPull<'a> {
    pub link: &'a PullLink,
    pub head: Option<&'a Commit>,
    /// All that this head changes, as one commit.
    pub change: Option<&'a Commit>,
    /// The commit of the base that this is on.
    pub fork_point: Option<&'a Commit>,
    /// Whether it has a change that agb did not check.
    pub is_unchecked: bool,
}

impl Core {
    /// A clump needs it once, for its lead.
    pub fn attention_for(&self, ticket: &Ticket) -> Option<Attention> {
        if !ticket.state.is_settled() || self.lead_of(&ticket.id) != ticket.id {
            return None;
        }
        match (&ticket.state, &ticket.feedback) {
            (State::Parked { reason }, Some(asked)) if asked.cause.is_question() => {
                let is_detailed =
                    asked.cause == Cause::TooVague && !asked.evidence.trim().is_empty();
                let question = if is_detailed { &asked.evidence } else { reason };
                (!ticket.stage_times.is_answered).then(|| Attention::Answer(question.clone()))
            }
            (State::Parked { .. } | State::Failed { .. }, _) => {
                self.reason_not_to_retry(&ticket.id).is_none().then_some(Attention::Retry)
            }
            _ => {
                let Next::Rest(_) = self.next_for(ticket)? else { return None };
                let is_wanted = self.may_merge(ticket) && ticket.tracking.proposal.lacks_approval();
                Some(if is_wanted { Attention::Approval } else { Attention::Look })
            }
        }
    }

    /// Whether an approval could lead to a merge.
    pub fn may_merge(&self, ticket: &Ticket) -> bool {
        ticket.runs.keys().map(|run| &self.runs[run]).any(|run| {
            let setting = self.settings.project(&run.repo).map(|project| project.merge());
            setting != Some(Merge::Never)
                || (!run.state.has_ended() && run.spec.merge == Merge::Auto)
        })
    }

    pub fn pull_of(&self, ticket: &Ticket) -> Option<OpenPull<'_>> {
        let tracking = &self.tickets[&self.lead_of(&ticket.id)].tracking;
        let proposal = &tracking.proposal;
        Some(OpenPull {
            link: tracking.pull.as_ref()?,
            head: proposal.head(),
            change: proposal.change(),
            fork_point: proposal.fork_point(),
            is_unchecked: proposal.unchecked_head().is_some(),
        })
    }
}
