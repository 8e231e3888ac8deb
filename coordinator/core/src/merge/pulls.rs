//! Taking each open pull request's next step, as the merge gate has worked it out.

use std::collections::BTreeMap;

use agb_model::{Merge, TicketId};

use super::batch::QueueEntry;
use super::gate::{
    Next, authorisation, next_for, next_under, precondition, responsible_run, risk_of,
};
use super::{Env, Event, MergeQueue, Purpose};
use crate::fleet::Mode;
use crate::work::{Landings, Run, Ticket};

/// An open pull request, with its next step and the run that would take it.
struct OpenPull<'a> {
    ticket: &'a Ticket,
    run: Option<&'a Run>,
    next: Next,
}

impl MergeQueue {
    /// Takes each open pull request's next step, and drops a landing that is no longer that step.
    pub(crate) fn advance_pulls(&mut self, env: Env) {
        let with_step = |ticket| {
            Some(OpenPull {
                ticket,
                run: responsible_run(ticket, env),
                next: next_for(ticket, env)?,
            })
        };
        let mut pulls: Vec<_> = env.work.tickets().with_pulls().filter_map(with_step).collect();
        // Merges go before rebases, which each merge may make necessary again.
        pulls.sort_by_key(|pull| pull.next != Next::Merge);
        let mut turns = BTreeMap::new();
        for OpenPull { ticket, run, next } in &pulls {
            let wanted = match next {
                Next::Merge => entry_for(ticket).map(|entry| (Purpose::Merge, entry)),
                Next::Rebase => entry_for(ticket).map(|entry| (Purpose::Rebase, entry)),
                _ => None,
            };
            if let Some(landing) = self.landing_of(&ticket.id)
                && let Some(queued) = landing.entry(&ticket.id)
            {
                let has_same_head =
                    wanted.as_ref().is_some_and(|(_, entry)| entry.head == queued.head);
                // A merge is made in the name of its landing's run. If only another run allows it
                // now, it starts over under that one.
                let mode = env.work.runs()[&landing.run].spec.merge;
                let is_still_wanted = has_same_head && next_under(ticket, mode, env) == *next;
                if is_still_wanted || !self.can_drop(&ticket.id) {
                    continue;
                }
                self.drop_landing_of(&ticket.id);
            }

            let Some(run) = run.filter(|_| env.fleet.mode() == Mode::Active) else { continue };
            self.events.extend(shadow(ticket, run, env));
            if let Some((purpose, lead)) = wanted {
                let turn = *turns.entry(&run.id).or_insert_with(|| turn_in(run, env));
                if turn.is_some_and(|turn| *turn != ticket.id) {
                    continue;
                }
                let batches = purpose == Purpose::Merge && !merges_singly(ticket, run);
                let mergeable = pulls.iter().filter(|other| {
                    other.next == Next::Merge && other.run.is_some_and(|own| own.id == run.id)
                });
                let others =
                    mergeable.filter_map(|other| entry_for(other.ticket)).take_while(|_| batches);
                self.begin(run, lead, purpose, others, env);
            } else if *next == Next::Fix {
                self.events
                    .push(Event::FixRoundWanted { ticket: ticket.id.clone(), run: run.id.clone() });
            }
        }
    }
}

/// The pull request that is to merge before any other is merged or rebased, where the forge wants
/// each branch to be up to date. It has been rebased for that, and another merge would undo it.
pub(crate) fn turn_in<'a>(run: &Run, env: Env<'a>) -> Option<&'a TicketId> {
    let is_on_its_way = |ticket: &&Ticket| {
        let pull = &ticket.issue.pull_state;
        let may_merge = |seen| authorisation(ticket, seen, run.spec.merge, env) == Next::Merge;
        pull.was_rebased
            && !pull.is_stacked()
            && ticket.runs.contains_key(&run.id)
            && pull.snapshot.as_ref().is_none_or(may_merge)
            && matches!(next_for(ticket, env), Some(Next::Merge | Next::Await(_)))
    };
    let pulls = env.work.tickets().with_pulls().take_while(|_| run.needs_current_branches);
    let latest =
        pulls.filter(is_on_its_way).max_by_key(|ticket| ticket.issue.pull_state.head_known_since());
    latest.map(|ticket| &ticket.id)
}

fn entry_for(ticket: &Ticket) -> Option<QueueEntry> {
    let snapshot = ticket.issue.pull_state.snapshot.as_ref()?;
    Some(QueueEntry {
        ticket: ticket.id.clone(),
        candidate: snapshot.change.clone(),
        head: Some(snapshot.head.clone()),
    })
}

/// Whether the forge would stop a batch after its lead. It would if it has a merge queue of its
/// own, or wants each branch to be up to date.
fn merges_singly(lead: &Ticket, run: &Run) -> bool {
    run.needs_current_branches
        || lead.issue.pull_state.snapshot.as_ref().is_some_and(|snapshot| snapshot.has_queue)
}

/// What `auto` would have done with a pull request, once for each head that is fit to merge.
fn shadow(ticket: &Ticket, run: &Run, env: Env) -> Option<Event> {
    let pull = &ticket.issue.pull_state;
    let snapshot = pull.snapshot.as_ref().filter(|_| run.spec.merge == Merge::Shadow)?;
    let is_due = pull.shadowed.as_ref() != Some(&snapshot.head)
        && snapshot.stack.is_none()
        && precondition(pull, snapshot, env.cx.now).is_none();
    is_due.then(|| Event::Shadowed {
        ticket: ticket.id.clone(),
        head: snapshot.head.clone(),
        risk: risk_of(ticket, snapshot, env),
    })
}
