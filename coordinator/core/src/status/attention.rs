//! What a ticket needs of its owner.

use agb_model::{Commit, Merge, PullLink};

use crate::explain::{Attention, NoMerge, PullWait};
use crate::merge::{Next, next_for, responsible_run, risk_of};
use crate::schedule::Env;
use crate::work::{State, Ticket};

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
    /// The head at which its present change first appeared.
    pub version: Option<&'a Commit>,
    /// The change that it had when the owner last looked at an earlier version.
    pub seen_before: Option<&'a Commit>,
    pub is_approved: bool,
    /// This is `None` until a scan has seen its head. The inner value says why the risk is not low.
    pub risk: Option<Option<String>>,
    /// Why an approval would not be enough for a merge.
    pub obstacle: Option<String>,
}

/// A clump needs attention only once, for its lead.
pub(crate) fn attention_for(ticket: &Ticket, env: Env) -> Option<Attention> {
    if *env.work.tickets().lead_of(&ticket.id) != ticket.id || ticket.is_closing() {
        return None;
    }
    match (ticket.state(), &ticket.feedback) {
        (State::Parked { .. }, Some(asked)) if asked.cause.is_question() => {
            asked.asked().filter(|_| !ticket.stage_times.is_answered).map(Attention::Answer)
        }
        (State::NothingToDo { .. }, _) => {
            ticket.awaits_confirmation().then_some(Attention::Confirmation)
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
            | State::Blocked { .. }
            | State::Cancelled
            | State::Withdrawn { .. },
            _,
        ) => None,
        (State::Delivered(_), _) => attention_for_pull(ticket, env),
    }
}

fn attention_for_pull(ticket: &Ticket, env: Env) -> Option<Attention> {
    let pull = &ticket.issue.pull_state;
    match next_for(ticket, env.for_merge())? {
        // Whatever is needed then is needed for a pull request below.
        Next::AwaitPerson(PullWait::RestsOn { own: None, .. } | PullWait::Carried(_))
            if !is_unapproved_rebase(ticket, env) =>
        {
            None
        }
        _ if awaits_run(ticket, env) => None,
        Next::AwaitPerson(_) => {
            let lacks_approval = pull.head().is_some() && !is_approved(ticket);
            let may_approve = lacks_approval && may_merge(ticket, env);
            Some(if may_approve { Attention::Approval } else { Attention::Look })
        }
        Next::Rebase | Next::Await(_) if is_unapproved_rebase(ticket, env) => {
            Some(Attention::Approval)
        }
        _ => None,
    }
}

/// Whether agb is only rebasing a pull request that will need an approval afterwards. It stays in the
/// inbox meanwhile, or the rest of a stack would vanish with each merge below it.
fn is_unapproved_rebase(ticket: &Ticket, env: Env) -> bool {
    let pull = &ticket.issue.pull_state;
    let is_rebasing = match &pull.snapshot {
        Some(seen) => pull.was_rebased || seen.needs_rebase || env.work.tickets().is_stale(ticket),
        None => pull.was_rebased,
    };
    let needs_approval = |mode| match mode {
        Merge::Never => false,
        Merge::Approved | Merge::Shadow => true,
        Merge::Auto => {
            pull.snapshot.iter().any(|seen| risk_of(ticket, seen, env.for_merge()).is_some())
        }
    };
    // A review's approval is known only from a snapshot, and a push drops that.
    let may_be_approved = pull.snapshot.is_none() && pull.was_approved_at_push;
    is_rebasing
        && pull.carrier.is_none()
        && pull.requests.is_empty()
        && !(is_approved(ticket) || may_be_approved)
        && responsible_run(ticket, env.for_merge())
            .is_some_and(|run| needs_approval(run.spec.merge))
}

fn is_approved(ticket: &Ticket) -> bool {
    ticket.issue.pull_state.is_approved() || ticket.issue.pull_state.has_command_approval()
}

/// Whether the owner has decided on a pull request, and no burn or scan is there to act on that.
pub(crate) fn awaits_run(ticket: &Ticket, env: Env) -> bool {
    (is_approved(ticket) || !ticket.issue.pull_state.requests.is_empty())
        && next_for(ticket, env.for_merge()) == Some(Next::AwaitPerson(PullWait::NoRun))
}

/// What keeps a lead's pull request from merging, besides an approval and those that it rests on.
fn obstacle_to_merge(lead: &Ticket, env: Env) -> Option<NoMerge> {
    let wait = match next_for(lead, env.for_merge()) {
        None if lead.state().is_dead_end() => return Some(NoMerge::Stopped),
        None | Some(Next::Fix) => return Some(NoMerge::RoundUnderWay),
        Some(Next::Merge | Next::Rebase) => return None,
        Some(Next::Await(wait) | Next::AwaitPerson(wait)) => wait,
    };
    Some(match wait.besides_approval()? {
        PullWait::Draft => NoMerge::Draft,
        PullWait::ChangesRequested { by } => NoMerge::ChangesRequested { by },
        PullWait::LowerClosed { lower, own } if matches!(*own, PullWait::Barred { .. }) => {
            NoMerge::BlockerClosed(lower)
        }
        wait => NoMerge::Waits(wait.to_string()),
    })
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
    let lead = &tickets[tickets.lead_of(&ticket.id)];
    let pull = &lead.issue.pull_state;
    let risk = |seen| risk_of(lead, seen, env.for_merge()).map(|risk| risk.to_string());
    Some(OpenPull {
        link: lead.issue.pull.as_ref()?,
        version: pull.version(),
        seen_before: pull.change_seen_before(),
        is_approved: is_approved(lead),
        risk: pull.snapshot.as_ref().map(risk),
        obstacle: obstacle_to_merge(lead, env).map(|obstacle| obstacle.to_string()),
        head: pull.head(),
        change: pull.change(),
        fork_point: pull.fork_point.as_ref(),
        is_unchecked: pull.unchecked_head().is_some(),
    })
}
