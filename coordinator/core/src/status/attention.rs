//! What a ticket needs of its owner.

use agb_model::{Cause, Commit, Merge, PullLink};

use crate::explain::PullWait;
use crate::merge::{Next, next_for};
use crate::schedule::Env;
use crate::work::{State, Ticket};

#[derive(Debug, Clone, PartialEq)]
pub enum Attention {
    Approval,
    Consent,
    /// Its pull request needs something else that only a person can do.
    Look,
    /// This question needs an answer.
    Answer(String),
    Retry,
}

/// An open pull request, as far as it is known.
pub struct OpenPull<'a> {
    pub link: &'a PullLink,
    pub head: Option<&'a Commit>,
    /// All that this head changes, as one commit.
    pub change: Option<&'a Commit>,
    /// The commit of the base that the change is on.
    pub fork_point: Option<&'a Commit>,
    /// Whether it has a change that agb did not check.
    pub is_unchecked: bool,
}

/// A clump needs attention only once, for its lead.
pub(crate) fn attention_for(ticket: &Ticket, env: Env) -> Option<Attention> {
    if *env.work.tickets().lead_of(&ticket.id) != ticket.id {
        return None;
    }
    match (ticket.state(), &ticket.feedback) {
        (State::Parked { reason }, Some(asked)) if asked.cause.is_question() => {
            let is_detailed = asked.cause == Cause::TooVague && !asked.evidence.trim().is_empty();
            let question = if is_detailed { &asked.evidence } else { reason };
            (!ticket.stage_times.is_answered).then(|| Attention::Answer(question.clone()))
        }
        (State::AwaitingConsent { .. }, _) => Some(Attention::Consent),
        (State::Parked { .. } | State::Failed { .. }, _) => {
            env.work.reason_not_to_retry(&ticket.id).is_none().then_some(Attention::Retry)
        }
        (
            State::Waiting
            | State::Ready
            | State::Backoff { .. }
            | State::Building { .. }
            | State::Joined
            | State::AwaitingBase { .. }
            | State::Candidate { .. }
            | State::NothingToDo { .. }
            | State::Blocked { .. }
            | State::Cancelled
            | State::Withdrawn { .. },
            _,
        ) => None,
        (State::Delivered(_), _) => {
            let Next::AwaitPerson(wait) = next_for(ticket, env.for_merge())? else { return None };
            // Whatever is needed then is needed for a pull request below.
            if matches!(wait, PullWait::RestsOn { own: None, .. } | PullWait::Carried(_)) {
                return None;
            }
            let pull = &ticket.issue.pull_state;
            let lacks_approval = pull.head().is_some() && !pull.is_approved();
            Some(if lacks_approval && may_merge(ticket, env) {
                Attention::Approval
            } else {
                Attention::Look
            })
        }
    }
}

/// Whether an approval could lead to a merge.
pub(crate) fn may_merge(ticket: &Ticket, env: Env) -> bool {
    env.work.runs_of(ticket).any(|run| {
        let setting = env.cx.settings.project(&run.repo).map(|project| project.merge());
        setting != Some(Merge::Never) || (!run.state.has_ended() && run.spec.merge == Merge::Auto)
    })
}

pub(crate) fn pull_of<'a>(ticket: &Ticket, env: Env<'a>) -> Option<OpenPull<'a>> {
    let tickets = env.work.tickets();
    let issue = &tickets[tickets.lead_of(&ticket.id)].issue;
    let pull = &issue.pull_state;
    Some(OpenPull {
        link: issue.pull.as_ref()?,
        head: pull.head(),
        change: pull.change(),
        fork_point: pull.fork_point.as_ref(),
        is_unchecked: pull.unchecked_head().is_some(),
    })
}
