//! What follows when somebody else merges or closes a ticket's pull request.

use agb_model::{Commit, RepoId, TicketId};

use super::state::Transition;
use super::{Env, Event, Workload};
use crate::context::Context;
use crate::explain::{TicketEnd, TicketEvent};
use crate::mutant::Mutant;

#[derive(Clone)]
pub enum PullEnd {
    Merged(Commit),
    Closed,
    /// It was merged into a branch below it, and this ticket's open pull request has that work.
    Carried(TicketId),
    /// It was merged into a branch below it, and nothing will bring that to the base. This is its
    /// change, as one commit.
    Stranded(Commit),
}

impl Workload {
    pub(crate) fn record_pull_end(&mut self, id: &TicketId, repo: &RepoId, end: PullEnd, env: Env) {
        let pull = self.tickets.get(id).and_then(|ticket| ticket.issue.pull.as_ref());
        let Some(number) = pull.map(|pull| pull.number) else { return };
        if !self.drop_landing(id, env) {
            return;
        }
        let end = match end {
            PullEnd::Stranded(change) if Mutant::SideMergeCounts.is_active() => {
                PullEnd::Merged(change)
            }
            end => end,
        };
        match end {
            PullEnd::Merged(commit) => {
                self.events.push(Event::RevokeLeases(id.clone()));
                self.events.push(Event::PullMerged { clump: self.tickets.clump_of(id), number });
                self.record_merge(repo, id, commit, &TicketEvent::PullMerged(number), env.cx);
            }
            PullEnd::Closed => self.record_closing(id, number, env.cx),
            // A clump's followers go where its lead does.
            _ if self.tickets.lead_of(id) != id => {}
            PullEnd::Carried(carrier) => {
                if self.tickets[id].issue.pull_state.carrier.as_ref() != Some(&carrier) {
                    self.edit_pull(id, |pull| pull.carrier = Some(carrier));
                }
            }
            PullEnd::Stranded(change) => self.republish(id, number, change, env.cx),
        }
        self.follow_lower(id, env.cx);
    }

    /// Reports that a ticket's pull request, if it has one, has been merged as a commit or else closed.
    pub(super) fn report_pull_end(&mut self, id: &TicketId, merged_as: Option<Commit>) {
        let Some(pull) = self.tickets[id].issue.pull.clone() else { return };
        self.settle_shadow(id, merged_as.is_some());
        let kind = self.tickets.kind_of(id);
        self.events.push(Event::PullEnded { ticket: id.clone(), kind, pull, merged_as });
    }

    fn record_closing(&mut self, id: &TicketId, number: u64, cx: &Context) {
        self.report_pull_end(id, None);
        let ticket = &self.tickets[id];
        let has_its_work =
            ticket.delivery().is_some() || ticket.issue.pull_state.fix_round.is_some();
        // A parked issue stays with the person whom it has been handed to.
        if !has_its_work || ticket.state().is_parked() {
            self.note(id, &TicketEvent::PullClosed(number), cx);
        } else if ticket.issue.is_listed {
            self.park(id, TicketEnd::PullClosed(number), cx);
        } else {
            self.withdraw(id, TicketEnd::PullClosed(number).to_string(), cx);
        }
        self.tickets.edit(id, |ticket| {
            ticket.set_pull(None);
            if let Some(judged) = &mut ticket.judged {
                judged.is_outdated = false;
            }
            ticket.hold.idle_since = None;
            ticket.hold.has_built = false;
        });
    }

    /// Makes a clump's change a candidate again, unless newer work on it is under way.
    fn republish(&mut self, lead: &TicketId, number: u64, change: Commit, cx: &Context) {
        self.note(lead, &TicketEvent::PullStranded(number), cx);
        for id in self.tickets.clump_of(lead) {
            self.tickets.edit(&id, |ticket| {
                let earlier = std::mem::take(&mut *ticket.issue.pull_state);
                ticket.issue.pull = None;
                ticket.hold.idle_since = None;
                match ticket.delivery() {
                    None => {}
                    Some(_) if id != *lead => ticket.transition(Transition::JoinClump),
                    Some(_) => {
                        ticket.issue.footing = earlier.lowers;
                        ticket.keep_finished(change.clone());
                        ticket.transition(Transition::Republish(change.clone()));
                    }
                }
            });
        }
    }
}
